"""Checking that a fielded design was randomised as planned, and that its layout did not matter."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pymc_conjoint.design.steps import level_coords
from pymc_conjoint.inference.ols.estimators import effects_test, group_means
from pymc_conjoint.inference.ols.regression import interactions, score_test
from pymc_conjoint.inference.ols.rows import Rows
from pymc_conjoint.io.columns import factorize, is_number, label_of
from pymc_conjoint.io.frames import Table


class DesignChecks(NamedTuple):
    """What `check_design` found. Each table of means can go to `plot`.

    Attributes
    ----------
    frequencies : DataFrame
        How often each level was shown.
    prohibited : list of dict
        The combinations that are never shown, in the form of ``prohibited=``.
    balance : dict of DataFrame
        For each covariate, or each of its levels, its mean over the profiles with each level.
    position, task_order : DataFrame
        Marginal means by the profile's position in its task, and by the task's place in the survey.
    tests : DataFrame
        Clustered omnibus tests. A small p-value is a sign of trouble.
    """

    frequencies: pd.DataFrame
    prohibited: list[dict[str, list[str]]]
    balance: dict[str, pd.DataFrame]
    position: pd.DataFrame
    task_order: pd.DataFrame
    tests: pd.DataFrame


def check_design(
    formula: str,
    data: Table,
    *,
    task: str | int,
    covariates: str | Sequence[str] = (),
    **kwargs: Any,
) -> DesignChecks:
    """Check level frequencies, balance against covariates, and position and task-order effects.

    Parameters
    ----------
    formula, data, **kwargs
        As in `marginal_means_ols`. Positions follow ``alternative=``, or else the rows' order.
    task : str or int
        As in `Design`. Task ids must sort in the order in which the tasks were shown.
    covariates : str or list of str, optional
        Respondents' columns, of which the levels shown should be independent.

    Returns
    -------
    DesignChecks
        With ``frequencies``, ``prohibited``, ``balance``, ``position``, ``task_order`` and
        ``tests``. A small p-value among those is a sign of trouble.
    """
    covariates = [covariates] if isinstance(covariates, str) else list(covariates)
    rows = Rows.read(formula, data, None, covariates, task=task, **kwargs)
    x = rows.matrix()
    task_of, position = np.nonzero(rows.tasks.available)
    turn = task_of - np.unique(rows.tasks.respondent_index, return_index=True)[1][rows.cluster]

    adjusts = rows.depend_on_rivals(rows.task)

    balance, tests = {}, {}
    for label, values in _numeric_columns(rows.profiles[covariates]).items():
        balance[label] = group_means(rows._replace(response=values))
        balance[label].attrs["estimand"] = "balance"
        tests[f"balance of {label}"] = score_test(values, x[:, :1], x, rows.weight, rows.cluster)
    places = np.eye(position.max() + 1)[position][:, 1:]
    if places.size:
        tests["position"] = effects_test(rows, x, places, adjusts)
        tests["position x attributes"] = effects_test(
            rows, np.hstack([x, places]), interactions(x, places), adjusts
        )
    if turn.any():
        # A trend, since a set of effects for each task would outnumber the respondents.
        trend = turn[:, None]
        tests["task order x attributes"] = effects_test(
            rows, np.hstack([x, trend]), interactions(x, trend), adjusts
        )

    def means_by(name: str, group: np.ndarray) -> pd.DataFrame:
        return group_means(
            rows._replace(group=group, coords={name: list(range(1, group.max() + 2))})
        )

    return DesignChecks(
        frequencies=_frequencies(rows),
        prohibited=rows.constraints.labelled(rows.constraints.rules),
        balance=balance,
        position=means_by("position", position),
        task_order=means_by("task_order", turn),
        tests=pd.DataFrame.from_dict(tests, orient="index").rename_axis("test"),
    )


def _numeric_columns(table: pd.DataFrame) -> dict[str, np.ndarray]:
    """Return numbers as they are, and an indicator for each level of the other columns."""
    columns = {}
    for name, column in table.items():
        if is_number(column):
            columns[name] = column.to_numpy(float)
        else:
            codes, levels = factorize(column)
            for code in range(len(levels) == 2, len(levels)):
                columns[f"{name}[{label_of(levels[code])}]"] = 1.0 * (codes == code)
    return columns


def _frequencies(rows: Rows) -> pd.DataFrame:
    steps = {name: rows.steps[name] for name in rows.names}
    table = pd.DataFrame(level_coords({name: s.ranges or s.labels for name, s in steps.items()}))
    table["count"] = np.concatenate([np.bincount(own.shown) for own in steps.values()])
    return table.assign(share=table["count"] / len(rows.response)).set_index("level")
