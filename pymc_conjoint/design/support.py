"""What the profiles shown reveal about the design: its levels, and what it never combines."""

import itertools
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pymc_conjoint.design.study import Study
from pymc_conjoint.design.variables import BASELINE, Variable, label_of

#: A number with more distinct values than this is reported in `BINS` bins.
MAX_TESTED_VALUES, BINS = 12, 5
#: The chance, over all cells together, of taking an accidentally empty one for a prohibited one.
_FALSE_ALARM = 1e-3


@dataclass(frozen=True)
class Steps:
    """The levels at which an attribute is reported.

    Attributes
    ----------
    labels : list of str
    values : ndarray, (level,)
        What to put in a profile to give it each level.
    shown : ndarray, (profile,)
        The level of each profile.
    ranges : list of str or None
        For a binned number, the span of each bin; ``values`` are then the bins' medians.
    """

    labels: list[str]
    values: np.ndarray
    shown: np.ndarray
    ranges: list[str] | None = None


def steps_of(variable: Variable, column: np.ndarray) -> Steps:
    """Return a factor's levels, or the tested values or quantile bins of a number."""
    if variable.levels:
        return Steps(variable.levels, np.arange(len(variable.levels)), column)
    values, shown = np.unique(column, return_inverse=True)
    if len(values) <= MAX_TESTED_VALUES:
        return Steps([label_of(value) for value in values], values, shown)
    edges = np.quantile(column, np.arange(1, BINS) / BINS, method="lower")
    shown = np.unique(np.searchsorted(edges, column), return_inverse=True)[1]
    bins = pd.Series(column).groupby(shown)
    values = bins.quantile(0.5, interpolation="lower").to_numpy()
    ranges = [f"{low:.7g} to {high:.7g}" for low, high in zip(bins.min(), bins.max(), strict=True)]
    return Steps([f"{value:.7g}" for value in values], values, shown, ranges)


def combination_codes(columns: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Give each distinct row of some columns a code; also return the first row with each."""
    codes = np.zeros(len(columns[0]), dtype=np.int64)
    for column in columns:
        part, distinct = pd.factorize(column)
        codes = pd.factorize(codes * len(distinct) + part)[0]
    return codes, np.unique(codes, return_index=True)[1]


def _empty_cells(first: np.ndarray, second: np.ndarray, cells: int) -> np.ndarray:
    """Flag the pairs of levels that never occur, though chance would have shown them."""
    counts = np.zeros((first.max() + 1, second.max() + 1))
    np.add.at(counts, (first, second), 1)
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / len(first)
    return (counts == 0) & (expected > np.log(cells / _FALSE_ALARM))


def prohibited_cells(study: Study, steps: dict[str, Steps]) -> dict[tuple[str, str], np.ndarray]:
    """Find the pairs of levels that the design rules out, keyed on both orders of attributes."""
    names = [name for name in steps if steps[name].ranges is None]
    if len(names) < 2:
        return {}
    # A questionnaire that everyone saw is one sample of the cells, however many saw it.
    profile = combination_codes([steps[name].shown for name in names])[0]
    starts = np.cumsum(study.task_size) - study.task_size
    task = np.add.reduceat(pd.util.hash_array(profile), starts)
    first_tasks = np.unique(study.respondent_index, return_index=True)[1]
    repeated = pd.Series(np.add.reduceat(pd.util.hash_array(task), first_tasks)).duplicated()
    fresh = np.repeat(~repeated.to_numpy()[study.respondent_index], study.task_size)
    pairs = list(itertools.combinations(names, 2))
    cells = sum(len(steps[a].labels) * len(steps[b].labels) for a, b in pairs)
    found = {}
    for a, b in pairs:
        if (empty := _empty_cells(steps[a].shown[fresh], steps[b].shown[fresh], cells)).any():
            found[a, b], found[b, a] = empty, empty.T
    return found


def check_dummies_grouped(study: Study, names: list[str]) -> None:
    """Refuse to switch on a 0/1 column that others exclude: the profile could not exist."""
    dummies = {
        name: study.profiles[name].astype(int)
        for name in study.attributes
        if not study.coding.variables[name].levels and np.isin(study.profiles[name], (0, 1)).all()
    }
    for name in (name for name in names if name in dummies):
        rivals = [
            other
            for other, flags in dummies.items()
            if other != name and _empty_cells(dummies[name], flags, len(dummies))[1:, 1:].any()
        ]
        if rivals:
            raise ValueError(
                f"The dummies {[name, *rivals]} exclude one another, so they are levels of one "
                f"attribute. Fit again with attributes={{'name': {[name, *rivals]}}}. If they "
                "really are separate attributes, wrap each in C()."
            )


def check_none_declared(study: Study) -> None:
    """Refuse a study in which every task has an all-zero option that was not declared."""
    if study.none is not None or not study.attributes:
        return
    blank = np.ones(study.task_size.sum(), dtype=bool)
    for name in study.attributes:
        variable, column = study.coding.variables[name], study.profiles[name]
        if variable.levels:
            zeros = ("0", "none", BASELINE) if variable.dummies else ("0", "none")
            blank &= np.isin([level.lower() for level in variable.levels], zeros)[column]
        else:
            blank &= column == 0
    if np.logical_or.reduceat(blank, np.cumsum(study.task_size) - study.task_size).all():
        raise ValueError(
            "Every task has an option whose attributes are all zero. If it is the no-purchase "
            "option, fit again with none={column: value}; if it is an ordinary product, with "
            "none=False."
        )
