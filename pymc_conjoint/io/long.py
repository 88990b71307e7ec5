"""Putting tasks and their options together as a long table, and saying what was left out."""

import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pymc_conjoint.io.columns import (
    NONE_RULE,
    factorize,
    in_formula,
    is_missing,
    label_of,
    require_column,
    unlabelled,
)

NO_ANSWER = "no answer"


class Removed(NamedTuple):
    """Rows of an export that no respondent gave, counted by kind, and how many tasks each has."""

    rows: Mapping[str, int]
    tasks_each: int
    is_row_a_person: bool = True


NOTHING_REMOVED = Removed({}, 0)


def respondent_ids(people: pd.DataFrame, column: str | None, source: str) -> pd.Series:
    """Return the ids of a table with one row a person: a column, or else the rows' numbers."""
    if column is None and "respondent" not in people:
        return pd.Series(np.arange(len(people)) + 1, name="respondent")
    ids = require_column(people, column or "respondent", source).reset_index(drop=True)
    if (bad := is_missing(ids) | ids.duplicated().to_numpy()).any():
        raise ValueError(
            f"Column {ids.name!r} of {source} must name each person once, but row "
            f"{bad.argmax() + 1} has {ids[bad].tolist()[0]!r}, which is missing or repeated. "
            "Correct it, or name another column as respondent=."
        )
    return ids


def task_ids(
    table: pd.DataFrame,
    tasks: Sequence[int | None],
    respondent: str | None,
    task: str | None,
    source: str,
) -> pd.DataFrame:
    """Return the ids of each of a row's ``tasks`` in turn, or of each row if those are [None]."""
    if tasks[0] is not None:
        if task is not None:
            raise ValueError("task= is for one row a task. Here the columns number the tasks.")
        people = respondent_ids(table, respondent, source).repeat(len(tasks))
        return (
            people.to_frame()
            .reset_index(drop=True)
            .assign(task=np.tile(np.array(tasks), len(table)))
        )
    task = task or ("task" if "task" in table else None)
    named = [require_column(table, name, source) for name in (respondent, task) if name]
    ids = pd.DataFrame({c.name: c.array for c in named}, index=range(len(table)))
    if not task:
        turn = (
            ids.groupby(respondent, dropna=False, observed=True).cumcount()
            if respondent
            else ids.index
        )
        ids["task"] = turn + 1
    if (bad := ids.duplicated() | ids.isna().any(axis=1)).any():
        raise ValueError(
            f"The ids of row {bad.argmax() + 1} of {source} ({describe(ids, bad.argmax())}) are "
            "missing or repeated. If task numbers restart for each person, give respondent=."
        )
    return ids


def describe(tasks: pd.DataFrame, index: int) -> str:
    """Name a task for a message, from a table of ids."""
    return ", ".join(f"{name} {label_of(column.iloc[index])}" for name, column in tasks.items())


def answer_labels(
    answers: pd.Series, names: Sequence[str], picks: Sequence[str], none: Any
) -> pd.Series:
    """Return answers as text: their value labels if those are ``names``, or else their codes.

    ``picks`` has the code that stands for each name.
    """
    labels, codes = as_text(answers), as_text(unlabelled(answers))
    declined = is_none(labels, none) | is_none(codes, none)
    labels, codes = (one.mask(declined, label_of(none)) for one in (labels, codes))
    if labels[~declined].dropna().isin(names).all():
        return labels
    wanted = {name.casefold(): pick for name, pick in zip(names, picks, strict=True)}
    for label, code in set(zip(labels.dropna(), codes.dropna(), strict=True)):
        if label != code and wanted.get(label.casefold(), code) != code:
            raise ValueError(
                f"The answer with the code {code} is labelled {label!r}, but that code picks "
                f"another of {list(names)}. Give the alternatives in the codes' order."
            )
    return codes


def as_text(column: pd.Series) -> pd.Series:
    """Return each value's label, or None where it is missing."""
    codes, values = factorize(column)
    return pd.Series(
        np.array([*(label_of(v).strip() for v in values), None], object)[codes], dtype=object
    )


def mark_choices(
    answers: pd.Series, offered: pd.Series, owner: np.ndarray, none: np.ndarray, ids: pd.DataFrame
) -> np.ndarray:
    """Return 1 for each chosen option, and refuse an answer that is none of its task's.

    Parameters
    ----------
    answers : Series
        Each task's answer, from `answer_labels`.
    offered, owner : Series, ndarray
        For each option, the answer that picks it, and its task.
    none : ndarray of bool
        Whether each task's answer means no purchase.
    ids : DataFrame
        Each task's ids.
    """
    codes, values = factorize(offered)
    labels = pd.Index([label_of(value) for value in values])
    chosen = labels.get_indexer(answers)[owner] == codes
    if (twice := chosen & none[owner]).any():
        raise ValueError(
            f"none= names the answer {labels[codes[twice][0]]!r}, but that option has a row of its "
            "own. Leave none= out here, and name that row when fitting: none={'alternative': ...}."
        )
    picks = np.bincount(owner, chosen, len(answers))
    if (stray := answers.notna().to_numpy() & ~none & (picks != 1)).any():
        task = int(stray.argmax())
        raise ValueError(
            f"The answer {answers.iloc[task]!r} ({describe(ids, task)}) does not pick one of that "
            f"task's options, {labels[codes[owner == task]].tolist()}; {stray.sum()} answers are "
            "like it. Say which answer means no purchase with none=, and blank missing ones."
        )
    return chosen.astype(int)


