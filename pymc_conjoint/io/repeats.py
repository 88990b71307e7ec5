"""A task that a Qualtrics survey asks twice, to measure how reliable its answers are."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from pymc_conjoint.io.embedded import Fields, profile_cells


def check_repeated(repeated: Mapping[str, str]) -> None:
    """Refuse a ``repeated=`` of the wrong form."""
    if not isinstance(repeated, Mapping) or not set(repeated.values()) <= {"same", "swapped"}:
        raise ValueError("repeated= maps each question to 'same' or 'swapped'.")


def repeats_with_fields(
    table: pd.DataFrame,
    fields: Fields,
    repeat_of: int,
    questions: int,
    again: Mapping[str, np.ndarray],
    repeated: Mapping[str, str],
) -> list[int]:
    """Return the tasks whose fields only show the task ``repeat_of`` again.

    There are as many as the fields have tasks beyond the ``questions`` that are no repeats.
    ``again`` has the picks of each question in ``repeated``, with -1 for no answer.
    """
    tasks = sorted({task for task, _, _ in fields})
    if repeat_of not in tasks:
        raise ValueError(f"repeat_of= must be among the tasks {tasks}.")
    count = len(tasks) - questions
    if count <= 0:
        return []

    shown = dict(zip(tasks, _sorted_by_attribute(profile_cells(table, fields)), strict=True))
    original = shown.pop(repeat_of)
    copies = {}
    for task, cells in shown.items():
        has_both = _is_filled(original) & _is_filled(cells)
        is_same = (cells == original).all(axis=(1, 2))
        is_swapped = (cells[:, :0:-1] == original[:, 1:]).all(axis=(1, 2))
        if has_both.any() and (is_same | is_swapped)[has_both].all():
            copies[task] = {"same": is_same, "swapped": is_swapped, "known": has_both}
    if len(copies) < count:
        raise ValueError(
            f"The export has fields for {len(tasks)} tasks, but choice= has {questions} "
            f"questions besides those in repeated=, and {len(copies)} tasks show the profiles of "
            f"task {repeat_of} again. Check choice= and repeat_of=."
        )

    repeats = list(copies)[-count:]
    is_known = np.any([copies[task]["known"] for task in repeats], axis=0)
    for name, order in repeated.items():
        fits = np.any([copies[task][order] for task in repeats], axis=0)
        if (wrong := (again[name] >= 0) & is_known & ~fits).any():
            raise ValueError(
                f"repeated= says that {name!r} is {order!r}, but the fields of task {repeats[0]} "
                f"show the other order to {wrong.sum()} people. Correct repeated=."
            )
    return repeats


def _sorted_by_attribute(cells: np.ndarray) -> np.ndarray:
    """Return text with axes (task, person, profile, attribute), whatever the rows' order was."""
    text = np.where(pd.isna(cells), "", cells).astype(str)
    order = text[:, :, :1].argsort(axis=-1)
    return np.take_along_axis(text, order, axis=-1).swapaxes(0, 1)


def _is_filled(cells: np.ndarray) -> np.ndarray:
    return (cells != "").any(axis=2).all(axis=1)


def agreement(
    first: np.ndarray, again: Mapping[str, np.ndarray], repeated: Mapping[str, str], profiles: int
) -> np.ndarray:
    """Return 1 where a person picked the same profile again, 0 where not, and NaN if unknown.

    Picks count profiles from 1, with 0 for none and -1 for no answer.
    """
    second = np.full(len(first), -1)
    for name, picks in again.items():
        if ((picks >= 0) & (second >= 0)).any():
            raise ValueError(f"Some people answered both {name!r} and another of repeated=.")
        if repeated[name] == "swapped":
            picks = np.where(picks > 0, profiles + 1 - picks, picks)
        second = np.maximum(second, picks)
    return np.where((first < 0) | (second < 0), np.nan, first == second)
