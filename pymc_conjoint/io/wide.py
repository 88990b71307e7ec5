"""`from_wide`: a table with its options side by side, as a long one."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pymc_conjoint.io import fielding, long, patterns
from pymc_conjoint.io.columns import label_of, require_column
from pymc_conjoint.io.files import File
from pymc_conjoint.io.frames import Table
from pymc_conjoint.io.patterns import Found, Pattern
from pymc_conjoint.io.tables import table_or_file

_SOURCE = "the wide table"


def from_wide(
    data: Table | File,
    attributes: Sequence[str] | Mapping[str, Pattern],
    *,
    choice: Pattern | None = "choice",
    alternatives: Sequence[Any] | Mapping[Any, Any] | None = None,
    available: Pattern | None = None,
    respondent: str | None = None,
    task: str | None = None,
    none: Any = None,
) -> pd.DataFrame:
    """Reshape a table with one row a task, or one a respondent, to one row an option.

    Parameters
    ----------
    data : DataFrame or path
        The wide table. A path is read with `read_table`.
    attributes : list or dict
        Stems: ``"price"`` finds price1, price_1, price.bus or BUS_price and, with several tasks a
        row, price2_1 or price_2_1, where the task comes first. Or, for each name, a stem, a
        template such as ``"P{alt}"`` or ``"price_{task}_{alt}"``, or the columns in order.
        An alternative that has no column for an attribute gets a missing value.
    choice : str, list or None
        The column that says which option was chosen; with one row a respondent, a template such
        as ``"choice_{task}"`` or the columns in order. A template with ``{alt}``, as for ranks or
        ratings, is copied like an attribute.
    alternatives : list or dict, optional
        The alternatives as the columns' names spell them. Needed if ``choice`` numbers named
        alternatives: in order from 1, or as ``{answer: alternative}``.
    available : str or list, optional
        A stem or template for the 0/1 columns. An alternative without one is always available.
    respondent, task : str, optional
        Columns of ids. By default, tasks and people are numbered in the rows' order.
    none : optional
        The answer that means no purchase. Its task has no chosen row, and a fit gets a none option.

    Returns
    -------
    DataFrame
        ``task``, ``alternative``, ``choice``, ``available``, the attributes and all other columns.
        Tasks with no answer are left out, with a warning, and counted in ``attrs["left_out"]``.
    """
    table = table_or_file(data, "The wide table")
    attributes = [attributes] if isinstance(attributes, str) else attributes
    wanted = dict(attributes) if isinstance(attributes, Mapping) else {a: a for a in attributes}
    if taken := wanted.keys() & {"alternative", "choice", "available"}:
        raise ValueError(f"attributes= cannot use the name {taken.pop()!r}. Choose another.")
    names = list(wanted)
    wanted |= {} if available is None else {"available": available}
    has_tasks = _numbers_tasks(choice)
    if isinstance(choice, str) and "{alt" in choice:
        wanted, choice = {"choice": choice} | wanted, None
    if choice is None:
        _check_no_answers_named(alternatives, none)
    found, labels = _find_variables(table, wanted, alternatives, has_tasks)
    answered = {} if choice is None else patterns.by_task(table, choice, _SOURCE)
    tasks = patterns.task_numbers({"choice": answered} | found)
    if tasks != [None] and (None, None) in answered:
        raise ValueError("With several tasks a row, choice= needs {task}, or a column for each.")
    # With one answer a task, price1 and price2 could as well be those of two tasks.
    if answered and len(tasks) > 1 and all(t is None for name in names for t, _ in found[name]):
        raise ValueError("With several tasks a row, attributes need templates with {task}.")
    described = patterns.columns_of(*(found[name] for name in names))
    table, removed = fielding.without_non_answers(table, tasks, none, described, answered)
    ids = long.task_ids(table, tasks, respondent, task, _SOURCE)
    owner, place = np.divmod(np.arange(len(ids) * len(labels)), len(labels))
    is_numbered = all(re.fullmatch(r"0|[1-9]\d*", label) for label in labels)
    shown = pd.Categorical.from_codes(place, labels)
    options: dict[str, Any] = {"alternative": shown.astype(int) if is_numbered else shown}
    columns = {name: patterns.stack(table, own, tasks, labels) for name, own in found.items()}
    blank = np.zeros(len(ids), dtype=bool)
    none_rule = None
    if answered:
        answers = patterns.stack(table, answered, tasks)
        options["choice"], blank, declined = _chosen(answers, labels, alternatives, none, ids)
        none_rule = long.implied_none(declined)
    elif "choice" in columns:
        options["choice"] = columns.pop("choice")
        blank = np.bincount(owner, options["choice"].notna()) == 0
    if available is not None:
        flagged = {label for _, label in found["available"]}
        has_flag = np.array([bool(flagged & {label, None}) for label in labels])[place]
        options["available"] = (
            columns.pop("available").astype(object).where(has_flag, 1).infer_objects()
        )
    used = patterns.columns_of(*found.values(), answered)
    about = long.other_columns(table, used, ids)
    _refuse_near_misses(about.columns, used, wanted, labels)
    left_out = {long.NO_ANSWER: blank}
    return long.long_table(
        ids, options, columns, owner, about, left_out, removed=removed, none=none_rule
    )


def _numbers_tasks(choice: Pattern | None) -> bool:
    """Tell whether ``choice=`` names the answers to several tasks in each row."""
    return patterns.TASK in choice if isinstance(choice, str) else choice is not None


def _check_no_answers_named(alternatives: Any, none: Any) -> None:
    """Refuse the arguments that need a column which names the chosen option."""
    if none is not None:
        raise ValueError(
            "none= is one of the answers in choice=, when that names the chosen option."
        )
    if isinstance(alternatives, Mapping):
        raise ValueError(
            "The keys of alternatives= are the answers in choice=, when that names the chosen "
            "option. Here, give a list."
        )


def _chosen(
    answers: pd.Series, labels: list[str], alternatives: Any, none: Any, ids: pd.DataFrame
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each option's 0 or 1, and flag the tasks without an answer and those with none."""
    is_coded = isinstance(alternatives, Mapping)
    picks = list(map(label_of, alternatives if is_coded else range(1, len(labels) + 1)))
    answers = long.answer_labels(answers, labels, picks, none)
    declined = long.is_none(answers, none)
    products = answers[~declined]
    by_name = products.isin(labels).any() and not (is_coded and products.isin(picks).any())
    if not (by_name or alternatives is not None or declined.all()):
        raise ValueError(
            f"choice= holds none of the alternatives {labels}. If it numbers them, list them in "
            "that order as alternatives=."
        )
    owner, place = np.divmod(np.arange(len(ids) * len(labels)), len(labels))
    offered = pd.Categorical.from_codes(place, labels if by_name else picks)
    chosen = long.mark_choices(answers, pd.Series(offered), owner, declined, ids)
    return chosen, answers.isna().to_numpy(), declined


