"""Part-worths, for the population and for each respondent."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import xarray as xr

from pymc_conjoint.design.applicability import conditions_of
from pymc_conjoint.design.estimability import is_none_identified
from pymc_conjoint.design.groups import By
from pymc_conjoint.design.steps import level_coords
from pymc_conjoint.design.study import Study
from pymc_conjoint.estimands.audience import Respondents, Weights, choose_audience
from pymc_conjoint.estimands.custom import Utility
from pymc_conjoint.estimands.fitted import Fitted
from pymc_conjoint.estimands.individuals import (
    Method,
    average_respondents,
    individually,
    mean_slopes,
    open_for_worths,
    resampled_respondents,
    takes_posterior_means,
)
from pymc_conjoint.estimands.levels import by_level
from pymc_conjoint.estimands.population import People, are_all_alike, average_over, column_slopes
from pymc_conjoint.estimands.worths import Worths

type Scale = Literal["raw", "zero_centered_diffs"]
#: Draws of the mean and of the standard deviation between people, and their groups' coords.
type _Moments = tuple[np.ndarray, np.ndarray, dict[str, Any]]


@dataclass(frozen=True)
class _Scaler:
    """Turns the columns' slopes into part-worths on a scale.

    Attributes
    ----------
    worths : Worths
    rows : ndarray, (level, column)
        What gives each part-worth before any stretching; none's is the last.
    labels : dict
    is_stretched : bool
    """

    worths: Worths
    rows: np.ndarray
    labels: dict[str, list[str]]
    is_stretched: bool

    @classmethod
    def of(cls, study: Study, scale: Scale) -> Self:
        """Read the argument ``scale``."""
        if str(scale).replace("centred", "centered") not in ("raw", "zero_centered_diffs"):
            raise ValueError(f"scale= must be 'raw' or 'zero_centered_diffs', not {scale!r}.")
        coding = study.coding
        has_effects = any(part.effects for column in coding.coefs for part in column.parts)
        is_centred = scale != "raw" or has_effects
        worths = Worths.of(study, study.attributes, is_centred)
        rows = worths.centred if is_centred else worths.against_first
        labels = dict(worths.labels)
        if (coding.none_row.any() or study.has_none.any()) and is_none_identified(study):
            # None is measured from the product whose part-worths are all zero.
            mean = coding.profile_matrix(study.profiles, study.task_size.sum()).mean(axis=0)
            origins = (worths.rows - rows - mean)[worths.starts]
            # The origin of an alternative-specific attribute is in the rows of its alternatives.
            is_general = ~np.isin(study.attributes, list(conditions_of(study)))
            rows = np.vstack([rows, coding.none_row - mean - origins[is_general].sum(axis=0)])
            labels["none"] = ["none"]
        return cls(worths, rows, labels, scale != "raw")

    def stretch(self, slopes: np.ndarray) -> np.ndarray:
        """Return what makes each person's ranges average 100, with a last axis of length one."""
        ranges = self.worths.ranges(self.worths.rows @ slopes.mT)
        return 100 / ranges.mean(axis=-2)[..., None]

    def unstretched(self, slopes: np.ndarray) -> np.ndarray:
        """Return part-worths in utility, along the last axis."""
        return (self.rows @ slopes.mT).mT

    def on_scale(self, slopes: np.ndarray) -> np.ndarray:
        """Return part-worths on the scale, along the last axis."""
        values = self.unstretched(slopes)
        return values * self.stretch(slopes) if self.is_stretched else values


