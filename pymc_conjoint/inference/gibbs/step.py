"""The structured sampler as a PyMC step method."""

import zlib
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any, ClassVar

import numpy as np
import pymc as pm
from pymc.step_methods.compound import BlockedStep, StepMethodState
from pymc.util import get_random_generator
from pytensor.graph.replace import graph_replace

from pymc_conjoint.design.counts import check_count
from pymc_conjoint.design.graph import fixed_value
from pymc_conjoint.inference.gibbs.chain import Chain, check_acceptance
from pymc_conjoint.inference.gibbs.eligibility import read_targets
from pymc_conjoint.inference.gibbs.priors import NotApplicable
from pymc_conjoint.inference.gibbs.records import Draws
from pymc_conjoint.inference.gibbs.results import free_draws, starting_values
from pymc_conjoint.inference.gibbs.target import Target
from pymc_conjoint.inference.points import PointFunction

type Point = dict[str, np.ndarray]

#: Another step method takes about as long as this many sweeps.
SWEEPS_PER_STEP = 7


class HierarchicalGibbs(BlockedStep):
    """Moves a `hierarchy`'s variables by the structured sampler, given the rest of the model.

    The likelihood's utility may be ``scale * design.utility(beta) + shift``, with one scale a
    task. Those two, and the hierarchy's priors, may depend on variables that other steps move.

    Parameters
    ----------
    vars : tensor or list of tensor, optional
        What `hierarchy` returned, or any of its variables, if the model has several. The step
        always takes them all, and the family's own parameter.
    model : pymc.Model, optional
    sweeps : int
        How many sweeps make one step.
    target_accept : float
    rng : seed, optional

    Raises
    ------
    ValueError
        If anything else in the model depends on those variables, saying what.

    Examples
    --------
    >>> with model:
    ...     idata = pm.sample(step=pc.HierarchicalGibbs())  # NUTS gets the other variables
    """

    name = "hierarchical_gibbs"
    default_blocked = True
    default_tune_steps = 500
    stats_dtypes_shapes: ClassVar[dict[str, Any]] = {
        "acceptance_rate": (np.float64, []),
        "diverging": (bool, []),
    }
    _state_class = StepMethodState

    def __new__(cls, vars: Any = None, **kwargs: Any) -> "HierarchicalGibbs":
        """Never split into one step for each variable."""
        return super().__new__(cls, [vars], **kwargs)

    def __init__(
        self,
        vars: Any = None,
        *,
        model: pm.Model | None = None,
        sweeps: int = SWEEPS_PER_STEP,
        target_accept: float = 0.8,
        rng: Any = None,
    ) -> None:
        check_count("sweeps", sweeps)
        check_acceptance(target_accept)
        self.target = vars if isinstance(vars, Target) else _choose(pm.modelcontext(model), vars)
        self.sweeps, self.target_accept, model = sweeps, target_accept, self.target.model
        variables = self.target.variables
        self.vars = [model.rvs_to_values[variable] for variable in variables]
        self._inputs = PointFunction(model, self.target.inputs)
        self._natural = PointFunction(model, variables)
        self._transformed = _forward_function(model, variables)
        self._default = model.initial_point(0)
        self._data = _data_digest(model)
        self.while_sweeping: Any = nullcontext
        self.setup_chain(get_random_generator(rng), 0, 0)

    def setup_chain(self, rng: Any, tune: int, draws: int) -> None:
        """Forget any earlier chain."""
        if _data_digest(self.target.model) != self._data:
            raise ValueError("The model's data changed after this step was made. Make a new one.")
        super().setup_chain(rng, tune, draws)
        self.tune, self._tune_steps, self._done = tune > 0, tune, 0
        self._chain: Chain | None = None
        self._written: Point = {}

    def step(self, point: Point) -> tuple[Point, list[dict[str, Any]]]:
        """Make `sweeps` sweeps, and return the new point and statistics."""
        target = self.target
        if any(not _is_same(point[name], value) for name, value in self._written.items()):
            raise ValueError(
                "Another step method changed the hierarchy's variables. Give them to "
                "HierarchicalGibbs alone."
            )
        if self._chain is None or target.inputs:
            posterior = target.posterior(dict(zip(target.inputs, self._inputs(point), strict=True)))
            if self._chain is None:
                self._chain = Chain(target, posterior, self.target_accept, self.rng, self.sweeps)
                self._chain.start(*starting_values(target, self._initvals(point)))
            else:
                self._chain.condition(posterior)
        chain = self._chain
        with self.while_sweeping():
            if self.tune and self._done < self._tune_steps:
                made = chain.warm_up(self._done, self._done + 1, self._tune_steps)
            else:
                made = chain.draw(1, 1)
        self._done += 1
        values = free_draws(target, chain.posterior, Draws._make(p[None] for p in made), self.rng)
        natural = {v.name: values[v.name][0, 0] for v in target.variables}
        pairs = zip(self.vars, self._transformed(point | natural), strict=True)
        self._written = {free.name: np.asarray(value, free.dtype) for free, value in pairs}
        stats = {"acceptance_rate": made.acceptance[0], "diverging": made.diverging[0]}
        return point | self._written, [stats]

    def _initvals(self, point: Point) -> Point:
        """Return the means and scales that the user set. PyMC's own start is a poor one."""
        record, found = self.target.hierarchy, {}
        names = {record.wholes[key] for key in record.wholes.keys() & {"mean", "gamma", "sd"}}
        rows = zip(self.target.variables, self.vars, self._natural(point), strict=True)
        for variable, free, value in rows:
            if variable.name in names and not _is_same(point[free.name], self._default[free.name]):
                found[variable.name] = value
        return found


def _data_digest(model: pm.Model) -> list[int]:
    return [zlib.crc32(np.ascontiguousarray(fixed_value(data))) for data in model.data_vars]


def _is_same(first: np.ndarray, second: np.ndarray) -> bool:
    return first is second or np.array_equal(first, second)


def _choose(model: pm.Model, wanted: Any) -> Target:
    try:
        targets = read_targets(model)
    except NotApplicable as reason:
        raise ValueError(f"HierarchicalGibbs cannot take this model: {reason}. Use NUTS.") from None
    if wanted is not None:
        given = wanted if isinstance(wanted, Sequence) else [wanted]
        names = {model.values_to_rvs.get(variable, variable).name for variable in given}
        targets = [t for t in targets if names <= _names(t)]
        if not targets:
            raise ValueError(
                f"{sorted(names)} are not all of one hierarchy that the step can take."
            )
    if len(targets) > 1:
        raise ValueError("The model has several hierarchies. Make a step for each one's slopes.")
    return targets[0]


def _names(target: Target) -> set[str]:
    own = (variable.name for variable in target.variables)
    return {target.hierarchy.slopes_name, *own, *target.hierarchy.names}


def _forward_function(model: pm.Model, variables: list[Any]) -> PointFunction:
    """Map the variables, by name, to the transformed values that a point holds."""
    stand_ins, outputs = [variable.type(variable.name) for variable in variables], []
    for variable, stand_in in zip(variables, stand_ins, strict=True):
        transform = model.rvs_to_transforms[variable]
        outputs.append(
            transform.forward(stand_in, *variable.owner.inputs) if transform else stand_in
        )
    replacements = dict(zip(variables, stand_ins, strict=True))
    return PointFunction(model, graph_replace(outputs, replacements, strict=False))
