"""What the driver runs: the structured sampler alone, or in turn with other step methods."""

import copy
from collections.abc import Callable, Mapping
from typing import Any, Protocol

import numpy as np
import pymc as pm
from pymc.initial_point import make_initial_point_fn
from pymc.sampling.mcmc import assign_step_methods, instantiate_steppers
from pymc.step_methods.compound import CompoundStep, flatten_steps

from pymc_conjoint.inference.convergence import free_entries, monitored_entries, scalar_entries
from pymc_conjoint.inference.gibbs.chain import SWEEPS_PER_DRAW, Chain
from pymc_conjoint.inference.gibbs.records import Draws
from pymc_conjoint.inference.gibbs.results import (
    extra_draws,
    free_draws,
    population_draws,
    slope_draws,
    starting_values,
)
from pymc_conjoint.inference.gibbs.step import SWEEPS_PER_STEP, HierarchicalGibbs
from pymc_conjoint.inference.gibbs.target import Target
from pymc_conjoint.inference.points import GRAPH_LOCK, PointFunction, graph_lock_released
from pymc_conjoint.inference.storage import Map, set_apart

#: Arrays by name, along the draws. They include ``acceptance`` and ``diverging``.
type Batch = dict[str, np.ndarray]


class Runner(Protocol):
    """One chain."""

    def warm_up(self, start: int, stop: int, tune: int) -> Any:
        """Make warm-up draws ``start`` to ``stop`` of ``tune``."""

    def draw(self, count: int, thin: int) -> Any:
        """Return ``count`` draws, each ``thin`` draws after the last."""


class Alone:
    """The structured sampler, on a model that has no other free variables."""

    name, sweeps = "gibbs", SWEEPS_PER_DRAW

    def __init__(self, target: Target, target_accept: float) -> None:
        self.model, self.target, self.target_accept = target.model, target, target_accept
        self.posterior = target.posterior()
        # Segments take longer to find than means and scales.
        self.tune = 200 if target.segments == 1 else 1000
        self.draw_bytes = 4 * len(self.posterior.together) * target.packed.width
        self.store: Callable[[np.ndarray], np.ndarray] = set_apart

    def chain(self, rng: np.random.Generator, initvals: Mapping[Any, Any], tune: int) -> Runner:
        """Return a chain at its start."""
        start = starting_values(self.target, initvals)
        chain = Chain(self.target, self.posterior, self.target_accept, rng)
        chain.start(*start)
        return chain

    def draw(self, chain: Runner, count: int, thin: int) -> Batch:
        """Return a chain's next draws."""
        made = chain.draw(count, thin)._asdict()
        return made | {"offsets": self.store(made["offsets"])}

    def entries(self, kept: Batch) -> dict[str, np.ndarray]:
        """Return the scalars on which convergence is judged."""
        target, draws = self.target, Draws(**kept)
        entries = free_entries(target.hierarchy, population_draws(target, draws))
        for name, values in extra_draws(target, draws).items():
            entries |= scalar_entries(name, values)
        return entries

    def values(self, kept: Batch, rng: np.random.Generator, each: Map) -> dict[str, np.ndarray]:
        """Return the model's variables by name."""
        target, draws = self.target, Draws(**kept)
        names, population = target.hierarchy.population, population_draws(target, draws)
        values = {names[key]: value for key, value in population.items()}
        values |= free_draws(target, self.posterior, draws, rng, each)
        if target.hierarchy.slopes_name not in values:
            values[target.hierarchy.slopes_name] = slope_draws(target, draws, values, each)
        return values


class InTurn:
    """The structured sampler for each hierarchy, and PyMC's own choice of steps for the rest."""

    name, sweeps, tune = "gibbs+nuts", SWEEPS_PER_STEP, 300

    def __init__(self, targets: list[Target], target_accept: float) -> None:
        # Only models that need NUTS should wait for PyTensor's numba backend to load.
        from pymc_conjoint.inference.nuts.surrogate import fused_model

        model = self.model = targets[0].model
        self._own = [
            HierarchicalGibbs(target, model=model, target_accept=target_accept)
            for target in targets
        ]
        for step in self._own:
            step.while_sweeping = graph_lock_released
        self._fused = fused_model(model)
        self._selected = assign_step_methods(self._fused, self._own)[1]
        self._options: dict[str, Any] = (
            {"nuts": {"target_accept": target_accept}} if pm.NUTS in self._selected else {}
        )
        kept = [model[name] for t in targets for name in t.hierarchy.names]
        kept += [*model.free_RVs, *(model[target.hierarchy.slopes_name] for target in targets)]
        self._names = list(dict.fromkeys(variable.name for variable in kept))
        self._record = PointFunction(model, [model[name] for name in self._names])

    def chain(self, rng: np.random.Generator, initvals: Mapping[Any, Any], tune: int) -> Runner:
        """Return a chain at its start."""
        start = make_initial_point_fn(model=self.model, overrides=initvals, return_transformed=True)
        point = start(rng.integers(2**30))
        others = instantiate_steppers(
            self._fused, [], self._selected, step_kwargs=self._options, initial_point=point
        )
        if "nuts" in self._options:
            # Later chains share the compiled gradient.
            nuts = next(s for s in np.ravel(others) if isinstance(s, pm.NUTS))
            self._options["nuts"]["logp_dlogp_func"] = nuts._logp_dlogp_func
        steps = CompoundStep([*map(copy.copy, self._own), *np.ravel(others)])
        return _Steps(steps, point, rng, tune)

    def draw(self, chain: Runner, count: int, thin: int) -> Batch:
        """Return a chain's next draws."""
        points, acceptance, diverging = zip(*chain.draw(count, thin), strict=True)
        columns = zip(*map(self._record, points), strict=True)
        # No variable's name has a slash, so these cannot clash with the statistics'.
        values = {f"/{n}": np.array(column) for n, column in zip(self._names, columns, strict=True)}
        return values | {"acceptance": np.array(acceptance), "diverging": np.array(diverging)}

    def entries(self, kept: Batch) -> dict[str, np.ndarray]:
        """Return the scalars on which convergence is judged."""
        return monitored_entries(self.model, {name[1:]: value for name, value in kept.items()})

    def values(self, kept: Batch, rng: np.random.Generator, each: Map) -> dict[str, np.ndarray]:
        """Return the model's variables by name."""
        return {name: kept[f"/{name}"] for name in self._names}


class _Steps:
    """A chain of PyMC step methods, on a thread of its own."""

    def __init__(
        self, steps: CompoundStep, point: Any, rng: np.random.Generator, tune: int
    ) -> None:
        self.compound, self.methods, self.point = steps, flatten_steps(steps), point
        steps.setup_chain(rng, tune, 0)
        # Compile here, where Ctrl-C can reach it.
        self._step()

    def _step(self) -> tuple[float, bool]:
        stats = []
        # Threads that trade the GIL at every NumPy call are slower than ones that take whole turns.
        with GRAPH_LOCK:
            for method in self.methods:
                self.point, made = method.step(self.point)
                stats += made
        return stats[0]["acceptance_rate"], any(each.get("diverging", False) for each in stats)

    def warm_up(self, start: int, stop: int, tune: int) -> None:
        for _ in range(start, stop):
            self._step()

    def draw(self, count: int, thin: int) -> list[tuple[Any, float, bool]]:
        self.compound.stop_tuning()
        draws = []
        for _ in range(count):
            acceptance, diverging = zip(*(self._step() for _ in range(thin)), strict=True)
            draws.append((self.point, acceptance[-1], any(diverging)))
        return draws
