"""The compiled entry points: whole sweeps, and the likelihood alone."""

import numpy as np

from pymc_conjoint.families.base import Kind
from pymc_conjoint.families.compiling import entry_point, inlined, inner
from pymc_conjoint.families.kernel import Panel, log_likelihood
from pymc_conjoint.inference.gibbs.algebra import assign
from pymc_conjoint.inference.gibbs.centred import move_covariance, move_means
from pymc_conjoint.inference.gibbs.correlation import move_correlations
from pymc_conjoint.inference.gibbs.location import move_location
from pymc_conjoint.inference.gibbs.origin import move_origin
from pymc_conjoint.inference.gibbs.records import (
    CORRELATION,
    COVARIANCE,
    LOCATION,
    Draws,
    Fit,
    Posterior,
    State,
    Tuning,
)
from pymc_conjoint.inference.gibbs.respondents import move_respondents

#: An energy error beyond this counts as a divergence, as in NUTS.
_DIVERGENCE = 1000.0
#: Where curvature is unbounded, this share of location moves takes quarter steps. They reach the
#: stiff regions that full steps cannot, so only their divergences are a sign of bias.
_CAREFUL = 0.2


@entry_point
def evaluate(panel: Panel, fit: Fit) -> None:
    """Fill in the log-likelihoods and gradients at ``fit.slopes``."""
    log_likelihood(panel, fit.slopes, fit.value, fit.gradient)


@inner
def _adapt(tuning: Tuning, move: int, ratio: float, gain: float) -> float:
    chance = np.exp(min(0.0, ratio))
    step = tuning.steps[move] * np.exp(gain * (chance - tuning.target_accept))
    tuning.steps[move] = min(step, 2.0)
    return chance


@inlined
def _finish_sweep(
    posterior: Posterior,
    state: State,
    tuning: Tuning,
    gain: float,
    draws: Draws,
    draw: int,
    rng: np.random.Generator,
) -> None:
    """Move the means and scales, and note how that went."""
    curved = len(posterior.extra_prior) > 0 or posterior.panel.kind == Kind.POISSON.value
    careful = curved and rng.random() < _CAREFUL
    step = tuning.steps[LOCATION] / (4 if careful else 1)
    ratio = move_location(posterior, state, tuning, step, rng)
    draws.acceptance[draw] = _adapt(tuning, LOCATION, ratio, 0.0 if careful else gain)
    draws.diverging[draw] |= ratio < -_DIVERGENCE and (careful or not curved)


@entry_point
def run_pooled(
    posterior: Posterior,
    state: State,
    tuning: Tuning,
    gains: np.ndarray,
    draws: Draws,
    rng: np.random.Generator,
) -> None:
    """Do what `run` does, for a model with no random slopes, which needs far less compiled."""
    for draw in range(len(gains)):
        for gain in gains[draw]:
            _finish_sweep(posterior, state, tuning, gain, draws, draw, rng)
        assign(draws.means[draw], state.means)


@entry_point
def run(
    posterior: Posterior,
    state: State,
    tuning: Tuning,
    gains: np.ndarray,
    draws: Draws,
    rng: np.random.Generator,
) -> None:
    """Fill ``draws``. ``gains`` (draw, sweep) says how fast step sizes adapt in each sweep."""
    # With fewer respondents, the centred move's target is far from normal or undefined.
    centred = posterior.people > 2 * len(state.sd) + 2 * posterior.eta
    for draw in range(len(gains)):
        for gain in gains[draw]:
            move_respondents(posterior, state, tuning, gain, rng)
            move_means(posterior, state, rng)
            for slope in posterior.origins:
                move_origin(posterior, state, slope, rng)
            if centred:
                _adapt(tuning, COVARIANCE, move_covariance(posterior, state, tuning, rng), gain)
            if posterior.frame.any():
                _adapt(tuning, CORRELATION, move_correlations(posterior, state, tuning, rng), gain)
            _finish_sweep(posterior, state, tuning, gain, draws, draw, rng)
        assign(draws.means[draw], state.means)
        assign(draws.sd[draw], state.sd)
        assign(draws.cholesky[draw], state.cholesky)
        assign(draws.offsets[draw], state.offsets)
