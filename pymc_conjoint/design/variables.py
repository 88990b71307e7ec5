"""One column of the user's table: its levels or numbers, and how to read it again."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from pymc_conjoint.io.columns import (
    NOT_SHOWN,
    factorize,
    is_missing,
    is_number,
    label_of,
    require_column,
)
from pymc_conjoint.io.numbers import read_amounts
from pymc_conjoint.io.spellings import check_spellings

type Levels = Sequence[Any] | Mapping[Any, Any]
type Values = Sequence[float] | Mapping[Any, float]

#: The level of grouped dummies on rows where none of them is set.
BASELINE = "other"


@dataclass(frozen=True)
class Variable:
    """How one column, or one group of dummies, is read.

    Attributes
    ----------
    name : str
    levels : list of str
        The labels in order, the reference first. Empty for a numeric variable.
    aliases : dict
        Other spellings of a level, such as its code, mapped to its label.
    numbers : dict
        The number behind each label, where there is one.
    dummies : list of str
        The 0/1 columns that together form this variable.
    """

    name: str
    levels: list[str] = field(default_factory=list)
    aliases: dict[str, str] = field(default_factory=dict)
    numbers: dict[str, float] = field(default_factory=dict)
    dummies: list[str] = field(default_factory=list)

    def read(self, table: pd.DataFrame, source: str) -> np.ndarray:
        """Return level positions, or numbers, for each row of ``table``.

        ``source`` names the table in messages.
        """
        if self.dummies and self.name not in table:
            column = join_dummies(self.name, self.dummies, table, source)
        else:
            column = require_column(table, self.name, source)
        if (missing := is_missing(column)).any():
            raise ValueError(
                f"Column {self.name!r} of {source} has no value in row "
                f"{table.index[missing].tolist()[0]!r}. Give every row one."
            )
        if not self.levels and is_number(column) and not self._are_codes(column, source):
            # float32 would turn 1.29 into 1.28999996.
            is_single = str(column.dtype).lower() == "float32"
            values = (column.astype(str) if is_single else column).to_numpy(float)
            if not np.isfinite(values).all():
                raise ValueError(f"Column {self.name!r} of {source} is infinite. Correct it.")
            return values
        codes, distinct = factorize(column)
        convert = self._position if self.levels else self._number
        return np.array([convert(label_of(value), source) for value in distinct])[codes]

    def _are_codes(self, column: pd.Series, source: str) -> bool:
        """Tell whether numbers are the codes that ``values=`` translates, not quantities."""
        if not self.numbers:
            return False
        labels = [label_of(value) for value in column.unique()]
        if not all(label in self.numbers for label in labels):
            return False
        known = self.numbers.values()
        plausible = min(known) <= column.min() and column.max() <= max(known)
        if plausible and any(self.numbers[label] != float(label) for label in labels):
            raise ValueError(
                f"Column {self.name!r} of {source} could hold codes or the numbers behind them. "
                "Put the numbers in the column before fitting, and leave values= out."
            )
        return True

    def _position(self, label: str, source: str) -> int:
        spellings = {label_of(number): level for level, number in self.numbers.items()}
        level = label if label in self.levels else (spellings | self.aliases).get(label)
        if spellings.get(label, level) != level:
            raise ValueError(
                f"{label!r} in column {self.name!r} of {source} is both a level and the number "
                "behind another. Give the levels labels with levels=, and use those."
            )
        if level not in self.levels:
            raise ValueError(
                f"Column {self.name!r} of {source} holds {label!r}, a level that the fit never "
                f"saw. Use one of {self.levels}."
            )
        return self.levels.index(level)

    def _number(self, label: str, source: str) -> float:
        if label not in self.numbers:
            raise ValueError(
                f"Column {self.name!r} of {source} holds the text {label!r}, but the model "
                "takes it as a number. Convert the column with pd.to_numeric."
            )
        return self.numbers[label]

    def level_weights(self, values: np.ndarray) -> np.ndarray:
        """Return how much of each level is in each of some numbers, with axes (value, level).

        A number between two levels is a blend of those, and one beyond them extends the last two.
        """
        numbers = np.array([self.numbers[level] for level in self.levels])
        order, rows = np.argsort(numbers), np.arange(len(values))
        above = np.clip(np.searchsorted(numbers[order], values), 1, len(order) - 1)
        low, high, weights = order[above - 1], order[above], np.zeros((len(values), len(order)))
        weights[rows, high] = (values - numbers[low]) / (numbers[high] - numbers[low])
        weights[rows, low] = 1 - weights[rows, high]
        return weights

    def as_numbers(self, values: np.ndarray, column: str) -> np.ndarray:
        """Turn what `read` returned into the numbers of ``column``: this one, or a dummy of it."""
        if column != self.name:
            return (values == self.levels.index(column)).astype(float)
        if not self.levels or values.dtype.kind == "f":
            return values
        if not self.numbers:
            raise ValueError(
                f"The formula computes with {self.name!r}, whose levels are text. Give the "
                f"number behind each with values={{{self.name!r}: {{level: number, ...}}}}."
            )
        return np.array([self.numbers[level] for level in self.levels])[values]


def join_dummies(name: str, dummies: list[str], table: pd.DataFrame, source: str) -> pd.Series:
    """Return the name of the dummy that is set on each row."""
    flags = pd.concat([require_column(table, dummy, source) for dummy in dummies], axis=1)
    bad = ~flags.isin([0, 1]).all(axis=1) | ((flags == 1).sum(axis=1) > 1)
    if bad.any():
        raise ValueError(
            f"The dummies of {name!r} must be 0 or 1, with at most one set, but a row of "
            f"{source} has {flags[bad].iloc[0].to_dict()}. Correct the row or attributes=."
        )
    codes = flags.to_numpy(int) @ np.arange(1, len(dummies) + 1)
    return pd.Series(pd.Categorical.from_codes(codes, [BASELINE, *dummies]), name=name)


def learn_variable(
    column: pd.Series, *, categorical: bool, levels: Levels | None, values: Values | None
) -> Variable:
    """Work out a variable's levels and numbers from its column and the user's arguments."""
    name = str(column.name)
    if not categorical and levels is None and values is None and is_number(column):
        return Variable(name)
    _, distinct = factorize(column)
    seen = [label_of(value) for value in distinct]
    if levels is None and values is None:
        advice = "Correct one or, if they are different levels, list all the levels in levels=."
        check_spellings(f"Column {name!r}", seen, advice)
    if levels is None:
        # The first level is the reference, which an attribute's absence should not be.
        labels = {key: key for key in sorted(seen, key=lambda key: key == NOT_SHOWN)}
    else:
        labels = _listed(name, seen, levels)
    order = list(dict.fromkeys(labels.values()))
    if values is not None:
        numbers = _given_numbers(name, labels, values)
    elif all(isinstance(value, int | float | np.number | np.bool_) for value in distinct):
        # Codes that the user gave labels to are not quantities.
        numbers = {k: float(v) for k, v in zip(seen, distinct, strict=True) if labels.get(k) == k}
    else:
        numbers = {}
    aliases = {key: label for key, label in labels.items() if key != label}
    return Variable(name, order, aliases, numbers if len(numbers) == len(order) else {})


def written_numbers(column: pd.Series, levels: Levels | None) -> dict[str, float] | None:
    """Return the number in each of a column's labels, such as "$1.49", if all have one."""
    if levels is None and is_number(column):
        return None
    if isinstance(levels, Mapping):
        labels = [label_of(label) for label in levels.values()]
    else:
        labels = [label_of(value) for value in factorize(column)[1]]
    return read_amounts(labels) or None


