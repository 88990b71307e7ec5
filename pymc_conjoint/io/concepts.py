"""What Sawtooth's level codes say of a task: its none option, a lost row, and if it is fixed."""

from typing import Any

import numpy as np
import pandas as pd

from pymc_conjoint.io import long

#: Tasks with fewer concepts than their like are a feature of the design if over this share are.
_RARE = 0.1
#: Among this many people, a task that all saw is no accident, wherever it came in the survey.
_ANY_POSITION = 20
#: Among this many, a task that all saw at one position is no accident.
_SAME_POSITION = 3

NONE_COLUMN = "is_none"


def check_no_lost_rows(
    design: pd.DataFrame, version: str, task: str, used: np.ndarray, is_unsure: np.ndarray
) -> None:
    """Refuse a task with fewer concepts than its like: a choice of the last would read as none.

    ``used`` are the design's rows that somebody saw. ``is_unsure`` flags those of them whose task
    got the answer one past its last concept.
    """
    sizes = design.groupby([version, task], observed=True)[task].transform("size").to_numpy()
    is_fixed = (long.as_text(design[version]) == "0").to_numpy()
    usual = np.full(len(design), pd.Series(sizes).mode().max())
    if design[version][~is_fixed].nunique() > 1:
        largest = pd.Series(sizes * ~is_fixed).groupby(design[task].to_numpy()).transform("max")
        usual = np.where(is_fixed, usual, largest)
    is_short = sizes < usual
    short_tasks = round((is_short / sizes).sum())
    if short_tasks > max(1, _RARE * (1 / sizes).sum()):
        return
    # A holdout may well be smaller, which matters only if an answer is then in doubt.
    if len(lacking := used[is_short[used] & (~is_fixed[used] | is_unsure)]):
        row = lacking[0]
        where = long.describe(design[[version, task]], row)
        raise ValueError(
            f"The design has {sizes[row]} concepts for {where}, and {usual[row]} for the tasks "
            "like it, so a choice of a lost row would count as none. Export the design again or, "
            "if the task was that short, use join_design."
        )


def settle_none(
    shown: dict[str, Any],
    levels: dict[str, Any],
    owner: np.ndarray,
    is_blank: np.ndarray,
    declined: np.ndarray,
) -> tuple[dict[str, Any], dict[str, Any], np.ndarray, Any]:
    """Treat the concepts whose codes are all zero as the none option.

    ``is_blank`` flags those concepts, and ``declined`` the tasks whose answer is one past their
    last concept. Returns ``shown``, ``levels`` and ``owner`` again, and the ``none=`` for a fit.
    """
    if not is_blank.any():
        return shown, levels, owner, long.implied_none(declined)
    blanks = np.bincount(owner, is_blank, len(declined))
    if blanks.max() > 1 or (declined & (blanks > 0)).any():
        raise ValueError(
            "A concept whose codes are all zero is the none option, but a task has several, or "
            "one and also an answer past its last concept. Give any other constant option a level."
        )
    if ((blanks > 0) | declined)[owner].all():
        shown = {name: column[~is_blank] for name, column in shown.items()}
        levels = {name: column[~is_blank] for name, column in levels.items()}
        return shown, levels, owner[~is_blank], "implied"
    if declined.any():
        raise ValueError(
            "Some tasks have a row of zeros for none, and others an answer past their last "
            "concept. Add the row to every task that offered none."
        )
    # Only some tasks offer none, so it keeps its rows.
    return shown | {NONE_COLUMN: is_blank.astype(int)}, levels, owner, {NONE_COLUMN: 1}


def fixed_tasks(codes: np.ndarray, owner: np.ndarray, ids: pd.DataFrame) -> np.ndarray:
    """Flag the tasks that showed everyone the same concepts, where other tasks did not.

    ``codes`` has a row for each concept, and ``ids`` each task's respondent and number.
    """
    concept = pd.util.hash_pandas_object(pd.DataFrame(codes), index=False).to_numpy()
    # A sum does not depend on the concepts' order, which the survey may have shuffled.
    content = pd.Series(np.add.reduceat(concept, np.unique(owner, return_index=True)[1]))
    length = ids.groupby("respondent")["task"].transform("size")
    finished = ids.assign(content=content)[length == length.max()]
    people = finished["respondent"].nunique()

    seen_by = finished.groupby("content")["respondent"].nunique()
    if people < _ANY_POSITION:
        seen_by = finished.groupby(["content", "task"]).size().groupby("content").max()
    is_fixed = content.isin(seen_by.index[seen_by == people])
    # Where most tasks are the same for all, the study has one version and no holdouts to tell.
    if people < _SAME_POSITION or is_fixed[finished.index].mean() > 0.5:
        return np.zeros(len(ids), dtype=bool)
    return is_fixed.to_numpy()
