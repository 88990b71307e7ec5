"""The compiled entry points: whole sweeps, and the likelihood alone."""

from typing import NamedTuple

import numpy as np

from pymc_conjoint.families.compiling import entry_point
from pymc_conjoint.families.kernel import Panel, log_likelihood
from pymc_conjoint.inference.gibbs.algebra import assign
from pymc_conjoint.inference.gibbs.centred import move_covariance, move_means
from pymc_conjoint.inference.gibbs.correlation import move_correlations
from pymc_conjoint.inference.gibbs.location import move_location, move_stretch
from pymc_conjoint.inference.gibbs.records import (
    CORRELATION,
    COVARIANCE,
    LOCATION,
    STRETCH,
    Fit,
    Posterior,
    State,
    Tuning,
)
from pymc_conjoint.inference.gibbs.respondents import move_respondents


@entry_point
def evaluate(panel: Panel, fit: Fit) -> None:
    """Fill in the log-likelihoods and gradients at ``fit.slopes``."""
    log_likelihood(panel, fit.slopes, fit.value, fit.gradient)


@entry_point
def sweep(
    posterior: Posterior,
    state: State,
    tuning: Tuning,
    gains: np.ndarray,
    ratios: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Make one sweep for each entry of ``gains``, which says how fast step sizes adapt in it.

    ``ratios`` (sweep, move + 1) receives the log acceptance ratio of each population move that
    applies, and last the log of the respondents' mean acceptance.
    """
    slopes = len(state.sd)
    for index in range(len(gains)):
        ratio = ratios[index]
        if slopes:
            ratio[-1] = np.log(move_respondents(posterior, state, tuning, gains[index], rng))
            move_means(posterior, state, rng)
        if posterior.people > 2 * slopes + 2 * posterior.eta and slopes:
            ratio[COVARIANCE] = move_covariance(posterior, state, tuning, rng)
        if posterior.frame.any():
            ratio[CORRELATION] = move_correlations(posterior, state, tuning, rng)
        ratio[LOCATION] = move_location(posterior, state, tuning, rng)
        if slopes and tuning.knobs[5] > 0:
            ratio[STRETCH] = move_stretch(posterior, state, tuning, rng)
        for move in range(len(tuning.steps)):
            if not np.isnan(ratio[move]):
                chance = np.exp(min(0.0, ratio[move]))
                step = tuning.steps[move] * np.exp(gains[index] * (chance - tuning.target_accept))
                tuning.steps[move] = min(step, 2.0)
