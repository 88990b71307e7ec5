"""The rows of a study, read for the design-based estimators."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from pymc_conjoint.design.arguments import Arguments, read_arguments
from pymc_conjoint.design.arrange import arrange_tasks, matches
from pymc_conjoint.design.coding import Coding
from pymc_conjoint.design.encode import read_profiles, with_levels
from pymc_conjoint.design.formula import Formula, Term
from pymc_conjoint.design.groups import By, bins_by_column, split, with_own_columns
from pymc_conjoint.design.people import first_change, read_weights
from pymc_conjoint.design.prohibitions import Constraints, Prohibited, read_prohibited
from pymc_conjoint.design.questions import with_none_as_read
from pymc_conjoint.design.steps import Steps, steps_of, tied_levels
from pymc_conjoint.design.tasks import Missing, Tasks
from pymc_conjoint.design.terms import TermResolver
from pymc_conjoint.design.undeclared import blank_options
from pymc_conjoint.families import get_family
from pymc_conjoint.families.base import Response
from pymc_conjoint.inference.ols.grouping import find_tasks
from pymc_conjoint.inference.ols.rivals import rivals_confound, unknown_rivals_confound
from pymc_conjoint.io.columns import NOT_SHOWN, require_column
from pymc_conjoint.io.frames import Table, as_pandas

_DESIGN_ARGUMENTS = {
    *("task", "respondent", "alternative", "available", "respondent_data"),
    *("levels", "values", "attributes", "weights", "none"),
}


class Rows(NamedTuple):
    """One row a profile, sorted by respondent and task.

    Attributes
    ----------
    response, weight, task, cluster, group : ndarray, (profile,)
    coords : dict
        The labels of the ``by=`` columns that ``group`` runs over.
    names : list of str
        The attributes to report: those of the formula, but for any in ``by=``.
    terms : list of Term
        The formula's terms, without the ``by=`` columns.
    """

    response: np.ndarray
    weight: np.ndarray
    task: np.ndarray
    cluster: np.ndarray
    group: np.ndarray
    coords: dict[str, list[Any]]
    names: list[str]
    terms: list[Term]
    profiles: pd.DataFrame
    tasks: Tasks
    resolver: TermResolver
    steps: dict[str, Steps]
    constraints: Constraints
    given: Arguments

    @classmethod
    def read(
        cls,
        formula: str,
        data: pd.DataFrame,
        by: By,
        extra: Sequence[str] = (),
        *,
        prohibited: Prohibited = (),
        missing: Missing = "error",
        **kwargs: Any,
    ) -> Self:
        """Check and code a table; ``extra`` columns must have no gaps either."""
        given = _checked_arguments(formula, data, kwargs)
        ids = require_column(given.table, given.keys.respondent, "the data").tolist()
        table, bins = with_own_columns(given.table, bins_by_column(by), ids)
        given = replace(given, table=table)
        others = [name for name in [*bins, *extra] if name not in given.sources]
        for name in others:
            require_column(given.table, name, "the data")
        _check_arguments_act(given, others, kwargs.get("respondent_data"))
        tasks = arrange_tasks(
            given.table, given.keys, Response(), [*given.needed, *others], missing
        )
        _check_pairing(tasks, given.keys.task)
        profiles, variables = read_profiles(given, tasks)
        task = np.nonzero(tasks.available)[0]
        cluster = tasks.respondent_index[task]
        weight = np.ones(len(profiles))
        if given.weights:
            owners = np.array(tasks.respondents)[cluster].tolist()
            weight = read_weights(profiles[given.weights], owners, "respondent")
        labelled = with_levels(profiles[list(bins)].reset_index(drop=True), given, variables)
        group, coords = split(labelled, bins, weight)

        resolver = TermResolver(variables, profiles, set(), None, effects=False)
        if kwargs.get("none") is None and tasks.row.shape[1] > 1:
            _check_no_none_rows(resolver, tasks, task)
        steps = {name: steps_of(v, resolver.coded[name]) for name, v in variables.items()}
        declared = read_prohibited(prohibited, variables, resolver.coded, list(variables))
        constraints = _find_constraints(steps, profiles, tasks, declared)
        return cls(
            response=tasks.response[tasks.available],
            weight=weight,
            task=task,
            cluster=cluster,
            group=group,
            coords=coords,
            names=[name for name in variables if name not in bins],
            terms=_terms_within(given.formula.terms, resolver, set(bins)),
            profiles=profiles,
            tasks=tasks,
            resolver=resolver,
            steps=steps,
            constraints=constraints,
            given=given,
        )

    @classmethod
    def read_with_rivals(
        cls, formula: str, data: pd.DataFrame, by: By, **kwargs: Any
    ) -> tuple[Self, bool]:
        """Read a table, and tell whether an estimate has to hold the rivals fixed itself.

        Without ``task=``, a table whose choices reveal dependent rivals is read by its tasks.
        """
        rows = cls.read(formula, data, by, **kwargs)
        if rows.given.keys.task is not None:
            return rows, rows.depend_on_rivals(rows.task)
        if found := find_tasks(rows.given):
            argument, task = found
            if rows.depend_on_rivals(task[rows.tasks.row[rows.tasks.available]]):
                kwargs["task"] = argument
                return cls.read(formula, data, by, **kwargs), True
            return rows, False
        levels = [steps.shown for steps in rows.steps.values()]
        if unknown_rivals_confound(rows.response, levels, rows.cluster):
            raise ValueError(
                "These answers compete within tasks, and the design did not draw a task's profiles "
                "independently, so least squares would include the rivals' effects. Name the "
                "tasks' column in task=."
            )
        return rows, False

    def depend_on_rivals(self, task: np.ndarray) -> bool:
        """Tell whether a task's profiles compete for its answer, and were not drawn apart."""
        levels = [steps.shown for steps in self.steps.values()]
        return rivals_confound(self.response, levels, task)

    @property
    def clusters(self) -> int:
        """The number of respondents."""
        return len(self.tasks.respondents)

    @property
    def groups(self) -> list[np.ndarray]:
        """For each subgroup, a flag on its rows that have any weight."""
        return [(self.group == g) & (self.weight > 0) for g in range(self.group.max() + 1)]

    @property
    def is_binary(self) -> bool:
        """Whether the response is a probability, not a rating."""
        return bool(np.isin(self.response, (0, 1)).all())

    def untied(self, name: str) -> np.ndarray:
        """Flag the profiles whose level of an attribute no rival shares."""
        own = self.steps[name]
        tied = tied_levels(own, np.nonzero(self.tasks.available)[0])
        return ~tied[np.arange(len(tied)), own.shown]

    def has(self, name: str) -> np.ndarray:
        """Flag the profiles that show an attribute."""
        steps = self.steps[name]
        return np.not_equal(steps.labels, NOT_SHOWN)[steps.shown]

    def allowed(self, name: str, levels: Mapping[str, np.ndarray]) -> np.ndarray:
        """Flag the levels of ``name`` that profiles with some ``levels`` may take."""
        if name in self.constraints.steps:
            return self.constraints.allowed(name, levels)
        return np.ones((len(levels[name]), len(self.steps[name].labels)), dtype=bool)

    def tasks_of(self, group: np.ndarray) -> np.ndarray:
        """Flag a subgroup's profiles and their rivals."""
        return np.bincount(self.task, group)[self.task] > 0

    def by_subgroup(self, x: np.ndarray, group: np.ndarray) -> np.ndarray:
        """Return a subgroup's columns, then those of each other subgroup among its rivals.

        With ``by="brand"``, the rivals of other brands so have slopes of their own.
        """
        first = self.group[group][0]
        others = np.setdiff1d(self.group[self.tasks_of(group)], first)
        return np.hstack([x * (self.group[:, None] == one) for one in [first, *others]])

    def coding(self, terms: list[Term]) -> Coding:
        """Code an intercept and some terms."""
        return self.resolver.resolve(Formula("", [(), *terms]), [], add_none=False).coding

    def matrix(self, coding: Coding | None = None) -> np.ndarray:
        """Return the coded profiles; by default, with an intercept and the formula's terms."""
        coding = coding or self.coding(self.terms)
        return coding.profile_matrix(self.resolver.coded, len(self.response))


