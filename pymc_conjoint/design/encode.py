"""Coding arranged tasks into X and Z, and into the study that a fit carries."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pymc_conjoint.design import checks
from pymc_conjoint.design.arguments import Arguments
from pymc_conjoint.design.matrix import identified_model, without_origin
from pymc_conjoint.design.misread import check_not_numbers
from pymc_conjoint.design.people import constant_columns, first_change, read_weights
from pymc_conjoint.design.prohibitions import Constraints, Prohibited, read_prohibited
from pymc_conjoint.design.steps import steps_of
from pymc_conjoint.design.study import Study
from pymc_conjoint.design.tasks import Keys, Tasks
from pymc_conjoint.design.terms import Structure, TermResolver
from pymc_conjoint.design.unsaved import name_digest
from pymc_conjoint.design.variables import Variable, join_dummies, learn_variable, written_numbers
from pymc_conjoint.design.weights import with_weight_covariates
from pymc_conjoint.families.base import Family
from pymc_conjoint.io.columns import is_missing, is_number, label_of


def encode(
    given: Arguments,
    shown: Tasks,
    asked: Tasks,
    family: Family,
    effects: bool,
    prohibited: Prohibited,
    spread: bool,
) -> tuple[Study, Structure, np.ndarray, np.ndarray]:
    """Return the study, the model's structure, X and the centred Z.

    ``shown`` are the tasks as people saw them, and ``asked`` the questions that X has a row for.
    """
    profiles, variables = read_profiles(given, shown)
    task = np.nonzero(shown.is_profile)[0]
    people = constant_columns(profiles, shown.respondent_index[task])
    _check_personal(given, shown, profiles, task)
    task_level = _task_level(given, profiles, task, people)
    personal = task_level & set(people)
    resolver = TermResolver(
        variables, profiles, personal, None if family.per_row else task_level, effects
    )
    coded = {name: variables[name].read(people, "the data") for name in variables.keys() & people}
    attributes = [n for n in variables if n not in (personal if family.per_row else task_level)]
    declared = read_prohibited(prohibited, variables, resolver.coded, attributes)

    def find_constraints() -> Constraints:
        steps = {name: steps_of(variables[name], resolver.coded[name]) for name in attributes}
        return Constraints.find(steps, task, shown.respondent_index, declared)

    position = np.zeros(len(given.table), dtype=int)
    position[shown.row[shown.is_profile]] = np.arange(len(profiles))
    order = (
        position[asked.row[asked.is_profile]] if asked.is_profile.sum() > len(task) else slice(None)
    )
    in_order = {name: column[order] for name, column in resolver.coded.items()}
    structure, x = identified_model(resolver, given, asked, in_order, coded, find_constraints)
    if family.ancillary == "cutpoints":
        structure, x = without_origin(structure, x, spread)
    coding = structure.coding
    z = coding.covariate_matrix(coded, len(people))
    checks.check_covariates(z, coding.covariates)

    weights = np.ones(len(people))
    if given.weights:
        unit = "respondent" if given.keys.respondent else "task"
        weights = read_weights(people[given.weights], shown.respondents, unit)
    structure, weight_covariates = with_weight_covariates(structure, z, weights)
    coding = structure.coding
    used = coding.names(personal=False)
    read = dict.fromkeys([*used, *filter(None, [given.nest_column])])
    study = Study(
        formula=given.text,
        coding=coding,
        attributes=[name for name in attributes if name in used],
        profiles={name: resolver.coded[name] for name in read},
        task_size=shown.is_profile.sum(axis=1),
        has_none=shown.none.any(axis=1),
        respondent_index=shown.respondent_index,
        people=with_levels(people, given, variables),
        respondents=shown.respondents,
        weights=weights,
        keys=_plain_keys(given.keys),
        family=family.name,
        link=family.link,
        prohibited=declared,
        scale=[label_of(label) for label in getattr(family, "scale", {}).values()],
        scores=getattr(family, "scores", np.zeros(0)).tolist(),
        unused=[str(name) for name in given.table if name not in {*variables, *people}],
        form=family.form,
        weight_covariates=weight_covariates,
        weights_column=given.weights,
        withheld=_withheld(given, people),
    )
    return study, structure, x, np.hstack([z - z.mean(axis=0), weight_covariates])


def _withheld(given: Arguments, people: pd.DataFrame) -> list[str]:
    """Return digests of the respondents' columns that neither the model nor ``keep=`` names."""
    if varying := [name for name in given.keep if name not in people]:
        raise ValueError(
            f"keep= saves columns with one value for each respondent, but {varying[0]!r} varies "
            "within a respondent. Correct it, or leave it out."
        )
    saved = {given.keys.respondent, *given.sources, *given.needed, *given.keep}
    return sorted(name_digest(name) for name in people if name not in saved)


