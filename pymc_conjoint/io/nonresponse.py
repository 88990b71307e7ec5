"""Codes and labels that stand for no answer."""

import re
import warnings
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

#: The entry of ``attrs`` that counts, by column, the cells whose codes were read as missing.
MISSING_CODES = "missing_codes"
#: What survey software and codebooks use for a refusal, a "don't know" or a skipped question.
CUSTOMARY_CODES = [
    *(77, 88, 97, 98, 99, 888, 997, 998, 999, 9998, 9999),
    *(-7, -8, -9, -77, -88, -97, -98, -99, -888, -997, -998, -999, -9998, -9999),
]
#: Without a label, a code has to lie this many times the answers' range beyond them.
_DISTANCE = 3

_NO_ANSWER = re.compile(
    r"refus|declined to|(don.?t|do not) know|no (answer|response)|not (answered|applicable|asked"
    r"|stated)|unanswered|prefer not|^(missing|skipped|dk|n/?a)$",
    re.IGNORECASE,
)


def says_no_answer(label: str) -> bool:
    """Tell whether a value label is one such as "Refused" or "Don't know"."""
    return bool(_NO_ANSWER.search(label))


def is_missing_code(code: float, answers: np.ndarray) -> bool:
    """Tell whether a number is a customary missing code, far from the other answers."""
    if code not in CUSTOMARY_CODES or len(answers) < 2:
        return False
    if code < 0 <= answers.min():
        return True
    distance = max(answers.min() - code, code - answers.max())
    return bool(distance > _DISTANCE * np.ptp(answers))


def report_missing_codes(table: pd.DataFrame, counts: Mapping[str, int], what: str) -> None:
    """Warn of the cells that were read as missing, and count them in the table's ``attrs``."""
    if found := {name: int(count) for name, count in counts.items() if count}:
        table.attrs[MISSING_CODES] = table.attrs.get(MISSING_CODES, {}) | found
        warnings.warn(
            f"Read {sum(found.values())} cells as missing, since they hold {what}: {found}.",
            skip_file_prefixes=(str(Path(__file__).parent),),
        )