def is_none(answers: pd.Series, none: Any) -> np.ndarray:
    """Flag the answers that ``none=`` names."""
    return answers.isin([] if none is None else [label_of(none)]).to_numpy()


def implied_none(declined: np.ndarray) -> str | None:
    """Return the ``none=`` for a table in which the flagged tasks went to a none without a row."""
    return "implied" if declined.any() else None


def as_levels(column: pd.Series) -> pd.Categorical:
    """Return a column as levels in their natural order, even if they look like numbers."""
    codes, values = factorize(column)
    return pd.Categorical.from_codes(codes, [label_of(value) for value in values])


def kept_columns(
    table: pd.DataFrame, keep: Sequence[str] | None, unwanted: Sequence[str], source: str
) -> pd.DataFrame:
    """Return the columns in ``keep``, or by default all but the ``unwanted``."""
    if keep is None:
        return table.drop(columns=table.columns.intersection(unwanted))
    names = [keep] if isinstance(keep, str) else keep
    return table[[require_column(table, name, source).name for name in names]]


def other_columns(table: pd.DataFrame, used: Iterable[str], ids: pd.DataFrame) -> pd.DataFrame:
    """Return the columns that are neither ``used`` nor ids, repeated for each of a row's tasks."""
    others = table.drop(columns=table.columns.intersection([*used, *ids]))
    return others.iloc[np.arange(len(table)).repeat(len(ids) // len(table))]


def check_names(names: Iterable[str]) -> None:
    """Refuse a name that two of the result's columns would have."""
    if taken := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"The result needs the name {taken[0]!r} for itself. Rename yours.")


def long_table(
    ids: pd.DataFrame,
    options: Mapping[str, Any],
    attributes: Mapping[str, Any],
    owner: np.ndarray,
    about: pd.DataFrame,
    left_out: Mapping[str, np.ndarray],
    idle: Sequence[Any] = (),
    *,
    removed: Removed = NOTHING_REMOVED,
    none: Any = None,
) -> pd.DataFrame:
    """Return one row an option, and report the tasks that are left out.

    Parameters
    ----------
    ids : DataFrame
        For each task, its respondent if it has one, and then its own id.
    options, attributes : dict
        Columns with a value for each option: the answers and ids, and what describes it.
    owner : ndarray
        Each option's task.
    about : DataFrame
        For each task, its other columns. One whose name is taken gets the suffix ``_respondent``.
    left_out : dict
        For each reason, flags for the tasks that it applies to.
    idle : list
        Respondents who have no tasks at all.
    removed : Removed
        The responses that were taken out before ``ids`` were made.
    none : optional
        The ``none=`` that a fit needs, if the file has a none option.
    """
    check_names([*ids, *options, *attributes])
    options = {**options, **attributes}
    dropped, report = _count_left_out(ids, left_out, idle, removed)
    rows = np.flatnonzero(~dropped[owner])
    about = about.rename(columns={name: f"{name}_respondent" for name in [*ids, *options]})
    parts = [ids.iloc[owner[rows]], pd.DataFrame(options).iloc[rows], about.iloc[owner[rows]]]
    table = pd.concat([part.reset_index(drop=True) for part in parts], axis=1)
    terms = " + ".join(map(in_formula, attributes))
    table.attrs = about.attrs | {"left_out": report, "terms": terms}
    if none is not None:
        table.attrs[NONE_RULE] = none
    return table


def _count_left_out(
    ids: pd.DataFrame, left_out: Mapping[str, np.ndarray], idle: Sequence[Any], removed: Removed
) -> tuple[np.ndarray, dict[str, Any]]:
    reasons = {kind: count * removed.tasks_each for kind, count in removed.rows.items()}
    all_tasks = len(ids) + sum(reasons.values())
    dropped = np.zeros(len(ids), dtype=bool)
    for reason, flags in left_out.items():
        if (fresh := flags & ~dropped).any():
            reasons[reason] = int(fresh.sum())
        dropped |= flags
    why = [f"{count} for {reason}" for reason, count in reasons.items()]
    if dropped.all():
        raise ValueError(f"No task can be used: {', '.join(why) or 'there are none'}.")

    has_people = ids.shape[1] > 1
    person = ids.iloc[:, 0]
    everyone = person.nunique() + len(idle) + removed.is_row_a_person * sum(removed.rows.values())
    gone = everyone - person[~dropped].nunique() if has_people else 0
    tasks = sum(reasons.values())
    if tasks or idle:
        people = f" and {gone} of {everyone} respondents" if has_people else ""
        why += [f"{len(idle)} respondents for having no tasks"] * bool(idle)
        message = f"Left out {tasks} of {all_tasks} tasks{people}: {', '.join(why)}."
        if dropped.any():
            message += f" The first is {describe(ids, int(dropped.argmax()))}."
        elif idle:
            message += f" The first is respondent {idle[0]}."
        warnings.warn(message, skip_file_prefixes=(str(Path(__file__).parent),))
    return dropped, {"respondents": gone, "tasks": tasks, "reasons": reasons}
