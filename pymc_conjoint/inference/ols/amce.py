"""Design-based AMCEs, which hold a profile's rivals fixed whatever the design."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pymc_conjoint.design.coding import Coding
from pymc_conjoint.design.comparisons import Comparison, comparisons
from pymc_conjoint.design.formula import Factor, Term
from pymc_conjoint.design.groups import By
from pymc_conjoint.design.reliability import Reliability
from pymc_conjoint.design.undeclared import check_dummies_grouped
from pymc_conjoint.inference.ols.logit import SubgroupLogit
from pymc_conjoint.inference.ols.regression import Estimates, regress
from pymc_conjoint.inference.ols.rivals import (
    is_single_choice,
    relative_to_rivals,
    varies_within_tasks,
)
from pymc_conjoint.inference.ols.rows import Rows
from pymc_conjoint.inference.ols.swaps import Swaps
from pymc_conjoint.inference.ols.table import level_table
from pymc_conjoint.io.columns import NOT_SHOWN
from pymc_conjoint.io.frames import Table


def amce_ols(
    formula: str,
    data: Table,
    *,
    by: By = None,
    versus: Any = None,
    reference: Mapping[str, Any] | None = None,
    at: Mapping[str, Sequence[float]] | None = None,
    step: Mapping[str, float] | None = None,
    common_support: bool = True,
    ties: bool = True,
    reliability: Reliability = None,
    ci_prob: float = 0.95,
    **kwargs: Any,
) -> pd.DataFrame:
    """Estimate AMCEs without a prior, with errors clustered by respondent.

    Where a task's profiles were drawn independently, this is least squares, as in cregg. Where
    they were not, as in a design that avoids ties, least squares would credit a level with its
    rivals' effects too. The estimate then holds the rivals fixed: choices go through a pooled
    conditional logit, and ranks or allocations are regressed on differences from the rivals.

    Attributes that constrain one another are interacted. A level's effect is averaged, with equal
    weights, over the cells of its interactions that the design allows with it and the reference.

    Parameters
    ----------
    formula, data, by, versus, ties, reliability, ci_prob, **kwargs
        As in `marginal_means_ols`. Without ``task=``, the tasks of choices are recognised from a
        column that numbers them, or from consecutive rows.
    reference, at, step
        As in `amce`. A numeric attribute gets one slope, unless it is wrapped in ``C()``.
    common_support : bool
        False ignores the design's constraints.

    Returns
    -------
    DataFrame
        Laid out like `marginal_means_ols`, with ``z`` and ``p_value``. Reference rows are zero.
        ``attrs["adjusted_for_rivals"]`` says whether the rivals had to be held fixed.
    """
    rows, adjusts = Rows.read_with_rivals(formula, data, by, **kwargs)
    variables = rows.resolver.reader.variables
    constraints = rows.constraints
    randomised = {name: rows.resolver.coded[name] for name in constraints.steps}
    declared = constraints.labelled(constraints.declared)
    check_dummies_grouped(variables, randomised, declared, rows.names)
    constraints.report(rows.names)

    compared = comparisons(variables, rows.steps, reference, at, step)
    if split_by := {*(reference or ()), *(at or ()), *(step or ())} - set(rows.names):
        raise ValueError(
            f"{sorted(split_by)} are in by=, so they have no effects for reference=, at= or step= "
            "to act on. To compare subgroups, use versus=."
        )
    if adjusts:
        _check_one_weight_a_task(rows)
        compared = {name: _without_not_shown(levels) for name, levels in compared.items()}

    if not common_support:
        rows.constraints.require_any(rows.names)
    coding = rows.coding(_with_constraints(rows) if common_support else rows.terms)
    x = rows.matrix(coding)
    estimates = []
    for group in rows.groups:
        swaps = {
            name: Swaps.of(rows, coding, name, compared[name], group, common_support)
            for name in rows.names
        }
        if not ties:
            parts = _without_ties(rows, coding, x, group, swaps, adjusts)
        elif adjusts:
            parts = _with_rivals_fixed(rows, x, group, swaps)
        else:
            parts = [_regress(rows, x, group, np.vstack([s.contrasts() for s in swaps.values()]))]
        estimates.append(Estimates.joined(parts))

    labels = {name: _reported_labels(compared[name]) for name in rows.names}
    table = level_table(rows, "amce", estimates, labels, versus, reliability, ci_prob)
    table.attrs["adjusted_for_rivals"] = adjusts
    return table


def _reported_labels(compared: Comparison) -> list[str]:
    return [compared.labels[level] for level in compared.reported]


def _without_not_shown(compared: Comparison) -> Comparison:
    """Remove a last level "not shown": no profile can lose an attribute while its rivals stay."""
    last = len(compared.labels) - 1
    if compared.labels[last] != NOT_SHOWN or compared.reference == last:
        return compared
    return replace(compared, labels=compared.labels[:last], values=compared.values[:last])


def _regress(rows: Rows, x: np.ndarray, used: np.ndarray, contrasts: np.ndarray) -> Estimates:
    """Estimate contrasts of the first columns of ``x``, on the rows flagged in ``used``."""
    contrasts = np.pad(contrasts, ((0, 0), (0, x.shape[1] - contrasts.shape[1])))
    return regress(
        rows.response[used],
        x[used],
        rows.weight[used],
        rows.cluster[used],
        rows.clusters,
        contrasts,
    )


def _with_rivals_fixed(
    rows: Rows, x: np.ndarray, group: np.ndarray, swaps: dict[str, Swaps]
) -> list[Estimates]:
    """Estimate each attribute's effects in a design whose rivals are not independent."""
    logit = None
    if is_single_choice(rows.response, rows.task):
        logit = SubgroupLogit(rows, x, group)
    parts = []
    for name, attribute in swaps.items():
        if not varies_within_tasks(rows.resolver.coded[name], rows.task):
            # A trait of the task or of its respondent changes for all the profiles at once.
            parts.append(_regress(rows, x, group, attribute.contrasts()))
        elif logit is None:
            parts.append(_regress_on_differences(rows, x, group, attribute.contrasts()))
        else:
            parts.append(logit.effects(_where_shown(rows, name, group, attribute)))
    return parts


