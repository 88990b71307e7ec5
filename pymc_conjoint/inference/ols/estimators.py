"""Design-based marginal means, and the test of whether subgroups differ."""

from typing import Any

import numpy as np
import pandas as pd

from pymc_conjoint.design.groups import By
from pymc_conjoint.design.reliability import Reliability
from pymc_conjoint.inference.ols.regression import (
    Estimates,
    cluster_totals,
    interactions,
    score_test,
    small_sample_factor,
)
from pymc_conjoint.inference.ols.rivals import is_constant_sum, relative_to_rivals
from pymc_conjoint.inference.ols.rows import Rows
from pymc_conjoint.inference.ols.table import level_table
from pymc_conjoint.io.frames import Table


def marginal_means_ols(
    formula: str,
    data: Table,
    *,
    by: By = None,
    versus: Any = None,
    common_support: bool = False,
    ties: bool = True,
    reliability: Reliability = None,
    ci_prob: float = 0.95,
    **kwargs: Any,
) -> pd.DataFrame:
    """Estimate the mean response to the profiles with each level, from the answers alone.

    Errors are clustered by respondent as in R's survey package, so results match cregg's.

    Parameters
    ----------
    formula : str
        Such as ``"chosen ~ age + party"``. The response may be a choice or a rating.
    data : DataFrame
        One row a profile.
    by : str, list or dict, optional
        Any columns that split the rows into subgroups; a dict gives numeric ones bins.
    versus : optional
        A subgroup's label, or a tuple with several ``by`` columns. The result is then each other
        subgroup's difference from it.
    common_support, ties, reliability
        As in `marginal_means`. ``ties=False`` needs ``task=``.
    ci_prob : float
        The confidence level.
    **kwargs
        ``respondent`` (required), ``weights``, ``levels``, ``task``, ``none``, ``prohibited``,
        ``missing`` and the other arguments of `Design` that describe the table.

    Returns
    -------
    DataFrame
        Indexed by the ``by`` columns and the level's label, with ``attribute``, ``value``,
        ``estimate``, ``std_error``, ``lower`` and ``upper``; for differences, also ``z`` and
        ``p_value``. ``constrained`` marks attributes that the design did not randomise freely.
    """
    rows = Rows.read(formula, data, by, **kwargs)
    rows.constraints.report(rows.names)
    if common_support:
        rows.constraints.require_any(rows.names)
    return group_means(rows, versus, common_support, ties, reliability, ci_prob)


def group_means(
    rows: Rows,
    versus: Any = None,
    common_support: bool = False,
    ties: bool = True,
    reliability: Reliability = None,
    ci_prob: float = 0.95,
) -> pd.DataFrame:
    """Compute `marginal_means_ols` on rows that have been read."""
    members = []
    for name in rows.names:
        counts = np.ones(len(rows.response), dtype=bool) if ties else rows.untied(name)
        if common_support:
            counts &= rows.allowed(name, {n: s.shown for n, s in rows.steps.items()}).all(axis=1)
        own = rows.steps[name]
        members.append(np.eye(len(own.labels), dtype=bool)[own.shown] & counts[:, None])
    member, estimates = np.hstack(members), []
    for group in rows.groups:
        y, cluster = rows.response[group], rows.cluster[group]
        weight = member[group] * rows.weight[group, None]
        total = np.where(weight.any(axis=0), weight.sum(axis=0), np.nan)
        mean = y @ weight / total
        scores = cluster_totals(weight * (y[:, None] - mean), cluster, rows.clusters)
        # One respondent's scores sum to zero, which would pass for certainty.
        several = (cluster_totals(weight, cluster, len(scores)) > 0).sum(axis=0) > 1
        factor = np.where(several, small_sample_factor(cluster), np.nan)
        estimates.append(Estimates(mean, factor * scores / total))
    labels = {name: rows.steps[name].ranges or rows.steps[name].labels for name in rows.names}
    return level_table(rows, "marginal_mean", estimates, labels, versus, reliability, ci_prob)


def subgroup_test(formula: str, data: Table, *, by: By, **kwargs: Any) -> pd.Series:
    """Test whether any effect of the attributes differs between subgroups.

    This is a score test of all the attribute-by-group interactions, clustered by respondent.
    It does not depend on the reference levels. Like `amce_ols`, it holds rivals fixed.

    Parameters
    ----------
    formula, data, by, **kwargs
        As in `marginal_means_ols`, but for ``prohibited``, on which the test does not depend.

    Returns
    -------
    Series
        The chi-squared ``statistic``, ``df`` and ``p_value``.
    """
    if "prohibited" in kwargs:
        raise TypeError(
            "subgroup_test takes no prohibited=. It compares subgroups on the profiles that were "
            "shown, which is valid whatever the design prohibits."
        )
    rows, adjusts = Rows.read_with_rivals(formula, data, by, **kwargs)
    if len(rows.groups) < 2:
        raise ValueError(f"by={by!r} makes one subgroup, so there is nothing to compare.")
    x = rows.matrix()
    z = np.column_stack(rows.groups[1:])
    test = effects_test(rows, np.hstack([x, z]), interactions(x, z), adjusts)
    if np.isnan(test["p_value"]):
        raise ValueError(
            "There are too few respondents to test this many interactions. Test fewer "
            "attributes or subgroups at a time."
        )
    return pd.Series(test)


def effects_test(
    rows: Rows, null: np.ndarray, extra: np.ndarray, adjusts: bool
) -> dict[str, float]:
    """Test whether ``extra`` columns affect the response; ``adjusts`` holds the rivals fixed."""
    if adjusts:
        # With a none option, the rivals do not lose all that a profile gains.
        own = [] if is_constant_sum(rows.response, rows.task) else [null]
        null = np.hstack([relative_to_rivals(null, rows.task), *own])
        extra = relative_to_rivals(extra, rows.task)
    return score_test(rows.response, null, extra, rows.weight, rows.cluster)
