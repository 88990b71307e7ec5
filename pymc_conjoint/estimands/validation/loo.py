"""Leaving out one respondent at a time, and the screen for random answers that it gives."""

from typing import Any

import arviz as az
import numpy as np
import xarray as xr
from arviz_stats.base import array_stats
from scipy import stats
from scipy.special import expit, logit, softmax

from pymc_conjoint.design.counts import check_count
from pymc_conjoint.estimands.custom import Utility
from pymc_conjoint.estimands.fitted import Fitted
from pymc_conjoint.estimands.validation.answers import Answers
from pymc_conjoint.estimands.validation.integration import Integrator
from pymc_conjoint.inference.estimate import IS_ESTIMATE
from pymc_conjoint.model.population import RANDOM_SHARE

_PARTICLES = 32


def loo(
    idata: xr.DataTree, *, draws: int = 1000, particles: int | None = None, utility: Utility = None
) -> Any:
    """Estimate how well the model predicts all the answers of a respondent it has not seen.

    Each person's slopes are integrated out by importance sampling around their posterior, and
    Pareto-smoothed importance sampling then leaves them out of the population. Nothing is refitted.

    Parameters
    ----------
    idata : DataTree
        A fit whose data name the respondents.
    draws : int
        How many of the posterior's draws to use.
    particles : int, optional
        How many slopes to try for each person in each draw: by default 32. More make Pareto k
        smaller. A pooled or latent-class model needs none.
    utility : callable, optional
        As in `shares`.

    Returns
    -------
    arviz.ELPDData
        For `arviz.compare`. ``elpd_i`` and ``pareto_k`` run over the respondents. ``mcse`` and
        ``mcse_i`` are the Monte Carlo errors of both kinds of importance sampling together.
    """
    fitted = Fitted.open(idata, utility).thinned(check_count("draws", draws, 50))
    if particles is not None and not fitted.normal.size:
        raise ValueError("This fit has no normal slopes to integrate out. Leave particles= out.")
    particles = check_count("particles", _PARTICLES if particles is None else particles, 2)
    people = fitted.named_respondents()
    if fitted.is_pooled and not fitted.personal and np.ptp(fitted.study.weights) > 0:
        raise ValueError("A weighted pooled fit has no likelihood to leave out. Fit it unweighted.")
    values = Integrator(fitted, particles).log_likelihoods()
    # ArviZ raises an error on a log-likelihood that is exactly constant.
    values += 1e-9 * np.random.default_rng(0).standard_normal(values.shape)
    labelled = fitted.label("answers", values, people)
    weights = softmax(-values, axis=(0, 1)) * values[..., 0].size
    errors = array_stats.mcse(np.moveaxis(np.dstack([weights, weights.sum(axis=-1)]), -1, 0))
    efficiency = (
        np.median(array_stats.ess(np.moveaxis(weights, -1, 0), method="mean")) / values[..., 0].size
    )
    tree = xr.DataTree.from_dict({"log_likelihood": labelled.to_dataset()})
    result = az.loo(tree, pointwise=True, reff=min(1.0, float(efficiency)))
    result.mcse, result.mcse_i = float(errors[-1]), result.elpd_i.copy(data=errors[:-1])
    return result


def random_answerers(idata: xr.DataTree, *, utility: Utility = None) -> xr.DataArray:
    """Compute each respondent's probability of having answered at random.

    A fit with ``random_answers=True`` has drawn who did. For any other, this screens each person
    by how much better chance predicts their answers than everyone else's population does. That
    population has been widened by whoever guessed, so the screen errs towards keeping people.

    Parameters
    ----------
    idata : DataTree
        A fit of choices or yes/no answers.
    utility : callable, optional
        For the screen, as in `shares`.

    Returns
    -------
    DataArray, (chain, draw, respondent)
        Its mean over the draws is the probability.
    """
    fitted = Fitted.for_slopes(idata)
    if "is_random" in fitted.personal:
        if utility is not None:
            raise ValueError("This fit has drawn who answers at random. Leave utility= out.")
        chances = fitted.personal["is_random"].values
    else:
        evidence = Answers(fitted).chance[0] - loo(idata, draws=400, utility=utility).elpd_i.values
        grid = expit(np.linspace(-9, 5, 400))[:, None]
        logp = np.logaddexp(np.log(grid) + evidence, np.log1p(-grid)).sum(axis=1, keepdims=True)
        logp += stats.beta(*RANDOM_SHARE).logpdf(grid) + np.log(grid * (1 - grid))
        shares = np.random.default_rng(0).choice(
            grid, fitted.slopes.shape[:2], p=softmax(logp).ravel()
        )
        chances = expit(logit(shares) + evidence)
    result = fitted.label("random_answerer", chances, fitted.named_respondents(), True)
    # These draws are of the share who guess, which no coefficient's estimate fixes.
    return result.drop_vars(IS_ESTIMATE, errors="ignore")
