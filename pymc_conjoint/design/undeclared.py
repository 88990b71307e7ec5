"""Refusing results that a feature of the data, which the user did not declare, would make wrong."""

from collections.abc import Mapping

import numpy as np

from pymc_conjoint.design.prohibitions import empty_blocks
from pymc_conjoint.design.study import Study
from pymc_conjoint.design.variables import BASELINE, Variable
from pymc_conjoint.io.columns import NOT_SHOWN

_BLANK_LEVELS = ["0", "none", NOT_SHOWN]


def check_dummies_grouped(
    variables: dict[str, Variable],
    profiles: dict[str, np.ndarray],
    declared: list[dict[str, list[str]]],
    names: list[str],
) -> None:
    """Refuse to switch on a 0/1 column that others exclude: the profile could not exist."""
    dummies = {
        name: column.astype(int)
        for name, column in profiles.items()
        if not variables[name].levels and np.isin(column, (0, 1)).all()
    }
    for name in (name for name in names if name in dummies):
        rivals = [
            other
            for other, flags in dummies.items()
            if other != name
            and not any(rule.keys() == {name, other} for rule in declared)
            and not (dummies[name] & flags).any()
            and any(empty_blocks(dummies[name], flags, len(dummies)))
        ]
        if rivals:
            raise ValueError(
                f"The dummies {[name, *rivals]} exclude one another, so they are levels of one "
                f"attribute. Pass attributes={{'name': {[name, *rivals]}}} with the data. If they "
                "really are separate attributes, wrap each in C()."
            )


def _marks_an_option(column: np.ndarray, task: np.ndarray) -> bool:
    """Tell whether a column has a non-zero value that occurs exactly once in every task."""
    candidates = np.unique(column[task == 0])
    return any((np.bincount(task, column == v) == 1).all() for v in candidates[candidates != 0])


def blank_options(
    variables: Mapping[str, Variable], profiles: Mapping[str, np.ndarray], task: np.ndarray
) -> np.ndarray:
    """Flag the options whose attributes are all zero, or all not shown."""
    # An option's position, or its own dummy, does not make it any less blank.
    names = [name for name in variables if not _marks_an_option(profiles[name], task)]
    blank = np.ones(len(task), dtype=bool)
    for name in names or variables:
        variable = variables[name]
        if variable.levels:
            zeros = [*_BLANK_LEVELS, BASELINE] if variable.dummies else _BLANK_LEVELS
            blank &= np.isin([level.lower() for level in variable.levels], zeros)[profiles[name]]
        else:
            blank &= profiles[name] == 0
    # A balanced design also shows each price once a task, but not always on the same option.
    markers = [profiles[name][blank] for name in variables if name not in names]
    if any(len(np.unique(values)) > 1 for values in markers):
        return np.zeros_like(blank)
    return blank


def check_none_declared(study: Study) -> None:
    """Refuse a study in which every task has an all-zero option that was not declared."""
    is_implied = study.keys.none == "implied"
    if not (study.keys.none is None or is_implied) or study.per_row or not study.attributes:
        return
    if is_implied and (not study.asked or _chose_last_option(study)):
        return
    task = study.task_of_profile
    variables = {name: study.coding.variables[name] for name in study.attributes}
    if np.bincount(task, blank_options(variables, study.profiles, task)).all():
        unchosen = ", and nobody chose the none that none='implied' adds" if is_implied else ""
        raise ValueError(
            f"Every task has an option whose attributes are all zero{unchosen}. If it is the "
            "no-purchase option, fit again with none={column: value}; if it is an ordinary "
            "product, with none=False."
        )


def _chose_last_option(study: Study) -> bool:
    return bool((study.asked["observed"] == study.asked["option"].shape[1] - 1).any())
