"""`read_sawtooth`: choice-based conjoint exports of Sawtooth Software."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd

from pymc_conjoint.io import cho, concepts, long, patterns
from pymc_conjoint.io.cells import whole_if_possible
from pymc_conjoint.io.columns import NOT_SHOWN, is_number, label_of, unlabelled
from pymc_conjoint.io.files import File, existing_file, read_text
from pymc_conjoint.io.frames import Table, level_lists
from pymc_conjoint.io.join import look_up
from pymc_conjoint.io.tables import tables_or_files

type Attributes = Sequence[str] | Mapping[str, Sequence[Any]] | None

_VERSION, _SOURCE = "sys_CBCVersion_", "the responses"
_ID = "sys_RespNum"
_SPELLINGS = {
    "^sys_": "sys_",
    f"^{_ID}$": _ID,
    f"^{_VERSION}": _VERSION,
    r"_random(?=\d+(_none)?$)": "_Random",
    r"_fixed(?=\d+(_none)?$)": "_Fixed",
    r"(?<=\d)_none$": "_none",
}
_WOULD_BUY = {"1": "Yes", "2": "No"}


def read_sawtooth(
    design: Table | File,
    responses: Table | File | None = None,
    *,
    attributes: Attributes = None,
    exercise: str | None = None,
    kind: Literal["random", "fixed", "all"] = "random",
    respondent: str = _ID,
    keep: Sequence[str] | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Read a design with its responses, or a .cho file, as a long table.

    Parameters
    ----------
    design : DataFrame or path
        The exported design, or a .cho file, which holds the answers too.
    responses : DataFrame or path, optional
        One row a respondent.
    attributes : list or dict, optional
        The attributes' names in order or, for each name, the labels of its levels from code 1.
    exercise : str, optional
        The exercise's name, if the responses hold several.
    kind : {"random", "fixed", "all"}
        Fixed tasks are holdouts: fit the random ones, and pass the fixed ones to `validate`. In
        a .cho file, they are the few tasks that showed everyone the same concepts.
    respondent : str
        The responses' column of ids.
    keep : list of str, optional
        The responses' other columns to keep. By default, all but Sawtooth's own ``sys_`` columns.
    **options
        Passed to `read_table`.

    Returns
    -------
    DataFrame
        ``respondent``, ``task``, ``alternative``, ``choice`` and the attributes, as levels. If
        none was chosen, no row is, and a fit gets a none option. A concept whose codes are all zero
        is that none. Dual response adds ``would_buy``, which is blank where it was not asked.
        Unanswered tasks are left out, with a warning, and counted in ``attrs["left_out"]``.
    """
    attributes = level_lists(attributes)
    if kind not in ("random", "fixed", "all"):
        raise ValueError(f"kind= must be 'random', 'fixed' or 'all', not {kind!r}.")
    if responses is None:
        if not str(design).lower().endswith(".cho"):
            raise ValueError("Give a design with its responses, or a .cho file.")
        idle = [name for name in options if name != "encoding"]
        idle += ["exercise"] * (exercise is not None) + ["respondent"] * (respondent != _ID)
        if idle:
            raise ValueError(f"{idle[0]}= does not apply to a .cho file. Leave it out.")
        path = existing_file(design)
        records = cho.parse_cho(read_text(path, options.get("encoding", "utf-8")), path.name)
        return _from_records(records, attributes, kind, keep)
    design, table = tables_or_files({"The design": design, "The responses": responses}, **options)
    if not any(str(name).startswith(_VERSION) for name in table):
        table = table.rename(columns=_in_sawtooths_case)
        respondent = _in_sawtooths_case(respondent)
    return _from_tables(
        design, table, attributes, _exercise(table, exercise), kind, respondent, keep
    )


def _in_sawtooths_case(name: Any) -> Any:
    """Restore the capitals in Sawtooth's own column names, which Stata, for one, removes."""
    if not isinstance(name, str):
        return name
    for pattern, spelling in _SPELLINGS.items():
        name = re.sub(pattern, spelling, name, flags=re.IGNORECASE)
    return name


