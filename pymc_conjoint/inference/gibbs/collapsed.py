"""The move of the utilities' overall size with the respondents' offsets integrated out.

With a few paired tasks a person, the answers hardly tell differences between people from noise. So
the size is far less certain than it looks given everyone's offsets, and other moves cross its
range very slowly.

An answer is the sign of a latent utility, whose logistic error is a mixture of normals. Given each
error's variance, a person's few utilities are jointly normal, however many slopes there are. The
move draws those variances and utilities, then the size from that normal, then new offsets.
"""

from typing import Any

import numpy as np

from pymc_conjoint.families.compiling import addressed, inlined, inner
from pymc_conjoint.inference.gibbs.algebra import (
    add_scaled,
    assign,
    converted,
    row_dot,
    scale_rows,
)
from pymc_conjoint.inference.gibbs.densities import prior_density
from pymc_conjoint.inference.gibbs.hmc import keep_trial
from pymc_conjoint.inference.gibbs.kernel import evaluate_with_factors
from pymc_conjoint.inference.gibbs.location import pack
from pymc_conjoint.inference.gibbs.mass import update_mass
from pymc_conjoint.inference.gibbs.records import Pairs, Posterior, State, Tuning
from pymc_conjoint.inference.gibbs.respondents import lane_normals
from pymc_conjoint.inference.gibbs.scales import update_priors
from pymc_conjoint.inference.gibbs.slicing import slice_step
from pymc_conjoint.model.learned import SIZE

_LOGISTIC_VARIANCE = np.pi**2 / 3
#: The slice sampler's first interval, in the logarithm of the scales' size.
_SLICE_WIDTH = 1.0


@inner
def _draw_error(utility: float, rng: np.random.Generator) -> float:
    """Draw a logistic error that exceeds ``-utility``."""
    survival = (1 - rng.random()) / (1 + np.exp(-max(utility, -500.0)))
    return np.log((1 - survival + 1e-300) / survival)


@inner
def _draw_variance(
    error: float, pairs: Pairs, totals: np.ndarray, rng: np.random.Generator
) -> float:
    """Draw the variance of the normal that an error came from. ``totals`` is scratch space."""
    total = 0.0
    for index in range(len(totals)):
        total += pairs.heights[index] * np.exp(-0.5 * error**2 / pairs.variances[index])
        totals[index] = total
    threshold = total * rng.random()
    index = 0
    while index < len(totals) - 1 and totals[index] <= threshold:
        index += 1
    return pairs.variances[index]


@inner
def _normal_above(bound: float, rng: np.random.Generator) -> float:
    """Draw a standard normal beyond a bound; in the tail, from exponential proposals."""
    while bound < 0.3:
        draw = rng.standard_normal()
        if draw > bound:
            return draw
    rate = (bound + np.sqrt(bound**2 + 4)) / 2
    while True:
        draw = bound + rng.standard_exponential() / rate
        if not (draw - rate) ** 2 / 2 > rng.standard_exponential():
            return draw


@inner
def _factor(
    gram: np.ndarray, noise: np.ndarray, first: int, count: int, ratio: float, factor: np.ndarray
) -> None:
    """Fill in the Cholesky factor of one person's ``ratio * gram + diag(noise)``."""
    for i in range(count):
        for j in range(i + 1):
            rest = ratio * gram[first + i, j]
            for k in range(j):
                rest -= factor[i, k] * factor[j, k]
            factor[i, j] = np.sqrt(rest + noise[first + i]) if i == j else rest / factor[j, j]


@inner
def _solve_lower(factor: np.ndarray, count: int, vector: np.ndarray) -> None:
    for i in range(count):
        for j in range(i):
            vector[i] -= factor[i, j] * vector[j]
        vector[i] /= factor[i, i]


@inner
def _solve(factor: np.ndarray, count: int, vector: np.ndarray) -> None:
    """Divide a vector, in place, by ``factor @ factor.T``."""
    _solve_lower(factor, count, vector)
    for i in range(count - 1, -1, -1):
        for j in range(i + 1, count):
            vector[i] -= factor[j, i] * vector[j]
        vector[i] /= factor[i, i]


