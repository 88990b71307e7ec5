"""Which of a model's variables the structured sampler can take without changing their posterior."""

import pymc as pm
from pymc.distributions.transforms import Ordered
from pymc.logprob.transforms import LogTransform
from pytensor.tensor import TensorVariable

from pymc_conjoint.design.recognition import Likelihood, find_likelihoods
from pymc_conjoint.inference.gibbs.priors import NotApplicable
from pymc_conjoint.inference.gibbs.target import Target
from pymc_conjoint.inference.packing import unfit_for_kernel


def read_targets(model: pm.Model) -> list[Target]:
    """Translate each hierarchy that the sampler can take, given the model's other variables.

    Raises
    ------
    NotApplicable
        If there is none, with the reason for the first.
    """
    targets, reason = sort_likelihoods(model)
    if not targets:
        raise NotApplicable(reason)
    return targets


def sort_likelihoods(model: pm.Model) -> tuple[list[Target], str | None]:
    """Return the hierarchies that the sampler can take, and the reason for the first it cannot."""
    likelihoods = find_likelihoods(model)
    if not likelihoods:
        return [], "no design's likelihood uses design.utility(beta)"
    targets = []
    reasons = []
    for likelihood in likelihoods:
        try:
            targets.append(_read_target(likelihood))
        except NotApplicable as reason:
            reasons.append(str(reason))
    return targets, next(iter(reasons), None)


def _read_target(likelihood: Likelihood) -> Target:
    model, design, record = likelihood.model, likelihood.tag.design, likelihood.tag.hierarchy
    if likelihood.tag.altered:
        raise NotApplicable(f"the model has {likelihood.tag.altered}")
    if record is None or record.design is not design:
        raise NotApplicable("the slopes do not come from pc.hierarchy with the same design")
    if reason := unfit_for_kernel(design):
        raise NotApplicable(reason)
    if (weight := likelihood.task_weights()) is None:
        raise NotApplicable("the likelihood's data or parameters are not the design's")
    if (affine := likelihood.affine()) is None:
        raise NotApplicable(
            "the utility is not design.utility(beta), times a scale for each task, plus other terms"
        )
    owned: list[TensorVariable] = [*record.variables, *record.simplexes]
    owned += [] if likelihood.ancillary is None else [likelihood.ancillary]
    if fixed := [variable.name for variable in owned if variable not in model.free_RVs]:
        raise NotApplicable(f"{fixed} are not free variables of the model")
    if (own := likelihood.ancillary) is not None:
        usual = (Ordered | None) if design.study.scale else LogTransform
        if own.ndim != bool(design.study.scale) or not isinstance(
            model.rvs_to_transforms[own], usual
        ):
            raise NotApplicable(f"{own.name} has a shape or a transform of its own")
    if users := likelihood.other_uses(owned):
        raise NotApplicable(f"{users} use the hierarchy's variables in ways that it cannot follow")
    return Target(likelihood, affine, weight, owned)
