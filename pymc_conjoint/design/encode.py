"""Coding arranged tasks into X and Z, and into the study that a fit carries."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from pymc_conjoint.design import checks
from pymc_conjoint.design.arguments import Arguments
from pymc_conjoint.design.coding import Coded, Coding
from pymc_conjoint.design.people import constant_columns, first_change, read_weights
from pymc_conjoint.design.study import Study
from pymc_conjoint.design.tasks import Tasks
from pymc_conjoint.design.terms import Structure, TermResolver
from pymc_conjoint.design.variables import (
    Variable,
    is_missing,
    is_number,
    join_dummies,
    label_of,
    learn_variable,
)


def encode(
    given: Arguments, tasks: Tasks, effects: bool
) -> tuple[Study, Structure, np.ndarray, np.ndarray]:
    """Return the study, the model's structure, X and the centred Z."""
    profiles = given.table.iloc[tasks.row[tasks.is_profile]].copy()
    task = np.nonzero(tasks.is_profile)[0]
    variables = {name: _prepare_variable(name, profiles, given) for name in given.sources}
    people = constant_columns(profiles, tasks.respondent_index[task])
    _check_personal(given, tasks, profiles, task)
    task_level = _task_level(given, profiles, task, people)
    resolver = TermResolver(variables, profiles, task_level & set(people), task_level, effects)
    personal = {
        name: variables[name].read(people, "the data") for name in variables.keys() & people
    }
    structure, x = _identified_model(resolver, given, tasks, personal)
    coding = structure.coding
    z = coding.covariate_matrix(personal, len(people))
    checks.check_covariates(z, coding.covariates)

    weights = np.ones(len(people))
    if given.weights:
        unit = "respondent" if given.keys.respondent else "task"
        weights = read_weights(people[given.weights], tasks.respondents, unit)
    rule, shown = given.keys.none, coding.names(personal=False)
    study = Study(
        formula=given.text,
        coding=coding,
        attributes=[name for name in shown if name not in task_level],
        profiles={name: resolver.coded[name] for name in shown},
        task_size=tasks.is_profile.sum(axis=1),
        has_none=tasks.none.any(axis=1),
        respondent_index=tasks.respondent_index,
        people=_with_levels(people, given, variables),
        weights=weights,
        none={k: label_of(v) for k, v in rule.items()} if isinstance(rule, Mapping) else rule,
    )
    return study, structure, x, z - z.mean(axis=0)


def _prepare_variable(name: str, profiles: pd.DataFrame, given: Arguments) -> Variable:
    """Work out how to read a variable, and write it into ``profiles`` if it is derived."""
    if dummies := given.attributes.get(name, []):
        profiles[name] = join_dummies(name, dummies, profiles, "the data").array
    direct = [factor for factor in given.factors if factor.name == name]
    wrapped = any(factor.categorical for factor in direct)
    levels, values = given.levels.get(name), given.values.get(name)
    variable = learn_variable(profiles[name], categorical=wrapped, levels=levels, values=values)
    if unused := [dummy for dummy in dummies if dummy not in variable.levels]:
        raise ValueError(f"No profile has {unused}. Remove them from attributes[{name!r}].")
    has_levels = wrapped or (direct and (levels is not None or not is_number(profiles[name])))
    if variable.numbers and not has_levels and not dummies:
        # Only its numbers are used, so new data may give any number.
        profiles[name] = variable.as_numbers(variable.read(profiles, "the data"), name)
        return Variable(name, numbers=variable.numbers)
    return replace(variable, dummies=dummies)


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
    # Every task is one profile against none, so all columns are constant within tasks.
    if len(people) < len(profiles):
        return used & set(people)
    return {name for term in given.covariates for factor in term for name in factor.columns}


def _identified_model(
    resolver: TermResolver, given: Arguments, tasks: Tasks, personal: Coded
) -> tuple[Structure, np.ndarray]:
    """Lay out the model, with a constant for the none option if the data identify one."""
    written = any(len(term) == 1 and not term[0].columns for term in given.formula.terms)
    for add_none in (True, False) if tasks.none.any() and not written else (False,):
        structure = resolver.resolve(given.formula, given.covariates, add_none)
        x = _padded_matrix(structure.coding, tasks, resolver.coded, personal)
        dependence = checks.first_dependence(checks.within_task_gram(x, tasks.available))
        if dependence is None:
            return structure, x
    assert dependence is not None
    raise checks.unidentified_coef(structure.coding.coefs, *dependence)


def _padded_matrix(coding: Coding, tasks: Tasks, profiles: Coded, people: Coded) -> np.ndarray:
    x = np.zeros((*tasks.row.shape, len(coding.coefs)))
    x[tasks.is_profile] = coding.profile_matrix(profiles, int(tasks.is_profile.sum()))
    x[tasks.none] = coding.none_row
    x *= coding.person_matrix(people, len(tasks.respondents))[tasks.respondent_index, None]
    return x


def _with_levels(
    people: pd.DataFrame, given: Arguments, variables: dict[str, Variable]
) -> pd.DataFrame:
    """Give the respondents' columns the order and labels of ``levels=``, for ``by=``."""
    for name in given.levels.keys() & people:
        known = people[~is_missing(people[name])]
        variable = variables.get(name) or learn_variable(
            known[name], categorical=True, levels=given.levels[name], values=None
        )
        if variable.levels:
            codes = variable.read(known, "the data")
            people[name] = pd.Series(pd.Categorical.from_codes(codes, variable.levels), known.index)
    return people
