"""The profiles that marginal means and AMCEs average over: those shown, or a target's."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from pymc_conjoint.design.groups import By, bins_by_column, group_dim
from pymc_conjoint.design.prohibitions import Constraints
from pymc_conjoint.design.steps import Steps, chosen_attributes, read_values
from pymc_conjoint.design.study import Study
from pymc_conjoint.estimands.levels import tested_steps
from pymc_conjoint.io.frames import as_pandas

type Profiles = pd.DataFrame | Mapping[str, Mapping[Any, float]] | None

#: A target distribution is represented by at least this many profiles.
_TARGET_PROFILES = 20_000
_REDRAWS = 200


@dataclass(frozen=True)
class Survey:
    """Tasks, with their attributes' steps, and the strata that ``by=`` makes of their profiles.

    Attributes
    ----------
    study : Study
    constraints : Constraints
    steps : dict
    names : list of str
        The attributes to report.
    stratum : ndarray, (profile,)
    coords : dict
        The labels of the dims that ``stratum`` runs over.
    by_people : dict
        The part of ``by=`` that describes respondents.
    """

    study: Study
    constraints: Constraints
    steps: dict[str, Steps]
    names: list[str]
    stratum: np.ndarray
    coords: dict[str, list[Any]]
    by_people: dict[str, Any]

    @classmethod
    def of(
        cls, study: Study, attributes: str | Sequence[str] | None, by: By, profiles: Profiles
    ) -> Self:
        """Read the arguments that say what to report, and over which profiles."""
        steps, bins = tested_steps(study), bins_by_column(by)
        constraints = Constraints.find(
            steps, study.task_of_profile, study.respondent_index, study.prohibited
        )
        if profiles is not None:
            study = _redrawn(study, constraints, profiles)
            steps = {n: replace(s, shown=s.locate(study.profiles[n])) for n, s in steps.items()}
        stratum, coords = np.zeros(study.task_size.sum(), dtype=int), {}
        given = [name for name in bins if name in steps]
        for name in given:
            _check_condition(study, name, bins.pop(name))
            stratum = stratum * len(steps[name].labels) + steps[name].shown
            coords[group_dim(name)] = steps[name].ranges or steps[name].labels
        names = chosen_attributes([name for name in steps if name not in given], attributes)
        return cls(study, constraints, steps, names, stratum, coords, bins)

    @property
    def strata(self) -> int:
        """The number of strata."""
        return math.prod(map(len, self.coords.values()))

    def allowed(self, name: str) -> np.ndarray:
        """Flag the levels of an attribute that each profile may take."""
        return self.constraints.allowed(name, {n: s.shown for n, s in self.steps.items()})


def _check_condition(study: Study, name: str, bins: Any) -> None:
    if bins is not None:
        raise ValueError(f"The attribute {name!r} is split at its own levels, and takes no bins.")
    used = (study.coding.names(personal=False, columns=[column]) for column in study.coding.coefs)
    if not any(name in names and len(names) > 1 for names in used):
        warnings.warn(
            f"The model has no interaction with {name!r}, so by={name!r} cannot show whether "
            f"other attributes matter differently across its levels. Add one, as in 'a * {name}'.",
            stacklevel=4,
        )


def _redrawn(study: Study, constraints: Constraints, target: Any) -> Study:
    """Repeat each task, and give its profiles attributes drawn from the target."""
    copies = -(-_TARGET_PROFILES // study.task_size.sum())
    task = np.repeat(np.arange(len(study.task_size)), copies)
    source = _rows_of(study.task_size, task)
    profiles = {name: column[source] for name, column in study.profiles.items()}
    tables, rng = _target_tables(study, target), np.random.default_rng(0)
    _draw_allowed(study, constraints, profiles, tables, rng)
    options = study.task_size + study.has_none
    return replace(
        study,
        profiles=profiles,
        columns={name: values[_rows_of(options, task)] for name, values in study.columns.items()},
        task_size=study.task_size[task],
        has_none=study.has_none[task],
        respondent_index=study.respondent_index[task],
    )


def _rows_of(sizes: np.ndarray, task: np.ndarray) -> np.ndarray:
    """Return the rows of some tasks, given how many each one has."""
    size = sizes[task]
    shift = (np.cumsum(sizes) - sizes)[task] - (np.cumsum(size) - size)
    return np.arange(size.sum()) + np.repeat(shift, size)


def _draw_allowed(
    study: Study,
    constraints: Constraints,
    profiles: dict[str, np.ndarray],
    tables: list[tuple[dict[str, np.ndarray], np.ndarray]],
    rng: np.random.Generator,
) -> None:
    """Fill ``profiles`` from the target, and draw again wherever the design forbids the result."""
    unset = set(study.attributes).difference(*(values for values, _ in tables))
    pending = np.arange(len(profiles[study.attributes[0]]))
    for attempt in range(2 * _REDRAWS):
        if attempt == _REDRAWS:
            warnings.warn(
                f"The design prohibits {len(pending) / len(profiles[study.attributes[0]]):.0%} of "
                "profiles=, so the result is for the rest of that distribution.",
                stacklevel=5,
            )
        # At first only the attributes that the target leaves open give way.
        for values, weight in tables if attempt == 0 or attempt >= _REDRAWS else []:
            # Systematic sampling gives each row its share almost exactly.
            points = (rng.permutation(len(pending)) + rng.random()) / len(pending)
            rows = np.searchsorted(np.cumsum(weight)[:-1] / weight.sum(), points, side="right")
            for name, column in values.items():
                profiles[name][pending] = column[rows]
        levels = {n: steps.locate(profiles[n][pending]) for n, steps in constraints.steps.items()}
        pending = pending[constraints.violations(levels)]
        if not pending.size:
            return
        donors = rng.integers(study.task_size.sum(), size=len(pending))
        for name in unset:
            profiles[name][pending] = study.profiles[name][donors]
    raise ValueError(
        "Nearly all of profiles= is prohibited by the design: "
        f"{constraints.labelled(constraints.rules)}. Give weight to profiles that it allows."
    )


def _target_tables(study: Study, target: Any) -> list[tuple[dict[str, np.ndarray], np.ndarray]]:
    """Return independent tables of attribute values, each with its rows' weights."""
    variables = study.coding.variables
    if isinstance(target := as_pandas(target), pd.DataFrame):
        names = [n for n in study.attributes if {n, *variables[n].dummies} & set(target)]
        weighted = "weight" in target and "weight" not in variables
        used = {"weight", *names, *(dummy for name in names for dummy in variables[name].dummies)}
        if names and (ignored := [column for column in target if column not in used]):
            raise ValueError(
                f"profiles= has {ignored}, which are neither attributes nor 'weight'. Correct the "
                f"spelling against {study.attributes}, or remove them."
            )
        weight = target["weight"] if weighted else np.ones(len(target))
        tables = [({name: variables[name].read(target, "profiles=") for name in names}, weight)]
    else:
        names = list(target)
        tables = [
            (
                {name: read_values(variables[name], list(dict(shares)), "profiles=")},
                list(dict(shares).values()),
            )
            for name, shares in target.items()
            if name in study.attributes
        ]
    if not names or not set(names) <= set(study.attributes):
        raise ValueError(f"profiles= must describe some of {study.attributes}; got {list(target)}.")
    checked = [(values, np.asarray(weight, dtype=float)) for values, weight in tables]
    if not all(0 < weight.sum() < np.inf and (weight >= 0).all() for _, weight in checked):
        raise ValueError("The weights in profiles= cannot be negative, missing or all zero.")
    return checked
