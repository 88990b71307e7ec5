"""Subgroups: the meaning of ``by=``."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pymc_conjoint.design.people import in_order_of
from pymc_conjoint.design.steps import MAX_TESTED_VALUES
from pymc_conjoint.io.columns import factorize, is_number, label_of

type Bins = Mapping[str, Sequence[float] | int | None]
type Grouping = str | Bins | pd.Series | pd.DataFrame
type By = Grouping | Sequence[Grouping] | None

#: A ``by=`` column with one of these names gets the suffix ``_group``.
RESERVED = {
    "chain",
    "draw",
    "product",
    "level",
    "attribute",
    "value",
    "respondent",
    "persona",
    "category",
    "price_of",
    "quantile",
}


@dataclass(frozen=True)
class OwnColumn:
    """A column that ``by=`` brings along, indexed by respondent id, in the place of its bins."""

    values: pd.Series


def bins_by_column(by: By) -> dict[str, Any]:
    """Return the columns that ``by`` names, each with its bins, None or an `OwnColumn`."""
    if by is None or isinstance(by, Mapping):
        return dict(by or {})
    if isinstance(by, str):
        return {by: None}
    if isinstance(by, pd.Series):
        return {"group" if by.name is None else str(by.name): OwnColumn(by)}
    if isinstance(by, pd.DataFrame):
        return bins_by_column([column for _, column in by.items()])
    if not pd.api.types.is_list_like(by):
        raise TypeError(
            "by= takes a column's name, a dict of bins, a Series or DataFrame indexed by "
            f"respondent id, or a list of those; got {by!r}."
        )
    entries = [entry for each in by for entry in bins_by_column(each).items()]
    if len(dict(entries)) < len(entries):
        raise ValueError("by= has two columns of one name. Give each once, under its own name.")
    return dict(entries)


def with_own_columns(
    table: pd.DataFrame, bins: Mapping[str, Any], ids: Sequence[object]
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Move each `OwnColumn` from ``bins`` into a table whose rows belong to ``ids``."""
    columns = {
        name: in_order_of(entry.values, ids, "by=").array
        for name, entry in bins.items()
        if isinstance(entry, OwnColumn)
    }
    return table.assign(**columns), {**bins, **dict.fromkeys(columns)}


def group_dim(name: str) -> str:
    """Return the dim that a ``by=`` column gets."""
    return f"{name}_group" if name in RESERVED else name


def split(
    table: pd.DataFrame, bins: Mapping[str, Any], weight: np.ndarray, whole: str | None = None
) -> tuple[np.ndarray, dict[str, list[Any]]]:
    """Return each row's group, and the labels of the dims that groups run over, the last fastest.

    The column ``whole`` is an id, which needs no bins.
    """
    group, coords = np.zeros(len(table), dtype=int), {}
    for name, edges in bins.items():
        codes, labels = (
            _levels(table[name], name == whole) if edges is None else _bins(table[name], edges)
        )
        group = group * len(labels) + codes
        coords[group_dim(name)] = labels
    cells = list(itertools.product(*coords.values()))
    if (empty := np.bincount(group, weight, len(cells)) == 0).any():
        raise ValueError(
            f"The subgroup {dict(zip(bins, cells[empty.argmax()], strict=True))} has no "
            "respondents, or none with any weight. Use fewer by= columns or wider bins, or remove "
            "that level from the column's categories and from levels=."
        )
    return group, coords


def _levels(column: pd.Series, any_number: bool) -> tuple[np.ndarray, list[Any]]:
    codes, values = factorize(column)
    if (codes < 0).any():
        raise ValueError(
            f"Column {column.name!r} is missing for {(codes < 0).sum()} respondents, who would "
            "belong to no subgroup. Give them a level of their own."
        )
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.cat.codes.to_numpy(int), list(map(label_of, column.cat.categories))
    if not is_number(column):
        return codes, list(map(label_of, values))
    if len(values) > MAX_TESTED_VALUES and not any_number:
        raise ValueError(
            f"Column {column.name!r} takes {len(values)} values. Give bins, as in "
            f"by={{{column.name!r}: [edges]}}, or a number of equal-sized groups."
        )
    return codes, np.array(values).tolist()


def _bins(column: pd.Series, edges: Any) -> tuple[np.ndarray, list[Any]]:
    if not is_number(column):
        raise ValueError(f"Column {column.name!r} is not numeric, so it takes no bins.")
    codes, values = _levels(column, any_number=True)
    numbers = np.array(values, dtype=float)[codes]
    if np.ndim(edges) == 0:
        edges = np.quantile(numbers, np.linspace(0, 1, edges + 1))
        if not np.diff(edges).all():
            raise ValueError(
                f"Column {column.name!r} has too many ties for equal groups. Give bin edges."
            )
    codes = pd.cut(numbers, edges, include_lowest=True, labels=False)
    if np.isnan(codes).any():
        raise ValueError(
            f"Column {column.name!r} runs from {numbers.min():g} to {numbers.max():g}, beyond the "
            f"bins {list(edges)}. Widen them, so that every respondent is in one."
        )
    labels = [f"({low:g}, {high:g}]" for low, high in itertools.pairwise(edges)]
    return codes.astype(int), ["[" + labels[0][1:], *labels[1:]]
