"""Running the chains on threads: progress, interruption, and extension until convergence."""

import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import numpy as np
import xarray as xr
from pymc.util import get_random_generator
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

from pymc_conjoint.families.compiling import single_threaded_blas
from pymc_conjoint.inference import storage
from pymc_conjoint.inference.convergence import Diagnosis, diagnose, failing
from pymc_conjoint.inference.gibbs.chain import Chain, check_acceptance
from pymc_conjoint.inference.gibbs.schemes import Alone, Batch, InTurn, Runner
from pymc_conjoint.inference.gibbs.target import Target
from pymc_conjoint.inference.trees import to_tree

DRAWS, MAX_DRAWS = 1000, 32_000
#: Control returns to Python about this often, to draw the bar and notice Ctrl-C.
_BATCH_SECONDS = 0.2
#: Half as many draws are held, and so more thinned, if the respondents' would take more than this.
_ROOMY_BYTES = 1e8


def sample_gibbs(
    targets: list[Target],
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
    """Sample the targets' model; with ``draws=None``, until it has converged or made ``max_draws``.

    Also returns the diagnosis of the returned draws, if one was made along the way.
    """
    check_acceptance(target_accept)
    each = initvals if isinstance(initvals, Sequence) else [initvals] * chains
    if len(each) != chains:
        raise ValueError(f"initvals lists {len(each)} starts for {chains} chains.")
    scheme: Alone | InTurn = (
        Alone(targets[0], target_accept) if targets[0].is_whole else InTurn(targets, target_accept)
    )
    *streams, rng = get_random_generator(random_seed).spawn(chains + 1)
    tune = scheme.tune if tune is None else tune
    began, diagnosis, held = time.perf_counter(), None, _make_room(scheme, chains, draws)
    attrs: dict[str, Any] = {}
    with _workers(cores, progressbar) as (pool, bar):
        run = _Run(scheme, pool, bar, cores // chains)
        try:
            run.warm_up(streams, each, tune)
            run.extend(draws or min(DRAWS, max_draws))
            if draws is None:
                diagnosis = _extend_until_converged(run, max_draws, held)
        except KeyboardInterrupt:
            if not run.kept:
                raise
            warnings.warn(f"Interrupted: returning {run.kept} draws a chain.", stacklevel=4)
            attrs["interrupted"] = 1
        kept = run.collect()
        values = scheme.values(kept, rng, pool.map)
    attrs |= {
        "inference_library": "pymc_conjoint",
        "sampler": scheme.name,
        "sampling_time": time.perf_counter() - began,
        "tuning_steps": tune,
        "sweeps_per_draw": scheme.sweeps * run.thin,
    }
    stats = {"diverging": kept["diverging"], "acceptance_rate": kept["acceptance"]}
    return to_tree(scheme.model, values, stats, attrs), diagnosis


def _make_room(scheme: Alone | InTurn, chains: int, draws: int | None) -> int:
    """Return the most draws that a chain will hold, and put them on disk if they are large."""
    if not isinstance(scheme, Alone):
        return 2 * DRAWS
    size = chains * scheme.draw_bytes
    held = 2 * DRAWS if size * 2 * DRAWS < _ROOMY_BYTES else DRAWS
    if size * (draws or held) > storage.MEMORY_BYTES:
        scheme.store = storage.Shelf(size * (draws or held)).put
    return held


@contextmanager
def _workers(threads: int, progressbar: bool) -> Iterator[tuple[ThreadPoolExecutor, Progress]]:
    columns = ("{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with (
        single_threaded_blas(),
        ThreadPoolExecutor(threads) as pool,
        Progress(*columns, disable=not progressbar) as bar,
    ):
        yield pool, bar


class _Run:
    """Chains that advance in step, and the draws that they have made."""

    def __init__(
        self, scheme: Alone | InTurn, pool: ThreadPoolExecutor, bar: Progress, threads: int
    ) -> None:
        self.scheme, self.pool, self.bar, self.threads = scheme, pool, bar, threads
        self.chains: list[Runner] = []
        self.task = bar.add_task("Starting (compiles on first use)", total=None)
        self.batches: list[Batch] = []
        self.thin = 1
        self._batch_size = 2

    @property
    def kept(self) -> int:
        return sum(batch["diverging"].shape[1] for batch in self.batches)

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

    def warm_up(self, streams: list[np.random.Generator], initvals: Any, tune: int) -> None:
        for stream, given in zip(streams, initvals, strict=True):
            self.chains.append(chain := self.scheme.chain(stream, given or {}, tune))
            if isinstance(chain, Chain):
                chain.share_out(self.pool, self.threads)
        for span in self._spans(tune, f"Warming up {len(self.chains)} chains"):
            self._each(type(self.chains[0]).warm_up, *span, tune)

    def extend(self, count: int) -> None:
        label = f"Sampling {len(self.chains)} chains"
        for start, stop in self._spans(count, label, self.kept):
            made = self._each(self.scheme.draw, stop - start, self.thin)
            self.batches.append({name: np.stack([part[name] for part in made]) for name in made[0]})

    def collect(self) -> Batch:
        """Return the kept draws, with axes (chain, draw)."""
        if len(batches := self.batches) > 1:
            self.batches = [
                {n: np.concatenate([b[n] for b in batches], axis=1) for n in batches[0]}
            ]
        return self.batches[0]

    def halve(self) -> None:
        """Keep every other draw from now on, so that memory stays bounded."""
        draws = self.collect()
        halved = {name: values[:, 1::2].copy() for name, values in draws.items()}
        halved["diverging"] |= draws["diverging"][:, : self.kept // 2 * 2 : 2]
        self.batches, self.thin = [halved], 2 * self.thin


def _extend_until_converged(run: _Run, max_draws: int, held: int) -> Diagnosis:
    suspects: list[str] = []
    while True:
        entries = run.scheme.entries(run.collect())
        room = max_draws // run.thin - run.kept
        # Checking everything is slow, and pointless while the worst entries still fail.
        if room < 2 or not suspects or not failing(diagnose({n: entries[n] for n in suspects})):
            diagnosis = diagnose(entries)
            suspects = failing(diagnosis)[:20]
            if room < 2 or not suspects:
                return diagnosis
        if run.kept >= held:
            run.halve()
        run.extend(min(held // 16, max_draws // run.thin - run.kept))
