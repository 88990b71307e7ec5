"""Recognising the tasks of a table of choices for which ``task=`` was not given."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import stats

from pymc_conjoint.design.arguments import Arguments
from pymc_conjoint.design.steps import combination_codes
from pymc_conjoint.families.base import Response
from pymc_conjoint.inference.ols.rivals import is_single_choice

#: Groups of rows count as tasks only if chance would have put two choices into this many.
_EVIDENCE = 7
#: The most consecutive rows that are tried as a task.
_MAX_OPTIONS = 12
#: The share of tasks that may have lost all their profiles but one.
_UNPAIRED = 0.1
#: Most columns are ruled out on this many rows, which is quick in a wide table.
_FIRST_ROWS = 2000


def find_tasks(given: Arguments) -> tuple[str | int, np.ndarray] | None:
    """Return the ``task=`` that the choices reveal and each row's task, or None.

    Tasks are the largest groups of a respondent's rows among which at most one is chosen.
    """
    response = np.nan_to_num(Response().read(given.table[given.keys.response]))
    if not np.isin(response, (0, 1)).all():
        return None
    person = pd.factorize(given.table[given.keys.respondent])[0]
    candidates: list[tuple[str | int, np.ndarray]] = list(_by_column(given, person, response))
    candidates += _by_position(person)
    found = [(argument, task) for argument, task in candidates if _are_tasks(task, response)]
    return min(found, key=lambda candidate: candidate[1].max(), default=None)


def consecutive_tasks(person: np.ndarray, response: np.ndarray) -> np.ndarray | None:
    """Return each row's task, if the choices reveal that consecutive rows form tasks."""
    found = [task for _, task in _by_position(person) if _are_tasks(task, response)]
    return found[-1] if found else None


def _by_column(
    given: Arguments, person: np.ndarray, response: np.ndarray
) -> Iterator[tuple[str, np.ndarray]]:
    for name, column in given.table.items():
        if not isinstance(name, str) or name in given.needed or column.hasnans:
            continue
        first = combination_codes([person[:_FIRST_ROWS], column[:_FIRST_ROWS].astype(str)])[0]
        if is_single_choice(response[:_FIRST_ROWS], first):
            yield name, combination_codes([person, column.astype(str)])[0]


def _by_position(person: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    position = np.arange(len(person))
    for size in range(2, _MAX_OPTIONS + 1):
        task = position // size
        if len(person) % size == 0 and (person == person[task * size]).all():
            yield size, task


def _are_tasks(task: np.ndarray, response: np.ndarray) -> bool:
    sizes = np.bincount(task)
    if (sizes == 1).mean() > _UNPAIRED or not is_single_choice(response, task):
        return False
    distinct, counts = np.unique(sizes, return_counts=True)
    return counts @ stats.binom.sf(1, distinct, response.mean()) > _EVIDENCE
