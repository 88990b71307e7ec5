"""Design-based estimates as a table with a row for each level."""

import itertools
import warnings
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from pymc_conjoint.design.reliability import Reliability, corrected, read_reliability
from pymc_conjoint.design.steps import level_coords
from pymc_conjoint.inference.ols.regression import Estimates
from pymc_conjoint.inference.ols.rows import Rows


def normal_table(estimate: np.ndarray, std_error: np.ndarray, ci_prob: float) -> pd.DataFrame:
    """Return estimates with their normal intervals, z and two-sided p-values."""
    if not 0 < ci_prob < 1:
        raise ValueError(f"ci_prob must be between 0 and 1, not {ci_prob}.")
    margin = stats.norm.ppf((1 + ci_prob) / 2) * std_error
    z = estimate / np.where(std_error > 0, std_error, np.nan)
    columns = {"estimate": estimate, "std_error": std_error}
    columns |= {"lower": estimate - margin, "upper": estimate + margin}
    return pd.DataFrame(columns | {"z": z, "p_value": 2 * stats.norm.sf(np.abs(z))})


def level_table(
    rows: Rows,
    estimand: str,
    estimates: list[Estimates],
    labels: dict[str, list[str]],
    versus: Any,
    reliability: Reliability,
    ci_prob: float,
) -> pd.DataFrame:
    """Tabulate each subgroup's estimates, or their differences from the subgroup ``versus``."""
    groups = list(itertools.product(*rows.coords.values()))
    if versus is not None:
        base = estimates.pop(_position(groups, versus))
        groups.pop(_position(groups, versus))
        estimates = [
            Estimates(e.value - base.value, e.influence - base.influence) for e in estimates
        ]
        estimand = "difference"
    value = np.concatenate([estimate.value for estimate in estimates])
    error = np.concatenate([np.linalg.norm(estimate.influence, axis=0) for estimate in estimates])
    if reliability is not None:
        value, error = _correct(
            rows, value, error, reliability, 0.5 * (estimand == "marginal_mean")
        )
    constrained = [name for name in labels if rows.constraints.partners(name)]
    about = pd.concat([pd.DataFrame(level_coords(labels, constrained))] * len(groups))
    numbers = normal_table(value, error, ci_prob)
    if estimand == "marginal_mean":
        numbers = numbers.drop(columns=["z", "p_value"])
    table = about.reset_index(drop=True).join(numbers).set_index("level")
    if rows.coords:
        size = len(table) // len(groups)
        keys = [(*groups[row // size], level) for row, level in enumerate(table.index)]
        table.index = pd.MultiIndex.from_tuples(keys, names=[*rows.coords, "level"])
    if (unknown := table["std_error"].isna()).any():
        warnings.warn(
            f"The data cannot estimate {table.index[unknown].tolist()}, or their errors: a level "
            "or a cell is empty, collinear, or seen by one respondent. They are NaN.",
            stacklevel=3,
        )
    table.attrs = {"estimand": estimand, "percent": rows.is_binary, "ci_prob": ci_prob}
    return table


def _position(groups: list[tuple[Any, ...]], versus: Any) -> int:
    key = versus if isinstance(versus, tuple) else (versus,)
    if key not in groups or len(groups) < 2:
        known = [group if len(group) != 1 else group[0] for group in groups if group]
        raise ValueError(
            f"versus={versus!r} must be one of two or more subgroups that by= makes: {known}."
        )
    return groups.index(key)


def _correct(
    rows: Rows, value: np.ndarray, error: np.ndarray, reliability: Reliability, null: float
) -> tuple[np.ndarray, np.ndarray]:
    agreement, people = read_reliability(reliability)
    is_possible = 0 <= corrected(rows.response.mean(), agreement, 0.5) <= 1
    options = rows.tasks.row.shape[1]
    is_forced = options == 1 or (options == 2 and (rows.tasks.response.sum(axis=1) == 1).all())
    if not (rows.is_binary and is_forced and is_possible):
        raise ValueError("reliability= corrects 0/1 choices between two profiles, without none.")
    value, error = corrected(value, agreement, null), corrected(error, agreement, 0)
    # The delta method for the rate's own sampling error.
    rate_error = np.sqrt(agreement * (1 - agreement) / people) if people else 0
    return value, np.hypot(error, (value - null) / (2 * agreement - 1) * rate_error)
