"""Refusing columns that would be misread: numbers kept as text, and codes for no answer."""

import re
import warnings

import numpy as np
import pandas as pd

from pymc_conjoint.io.columns import in_formula, is_number, label_of, unlabelled
from pymc_conjoint.io.nonresponse import CUSTOMARY_CODES, is_missing_code, says_no_answer
from pymc_conjoint.io.numbers import FEW, GAP_MARKS, is_amount

#: Text in fewer of a column's rows than this, among numbers, is no level of a design.
_RARE = 0.05


def check_not_numbers(column: pd.Series, profiles: pd.Series) -> None:
    """Refuse to take for levels what are really numbers, or for a number a missing code.

    ``profiles`` are the rows of ``column`` that the model reads.
    """
    is_declared = isinstance(column.dtype, pd.CategoricalDtype)
    if is_number(profiles) and not is_declared:
        return _check_no_stray_code(profiles)
    counts = {label_of(v): n for v, n in column.value_counts().items() if n and label_of(v).strip()}
    numbers = [label for label in counts if is_amount(label)]
    words = [label for label in counts if not is_amount(label)]
    is_measured = len(numbers) > max(FEW, 3 * len(words))
    # A value label on one code, such as "Refused", makes a measurement a Categorical.
    if len(numbers) < 2 or (is_declared and not (words and is_measured)):
        return
    if not words:
        return _report_numbers_as_text(str(column.name), numbers)
    shown = set(map(label_of, profiles.unique()))
    is_rare = sum(counts[word] for word in words) < _RARE * sum(counts.values())
    are_gaps = all(word in GAP_MARKS or word[0] == "#" or word not in shown for word in words)
    if is_measured or is_rare or are_gaps:
        row = column.index[(column.astype(object) == words[0]).argmax()]
        raise ValueError(
            f"Column {column.name!r} holds numbers, but also the text {words[0]!r} in row {row}, "
            "so each number would become a level. Correct or blank that cell; read_table blanks "
            f"na_values=. If levels are meant, write C({in_formula(str(column.name))})."
        )


def _check_no_stray_code(column: pd.Series) -> None:
    """Refuse a predictor with a code such as -99 or 999 that lies far from its other values."""
    values = np.unique(column.dropna().to_numpy(float))
    is_customary = np.isin(values, CUSTOMARY_CODES)
    others = values[~is_customary]
    # The few levels of an attribute may be any numbers, such as prices of 9, 19 and 99.
    is_measured = len(others) > FEW or (np.diff(others) == 1).all()
    found = [code for code in values[is_customary] if is_missing_code(code, others)]
    if is_measured and found:
        raise ValueError(
            f"Column {column.name!r} holds {found[0]:g} among values from {others[0]:g} to "
            f"{others[-1]:g}, which marks a missing answer. Blank it, as read_table's "
            f"na_values=['{found[0]:g}'] does. If it is a real value, write "
            f"I({in_formula(str(column.name))})."
        )


def _report_numbers_as_text(name: str, numbers: list[str]) -> None:
    """Warn of a few prices, which designs often have as levels, and refuse anything else."""
    written = [label for label in numbers if not re.fullmatch(r"-?\d+", label)]
    term = in_formula(name)
    message = (
        f"Column {name!r} holds numbers as text, such as {(written or numbers)[0]!r}, which makes "
        f"each a level. Write I({term}) for one slope on the numbers, or C({term}) for levels."
    )
    if len(numbers) > FEW or any(re.fullmatch(r"[-\d. ]+,\d+", label) for label in written):
        raise ValueError(message)
    if written:
        warnings.warn(message, stacklevel=2)


def check_no_missing_codes(answers: pd.Series, is_count: bool) -> None:
    """Refuse a rating such as -99 or "Don't know", which stands for no answer."""
    codes = unlabelled(answers)
    if not is_number(codes):
        return
    seen = pd.DataFrame({"code": codes, "label": answers}).dropna().drop_duplicates()
    values = seen["code"].to_numpy(float)
    labels = np.array([label_of(label) for label in seen["label"]])
    is_named = np.zeros(len(seen), dtype=bool)
    if codes is not answers:
        is_named[:] = [says_no_answer(label) for label in labels]
    # A count has no top of its scale for a large code to lie beyond.
    is_suspect = is_named | (np.isin(values, CUSTOMARY_CODES) & ((values < 0) | (not is_count)))
    scale = values[~is_suspect]
    if len(scale) < 2:
        return
    is_beyond = (values < scale.min()) | (values > scale.max())
    found = [
        str(labels[index])
        for index in np.flatnonzero(is_suspect & is_beyond)
        if is_named[index] or is_missing_code(values[index], scale)
    ]
    if found:
        raise ValueError(
            f"Column {answers.name!r} holds {found[0]!r} among answers from {scale.min():g} to "
            f"{scale.max():g}, which marks a missing answer. Blank it, as read_table's "
            f"na_values=[{found[0]!r}] does, and pass missing='drop_tasks'."
        )
