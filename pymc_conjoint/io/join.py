"""`join_design`: a table of what was shown, and one of what was answered, as a long table."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pymc_conjoint.io import fielding, long, patterns
from pymc_conjoint.io.columns import label_of, require_column
from pymc_conjoint.io.files import File
from pymc_conjoint.io.frames import Table
from pymc_conjoint.io.patterns import Pattern
from pymc_conjoint.io.tables import table_or_file

_SOURCE = "the answers"


def join_design(
    design: Table | File,
    answers: Table | File,
    *,
    on: str | Sequence[str] | Mapping[str, Pattern],
    alternative: str,
    choice: Pattern = "choice",
    extra: Mapping[str, Pattern] | None = None,
    respondent: str | None = None,
    task: str | None = None,
    none: Any = None,
) -> pd.DataFrame:
    """Join a design, with one row an option, to answers with one row a person or a task.

    Parameters
    ----------
    design, answers : DataFrame or path
        What was shown, and what was answered. A path is read with `read_table`.
    on : dict or list
        For each column that identifies a task in the design, where the answers have it: a column,
        a template such as ``"task{task}"``, a column for each task, or ``"{task}"`` for the
        task's number. A list names columns that both tables have.
    alternative : str
        The design's column of the numbers or names that the answers use.
    choice : str or list
        The column of answers, a template such as ``"choice{task}"``, or a column for each task.
    extra : dict, optional
        Further questions about each task, such as ``{"would_buy": "buy{task}"}``.
    respondent, task, none
        As in `from_wide`.

    Returns
    -------
    DataFrame
        The ids, ``alternative``, ``choice`` and the other columns of both tables. Tasks with no
        answer are left out, with a warning, and counted in ``attrs["left_out"]``.
    """
    design, table = table_or_file(design, "The design"), table_or_file(answers, "The answers")
    on = on if isinstance(on, Mapping) else {n: n for n in ([on] if isinstance(on, str) else on)}
    numbered = [
        name
        for name, pattern in on.items()
        if isinstance(pattern, str) and pattern == patterns.TASK
    ]
    keyed = {n: patterns.by_task(table, p, _SOURCE) for n, p in on.items() if n not in numbered}
    asked = {
        n: patterns.by_task(table, p, _SOURCE)
        for n, p in {**(extra or {}), "choice": choice}.items()
    }
    tasks = patterns.task_numbers(keyed | asked)
    table, removed = fielding.without_non_answers(table, tasks, none, set(), asked["choice"])
    ids = long.task_ids(table, tasks, respondent, task, _SOURCE)
    keys = {name: patterns.stack(table, found, tasks) for name, found in keyed.items()}
    keys |= dict.fromkeys(numbered, ids.iloc[:, -1])
    columns = {name: patterns.stack(table, found, tasks) for name, found in asked.items()}
    offered = require_column(design, alternative, "the design")
    labels = list(map(label_of, offered.unique()))
    picked = long.answer_labels(columns.pop("choice"), labels, labels, none)
    rows, owner = look_up(design, pd.DataFrame(keys), picked.notna().to_numpy(), alternative, ids)
    shown = design.iloc[rows].reset_index(drop=True)
    declined = long.is_none(picked, none)
    chosen = long.mark_choices(picked, shown[alternative], owner, declined, ids)
    rest = shown.drop(columns=[name for name in shown if name == alternative or name in ids])
    long.check_names(["alternative", "choice", *rest, *(extra or ())])
    varies = (rest.groupby(owner).nunique(dropna=False) > 1).any()
    options = {"alternative": shown[alternative], "choice": chosen, **rest.loc[:, ~varies]}
    options |= {name: column.array.take(owner) for name, column in columns.items()}
    about = long.other_columns(table, patterns.columns_of(*keyed.values(), *asked.values()), ids)
    left_out = {long.NO_ANSWER: picked.isna().to_numpy()}
    attributes = {**rest.loc[:, varies]}
    none_rule = long.implied_none(declined)
    return long.long_table(
        ids, options, attributes, owner, about, left_out, removed=removed, none=none_rule
    )


def look_up(
    design: pd.DataFrame,
    keys: pd.DataFrame,
    wanted: np.ndarray,
    alternative: str,
    ids: pd.DataFrame,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the design's rows for the ``wanted`` tasks that ``keys`` name, and each one's task."""
    names = [*keys, alternative]
    known = pd.DataFrame(
        {n: long.as_levels(require_column(design, n, "the design")) for n in names}
    )
    if (bad := known.duplicated() | known.isna().any(axis=1)).any():
        raise ValueError(
            f"Row {bad.argmax() + 1} of the design ({long.describe(known, bad.argmax())}) is "
            f"incomplete or repeated. Do {list(keys)} identify a task?"
        )
    asked = pd.DataFrame(
        {
            name: long.as_levels(keys[name]).set_categories(known[name].cat.categories).codes
            for name in keys
        }
    )
    known = known.apply(lambda column: column.cat.codes)
    pairs = asked.assign(_task=asked.index)[wanted].merge(
        known.assign(_row=known.index), "left", list(keys)
    )
    if len(lost := pairs["_task"][pairs["_row"].isna()]):
        raise ValueError(
            f"The design has no task with {long.describe(keys, lost.iloc[0])}, which is that of "
            f"{long.describe(ids, lost.iloc[0])}; {len(lost)} tasks are like it. Is it the design "
            "that was fielded?"
        )
    pairs = pairs.sort_values(["_task", alternative])
    return pairs["_row"].to_numpy(int), pairs["_task"].to_numpy(int)
