"""Maximum likelihood for pooled models."""

import copy
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import linalg, stats

from pymc_conjoint.design.coding import INTERCEPT
from pymc_conjoint.design.counts import check_count
from pymc_conjoint.design.design import Design
from pymc_conjoint.design.limits import check_memory
from pymc_conjoint.design.study import GROUP, Sources, Study
from pymc_conjoint.families.parametric import Ordinal
from pymc_conjoint.inference.estimate import with_estimate_first
from pymc_conjoint.inference.newton import maximise
from pymc_conjoint.inference.ols.regression import cluster_totals
from pymc_conjoint.io.frames import Table

#: Stands for the infinite cutpoint of an end of the scale that nobody used.
_BEYOND = 100.0


def mle(
    formula: str,
    data: Table,
    *,
    cluster: bool = True,
    draws: int = 4000,
    random_seed: Any = 0,
    **kwargs: Any,
) -> xr.DataTree:
    """Fit a pooled model by maximum likelihood, with Newton's method.

    Parameters
    ----------
    formula : str
        Without random slopes.
    data : DataFrame
    cluster : bool
        Whether to cluster the errors by respondent, if anyone has several tasks. Weights and
        pseudo-likelihoods always give sandwich errors.
    draws, random_seed
        For the draws from the asymptotic normal distribution, on which estimands work. The first
        draw is the estimate itself, and gives each estimand its plug-in value.
    **kwargs
        The arguments of `Design`.

    Returns
    -------
    DataTree
        Its group ``mle`` has ``estimate``, ``std_error``, ``z``, ``p_value``, ``covariance``,
        ``log_likelihood``, ``aic``, and the likelihood-ratio test against a model with no
        attributes (``lr_statistic``, ``lr_df``, ``lr_p_value``); and the family's own parameter,
        if it has one, with its error as ``name_std_error``. Its attribute ``errors`` says
        which kind they are.

    Raises
    ------
    ValueError
        Naming the terms, if some predict the answers perfectly.
    """
    if not isinstance(cluster, bool | np.bool_):
        raise TypeError(
            f"cluster= is True or False. To cluster on a column, pass respondent={cluster!r}."
        )
    check_count("draws", draws, least=2)
    design = Design(formula, data, **kwargs)
    if design.slopes:
        raise ValueError(
            "mle fits pooled models. For random slopes use pc.fit; or drop the bracket and pass "
            f"respondent={design.respondent!r}, for clustered errors."
        )
    if design.structure.coding.monotonic:
        raise ValueError("A simplex's maximum is usually on its boundary, so mo() needs pc.fit.")
    check_memory(
        8.0 * draws * 3 * len(design.coefs),
        f"{draws:,} draws of {len(design.coefs):,} coefficients",
        "Ask for fewer draws=.",
    )
    answers, cuts = design.observed, slice(None)
    if design.study.scale:
        design, cuts = _on_used_points(design)
    family: Any = design.family
    weight = design.weights[design.respondent_index]
    weight, size, unit = weight / weight.mean(), len(design.coefs), family.unit(design.observed)
    scale = np.array([column.scale for column in design.structure.coding.coefs])
    base = [INTERCEPT] if INTERCEPT in design.coefs else []
    point, (value, scores, information), task = maximise(design, np.arange(size), scale, weight)
    null = maximise(design, np.arange(len(base)), scale, weight)[1][0]
    # The likelihood of standardised ratings lacks this Jacobian.
    value, null = (part - weight.sum() * np.log(unit) for part in (value, null))
    errors, meat = _meat(design, scores, task, cluster)
    units = np.append(unit / scale, np.ones(len(point) - size))
    classical = linalg.inv(information)
    covariance = classical if meat is None else classical @ meat @ classical
    values = (point + _mirrored_draws(covariance, draws, random_seed)) * units
    estimate, std_error = (
        part[:size] * units[:size] for part in (point, np.sqrt(np.diag(covariance)))
    )
    squared = np.outer(units, units)
    result = xr.Dataset(
        {
            "estimate": ("coef", estimate),
            "std_error": ("coef", std_error),
            "z": ("coef", estimate / std_error),
            "p_value": ("coef", 2 * stats.norm.sf(np.abs(estimate / std_error))),
            "covariance": (("coef", "coef2"), (covariance * squared)[:size, :size]),
            "classical_covariance": (("coef", "coef2"), (classical * squared)[:size, :size]),
            "log_likelihood": value,
            "aic": 2 * len(point) - 2 * value,
        },
        {"coef": design.coefs, "coef2": design.coefs},
        {"errors": errors, "tasks": len(weight), "respondents": len(design.respondents)},
    )
    if size > len(base):
        result = result.assign({f"lr_{k}": v for k, v in _ratio_test(result, base, null).items()})
    posterior = xr.Dataset(
        {"beta_mean": (("chain", "draw", "coef"), values[None, :, :size])},
        {"chain": [0], "draw": range(draws), "coef": design.coefs},
        {"sampler": "asymptotic normal"},
    )
    if name := family.ancillary:
        own = _ancillary(design, cuts, point[size:], values[:, size:])
        result, posterior = result.merge(own[0]), posterior.assign({name: own[1]})
        result.attrs["ancillary"] = name
    dims = (design.task_dim, design.alternative_dim)[: design.observed.ndim]
    sources = Sources("beta_mean", {"mean": "beta_mean"}, ancillary=name)
    groups = {
        "mle": result,
        "posterior": with_estimate_first(posterior, result),
        "observed_data": xr.Dataset({"response": (dims, answers)}),
        GROUP: design.study.to_dataset(sources),
    }
    return xr.DataTree.from_dict(groups)


