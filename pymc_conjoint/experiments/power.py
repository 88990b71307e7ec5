"""`power`: how precise a planned study will be, and how likely to detect each effect."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from pymc_conjoint.design.counts import check_count
from pymc_conjoint.experiments.answers import simulate
from pymc_conjoint.experiments.arguments import ByLabel, check_size
from pymc_conjoint.experiments.information import expected_errors
from pymc_conjoint.experiments.plans.table import Plan
from pymc_conjoint.experiments.repeats import quiet_fit, run_jobs, seeds
from pymc_conjoint.experiments.survey import Survey, split_arguments
from pymc_conjoint.experiments.truth import Truth
from pymc_conjoint.inference.fit import check_fit_arguments
from pymc_conjoint.model.priors import ANCILLARIES

_REPEATS = 100
_MAX_FITS = 100_000


def power(
    formula: str,
    plan: pd.DataFrame,
    *,
    respondents: int | Sequence[int],
    mean: ByLabel,
    alpha: float = 0.05,
    repeats: int | None = None,
    executor: Executor | None = None,
    random_seed: Any = 0,
    progressbar: bool = True,
    **kwargs: Any,
) -> pd.DataFrame:
    """Find each coefficient's standard error, and the chance of detecting it, by sample size.

    A pooled model's come from the information matrix at the true values. A model with random
    slopes or ``mo()`` is simulated and fitted ``repeats`` times for each size.

    Parameters
    ----------
    formula, plan, mean
        As in `simulate_choices`.
    respondents : int or list of int
        The sample sizes.
    alpha : float
        An effect is detected if its two-sided ``1 - alpha`` interval leaves out zero.
    repeats : int, optional
        How many studies to simulate and fit for each size: by default 100.
    executor : concurrent.futures.Executor, optional
        Runs the fits, such as ``ProcessPoolExecutor()`` or Dask's ``client.get_executor()``. The
        results do not depend on it.
    random_seed : int or Generator, optional
        By default 0, so that the same call gives the same numbers.
    progressbar : bool
        Whether to show the progress of the fits, in a terminal or a notebook.
    **kwargs
        The other arguments of `simulate_choices` (``sd``, ``family``, ...) and, for repeated fits,
        of `fit` (``priors``, ``draws``, ...).

    Returns
    -------
    DataFrame
        Indexed by ``respondents`` and ``coef``, with the true ``effect``, ``std_error`` and
        ``power``. For repeated fits, ``std_error`` is the mean posterior sd of a population mean
        or a covariate's effect, ``rmse`` is the estimates' real error, and ``std_error_mcse`` and
        ``power_mcse`` are Monte Carlo errors.
    """
    listed: Any = respondents if pd.api.types.is_list_like(respondents) else [respondents]
    sizes = list(dict.fromkeys(check_count("respondents", size) for size in listed))
    if not sizes or not 0 < alpha < 1:
        raise ValueError("power needs a number of respondents, and alpha between 0 and 1.")
    names = kwargs.keys() & {"sd", "corr", "gamma", "ranks", *ANCILLARIES}
    given = {"mean": mean} | {name: kwargs.pop(name) for name in names}
    options, for_fit = split_arguments(kwargs)
    check_fit_arguments(for_fit)
    if options.get("weights"):
        raise ValueError("power takes no weights=. Give Kish's effective number of respondents.")
    if any(for_fit.get(name) for name in ("constraints", "wtp")):
        raise ValueError(
            "power takes no constraints= or wtp=, whose population means are on another scale "
            "than mean=. Use simulate_choices and fit."
        )
    study = _Scenario(formula, Plan(plan), options, given)
    has_covariates = options.get("respondent_data") is not None
    design = study.survey(max(sizes) if has_covariates else max(2, study.plan.versions))[0].design
    if not design.slopes and not design.structure.coding.monotonic:
        for_jobs = {"repeats": repeats, "executor": executor}
        if idle := [*for_fit, *(name for name, value in for_jobs.items() if value is not None)]:
            raise TypeError(f"A pooled model needs no fits, so power takes no {idle}.")
        return _by_formula(study, sizes, has_covariates, alpha, random_seed)
    repeats = check_count("repeats", _REPEATS if repeats is None else repeats, 2)
    check_size(repeats * len(sizes), _MAX_FITS, "fits", "Lower repeats=.")
    for size in {min(sizes), max(sizes)}:
        study.survey(size)
    each = zip(np.repeat(sizes, repeats), seeds(random_seed, repeats * len(sizes)), strict=True)
    jobs = [(study, size, for_fit, alpha, seed) for size, seed in each]
    fits = run_jobs(_simulate_and_fit, jobs, design.family.name, executor, progressbar)
    tables = {n: _summarise(fits[i * repeats : (i + 1) * repeats]) for i, n in enumerate(sizes)}
    return pd.concat(tables, names=["respondents", "coef"])


@dataclass(frozen=True)
class _Scenario:
    """A planned study and its true parameters, as yet without a sample size."""

    formula: str
    plan: Plan
    options: Mapping[str, Any]
    given: Mapping[str, Any]

    def survey(self, respondents: int) -> tuple[Survey, Truth]:
        asked = (self.given.get("ranks"), self.given.get("cutpoints"))
        survey = Survey(self.formula, self.plan, respondents, self.options, *asked)
        return survey, Truth.read(survey.design, self.given)


def _by_formula(
    study: _Scenario, sizes: list[int], has_covariates: bool, alpha: float, random_seed: Any
) -> pd.DataFrame:
    rng = np.random.default_rng(random_seed)
    design, truth, errors = expected_errors(
        study.survey, study.formula, study.plan, sizes, has_covariates, rng
    )
    effect, error = np.tile(truth.mean, len(sizes)), errors.ravel()
    critical = stats.norm.isf(alpha / 2)
    chance = stats.norm.sf(critical - effect / error) + stats.norm.sf(critical + effect / error)
    index = pd.MultiIndex.from_product([sizes, design.coefs], names=["respondents", "coef"])
    return pd.DataFrame({"effect": effect, "std_error": error, "power": chance}, index)


def _simulate_and_fit(
    study: _Scenario, respondents: int, for_fit: Mapping[str, Any], alpha: float, seed: int
) -> pd.DataFrame:
    """Return one simulated study's true effects, estimates, errors and detections."""
    (survey, truth), rng = study.survey(respondents), np.random.default_rng(seed)
    design, data = survey.design, simulate(survey, truth, rng)
    posterior = quiet_fit(study.formula, data, {**survey.options, **for_fit}, rng)["posterior"]
    rows = {
        column.label: (effect, posterior["beta_mean"].sel(coef=column.label))
        for column, effect in zip(design.structure.coding.coefs, truth.mean, strict=True)
        if not column.pinned
    }
    for row, column in np.argwhere(design.structure.shifts):
        covariate, coef = design.covariates[row], design.coefs[column]
        shift = posterior["beta_gamma"].sel(covariate=covariate, coef=coef)
        rows[f"{coef}:{covariate}"] = (truth.gamma[row, column], shift)
    draws = np.array([np.ravel(np.asarray(own)) for _, own in rows.values()])
    lower, upper = np.quantile(draws, [alpha / 2, 1 - alpha / 2], axis=1)
    columns = {"effect": [effect for effect, _ in rows.values()], "estimate": draws.mean(axis=1)}
    columns |= {"std_error": draws.std(axis=1), "power": 1.0 * ((lower > 0) | (upper < 0))}
    return pd.DataFrame(columns, list(rows))


def _summarise(fits: list[pd.DataFrame]) -> pd.DataFrame:
    table = pd.concat(fits).eval("squared_error = (estimate - effect) ** 2")
    by_coef = table.groupby(level=0, sort=False)
    means = by_coef.mean()
    # One more hit and one more miss keep the error above zero when all the fits agree.
    chance = (by_coef["power"].sum() + 1) / (len(fits) + 2)
    return means[["std_error", "power"]].assign(
        effect=fits[0]["effect"],
        rmse=np.sqrt(means["squared_error"]),
        std_error_mcse=by_coef["std_error"].sem(),
        power_mcse=np.sqrt(chance * (1 - chance) / len(fits)),
    )[["effect", "std_error", "power", "rmse", "std_error_mcse", "power_mcse"]]
