"""Respondents' columns that a fit has in memory, and that never reach a file."""

import hashlib
from dataclasses import dataclass
from typing import Self

import pandas as pd


@dataclass(frozen=True, eq=False)
class Unsaved:
    """All that is known of the respondents, to be put in the ``encoding`` of a fit's variable.

    xarray keeps an encoding through copies and selections, and no file format stores an entry that
    it does not know.

    Attributes
    ----------
    people : DataFrame
        One row a respondent.
    """

    people: pd.DataFrame

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        return self

    def __reduce__(self) -> tuple[type[tuple[()]], tuple[()]]:
        """Leave an empty tuple in a pickle, which is a file like any other."""
        return tuple, ()


def name_digest(name: object) -> str:
    """Return a digest by which a fit recognises a column's name without holding it."""
    return hashlib.sha256(str(name).encode()).hexdigest()[:12]
