"""Segments: their sizes, their tastes and their members."""

import numpy as np
import xarray as xr

from pymc_conjoint.design.groups import By
from pymc_conjoint.estimands.audience import Respondents, Weights, choose_audience, reweighted
from pymc_conjoint.estimands.fitted import Fitted
from pymc_conjoint.estimands.individuals import is_fitted_people
from pymc_conjoint.estimands.population import average_over, parts_of, runs_of


def _with_segments(idata: xr.DataTree) -> Fitted:
    fitted = Fitted.for_slopes(idata)
    if fitted.segments == 1:
        raise ValueError("This fit has no segments. Fit it with components= or classes=.")
    return fitted


def membership(idata: xr.DataTree) -> xr.DataArray:
    """Flag each respondent's segment in each draw. The mean is their probability of belonging.

    Parameters
    ----------
    idata : DataTree
        A fit with ``components=`` or ``classes=``.

    Returns
    -------
    DataArray, (chain, draw, respondent, segment)
        Segments are numbered from the largest, the same way in all chains.
    """
    fitted = _with_segments(idata)
    coords = {"respondent": fitted.study.respondents, "segment": np.arange(fitted.segments)}
    flags = fitted.personal["member"].values[..., None] == coords["segment"]
    return fitted.label("membership", flags.astype(np.int8), coords, percent=True)


def segment_sizes(
    idata: xr.DataTree,
    *,
    by: By = None,
    respondents: Respondents = "population",
    weights: Weights = None,
) -> xr.DataArray:
    """Compute the share of people in each segment.

    Parameters
    ----------
    idata : DataTree
        A fit with ``components=`` or ``classes=``.
    by, respondents, weights
        As in `shares`.

    Returns
    -------
    DataArray, (chain, draw, [groups,] segment)
    """
    fitted = reweighted(_with_segments(idata), weights, respondents)
    audience = choose_audience(fitted, respondents, by, by_segment=True).merged()
    if audience.slopes != "own" and "membership" not in fitted.population:
        _refuse_other_people(by, respondents, weights)
    totals = np.zeros((*fitted.slopes.shape[:2], audience.groups))
    for chain, draws in runs_of(fitted, audience):
        for part in parts_of(fitted, audience, chain, draws):
            np.add.at(totals[chain], (draws[:, None], part.group), part.weight)
    sizes = totals.reshape(-1, fitted.segments)
    sizes /= sizes.sum(axis=1, keepdims=True)
    return fitted.label("segment_size", sizes, audience.coords, percent=True)


def _refuse_other_people(by: By, respondents: Respondents, weights: Weights) -> None:
    """Refuse to ask about particular people, where all have the same chances of each segment."""
    given = {
        "by=": by is not None,
        "weights=": weights is not None,
        "respondents=": not is_fitted_people(respondents),
    }
    for argument in (name for name, is_given in given.items() if is_given):
        raise ValueError(
            f"This model gives everyone the same chance of each segment, so {argument} cannot "
            "change their sizes. Fit classes= with covariates=, which explain who is in which."
        )


def segment_profiles(
    idata: xr.DataTree, *, respondents: Respondents = "population", weights: Weights = None
) -> xr.DataArray:
    """Compute the mean slopes, in utility, of each segment's members.

    Parameters
    ----------
    idata : DataTree
        A fit with ``components=`` or ``classes=``.
    respondents, weights
        As in `shares`.

    Returns
    -------
    DataArray, (chain, draw, segment, coef)
        For the sample, NaN in a draw where a segment has no members.
    """
    fitted = reweighted(_with_segments(idata), weights, respondents)
    varies_within_segments = fitted.normal.size or "gamma" in fitted.population
    if not varies_within_segments and (weights is not None or not is_fitted_people(respondents)):
        raise ValueError(
            "All the members of a class have the same slopes, so weights= and respondents= cannot "
            "change them. They do change pc.segment_sizes."
        )
    audience = choose_audience(fitted, respondents, None, by_segment=True).merged()
    means = average_over(fitted, audience, lambda people: people.slopes)
    return fitted.label("slope", means, audience.coords | {"coef": fitted.coefs}, percent=False)
