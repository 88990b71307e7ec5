"""The levels at which an attribute is reported."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pymc_conjoint.design.variables import Variable
from pymc_conjoint.io.columns import label_of

#: A number with more distinct values than this is reported in `BINS` bins.
MAX_TESTED_VALUES, BINS = 12, 5


@dataclass(frozen=True)
class Steps:
    """A factor's levels, or the tested values or quantile bins of a number.

    Attributes
    ----------
    labels : list of str
    values : ndarray, (level,)
        What to put in a profile to give it each level.
    edges : ndarray, (level - 1,)
        The largest value of each level but the last.
    shown : ndarray, (profile,)
        The level of each profile.
    ranges : list of str or None
        For a binned number, the span of each bin; ``values`` are then the bins' medians.
    """

    labels: list[str]
    values: np.ndarray
    edges: np.ndarray
    shown: np.ndarray
    ranges: list[str] | None = None

    def locate(self, values: np.ndarray) -> np.ndarray:
        """Return the level that each value is, or is nearest to."""
        return np.searchsorted(self.edges, values)


def steps_of(variable: Variable, column: np.ndarray) -> Steps:
    """Work out an attribute's steps from the profiles shown."""
    if variable.levels:
        positions = np.arange(len(variable.levels))
        return Steps(variable.levels, positions, positions[:-1], column)
    shown, values = pd.factorize(column, sort=True)
    if len(values) <= MAX_TESTED_VALUES:
        return Steps(list(map(label_of, values)), values, (values[1:] + values[:-1]) / 2, shown)
    edges = np.quantile(column, np.arange(1, BINS) / BINS, method="lower")
    shown = pd.factorize(np.searchsorted(edges, column), sort=True)[0]
    bins = pd.Series(column).groupby(shown)
    values, highs = bins.quantile(0.5, interpolation="lower").to_numpy(), bins.max().to_numpy()
    ranges = [f"{low:.7g} to {high:.7g}" for low, high in zip(bins.min(), highs, strict=True)]
    return Steps([f"{value:.7g}" for value in values], values, highs[:-1], shown, ranges)


def has_numbers(variable: Variable) -> bool:
    """Tell whether a variable is a number, or has a different one behind each level."""
    return not variable.levels or len(set(variable.numbers.values())) == len(variable.levels)


def is_named_price(name: str) -> bool:
    """Tell whether an attribute is the price, unless the user names another."""
    return name.lower() == "price"


def is_quantity(variable: Variable) -> bool:
    """Tell whether a variable is an amount, rather than labels or the codes 1, 2, 3 and so on."""
    if not has_numbers(variable):
        return False
    if not variable.levels or is_named_price(variable.name):
        return True
    numbers = sorted(variable.numbers.values())
    return not any(numbers == list(range(first, first + len(numbers))) for first in (0, 1))


def level_shares(variable: Variable, values: np.ndarray) -> np.ndarray:
    """Return how much of each level is in some positions or numbers, with axes (value, level)."""
    if values.dtype.kind == "f":
        return variable.level_weights(values)
    return np.eye(len(variable.levels))[values]


def read_values(variable: Variable, given: Any, source: str) -> np.ndarray:
    """Read one or several of a variable's levels or numbers from the argument ``source``."""
    column = pd.Series(list(given) if pd.api.types.is_list_like(given) else [given], dtype=object)
    return variable.read(pd.DataFrame({variable.name: column}), source)


def chosen_attributes(known: Sequence[str], given: str | Sequence[str] | None) -> list[str]:
    """Check the argument that picks the attributes to report; None picks all."""
    names = (
        [given]
        if isinstance(given, str)
        else list(dict.fromkeys(known if given is None else given))
    )
    if not names or not set(names) <= set(known):
        raise ValueError(f"attributes= must name some of {list(known)}; got {names}.")
    return names


def tied_levels(own: Steps, task: np.ndarray) -> np.ndarray:
    """Flag, for each profile and level, whether another profile of its task has that level."""
    if len(task) == task[-1] + 1:
        raise ValueError("ties=False needs tasks of several profiles. Pass task=.")
    has = np.eye(len(own.labels), dtype=np.int32)[own.shown]
    return np.add.reduceat(has, np.unique(task, return_index=True)[1])[task] > has


def combination_codes(columns: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Give each distinct row of some columns a code; also return the first row with each."""
    codes = np.zeros(len(columns[0]), dtype=np.int64)
    for column in columns:
        part, distinct = pd.factorize(column)
        codes = pd.factorize(codes * len(distinct) + part)[0]
    return codes, np.unique(codes, return_index=True)[1]


def level_coords(
    labels: Mapping[str, Sequence[str]], constrained: Sequence[str] = ()
) -> dict[str, list[Any]]:
    """Return ``level``, ``attribute``, ``value`` and, if any attribute is, ``constrained``."""
    attribute = [name for name, values in labels.items() for _ in values]
    value = [value for values in labels.values() for value in values]
    level = [f"{a}[{v}]" for a, v in zip(attribute, value, strict=True)]
    flags = {"constrained": [name in constrained for name in attribute]} if constrained else {}
    return {"level": level, "attribute": attribute, "value": value, **flags}