def _refuse_near_misses(
    left: pd.Index, used: set[str], wanted: Mapping[str, Pattern], labels: list[str]
) -> None:
    """Refuse a column that a pattern would take, but for its case or its punctuation."""

    def plain(name: Any) -> str:
        return re.sub(r"[-_. ]", "", str(name)).casefold()

    alternative = "|".join(re.escape(plain(label)) for label in labels)
    alternative = r"\d+" if "".join(labels).isdigit() else f"(?:{alternative})"
    shapes = {re.sub(r"\d+", "", name) for name in used}
    for pattern in (one for one in wanted.values() if isinstance(one, str)):
        forms = [pattern] if "{" in pattern else [pattern + "{alt}", "{alt}" + pattern]
        loose = re.escape("|".join(map(plain, forms))).replace(r"\|", "|")
        loose = re.sub(r"\\{alt\w*\\}", lambda _: alternative, loose).replace(r"\{task\}", r"\d+")
        for name in left:
            if re.fullmatch(loose, plain(name)) and re.sub(r"\d+", "", str(name)) not in shapes:
                raise ValueError(
                    f"Column {name!r} is spelled unlike the others that fit {pattern!r}. Spell it "
                    "like them or, if it is something else, rename it."
                )


def _find_variables(
    table: pd.DataFrame, wanted: Mapping[str, Pattern], alternatives: Any, has_tasks: bool
) -> tuple[dict[str, Found], list[str]]:
    """Return each variable's columns, and the alternatives."""
    listed = alternatives.values() if isinstance(alternatives, Mapping) else alternatives
    labels = [] if listed is None else list(map(label_of, listed))
    found: dict[str, Found] = {}
    # The longest first, so that "price" leaves price_ship_1 to "price_ship".
    for name in sorted(wanted, key=lambda name: -len(str(wanted[name]))):
        claimed = patterns.columns_of(*found.values())
        free = table.columns.difference(claimed, sort=False)
        found[name] = _find(table.iloc[:0], free, wanted[name], labels, has_tasks)
    found = {name: found[name] for name in wanted}
    shown = {name: [a for _, a in own if a is not None] for name, own in found.items()}
    everything = list(dict.fromkeys(label for own in shown.values() for label in own))
    if absent := [label for label in labels if label not in everything]:
        raise ValueError(f"No column belongs to the alternatives {absent}. Check alternatives=.")
    for name, own in shown.items():
        if not labels and name != "available" and own and set(own) != set(everything):
            raise ValueError(
                f"{name!r} has columns for {own}, but others have {everything}. If that is right, "
                "list the alternatives as alternatives=."
            )
    labels = labels or (
        sorted(everything, key=int) if "".join(everything).isdigit() else everything
    )
    if len(set(labels)) < max(len(labels), 2):
        raise ValueError(f"A task needs two or more different alternatives; found {labels}.")
    return found, labels


def _find(
    table: pd.DataFrame, free: pd.Index, pattern: Pattern, labels: list[str], has_tasks: bool
) -> Found:
    if not isinstance(pattern, str):
        columns = [str(require_column(table, name, _SOURCE).name) for name in pattern]
        labels = labels or [str(number + 1) for number in range(len(columns))]
        if len(labels) != len(columns):
            raise ValueError(f"{columns} must have one column for each of {labels}.")
        return {(None, label): name for label, name in zip(labels, columns, strict=True)}
    if "{" in pattern:
        found = patterns.match_template(table[free], pattern, labels)
    else:
        found = patterns.match_stem(table[free], pattern, labels, has_tasks)
    return patterns.required(found, pattern, table, _SOURCE)
