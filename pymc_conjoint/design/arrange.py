"""Sorting the rows of a long table into checked, padded tasks."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pymc_conjoint.design.limits import check_memory
from pymc_conjoint.design.misread import check_no_missing_codes
from pymc_conjoint.design.tasks import Keys, Missing, Tasks
from pymc_conjoint.families.base import Response, read_flags, refuse
from pymc_conjoint.io.columns import factorize, is_missing, label_of, require_column

_BYTES_A_CELL = 64


def arrange_tasks(
    table: pd.DataFrame,
    keys: Keys,
    family: Response,
    needed: Sequence[str],
    missing: Missing,
) -> Tasks:
    """Check the rows of ``table`` and arrange them; ``needed`` columns must have no gaps."""
    if missing not in ("error", "drop_tasks", "drop_respondents"):
        raise ValueError("missing= must be 'error', 'drop_tasks' or 'drop_respondents'.")
    if family.per_row and keys.none:
        raise ValueError("none= belongs to choices between options. Here, leave it out.")
    if family.follows_up and not isinstance(keys.none, Mapping):
        raise ValueError("Say who would not buy, as in none={'would_buy': 'No'}.")
    if keys.none == "implied" and not family.allows_implied_none:
        raise ValueError("none='implied' belongs to single choices. Give the none option a row.")
    rows = _Rows(table, keys, family)
    family.check(rows.response, rows.available != 0, rows.task, rows.describe)
    rows.check_repeats()
    if family.follows_up:
        rows.check_follow_up()
    reasons = rows.incomplete_tasks(needed, raise_error=missing == "error")
    if missing == "drop_respondents":
        owner = rows.person[rows.first]
        reasons[np.isin(owner, owner[reasons != ""]) & (reasons == "")] = "respondent dropped"
    keep = reasons == ""
    dropped = rows.ids[~keep].assign(reason=reasons[~keep]).reset_index(drop=True)
    counts = ", ".join(f"{n} for {why}" for why, n in dropped["reason"].value_counts().items())
    if not keep.any():
        raise ValueError(f"missing={missing!r} would drop every task: {counts}. Correct the data.")
    if not keep.all():
        gone = np.setdiff1d(rows.person, rows.person[keep[rows.task]]).size
        people = f" and {gone} whole respondents" if keys.respondent else ""
        warnings.warn(
            f"Dropped {len(dropped)} of {len(keep)} tasks{people}: {counts}. The first is "
            f"{dropped.head(1).to_dict('records')[0]}.",
            stacklevel=3,
        )
    return rows.pad(keep, dropped)


def _id_codes(table: pd.DataFrame, name: str) -> tuple[np.ndarray, list[Any]]:
    codes, values = factorize(require_column(table, name, "the data"))
    if (codes < 0).any():
        raise ValueError(
            f"Column {name!r} is missing in row {table.index[codes < 0].tolist()[0]!r}, so that "
            "row cannot be placed. Fill it in or remove the row."
        )
    # Saved coordinates must be all numbers or all text.
    numeric = isinstance(values, np.ndarray) or all(
        isinstance(value, int | float | np.number) for value in values
    )
    return codes, np.asarray(values).tolist() if numeric else [label_of(v) for v in values]


def _ranks(keys: np.ndarray) -> np.ndarray:
    """Return each key's place among the distinct ones. Hashing slows with size, so avoid it."""
    if keys.max() > 4 * len(keys):
        return pd.factorize(keys, sort=True)[0]
    return (np.cumsum(np.bincount(keys) > 0) - 1)[keys]


