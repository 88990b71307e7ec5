"""Running many fits, here or on any `concurrent.futures` executor, with the same results."""

import threading
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor, Future
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd
import xarray as xr
from rich.console import Console
from rich.progress import track

from pymc_conjoint.families import FAMILIES, get_family, register_family
from pymc_conjoint.families.compiling import single_threaded_blas
from pymc_conjoint.inference.convergence import ConvergenceWarning
from pymc_conjoint.inference.fit import fit

#: PyTensor's settings and Python's warning filters belong to a whole process, so its threads
#: take turns.
_ONE_AT_A_TIME = threading.Lock()

type _Warnings = list[tuple[type[Warning], str]]


def seeds(random_seed: Any, count: int) -> list[int]:
    """Return a seed for each job, so that it matters not where or when one runs."""
    return np.random.default_rng(random_seed).integers(2**63, size=count).tolist()


def quiet_fit(
    formula: str, data: pd.DataFrame, options: Mapping[str, Any], random_seed: Any
) -> xr.DataTree:
    """Fit without a progress bar. Ctrl-C stops the whole job, and not only this fit."""
    idata = fit(formula, data, **options, random_seed=random_seed, progressbar=False)
    # A sampler answers Ctrl-C by returning the draws so far.
    if idata["posterior"].attrs.get("interrupted"):
        raise KeyboardInterrupt
    return idata


def run_jobs[T](
    work: Callable[..., T],
    jobs: Sequence[tuple[Any, ...]],
    family: str,
    executor: Executor | None,
    progressbar: bool,
) -> list[T]:
    """Return ``work(*job)`` for each job, in order, and pass on each of their warnings once."""
    if executor is not None and not callable(getattr(executor, "submit", None)):
        raise TypeError(
            "executor= must be a concurrent.futures executor, such as ProcessPoolExecutor() or "
            f"Dask's client.get_executor(); got {executor!r}."
        )
    futures: list[Future] = []
    try:
        outcomes: Iterable[tuple[T, _Warnings]] = (_recorded(work, job) for job in jobs)
        if executor is not None:
            # Plain pickle cannot take a family or a prior that a script or a notebook defined.
            parcels = (cloudpickle.dumps((work, job, get_family(family))) for job in jobs)
            futures.extend(executor.submit(_run_parcel, parcel) for parcel in parcels)
            outcomes = (future.result() for future in futures)
        console = Console(stderr=True)
        hidden = not (progressbar and (console.is_interactive or console.is_jupyter))
        done = list(track(outcomes, "Fitting", len(jobs), console=console, disable=hidden))
    finally:
        for future in futures:
            if not future.done():
                future.cancel()
    _pass_on([caught for _, caught in done])
    return [result for result, _ in done]


def _run_parcel(parcel: bytes) -> tuple[Any, _Warnings]:
    with _ONE_AT_A_TIME:
        work, job, family = cloudpickle.loads(parcel)
        known = [type(other) for other in FAMILIES if other.name == family.name]
        if type(family) not in known:
            register_family(family)
        return _recorded(work, job)


def _recorded[T](work: Callable[..., T], job: tuple[Any, ...]) -> tuple[T, _Warnings]:
    # Workers often have one BLAS thread, and the last digit of a product depends on how many.
    with single_threaded_blas(), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        result = work(*job)
    return result, [(warning.category, str(warning.message)) for warning in caught]


def _pass_on(of_jobs: list[_Warnings]) -> None:
    caught = [warning for own in of_jobs for warning in own]
    for category, message in dict.fromkeys(caught):
        if category is not ConvergenceWarning:
            warnings.warn(message, category, stacklevel=4)
    if failed := [message for category, message in caught if category is ConvergenceWarning]:
        summary = f"{len(failed)} of {len(of_jobs)} fits had this trouble, or the like. {failed[0]}"
        warnings.warn(summary, ConvergenceWarning, stacklevel=4)
