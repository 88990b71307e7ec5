"""`read_qualtrics`: conjoint experiments whose profiles Qualtrics kept as embedded data."""

import re
from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa

from pymc_conjoint.io import fielding, long, patterns, repeats
from pymc_conjoint.io.cells import TextColumn, type_columns
from pymc_conjoint.io.columns import label_of, require_column, unlabelled
from pymc_conjoint.io.embedded import Fields, find_fields, read_profiles
from pymc_conjoint.io.files import File
from pymc_conjoint.io.frames import Table
from pymc_conjoint.io.tables import table_or_file

_SOURCE = "the export"
_IDS = (*fielding.RESPONSE_IDS, "V1")
# What Qualtrics itself records that identifies a person; V3 to V6 are the older names.
_IDENTIFYING = [
    *("IPAddress", "RecipientLastName", "RecipientFirstName", "RecipientEmail"),
    *("ExternalReference", "LocationLatitude", "LocationLongitude", "V3", "V4", "V5", "V6"),
]


def read_qualtrics(
    data: Table | File,
    choice: Sequence[str] | None = None,
    *,
    rating: Sequence[Sequence[str]] | None = None,
    alternatives: Sequence[Any] | None = None,
    none: Any = None,
    repeated: Mapping[str, Literal["same", "swapped"]] | None = None,
    repeat_of: int = 1,
    prefix: str | None = None,
    respondent: str | None = None,
    keep: Sequence[str] | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Read an export with fields such as F-1-1 and F-1-2-1 as a long table.

    Parameters
    ----------
    data : DataFrame or path
        With one, two or three header rows.
    choice : list of str, optional
        The question that holds each task's choice, in the tasks' order.
    rating : list of lists, optional
        For each task, the question that rates each profile.
    alternatives : list, optional
        The answer that picks each profile. Needed unless answers end in 1, 2 or in A, B.
    none : optional
        The answer that picks no profile. Its task has no chosen row, and a fit gets a none option.
    repeated : dict, optional
        The questions that ask a task again, and whether its profiles were the "same" or "swapped".
        A repeat gets no rows, even if the export has fields for it.
    repeat_of : int
        The task that they repeat.
    prefix : str, optional
        The fields' first part, such as "F", if the export holds several experiments.
    respondent : str, optional
        The column of ids. By default, the response id.
    keep : list of str, optional
        The other columns to keep. By default, all but Qualtrics' names, addresses and locations.
    **options
        Passed to `read_table`.

    Returns
    -------
    DataFrame
        ``respondent``, ``task``, ``alternative``, ``choice``, ``rating`` and the attributes, as
        levels, each with its display row in ``<name>_row``. With ``repeated``, ``agrees`` says
        whether a person chose the same profile twice. Previews, tests, spam, and tasks without an
        answer or without profiles are left out, with a warning, and counted in
        ``attrs["left_out"]``. Cells with -99 are missing, and counted in
        ``attrs["missing_codes"]``.
    """
    _check_arguments(choice, alternatives, none, repeated, repeat_of)
    choice = [choice] if isinstance(choice, str) else choice
    table, fields = _read_export(data, prefix, options)
    every_field = list(fields.values())
    respondent = respondent or next((name for name in _IDS if name in table), None)
    if respondent is None and "respondent" not in table:
        # People keep the numbers of their rows, whichever rows are left out.
        table = table.assign(respondent=np.arange(len(table)) + 1)
    asked = {*(choice or ()), *(repeated or ())}
    table, not_real = fielding.answers_only(table, none, set(every_field), asked)

    tasks = sorted({task for task, _, _ in fields})
    profiles = max(profile for _, profile, _ in fields)
    again = {
        name: _positions(require_column(table, name, _SOURCE), alternatives, none, profiles)
        for name in repeated or ()
    }
    if repeated and choice is not None:
        choice = [name for name in choice if name not in repeated]
        copies = repeats.repeats_with_fields(table, fields, repeat_of, len(choice), again, repeated)
        if rating is not None and len(rating) == len(tasks):
            rating = [own for task, own in zip(tasks, rating, strict=True) if task not in copies]
        tasks = [task for task in tasks if task not in copies]
        fields = {key: name for key, name in fields.items() if key[0] in tasks}

    questions = _questions(table, choice, rating, tasks, profiles)
    ids = long.task_ids(table, tasks, respondent, None, _SOURCE)
    ids.columns, person = ["respondent", "task"], np.arange(len(ids)) // len(tasks)
    owner, place = np.divmod(np.arange(len(ids) * profiles), profiles)
    levels, display_rows, incomplete = read_profiles(table, fields, ids)
    shown: dict[str, Any] = {"alternative": place + 1}
    answered = np.zeros(len(ids), dtype=bool)
    none_rule = None
    if choice is not None:
        answers = patterns.stack(table, questions["choice"], tasks)
        picks = _positions(answers, alternatives, none, profiles)
        shown["choice"], answered = 1 * (picks[owner] == place + 1), picks >= 0
        none_rule = long.implied_none(picks == 0)
    if rating is not None:
        places = [str(number + 1) for number in range(profiles)]
        shown["rating"] = patterns.stack(table, questions["rating"], tasks, places)
        answered |= np.bincount(owner, shown["rating"].notna()) > 0
        if choice is not None and (picks[answered] < 0).any():
            shown["choice"] = np.where(picks[owner] < 0, np.nan, shown["choice"])
    shown |= {f"{name}_row": rows[owner] for name, rows in display_rows.items()}
    if repeated:
        first = picks[tasks.index(repeat_of) :: len(tasks)]
        agrees = repeats.agreement(first, again, repeated, profiles)
        shown["agrees"] = agrees[person[owner]]
    used = [*every_field, *patterns.columns_of(*questions.values())]
    unwanted = [*used, *(repeated or ()), *_IDENTIFYING, respondent or "respondent"]
    about = long.kept_columns(table, keep, unwanted, _SOURCE).iloc[person]
    left_out = {long.NO_ANSWER: ~answered, "missing profiles": incomplete}
    removed = long.Removed(not_real, len(tasks))
    return long.long_table(
        ids, shown, levels, owner, about, left_out, removed=removed, none=none_rule
    )


def _check_arguments(
    choice: Sequence[str] | None,
    alternatives: Sequence[Any] | None,
    none: Any,
    repeated: Mapping[str, str] | None,
    repeat_of: int,
) -> None:
    about_choices = {"alternatives": alternatives, "none": none, "repeated": repeated}
    for name, value in about_choices.items():
        if value is not None and choice is None:
            raise ValueError(f"{name}= is about choices, so it needs choice=.")
    if repeated is not None:
        repeats.check_repeated(repeated)
    if not repeated and repeat_of != 1:
        raise ValueError("repeat_of= says which task repeated= asks again, so it needs repeated=.")


def _read_export(
    data: Table | File, prefix: str | None, options: dict[str, Any]
) -> tuple[pd.DataFrame, Fields]:
    """Return the rows below the header rows, and the experiment's fields."""
    # Header rows leave even a DataFrame's numbers as text, for decimal= to act on.
    is_for_text = not isinstance(data, str | PathLike) and options.keys() == {"decimal"}
    whole = table_or_file(data, "The export", **({} if is_for_text else options))
    fields = find_fields(whole, prefix)
    table = _below_headers(whole, list(fields.values()), options.get("decimal"))
    if is_for_text and table is whole:
        raise ValueError("decimal= applies to a file, or to text below header rows. Leave it out.")
    return table, fields


def _below_headers(table: pd.DataFrame, fields: list[str], decimal: str | None) -> pd.DataFrame:
    """Remove the rows of question texts and import ids, which made every column text."""
    # Both kinds of row repeat a field's own name, which R may have respelled.
    own_name = re.sub(r"\\?[-_.]", "[-_.]", re.escape(fields[0]))
    extra = sum(
        bool(re.search(f"{own_name}|ImportId", str(cell))) for cell in table[fields[0]].iloc[:2]
    )
    if not extra:
        return table
    if len(table) == extra:
        raise ValueError("The export has no responses below its header rows.")
    texts = {
        name: TextColumn(pa.array(column.iloc[extra:].astype("string"), pa.string()))
        for name, column in table.items()
    }
    # A level must be spelled alike in every field, so those stay text.
    levels = {name: texts.pop(name).text() for name in fields}
    typed = pd.DataFrame(type_columns(texts, decimal=decimal) | levels)
    typed.attrs = table.attrs
    return typed


def _questions(
    table: pd.DataFrame, choice: Any, rating: Any, tasks: list[int], profiles: int
) -> dict[str, patterns.Found]:
    if choice is None and rating is None:
        raise ValueError("Name the questions that hold the answers, as choice= or rating=.")
    found: dict[str, patterns.Found] = {}
    for name, given in {"choice": choice, "rating": rating}.items():
        if given is not None and len(given) != len(tasks):
            raise ValueError(f"The export has {len(tasks)} tasks, but {name}= has {len(given)}.")
    if choice is not None:
        found["choice"] = {(task, None): name for task, name in zip(tasks, choice, strict=True)}
    if rating is not None:
        if any(isinstance(own, str) or len(own) != profiles for own in rating):
            raise ValueError(f"rating= needs a list of {profiles} questions for each task.")
        pairs = zip(tasks, rating, strict=True)
        found["rating"] = {
            (task, str(p)): name for task, own in pairs for p, name in enumerate(own, 1)
        }
    names = pd.Index(
        [require_column(table, n, _SOURCE).name for own in found.values() for n in own.values()]
    )
    if names.has_duplicates:
        raise ValueError(f"The question {names[names.duplicated()][0]!r} is listed twice.")
    return found


def _positions(answers: pd.Series, alternatives: Any, none: Any, profiles: int) -> np.ndarray:
    """Return the profile that each answer picks, from 1; 0 for none and -1 for no answer."""
    if alternatives is not None and len(alternatives) != profiles:
        raise ValueError(f"alternatives= needs an answer for each of the {profiles} profiles.")
    if alternatives is None:
        labels = long.as_text(answers)
        declined = long.is_none(labels, none) | long.is_none(
            long.as_text(unlabelled(answers)), none
        )
        known = _places_in_text(labels[~declined].dropna().unique(), profiles)
    else:
        names = list(map(label_of, alternatives))
        labels = long.answer_labels(answers, names, names, none)
        declined, known = long.is_none(labels, none), {name: p for p, name in enumerate(names, 1)}
    if len(stray := labels[~declined & labels.notna() & ~labels.isin(known)]):
        raise ValueError(
            f"Cannot tell which of {profiles} profiles the answers {sorted(set(stray))[:5]} pick. "
            "List the answers in the profiles' order as alternatives=, or name one as none=."
        )
    return labels.map(known).fillna(-1).mask(declined, 0).to_numpy(int)


def _places_in_text(answers: Sequence[str], profiles: int) -> dict[str, int]:
    """Read answers that are alike but for a last number or letter, as in "Candidate B"."""
    ends = {a: end for a in answers if (end := re.fullmatch(r"(|.*\s)(\d+|[A-Z])", a, re.DOTALL))}
    if len({(end[1], end[2].isdigit()) for end in ends.values()}) > 1:
        return {}
    places = {
        a: int(end[2]) if end[2].isdigit() else ord(end[2]) - ord("A") + 1
        for a, end in ends.items()
    }
    return {answer: place for answer, place in places.items() if 1 <= place <= profiles}