def _listed(name: str, seen: list[str], levels: Levels) -> dict[str, str]:
    """Map each code to its label, in the user's order, for the levels that occur."""
    if isinstance(levels, str | set) or not pd.api.types.is_list_like(levels):
        raise TypeError(f"levels[{name!r}] must be a list of levels, or a dict of code: label.")
    pairs = levels.items() if isinstance(levels, Mapping) else zip(levels, levels, strict=True)
    labels = {label_of(code): label_of(label) for code, label in pairs}
    if len(labels) < len(levels):
        raise ValueError(f"levels[{name!r}] lists a level twice. List each once.")
    coded = set(seen) <= set(labels)
    if not coded and not set(seen) <= set(labels.values()):
        raise ValueError(
            f"Column {name!r} holds {[key for key in seen if key not in labels]}, which "
            f"levels[{name!r}] does not list. Add them, or correct the spelling."
        )
    shown = {labels[key] for key in seen} if coded else set(seen)
    if absent := [label for label in labels.values() if label not in shown]:
        warnings.warn(
            f"levels[{name!r}] lists {absent}, which no profile has, so they are left out.",
            stacklevel=2,
        )
    if coded and any(key in shown and labels[key] != key for key in seen):
        raise ValueError(
            f"levels[{name!r}] uses a value both as a code and as the label of another code, so "
            "products would be ambiguous. Recode the column itself."
        )
    return {key: label for key, label in labels.items() if label in shown}


def _given_numbers(name: str, labels: dict[str, str], values: Values) -> dict[str, float]:
    order = list(dict.fromkeys(labels.values()))
    if isinstance(values, Mapping | pd.Series):
        given = {labels.get(label_of(key), label_of(key)): value for key, value in values.items()}
    else:
        given = dict(zip(order, values, strict=True)) if len(values) == len(order) else {}
    numbers = pd.to_numeric(pd.Series(given, dtype=object).reindex(order), errors="coerce")
    if lacking := list(numbers.index[~np.isfinite(numbers)]):
        raise ValueError(f"values[{name!r}] has no number for {lacking}. Give one for each level.")
    return numbers.astype(float).to_dict()
