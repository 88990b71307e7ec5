"""The slopes of an audience in a run of draws: by segment, or person by simulated person."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri
from scipy.stats import qmc

from pymc_conjoint.estimands.audience import Audience
from pymc_conjoint.estimands.fitted import Fitted, Run
from pymc_conjoint.inference.estimate import estimate_flags
from pymc_conjoint.model.segments import segment_chances

#: Each draw simulates this many pairs of people for each respondent, and at least so many a group.
PAIRS_PER_RESPONDENT, PAIRS_PER_GROUP = 4, 1024
POINTS_LOG2 = 14
_CHUNK = 2**18


class Part(NamedTuple):
    """One segment of an audience.

    Attributes
    ----------
    group : ndarray, (person,)
    weight : ndarray, (draw, person)
    centres : ndarray, (draw, person, coef)
        Their own slopes, or the mean of their latent ones.
    factor : ndarray, (draw, slope, slope)
        A factor of the covariance around those; empty if there is none.
    """

    group: np.ndarray
    weight: np.ndarray
    centres: np.ndarray
    factor: np.ndarray


class People(NamedTuple):
    """Simulated people, for a statistic to work on.

    Attributes
    ----------
    slopes : ndarray, (draw, copy, coef)
        In utility.
    person : ndarray, (copy,)
        Which member of the audience each stands for.
    chain : int
    draws : ndarray
    """

    slopes: np.ndarray
    person: np.ndarray
    chain: int
    draws: np.ndarray


def generator_at(chain: int, draw: int) -> np.random.Generator:
    """Seed on a place in the posterior, so that neither threads nor earlier calls matter."""
    return np.random.default_rng([chain, draw])


def varying(fitted: Fitted, audience: Audience) -> np.ndarray:
    """Return the coefficients on which the copies of one person differ."""
    return fitted.normal if audience.slopes == "new" else fitted.normal[:0]


def are_all_alike(fitted: Fitted, audience: Audience) -> bool:
    """Tell whether everyone in each group of a merged audience has the same slopes."""
    is_mixture = audience.slopes == "new" and fitted.segments > audience.split
    is_one_each = np.bincount(audience.group).max() == 1
    return bool(is_one_each and not is_mixture and not varying(fitted, audience).size)


def parts_of(
    fitted: Fitted,
    audience: Audience,
    chain: int,
    draws: np.ndarray,
    rng: np.random.Generator | None = None,
) -> Iterator[Part]:
    """Split an audience into the segments that need separate treatment."""
    rng = rng or generator_at(chain, draws[0])
    weight, group = audience.draw_weights(chain, draws), audience.group * audience.split
    # A plug-in estimate is for the people as they are, not for a resample of them.
    weight[estimate_flags(fitted.slopes)[draws]] = audience.weight
    nothing = np.zeros((len(draws), 0, 0))
    if audience.slopes == "own":
        span = (chain, slice(draws[0], draws[-1] + 1))
        rows = np.ix_(draws - draws[0], *[audience.members] * (audience.members is not None))
        own = fitted.slopes[span].values[rows]
        if audience.correction is not None:
            own = audience.correction.applied(own, chain, draws)
        member = fitted.personal["member"][span].values[rows] if audience.split > 1 else 0
        for segment in range(audience.split):
            yield Part(group + segment, weight * (member == segment), own, nothing)
        return
    population, random = fitted.population_in(chain, draws), fitted.random
    centres = population["mean"][:, None] + np.zeros((len(group), 1))
    if "gamma" in population:
        centres += audience.z @ population["gamma"]
    size = len(varying(fitted, audience))
    if fitted.segments == 1:
        yield Part(group, weight, centres, _factors(population, "", size, rng)[:, 0])
        return
    chances = population["weight"][:, None]
    if "membership" in population:
        chances = segment_chances(np, population["weight"], audience.z, population["membership"])
    gaps = population["segment_mean"] - population["mean"][:, None, random]
    gaps = gaps @ np.eye(centres.shape[-1])[random]
    if audience.slopes == "mean" and audience.split == 1:
        yield Part(group, weight, centres + chances @ gaps, nothing)
        return
    factors = _factors(population, "segment_", size, rng)
    for segment in range(fitted.segments):
        yield Part(
            group + segment % audience.split,
            weight * chances[..., segment],
            centres + gaps[:, segment, None],
            factors[:, segment % factors.shape[1]],
        )


def _factors(
    population: dict[str, np.ndarray], prefix: str, size: int, rng: np.random.Generator
) -> np.ndarray:
    """Return factors of the covariances, with axes (draw, covariance, slope, slope)."""
    draws, root = len(population["mean"]), np.eye(size)
    if not size:
        return np.zeros((draws, 1, 0, 0))
    if (corr := population.get(f"{prefix}corr")) is not None:
        # The nudge lets through a matrix that is singular to rounding error.
        root = np.linalg.cholesky(corr + 100 * np.finfo(corr.dtype).eps * root)
    factors = (population[f"{prefix}sd"][..., None] * root).reshape(draws, -1, size, size)
    # Random signs keep draws from sharing their simulation error.
    return factors * rng.choice([-1.0, 1.0], (draws, 1, 1, size))


def simulated_pairs(audience: Audience, each: int = PAIRS_PER_RESPONDENT) -> np.ndarray:
    """Return how many mirrored pairs of new people stand for each member of an audience."""
    in_group = np.bincount(audience.group, audience.size)[audience.group]
    least = PAIRS_PER_GROUP * max(1, each / PAIRS_PER_RESPONDENT)
    return np.ceil(audience.size * np.maximum(each, least / in_group)).astype(np.int64)


@lru_cache(maxsize=2)
def normal_points(size: int) -> np.ndarray:
    """Return standard normal points that are spread more evenly than random ones."""
    if not size:
        return np.zeros((1, 0))
    return ndtri(qmc.Sobol(size, rng=0).random_base2(POINTS_LOG2) + 2.0**-32)


@lru_cache(maxsize=2)
def _mirrored_points(size: int, count: int) -> np.ndarray:
    """Return ``count`` columns: each of `normal_points` in turn, and then its negative."""
    pair, mirror = np.divmod(np.arange(count), 2)
    return normal_points(size).T.take(pair, axis=1, mode="wrap") * (1 - 2 * mirror)


def simulate_people(
    fitted: Fitted, audience: Audience, chain: int, draws: np.ndarray
) -> tuple[People, np.ndarray, np.ndarray]:
    """Return the people who stand for an audience, their groups, and weights (draw, copy)."""
    random, rng = varying(fitted, audience), generator_at(chain, draws[0])
    copies = _copies(fitted, audience)
    person = np.repeat(np.arange(len(copies)), copies)
    points, order = _mirrored_points(len(random), len(person)), rng.permutation(len(random))
    to_coefs = np.eye(fitted.slopes.shape[-1])[random]
    slopes, groups, weights = [], [], []
    for part in parts_of(fitted, audience, chain, draws, rng):
        own = part.centres
        if random.size:
            # People lie along the last axis in memory, since NumPy is slow along a short one.
            own = to_coefs.T @ part.factor[..., order.argsort()] @ points
            own += part.centres.mT.repeat(copies, axis=-1)
            own = own.mT
        if fitted.slope_map and audience.slopes != "own":
            own = fitted.slope_map.slopes(np, own)
        slopes.append(own)
        groups.append(part.group.repeat(copies))
        weights.append((part.weight / copies).repeat(copies, axis=1))
    everyone = slopes[0] if len(slopes) == 1 else np.concatenate(slopes, axis=1)
    people = People(everyone, np.tile(person, len(slopes)), chain, draws)
    return people, np.concatenate(groups), np.concatenate(weights, axis=1)


def column_slopes(fitted: Fitted, audience: Audience, people: People) -> np.ndarray:
    """Return what multiplies each column of a profile, with axes (draw, copy, column)."""
    slopes, multiplier = people.slopes, audience.multiplier
    if len(sources := fitted.study.coding.sources) > slopes.shape[-1]:
        slopes = slopes[..., sources] * fitted.stretch[people.chain, people.draws, None]
    return slopes if (multiplier == 1).all() else slopes * multiplier[people.person]


def _copies(fitted: Fitted, audience: Audience) -> np.ndarray:
    if not varying(fitted, audience).size:
        return np.ones(len(audience.group), int)
    # Any more would only go through the same points again.
    return 2 * simulated_pairs(audience).clip(max=2**POINTS_LOG2)


def runs_of(fitted: Fitted, audience: Audience, width: int = 1) -> list[Run]:
    """Split the draws into runs whose people, with ``width`` numbers each, fit in the cache."""
    width = max(width, fitted.slopes.shape[-1])
    segments = audience.split if audience.slopes == "own" else fitted.segments
    return fitted.runs(_CHUNK // (int(_copies(fitted, audience).sum()) * segments * width))


def average_over(
    fitted: Fitted, audience: Audience, statistic: Callable[[People], np.ndarray], width: int = 1
) -> np.ndarray:
    """Average ``statistic``, (draw, copy, value), over each group: (chain, draw, group, value)."""

    def average(chain: int, draws: np.ndarray) -> np.ndarray:
        people, group, weight = simulate_people(fitted, audience, chain, draws)
        return group_means(statistic(people), weight, group, audience.groups)

    return fitted.collect(average, runs_of(fitted, audience, width))


def average_parts(
    fitted: Fitted, audience: Audience, statistic: Callable[[Part], np.ndarray], runs: list[Run]
) -> np.ndarray:
    """Do what `average_over` does for a statistic of each part, which simulates nobody."""

    def average(chain: int, draws: np.ndarray) -> np.ndarray:
        parts = list(parts_of(fitted, audience, chain, draws))
        values = np.concatenate([statistic(part) for part in parts], axis=-2)
        weight, group = np.hstack([p.weight for p in parts]), np.hstack([p.group for p in parts])
        return group_means(values, weight, group, audience.groups)

    return fitted.collect(average, runs)


def group_means(
    values: np.ndarray, weight: np.ndarray, group: np.ndarray, groups: int
) -> np.ndarray:
    """Average values (draw, person, value) by group; NaN where a group has no weight."""
    if groups == 1:
        shares = (weight / weight.sum(axis=1, keepdims=True))[:, None]
        return (shares.astype(np.result_type(values, "f")) @ values).astype(float)
    order = np.argsort(group, kind="stable")
    firsts = np.searchsorted(group[order], np.arange(groups))
    sums = np.add.reduceat((values * weight[..., None])[:, order], firsts, axis=1)
    with np.errstate(invalid="ignore"):
        return sums / np.add.reduceat(weight[:, order], firsts, axis=1)[..., None]