def partworths(
    idata: xr.DataTree,
    *,
    scale: Scale = "raw",
    method: Method | None = None,
    statistic: Literal["mean", "sd_between_people"] = "mean",
    individual: bool = False,
    by: By = None,
    respondents: Respondents = "population",
    weights: Weights = None,
    utility: Utility = None,
) -> xr.DataArray:
    """Compute the utility of every level, averaged over people or for each respondent.

    Parameters
    ----------
    idata : DataTree
        A fit.
    scale : {"raw", "zero_centered_diffs"}
        Raw part-worths are against each attribute's first level or, with effects coding, its mean.
        Zero-centred diffs centre each attribute, and stretch each person's part-worths so that
        their attributes' ranges average 100; they are for display only.
    method : {"posterior_means", "per_draw"}, optional
        For zero-centred diffs. By default each respondent's stretch is that of their posterior
        mean part-worths, so that the mean of the draws is Sawtooth's number. Stretching every draw
        on its own gives smaller numbers; a pooled fit and the typical person have only that way.
    statistic : {"mean", "sd_between_people"}
        Whether the draws are of the mean, or of how far people differ from it.
    individual : bool
        Whether to give each respondent's own instead.
    by, respondents, weights, utility
        As in `shares`.

    Returns
    -------
    DataArray, (chain, draw, [groups or respondent,] level)
        The spread of a mean's draws is uncertainty. The spread between people is its coordinate
        ``sd_between_people``. A level that interacts is averaged over the profiles shown
        that can have it. "Not shown" is no level.
    """
    fitted = open_for_worths(idata, utility, weights, respondents)
    scaler = _Scaler.of(fitted.study, scale)
    if statistic not in ("mean", "sd_between_people"):
        raise ValueError(f"statistic= must be 'mean' or 'sd_between_people', not {statistic!r}.")
    as_sawtooth = _is_sawtooths(fitted, scaler, method, respondents)
    if individual:
        if statistic != "mean":
            raise ValueError("One respondent has no spread between people. Leave out individual=.")
        of_slopes = scaler.unstretched if as_sawtooth else scaler.on_scale
        values, coords = individually(fitted, of_slopes, by, respondents, weights)
        if as_sawtooth:
            values *= scaler.stretch(mean_slopes(fitted))
        return by_level(fitted, "partworth", values, coords, scaler.labels, percent=False)
    if statistic != "mean":
        _require_differences(fitted, by, respondents)
    moments = _sawtooth_moments if as_sawtooth else _moments_in_each_draw
    mean, spread, coords = moments(fitted, scaler, by, respondents)
    between = by_level(fitted, "sd_between_people", spread, coords, scaler.labels, percent=False)
    if statistic != "mean":
        return between
    result = by_level(fitted, "partworth", mean, coords, scaler.labels, percent=False)
    return result.assign_coords(sd_between_people=between.mean(("chain", "draw")).variable)


def _require_differences(fitted: Fitted, by: By, respondents: Respondents) -> None:
    """Refuse a spread between people that the model, and not the answers, sets to zero."""
    if are_all_alike(fitted, choose_audience(fitted, respondents, by).merged()):
        raise ValueError(
            "Everyone here has the same slopes, so statistic='sd_between_people' would be zero "
            "whatever they answered. Fit random slopes, as in (a | id), and ask about the "
            "population or the sample."
        )


def _is_sawtooths(
    fitted: Fitted, scaler: _Scaler, method: Method | None, respondents: Respondents
) -> bool:
    """Tell whether each respondent's stretch is to come from their posterior means."""
    if not scaler.is_stretched:
        if method is not None:
            raise ValueError("method= says how to stretch zero-centred diffs. Leave it out here.")
        return False
    is_typical = isinstance(respondents, str) and respondents == "typical"
    if method is None and (fitted.is_pooled or is_typical):
        return False
    return takes_posterior_means(fitted, method or "posterior_means", respondents)


def _with_squares(values: np.ndarray) -> np.ndarray:
    # People lie along the last axis in memory.
    return np.concatenate([values.mT, values.mT**2], axis=-2).mT


def _mean_and_sd(averages: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Split the averages of `_with_squares` into a mean and a standard deviation."""
    mean, square = np.split(averages, 2, axis=-1)
    variance = square - mean**2
    return mean, np.sqrt(np.where(variance < 1e-14 * square, 0, variance))


def _moments_in_each_draw(
    fitted: Fitted, scaler: _Scaler, by: By, respondents: Respondents
) -> _Moments:
    audience = choose_audience(fitted, respondents, by).merged()

    def moments(people: People) -> np.ndarray:
        return _with_squares(scaler.on_scale(column_slopes(fitted, audience, people)))

    averages = average_over(fitted, audience, moments, 2 * len(scaler.rows))
    return *_mean_and_sd(averages), audience.coords


def _sawtooth_moments(
    fitted: Fitted, scaler: _Scaler, by: By, respondents: Respondents
) -> _Moments:
    """Stretch each respondent's draws as their posterior means are, and average those.

    The mean of these draws is Sawtooth's number, and their spread is the posterior's.
    """
    means = mean_slopes(fitted)
    stretch = scaler.stretch(means)
    resampled = resampled_respondents(fitted, by, respondents)
    is_whole_sample = respondents == "sample" and by is None
    audience = replace(resampled, stratum=None) if is_whole_sample else resampled

    def stretched(people: People) -> np.ndarray:
        return scaler.unstretched(column_slopes(fitted, audience, people)) * stretch[people.person]

    mean = average_over(fitted, audience, stretched, len(scaler.rows))
    averages = average_respondents(fitted, resampled, _with_squares(scaler.on_scale(means)))
    return mean, _mean_and_sd(averages)[1], audience.coords


def individual_utilities(idata: xr.DataTree, scale: Scale, utility: Utility) -> pd.DataFrame:
    """Tabulate posterior mean part-worths, with a row a respondent and a column a level."""
    fitted = open_for_worths(idata, utility, None, "sample")
    scaler = _Scaler.of(fitted.study, scale)
    respondents = fitted.named_respondents()["respondent"]
    index = pd.Index(respondents, name=fitted.study.keys.respondent)
    columns = level_coords(scaler.labels)["level"]
    return pd.DataFrame(scaler.on_scale(mean_slopes(fitted)), index, columns)
