"""Finding a design's likelihood in a model, and what the user has done to its utility."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from pymc_conjoint.design.affine import Affine, is_same_within_tasks, split_affine
from pymc_conjoint.design.copies import follow_copy
from pymc_conjoint.design.graph import IN_NUMPY, fixed_value, holds, utility_tags
from pymc_conjoint.design.study import Sources, Study
from pymc_conjoint.design.tags import UtilityTag, slopes_of_spread, utility_tag_of

_OTHER_DATA = "other data, or other availability, than the design's"


@dataclass(frozen=True)
class Likelihood:
    """A variable with a design's family, whose utility is built on ``base``, the design's own."""

    model: pm.Model
    variable: TensorVariable
    base: TensorVariable

    @property
    def tag(self) -> UtilityTag:
        """What ``base`` was made from."""
        return self.base.owner.tag.conjoint_utility

    @property
    def parameters(self) -> dict[str, TensorVariable]:
        """The ``utility``, the ``weights`` and the parameters in between, by their roles."""
        op = self.variable.owner.op
        roles = ("utility", *op.roles, "weights")
        return dict(zip(roles, op.dist_params(self.variable.owner), strict=True))

    @property
    def ancillary(self) -> TensorVariable | None:
        """The family's own parameter."""
        return self.parameters.get("ancillary")

    def expected_data(self) -> list[tuple[TensorVariable, np.ndarray]]:
        """List the options, people, covariates and so on, each with the design's own value."""
        given = self.parameters
        roles = given.keys() - {"utility", "weights", "ancillary", "spread"}
        return [*self.tag.data, *((given[role], getattr(self.tag.design, role)) for role in roles)]

    def has_own_data(self) -> bool:
        """Tell whether it still has the design's options, people and covariates."""
        spread = self.parameters.get("spread")
        if self.tag.design.structure.coding.spread >= 0:
            if spread is None or slopes_of_spread(spread) is not self.tag.slopes:
                return False
        elif spread is not None and not holds(spread, 1):
            return False
        return all(holds(tensor, value) for tensor, value in self.expected_data())

    def has_plain_ancillary(self) -> bool:
        """Tell whether the family's own parameter is one number, or the scale's cutpoints."""
        size = max(1, len(self.tag.design.study.scale) - 1)
        return self.ancillary is None or self.ancillary.size.eval(mode=IN_NUMPY) == size

    def task_weights(self) -> np.ndarray | None:
        """Return each task's weight, or None unless the kernel could stand in for the variable."""
        if self.tag.altered or not self.has_plain_ancillary():
            return None
        design, weight = self.tag.design, fixed_value(self.parameters["weights"])
        if (
            self.variable not in self.model.observed_RVs
            or weight is None
            or not self.has_own_data()
        ):
            return None
        answers = self.model.rvs_to_values[self.variable]
        is_whole = np.asarray(fixed_value(answers)).shape == design.observed.shape
        if not (is_whole and holds(answers, design.observed)) or np.any(weight < 0):
            return None
        return np.broadcast_to(weight, design.picks.shape)

    def affine(self) -> Affine | None:
        """Split the utility into a scale for each task and a shift, if that is all it has."""
        design, utility = self.tag.design, self.parameters["utility"]
        found = split_affine(utility, self.base, self.model.basic_RVs)
        if found is None or utility.ndim != self.base.ndim:
            return None
        by_task = design.family.per_row or is_same_within_tasks(found.scale, design.available)
        return found if by_task else None

    def inputs(self, tensors: Iterable[Any], *stops: TensorVariable) -> set[TensorVariable]:
        """Return all that ``tensors`` depend on, as far as the model's variables or ``stops``."""
        outputs = [tensor for tensor in tensors if tensor is not None]
        return set(ancestors(outputs, blockers=[*self.model.basic_RVs, *stops]))

    def other_uses(self, owned: Iterable[TensorVariable]) -> list[str]:
        """Name the model's terms that depend on ``owned``, other than through this likelihood.

        Its own route is the design's utility, a spread, and an ancillary that is itself owned.
        """
        owned, model = set(owned), self.model
        own = [v for role, v in self.parameters.items() if role != "spread" and v not in owned]
        terms = {v.name: [*v.owner.inputs, model.rvs_to_values[v]] for v in model.basic_RVs}
        terms |= {v.name: [v] for v in model.potentials} | {self.variable.name: own}
        internal = {v.name for v in getattr(self.tag.hierarchy, "indicators", [])}
        internal |= {v.name for v in getattr(self.tag.hierarchy, "governed", [])}
        return [
            name
            for name, tensors in terms.items()
            if name not in internal
            and owned & self.inputs(tensors, *[self.base] * (name == self.variable.name))
        ]