def read_profiles(given: Arguments, tasks: Tasks) -> tuple[pd.DataFrame, dict[str, Variable]]:
    """Return the profiles on offer, in task order, and how to read the model's variables."""
    profiles = given.table.iloc[tasks.row[tasks.is_profile]].copy()
    return profiles, {name: _prepare_variable(name, profiles, given) for name in given.sources}


def _plain_keys(keys: Keys) -> Keys:
    if isinstance(keys.none, Mapping):
        keys = replace(keys, none={name: label_of(value) for name, value in keys.none.items()})
    return replace(keys, task=int(keys.task)) if isinstance(keys.task, np.integer) else keys


def _prepare_variable(name: str, profiles: pd.DataFrame, given: Arguments) -> Variable:
    """Work out how to read a variable, and write it into ``profiles`` if it is derived."""
    if dummies := given.attributes.get(name, []):
        profiles[name] = join_dummies(name, dummies, profiles, "the data").array
    direct = [f for f in given.factors if f.columns == (name,) and not f.expression]
    wrapped = name == given.nest_column or any(factor.categorical for factor in direct)
    levels, values = given.levels.get(name), given.values.get(name)
    if values is None and not wrapped and not dummies:
        if not direct:
            values = written_numbers(profiles[name], levels)
        elif levels is None:
            check_not_numbers(given.table[name], profiles[name])
    variable = learn_variable(profiles[name], categorical=wrapped, levels=levels, values=values)
    if any(factor.monotonic for factor in direct):
        _check_ordered(profiles[name], levels, variable)
    if unused := [dummy for dummy in dummies if dummy not in variable.levels]:
        raise ValueError(f"No profile has {unused}. Remove them from attributes[{name!r}].")
    has_levels = wrapped or (direct and (levels is not None or not is_number(profiles[name])))
    if variable.numbers and not has_levels and not dummies:
        # Only its numbers are used, so new data may give any number.
        profiles[name] = variable.as_numbers(variable.read(profiles, "the data"), name)
        return Variable(name, numbers=variable.numbers)
    return replace(variable, dummies=dummies)


def _check_ordered(column: pd.Series, levels: Any, variable: Variable) -> None:
    is_ordered = isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered
    if levels is None and not is_ordered and not is_number(column):
        raise ValueError(f"mo({column.name}) needs the order of its levels. List them in levels=.")
    if len(variable.levels) < 3:
        raise ValueError(f"mo({column.name}) needs three or more levels. Use {column.name} itself.")


def _check_personal(
    given: Arguments, tasks: Tasks, profiles: pd.DataFrame, task: np.ndarray
) -> None:
    """Refuse covariates and weights that vary within a respondent."""
    roles = {n: "covariate" for term in given.covariates for f in term for n in f.columns}
    roles |= {given.weights: "weight"} if given.weights else {}
    person = tasks.respondent_index[task]
    for name, role in roles.items():
        if (row := first_change(profiles[name], person)) is not None:
            unit = "respondent" if given.keys.respondent else "task"
            raise ValueError(
                f"The {role} {name!r} varies within {unit} {tasks.respondents[person[row]]!r}, "
                f"but must have one value for each. Correct it or, if it describes the options "
                "or the task, use it in the formula instead."
            )


def _task_level(
    given: Arguments, profiles: pd.DataFrame, task: np.ndarray, people: pd.DataFrame
) -> set[str]:
    """Find the model's columns that describe a task or its respondent, not an option."""
    used = {*given.sources, *given.needed}
    if len(task) > task[-1] + 1:
        return {name for name in used if first_change(profiles[name], task) is None}
    # Every task has one profile, so all columns are constant within tasks.
    if len(people) < len(profiles):
        return used & set(people)
    return {name for term in given.covariates for factor in term for name in factor.columns}


def with_levels(
    people: pd.DataFrame, given: Arguments, variables: dict[str, Variable]
) -> pd.DataFrame:
    """Give the respondents' columns the order and labels of ``levels=``, for ``by=``."""
    respondent = given.keys.respondent
    if respondent in people and isinstance(people[respondent].dtype, pd.CategoricalDtype):
        # The other categories are the ids of people who are not in this study.
        people[respondent] = people[respondent].cat.remove_unused_categories()
    for name in (given.levels.keys() & people) - {given.formula.response}:
        known = people[~is_missing(people[name])]
        variable = variables.get(name) or learn_variable(
            known[name], categorical=True, levels=given.levels[name], values=None
        )
        if variable.levels:
            codes = variable.read(known, "the data")
            listed = given.levels[name]
            # A listed level that nobody has stays a category, so that by= reports it.
            labels = dict.fromkeys(
                map(label_of, listed.values() if isinstance(listed, Mapping) else listed)
            )
            column = pd.Categorical.from_codes(codes, variable.levels).set_categories(list(labels))
            people[name] = pd.Series(column, known.index)
    return people