def _ancillary(
    design: Design, cuts: Any, point: np.ndarray, draws: np.ndarray
) -> tuple[xr.Dataset, xr.DataArray]:
    """Return the family's own parameter in its units: its estimate and error, and its draws."""
    family: Any = design.family
    values = family.constrain(np.vstack([point, draws])) * family.unit(design.observed)
    coords = {"cutpoint": design.study.cutpoint_labels} if design.study.scale else {}
    if coords:
        values = np.pad(values, ((0, 0), (1, 1)), constant_values=(-_BEYOND, _BEYOND))[:, cuts]
    found = {family.ancillary: values[0], f"{family.ancillary}_std_error": values[1:].std(axis=0)}
    estimates = xr.Dataset({name: (list(coords), value) for name, value in found.items()}, coords)
    return estimates, xr.DataArray(values[None, 1:], coords, ["chain", "draw", *coords])


def _on_used_points(design: Design) -> tuple[Design, Any]:
    """Drop the points of an ordinal scale that nobody used, since their maximum is at no width.

    Also returns, for each cutpoint of the whole scale, how many used points lie below it.
    """
    used, observed = np.unique(design.observed - design.lowest, return_inverse=True)
    if len(used) < 2:
        raise ValueError("Every rating is the same, so there is nothing to explain.")
    reduced = copy.copy(design)
    reduced.family = Ordinal(design.family.link, dict(enumerate(range(len(used)))))
    reduced.observed, reduced.lowest = observed, 0
    return reduced, np.searchsorted(used, np.arange(len(design.study.scale) - 1), side="right")


def likelihood_ratio_test(restricted: xr.DataTree, full: xr.DataTree) -> pd.Series:
    """Test a model against one with more terms.

    With clustered or weighted errors, the p-value has Rao and Scott's second-order correction.

    Parameters
    ----------
    restricted, full : DataTree
        What `mle` returned for two formulas on the same data.

    Returns
    -------
    Series
        ``statistic``, ``df`` and ``p_value``.
    """
    if not all("mle" in getattr(fit, "children", ()) for fit in (restricted, full)):
        raise TypeError("likelihood_ratio_test takes two results of pc.mle.")
    small, large = restricted["mle"].to_dataset(), full["mle"].to_dataset()
    coefs = small["coef"].values.tolist()
    if not set(coefs) < set(large["coef"].values):
        raise ValueError("The second model must have every coefficient of the first, and more.")
    first, second = (Study.from_fit(fit)[0] for fit in (restricted, full))
    pairs: list[Any] = [
        (fit["observed_data/response"] for fit in (restricted, full)),
        (first.weights, second.weights),
    ]
    pairs += [(column, second.profiles.get(name)) for name, column in first.profiles.items()]
    if (first.family, first.link) != (second.family, second.link) or first.nests != second.nests:
        raise ValueError(
            "The two models have different families, links or nests, so they are not nested."
        )
    if not all(np.array_equal(*pair) for pair in pairs):
        raise ValueError("The two models were fitted to different tasks or weights. Use the same.")
    return pd.Series(_ratio_test(large, coefs, float(small["log_likelihood"])))


def _ratio_test(result: xr.Dataset, kept: list[str], restricted: float) -> dict[str, float]:
    tested = np.flatnonzero(~result["coef"].isin(kept).values)
    robust, classical = (
        result[name].values[np.ix_(tested, tested)]
        for name in ("covariance", "classical_covariance")
    )
    statistic = 2 * (float(result["log_likelihood"]) - restricted)
    # The statistic is a sum of chi-squares times these design effects, which classically are 1.
    effects = np.linalg.solve(classical, robust)
    first, second = np.trace(effects), np.trace(effects @ effects)
    p_value = stats.chi2.sf(statistic * first / second, first**2 / second)
    return {"statistic": statistic, "df": len(tested), "p_value": p_value}


def _meat(
    design: Design, scores: np.ndarray, task: np.ndarray, cluster: bool
) -> tuple[str, np.ndarray | None]:
    """Return the kind of errors, and the middle of their sandwich unless they are classical."""
    people = len(design.respondents)
    if cluster and people < len(design.picks):
        unit = "respondent" if design.respondent else "task"
        if people <= scores.shape[1]:
            raise ValueError(
                f"Errors cannot be clustered on {people} {unit}s with {scores.shape[1]} "
                "coefficients. Pass cluster=False."
            )
        errors, owner = f"clustered by {unit}", design.respondent_index[task]
    elif np.ptp(design.weights) > 0 or design.family.is_pseudo:
        errors, owner = "sandwich", task
    else:
        return "classical", None
    totals = cluster_totals(scores, owner, owner.max() + 1)
    return errors, totals.T @ totals


def _mirrored_draws(covariance: np.ndarray, draws: int, random_seed: Any) -> np.ndarray:
    """Draw from a normal in mirrored pairs, after a first draw of zero that is the estimate."""
    rng = np.random.default_rng(random_seed)
    zero = np.zeros(len(covariance))
    half = rng.multivariate_normal(zero, covariance, max(1, (draws - 1) // 2), method="eigh")
    # An even count needs a second zero to centre exactly.
    return np.vstack([zero, rng.permutation(np.concatenate([half, -half])), zero])[:draws]