class _Rows:
    """What is known about each row of the table, in the table's own order."""

    def __init__(self, table: pd.DataFrame, keys: Keys, family: Response) -> None:
        self.table, self.keys, self.family = table, keys, family
        self.per_row = family.per_row
        self.person, self.people = np.zeros(len(table), dtype=int), [0]
        if keys.respondent:
            self.person, self.people = _id_codes(table, keys.respondent)
        number, labels = self._task_codes()
        self.task = _ranks(self.person * len(labels) + number)
        self.first = np.empty(self.task.max() + 1, dtype=int)
        self.first[self.task] = np.arange(len(table))
        self.ids = pd.DataFrame({"task": np.array(labels)[number[self.first]]})
        if keys.respondent:
            self.ids.insert(0, "respondent", np.array(self.people)[self.person[self.first]])
        else:
            self.person, self.people = self.task, labels
        self.response = np.zeros(len(table))
        if keys.response:
            answers = require_column(table, keys.response, "the data")
            self.response = family.read(answers)
            if family.per_row:
                check_no_missing_codes(answers, is_count=family.is_count)
        self.available = np.ones(len(table))
        if keys.available:
            self.available = read_flags(require_column(table, keys.available, "the data"))
        self.none = self._none_flags()
        self.adds_none = keys.none == "implied" or family.follows_up
        self.declined = np.zeros(len(table), dtype=bool)
        self.lacks_follow_up = np.zeros(len(table), dtype=bool)
        if family.follows_up and isinstance(keys.none, Mapping):
            self.declined, self.none = self.none & (self.response == 1), self.declined
            is_blank = np.any([is_missing(table[name]) for name in keys.none], axis=0)
            self.lacks_follow_up = is_blank & (self.response == 1)

    def _task_codes(self) -> tuple[np.ndarray, list[Any]]:
        size = 1 if self.keys.task is None and self.per_row else self.keys.task
        if isinstance(size, str):
            return _id_codes(self.table, size)
        if not isinstance(size, int | np.integer) or size < 1:
            raise ValueError(
                "Pass task=, the name of the column that numbers the tasks, or the number of "
                f"consecutive rows in each task; got {size!r}."
            )
        position = np.arange(len(self.table))
        stray = self.person != self.person[position - position % size]
        if stray.any() or len(position) % size:
            row = stray.argmax() - 1 if stray.any() else -1
            who = f"respondent {self.people[self.person[row]]!r}"
            raise ValueError(
                f"task={size} takes consecutive rows {size} at a time, but the rows of "
                f"{who if self.keys.respondent else 'the data'} do not divide that way. Remove "
                "the unpaired row, or name a task column."
            )
        number = pd.Series(position).groupby(self.person).cumcount().to_numpy() // size
        return number, list(range(1, number.max() + 2))

    def _none_flags(self) -> np.ndarray:
        rule = self.keys.none
        if rule in (None, False, "implied"):
            return np.zeros(len(self.table), dtype=bool)
        if not isinstance(rule, Mapping) or not rule:
            raise ValueError(f"none= takes {{column: value}}, 'implied' or False, not {rule!r}.")
        flags = matches(self.table, rule, "the data")
        if not flags.any() and self.keys.response:
            raise ValueError(f"No row matches none={rule}. Check the column's values.")
        return flags

    def describe(self, row: int) -> str:
        ids = self.ids.iloc[[self.task[row]]].to_dict("records")[0]
        owner = f" of respondent {ids['respondent']!r}" if self.keys.respondent else ""
        if self.keys.task is None:
            return f"row {self.table.index[[row]].tolist()[0]!r}{owner}"
        return f"task {ids['task']!r}{owner}"

    def per_task(self, flags: np.ndarray) -> np.ndarray:
        """Count the flagged rows of each row's task."""
        return np.bincount(self.task, flags)[self.task]

    def check_repeats(self) -> None:
        if (several := self.per_task(self.none) > 1).any():
            raise ValueError(
                f"none={self.keys.none} matches several rows of "
                f"{self.describe(int(several.argmax()))}. It must pick out one option."
            )
        if name := self.keys.alternative:
            codes, labels = _id_codes(self.table, name)
            repeated = pd.Series(self.task * len(labels) + codes).duplicated().to_numpy()
            if repeated.any():
                row = int(repeated.argmax())
                raise ValueError(
                    f"Alternative {labels[codes[row]]!r} of column {name!r} is repeated in "
                    f"{self.describe(row)}. Remove the duplicate row or correct its ids."
                )

    def check_follow_up(self) -> None:
        """Refuse answers to "would you buy it?" that would be taken for something else."""
        bought = (self.response == 1) & ~self.declined & ~self.lacks_follow_up
        if self.lacks_follow_up.any() and not bought.any():
            raise ValueError(
                f"Every follow-up answer is {self.keys.none} or blank, and blank means that it was "
                "not asked. Fill in the answer of those who would buy."
            )
        for name in self.keys.none if isinstance(self.keys.none, Mapping) else ():
            codes, values = factorize(self.table[name])
            counts = np.bincount(codes[(self.response == 1) & (codes >= 0)], minlength=len(values))
            rare = np.isin(codes, np.argsort(-counts)[2:]) & (self.response == 1)
            fault = f"Column {name!r} has more than two answers, {list(map(label_of, values))}, as"
            refuse(rare, self.describe, fault, "Recode it to two, and blank where it is missing.")

    def incomplete_tasks(self, needed: Sequence[str], raise_error: bool) -> np.ndarray:
        """Return for each task why it cannot be used, or "" if it can."""
        offered, implied = self.available != 0, self.keys.none == "implied"
        gaps = {self.keys.available: np.isnan(self.available)}
        gaps[self.keys.response] = np.isnan(self.response) & offered
        gaps |= {name: is_missing(self.table[name]) & offered & ~self.none for name in needed}
        faults = [
            (flags, f"a missing value in column {name!r}", _GAP_ADVICE)
            for name, flags in gaps.items()
        ]
        lone = self.per_task(offered) + implied < 2
        if self.keys.response and not (self.per_row and (lone.all() or self.family.is_rated)):
            faults.append((lone, "fewer than two options", _LONE_ADVICE))
        if self.keys.response and not (self.per_row or implied):
            faults.append(
                (self.per_task(self.family.is_answer(self.response)) == 0, *self.family.unanswered)
            )
        reasons = np.full(len(self.first), "", dtype=object)
        for flags, reason, advice in (fault for fault in faults if fault[0].any()):
            if raise_error:
                others = np.unique(self.task[flags]).size - 1
                raise ValueError(
                    f"Found {reason} in {self.describe(int(flags.argmax()))}"
                    f"{f' and {others} other tasks' if others else ''}. {advice} To leave such "
                    "tasks out, pass missing='drop_tasks' or 'drop_respondents'."
                )
            reasons[self.task[flags & (reasons == "")[self.task]]] = reason
        return reasons

    def pad(self, keep: np.ndarray, dropped: pd.DataFrame) -> Tasks:
        rows = np.flatnonzero(keep[self.task])
        task = (np.cumsum(keep) - 1)[self.task[rows]]
        slot, alternatives = self._slots(rows, task)
        check_memory(
            _BYTES_A_CELL * float(keep.sum()) * len(alternatives),
            f"{keep.sum():,} tasks of up to {len(alternatives):,} options",
            "Do many rows share a task id by mistake?",
        )
        row = np.full((keep.sum(), len(alternatives) + self.adds_none), -1)
        row[task, slot] = rows
        available = (row >= 0) & (self.available[row] == 1)
        none = available & self.none[row]
        response = np.where(available, self.response[row], 0)
        if self.adds_none:
            available[:, -1] = none[:, -1] = True
            response[:, -1] = ~response.any(axis=1) | (
                self.per_task(self.declined)[self.first[keep]] > 0
            )
            # Without a follow-up the forced choice stands, among the profiles alone.
            available[:, -1] = self.per_task(self.lacks_follow_up)[self.first[keep]] == 0
            alternatives = [*map(label_of, alternatives), "none"]
        people, respondent_index = np.unique(self.person[self.first[keep]], return_inverse=True)
        return Tasks(
            row=row,
            available=available,
            none=none,
            response=response,
            respondent_index=respondent_index,
            respondents=[self.people[person] for person in people],
            alternatives=alternatives,
            ids=self.ids[keep].reset_index(drop=True),
            dropped=dropped,
        )

    def _slots(self, rows: np.ndarray, task: np.ndarray) -> tuple[np.ndarray, list[Any]]:
        width = int(np.bincount(task).max())
        order = rows
        if self.keys.alternative:
            order, labels = _id_codes(self.table.iloc[rows], self.keys.alternative)
            # A catalogue of products, few of them in any one task, would be mostly padding.
            if len(labels) <= max(2 * width, 12):
                return order, labels
        by_task, sizes, position = np.lexsort((order, task)), np.bincount(task), np.empty_like(task)
        position[by_task] = np.arange(len(task)) - (sizes.cumsum() - sizes)[task[by_task]]
        return position, list(range(width))


def matches(table: pd.DataFrame, rule: Mapping[str, Any], source: str) -> np.ndarray:
    """Flag the rows on which every column of ``rule`` has its value."""
    flags = np.ones(len(table), dtype=bool)
    for name, wanted in rule.items():
        if pd.api.types.is_list_like(wanted):
            raise ValueError(f"none= takes one value for {name!r}, not {wanted!r}.")
        codes, values = factorize(require_column(table, name, source))
        hits = [value == wanted or label_of(value) == label_of(wanted) for value in values]
        flags &= np.array([*hits, False])[codes]
    return flags


_GAP_ADVICE = (
    "If a level is named 'None' or 'NA', pandas read it as missing: read the file with "
    "pc.read_table, or with keep_default_na=False. If the row is a no-purchase option, tell a "
    "model so with none=. Otherwise fill the value in."
)
_LONE_ADVICE = "An unpaired profile says nothing about preferences: check task= and the rows."
