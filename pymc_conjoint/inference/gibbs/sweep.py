"""Whole sweeps: which moves a model needs, and running them in turn."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

import numba
import numpy as np

from pymc_conjoint.families.compiling import address_of, addressed, borrowed, call, entry_point
from pymc_conjoint.inference.gibbs.ahead import compiling_ahead
from pymc_conjoint.inference.gibbs.algebra import assign, cross, only
from pymc_conjoint.inference.gibbs.centred import move_covariances, move_means
from pymc_conjoint.inference.gibbs.collapsed import move_size
from pymc_conjoint.inference.gibbs.correlation import move_correlations
from pymc_conjoint.inference.gibbs.kernel import kernel_address
from pymc_conjoint.inference.gibbs.location import move_location
from pymc_conjoint.inference.gibbs.mass import update_mass
from pymc_conjoint.inference.gibbs.members import move_members
from pymc_conjoint.inference.gibbs.origin import move_origins
from pymc_conjoint.inference.gibbs.records import Draws, Posterior, State, Tuning
from pymc_conjoint.inference.gibbs.respondents import move_respondents
from pymc_conjoint.inference.gibbs.scales import move_scales, update_priors
from pymc_conjoint.inference.gibbs.strength import move_strength
from pymc_conjoint.inference.gibbs.weights import draw_weights, move_membership

_SLOW_TO_COMPILE = (move_correlations, move_members, move_size, move_scales)


@addressed
def prepare(posterior: Posterior, state: State, tuning: Tuning, rng: np.random.Generator) -> None:
    """Recompute what follows from the segments' members, the curvature and the priors."""
    segments = len(state.mask)
    if segments > 1:
        assign(state.z[len(state.z) - segments :], state.mask)
    for segment in range(len(state.sd)):
        own = only(state.z, state.mask, segment, len(state.sd))
        assign(state.z_gram[segment], cross(own, state.z))
    update_priors(posterior, state)
    update_mass(posterior, state, tuning, False)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Pause the garbage collector, whose passes over numba's new objects would slow a small fit."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_collector_paused()
def compile_moves(
    posterior: Posterior, state: State, tuning: Tuning, rng: np.random.Generator
) -> tuple[int, np.ndarray, np.ndarray]:
    """Return the addresses of the kernel, a sweep's moves and `prepare`; compile no others."""
    has_slopes, has_segments = len(state.offsets) > 0, len(state.mask) > 1
    needed = {
        move_scales: len(state.scales) > 0,
        move_size if len(posterior.pairs.differences) else move_respondents: has_slopes,
        move_means: has_slopes,
        move_origins: has_slopes and len(posterior.origins) > 0,
        move_location: True,
        move_covariances: has_slopes,
        move_correlations: posterior.frame.any(),
        move_strength: posterior.learns_strength,
        move_membership if len(state.logits) > 1 else draw_weights: has_segments,
        move_members: has_segments,
        prepare: has_segments,
    }
    moves = [move for move, is_needed in needed.items() if is_needed]
    kinds = tuple(map(numba.typeof, (posterior, state, tuning, rng)))
    with compiling_ahead([move for move in moves if move in _SLOW_TO_COMPILE], kinds):
        kernel = kernel_address(posterior.panel, state.trial)
        for move in (move for move in [prepare, *moves] if move not in _SLOW_TO_COMPILE):
            move.compile(kinds)
    *addresses, preparing = (address_of(move, kinds) for move in [*moves, prepare])
    return kernel, np.array(addresses), np.array([preparing])


@entry_point
def run(
    moves: np.ndarray,
    posterior: Posterior,
    state: State,
    tuning: Tuning,
    gains: np.ndarray,
    draws: Draws,
    rng: np.random.Generator,
) -> None:
    """Fill ``draws``. ``gains`` (draw, sweep) says how fast step sizes adapt in each sweep."""
    posterior, state, tuning = borrowed((posterior, state, tuning))
    for draw in range(len(gains)):
        for sweep in range(gains.shape[1]):
            tuning.gain[0] = gains[draw, sweep]
            for address in moves:
                call(address, (posterior, state, tuning, rng))
            draws.acceptance[draw] = tuning.outcome[0]
            draws.diverging[draw] |= tuning.outcome[1] > 0
        assign(draws.means[draw], state.means)
        assign(draws.sd[draw], state.sd)
        assign(draws.cholesky[draw], state.cholesky)
        assign(draws.offsets[draw], state.offsets)
        assign(draws.logits[draw], state.logits)
        assign(draws.scales[draw], state.scales)
        assign(draws.strength[draw], state.strength)
        if draws.value.size:
            assign(draws.value[draw], state.current.value)
        if draws.mask.size:
            assign(draws.mask[draw], state.mask)
