"""Tables as LaTeX, Markdown, CSV or Excel, in which the user's labels stay text."""

import re
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import xarray as xr

from pymc_conjoint.design.counts import check_count
from pymc_conjoint.estimands.custom import Utility
from pymc_conjoint.estimands.partworths import Scale, individual_utilities
from pymc_conjoint.io.atomic import replacing
from pymc_conjoint.report.digits import DECIMALS, decimals, rounded
from pymc_conjoint.report.labels import check_labels
from pymc_conjoint.report.summary import summary

_SUFFIXES = {".tex": "latex", ".md": "markdown", ".csv": "csv", ".xlsx": "excel"}
_LATEX = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # After the \\ that ends a row, these two would be read as its options.
    "[": "{[}",
    "*": "{*}",
    "†": r"\dag{}",
}
_NOTE = "† Not randomised independently of the other attributes."


def export_table(
    x: pd.DataFrame | pd.Series | xr.DataArray | xr.DataTree,
    path: str | PathLike[str] | None = None,
    *,
    format: Literal["latex", "markdown", "csv", "excel"] | None = None,
    labels: Mapping[Any, str] | None = None,
    round_to: int | None = None,
) -> str:
    """Write a table for a paper or a spreadsheet.

    Parameters
    ----------
    x : DataFrame, Series, DataArray or DataTree
        A table, or anything that `summary` takes.
    path : path, optional
        A file to write as well.
    format : {"latex", "markdown", "csv", "excel"}, optional
        By default, from the suffix of ``path``. LaTeX tables need the booktabs package.
    labels : dict, optional
        Display names for columns, attributes, levels and other row labels, as in `plot`.
    round_to : int, optional
        The number of decimals: by default 3 in LaTeX and Markdown, and all in CSV and Excel. A row
        of smaller numbers, such as a price slope and its error, gets enough to show them.

    Returns
    -------
    str
        The text; for Excel, that of the same table as CSV.
    """
    chosen = format or _SUFFIXES.get(Path(path or "").suffix.lower())
    if chosen not in _SUFFIXES.values() or (chosen == "excel" and path is None):
        raise ValueError(
            "Give format='latex', 'markdown' or 'csv', or a .tex, .md, .csv or .xlsx path."
        )
    if round_to is not None:
        check_count("round_to", round_to, least=0)
    table = x.to_frame("value") if isinstance(x, pd.Series) else x
    table = table if isinstance(table, pd.DataFrame) else summary(table)
    keys, names = table.index.nlevels, {str(key): label for key, label in (labels or {}).items()}
    if round_to is not None and chosen in ("csv", "excel"):
        table = rounded(table, round_to)
    if "level" in table.index.names:
        # The label says both, and a spreadsheet would take a bare "1-2" for a date.
        table = table.drop(columns=["attribute", "value"], errors="ignore")
    row_labels = [key for level in range(keys) for key in table.index.unique(level)]
    check_labels(names, [*row_labels, *table.index.names, *table.columns])
    if "ci_prob" in table.attrs:
        names = {
            end: f"{end} {100 * table.attrs['ci_prob']:g}%" for end in ("lower", "upper")
        } | names
    table = table.reset_index(allow_duplicates=True)
    for column in range(keys):
        table.isetitem(column, [_display(str(key), names) for key in table.iloc[:, column]])
    header = [names.get(str(name), str(name)) for name in table.columns]
    if chosen in ("csv", "excel"):
        text = table.map(_defuse).to_csv(
            index=False, header=list(map(_defuse, header)), lineterminator="\n"
        )
    else:
        text = _typeset(table, header, keys, round_to, latex=chosen == "latex")
    if path is None:
        return text
    with replacing(path) as temporary:
        if chosen == "excel":
            _write_workbook(table, header, temporary)
        else:
            # The byte-order mark is what makes Excel read a CSV file as UTF-8.
            temporary.write_text(text, encoding="utf-8-sig" if chosen == "csv" else "utf-8")
    return text


