"""The questions that a model has a row for, made from the tasks as they were shown."""

from dataclasses import replace

import numpy as np
import pandas as pd

from pymc_conjoint.design.arguments import Arguments
from pymc_conjoint.design.arrange import matches
from pymc_conjoint.design.steps import combination_codes
from pymc_conjoint.design.tasks import Tasks
from pymc_conjoint.families.base import Family, read_flags
from pymc_conjoint.io.columns import NONE_RULE, require_column


def with_none_as_read(given: Arguments, family: Family) -> Arguments:
    """Take ``none=`` from the reader that made the table, if the user did not give it."""
    rule = given.table.attrs.get(NONE_RULE)
    keys = given.keys
    if rule is None or keys.none is not None or family.name != "choice":
        return given
    # The rows that needed the rule may have been removed since.
    if rule == "implied":
        is_needed = _has_task_without_choice(given)
    else:
        is_needed = rule.keys() <= set(given.table) and any(matches(given.table, rule, "the data"))
    return replace(given, keys=replace(keys, none=rule)) if is_needed else given


def _has_task_without_choice(given: Arguments) -> bool:
    keys = given.keys
    if not isinstance(keys.task, str):
        return False
    ids = [require_column(given.table, n, "the data") for n in (keys.respondent, keys.task) if n]
    task = combination_codes([pd.factorize(column)[0] for column in ids])[0]
    answers = read_flags(require_column(given.table, keys.response, "the data"))
    return not np.bincount(task, answers != 0).all()


def questions_asked(shown: Tasks, given: Arguments, family: Family, anchor: str | None) -> Tasks:
    """Return one task for each question asked."""
    if anchor is None:
        return shown.singly() if family.per_row else shown
    if family.name != "best_worst" or given.keys.none:
        raise ValueError("anchor= belongs to family='best_worst', without a none option.")
    above = read_flags(require_column(given.table, anchor, "the data"))
    if np.isnan(above).all():
        raise ValueError(f"Column {anchor!r} has no answers. Fill some in, or leave anchor= out.")
    return shown.with_anchor(above)


def picks_asked(asked: Tasks, family: Family, picks: int | None) -> np.ndarray:
    """Return how many options each question asked for; only an allocation takes ``picks``."""
    counts = family.picks(asked.response)
    if family.name == "allocation" and isinstance(picks, int | np.integer) and picks > 0:
        counts[:] = picks
    elif family.name == "allocation" or picks is not None:
        raise ValueError(
            "family='allocation', and no other, needs picks=: the whole number of independent "
            "choices that one allocation is worth."
        )
    return counts


def option_numbers(shown: Tasks, asked: Tasks) -> np.ndarray:
    """Return each asked cell's place among the options shown, with each task's none last."""
    sizes = shown.is_profile.sum(axis=1) + shown.none.any(axis=1)
    ends = np.cumsum(sizes)[:, None]
    numbers = ends - sizes[:, None] + shown.is_profile.cumsum(axis=1) - 1
    if asked is shown:
        numbers = np.where(shown.none, ends - 1, numbers)
        return np.where(shown.available, numbers, -1)
    of_row = np.zeros(shown.row.max() + 1, dtype=int)
    of_row[shown.row[shown.is_profile]] = numbers[shown.is_profile]
    return np.where(asked.is_profile, of_row[asked.row], -1 - asked.none)
