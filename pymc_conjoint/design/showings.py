"""Which profiles count as separate evidence of what a design never shows."""

import math

import numpy as np
import pandas as pd
from scipy.special import gammaln

from pymc_conjoint.design.steps import combination_codes

#: The chance, over all attributes together, of taking an accidental gap for part of the design.
FALSE_ALARM = 1e-3


def first_questionnaires(
    columns: list[np.ndarray], task: np.ndarray, person: np.ndarray
) -> np.ndarray:
    """Flag one copy of each questionnaire: it is one sample of the cells, however many saw it.

    ``task`` is each profile's task, and ``person`` each task's respondent; both are sorted.
    """
    return _first_copies(columns, [task, person])[person[task]]


def first_tasks(columns: list[np.ndarray], task: np.ndarray, person: np.ndarray) -> np.ndarray:
    """Do as `first_questionnaires`, and also count once a task that questionnaires share."""
    return first_questionnaires(columns, task, person) & _first_copies(columns, [task])[task]


def log_chance_of_missing(total: np.ndarray, marked: np.ndarray, drawn: np.ndarray) -> np.ndarray:
    """Return the log chance that ``drawn`` of ``total`` profiles include no ``marked`` one."""
    others = total - marked
    ways_without = gammaln(others + 1) - gammaln(others - drawn + 1)
    return ways_without - (gammaln(total + 1) - gammaln(total - drawn + 1))


def _first_copies(columns: list[np.ndarray], owners: list[np.ndarray]) -> np.ndarray:
    """Group profiles by each of ``owners`` in turn, and flag the groups that repeat no other."""
    fingerprint, kinds = combination_codes(columns)
    for owner in owners:
        starts = np.unique(owner, return_index=True)[1]
        fingerprint = np.add.reduceat(pd.util.hash_array(fingerprint), starts)
    is_first = ~pd.Series(fingerprint).duplicated().to_numpy()
    # Where few groups are possible, they repeat by chance, and each showing counts.
    length = min(len(columns[0]) // len(is_first), 50)
    possible = math.comb(len(kinds) + length - 1, length)
    return is_first | (possible < 10 * int(is_first.sum()))
