"""Estimates of any kind, reduced to the marks that a plot draws."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import arviz as az
import pandas as pd
import xarray as xr

from pymc_conjoint.estimands.contrast import has_no_mean
from pymc_conjoint.inference.ols.table import normal_table
from pymc_conjoint.report.summary import (
    SAMPLE_DIMS,
    interval_options,
    labelled_draws,
    refuse_given,
    summary,
)


@dataclass(frozen=True)
class Marks:
    """One source's estimates.

    Attributes
    ----------
    table : DataFrame
        A row a mark: its ``group`` (a tuple), the ``heading`` and ``text`` of its line, ``point``,
        ``low``, ``high``, ``constrained`` and, if there are any, its ``draws``.
    by : list of str
        What the groups are.
    estimand : str or None
    percent : bool
        Whether the numbers are probabilities.
    prob : float
        The intervals' probability.
    along : str or None
        What the lines are values of, if they are numbers that a curve runs along.
    """

    table: pd.DataFrame
    by: list[str]
    estimand: str | None
    percent: bool
    prob: float
    along: str | None = None


def read_marks(
    sources: Mapping[str, Any],
    var_names: str | Sequence[str] | None,
    ci_prob: float | None,
    ci_kind: str | None,
    point_estimate: str | None,
) -> dict[str, Marks]:
    """Read draws, fits and design-based tables, giving all intervals the same probability."""
    tables = [x for x in sources.values() if isinstance(x, pd.DataFrame)]
    if len(tables) == len(sources):
        refuse_given("a table of estimates", ci_kind=ci_kind, point_estimate=point_estimate)
    if not any(isinstance(x, xr.DataTree) for x in sources.values()):
        refuse_given("anything but a fit", var_names=var_names)
    if ci_prob is None and tables:
        ci_prob = tables[0].attrs.get("ci_prob", 0.95)
    prob, kind = interval_options(ci_prob, ci_kind)
    if point_estimate not in (None, "mean", "median", "mode"):
        raise ValueError(
            f"point_estimate must be 'mean', 'median' or 'mode', not {point_estimate!r}."
        )
    return {
        name: _from_table(x, prob)
        if isinstance(x, pd.DataFrame)
        else _from_draws(labelled_draws(x, var_names), prob, kind, point_estimate)
        for name, x in sources.items()
    }


def _lines(index: pd.Index, about: Mapping[Any, Any]) -> pd.DataFrame:
    """Describe each row of a table whose last index level runs down the plot."""
    keys = [key if isinstance(key, tuple) else (key,) for key in index]
    table = pd.DataFrame({"group": [key[:-1] for key in keys], "text": [str(k[-1]) for k in keys]})
    table["heading"], table["constrained"] = "", list(about.get("constrained", [False] * len(keys)))
    if "attribute" in about and "value" in about:
        table["heading"], table["text"] = list(about["attribute"]), list(about["value"])
    return table


def _from_table(x: pd.DataFrame, prob: float) -> Marks:
    if not {"estimate", "std_error"} <= set(x):
        raise TypeError("A table to plot needs the columns estimate and std_error. Pass the draws.")
    numbers = normal_table(x["estimate"].to_numpy(), x["std_error"].to_numpy(), prob)
    table = _lines(x.index, dict(x.items()))
    table[["point", "low", "high"]] = numbers[["estimate", "lower", "upper"]]
    by, percent = list(x.index.names[:-1]), bool(x.attrs.get("percent"))
    return Marks(table, by, x.attrs.get("estimand"), percent, prob)


def _default_point(numbers: pd.DataFrame) -> str:
    """Choose the plug-in estimate if there is one, and else ArviZ's default if that exists."""
    if "estimate" in numbers:
        return "estimate"
    return az.rcParams["stats.point_estimate"] if "mean" in numbers else "median"


def _from_draws(draws: xr.DataArray, prob: float, kind: str, point: str | None) -> Marks:
    estimand, percent = draws.encoding.get("estimand"), bool(draws.encoding.get("percent"))
    along = draws.encoding.get("along") if draws.encoding.get("along") in draws.dims else None
    dims = [str(dim) for dim in draws.dims if dim not in SAMPLE_DIMS]
    if not dims:
        draws, dims = draws.expand_dims(row=[str(draws.name or "")]), ["row"]
    down = along or next(
        (
            dim
            for dim in ("level", "product", "category", "coef", "attribute", "respondent")
            if dim in dims
        ),
        dims[-1],
    )
    by = [dim for dim in dims if dim != down]
    draws = draws.transpose(*by, down, *SAMPLE_DIMS)
    numbers = summary(draws, ci_prob=prob, ci_kind=kind)
    groups = len(numbers) // draws.sizes[down]
    about = {n: c.values.tolist() * groups for n, c in draws.coords.items() if c.dims == (down,)}
    table = _lines(numbers.index, about)
    table["draws"] = list(draws.values.reshape(len(table), -1))
    point = point or _default_point(numbers)
    if point == "mean" and has_no_mean(draws):
        raise ValueError("A ratio such as willingness to pay has no mean. Use its median.")
    if "observed" in draws.coords:
        table["observed"] = numbers["observed"].to_numpy()
    if point == "mode":
        table["point"] = az.mode(draws, round_to="none").values.ravel()
    else:
        table["point"] = numbers[point].to_numpy()
    table[["low", "high"]] = numbers[
        [f"{kind}{100 * prob:g}_{end}" for end in ("lb", "ub")]
    ].to_numpy()
    return Marks(table, by, estimand, percent, prob, along)