def _regress_on_differences(
    rows: Rows, x: np.ndarray, group: np.ndarray, contrasts: np.ndarray
) -> Estimates:
    """Regress a constant sum on each profile's differences from its rivals."""
    used = rows.tasks_of(group)
    differences = relative_to_rivals(rows.by_subgroup(x, group), rows.task)
    # The mean answer depends on how many profiles share the sum.
    size = np.bincount(rows.task)[rows.task]
    constants = size[:, None] == np.unique(size)
    return _regress(rows, np.hstack([differences, constants]), used, contrasts)


def _where_shown(rows: Rows, name: str, group: np.ndarray, swaps: Swaps) -> Swaps:
    """Leave out the tasks of a partial-profile design that do not show an attribute."""
    shows = np.bincount(rows.task, rows.has(name)) > 0
    return replace(swaps, weight=swaps.weight * shows[rows.task[group]])


def _without_ties(
    rows: Rows,
    coding: Coding,
    x: np.ndarray,
    group: np.ndarray,
    swaps: dict[str, Swaps],
    adjusts: bool,
) -> list[Estimates]:
    """Give each attribute its own regression, on the profiles whose level no rival shares."""
    rivals = x - relative_to_rivals(x, rows.task) if adjusts else None
    parts = []
    for name, attribute in swaps.items():
        regressors = x
        if rivals is not None:
            # The rivals' level of this attribute is meant to differ. Their other levels are not.
            others = [name not in coding.names(personal=False, columns=[c]) for c in coding.coefs]
            regressors = np.hstack([x, rivals[:, others]])
        parts.append(_regress(rows, regressors, group & rows.untied(name), attribute.contrasts()))
    return parts


def _check_one_weight_a_task(rows: Rows) -> None:
    if varies_within_tasks(rows.weight, rows.task):
        raise ValueError(
            "This design's rivals are not independent, so a task's profiles are estimated "
            "together and need one weight. Give weights= a column that is constant within tasks. "
            "For a target distribution of profiles, use pc.amce with profiles=."
        )


def _with_constraints(rows: Rows) -> list[Term]:
    """Return the formula's terms, and every interaction among the attributes of each rule."""
    factors: dict[str, Factor] = {}
    for factor in (factor for term in rows.terms for factor in term):
        for name in rows.resolver.variables_of((factor,)):
            is_grouped = rows.resolver.reader.variables[name].dummies
            factors.setdefault(name, Factor(name, (name,)) if is_grouped else factor)
    terms = {frozenset(term): term for term in rows.terms}
    for rule in rows.constraints.rules:
        bound = [factors[name] for name in rule if name in factors]
        for size in range(2, len(bound) + 1):
            for term in itertools.combinations(bound, size):
                terms.setdefault(frozenset(term), term)
    return list(terms.values())