def _from_tables(
    design: pd.DataFrame,
    table: pd.DataFrame,
    attributes: Attributes,
    exercise: str,
    kind: str,
    respondent: str,
    keep: Sequence[str] | None,
) -> pd.DataFrame:
    version, task, concept = _id_columns(design)
    asked = _task_columns(table, exercise, kind)
    numbers = [number for number, _ in asked]
    ids = long.task_ids(table, numbers, respondent, None, _SOURCE)
    ids.columns = ["respondent", "task"]
    row, turn = np.divmod(np.arange(len(ids)), len(asked))
    holdout = np.array(["_Fixed" in name.removeprefix(exercise) for name in asked.values()])[turn]
    own_number = np.array([int(re.findall(r"\d+", name)[-1]) for name in asked.values()])[turn]
    seen = table[_VERSION + exercise].iloc[row].reset_index(drop=True)
    keys = pd.DataFrame({version: seen.mask(holdout, 0), task: own_number})
    answers = long.as_text(unlabelled(patterns.stack(table, asked, numbers)))
    left_out = {long.NO_ANSWER: answers.isna().to_numpy()}
    rows, owner = look_up(design, keys, ~left_out[long.NO_ANSWER], concept, ids)
    follow_up = {key: name + "_none" for key, name in asked.items() if name + "_none" in table}
    is_dual = any(re.fullmatch(rf"{re.escape(exercise)}_Random\d+_none", str(n)) for n in table)
    is_dual = is_dual or bool(follow_up)
    last = (np.bincount(owner, minlength=len(ids)) + 1).astype(str)
    declined = (answers.to_numpy() == last) & (not is_dual)
    concepts.check_no_lost_rows(design, version, task, rows, declined[owner])
    offered = design[concept].iloc[rows].reset_index(drop=True)
    shown = {
        "alternative": offered.array,
        "choice": long.mark_choices(answers, offered, owner, declined, ids),
    }
    if is_dual:
        shown["would_buy"] = _would_buy(patterns.stack(table, follow_up, numbers), ids)[owner]
    codes = design.drop(columns=[version, task, concept])
    levels = _levels(codes.rename(columns=lambda n: re.sub(r"(?i)^Att \d+ - ", "", n)), attributes)
    levels = {name: column[rows] for name, column in levels.items()}
    shown |= {"version": seen.to_numpy()[owner], "holdout": holdout[owner]}
    is_blank = _is_blank(codes)[rows]
    shown, levels, owner, none = concepts.settle_none(shown, levels, owner, is_blank, declined)
    own = re.compile(rf"sys_|{re.escape(exercise)}_(Random|Fixed)\d")
    about = long.kept_columns(
        table, keep, [n for n in table if n == respondent or own.match(n)], _SOURCE
    )
    return long.long_table(ids, shown, levels, owner, about.iloc[row], left_out, none=none)


def _id_columns(design: pd.DataFrame) -> list[str]:
    """Return the design's columns of versions, tasks and concepts."""
    found = [
        next((name for name in design if str(name).lower().startswith(word)), None)
        for word in ("version", "task", "concept")
    ]
    if None in found:
        raise ValueError(
            f"A Sawtooth design has the columns Version, Task and Concept; this has "
            f"{list(design.columns[:6])}. Give the design first, or use join_design."
        )
    for name in found:
        cells = design[name]
        if (stray := pd.to_numeric(long.as_text(cells), errors="coerce").isna()).any():
            raise ValueError(
                f"Row {stray.argmax() + 1} of the design has {cells.iloc[stray.argmax()]!s} for "
                f"{name!r}, where a number belongs. Correct it, or use join_design."
            )
    return list(map(str, found))


def _exercise(table: pd.DataFrame, exercise: str | None) -> str:
    found = [str(n).removeprefix(_VERSION) for n in table if str(n).startswith(_VERSION)]
    if exercise in found or (exercise is None and len(found) == 1):
        return exercise or found[0]
    raise ValueError(
        f"The responses have a column {_VERSION}NAME for the exercises {found}. Name one of them "
        "as exercise= or, if there are none, export the responses with their system columns."
    )


def _task_columns(table: pd.DataFrame, exercise: str, kind: str) -> patterns.Found:
    """Return the columns of answers by task; fixed tasks are numbered after the random ones."""
    random, fixed = (
        sorted(
            (t or 0, name)
            for (t, _), name in patterns.match_template(table, f"{exercise}_{word}{{task}}").items()
        )
        for word in ("Random", "Fixed")
    )
    fixed = [(number + max(random, default=(0,))[0], name) for number, name in fixed]
    asked = {"random": random, "fixed": fixed, "all": random + fixed}[kind]
    if not asked:
        raise ValueError(
            f"The responses have no {kind} tasks: no column is named like {exercise}_Random1 or "
            f"{exercise}_Fixed1, with the position of the chosen concept."
        )
    return {(number, None): name for number, name in asked}


def _would_buy(answers: pd.Series, ids: pd.DataFrame) -> pd.Categorical:
    codes = long.as_text(unlabelled(answers))
    if (stray := codes.notna() & ~codes.isin(_WOULD_BUY)).any():
        raise ValueError(
            f"The follow-up has the answer {codes[stray].iloc[0]!r} "
            f"({long.describe(ids, stray.argmax())}). Recode it to 1, would buy, or 2, would not."
        )
    return pd.Categorical(codes.map(_WOULD_BUY), ["No", "Yes"])


