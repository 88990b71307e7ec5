"""Finding the best of many candidates, each a row of positions among some choices."""

import itertools
import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import pandas as pd
import xarray as xr

from pymc_conjoint.design.counts import check_count
from pymc_conjoint.estimands.fitted import Fitted
from pymc_conjoint.estimands.threads import progress
from pymc_conjoint.inference.estimate import point_values

#: Candidates are first scored on these many draws, and dropped if so many sds behind the leader.
_HEATS = {32: 5.0, 256: 4.0}
#: A search climbs from this many starts at a time, until so many reach its best, or gives up.
_STARTS, _CONFIRMATIONS, _MAX_STARTS = 8, 3, 64
#: Candidates are scored in batches of about this many numbers.
_BATCH = 2**22


class Space(Protocol):
    """The candidates. ``sizes`` says how many choices each position of one has."""

    sizes: list[int]

    @property
    def count(self) -> int:
        """How many candidates `everything` would go through."""

    def everything(self) -> np.ndarray:
        """Return all the candidates, allowed or not."""

    def tidy(self, candidates: np.ndarray) -> np.ndarray:
        """Return the allowed ones among some candidates, each in its one standard form."""


@dataclass(frozen=True)
class Problem:
    """What to search.

    Attributes
    ----------
    space : Space
    score : callable
        Takes candidates and a number of draws, and returns values (chain, draw, candidate).
    fitted : Fitted
    """

    space: Space
    score: Callable[[np.ndarray, int], np.ndarray]
    fitted: Fitted
    _means: dict[bytes, float] = field(default_factory=dict)

    @property
    def draws(self) -> int:
        """The number of draws of the whole posterior."""
        return self.fitted.draws

    def expected(self, values: np.ndarray) -> np.ndarray:
        """Reduce scores in all the draws to their mean or, for `mle`, their plug-in estimate."""
        return point_values(values, self.fitted.slopes)

    def scores(self, candidates: np.ndarray, draws: int) -> np.ndarray:
        """Call ``score`` in batches."""
        parts = np.array_split(candidates, 1 + len(candidates) * min(draws, self.draws) // _BATCH)
        return np.concatenate([self.score(part, draws) for part in parts], axis=-1)

    def rough_means(self, candidates: np.ndarray) -> np.ndarray:
        """Return mean scores over a few draws, which are remembered."""
        new = np.unique([row for row in candidates if row.tobytes() not in self._means], axis=0)
        if len(new):
            means = self.scores(new, min(_HEATS)).mean(axis=(0, 1))
            self._means.update(zip((row.tobytes() for row in new), means, strict=True))
        return np.array([self._means[row.tobytes()] for row in candidates])

    def visited(self) -> np.ndarray:
        """Return every candidate that has a rough mean."""
        return np.frombuffer(b"".join(self._means), np.int64).reshape(-1, len(self.space.sizes))

    def neighbours(self, candidate: np.ndarray) -> np.ndarray:
        """Return a candidate, and those that differ from it in one position."""
        sizes = self.space.sizes
        rows = np.tile(candidate, (sum(sizes), 1))
        choices = np.concatenate([np.arange(size) for size in sizes])
        rows[np.arange(len(rows)), np.repeat(np.arange(len(sizes)), sizes)] = choices
        return self.space.tidy(rows)


def product_of(sizes: list[int]) -> np.ndarray:
    """Return every row of positions."""
    return np.stack(np.unravel_index(np.arange(math.prod(sizes)), sizes), axis=1)


def combinations_of(count: int, size: int) -> np.ndarray:
    """Return every set of ``size`` positions below ``count``."""
    return np.array(list(itertools.combinations(range(count), size)), int).reshape(-1, size)


@progress("Searching")
def find_best(
    problem: Problem, top: int | None, limit: int
) -> tuple[np.ndarray, np.ndarray, dict[str, Any], dict[str, Any]]:
    """Return the best candidates, their draws, coordinates that compare them, and how it went."""
    if top is not None:
        check_count("top", top)
    attrs: dict[str, Any] = {"search": "exhaustive"}
    if problem.space.count <= limit:
        pool = problem.space.tidy(problem.space.everything())
    else:
        pool, attrs = _climb(problem)
    if not len(pool):
        raise ValueError(
            "No candidate is allowed: each is prohibited, or is no product that the study could "
            "have shown. Loosen what is fixed or prohibited."
        )
    while True:
        finalists, values = _race(problem, pool, top)
        order = np.argsort(-problem.expected(values), kind="stable")
        # On all the draws a search's winner may be another one, whose neighbours it has not seen.
        wider = np.unique(np.vstack([pool, problem.neighbours(finalists[order[0]])]), axis=0)
        if len(wider) == len(pool):
            break
        pool = wider
    best, kept = values.max(axis=-1, keepdims=True), order[:top]
    wins = values >= best - 1e-12 * np.abs(best)
    coords = {
        "p_best": (wins / wins.sum(axis=-1, keepdims=True)).mean(axis=(0, 1))[kept],
        "regret": problem.expected(best - values)[kept],
    }
    return finalists[kept], values[..., kept], coords, attrs | {"candidates": len(pool)}


def _race(problem: Problem, pool: np.ndarray, top: int | None) -> tuple[np.ndarray, np.ndarray]:
    """Score on all the draws the candidates that could be among the top, or best in any draw."""
    for draws, margin in _HEATS.items():
        if top is None or len(pool) <= 4 * top or 2 * draws > problem.draws:
            break
        values = problem.scores(pool, draws).reshape(-1, len(pool))
        behind = values.max(axis=1, keepdims=True) - values
        could_win = behind.mean(axis=0) <= margin * behind.std(axis=0, ddof=1)
        gap, error = behind.mean(axis=0), margin * behind.std(axis=0) / np.sqrt(len(values))
        could_rank = gap - error <= np.sort(gap + error)[top - 1]
        # The first draw of `mle` is its estimate, by which its candidates are ranked.
        leads_first_draw = behind[0] <= np.sort(behind[0])[top - 1]
        pool = pool[could_win | could_rank | leads_first_draw]
    return pool, problem.scores(pool, problem.draws)


def _climb(problem: Problem) -> tuple[np.ndarray, dict[str, Any]]:
    """Climb from random starts, one change at a time; return all the candidates seen."""
    space, rng, peaks = problem.space, np.random.default_rng(0), np.zeros(0)
    while len(peaks) < _MAX_STARTS and (peaks == peaks.max(initial=-np.inf)).sum() < _CONFIRMATIONS:
        allowed = space.tidy(rng.integers(space.sizes, size=(2000, len(space.sizes))))
        if not len(allowed):
            return allowed, {}
        current = rng.permutation(allowed)[:_STARTS]
        while True:
            around = [problem.neighbours(candidate) for candidate in current]
            problem.rough_means(np.vstack(around))
            moved = np.array([near[problem.rough_means(near).argmax()] for near in around])
            if not (problem.rough_means(moved) > problem.rough_means(current)).any():
                break
            current = moved
        peaks = np.append(peaks, problem.rough_means(current))
    if (confirmed := int((peaks == peaks.max()).sum())) < _CONFIRMATIONS:
        warnings.warn(
            f"Only {confirmed} of {len(peaks)} starts reached the best candidate found, so there "
            "may be a better one. Fix some levels, or raise exhaustive=.",
            stacklevel=5,
        )
    return problem.visited(), {"search": "climb", "starts": len(peaks), "confirmed": confirmed}


def with_candidates(
    result: xr.DataArray, table: pd.DataFrame, coords: dict[str, Any], attrs: dict[str, Any]
) -> xr.DataArray:
    """Describe each candidate by a row of ``table``, and by how it compares."""
    taken = {*result.coords, *coords}
    own = {f"{n}_level" if n in taken else n: np.array(v.tolist()) for n, v in table.items()}
    described = result.assign_coords({n: ("candidate", v) for n, v in (own | coords).items()})
    return described.assign_attrs(attrs)