def _write_workbook(table: pd.DataFrame, header: list[str], path: Any) -> None:
    as_text = {"options": {"strings_to_formulas": False, "strings_to_urls": False}}
    with pd.ExcelWriter(path, engine="xlsxwriter", engine_kwargs=as_text) as book:
        sheet = book.book.add_worksheet("Sheet1")
        # Otherwise text in braces would still be an array formula.
        sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))
        table.to_excel(book, header=header, index=False, freeze_panes=(1, 1))


def _display(label: str, names: Mapping[str, str]) -> str:
    """Rename a whole label or, in ``attribute[level]``, either part."""
    parts = re.fullmatch(r"(.+?)\[(.*)\]", label)
    if label in names or not parts or not names.keys() & parts.groups():
        return names.get(label, label)
    return ": ".join(names.get(part, part) for part in parts.groups())


def _defuse(cell: Any) -> Any:
    """Keep a spreadsheet from running text as a formula."""
    is_formula = isinstance(cell, str) and re.match(r"\s*[=+\-@]|[\t\r]", cell)
    return "'" + cell if is_formula else cell


def _escape(text: str, latex: bool) -> str:
    text = " ".join(text.split())
    if latex:
        return "".join(_LATEX.get(character, character) for character in text).replace("--", "-{}-")
    return re.sub(r"([\\`*_\[\]<>|$&~^@])", r"\\\1", text)


def _typeset(
    table: pd.DataFrame, header: list[str], keys: int, round_to: int | None, latex: bool
) -> str:
    digits = DECIMALS if round_to is None else round_to
    flags, notes = table.get("constrained"), []
    if "errors" in table.attrs:
        notes.append(f"Standard errors: {table.attrs['errors']}.")
    if flags is not None and flags.any():
        notes.append(_NOTE)
    if (spread := table.get("std_error", table.get("sd"))) is not None:
        # A reference level has its zero, and nothing to say about its uncertainty.
        table.loc[spread == 0, table.select_dtypes(float).columns[1:]] = np.nan
    if flags is not None:
        table.isetitem(keys - 1, table.iloc[:, keys - 1] + flags.map({True: " †", False: ""}))
        header = [name for name, old in zip(header, table, strict=True) if old != "constrained"]
        table = table.drop(columns="constrained")
    numeric = [pd.api.types.is_numeric_dtype(dtype) for dtype in table.dtypes]

    def write(cell: Any, column: Any = None, places: int = digits) -> str:
        if column == "p_value" and 0 <= cell < 10**-digits:
            return _escape(f"<{10**-digits:.{digits}f}", latex)
        if pd.isna(cell):
            return ""
        if isinstance(cell, float):
            return f"{cell:z.{places}f}".replace("-", "$-$" if latex else "-")
        return _escape(str(cell), latex)

    cells = zip(table.itertuples(index=False), decimals(table, round_to), strict=True)
    body_rows = [list(map(write, row, table.columns, places)) for row, places in cells]
    rows, note = [list(map(write, header)), *body_rows], [_escape(text, latex) for text in notes]
    if not latex:
        rows.insert(1, ["--:" if flag else ":--" for flag in numeric])
        return "".join(f"| {' | '.join(row)} |\n" for row in rows) + "".join(
            f"\n{n}\n" for n in note
        )
    head, *body = (" & ".join(row) + r" \\" for row in rows)
    columns = "".join("r" if flag else "l" for flag in numeric)
    foot = [rf"\multicolumn{{{len(columns)}}}{{l}}{{\footnotesize {text}}} \\" for text in note]
    lines = [
        rf"\begin{{tabular}}{{{columns}}}",
        r"\toprule",
        head,
        r"\midrule",
        *body,
        r"\bottomrule",
    ]
    return "\n".join([*lines, *foot, r"\end{tabular}", ""])


def export_utilities(
    idata: xr.DataTree, path: str | PathLike[str], *, scale: Scale = "raw", utility: Utility = None
) -> pd.DataFrame:
    """Write each respondent's posterior mean part-worths to a .csv or .xlsx file.

    Parameters
    ----------
    idata : DataTree
        A fit.
    path : path
        The file to write.
    scale, utility
        As in `partworths`. Zero-centred diffs are those of the means.

    Returns
    -------
    DataFrame
        What was written: one row a respondent, and a column a level.
    """
    table = individual_utilities(idata, scale, utility)
    export_table(table, path)
    return table
