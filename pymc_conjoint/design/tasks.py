"""Padded tasks, and the columns that place a row among them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from pymc_conjoint.io.columns import label_of

type NoneOption = Mapping[str, Any] | Literal["implied", False] | None
type Missing = Literal["error", "drop_tasks", "drop_respondents"]


@dataclass(frozen=True)
class Keys:
    """The columns that say where a row belongs, and the rule that marks the none option."""

    response: str | None
    task: str | int | None
    respondent: str | None
    alternative: str | None
    available: str | None
    none: NoneOption


@dataclass(frozen=True)
class Tasks:
    """Tasks sorted by respondent and task id, and padded to a common number of options.

    Attributes
    ----------
    row : ndarray, (task, alternative)
        The position in the table of each option; -1 for padding and an implied none.
    available, none, response : ndarray, (task, alternative)
        A dual response's none is unavailable where the follow-up has no answer.
    respondent_index : ndarray, (task,)
    respondents, alternatives : list
        The labels of those dims. Without a respondent column, each task is its own respondent.
    ids : DataFrame
        The respondent and task id of each task.
    dropped : DataFrame
        The same for each task left out, with the reason.
    """

    row: np.ndarray
    available: np.ndarray
    none: np.ndarray
    response: np.ndarray
    respondent_index: np.ndarray
    respondents: list[Any]
    alternatives: list[Any]
    ids: pd.DataFrame
    dropped: pd.DataFrame

    @property
    def is_profile(self) -> np.ndarray:
        """Flags for the options that are on offer and are not the none option."""
        return self.available & ~self.none

    def with_anchor(self, above: np.ndarray) -> Self:
        """Append a task of one option against the anchor, for each row that ``above`` answers.

        ``above`` is 1, 0 or NaN for each row of the table. The anchor becomes the last option.
        """
        task, slot = np.nonzero(self.available & ~np.isnan(above[self.row]))
        old, new = len(self.row), np.arange(len(task)) + len(self.row)
        row = np.pad(self.row, ((0, len(task)), (0, 1)), constant_values=-1)
        available, none, response = (
            np.pad(array, ((0, len(task)), (0, 1)))
            for array in (self.available, self.none, self.response)
        )
        row[new, slot] = self.row[task, slot]
        available[new, slot] = available[old:, -1] = none[old:, -1] = True
        response[new, slot], response[old:, -1] = above[row[new, slot]], 1 - above[row[new, slot]]
        source = np.concatenate([np.arange(old), task])
        return replace(
            self,
            row=row,
            available=available,
            none=none,
            response=response,
            respondent_index=self.respondent_index[source],
            alternatives=[*map(label_of, self.alternatives), "anchor"],
            ids=self.ids.iloc[source].reset_index(drop=True),
        )

    def singly(self) -> Self:
        """Return the same options, each as a task of its own."""
        task = np.nonzero(self.available)[0]
        arrays = ("row", "available", "none", "response")
        return replace(
            self,
            respondent_index=self.respondent_index[task],
            alternatives=[0],
            ids=self.ids.iloc[task].reset_index(drop=True),
            **{name: getattr(self, name)[self.available][:, None] for name in arrays},
        )
