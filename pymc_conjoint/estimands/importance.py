"""The importance of attributes, for the population and for each respondent."""

import numpy as np
import xarray as xr

from pymc_conjoint.design.groups import By
from pymc_conjoint.estimands.audience import Respondents, Weights
from pymc_conjoint.estimands.custom import Utility
from pymc_conjoint.estimands.individuals import (
    Method,
    average_statistic,
    individually,
    open_for_worths,
    takes_posterior_means,
)
from pymc_conjoint.estimands.worths import Worths


def importance(
    idata: xr.DataTree,
    *,
    method: Method = "per_draw",
    individual: bool = False,
    by: By = None,
    respondents: Respondents = "population",
    weights: Weights = None,
    utility: Utility = None,
) -> xr.DataArray:
    """Compute each attribute's range of part-worths, as a percentage of a person's total.

    Parameters
    ----------
    idata : DataTree
        A fit.
    method : {"per_draw", "posterior_means"}
        Whether to take ranges in every draw, or from each respondent's posterior mean part-worths,
        as Sawtooth does. Those are shrunk, so weak attributes look weaker; the draws are then a
        Bayesian bootstrap of the respondents.
    individual : bool
        Whether to give each respondent's own, instead of the mean over people.
    by, respondents, weights, utility
        As in `shares`.

    Returns
    -------
    DataArray, (chain, draw, [groups or respondent,] attribute)
    """
    fitted = open_for_worths(idata, utility, weights, respondents)
    worths = Worths.of(fitted.study, fitted.study.attributes)

    def percentages(slopes: np.ndarray) -> np.ndarray:
        ranges = worths.ranges(worths.rows @ slopes.mT).mT
        return 100 * ranges / ranges.sum(axis=-1, keepdims=True)

    if not individual:
        width = len(worths.rows)
        values, coords = average_statistic(fitted, percentages, width, method, by, respondents)
    elif takes_posterior_means(fitted, method, respondents):
        raise ValueError("method='posterior_means' averages over the fitted respondents.")
    else:
        values, coords = individually(fitted, percentages, by, respondents, weights)
    return fitted.label("importance", values, coords | {"attribute": list(worths.labels)}, False)
