"""Attributes that some profiles lack: in a partial profile, or because they do not apply."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from pymc_conjoint.design.showings import FALSE_ALARM, first_tasks, log_chance_of_missing
from pymc_conjoint.design.steps import Steps, steps_of
from pymc_conjoint.design.study import Study
from pymc_conjoint.io.columns import NOT_SHOWN


@dataclass(frozen=True)
class Condition:
    """Where an alternative-specific attribute does not apply.

    Attributes
    ----------
    absent : int or float
        What such a profile has instead: the position of "not shown", or the number 0.
    excluded : dict
        For other attributes, the values, as in `Study.profiles`, that each rule this one out.
    """

    absent: float
    excluded: dict[str, np.ndarray]

    def applies(self, profiles: Mapping[str, np.ndarray]) -> np.ndarray:
        """Flag the profiles that have the attribute."""
        ruled_out = [np.isin(profiles[name], values) for name, values in self.excluded.items()]
        return ~np.any(ruled_out, axis=0)


def not_shown_position(study: Study, name: str) -> int | None:
    """Return where "not shown" is among an attribute's levels, if it is."""
    levels = study.coding.variables[name].levels
    return levels.index(NOT_SHOWN) if NOT_SHOWN in levels else None


def condition_of(study: Study, name: str) -> Condition | None:
    """Find the levels of other attributes with which the design never has this one."""
    absent = _absent_value(study, name)
    if absent is None:
        return None
    is_absent = study.profiles[name] == absent
    explained = np.zeros(len(is_absent), dtype=bool)
    excluded = {}
    for other in study.attributes:
        values = [] if other == name else _excluding_values(study, other, is_absent)
        lacking = np.isin(study.profiles[other], values)
        if (lacking & ~explained).any() and _is_beyond_chance(study, is_absent, lacking):
            excluded[other] = np.array(values)
            explained |= lacking
    # A zero that also occurs where the attribute applies is a value like any other.
    is_value = not study.coding.variables[name].levels and (is_absent != explained).any()
    return Condition(absent, excluded) if excluded and not is_value else None


def conditions_of(study: Study) -> dict[str, Condition]:
    """Return the condition of each alternative-specific attribute."""
    found = {name: condition_of(study, name) for name in study.attributes}
    return {name: condition for name, condition in found.items() if condition is not None}


def real_values(study: Study, name: str) -> np.ndarray:
    """Return an attribute's value in each profile that has it."""
    column = study.profiles[name]
    if (position := not_shown_position(study, name)) is not None:
        return column[column != position]
    condition = condition_of(study, name) if name in study.attributes else None
    return column if condition is None else column[column != condition.absent]


def real_steps(study: Study, name: str) -> Steps:
    """Return an attribute's steps, without the one that stands for its absence.

    Their ``shown`` covers only the profiles that have the attribute.
    """
    steps = steps_of(study.coding.variables[name], real_values(study, name))
    position = not_shown_position(study, name)
    if position is None:
        return steps
    values = np.delete(steps.values, position)
    labels = [steps.labels[level] for level in values]
    shown = np.searchsorted(values, steps.shown)
    return replace(steps, labels=labels, values=values, edges=values[:-1], shown=shown)


def _absent_value(study: Study, name: str) -> float | None:
    """Return what would mark an attribute's absence, if any profile has it."""
    if study.coding.variables[name].levels:
        return not_shown_position(study, name)
    column = study.profiles[name]
    others = column[column != 0]
    # With one other value, zero is the "no" of a feature.
    return 0.0 if 0 < len(others) < len(column) and np.ptp(others) > 0 else None


def _excluding_values(study: Study, name: str, is_absent: np.ndarray) -> list[float]:
    """List the values of the attribute ``name`` that only profiles flagged ``is_absent`` have."""
    steps = steps_of(study.coding.variables[name], study.profiles[name])
    if steps.ranges is not None:
        return []
    is_real = np.array(steps.labels) != NOT_SHOWN
    is_met = np.bincount(steps.shown[~is_absent], minlength=len(is_real)) > 0
    # Partial profiles may never show two attributes together, and neither then rules out the other.
    if not (is_met & is_real).any():
        return []
    return steps.values[~is_met & is_real].tolist()


def _is_beyond_chance(study: Study, is_absent: np.ndarray, lacking: np.ndarray) -> bool:
    """Tell whether chance could not leave an attribute out of all the profiles ``lacking``."""
    columns = [study.profiles[name] for name in study.attributes]
    counted = first_tasks(columns, study.task_of_profile, study.respondent_index)
    present = (counted & ~is_absent).sum()
    log_chance = log_chance_of_missing(counted.sum(), present, (counted & lacking).sum())
    return bool(log_chance < math.log(FALSE_ALARM / len(columns) ** 2))
