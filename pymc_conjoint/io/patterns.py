"""Finding the columns of a wide table that hold one variable, and stacking them."""

import itertools
import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from pymc_conjoint.io.columns import require_column

#: A template such as ``"price_{task}_{alt}"``, a stem such as ``"price"``, or the columns in order.
type Pattern = str | Sequence[str]
#: A variable's columns by (task, alternative), with None for whichever it does not vary by.
type Found = dict[tuple[int | None, str | None], str]

TASK, ALTERNATIVE = "{task}", "{alt}"


def match_template(table: pd.DataFrame, template: str, alternatives: Sequence[str] = ()) -> Found:
    """Find the columns that fit a template, with any alternative or with one of those given."""
    known = "|".join(map(re.escape, alternatives)) or ".+?"
    expression = re.escape(template.replace("{alternative}", ALTERNATIVE))
    expression = expression.replace(re.escape(TASK), r"(?P<task>\d+)", 1)
    expression = expression.replace(re.escape(ALTERNATIVE), f"(?P<alt>{known})", 1)
    found: Found = {}
    for name in table:
        if match := re.fullmatch(expression, str(name)):
            parts = match.groupdict()
            key = (int(parts["task"]) if "task" in parts else None, parts.get("alt"))
            if found.setdefault(key, name) != name:
                raise ValueError(f"{found[key]!r} and {name!r} fit {template!r} alike. Rename one.")
    return found


def match_stem(
    table: pd.DataFrame, stem: str, alternatives: Sequence[str], has_tasks: bool
) -> Found:
    """Find columns such as price1, price_1, price.bus or BUS_price; with tasks, also price2_1."""
    marks = ("", "_", ".", "-", " ")
    for before, between in itertools.product(marks, marks[1:]) if has_tasks else ():
        if found := match_template(
            table, stem + before + TASK + between + ALTERNATIVE, alternatives
        ):
            return found
    for template in [
        *(stem + m + ALTERNATIVE for m in marks),
        *(ALTERNATIVE + m + stem for m in marks),
    ]:
        found = match_template(table, template, alternatives)
        numbered = {key: name for key, name in found.items() if str(key[1]).isdigit()}
        is_joined = template in (stem + ALTERNATIVE, ALTERNATIVE + stem)
        if not alternatives and (numbered or is_joined):
            found = numbered
        if found:
            return found
    return {}


def by_task(table: pd.DataFrame, pattern: Pattern, source: str) -> Found:
    """Find a variable that has a column for each task, or a single one."""
    if not isinstance(pattern, str):
        return {
            (i, None): str(require_column(table, n, source).name) for i, n in enumerate(pattern, 1)
        }
    if TASK not in pattern:
        return {(None, None): str(require_column(table, pattern, source).name)}
    return required(match_template(table, pattern), pattern, table, source)


def required(found: Found, pattern: str, table: pd.DataFrame, source: str) -> Found:
    """Refuse a pattern that found nothing."""
    if not found:
        raise ValueError(
            f"No column of {source} fits {pattern!r}. Check it against {list(table.columns[:60])}."
        )
    return found


def columns_of(*variables: Found) -> set[str]:
    """Return the columns that some variables were found in."""
    return {name for found in variables for name in found.values()}


def task_numbers(variables: Mapping[str, Found]) -> list[int | None]:
    """Return the tasks that the variables have columns for, which must agree."""
    own = {
        name: {task for task, _ in found if task is not None} for name, found in variables.items()
    }
    numbers = sorted(set().union(*own.values()))
    for name, tasks in own.items():
        if tasks and len(tasks) < len(numbers):
            raise ValueError(
                f"There is no column of {name!r} for the tasks {sorted(set(numbers) - tasks)}. "
                "Add them, or remove those tasks' other columns."
            )
    return [*numbers] or [None]


def stack(
    table: pd.DataFrame,
    found: Found,
    tasks: Sequence[int | None],
    alternatives: Sequence[str | None] = (None,),
) -> pd.Series:
    """Return a variable for each row, task and alternative in turn; NaN where it has no column."""
    names = [
        next(
            (found[key] for key in ((t, a), (t, None), (None, a), (None, None)) if key in found),
            None,
        )
        for t in tasks
        for a in alternatives
    ]
    # Empty columns have no type of their own to impose.
    used = [n for n in dict.fromkeys(names) if n is not None and table[n].notna().any()]
    columns = [table[name] for name in used] or [pd.Series([], dtype=float)]
    if all(isinstance(column.dtype, pd.CategoricalDtype) for column in columns):
        levels = list(dict.fromkeys(level for c in columns for level in c.cat.categories))
        columns = [column.cat.set_categories(levels) for column in columns]
    start = np.array([used.index(name) * len(table) if name in used else -1 for name in names])
    index = np.where(start < 0, -1, start + np.arange(len(table))[:, None]).ravel()
    values = pd.concat(columns, ignore_index=True).array.take(index, allow_fill=True)
    stacked = pd.Series(values, name=next(iter(used), None))
    stacked.attrs = table.attrs
    return stacked
