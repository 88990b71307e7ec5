"""Which products can exist, as data for the page's limits.js."""

from typing import Any

import numpy as np

from pymc_conjoint.design.applicability import conditions_of, not_shown_position
from pymc_conjoint.design.steps import has_numbers, steps_of
from pymc_conjoint.design.study import Study
from pymc_conjoint.estimands.market.market import Market
from pymc_conjoint.io.columns import NOT_SHOWN


def limits_of(market: Market) -> dict[str, Any]:
    """Return each attribute's tested values, the rules that products obey, and summed prices."""
    study = market.study
    variables = study.coding.variables
    steps = {name: steps_of(variables[name], study.profiles[name]) for name in study.attributes}
    tested = {name: _as_controls(study, name, own.values) for name, own in steps.items()}
    rules = _applicability_rules(study, tested) + market.space.as_rules()
    return {"tested": tested, "rules": rules, "sums": market.space.summed_prices()}


def _as_controls(study: Study, name: str, values: np.ndarray) -> list[float]:
    """Turn values like those of `Study.profiles` into those that the page's controls hold."""
    variable = study.coding.variables[name]
    return (variable.as_numbers(values, name) if has_numbers(variable) else values).tolist()


def _applicability_rules(study: Study, tested: dict[str, list[float]]) -> list[dict[str, Any]]:
    """Return the rules that a product has an attribute if, and only if, it applies."""
    conditions = conditions_of(study)
    rules: list[dict[str, Any]] = []
    for name in study.attributes:
        position = not_shown_position(study, name)
        applying = {}
        if name in conditions:
            (absent,) = _as_controls(study, name, np.array([conditions[name].absent]))
            label = "0" if position is None else repr(NOT_SHOWN)
            for other, values in conditions[name].excluded.items():
                excluded = _as_controls(study, other, values)
                applying[other] = [value for value in tested[other] if value not in excluded]
                rules.append(
                    {
                        "when": {other: excluded},
                        "number": name,
                        "low": absent,
                        "high": absent,
                        "reason": f"With this {other}, {name} does not apply. Set it to {label}.",
                    }
                )
        if position is not None:
            when = {name: _as_controls(study, name, np.array([position])), **applying}
            rules.append({"when": when, "reason": f"It needs a level of {name}."})
    return rules
