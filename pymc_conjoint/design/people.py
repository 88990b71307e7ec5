"""What is known about each respondent: their own table, their constant columns, their weight."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pymc_conjoint.io.columns import factorize, is_number, label_of, require_column

_GLIMPSE = 1000


def join_respondent_data(
    table: pd.DataFrame, people: pd.DataFrame, respondent: str | None
) -> pd.DataFrame:
    """Return ``table`` with the columns of a table that has one row a respondent."""
    if respondent is None:
        raise ValueError("respondent_data= needs respondent=, the column that links the tables.")
    if respondent not in people and people.index.name == respondent:
        people = people.reset_index()
    ids = pd.Index(require_column(people, respondent, "respondent_data").map(label_of))
    if ids.has_duplicates:
        raise ValueError(
            f"Respondent {ids[ids.duplicated()][0]} has several rows in respondent_data. "
            "Keep one row for each."
        )
    codes, wanted = factorize(require_column(table, respondent, "the data"))
    position = ids.get_indexer([label_of(value) for value in wanted])
    if (position < 0).any():
        absent = [label_of(wanted[index]) for index in np.flatnonzero(position < 0)]
        raise ValueError(
            f"respondent_data has no row for {len(absent)} respondents of column {respondent!r}: "
            f"{', '.join(absent[:5])}. Add their rows, or remove them from the data."
        )
    extra = people.drop(columns=respondent).iloc[position[codes]].set_axis(table.index)
    shared = extra.columns.intersection(table.columns)
    for name in shared:
        ours, theirs = (frame[name].astype(object).map(label_of) for frame in (table, extra))
        if not ours.equals(theirs):
            raise ValueError(
                f"Column {name!r} is in both the data and respondent_data, with different "
                "values. Remove or rename one."
            )
    joined = pd.concat([table, extra.drop(columns=shared)], axis=1)
    # They hold the codes behind value labels, and concat drops them.
    joined.attrs = table.attrs
    return joined


def in_order_of(values: pd.Series, ids: Sequence[object], argument: str) -> pd.Series:
    """Return the value of each id, from a Series that is indexed by respondent id."""
    if not len(ids):
        raise ValueError(
            f"{argument} is indexed by respondent id, but no column names the respondents. Fit "
            "with respondent=."
        )
    index = pd.Index(map(label_of, values.index))
    if index.has_duplicates:
        raise ValueError(
            f"{argument} needs one value for each respondent's id, but has several for "
            f"{index[index.duplicated()][0]}. Keep one."
        )
    labels = pd.Index(map(label_of, ids))
    position = index.get_indexer(labels)
    if lacking := labels[position < 0].unique()[:5].tolist():
        raise ValueError(
            f"{argument} needs one value for each respondent's id; it lacks {lacking}."
        )
    # A column of the long table has every id among its row numbers, by accident.
    has_row_numbers = isinstance(values.index, pd.RangeIndex) and values.index.name is None
    if has_row_numbers and len(index) >= 2 * labels.nunique():
        raise ValueError(
            f"{argument} is indexed by row number. Index it by respondent id, as in "
            "data.groupby('id')['column'].first(), or give the column's name."
        )
    return values.iloc[position].reset_index(drop=True)


def first_change(column: pd.Series, group: np.ndarray) -> int | None:
    """Return the first row at which a column changes within a run of ``group``, if any."""
    # Most columns give themselves away early.
    if len(column) > _GLIMPSE and (row := first_change(column.iloc[:_GLIMPSE], group[:_GLIMPSE])):
        return row
    codes, _ = pd.factorize(column)
    changes = (codes[1:] != codes[:-1]) & (group[1:] == group[:-1])
    return int(changes.argmax()) + 1 if changes.any() else None


def _is_plain(column: pd.Series) -> bool:
    """Tell whether a column is free of lists and other values that cannot be compared."""
    kind = pd.api.types.infer_dtype(column)
    return not kind.startswith("mixed") or all(map(pd.api.types.is_hashable, column))


def constant_columns(rows: pd.DataFrame, person: np.ndarray) -> pd.DataFrame:
    """Return one row a person, with the columns that never change within a person.

    ``rows`` are sorted by ``person``.
    """
    names = [
        name
        for name, column in rows.items()
        if isinstance(name, str) and _is_plain(column) and first_change(column, person) is None
    ]
    return rows[names].iloc[np.unique(person, return_index=True)[1]].reset_index(drop=True)


def read_weights(column: pd.Series, respondents: list[Any], unit: str) -> np.ndarray:
    """Return the respondents' survey weights, rescaled to a mean of one."""
    if not is_number(column):
        raise ValueError(f"The weights in column {column.name!r} must be numbers. Convert them.")
    weights = column.to_numpy(float)
    if (bad := ~np.isfinite(weights) | (weights < 0)).any():
        raise ValueError(
            f"Column {column.name!r} gives {unit} {respondents[bad.argmax()]!r} a weight of "
            f"{weights[bad][0]:g}. Weights cannot be negative or infinite: correct it."
        )
    if not weights.any():
        raise ValueError(f"Every weight in column {column.name!r} is zero. Correct them.")
    return weights / weights.mean()