def _is_blank(codes: pd.DataFrame) -> np.ndarray:
    """Flag the concepts that have no attribute at all."""
    return (codes.isna() | (codes == 0)).all(axis=1).to_numpy()


def _levels(codes: pd.DataFrame, attributes: Attributes) -> dict[str, Any]:
    """Turn codes into levels. A column with fractions, such as a summed price, stays numbers."""
    is_blank = _is_blank(codes)
    names = list(codes if attributes is None else attributes)
    if len(set(names)) != codes.shape[1]:
        raise ValueError(
            f"There are {codes.shape[1]} attributes, and {len(set(names))} names: {names}."
        )
    if set(names) & set(codes):
        # Names that the design has keep their columns, and the others take the rest in order.
        others = iter(name for name in names if name not in codes)
        names = [name if name in names else next(others) for name in codes]
    levels = {}
    for name, (_, column) in zip(names, codes.items(), strict=True):
        labels = attributes[name] if isinstance(attributes, Mapping) else None
        labels = None if labels is None else list(map(label_of, labels))
        if not is_number(column) or column[~is_blank].hasnans:
            raise ValueError(
                f"The design must have a level's code in every row of {name!r}. Remove the column "
                "if it is no attribute. For levels written as text, use join_design."
            )
        values = column.fillna(0).to_numpy(float)
        is_coded = (values >= 0).all() and (values % 1 == 0).all()
        if labels is not None and not (is_coded and values.max() <= len(labels)):
            raise ValueError(
                f"{name!r} has codes from {values.min():g} to {values.max():g}, but attributes= "
                f"lists {len(labels)} levels."
            )
        used = np.unique(values[values != 0])
        places = np.where(values == 0, len(used), np.searchsorted(used, values))
        places[is_blank] = -1
        known = [labels[int(code) - 1] if labels else label_of(code) for code in used]
        known += [NOT_SHOWN] * bool((values[~is_blank] == 0).any())
        levels[name] = pd.Categorical.from_codes(places, known) if is_coded else values
    return levels


def _from_records(
    records: cho.Records, attributes: Attributes, kind: str, keep: Sequence[str] | None
) -> pd.DataFrame:
    extras, count, none_option = records.layout
    columns = ["respondent", "task", "size", "answer", "seconds", "buys"]
    tasks = pd.DataFrame(records.tasks, columns=columns).astype({"size": int})
    ids = tasks[["respondent", "task"]]
    answer = tasks["answer"].to_numpy()
    owner = np.repeat(np.arange(len(tasks)), tasks["size"])
    position = pd.Series(owner).groupby(owner).cumcount().to_numpy() + 1
    shown = {"alternative": position, "choice": 1 * (answer[owner] == position)}
    if none_option == cho.DUAL_RESPONSE:
        shown["would_buy"] = _would_buy(tasks["buys"].replace(0, np.nan), ids)[owner]

    names = [f"attribute{number + 1}" for number in range(count)]
    codes = pd.DataFrame(records.concepts, columns=names, dtype=float)
    is_fixed = concepts.fixed_tasks(codes.to_numpy(), owner, ids)
    if kind == "fixed" and not is_fixed.any():
        raise ValueError(
            "The file has no fixed tasks, which show everyone the same concepts while most tasks "
            "differ. Read it whole, and pick holdouts by their task numbers."
        )
    shown["holdout"] = is_fixed[owner]
    levels = _levels(codes, attributes)
    declined = answer > tasks["size"].to_numpy()
    shown, levels, owner, none = concepts.settle_none(
        shown, levels, owner, _is_blank(codes), declined
    )

    about = pd.DataFrame(list(records.people.values()), index=list(records.people))
    about = about.set_axis([f"extra{number + 1}" for number in range(extras)], axis=1)
    about = about.loc[tasks["respondent"]].assign(seconds=tasks["seconds"].to_numpy())
    about = pd.DataFrame({name: whole_if_possible(c.to_numpy(float)) for name, c in about.items()})
    about = long.kept_columns(about, keep, [], "the .cho file")
    idle = sorted(records.people.keys() - set(tasks["respondent"]))
    left_out = {long.NO_ANSWER: answer == 0}
    if kind == "random":
        # The file does not mark them, so the user hears of what was inferred.
        left_out = {"being fixed tasks, which kind='fixed' reads": is_fixed} | left_out
    elif kind == "fixed":
        shown = {name: column[is_fixed[owner]] for name, column in shown.items()}
        levels = {name: column[is_fixed[owner]] for name, column in levels.items()}
        owner = (np.cumsum(is_fixed) - 1)[owner[is_fixed[owner]]]
        ids = ids[is_fixed]
        about = about[is_fixed]
        left_out = {long.NO_ANSWER: answer[is_fixed] == 0}
    return long.long_table(ids, shown, levels, owner, about, left_out, idle, none=none)
