"""SPSS and Stata files, with their value labels."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from pymc_conjoint.io.cells import TextColumn, tidy, whole_if_possible
from pymc_conjoint.io.columns import CODES, is_number, label_of
from pymc_conjoint.io.files import naming
from pymc_conjoint.io.nonresponse import is_missing_code, report_missing_codes, says_no_answer
from pymc_conjoint.io.numbers import FEW


def read_labelled(path: Path, labels: bool, na_values: Sequence[str]) -> pd.DataFrame:
    """Read a .sav or .dta file; labelled columns become Categoricals in their codes' order."""
    import pyreadstat

    read = pyreadstat.read_dta if path.suffix.lower() == ".dta" else pyreadstat.read_sav
    with naming(path, pyreadstat.ReadstatError, pyreadstat.PyreadstatError):
        table, meta = read(str(path))
        # Only with this flag does it say which labelled codes stand for a missing answer.
        gaps = read(str(path), metadataonly=True, user_missing=True)[1].missing_ranges
    columns = {}
    codes = {}
    undeclared = {}
    for name, stored in table.items():
        column = _plain(stored, meta.readstat_variable_types[name])
        known = _labels_of_values(
            column, meta.variable_value_labels.get(name, {}), gaps.get(name, [])
        )
        if na_values:
            column, known = _without(column, known, _listed(column, known, na_values))
        if labels and known and is_number(column):
            unanswered = _unanswered_measurements(column, known)
            undeclared[name] = column.isin(unanswered).sum()
            column, known = _without(column, known, unanswered)
        columns[name] = column
        if labels and known and not _is_measurement(column, known):
            named = _named_codes(column, known)
            places = pd.Index(list(named.values())).get_indexer(column)
            codes[name] = named if is_number(column) else {}
            columns[name] = pd.Categorical.from_codes(places, list(named), ordered=True)
    table = pd.DataFrame(columns)
    table.attrs = {CODES: json.dumps(codes)} if codes else {}
    report_missing_codes(table, undeclared, "a code whose label says that there is no answer")
    return table


def _plain(column: pd.Series, storage: str) -> pd.Series:
    if storage == "string":
        return TextColumn(pa.array(column, pa.string())).text()
    if not is_number(column):
        return column
    values = column.to_numpy(float, na_value=np.nan)
    if storage == "float":
        # Through text, or the single-precision 1.29 would become 1.28999996.
        values = values.astype(np.float32).astype(str).astype(float)
    return pd.Series(whole_if_possible(values))


def _labels_of_values(
    column: pd.Series, labels: Mapping[Any, str], missing: list[dict[str, Any]]
) -> dict[Any, str]:
    """Drop the labels of declared missing codes, and of Stata's .a to .z, which are letters."""
    is_text = not is_number(column)
    return {
        code: label
        for code, label in labels.items()
        if isinstance(code, str) == is_text
        and not any(span["lo"] <= code <= span["hi"] for span in missing)
    }


def _listed(column: pd.Series, labels: Mapping[Any, str], na_values: Sequence[str]) -> list[Any]:
    """Return the codes that ``na_values`` names, by themselves or by their labels."""
    codes = {*labels, *column.dropna().unique()}
    return [c for c in codes if label_of(c) in na_values or tidy(labels.get(c, "")) in na_values]


def _without(
    column: pd.Series, labels: dict[Any, str], codes: list[Any]
) -> tuple[pd.Series, dict[Any, str]]:
    """Blank some codes, and forget their labels."""
    remaining = {code: label for code, label in labels.items() if code not in codes}
    return column.mask(column.isin(codes)), remaining


def _unanswered_measurements(column: pd.Series, labels: Mapping[Any, str]) -> list[Any]:
    """Return the codes, such as 999 for "Refused", that lie beyond a column of plain numbers."""
    numbers = np.setdiff1d(column.dropna(), list(labels))
    if len(numbers) < 2:
        return []
    return [
        code
        for code, label in labels.items()
        if not numbers[0] <= code <= numbers[-1]
        and (says_no_answer(label) or is_missing_code(code, numbers))
    ]


def _is_measurement(column: pd.Series, labels: Mapping[Any, str]) -> bool:
    """Tell whether labels only annotate a few of many numbers, as "90 or older" does."""
    if not is_number(column):
        return False
    return len(np.setdiff1d(column.dropna(), list(labels))) > max(FEW, 3 * len(labels))


def _named_codes(column: pd.Series, labels: Mapping[Any, str]) -> dict[str, Any]:
    """Map each label to its code, in order; a code that has no label is its own."""
    ordered = sorted({*labels, *column.dropna().tolist()})
    names = [tidy(labels.get(code, "")) or label_of(code) for code in ordered]
    counts = Counter(names)
    return {
        name if counts[name] == 1 else f"{name} ({label_of(code)})": code
        for name, code in zip(names, ordered, strict=True)
    }
