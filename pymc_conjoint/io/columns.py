"""What a column holds, whatever its dtype: numbers, labels, gaps and the codes behind labels."""

import json
import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

#: The entry of ``attrs`` that has the code of each value label, as JSON, which pandas copies fast.
CODES = "value_codes"
#: The entry of ``attrs`` that has the ``none=`` with which a reader's table is fitted.
NONE_RULE = "none"
#: The level of an attribute that a profile does not have.
NOT_SHOWN = "not shown"


def label_of(value: Any) -> str:
    """Return the text that identifies a value, so that 7, 7.0 and "7" are one level."""
    if isinstance(value, float | np.floating):
        return str(int(value)) if float(value).is_integer() else f"{float(str(value)):.12g}"
    return str(value)


def in_formula(name: str) -> str:
    """Spell a column's name as a formula needs it."""
    return name if name.isidentifier() and name[0] != "_" else f"`{name}`"


def _natural_key(label: str) -> tuple[Any, ...]:
    if re.fullmatch(r"-?\d+(\.\d+)?", label):
        return (["", float(label), ""], label)
    pieces = re.split(r"(\d{1,3}(?:,\d{3})+(?:\.\d+)?|\d+(?:\.\d+)?)", label.casefold())
    return ([float(p.replace(",", "")) if i % 2 else p for i, p in enumerate(pieces)], label)


def is_number(column: pd.Series) -> bool:
    """Tell whether a column holds numbers or booleans, whatever its dtype."""
    kinds = ("integer", "floating", "mixed-integer-float", "decimal", "boolean")
    return pd.api.types.infer_dtype(column) in kinds


def is_missing(column: pd.Series) -> np.ndarray:
    """Flag the rows that are NaN or blank text."""
    return column.isna().to_numpy() if is_number(column) else factorize(column)[0] < 0


def factorize(column: pd.Series) -> tuple[np.ndarray, np.ndarray | list[Any]]:
    """Return each row's code (-1 if missing) and the distinct values, in their natural order.

    A Categorical keeps its own order. Values with the same label are one value.
    """
    if is_number(column):
        codes, distinct = pd.factorize(column, sort=True)
        return codes, np.asarray(distinct)
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes, distinct = pd.factorize(column, sort=True)
        order: Iterable[int] = range(len(distinct))
        values = list(np.asarray(distinct))
    else:
        codes, distinct = pd.factorize(column)
        values = list(distinct)
        order = sorted(range(len(values)), key=lambda i: _natural_key(label_of(values[i])))
    position: dict[str, int] = {}
    recode = np.full(len(values) + 1, -1)
    kept: list[Any] = []
    for index in order:
        if (label := label_of(values[index])).strip():
            if label not in position:
                position[label] = len(kept)
                kept.append(values[index])
            recode[index] = position[label]
    return recode[codes], kept


def require_column(table: pd.DataFrame, name: Any, source: str) -> pd.Series:
    """Return a column, or say which columns there are."""
    if not isinstance(name, str):
        raise TypeError(f"Expected the name of a column of {source}, got {type(name).__name__}.")
    if name not in table:
        raise ValueError(
            f"There is no column {name!r} in {source}. Add it, or check the spelling against "
            f"{list(table.columns[:40])}."
        )
    return table[name]


def unlabelled(column: pd.Series) -> pd.Series:
    """Return the codes of a column with SPSS's or Stata's value labels, and any other as it is."""
    if not isinstance(column.dtype, pd.CategoricalDtype) or CODES not in column.attrs:
        return column
    codes = json.loads(column.attrs[CODES]).get(str(column.name), {})
    is_intact = codes and set(column.cat.categories) <= codes.keys()
    return column.map(codes).astype(float) if is_intact else column