def _checked_arguments(formula: str, data: pd.DataFrame, options: dict[str, Any]) -> Arguments:
    """Read the arguments of `Design`, and refuse what least squares cannot use."""
    if unknown := options.keys() - _DESIGN_ARGUMENTS:
        raise TypeError(f"A design-based estimate takes no {sorted(unknown)}.")
    if options.get("alternative") and options.get("task") is None:
        raise ValueError("alternative= names the options within a task, so it needs task=.")
    given = read_arguments(formula, data, **options)
    if any(factor.monotonic for factor in given.factors):
        raise ValueError("Least squares has no mo(). Use C(), or pc.fit.")
    if given.formula.random:
        raise ValueError("Least squares has no random slopes. Pass respondent= instead.")
    if options.get("respondent") is None:
        raise ValueError("Pass respondent=, the column by which errors are clustered.")
    as_read = with_none_as_read(given, get_family("choice"))
    # A none without rows needs nothing here, since its tasks simply have no chosen profile.
    return _without_none_rows(as_read if isinstance(as_read.keys.none, Mapping) else given)


def _check_arguments_act(
    given: Arguments, others: list[str], respondent_data: Table | None
) -> None:
    """Refuse an argument of which nothing is read; ``others`` are columns outside the formula."""
    arguments: dict[str, tuple[Mapping[str, Any], set[str]]] = {
        "values": (given.values, {*given.sources}),
        "attributes": (given.attributes, {*given.sources}),
        "levels": (given.levels, {*given.sources, *others}),
    }
    if respondent_data is not None:
        joined = dict.fromkeys(as_pandas(respondent_data).columns)
        joined.pop(given.keys.respondent, None)
        arguments["respondent_data"] = (joined, {*given.needed, *others})
    for argument, (entries, used) in arguments.items():
        if entries and used.isdisjoint(entries):
            raise ValueError(
                f"{argument}= describes {list(entries)}, which this estimate does not use. Add "
                f"them to the formula or to by=, or leave {argument}= out."
            )


