"""Running the chains on threads: progress, interruption, and extension until convergence."""

import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from pymc.util import get_random_generator
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn
from threadpoolctl import ThreadpoolController

from pymc_conjoint.inference.convergence import (
    Diagnosis,
    diagnose,
    failing,
    free_entries,
    scalar_entries,
)
from pymc_conjoint.inference.gibbs.chain import SWEEPS_PER_DRAW, Chain
from pymc_conjoint.inference.gibbs.records import Draws
from pymc_conjoint.inference.gibbs.results import (
    extra_draws,
    model_draws,
    population_draws,
    starting_values,
    to_tree,
)
from pymc_conjoint.inference.gibbs.target import Target

TUNE, DRAWS, MAX_DRAWS = 200, 1000, 32_000
#: Control returns to Python about this often, to draw the bar and notice Ctrl-C.
_BATCH_SECONDS = 0.2

_thread_pools = cache(ThreadpoolController)


def sample_gibbs(
    model: pm.Model,
    target: Target,
    *,
    draws: int | None,
    max_draws: int,
    tune: int | None,
    chains: int,
    cores: int,
    random_seed: Any,
    progressbar: bool,
    target_accept: float = 0.8,
    initvals: Mapping[Any, Any] | Sequence[Mapping[Any, Any] | None] | None = None,
) -> tuple[xr.DataTree, Diagnosis | None]:
    """Sample ``target``; with ``draws=None``, until it has converged or made ``max_draws``.

    Also returns the diagnosis of the returned draws, if one was made along the way.
    """
    if not 0 < target_accept < 1:
        raise ValueError(f"target_accept must be between 0 and 1, not {target_accept}.")
    each = initvals if isinstance(initvals, Sequence) else [initvals] * chains
    if len(each) != chains:
        raise ValueError(f"initvals lists {len(each)} starts for {chains} chains.")
    starts = [starting_values(target, given or {}) for given in each]
    *streams, rng = get_random_generator(random_seed).spawn(chains + 1)
    tune = TUNE if tune is None else tune
    began, diagnosis = time.perf_counter(), None
    with _workers(min(cores, chains), progressbar) as (pool, bar):
        run = _Run([Chain(target, target_accept, stream) for stream in streams], pool, bar)
        try:
            run.warm_up(starts, tune)
            run.extend(draws or min(DRAWS, max_draws))
            if draws is None:
                diagnosis = _extend_until_converged(run, target, max_draws)
        except KeyboardInterrupt:
            if not run.kept:
                raise
            warnings.warn(f"Interrupted: returning {run.kept} draws a chain.", stacklevel=4)
        kept = run.collect()
        values = model_draws(target, kept, rng)
    attrs = {
        "inference_library": "pymc_conjoint",
        "sampling_time": time.perf_counter() - began,
        "tuning_steps": tune,
        "sweeps_per_draw": SWEEPS_PER_DRAW * run.thin,
    }
    return to_tree(model, values, kept, attrs), diagnosis


@contextmanager
def _workers(threads: int, progressbar: bool) -> Iterator[tuple[ThreadPoolExecutor, Progress]]:
    columns = ("{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    # Threads inside BLAS would fight with the chains, and make sums depend on the core count.
    with (
        _thread_pools().limit(limits=1, user_api="blas"),
        ThreadPoolExecutor(threads) as pool,
        Progress(*columns, disable=not progressbar) as bar,
    ):
        yield pool, bar


class _Run:
    """Chains that advance in step, and the draws that they have made."""

    def __init__(self, chains: list[Chain], pool: ThreadPoolExecutor, bar: Progress) -> None:
        self.chains, self.pool, self.bar = chains, pool, bar
        self.task = bar.add_task("Starting (compiles on first use)", total=None)
        self.batches: list[Draws] = []
        self.thin = 1
        self._batch_size = 2

    @property
    def kept(self) -> int:
        return sum(batch.sd.shape[1] for batch in self.batches)

    def _each(self, work: Callable[..., Any], *args: Any) -> list[Any]:
        return list(self.pool.map(lambda chain: work(chain, *args), self.chains))

    def _spans(self, count: int, label: str, done: int = 0) -> Iterable[tuple[int, int]]:
        """Split ``count`` draws into batches. The draws do not depend on where the splits fall."""
        start = 0
        while start < count:
            self.bar.update(
                self.task, description=label, completed=done + start, total=done + count
            )
            stop, began = min(count, start + self._batch_size), time.perf_counter()
            yield start, stop
            pace = (stop - start) / (time.perf_counter() - began + 1e-6)
            self._batch_size, start = int(np.clip(pace * _BATCH_SECONDS, 1, 500)), stop
        self.bar.update(self.task, completed=done + count)

    def warm_up(self, starts: list[tuple[np.ndarray, np.ndarray]], tune: int) -> None:
        for chain, start in zip(self.chains, starts, strict=True):
            chain.start(*start)
        # Compile here, where Ctrl-C can reach it.
        self.chains[0].draw(0, 1)
        for span in self._spans(tune, f"Warming up {len(self.chains)} chains"):
            self._each(Chain.warm_up, *span, tune)

    def extend(self, count: int) -> None:
        label = f"Sampling {len(self.chains)} chains"
        for start, stop in self._spans(count, label, self.kept):
            made = self._each(Chain.draw, stop - start, self.thin)
            self.batches.append(Draws._make(map(np.stack, zip(*made, strict=True))))

    def collect(self) -> Draws:
        """Return the kept draws, with axes (chain, draw)."""
        if len(self.batches) > 1:
            fields = zip(*self.batches, strict=True)
            self.batches = [Draws._make(np.concatenate(field, axis=1) for field in fields)]
        return self.batches[0]

    def halve(self) -> None:
        """Keep every other draw from now on, so that memory stays bounded."""
        draws = self.collect()
        halved = Draws._make(field[:, 1::2].copy() for field in draws)
        halved.diverging[...] |= draws.diverging[:, ::2]
        self.batches, self.thin = [halved], 2 * self.thin


def _extend_until_converged(run: _Run, target: Target, max_draws: int) -> Diagnosis:
    suspects: list[str] = []
    while True:
        parameters = population_draws(target, run.collect())
        entries = free_entries(target.hierarchy, parameters)
        for name, values in extra_draws(target, run.collect()).items():
            entries |= scalar_entries(name, values)
        room = max_draws // run.thin - run.kept
        # Checking everything is slow, and pointless while the worst entries still fail.
        if room < 2 or not suspects or not failing(diagnose({n: entries[n] for n in suspects})):
            diagnosis = diagnose(entries)
            suspects = failing(diagnosis)[:20]
            if room < 2 or not suspects:
                return diagnosis
        if run.kept >= 2 * DRAWS:
            run.halve()
        run.extend(min(DRAWS // 2, max_draws // run.thin - run.kept))
