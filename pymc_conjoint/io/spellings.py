"""Texts that differ only in ways that nobody means."""

import re
import unicodedata
from collections.abc import Sequence

from pymc_conjoint.io.numbers import is_amount, read_amounts

_UNSEEN = re.compile(r"[\s\u200b\ufeff\0'\"\u2018-\u201f]")


def _plain(label: str) -> str:
    text = _UNSEEN.sub("", unicodedata.normalize("NFKC", label)).casefold().rstrip(".:")
    return re.sub(r"(?<=\d)\.0(?!\d)", "", re.sub("[\u2010-\u2015\u2212]", "-", text))


def check_spellings(source: str, labels: Sequence[str], advice: str) -> None:
    """Refuse two labels that differ only in case, spaces, quotes, a final stop or notation."""
    amounts = read_amounts([label for label in labels if is_amount(label)])
    seen: dict[float | str, str] = {}
    for label in labels:
        if (other := seen.setdefault(amounts.get(label, _plain(label)), label)) != label:
            raise ValueError(
                f"{source} holds both {other!r} and {label!r}, which differ only in case, spaces "
                f"or notation. {advice}"
            )
