"""Refusing arguments of `Design` that change nothing in the model at hand."""

from pymc_conjoint.design.arguments import Arguments
from pymc_conjoint.design.study import Study


def check_arguments_act(given: Arguments, study: Study, is_effects_coded: bool) -> None:
    """Refuse an argument of which no entry acts.

    One dict often serves several formulas, so it may have entries for columns that this one lacks.
    """
    coding = study.coding
    if is_effects_coded and not any(part.effects for coef in coding.coefs for part in coef.parts):
        raise ValueError(
            "coding='effects' codes the levels of an attribute against each other, and this model "
            "has no such attribute. Leave it out, or give a number levels with C()."
        )
    used = set(coding.variables)
    # levels= also orders and labels an ordinal scale, and the subgroups of by=.
    labelled = {*used, *study.people, given.formula.response}
    arguments = {
        "values": (given.values, used),
        "attributes": (given.attributes, used),
        "levels": (given.levels, labelled),
    }
    for argument, (entries, acting) in arguments.items():
        if entries and acting.isdisjoint(entries):
            raise ValueError(
                f"{argument}= describes {list(entries)}, which the model does not use. Add them to "
                f"the formula, or leave {argument}= out."
            )