def _without_none_rows(given: Arguments) -> Arguments:
    """Remove the none option, which is no profile. A task that went to it has no chosen row."""
    rule = given.keys.none
    table = given.table
    if isinstance(rule, Mapping) and rule:
        is_none = matches(table, rule, "the data")
        if not is_none.any():
            raise ValueError(f"No row matches none={rule}. Check the column's values.")
        if not isinstance(given.keys.task, str):
            raise ValueError("none= needs task= as a column, to check that it names one option.")
        if table[is_none].duplicated([given.keys.respondent, given.keys.task]).any():
            raise ValueError(f"none={rule} matches several rows of a task. It must pick out one.")
        table = table[~is_none]
    elif rule not in (None, False):
        raise ValueError(
            "Here none= is {column: value}, for a none option with rows of its own, or False. A "
            "task with no chosen row already counts as none."
        )
    return replace(given, table=table, keys=replace(given.keys, none=None))


def _check_no_none_rows(resolver: TermResolver, tasks: Tasks, task: np.ndarray) -> None:
    """Refuse a blank option that has the same place in every task."""
    variables = resolver.reader.variables
    blank = np.zeros_like(tasks.available)
    blank[tasks.available] = blank_options(variables, resolver.coded, task)
    if len(variables) > 1 and blank.all(axis=0).any():
        raise ValueError(
            "Every task has an option whose attributes are all zero. If it is the no-purchase "
            "option, pass none={column: value}; if it is an ordinary product, none=False."
        )


def _find_constraints(
    steps: dict[str, Steps], profiles: pd.DataFrame, tasks: Tasks, declared: list[Any]
) -> Constraints:
    """Find the prohibitions among the variables that were randomised."""
    task, named = np.nonzero(tasks.available)[0], {name for rule in declared for name in rule}
    # Respondents' own traits were not randomised, so their empty cells are no prohibitions.
    is_trait = {n: first_change(profiles[n], tasks.respondent_index[task]) is None for n in steps}
    several = len(tasks.respondents) < len(profiles)
    randomised = {n: s for n, s in steps.items() if n in named or not (several and is_trait[n])}
    return Constraints.find(randomised, task, tasks.respondent_index, declared)


def _terms_within(terms: list[Term], resolver: TermResolver, by: set[str]) -> list[Term]:
    """Drop the ``by`` columns from the terms, since they are constant within a subgroup."""
    kept = [tuple(f for f in term if by.isdisjoint(resolver.variables_of((f,)))) for term in terms]
    if not any(kept):
        raise ValueError("Every attribute of the formula is also in by=. Add another.")
    return list({frozenset(term): term for term in kept if term}.values())


def _check_pairing(tasks: Tasks, task: str | int | None) -> None:
    """Refuse consecutive rows that are nearly all forced choices, but slip out of step."""
    is_odd = tasks.response.sum(axis=1) != 1
    if not isinstance(task, str) and tasks.row.shape[1] > 1 and 0 < is_odd.mean() < 0.05:
        raise ValueError(
            f"task={task} gives nearly every task one choice, but not "
            f"{tasks.ids[is_odd].to_dict('records')[0]}. Is a profile before it unpaired? Correct "
            "the rows, or name a task column."
        )
