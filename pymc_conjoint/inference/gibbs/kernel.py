"""How the compiled moves reach the likelihood kernel, on one thread or on several."""

import ctypes
from concurrent.futures import Executor
from itertools import pairwise
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from pymc_conjoint.families.compiling import address_of, call, inner
from pymc_conjoint.families.kernel import evaluate_blocks
from pymc_conjoint.families.lanes import WIDTH
from pymc_conjoint.families.panel import Panel
from pymc_conjoint.inference.gibbs.algebra import (
    add_scaled,
    apply,
    apply_each,
    assign,
    scale_each,
    transposed,
)
from pymc_conjoint.inference.gibbs.records import Fit, State

#: A thread's share of the panel must have this many rows times columns to repay waking it.
_SMALLEST_SHARE = 100_000


@intrinsic
def _call_back(typing: Any, address: Any) -> Any:
    """Call a C function with no arguments, which returns an integer."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = ir.FunctionType(ir.IntType(64), []).as_pointer()
        return builder.call(builder.inttoptr(args[0], pointer), [])

    return types.int64(address), generate


@inner
def evaluate_trial(panel: Panel, state: State) -> None:
    """Fill in the likelihood and its gradient at the trial slopes."""
    if state.team and _call_back(state.team) == 1:
        return
    slopes, value, gradient = state.trial
    call(state.kernel, (panel, slopes, value, gradient, np.int64(0), len(value) // WIDTH))


@inner
def evaluate_with_factors(panel: Panel, state: State, cholesky: np.ndarray) -> None:
    """Evaluate the slopes of the state's means, scales and offsets, with these correlations."""
    assign(state.trial.slopes, apply(transposed(state.means), state.z))
    deviations = apply_each(scale_each(state.sd, cholesky), state.offsets, state.mask)
    add_scaled(state.trial.slopes, np.float32(1), deviations)
    evaluate_trial(panel, state)


def kernel_address(panel: Panel, fit: Fit) -> int:
    """Compile the kernel, or load it, and return where it is."""
    return address_of(evaluate_blocks, tuple(map(numba.typeof, (panel, *fit, 0, 0))))


class Team:
    """Spare threads that share out one chain's blocks, with the same result as one thread.

    Attributes
    ----------
    panel : Panel
    address : int
        For `State.team`; 0 if the panel is too small to share out.
    """

    def __init__(self, panel: Panel, trial: Fit, pool: Executor, threads: int) -> None:
        self.panel, self._trial, self._pool = panel, trial, pool
        work = (panel.whole.size + panel.real.size) // WIDTH
        shares, rows = (
            min(threads, work // _SMALLEST_SHARE),
            panel.block_rows[: panel.lanes // WIDTH + 1],
        )
        self._edges = np.unique(
            np.searchsorted(rows, np.linspace(0, rows[-1], shares + 1))
        ).tolist()
        self._callback = ctypes.CFUNCTYPE(ctypes.c_int64)(self._evaluate)
        self.address = (shares > 1) * (ctypes.cast(self._callback, ctypes.c_void_p).value or 0)

    def _evaluate(self) -> int:
        (own, *others), given = pairwise(self._edges), (self.panel, *self._trial)
        try:
            jobs = [self._pool.submit(evaluate_blocks, *given, *span) for span in others]
            evaluate_blocks(*given, *own)
            return int(not any([job.exception() for job in jobs]))  # noqa: C419
        except Exception:
            # No error can pass through the compiled caller, which tries alone and raises its own.
            return 0
