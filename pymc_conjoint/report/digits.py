"""How many decimals a table's numbers need, when its rows are in units of their own."""

import re

import numpy as np
import pandas as pd

DECIMALS = 3
#: The columns that are in a row's own units, unlike a p-value or an R-hat.
_IN_UNITS = re.compile(
    r"estimate|effect|mean|median|sd|std_error|rmse|lower|upper|value|(eti|hdi)[\d.]+_[lu]b"
)
#: Anything smaller is the rounding error of a zero.
_NEGLIGIBLE = 1e-14


def decimals(table: pd.DataFrame, round_to: int | None) -> np.ndarray:
    """Return each cell's number of decimals, with more wherever the usual would hide a number.

    Such numbers get two significant digits. A ``round_to`` that the user chose gives way only
    where it would show a zero.
    """
    usual = DECIMALS if round_to is None else round_to
    too_small = 10.0**-usual * (5 if round_to is None else 0.5)
    sizes = _sizes(table)
    is_hidden = (sizes > _NEGLIGIBLE) & (sizes < too_small)
    places = np.full(table.shape, usual)
    places[is_hidden] = 1 - np.floor(np.log10(sizes[is_hidden]))
    return places


def _sizes(table: pd.DataFrame) -> np.ndarray:
    """Return the number that sets each cell's precision, or NaN if there is none."""
    sizes = np.full(table.shape, np.nan)
    is_float = np.array([pd.api.types.is_float_dtype(dtype) for dtype in table.dtypes], dtype=bool)
    in_units = is_float & [bool(_IN_UNITS.fullmatch(str(name))) for name in table.columns]
    if not in_units.any():
        # Here, as in a table of respondents' part-worths, each column has units of its own.
        is_measure = is_float & (table.columns != "p_value")
        sizes[:, is_measure] = table.loc[:, is_measure].abs().max().to_numpy(float)
        return sizes
    is_error = in_units & table.columns.isin(["std_error", "sd"])
    deciding = table.loc[:, is_error if is_error.any() else in_units]
    sizes[:, in_units] = deciding.abs().max(axis=1).to_numpy(float)[:, None]
    return sizes


def rounded(table: pd.DataFrame, round_to: int) -> pd.DataFrame:
    """Round each number to its `decimals`."""
    table = table.copy()
    for column, places in enumerate(decimals(table, round_to).T):
        if pd.api.types.is_float_dtype(table.dtypes.iloc[column]):
            table.isetitem(column, np.round(table.iloc[:, column] * 10.0**places) / 10.0**places)
    return table
