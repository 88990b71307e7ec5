"""Posterior predictive checks: the real choices beside those simulated from the fit."""

from collections.abc import Callable
from typing import Literal

import numpy as np
import xarray as xr

from pymc_conjoint.estimands.audience import Audience
from pymc_conjoint.estimands.custom import Utility
from pymc_conjoint.estimands.fitted import Fitted
from pymc_conjoint.estimands.levels import by_level
from pymc_conjoint.estimands.population import generator_at, parts_of
from pymc_conjoint.estimands.validation.answers import Answers
from pymc_conjoint.estimands.validation.discrepancies import Counts, Differences
from pymc_conjoint.estimands.validation.first_choices import FirstChoices, first_choices
from pymc_conjoint.estimands.validation.integration import as_new_people
from pymc_conjoint.families.choice import Choice
from pymc_conjoint.families.parametric import ARRAYS
from pymc_conjoint.inference.estimate import IS_ESTIMATE

_DRAWS = 1000
_STATISTICS: dict[str, Callable[[Answers], Counts | Differences]] = {
    "all": Differences,
    "level": Counts.of_levels,
    "position": Counts.of_positions,
}


def predictive_check(
    idata: xr.DataTree,
    counts: Literal["all", "level", "position"] = "all",
    *,
    utility: Utility = None,
) -> xr.DataArray:
    """Compare the first choices with those in answers simulated from the fit.

    Parameters
    ----------
    idata : DataTree
        A fit of choices, ranks, best-worst, dual response or yes/no answers. Choices count by
        their respondent's survey weight.
    counts : {"all", "level", "position"}
        "level" counts each level's choices, and "position" each position's, from 1, in the order
        of ``alternative=`` or else of the rows. Both simulate the fitted respondents. "all" has
        the levels, and how much choices differ between respondents and between the subgroups of
        each column that describes them. It simulates new people, and so tests the population.
    utility : callable, optional
        As in `shares`.

    Returns
    -------
    DataArray, (chain, draw, level)
        For at most 1,000 draws. The coordinate ``observed`` has the real values, and ``p_value``
        the two-sided chance of a simulated one that is as extreme. For "all", that is the chance
        of one in any row, so a model fails if any p-value is small.
    """
    if counts not in _STATISTICS:
        raise ValueError(f"counts= must be one of {list(_STATISTICS)}, not {counts!r}.")
    fitted = Fitted.open(idata, utility).thinned(_DRAWS)
    answers = Answers(fitted)
    real = first_choices(answers.family, answers.observed, answers.picks, answers.available)
    if not np.allclose(real.picked, real.picked.round()) or fitted.study.family == "allocation":
        raise ValueError(
            f"The family {fitted.study.family!r} has no first choices to count. Use pc.validate."
        )
    if fitted.study.per_row and counts == "position":
        raise ValueError("Profiles that are each answered on their own have no position to count.")
    statistics = _STATISTICS[counts](answers)
    is_mixed = counts == "all" and "mean" in fitted.population
    audience = as_new_people(fitted) if is_mixed else None

    def replicate(
        slopes: np.ndarray, chain: int, draw: int, terms: np.ndarray | None
    ) -> np.ndarray:
        rng = generator_at(chain, draw)
        if audience is not None:
            slopes = _new_slopes(fitted, audience, chain, draw, rng)
        acting = answers.acting(slopes, chain, draw)[answers.respondent_index]
        utility = np.einsum("tac,tc->ta", answers.x, acting)
        if terms is not None:
            utility = terms[0] + terms[1] * utility
        return statistics(_choose(answers, utility, fitted.ancillary[chain, draw], real, rng))

    simulated = answers.by_draw(replicate)
    observed = statistics(real.picked)
    flat = simulated.reshape(-1, len(observed))
    p_value = (_family_wise_p if counts == "all" else _two_sided_p)(flat, observed)
    result = by_level(fitted, "count", simulated, {}, statistics.labels, percent=False)
    # One simulated study is no estimate, even at the estimated coefficients.
    result = result.drop_vars(IS_ESTIMATE, errors="ignore")
    return result.assign_coords(observed=("level", observed), p_value=("level", p_value))


def _new_slopes(
    fitted: Fitted, audience: Audience, chain: int, draw: int, rng: np.random.Generator
) -> np.ndarray:
    """Draw slopes, (person, coef), for new people with the respondents' covariates."""
    segments = list(parts_of(fitted, audience, chain, np.array([draw]), rng))
    chances = np.array([part.weight[0] for part in segments])
    people = chances.shape[1]
    member = (rng.random(people) > chances.cumsum(axis=0)[:-1]).sum(axis=0)
    slopes = np.empty((people, len(fitted.coefs)))
    for segment, part in enumerate(segments):
        latent = part.centres[0, member == segment]
        offsets = rng.standard_normal((len(latent), len(fitted.normal)))
        latent[:, fitted.normal] += offsets @ part.factor[0].T
        slopes[member == segment] = latent
    if fitted.slope_map:
        slopes = fitted.slope_map.slopes(np, slopes)
    if "random_share" in fitted.population:
        slopes[rng.random(people) < fitted.population["random_share"][chain, draw]] = 0
    return slopes


def _choose(
    answers: Answers,
    utility: np.ndarray,
    ancillary: np.ndarray,
    real: FirstChoices,
    rng: np.random.Generator,
) -> np.ndarray:
    """Simulate as many first choices as were made, and return them as (task, option)."""
    study = answers.study
    if study.per_row:
        noise = rng.normal if study.link == "probit" else rng.logistic
        return 1.0 * (utility + noise(size=utility.shape) > 0)
    if study.nests:
        nests = (answers.available, answers.nest, ancillary)
        utility = answers.family.equivalent(ARRAYS, utility, *nests)
    utility = np.where(answers.available, real.sign * utility, -np.inf)
    picks = real.picked.sum(axis=1).round()
    picked = np.zeros(utility.shape)
    for turn in range(int(picks.max())):
        picked[np.arange(len(picks)), Choice().draw(utility, rng)] += picks > turn
    return picked


def _two_sided_p(simulated: np.ndarray, observed: np.ndarray) -> np.ndarray:
    below = (simulated <= observed + 1e-9).mean(axis=0)
    above = (simulated >= observed - 1e-9).mean(axis=0)
    return np.minimum(1, 2 * np.minimum(below, above))


def _family_wise_p(simulated: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """Compare each statistic with the most extreme of each replicate (Westfall and Young)."""
    centre = simulated.mean(axis=0)
    spread = np.maximum(simulated.std(axis=0), 1e-6)
    most_extreme = (np.abs(simulated - centre) / spread).max(axis=1, keepdims=True)
    return (most_extreme >= np.abs(observed - centre) / spread).mean(axis=0)
