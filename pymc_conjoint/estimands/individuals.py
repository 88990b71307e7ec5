"""What part-worths and importance share: statistics of each fitted respondent's slopes."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import xarray as xr

from pymc_conjoint.design.groups import By
from pymc_conjoint.estimands.audience import (
    Audience,
    Respondents,
    Weights,
    choose_audience,
    each_respondent,
    reweighted,
)
from pymc_conjoint.estimands.custom import Utility
from pymc_conjoint.estimands.fitted import Fitted
from pymc_conjoint.estimands.levels import require_grouped
from pymc_conjoint.estimands.population import (
    People,
    average_over,
    average_parts,
    column_slopes,
    runs_of,
    simulate_people,
)
from pymc_conjoint.inference.estimate import estimate_flags

type Method = Literal["per_draw", "posterior_means"]


def open_for_worths(
    idata: xr.DataTree, utility: Utility, weights: Weights, whom: Respondents
) -> Fitted:
    """Open a fit, and refuse one whose levels have no part-worths of their own."""
    fitted = reweighted(Fitted.open(idata, utility), weights, whom)
    fitted.require_plain_attributes()
    require_grouped(fitted.study, fitted.study.attributes)
    return fitted


def is_fitted_people(respondents: Respondents) -> bool:
    """Tell whether ``respondents=`` leaves room for results about the fitted respondents."""
    return isinstance(respondents, str) and respondents in ("population", "sample")


def individually(
    fitted: Fitted,
    statistic: Callable[[np.ndarray], np.ndarray],
    by: By,
    respondents: Respondents,
    weights: Weights,
) -> tuple[np.ndarray, dict[str, Any]]:
    """Apply a function of the columns' slopes to every respondent, in every draw."""
    coords, audience = fitted.named_respondents(), each_respondent(fitted)
    if by is not None or weights is not None or not is_fitted_people(respondents):
        raise ValueError(
            "individual=True gives every fitted respondent, so it takes no by= or respondents=, "
            "and no weights=."
        )

    def own(chain: int, draws: np.ndarray) -> np.ndarray:
        people = simulate_people(fitted, audience, chain, draws)[0]
        return statistic(column_slopes(fitted, audience, people))

    return fitted.collect(own, runs_of(fitted, audience)), coords


def mean_slopes(fitted: Fitted) -> np.ndarray:
    """Return the posterior mean of what multiplies each column, for each respondent."""
    audience = each_respondent(fitted)
    if (is_estimate := estimate_flags(fitted.slopes)).any():
        people = simulate_people(fitted, audience, 0, np.flatnonzero(is_estimate))[0]
        return column_slopes(fitted, audience, people)[0]

    def total(chain: int, draws: np.ndarray) -> np.ndarray:
        people = simulate_people(fitted, audience, chain, draws)[0]
        return column_slopes(fitted, audience, people).sum(axis=0)

    runs = runs_of(fitted, audience)
    return functools.reduce(np.add, (total(*run) for run in runs)) / fitted.draws


def takes_posterior_means(fitted: Fitted, method: Method, respondents: Respondents) -> bool:
    """Check ``method=``, and tell whether it asks for Sawtooth's."""
    if method not in ("per_draw", "posterior_means"):
        raise ValueError(f"method= must be 'per_draw' or 'posterior_means', not {method!r}.")
    if method == "posterior_means" and (fitted.is_pooled or not is_fitted_people(respondents)):
        raise ValueError(
            "Sawtooth's method, 'posterior_means', averages over the fitted respondents, each with "
            "slopes of their own. For personas, the typical person or a pooled fit, pass "
            "method='per_draw'."
        )
    return method == "posterior_means"


def resampled_respondents(fitted: Fitted, by: By, respondents: Respondents) -> Audience:
    """Return the respondents as Sawtooth averages them, with Bayesian-bootstrap weights."""
    if respondents == "population" and (by is not None or "mean" in fitted.population):
        # This also refuses groups of the population that the model cannot tell apart.
        correction = choose_audience(fitted, respondents, by).correction
        if correction is not None and correction.is_needed:
            raise ValueError(
                "Slopes depend on these weights, but the model does not have them, so a weighted "
                "mean of people's posterior means keeps much of the sample's bias. Fit again with "
                "them as weights=, or pass method='per_draw'."
            )
    audience = choose_audience(fitted, "sample", by)
    return replace(audience, correction=None, stratum=np.arange(len(audience.group)))


def average_respondents(fitted: Fitted, audience: Audience, values: np.ndarray) -> np.ndarray:
    """Average a fixed row for each respondent by group, with the weights of each draw."""
    return average_parts(fitted, audience, lambda part: values, runs_of(fitted, audience))


def average_statistic(
    fitted: Fitted,
    statistic: Callable[[np.ndarray], np.ndarray],
    width: int,
    method: Method,
    by: By,
    respondents: Respondents,
) -> tuple[np.ndarray, dict[str, Any]]:
    """Average a function of the columns' slopes over people: in every draw, or at their means."""
    if takes_posterior_means(fitted, method, respondents):
        audience = resampled_respondents(fitted, by, respondents)
        values = statistic(mean_slopes(fitted))
        return average_respondents(fitted, audience, values), audience.coords
    audience = choose_audience(fitted, respondents, by).merged()

    def of_people(people: People) -> np.ndarray:
        return statistic(column_slopes(fitted, audience, people))

    return average_over(fitted, audience, of_people, width), audience.coords
