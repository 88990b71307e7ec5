"""Profiles in Qualtrics' embedded data: fields such as F-1-1 and F-1-2-1."""

import re

import numpy as np
import pandas as pd

from pymc_conjoint.io import long
from pymc_conjoint.io.columns import NOT_SHOWN
from pymc_conjoint.io.spellings import check_spellings

_FIELD = re.compile(r"(.+?)[-_.](\d+)[-_.](\d+)(?:[-_.](\d+))?")

#: Columns by (task, profile, display row). Profile 0 is the attribute's name.
type Fields = dict[tuple[int, int, int], str]


def find_fields(table: pd.DataFrame, prefix: str | None) -> Fields:
    """Return the columns of the one experiment, or of that with ``prefix``."""
    found: dict[str, Fields] = {}
    for name in table:
        if match := _FIELD.fullmatch(str(name)):
            task, *rest = (int(part) for part in match.groups()[1:] if part)
            found.setdefault(match[1], {})[task, rest[0] if rest[1:] else 0, rest[-1]] = name
    whole = [key for key, own in found.items() if {0, 1} <= {profile for _, profile, _ in own}]
    if prefix in whole or (prefix is None and len(whole) == 1):
        return found[prefix or whole[0]]
    raise ValueError(
        f"The export has fields like F-1-1 and F-1-1-1 for the prefixes {whole}. Name one of them "
        "as prefix= or, if there are none, export the survey with its embedded data."
    )


def profile_cells(table: pd.DataFrame, fields: Fields) -> np.ndarray:
    """Return text with axes (person, task, profile, display row); profile 0 names the attribute."""
    tasks = sorted({task for task, _, _ in fields})
    profiles = max(profile for _, profile, _ in fields)
    rows = sorted({row for _, _, row in fields})
    shape = (len(table), len(tasks), profiles + 1, len(rows))
    cells: np.ndarray = np.full(shape, None, dtype=object)
    for (task, profile, row), name in fields.items():
        cells[:, tasks.index(task), profile, rows.index(row)] = long.as_text(table[name])
    return cells


def read_profiles(
    table: pd.DataFrame, fields: Fields, ids: pd.DataFrame
) -> tuple[dict[str, pd.Categorical], dict[str, np.ndarray], np.ndarray]:
    """Return each attribute's levels and display rows, and flag the tasks that lack some."""
    cells = profile_cells(table, fields)
    cells = cells.reshape(len(ids), *cells.shape[2:])
    profiles = cells.shape[1] - 1
    named = pd.notna(cells[:, 0])
    incomplete = ~named.any(axis=1) | (pd.notna(cells[:, 1:]) != named[:, None]).any(axis=(1, 2))
    levels, display_rows = {}, {}
    names = sorted(set(cells[~incomplete, 0][named[~incomplete]]))
    check_spellings("The list of attributes", names, "Correct one.")
    for name in names:
        here = cells[:, 0] == name
        if (twice := here.sum(axis=1) > 1).any():
            raise ValueError(f"{name!r} is shown twice in {long.describe(ids, twice.argmax())}.")
        values = cells[np.arange(len(ids)), 1:, here.argmax(axis=1)]
        shown = np.repeat(here.any(axis=1) & ~incomplete, profiles)
        levels[name] = long.as_levels(pd.Series(values.ravel()).where(shown))
        if (absent := ~shown & np.repeat(~incomplete, profiles)).any():
            levels[name] = levels[name].add_categories(NOT_SHOWN)
            levels[name][absent] = NOT_SHOWN
        display_rows[name] = np.where(here.any(axis=1), here.argmax(axis=1) + 1, 0)
    return levels, display_rows, incomplete
