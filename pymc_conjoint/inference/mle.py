"""Maximum likelihood for pooled models."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import linalg, stats

from pymc_conjoint.design.coding import INTERCEPT
from pymc_conjoint.design.design import Design
from pymc_conjoint.design.study import GROUP, Sources, Study
from pymc_conjoint.families.base import Choices, rivals_of, task_chunks
from pymc_conjoint.families.parametric import Ordinal, Parametric
from pymc_conjoint.inference.curvature import by_differences
from pymc_conjoint.inference.ols.regression import cluster_totals

_MAX_STEPS = 100
#: Stands for the infinite cutpoint of an end of the scale that nobody used.
_BEYOND = 100.0
#: Newton's method stops when it is this close, in squared standard errors, to the maximum.
_DECREMENT = 1e-7

type _Derivatives = tuple[float, np.ndarray, np.ndarray]


def mle(
    formula: str,
    data: pd.DataFrame,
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
        For the draws from the asymptotic normal distribution, on which estimands work.
    **kwargs
        The arguments of `Design`.

    Returns
    -------
    DataTree
        Its group ``mle`` has ``estimate``, ``std_error``, ``z``, ``p_value``, ``covariance``,
        ``log_likelihood``, ``aic``, and the likelihood-ratio test against a model with no
        attributes (``lr_statistic``, ``lr_df``, ``lr_p_value``); and the family's own parameter,
        if it has one. Its attribute ``errors`` says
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
    design = Design(formula, data, **kwargs)
    if design.slopes:
        raise ValueError(
            "mle fits pooled models. For random slopes use pc.fit; or drop the bracket and pass "
            f"respondent={design.respondent!r}, for clustered errors."
        )
    if design.structure.coding.monotonic:
        raise ValueError("A simplex's maximum is usually on its boundary, so mo() needs pc.fit.")
    answers, cuts = design.observed, slice(None)
    if design.study.scale:
        design, cuts = _on_used_points(design)
    family: Any = design.family
    weight = design.weights[design.respondent_index]
    weight, size, unit = weight / weight.mean(), len(design.coefs), family.unit(design.observed)
    scale = np.array([column.scale for column in design.structure.coding.coefs])
    base = [INTERCEPT] if INTERCEPT in design.coefs else []
    point, (value, scores, information), task = _maximise(design, np.arange(size), scale, weight)
    null = _maximise(design, np.arange(len(base)), scale, weight)[1][0]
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
        along = ["cutpoint"] if design.study.scale else []

        def in_units(free: np.ndarray) -> np.ndarray:
            own = family.constrain(free) * unit
            ends = [(0, 0)] * (own.ndim - 1) + [(1, 1)]
            return (
                np.pad(own, ends, constant_values=(-_BEYOND, _BEYOND))[..., cuts] if along else own
            )

        result[name] = (along, in_units(point[size:]))
        posterior[name] = (
            ("chain", "draw", *along),
            in_units(values[None, :, size:]),
        )
    dims = (design.task_dim, design.alternative_dim)[: design.observed.ndim]
    sources = Sources("beta_mean", {"mean": "beta_mean"}, ancillary=name)
    groups = {
        "mle": result,
        "posterior": posterior,
        "observed_data": xr.Dataset({"response": (dims, answers)}),
        GROUP: design.study.to_dataset(sources),
    }
    return xr.DataTree.from_dict(groups)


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


def _maximise(
    design: Design, kept: np.ndarray, scale: np.ndarray, weight: np.ndarray
) -> tuple[np.ndarray, _Derivatives, np.ndarray]:
    """Find the maximum over the first few coefficients, for columns divided by ``scale``.

    Also returns the derivatives there, and the task behind each score.
    """
    family: Any = design.family
    x, scale, task = design.X[..., : len(kept)], scale[kept], np.arange(len(weight))
    point = np.zeros(len(kept))
    if isinstance(family, Parametric) and (len(kept) or family.per_row):
        unit = family.unit(design.observed)
        derivatives = by_differences(
            design, x / scale, weight, design.observed / unit if unit != 1 else design.observed
        )
        point[:1] = family.intercept(design.observed) / unit
        point = np.append(point, family.start(design.observed))
    else:
        choices = family.as_choices(x, design.available, design.observed, design.picks)
        task, weight = choices.task, choices.weight * weight[choices.task]
        if len(kept):
            derivatives = _exactly(family, choices, scale, weight)
        else:
            return point, (-weight @ np.log(choices.available.sum(axis=1)), point, point), task
    current = derivatives(point)
    for _ in range(_MAX_STEPS if len(point) else 0):
        # Far from the maximum, a family's own parameter can bend the likelihood the wrong way.
        gradient, (curvature, axes) = current[1].sum(axis=0), np.linalg.eigh(current[2])
        step = axes @ (gradient @ axes / np.maximum(np.abs(curvature), 1e-15 * curvature.max()))
        if gradient @ step < _DECREMENT:
            # A flat likelihood along which the steps still change the utilities has no maximum.
            change = x @ (step[: len(kept)] / scale)
            first = change[np.arange(len(x)), design.available.argmax(axis=1), None]
            change = change if family.per_row else change - first
            if max(np.abs(change[design.available]).max(), *np.abs(step[len(kept) :]), 0) > 0.05:
                raise _no_maximum(design, np.abs(step) > 1e-3 * np.abs(step).max())
            is_exact = gradient @ step < _DECREMENT**2
            return point + step, current if is_exact else derivatives(point + step), task
        point, current = _backtrack(derivatives, point, step, current[0])
    if len(point):
        raise _no_maximum(design, np.abs(np.linalg.eigh(current[2])[1][:, 0]) > 0.1)
    return point, current, task


def _exactly(
    family: Any, choices: Choices, scale: np.ndarray, weight: np.ndarray
) -> Callable[[np.ndarray], _Derivatives]:
    x, available, observed = choices[:3]
    chunks = [(*rivals_of(x[s], available[s], observed[s]), weight[s]) for s in task_chunks(x)]
    for rivals, _, _ in chunks:
        rivals /= scale[:, None, None]

    def derivatives(slopes: np.ndarray) -> _Derivatives:
        parts = (family.derivatives(*chunk, slopes) for chunk in chunks)
        values, scores, information = zip(*parts, strict=True)
        return sum(values), np.hstack(scores).T, np.sum(information, axis=0)

    return derivatives


def _backtrack(
    derivatives: Callable[[np.ndarray], _Derivatives],
    start: np.ndarray,
    step: np.ndarray,
    value: float,
) -> tuple[np.ndarray, _Derivatives]:
    for halvings in range(30):
        slopes = start + step / 2**halvings
        if (trial := derivatives(slopes))[0] >= value - 1e-12 * abs(value):
            break
    return slopes, trial


def _no_maximum(design: Design, involved: np.ndarray) -> ValueError:
    coefs = [coef for coef, flag in zip(design.coefs, involved, strict=False) if flag]
    if not coefs:
        return ValueError(
            f"The likelihood has no maximum in {design.family.ancillary}. Use pc.fit."
        )
    return ValueError(
        f"Separation in {coefs}: they predict some answers perfectly, as when a level is always "
        "or never chosen, so the likelihood has no maximum. Merge levels, or use pc.fit, whose "
        "priors keep the estimates finite."
    )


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
    """Draw from a normal in mirrored pairs, so that the draws centre exactly on zero."""
    rng = np.random.default_rng(random_seed)
    half = rng.multivariate_normal(0 * covariance[0], covariance, (draws + 1) // 2, method="eigh")
    return rng.permutation(np.concatenate([half, -half]))[:draws]
