"""The moves of how strong the correlations are, a number s that sets the shape of their LKJ prior.

As in `Bartlett`, the prior is that of a Wishart with d degrees of freedom, and d is its least value
over s squared. One move holds the correlations fixed, and the other takes them along.
"""

import math
from typing import Any

import numpy as np

from pymc_conjoint.families.compiling import addressed, inlined, inner
from pymc_conjoint.inference.gibbs.algebra import assign
from pymc_conjoint.inference.gibbs.hmc import adapt, keep_trial
from pymc_conjoint.inference.gibbs.kernel import evaluate_with_factors
from pymc_conjoint.inference.gibbs.records import STRENGTH, Posterior, State, Tuning
from pymc_conjoint.inference.gibbs.slicing import slice_step
from pymc_conjoint.model.correlation import LEAST_STRENGTH

#: What suits a random walk in one dimension.
_ACCEPTANCE = 0.44


@inner
def wishart_degrees(posterior: Posterior, slope: int, strength: float) -> float:
    """Return d for a slope's block. LKJ's shape eta is (d - K + 1) / 2, for K slopes."""
    return (posterior.together[slope].sum() + 2 * posterior.eta - 1) / strength**2


@inner
def _density_given_correlations(step: float, context: Any) -> float:
    """Return the density of the strength's logarithm, ``step`` away from the current one.

    A row of the Cholesky factor with j entries before its diagonal has a squared diagonal that is
    Beta((d - j) / 2, j / 2).
    """
    strength, least_degrees, earlier, log_diagonals = context
    strength *= np.exp(step)
    if not LEAST_STRENGTH <= strength <= 1:
        return -np.inf
    logp = step
    for row in range(len(earlier)):
        degrees = least_degrees[row] / strength**2
        logp += math.lgamma(degrees / 2) - math.lgamma((degrees - earlier[row]) / 2)
        logp += degrees * log_diagonals[row]
    return logp


_strength_step = slice_step(_density_given_correlations)


@inlined
def _move_given_correlations(posterior: Posterior, state: State, rng: np.random.Generator) -> None:
    rows = np.empty((3, state.sd.size))
    for row in range(state.sd.size):
        segment, k = divmod(row, len(state.offsets))
        rows[0, row] = wishart_degrees(posterior, k, 1.0)
        rows[1, row] = posterior.together[k, :k].sum()
        rows[2, row] = np.log(state.cholesky[segment, k, k])
    context = (state.strength[0], rows[0], rows[1], rows[2])
    state.strength[0] *= np.exp(_strength_step(context, 0.5, rng))


@inner
def _standardised_density(square: float, degrees: float) -> float:
    """Return the density of a chi-squared variable's ``log(square / degrees) * sqrt(degrees)``."""
    half = degrees / 2
    return half * np.log(square / 2) - square / 2 - math.lgamma(half) - np.log(degrees) / 2


@inner
def rescale_factor(
    posterior: Posterior, cholesky: np.ndarray, old: float, new: float, rng: np.random.Generator
) -> float:
    """Carry a Cholesky factor from one strength to another; return the log-ratio of its priors.

    In Bartlett's factor, the normal entries and each standardised diagonal stay as they are.
    """
    ratio = 0.0
    for k in range(len(cholesky)):
        earlier = posterior.together[k, :k].sum()
        before = wishart_degrees(posterior, k, old) - earlier
        after = wishart_degrees(posterior, k, new) - earlier
        if not earlier:
            continue
        squared_length = 2 * rng.standard_gamma((before + earlier) / 2)
        square = squared_length * cholesky[k, k] ** 2
        moved = after * (square / before) ** np.sqrt(before / after)
        ratio += _standardised_density(moved, after) - _standardised_density(square, before)
        new_squared_length = squared_length - square + moved
        for j in range(k):
            cholesky[k, j] *= np.sqrt(squared_length / new_squared_length)
        cholesky[k, k] = np.sqrt(moved / new_squared_length)
    return ratio


@inlined
def _move_with_correlations(
    posterior: Posterior, state: State, tuning: Tuning, rng: np.random.Generator
) -> None:
    step = tuning.steps[STRENGTH] * rng.standard_normal()
    old = state.strength[0]
    new = old * np.exp(step)
    ratio = -np.inf
    if LEAST_STRENGTH <= new <= 1:
        factors = state.cholesky.copy()
        ratio = step
        for segment in range(len(factors)):
            ratio += rescale_factor(posterior, factors[segment], old, new, rng)
        evaluate_with_factors(posterior.panel, state, factors)
        ratio += state.trial.value.sum() - state.current.value.sum()
        ratio = ratio if np.isfinite(ratio) else -np.inf
        if np.log(rng.random()) < ratio:
            state.strength[0] = new
            assign(state.cholesky, factors)
            keep_trial(state)
    adapt(tuning.steps, STRENGTH, ratio, _ACCEPTANCE, tuning.gain[0])


@addressed
def move_strength(
    posterior: Posterior, state: State, tuning: Tuning, rng: np.random.Generator
) -> None:
    """Move the strength of the correlations, both ways."""
    _move_given_correlations(posterior, state, rng)
    _move_with_correlations(posterior, state, tuning, rng)
