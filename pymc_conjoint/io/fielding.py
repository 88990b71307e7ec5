"""What a Qualtrics export holds besides answers: previews, tests, spam and the code -99."""

import numpy as np
import pandas as pd

from pymc_conjoint.io.columns import is_number, label_of, unlabelled
from pymc_conjoint.io.long import NOTHING_REMOVED, Removed, as_text
from pymc_conjoint.io.nonresponse import report_missing_codes
from pymc_conjoint.io.patterns import Found, columns_of

RESPONSE_IDS = ("ResponseId", "ResponseID")
#: For each kind of response that is no respondent's, its bit in a numeric Status, and its word.
_NOT_REAL = {
    "previews": (1, "preview"),
    "test responses": (2, "test"),
    "spam": (8, "spam"),
    "synthetic responses": (256, "synthetic"),
}
_STATUS_CODES = (0, 1, 2, 4, 8, 9, 12, 16, 17, 32, 40, 48, 256)
_SEEN_BUT_UNANSWERED = -99
#: A column with other numbers below this is on a scale, such as a slider's, that reaches -99.
_NEGATIVE_SCALE = -10


def real_responses(table: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, int]]:
    """Return the rows that respondents gave, and how many there are of each other kind."""
    marks = _marking_columns(table)
    is_real = np.ones(len(table), dtype=bool)
    counts = {}
    for kind, (bit, word) in _NOT_REAL.items():
        flags = np.zeros(len(table), dtype=bool)
        for column in marks:
            flags |= _is_marked(column, bit, word)
        if count := int((flags & is_real).sum()):
            counts[kind] = count
        is_real &= ~flags
    if not is_real.any():
        raise ValueError(
            f"The export holds no real responses, only {counts}. To read those, as in a trial "
            "run, remove its Status and DistributionChannel columns."
        )
    return table[is_real].reset_index(drop=True), counts


def _marking_columns(table: pd.DataFrame) -> list[pd.Series]:
    """Return Status and DistributionChannel, also as R's tools respell them."""
    names = {str(name).replace("_", "").casefold(): name for name in reversed(table.columns)}
    if "responseid" not in names:
        names = {
            name.casefold(): name for name in ("Status", "DistributionChannel") if name in table
        }
    if "V1" in table and "V7" in table:
        # Older exports number their columns, and V7 is their Status.
        names["status"] = "V7"
    columns = [table[names[name]] for name in ("status", "distributionchannel") if name in names]
    # A Status with other codes than Qualtrics' is one of the survey's own questions.
    return [column for column in columns if np.isin(_codes(column), _STATUS_CODES).all()]


def _codes(column: pd.Series) -> np.ndarray:
    """Return a column's numbers, and 0 for its text."""
    return pd.to_numeric(as_text(unlabelled(column)), errors="coerce").fillna(0).to_numpy(int)


def _is_marked(column: pd.Series, bit: int, word: str) -> np.ndarray:
    text = as_text(unlabelled(column)).fillna("")
    has_word = text.str.contains(rf"\b{word}\b", case=False).to_numpy(bool)
    return has_word | (_codes(column) & bit > 0)


def blank_unanswered(table: pd.DataFrame, spared: set[str]) -> pd.DataFrame:
    """Blank -99, the code for a question that was seen but not answered, in all other columns."""
    table = table.copy()
    counts = {}
    for name in table.columns.difference(spared, sort=False):
        column = table[name]
        codes = unlabelled(column)
        is_code = codes.isin([_SEEN_BUT_UNANSWERED, label_of(_SEEN_BUT_UNANSWERED)])
        if not is_code.any() or (is_number(codes) and (codes[~is_code] < _NEGATIVE_SCALE).any()):
            continue
        counts[name] = is_code.sum()
        if isinstance(column.dtype, pd.CategoricalDtype):
            table[name] = column.cat.remove_categories(column[is_code].unique())
        else:
            table[name] = column.mask(is_code)
    report_missing_codes(table, counts, "-99, for seen but unanswered")
    return table


def answers_only(
    table: pd.DataFrame, none: object, spared: set[str], asked: set[str]
) -> tuple[pd.DataFrame, dict[str, int]]:
    """Remove what is no answer from an export, and count the responses that were not real.

    ``spared`` are the columns that describe profiles. ``asked`` are those of the choices, in
    which ``none`` may give -99 a meaning.
    """
    table, not_real = real_responses(table)
    if label_of(none) == label_of(_SEEN_BUT_UNANSWERED):
        spared = spared | asked
    return blank_unanswered(table, spared), not_real


def without_non_answers(
    table: pd.DataFrame, tasks: list[int | None], none: object, spared: set[str], asked: Found
) -> tuple[pd.DataFrame, Removed]:
    """Apply `answers_only` to any table of answers that has Qualtrics' response ids."""
    if not any(name in table for name in RESPONSE_IDS):
        return table, NOTHING_REMOVED
    table, not_real = answers_only(table, none, spared, columns_of(asked))
    return table, Removed(not_real, len(tasks), is_row_a_person=tasks != [None])