@inner
def _draw_utilities(
    pairs: Pairs, state: State, loadings: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each answer's latent utility less its mean, its error's variance, and a gram matrix.

    A row of the last has the covariances, through the offsets, with that person's earlier answers.
    """
    answers, size = loadings.shape
    longest = np.max(pairs.starts[1:] - pairs.starts[:-1])
    residuals = np.empty(answers)
    noise = np.empty(answers)
    gram = np.empty((answers, longest))
    factor = np.empty((longest, longest))
    means = np.empty(longest)
    precision = np.empty(longest)
    totals = np.empty(len(pairs.variances))
    slopes = np.ascontiguousarray(state.current.slopes.T)
    offsets = np.ascontiguousarray(state.offsets.T)
    for lane in range(len(pairs.starts) - 1):
        first = pairs.starts[lane]
        count = pairs.starts[lane + 1] - first
        for i in range(count):
            utility = row_dot(pairs.differences, first + i, slopes, lane, slopes.shape[1])
            deviation = row_dot(loadings, first + i, offsets, lane, size)
            error = _draw_error(utility, rng)
            means[i] = utility - deviation
            residuals[first + i] = deviation + error
            noise[first + i] = _draw_variance(error, pairs, totals, rng)
            for j in range(i + 1):
                gram[first + i, j] = row_dot(loadings, first + i, loadings, first + j, size)

        # Without the offsets, each utility depends little on the others, and is nearly drawn anew.
        _factor(gram, noise, first, count, 1.0, factor)
        for i in range(count):
            for j in range(count):
                precision[j] = i == j
            _solve(factor, count, precision)
            centre = residuals[first + i]
            for j in range(count):
                centre -= precision[j] * residuals[first + j] / precision[i]
            spread = 1 / np.sqrt(precision[i])
            bound = -(means[i] + centre) / spread
            residuals[first + i] = centre + spread * _normal_above(bound, rng)
    return residuals, noise, gram


@inner
def _growth_of_total(step: float, share: float) -> float:
    """Return how the utilities' spread grows with the scales, which make up a ``share`` of it."""
    return np.sqrt(1 + share * np.expm1(2 * step))


@inner
def _size_prior(
    posterior: Posterior, state: State, of_means: float, of_sd: float, adopt: bool
) -> float:
    """Return the log-prior, with Jacobians, after the means and scales grow; or make them grow.

    An entry whose prior has a learned size takes that along, and so keeps its density.
    """
    point = pack(posterior, state)
    means = len(posterior.free)
    first_scale = len(state.priors) - len(state.scales)
    growths = np.zeros(len(state.scales))
    logp = 0.0
    for entry in range(point.size):
        growth = of_means if entry < means else of_sd
        size = posterior.learned.factors[entry, SIZE]
        if size < 0:
            logp += prior_density(state.priors, entry, growth * point[0, entry])[0] + np.log(growth)
        else:
            growths[size] = growth
    for size in range(len(growths)):
        if growths[size]:
            grown = growths[size] * state.scales[size]
            logp += prior_density(state.priors, first_scale + size, grown)[0]
            logp += np.log(growths[size])
            if adopt:
                state.scales[size] = grown
    return logp


@inner
def _size_density(step: float, context: Any) -> float:
    """Return the density after the scales grow by ``exp(step)``.

    The means and the latent utilities grow with the total spread, which keeps the answers and their
    probabilities as they are. Only the split between people and noise changes.
    """
    posterior, state, residuals, noise, gram, share = context
    starts = posterior.pairs.starts
    total = _growth_of_total(step, share)
    ratio = np.exp(2 * step)
    factor = np.empty((gram.shape[1], gram.shape[1]))
    whitened = np.empty(gram.shape[1])
    logp = _size_prior(posterior, state, total, np.exp(step), False) + len(noise) * np.log(total)
    for lane in range(len(starts) - 1):
        first = starts[lane]
        count = starts[lane + 1] - first
        _factor(gram, noise, first, count, ratio, factor)
        for i in range(count):
            whitened[i] = total * residuals[first + i]
        _solve_lower(factor, count, whitened)
        determinant = 1.0
        for i in range(count):
            logp -= whitened[i] ** 2 / 2
            determinant *= factor[i, i]
        logp -= np.log(determinant)
    return logp


_size_step = slice_step(_size_density)


@inlined
def _draw_offsets(context: Any, loadings: np.ndarray, step: float, rng: Any) -> None:
    """Draw the offsets at the new size: from their prior, then corrected towards the utilities."""
    posterior, state, residuals, noise, gram, share = context
    starts = posterior.pairs.starts
    size = loadings.shape[1]
    total = _growth_of_total(step, share)
    growth = np.exp(step)
    factor = np.empty((gram.shape[1], gram.shape[1]))
    gaps = np.empty(gram.shape[1])
    offsets = lane_normals(posterior.people, size, size, rng)
    for lane in range(posterior.people):
        first = starts[lane]
        count = starts[lane + 1] - first
        for i in range(count):
            simulated = growth * row_dot(loadings, first + i, offsets, lane, size)
            simulated += np.sqrt(noise[first + i]) * rng.standard_normal()
            gaps[i] = total * residuals[first + i] - simulated
        _factor(gram, noise, first, count, growth**2, factor)
        _solve(factor, count, gaps)
        for i in range(count):
            weight = np.float32(growth * gaps[i])
            for k in range(size):
                offsets[lane, k] += weight * loadings[first + i, k]
        for k in range(size):
            state.offsets[k, lane] = offsets[lane, k]


@addressed
def move_size(posterior: Posterior, state: State, tuning: Tuning, rng: np.random.Generator) -> None:
    """Move the overall size of the means and scales, and draw every respondent's offsets."""
    pairs = posterior.pairs
    size = len(state.offsets)
    root = np.zeros((pairs.differences.shape[1], size))
    assign(root, scale_rows(state.sd[0], state.cholesky[0]))
    loadings = pairs.differences @ converted(root, np.float32)
    residuals, noise, gram = _draw_utilities(pairs, state, loadings, rng)
    between_people = 0.0
    for answer in range(len(loadings)):
        between_people += row_dot(loadings, answer, loadings, answer, size) / len(loadings)
    share = between_people / (between_people + _LOGISTIC_VARIANCE)

    context = (posterior, state, residuals, noise, gram, share)
    step = _size_step(context, _SLICE_WIDTH, rng)
    _draw_offsets(context, loadings, step, rng)
    total = _growth_of_total(step, share)
    _size_prior(posterior, state, total, np.exp(step), True)
    add_scaled(state.means, total - 1, state.means)
    add_scaled(state.sd, np.expm1(step), state.sd)

    evaluate_with_factors(posterior.panel, state, state.cholesky)
    keep_trial(state)
    update_priors(posterior, state)
    update_mass(posterior, state, tuning, True)
