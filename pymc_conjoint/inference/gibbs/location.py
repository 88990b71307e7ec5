"""The move of the means and scales that holds the respondents' standardised offsets fixed.

It mixes well where each respondent's answers say little, and is the only move that fixed
coefficients need. A scale may turn negative within it, so that zero is no boundary.
"""

from typing import Any

import numpy as np

from pymc_conjoint.families.compiling import inlined, inner
from pymc_conjoint.families.kernel import log_likelihood
from pymc_conjoint.inference.gibbs.algebra import (
    apply,
    assign,
    cross,
    row_dot,
    whitener,
)
from pymc_conjoint.inference.gibbs.densities import SCALE, extras_density, prior_density
from pymc_conjoint.inference.gibbs.hmc import hmc_step, keep_trial
from pymc_conjoint.inference.gibbs.records import Posterior, State, Tuning


@inner
def pack(posterior: Posterior, state: State) -> np.ndarray:
    """Return the free means, then the scales, as one row."""
    count = len(posterior.free)
    point = np.empty((1, count + len(state.sd)))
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
    for k in range(len(state.sd)):
        state.sd[k] = abs(point[0, count + k])
        if point[0, count + k] < 0:
            for j in range(len(state.sd)):
                state.cholesky[k, j] = -state.cholesky[k, j]
                state.cholesky[j, k] = -state.cholesky[j, k]
            for lane in range(posterior.people):
                state.offsets[k, lane] = -state.offsets[k, lane]
    keep_trial(state)


@inner
def location_density(
    point: np.ndarray, posterior: Posterior, state: State, deviations: np.ndarray, moved: bool
) -> tuple[float, np.ndarray]:
    """Return the density of means and scales, given ``cholesky @ offsets``, and its gradient."""
    free, count, lanes = posterior.free, len(posterior.free), posterior.z.shape[1]
    fit = state.trial if moved else state.current
    if moved:
        means, slopes = np.zeros((state.means.shape[1], state.means.shape[0])), fit.slopes
        for entry in range(count):
            means[free[entry, 1], free[entry, 0]] = point[0, entry]
        assign(slopes, apply(means, posterior.z))
        for k in range(len(deviations)):
            sd = np.float32(point[0, count + k])
            for lane in range(lanes):
                slopes[k, lane] += sd * deviations[k, lane]
        log_likelihood(posterior.panel, slopes, fit.value, fit.gradient)
    logp, gradient = fit.value.sum(), np.empty(point.shape)
    for entry in range(count):
        value, slope = prior_density(posterior.mean_prior, entry, point[0, entry])
        pull = row_dot(posterior.z, free[entry, 0], fit.gradient, free[entry, 1], lanes)
        logp, gradient[0, entry] = logp + value, slope + pull
    for k in range(len(deviations)):
        value, slope = prior_density(posterior.sd_prior, k, point[0, count + k])
        pull = row_dot(deviations, k, fit.gradient, k, lanes)
        logp, gradient[0, count + k] = logp + value, slope + pull
    first = count - len(posterior.extra_prior)
    return logp + extras_density(
        posterior.extra_prior, point[0, first:], gradient[0, first:]
    ), gradient


@inner
def _colour(position: np.ndarray, mean_root: np.ndarray, sd_root: np.ndarray) -> np.ndarray:
    """Multiply a row by the block-diagonal matrix of the two roots."""
    result, first = np.zeros(position.shape), 0
    for root in (mean_root, sd_root):
        for i in range(len(root)):
            entry = position[0, first + i]
            for j in range(i + 1):
                result[0, first + j] += entry * root[i, j]
        first += len(root)
    return result


@inlined
def _location_target(position: np.ndarray, context: Any, moved: bool) -> tuple[float, np.ndarray]:
    posterior, state, start, deviations, mean_root, sd_root = context
    point = start + _colour(position, mean_root, sd_root)
    logp, gradient = location_density(point, posterior, state, deviations, moved)
    whitened, first = np.empty(position.shape), 0
    for root in (mean_root, sd_root):
        part = gradient[0, first : first + len(root)].reshape((1, len(root)))
        for i in range(len(root)):
            whitened[0, first + i] = row_dot(root, i, part, 0, i + 1)
        first += len(root)
    return logp, whitened


_location_step = hmc_step(_location_target, length=2.8)


@inner
def move_location(
    posterior: Posterior, state: State, tuning: Tuning, step: float, rng: np.random.Generator
) -> float:
    """Move the means, covariate effects and scales together; return the log acceptance ratio."""
    start, deviations = pack(posterior, state), apply(state.cholesky, state.offsets)
    mass = cross(deviations, deviations) * tuning.hessian
    sd_root = whitener(mass, posterior.sd_prior[:, SCALE] ** -2.0)
    context = (posterior, state, start, deviations, tuning.mean_root, sd_root)
    position, accepted, ratio = _location_step(context, start.shape, step, rng)
    if accepted:
        adopt(start + _colour(position, tuning.mean_root, sd_root), posterior, state)
    return ratio
