"""`read_table`: a file as a tidy DataFrame."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa

from pymc_conjoint.io.cells import TextColumn, type_columns
from pymc_conjoint.io.columns import is_number, label_of
from pymc_conjoint.io.delimited import read_delimited
from pymc_conjoint.io.files import File, existing_file, naming, read_text
from pymc_conjoint.io.frames import Table, checked_table
from pymc_conjoint.io.header import column_names
from pymc_conjoint.io.labelled import read_labelled
from pymc_conjoint.io.numbers import is_amount
from pymc_conjoint.io.sheets import read_sheet

_TEXT, _SHEETS = (
    (".csv", ".tsv", ".txt", ".tab", ".dat"),
    (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
)
_LABELLED, _PARQUET = (".sav", ".zsav", ".dta"), (".parquet", ".pq")
_KINDS = (*_TEXT, *_SHEETS, *_LABELLED, *_PARQUET)
#: The kinds of file that each option of `read_table` acts on.
_OPTIONS = {
    "sheet": _SHEETS,
    "header": _TEXT + _SHEETS,
    "separator": _TEXT,
    "decimal": _TEXT + _SHEETS,
    "encoding": _TEXT,
    "na_values": _TEXT + _SHEETS + _LABELLED,
    "labels": _LABELLED,
}


def read_table(
    path: File,
    *,
    sheet: str | int | None = None,
    header: int | None = None,
    separator: str | None = None,
    decimal: Literal[".", ","] | None = None,
    encoding: str = "utf-8",
    na_values: str | Sequence[str] = (),
    labels: bool = True,
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel, Stata, SPSS or Parquet file.

    Levels named "None" or "NA" and ids such as 007 stay as they are. Titles, empty rows and stray
    spaces are removed, and the separator and the decimal mark are found from the file.

    Parameters
    ----------
    path : str or path
        Its extension says what kind of file it is.
    sheet : str or int, optional
        A workbook's sheet, by name or counted from 0. Needed if several hold data.
    header : int, optional
        The row that names the columns, counted from 1, as a spreadsheet shows it.
    separator : str, optional
        What stands between a text file's cells. By default a tab, semicolon, bar or comma.
    decimal : {".", ","}, optional
        Without it, a column that could be read both ways, such as 1,200, stays text.
    encoding : str
        Of a text file.
    na_values : str or list of str, optional
        What marks a missing value, beside an empty cell. For Stata and SPSS, a code or its label.
    labels : bool
        Whether Stata's and SPSS's value labels become ordered Categoricals, or the codes stay.

    Returns
    -------
    DataFrame
        One row for each row of the file that is not empty.
    """
    path = existing_file(path)
    kind = path.suffix.lower()
    if decimal not in (None, ".", ",") or (header is not None and header < 1):
        raise ValueError("decimal= is '.' or ',', and header= counts rows from 1.")
    given = {
        "sheet": sheet is not None,
        "header": header is not None,
        "separator": separator is not None,
        "decimal": decimal is not None,
        "encoding": encoding != "utf-8",
        "na_values": np.size(na_values) > 0,
        "labels": not labels,
    }
    idle = [name for name in given if given[name] and not _acts_on(name, path)]
    if idle and kind in _KINDS:
        raise ValueError(f"{idle[0]}= does not apply to a {kind} file. Leave it out.")
    gaps = [label_of(gap) for gap in np.ravel(np.array(na_values, dtype=object))]
    if kind in _PARQUET:
        with naming(path, pa.ArrowException):
            return pd.read_parquet(path)
    if kind in _LABELLED:
        return read_labelled(path, labels, gaps)
    if kind in _SHEETS:
        (cells, columns), separator = read_sheet(path, sheet, header, decimal or "."), ","
    elif kind in _TEXT:
        cells, columns, separator = read_delimited(
            read_text(path, encoding), path.name, separator, header
        )
    else:
        known = ", ".join(_KINDS)
        raise ValueError(
            f"read_table does not know the extension of {path.name}. It reads {known}; see also "
            "read_sawtooth for .cho, and read_bayesm for .rda and .rds."
        )
    gaps += [f"{gap}{mark}0" for gap in gaps if is_amount(gap) for mark in (".", ",", ".0", ",0")]
    # Each column's memory is reused for the next.
    texts = [TextColumn(columns.pop(0), gaps) for _ in cells]
    names = column_names(cells, [not text.blank.all() for text in texts], path.name)
    filled = np.flatnonzero(np.any([~text.blank[text.index] for text in texts], axis=0))
    for text in texts:
        text.keep(filled)
    named = {name: text for name, text in zip(names, texts, strict=True) if name}
    table = checked_table(
        pd.DataFrame(type_columns(named, separator, decimal), copy=False), path.name
    )
    _refuse_totals(table, path.name)
    return table


def _refuse_totals(table: pd.DataFrame, source: str) -> None:
    words = {str(cell).lower().rstrip(":") for cell in table.iloc[-1]}
    if words & {"total", "totals", "sum", "grand total"} and len(table) > 2:
        numbers = table[[name for name, column in table.items() if is_number(column)]]
        last = numbers.iloc[-1].dropna().astype(float)
        if len(last) and np.allclose(numbers[last.index].iloc[:-1].sum().astype(float), last):
            raise ValueError(f"The last row of {source} holds the columns' totals. Delete it.")


def _acts_on(option: str, table: Table | File) -> bool:
    is_path = isinstance(table, str | PathLike)
    return is_path and Path(table).suffix.lower() in _OPTIONS.get(option, ())


def tables_or_files(tables: Mapping[str, Table | File], **options: Any) -> list[pd.DataFrame]:
    """Return checked tables, reading each path with the options that apply to its kind.

    The keys name the tables in messages.
    """
    for option in options:
        if option not in _OPTIONS:
            raise TypeError(f"There is no argument {option}=. Files take {list(_OPTIONS)}.")
        if not any(_acts_on(option, table) for table in tables.values()):
            raise ValueError(
                f"{option}= applies to reading a {_OPTIONS[option][0]} file or the like, and "
                "there is none here. Leave it out."
            )
    checked = []
    for source, table in tables.items():
        if isinstance(table, str | PathLike):
            acting = {name: value for name, value in options.items() if _acts_on(name, table)}
            table = read_table(table, **acting)
        checked.append(checked_table(table, source))
    return checked


def table_or_file(table: Table | File, source: str, **options: Any) -> pd.DataFrame:
    """Return a checked table, reading it first if it is a path."""
    return tables_or_files({source: table}, **options)[0]