def find_likelihoods(model: pm.Model) -> list[Likelihood]:
    """List the model's variables that have a design's family and use its utility."""
    follow_copy(model)
    found = []
    for variable in model.basic_RVs:
        op = variable.owner.op
        if not hasattr(op, "roles"):
            continue
        for tensor in ancestors(op.dist_params(variable.owner)[:1], blockers=model.basic_RVs):
            tag = utility_tag_of(tensor)
            if tag is not None and op.name == tag.design.family.likelihood:
                found.append(Likelihood(model, variable, tensor))
    # Where a utility adds up several designs' own, the hierarchy's comes first.
    return sorted(found, key=lambda likelihood: likelihood.tag.hierarchy is None)


def _main_likelihood(model: pm.Model, design: Any) -> Likelihood | None:
    found = [each for each in find_likelihoods(model) if each.tag.design is design]
    plain = [each for each in found if each.affine() == Affine()]
    return next(iter(plain + found), None)


def read_fit(model: pm.Model, design: Any, idata: xr.DataTree) -> tuple[Study, Sources]:
    """Return the design's study with the answers that ``idata`` was fitted to, and its sources.

    A model's data can change before and after it is sampled, so the fit's own copies decide.
    """
    sources = read_sources(model, design)
    likelihood = _main_likelihood(model, design)
    if likelihood is None or sources.unknown:
        return design.study, sources
    for tensor, value in likelihood.expected_data():
        fitted = _stored_value(idata, "constant_data", tensor.name)
        if fitted is not None and not holds(pt.as_tensor(fitted), value):
            return design.study, Sources(None, unknown=_OTHER_DATA)
    answers = _stored_value(idata, "observed_data", likelihood.variable.name)
    if answers is None or answers.shape != design.observed.shape:
        return design.study, sources
    if holds(pt.as_tensor(answers), design.observed):
        return design.study, sources
    observed = answers.astype(np.result_type(answers, design.observed)) - design.lowest
    return replace(design.study, asked=design.study.asked | {"observed": observed}), sources


def _stored_value(idata: xr.DataTree, group: str, name: str | None) -> np.ndarray | None:
    if group not in idata.children or name not in idata[group].data_vars:
        return None
    return idata[group].data_vars[name].values


def read_sources(model: pm.Model, design: Any) -> Sources:
    """Work out which of a model's variables are the design's slopes."""
    if (likelihood := _main_likelihood(model, design)) is None:
        return Sources(None, unknown=_unknown_terms(model, design, "a likelihood"))
    if likelihood.tag.altered:
        return Sources(None, unknown=likelihood.tag.altered)
    if not likelihood.has_own_data():
        return Sources(None, unknown=_OTHER_DATA)
    if design.study.nests and not likelihood.has_plain_ancillary():
        return Sources(None, unknown="several nest scales")
    slopes, own, hierarchy = likelihood.tag.slopes, likelihood.ancillary, likelihood.tag.hierarchy
    stored = {variable.name for variable in model.unobserved_RVs}
    if any(v.name not in stored for v in (slopes, own) if v is not None):
        return Sources(
            None, unknown="parameters that are fixed, or not stored (wrap them in pm.Deterministic)"
        )
    sources = Sources(slopes.name, ancillary=None if own is None else own.name)
    if likelihood.affine() != Affine():
        if model[slopes.name] in likelihood.inputs(
            [likelihood.parameters["utility"]], likelihood.base
        ):
            return Sources(None, unknown="a utility that uses the slopes outside design.utility")
        sources = replace(sources, custom=_unknown_terms(model, design, "a utility term"))
    if hierarchy is not None:
        sources = replace(sources, simplexes=[simplex.name for simplex in hierarchy.simplexes])
    if hierarchy is not None and hierarchy.describes(design):
        layout = hierarchy.layout
        return replace(
            sources,
            population=hierarchy.population,
            random=[design.coefs[index] for index in layout.random],
            slope_map=layout.slope_map,
        )
    return replace(sources, population={"mean": slopes.name} if slopes.ndim == 1 else {})


def _unknown_terms(model: pm.Model, design: Any, what: str) -> str:
    tags = [tag for tag in utility_tags(model) if tag.design is design]
    if not tags:
        return "a utility that was not built with design.utility"
    known = set(ancestors([tag.acting for tag in tags]))
    extra = [variable.name for variable in model.free_RVs if variable not in known]
    involving = f" (involving {', '.join(extra)})" if extra else ""
    return f"{what} that the design does not know{involving}"
