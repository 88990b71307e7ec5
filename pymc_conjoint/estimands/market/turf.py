"""TURF: the set of items that reaches the most people."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, Literal

import numpy as np
import pandas as pd
import xarray as xr

from pymc_conjoint.design.study import Study
from pymc_conjoint.estimands.audience import Respondents, Weights, choose_audience, reweighted
from pymc_conjoint.estimands.custom import Utility
from pymc_conjoint.estimands.fitted import Fitted
from pymc_conjoint.estimands.market.search import (
    Problem,
    combinations_of,
    find_best,
    with_candidates,
)
from pymc_conjoint.estimands.maxdiff import chance_of_best, item_rows
from pymc_conjoint.estimands.population import People, average_over, column_slopes
from pymc_conjoint.io.columns import label_of


def turf(
    idata: xr.DataTree,
    size: int,
    attribute: str | None = None,
    *,
    threshold: float | None = None,
    first: int | None = None,
    objective: Literal["reach", "frequency"] = "reach",
    include: Sequence[Any] = (),
    exclude: Sequence[Any] = (),
    top: int | None = 20,
    exhaustive: int = 50_000,
    respondents: Respondents = "population",
    weights: Weights = None,
    utility: Utility = None,
) -> xr.DataArray:
    """Find the set of items with the highest expected reach or frequency.

    Parameters
    ----------
    idata : DataTree
        A fit, usually of best-worst answers.
    size : int
        How many items a set has.
    attribute : str, optional
        The attribute whose levels are the items, if the model has several.
    threshold : float, optional
        An item reaches a person if they would pick it from a screen of otherwise average items with
        at least this probability. By default 0.5 or, in an anchored fit, if it beats the anchor.
    first : int, optional
        Instead, an item reaches the people who have it among so many favourites.
    objective : {"reach", "frequency"}
        The share of people with at least one such item in the set, or their mean number.
    include, exclude : list
        Items that every set has, or that none has.
    top, exhaustive
        As in `optimize`.
    respondents, weights, utility
        As in `shares`.

    Returns
    -------
    DataArray, (chain, draw, candidate)
        As `optimize` returns, with the expected ``reach`` or ``frequency`` as a coordinate.
    """
    fitted = reweighted(Fitted.open(idata, utility), weights, respondents)
    fitted.require_plain_attributes()
    rows, labels, is_anchored = item_rows(fitted.study, attribute)
    (items,) = labels.values()
    space = _ItemSets(items, size, include, exclude)
    if objective not in ("reach", "frequency"):
        raise ValueError(f"objective= must be 'reach' or 'frequency', not {objective!r}.")
    reaches = _read_reach(fitted.study, len(items), is_anchored, threshold, first)
    audience, thinned = choose_audience(fitted, respondents, None).merged(), cache(fitted.thinned)
    if audience.groups > 1:
        raise ValueError("turf needs one persona at a time.")

    def score(candidates: np.ndarray, draws: int, measure: str = objective) -> np.ndarray:
        some = thinned(draws)
        sets = np.eye(len(items), dtype="f")[space.members(candidates)].sum(axis=1).T

        def reached(people: People) -> np.ndarray:
            worths = (rows @ column_slopes(some, audience, people).mT).mT
            counts = reaches(worths).astype("f") @ sets
            return np.minimum(counts, 1, out=counts) if measure == "reach" else counts

        return average_over(some, audience, reached, len(candidates))[:, :, 0]

    problem = Problem(space, score, fitted)
    best, values, coords, attrs = find_best(problem, top, exhaustive)
    other = "frequency" if objective == "reach" else "reach"
    coords[other] = problem.expected(score(best, fitted.draws, other))
    table, names = space.describe(best)
    result = fitted.label(objective, values, {"candidate": names}, objective == "reach")
    return with_candidates(result, table, coords, attrs)


def _read_reach(
    study: Study, items: int, is_anchored: bool, threshold: float | None, first: int | None
) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function from people's utilities of the items to flags on those that reach them."""
    if threshold is not None and (first is not None or not 0 < threshold < 1):
        raise ValueError("Give a threshold= between 0 and 1, or first=, but not both.")
    if first is not None:
        if first not in range(1, items):
            raise ValueError(f"first= must be a whole number from 1 to {items - 1}.")
        return lambda worths: worths >= np.sort(worths, axis=-1)[..., -first, None]
    least = threshold or (chance_of_best(study, np.zeros(1))[0] if is_anchored else 0.5)
    return lambda worths: chance_of_best(study, worths) > least


class _ItemSets:
    """The sets that may be offered. A candidate has positions among the items left to choose."""

    def __init__(self, items: list[str], size: int, include: Any, exclude: Any) -> None:
        kept, barred = (
            {label_of(item) for item in (given if pd.api.types.is_list_like(given) else [given])}
            for given in (include, exclude)
        )
        if wrong := sorted((kept | barred) - set(items) | kept & barred):
            raise ValueError(f"include= and exclude= take distinct items of {items}; got {wrong}.")
        if size not in range(len(kept) + 1, len(items) - len(barred) + 1):
            raise ValueError(
                f"size= must be a whole number from {len(kept) + 1} to {len(items) - len(barred)}."
            )
        self.items = np.array(items)
        self.kept = np.flatnonzero(np.isin(items, list(kept)))
        self.free = np.flatnonzero(~np.isin(items, list(kept | barred)))
        self.sizes = [len(self.free)] * (size - len(kept))
        self.count = math.comb(len(self.free), len(self.sizes))

    def everything(self) -> np.ndarray:
        return combinations_of(len(self.free), len(self.sizes))

    def tidy(self, candidates: np.ndarray) -> np.ndarray:
        ordered = np.sort(candidates, axis=1)
        return np.unique(ordered[np.diff(ordered).all(axis=1)], axis=0)

    def members(self, candidates: np.ndarray) -> np.ndarray:
        """Return the positions, among all the items, of those in each set."""
        kept = np.tile(self.kept, (len(candidates), 1))
        return np.sort(np.hstack([kept, self.free[candidates]]), axis=1)

    def describe(self, candidates: np.ndarray) -> tuple[pd.DataFrame, list[str]]:
        """Return the sets' items as a table, and as labels."""
        names = self.items[self.members(candidates)]
        table = pd.DataFrame(names).rename(columns=lambda place: f"item {place + 1}")
        return table, [" + ".join(row) for row in names]
