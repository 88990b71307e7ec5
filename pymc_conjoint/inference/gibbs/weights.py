"""The moves of the segments' weights, given their members."""

import math
from typing import Any

import numpy as np

from pymc_conjoint.families.compiling import addressed, inner
from pymc_conjoint.inference.gibbs.algebra import add_scaled, assign, cross, transposed, whitener
from pymc_conjoint.inference.gibbs.densities import SCALE
from pymc_conjoint.inference.gibbs.hmc import adapt, hmc_step
from pymc_conjoint.inference.gibbs.records import MEMBERSHIP, Posterior, State, Tuning


@inner
def log_chances(logits: np.ndarray, z: np.ndarray) -> np.ndarray:
    """Return the logarithm of each person's prior chance of each segment, (segment, lane)."""
    result = np.zeros((logits.shape[1], z.shape[1]))
    for lane in range(z.shape[1]):
        if lane and len(logits) == 1:
            for segment in range(len(result)):
                result[segment, lane] = result[segment, 0]
            continue
        top, total = -np.inf, 0.0
        for segment in range(len(result)):
            for row in range(len(logits)):
                result[segment, lane] += logits[row, segment] * z[row, lane]
            top = max(top, result[segment, lane])
        for segment in range(len(result)):
            total += np.exp(result[segment, lane] - top)
        for segment in range(len(result)):
            result[segment, lane] -= top + np.log(total)
    return result


@inner
def _log_gamma(shape: float, rng: np.random.Generator) -> float:
    """Draw the logarithm of a gamma variable, which for a small shape would itself underflow."""
    return np.log(rng.standard_gamma(shape + 1)) - rng.standard_exponential() / shape


@inner
def _log_evidence(counts: np.ndarray, concentration: float) -> float:
    """Return the log-probability of segments' sizes under a broken stick, up to a constant."""
    total, later = 0.0, counts[-1]
    for segment in range(len(counts) - 2, -1, -1):
        own, rest = 1 + counts[segment], concentration + later
        total += math.lgamma(own) + math.lgamma(rest) - math.lgamma(own + rest)
        later += counts[segment]
    return total


@inner
def _swap(array: np.ndarray, i: int, j: int) -> None:
    kept = array[i].copy()
    assign(array[i], array[j])
    assign(array[j], kept)


@addressed
def draw_weights(
    posterior: Posterior, state: State, tuning: Tuning, rng: np.random.Generator
) -> None:
    """Draw weights that no covariate explains, just before `move_members`.

    A stick's pieces shrink in order, so segments first get the chance to trade places.
    """
    counts, alpha = np.empty(len(state.mask)), posterior.concentration
    for segment in range(len(counts)):
        counts[segment] = state.mask[segment].sum()
    if not posterior.is_process:
        for segment in range(len(counts)):
            state.logits[0, segment] = _log_gamma(alpha + counts[segment], rng)
        return
    first = len(state.means) - len(counts)
    for i in range(len(counts)):
        j, before = int(rng.random() * len(counts)), _log_evidence(counts, alpha)
        traded = counts.copy()
        traded[i], traded[j] = counts[j], counts[i]
        if np.log(rng.random()) < _log_evidence(traded, alpha) - before:
            counts = traded
            _swap(state.means, first + i, first + j)
            _swap(state.mask, i, j)
            if len(state.sd) > 1:
                _swap(state.sd, i, j)
                _swap(state.cholesky, i, j)
    left, later = 0.0, counts.sum()
    for segment in range(len(counts) - 1):
        later -= counts[segment]
        piece, rest = _log_gamma(1 + counts[segment], rng), _log_gamma(alpha + later, rng)
        whole = np.logaddexp(piece, rest)
        state.logits[0, segment], left = left + piece - whole, left + rest - whole
    state.logits[0, -1] = left


@inner
def membership_target(position: np.ndarray, context: Any, moved: bool) -> tuple[float, np.ndarray]:
    """Return the density of the logits: the logarithms of gammas, then normal effects."""
    posterior, state, precision, whiten = context
    logits, gradient = state.logits + transposed(whiten) @ position, np.empty(position.shape)
    chances, logp = log_chances(logits, state.z), 0.0
    for segment in range(len(chances)):
        grown = np.exp(logits[0, segment])
        logp += posterior.concentration * logits[0, segment] - grown
        gradient[0, segment] = posterior.concentration - grown
        for row in range(1, len(logits)):
            gradient[row, segment] = -logits[row, segment] * precision[row]
            logp += 0.5 * logits[row, segment] * gradient[row, segment]
        for lane in range(posterior.people):
            logp += state.mask[segment, lane] * chances[segment, lane]
            surprise = state.mask[segment, lane] - np.exp(chances[segment, lane])
            for row in range(len(logits)):
                gradient[row, segment] += surprise * state.z[row, lane]
    return logp, whiten @ gradient


_membership_step = hmc_step(membership_target, length=1.8)


@addressed
def move_membership(
    posterior: Posterior, state: State, tuning: Tuning, rng: np.random.Generator
) -> None:
    """Move the weights and covariates' effects on them."""
    rows, segments = state.logits.shape
    precision = np.full(rows, posterior.concentration)
    first = len(posterior.free) + state.sd.size
    for row in range(1, rows):
        precision[row] = state.priors[first + (row - 1) * segments, SCALE] ** -2.0
    mass = np.zeros((rows, rows))
    add_scaled(mass, 1 / segments, cross(state.z[:rows], state.z[:rows]))
    whiten = whitener(mass, precision)
    position, accepted, ratio = _membership_step(
        (posterior, state, precision, whiten), (rows, segments), tuning.steps[MEMBERSHIP], rng
    )
    adapt(tuning.steps, MEMBERSHIP, ratio, tuning.target_accept, tuning.gain[0])
    if accepted:
        add_scaled(state.logits, 1.0, transposed(whiten) @ position)
