"""Draws as a table."""

from collections.abc import Sequence
from typing import Any

import arviz as az
import numpy as np
import pandas as pd
import xarray as xr

from pymc_conjoint.design.counts import check_count
from pymc_conjoint.estimands.contrast import has_no_mean
from pymc_conjoint.inference.convergence import diagnose
from pymc_conjoint.inference.estimate import estimate_flags
from pymc_conjoint.inference.ols.table import normal_table
from pymc_conjoint.report.digits import rounded
from pymc_conjoint.report.parameters import SAMPLE_DIMS, parameter_draws, row_labels

_HUGE = 1e100


def summary(
    x: Any,
    *,
    var_names: str | Sequence[str] | None = None,
    ci_prob: float | None = None,
    ci_kind: str | None = None,
    round_to: int | str | None = None,
) -> pd.DataFrame:
    """Summarise the draws of an estimand, or the population parameters of a fit.

    Parameters
    ----------
    x : DataArray, DataTree or ELPDData
        Draws with dims ``chain`` and ``draw``, a fit, or what `mle` or `loo` returned.
    var_names : str or list of str, optional
        For a fit, the variables to show. By default its means, covariate effects and standard
        deviations, without the scales that its priors learn, such as ``beta_term_scale``.
        Under ``constraints=`` or ``wtp=``, rows that are not utilities say what they are, and
        ``utility_mean`` and ``utility_sd`` come first.
    ci_prob, ci_kind : optional
        The interval's probability, and "eti" or "hdi". By default, from ``arviz.rcParams``.
    round_to : int, optional
        The number of decimals; a row whose error they would turn into zero gets more. By default
        nothing is rounded.

    Returns
    -------
    DataFrame
        ``mean``, ``median``, ``sd``, the interval under ArviZ's names (``eti89_lb``,
        ``eti89_ub``) and ``p_direction``, the probability of the more likely sign. A fit also
        gets ``r_hat`` and ``ess_bulk``, and an estimand its own coordinates. Willingness to pay has
        no mean or sd. An estimand of an `mle` fit starts with ``estimate``, its value at the
        estimated coefficients. For `loo`, a row for each respondent. For `mle`: ``estimate``,
        ``std_error``, ``lower``, ``upper`` (95% by default), ``z`` and ``p_value``, with the kind
        of errors in ``attrs``.
    """
    if hasattr(x, "mcse_i"):
        refuse_given("loo's scores", var_names=var_names, ci_prob=ci_prob, ci_kind=ci_kind)
        each = {name: getattr(x, f"{name}_i").to_series() for name in ("elpd", "mcse")}
        table = pd.DataFrame(each | {"pareto_k": x.pareto_k.to_series()})
    elif is_mle(x):
        refuse_given("mle's table of normal intervals", var_names=var_names, ci_kind=ci_kind)
        table = _coefficients(x["mle"].to_dataset(), 0.95 if ci_prob is None else ci_prob)
    else:
        prob, kind = interval_options(ci_prob, ci_kind)
        table = _describe(labelled_draws(x, var_names), prob, kind, isinstance(x, xr.DataTree))
    if round_to in (None, "none"):
        return table
    return rounded(table, check_count("round_to", round_to, 0))


def is_mle(x: object) -> bool:
    """Tell whether this is what `mle` returned."""
    return isinstance(x, xr.DataTree) and "mle" in x.children


def refuse_given(what: str, **arguments: object) -> None:
    """Refuse any of these arguments that is not None, since it cannot act on ``what``."""
    for name, value in arguments.items():
        if value is not None:
            raise ValueError(f"{name}= does not apply to {what}. Leave it out.")


def _coefficients(result: xr.Dataset, prob: float) -> pd.DataFrame:
    table = normal_table(result["estimate"].values, result["std_error"].values, prob)
    table.index = result["coef"].to_index()
    if name := result.attrs.get("ancillary"):
        errors = result[f"{name}_std_error"].values.ravel()
        ancillary = normal_table(result[name].values.ravel(), errors, prob)
        ancillary.index = [name] * len(errors)
        if result[name].ndim:
            ancillary.index = [f"{name}[{cutpoint}]" for cutpoint in result["cutpoint"].values]
        # Zero is no null hypothesis for these.
        table = pd.concat([table, ancillary.drop(columns=["z", "p_value"])]).rename_axis("coef")
    table.attrs = result.attrs | {"ci_prob": prob}
    return table


def _describe(draws: xr.DataArray, prob: float, kind: str, diagnostics: bool) -> pd.DataFrame:
    others = [dim for dim in draws.dims if dim not in SAMPLE_DIMS]
    values = draws.transpose(*others, *SAMPLE_DIMS).values.astype(float)
    # Quantiles next to an infinite draw would be NaN.
    values = np.clip(values.reshape(-1, *values.shape[-2:]), -_HUGE, _HUGE)
    flat = values.reshape(len(values), -1)
    interval = getattr(az, kind)(xr.DataArray(values, dims=["row", *SAMPLE_DIMS]), prob=prob)
    direction = np.maximum((flat > 0).mean(axis=1), (flat < 0).mean(axis=1))
    columns = {
        "mean": flat.mean(axis=1),
        "median": np.median(flat, axis=1),
        "sd": flat.std(axis=1, ddof=1),
        f"{kind}{100 * prob:g}_lb": interval.sel(ci_bound="lower").values,
        f"{kind}{100 * prob:g}_ub": interval.sel(ci_bound="upper").values,
        # A constant zero, such as a reference level, has no direction.
        "p_direction": np.where(direction > 0, direction, np.nan),
    }
    if (is_estimate := estimate_flags(draws)).any():
        columns = {"estimate": values[:, 0, is_estimate.argmax()]} | columns
    table = pd.DataFrame(columns, index=row_labels(draws, others))
    table = table.mask(table.abs() > _HUGE**0.5, table * np.inf)
    one = draws.isel(chain=0, draw=0)
    for name, coordinate in one.coords.items():
        if coordinate.ndim and name not in (*others, "attribute", "value", "known", *table):
            table[name] = coordinate.broadcast_like(one).transpose(*others).values.ravel()
    if has_no_mean(draws):
        table = table.drop(columns=["mean", "sd"])
    if diagnostics:
        diagnosis = diagnose(dict(zip(table.index, values, strict=True)))
        table = table.assign(r_hat=diagnosis["rhat"], ess_bulk=diagnosis["ess"])
    return table


def interval_options(ci_prob: float | None, ci_kind: str | None) -> tuple[float, str]:
    """Check an interval's probability and kind, and fill in ArviZ's defaults."""
    prob = az.rcParams["stats.ci_prob"] if ci_prob is None else ci_prob
    kind = ci_kind or az.rcParams["stats.ci_kind"]
    if not 0 < prob < 1 or kind not in ("eti", "hdi"):
        raise ValueError(
            f"ci_prob must be between 0 and 1, and ci_kind 'eti' or 'hdi'; got {prob} and {kind!r}."
        )
    return prob, kind


def labelled_draws(x: Any, var_names: str | Sequence[str] | None) -> xr.DataArray:
    """Return an estimand as it is, or a fit's parameters along one dim, ``parameter``."""
    if isinstance(x, xr.DataTree):
        return parameter_draws(x, [var_names] if isinstance(var_names, str) else var_names)
    if not isinstance(x, xr.DataArray) or not set(SAMPLE_DIMS) <= set(x.dims):
        raise TypeError("Expected a fit, or a DataArray of draws with dims 'chain' and 'draw'.")
    if var_names is not None:
        raise ValueError("var_names= applies to a fit. Select from an estimand with .sel().")
    return x
