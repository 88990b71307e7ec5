"""The pick-one response: reading it, checking it and drawing it."""

from collections.abc import Callable

import numpy as np
import pandas as pd

_FLAGS = {"1": 1.0, "1.0": 1.0, "true": 1.0, "yes": 1.0}
_FLAGS |= {"0": 0.0, "0.0": 0.0, "false": 0.0, "no": 0.0, "": np.nan}


def read_flags(column: pd.Series) -> np.ndarray:
    """Read a 0/1, boolean or yes/no column as floats, with NaN where it is missing."""
    codes, distinct = pd.factorize(column)
    words = [str(value).strip().lower() for value in distinct]
    for value, word in zip(distinct.tolist(), words, strict=True):
        if word not in _FLAGS:
            raise ValueError(
                f"Column {column.name!r} holds {value!r}, but must be 0/1, True/False or yes/no "
                "on every row. If it numbers an option, compare it with each row's own number."
            )
    return np.array([*(_FLAGS[word] for word in words), np.nan])[codes]


class Choice:
    """One option picked from each task."""

    def read(self, column: pd.Series) -> np.ndarray:
        """Return 1 for a chosen row, 0 for the others and NaN for a missing answer."""
        return read_flags(column)

    def check(
        self,
        response: np.ndarray,
        available: np.ndarray,
        task: np.ndarray,
        describe: Callable[[int], str],
    ) -> None:
        """Refuse answers that no respondent could have given.

        Parameters
        ----------
        response, available, task : ndarray
            For each row: what `read` returned, whether it was on offer, and its task's number.
        describe : callable
            Names the task of a row, for messages.
        """
        chosen = response == 1
        if (impossible := chosen & ~available).any():
            raise ValueError(
                f"The option chosen in {describe(int(impossible.argmax()))} is marked "
                "unavailable. Correct the availability column or the choice."
            )
        picks = np.bincount(task, chosen)[task]
        if (picks > 1).any():
            row = int((picks > 1).argmax())
            raise ValueError(
                f"{picks[row]:.0f} options are chosen in {describe(row)}; a task has exactly one "
                "choice. Correct the rows or, if task numbers restart for each person, name the "
                "person's column with respondent=."
            )

    def draw(self, utility: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw the position of the chosen option along the last axis of ``utility``."""
        return np.argmax(utility + rng.gumbel(size=utility.shape), axis=-1)
