"""The move of the means and scales that holds the respondents' standardised offsets fixed.

It mixes well where each respondent's answers say little, and is the only move that fixed
coefficients need. A scale may turn negative within it, so that zero is no boundary.
"""

from typing import Any

import numpy as np

from pymc_conjoint.families.base import Kind
from pymc_conjoint.families.compiling import addressed, inlined, inner
from pymc_conjoint.inference.gibbs.algebra import (
    apply,
    apply_each,
    assign,
    only,
    row_dot,
    whitener,
)
from pymc_conjoint.inference.gibbs.densities import extras_density, prior_density
from pymc_conjoint.inference.gibbs.hmc import adapt, hmc_step, keep_trial
from pymc_conjoint.inference.gibbs.kernel import evaluate_trial
from pymc_conjoint.inference.gibbs.mass import colour, prior_precision, sd_curvature, whiten
from pymc_conjoint.inference.gibbs.records import LOCATION, Posterior, State, Tuning

#: An energy error beyond this counts as a divergence, as in NUTS.
_DIVERGENCE = 1000.0
#: Where curvature is unbounded, this share of location moves takes quarter steps. They reach the
#: stiff regions that full steps cannot, so only their divergences are a sign of bias.
_CAREFUL = 0.2


@inner
def pack(posterior: Posterior, state: State) -> np.ndarray:
    """Return the free means, then the scales, as one row."""
    count = len(posterior.free)
    point = np.empty((1, count + state.sd.size))
    for entry in range(count):
        point[0, entry] = state.means[posterior.free[entry, 0], posterior.free[entry, 1]]
    assign(point[0, count:], state.sd)
    return point


@inner
def adopt(point: np.ndarray, posterior: Posterior, state: State) -> None:
    """Move the state to an accepted point, folding negative scales back."""
    count = len(posterior.free)
    for entry in range(count):
        state.means[posterior.free[entry, 0], posterior.free[entry, 1]] = point[0, entry]
    for index in range(state.sd.size):
        own, k = divmod(index, len(state.offsets))
        state.sd[own, k] = abs(point[0, count + index])
        if point[0, count + index] < 0:
            for j in range(len(state.offsets)):
                state.cholesky[own, k, j] = -state.cholesky[own, k, j]
                state.cholesky[own, j, k] = -state.cholesky[own, j, k]
            for lane in range(posterior.people):
                if state.mask[own, lane] or len(state.sd) == 1:
                    state.offsets[k, lane] = -state.offsets[k, lane]
    keep_trial(state)


@inner
def deviations_of(state: State, offsets: np.ndarray) -> np.ndarray:
    """Return ``cholesky @ offsets``, with a row for each scale and zeros outside its segment."""
    everyone, size = apply_each(state.cholesky, offsets, state.mask), len(offsets)
    deviations = np.empty((state.sd.size, offsets.shape[1]), np.float32)
    for segment in range(len(state.sd)):
        assign(deviations[segment * size :], only(everyone, state.mask, segment, len(state.sd)))
    return deviations


@inlined
def location_likelihood(
    point: np.ndarray, posterior: Posterior, state: State, deviations: np.ndarray, moved: bool
) -> tuple[float, np.ndarray]:
    """Return the log-likelihood of means and scales, given `deviations_of`, and its gradient."""
    free, count, lanes = posterior.free, len(posterior.free), state.z.shape[1]
    size = len(state.offsets)
    fit = state.trial if moved else state.current
    if moved:
        means, slopes = np.zeros((state.means.shape[1], state.means.shape[0])), fit.slopes
        for entry in range(count):
            means[free[entry, 1], free[entry, 0]] = point[0, entry]
        assign(slopes, apply(means, state.z))
        for k in range(len(deviations)):
            sd, row = np.float32(point[0, count + k]), k % size
            for lane in range(lanes):
                slopes[row, lane] += sd * deviations[k, lane]
        evaluate_trial(posterior.panel, state)
    gradient = np.empty(point.shape)
    for entry in range(count):
        gradient[0, entry] = row_dot(state.z, free[entry, 0], fit.gradient, free[entry, 1], lanes)
    for k in range(len(deviations)):
        gradient[0, count + k] = row_dot(deviations, k, fit.gradient, k % size, lanes)
    return fit.value.sum(), gradient


@inlined
def location_density(
    point: np.ndarray, posterior: Posterior, state: State, deviations: np.ndarray, moved: bool
) -> tuple[float, np.ndarray]:
    """Add the priors to `location_likelihood`."""
    logp, gradient = location_likelihood(point, posterior, state, deviations, moved)
    for entry in range(point.size):
        value, slope = prior_density(state.priors, entry, point[0, entry])
        logp += value
        gradient[0, entry] += slope
    logp += extras_density(posterior, point[0], gradient[0])
    return logp, gradient


@inner
def _displaced(position: np.ndarray, start: np.ndarray, roots: Any) -> np.ndarray:
    """Return the point at a whitened displacement from ``start``."""
    mean_root, mean_blocks, sd_root, sd_blocks = roots
    count = len(mean_root)
    point = start.copy()
    colour(position[0], mean_root, mean_blocks, point[0])
    colour(position[0, count:], sd_root, sd_blocks, point[0, count:])
    return point


@inlined
def _location_target(position: np.ndarray, context: Any, moved: bool) -> tuple[float, np.ndarray]:
    posterior, state, start, deviations, roots = context
    mean_root, mean_blocks, sd_root, sd_blocks = roots
    count = len(mean_root)
    point = _displaced(position, start, roots)
    logp, gradient = location_density(point, posterior, state, deviations, moved)
    whitened = np.empty(position.shape)
    whiten(gradient[0], mean_root, mean_blocks, whitened[0])
    whiten(gradient[0, count:], sd_root, sd_blocks, whitened[0, count:])
    return logp, whitened


_location_step = hmc_step(_location_target, length=2.8)


@addressed
def move_location(
    posterior: Posterior, state: State, tuning: Tuning, rng: np.random.Generator
) -> None:
    """Move the means, covariate effects and scales together."""
    panel = posterior.panel
    curved = len(posterior.extra_prior) + len(panel.logs) > 0 or panel.kind == Kind.POISSON.value
    careful = curved and rng.random() < _CAREFUL
    step, gain = tuning.steps[LOCATION] / (4 if careful else 1), 0.0 if careful else tuning.gain[0]
    start, deviations = pack(posterior, state), deviations_of(state, state.offsets)
    precision = prior_precision(state.priors, len(posterior.free), start.size)
    sd_root = whitener(sd_curvature(deviations, tuning), precision)
    sd_blocks = np.arange(0, state.sd.size + 1, max(1, len(state.offsets)))
    roots = (tuning.mean_root, posterior.blocks, sd_root, sd_blocks)
    context = (posterior, state, start, deviations, roots)
    position, accepted, ratio = _location_step(context, start.shape, step, rng)
    if accepted:
        adopt(_displaced(position, start, roots), posterior, state)
    tuning.outcome[0] = adapt(tuning.steps, LOCATION, ratio, tuning.target_accept, gain)
    tuning.outcome[1] = ratio < -_DIVERGENCE and (careful or not curved)
