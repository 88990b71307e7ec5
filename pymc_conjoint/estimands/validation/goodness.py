"""How well respondents' slopes describe their own answers."""

import numpy as np
import xarray as xr

from pymc_conjoint.estimands.custom import Utility
from pymc_conjoint.estimands.fitted import Fitted
from pymc_conjoint.estimands.validation.answers import Answers


def _own_fit(
    idata: xr.DataTree, utility: Utility
) -> tuple[Fitted, np.ndarray, np.ndarray, np.ndarray]:
    """Return log-likelihoods (chain, draw, person), and `Answers.chance`."""
    answers = Answers(Fitted.open(idata, utility))
    chance = answers.chance
    values = answers.by_draw(lambda slopes, *at: answers.log_likelihood(slopes[None], *at)[0][0])
    return answers.fitted, values, *chance


def rlh(idata: xr.DataTree, *, individual: bool = False, utility: Utility = None) -> xr.DataArray:
    """Compute the root likelihood: the geometric mean of a person's chances of their own choices.

    Parameters
    ----------
    idata : DataTree
        A fit of choices or yes/no answers. Each stage of a ranking counts as a choice.
    individual : bool
        Whether to give each respondent's, instead of their mean under the survey weights.
    utility : callable, optional
        As in `shares`.

    Returns
    -------
    DataArray, (chain, draw, [respondent])
    """
    fitted, values, _, choices = _own_fit(idata, utility)
    each = np.exp(values / choices)
    if individual:
        return fitted.label("rlh", each, fitted.named_respondents(), percent=False)
    mean = np.average(each, axis=-1, weights=fitted.study.weights)
    return fitted.label("rlh", mean, {}, percent=False)


def percent_certainty(
    idata: xr.DataTree, *, individual: bool = False, utility: Utility = None
) -> xr.DataArray:
    """Compute one minus the log-likelihood over that of equal chances: 0 is chance, 1 perfect.

    Parameters
    ----------
    idata, utility
        As in `rlh`.
    individual : bool
        Whether to give each respondent's, instead of that of all the answers, each of which
        counts by its survey weight.

    Returns
    -------
    DataArray, (chain, draw, [respondent])
    """
    fitted, values, chance, _ = _own_fit(idata, utility)
    if individual:
        return fitted.label(
            "percent_certainty", 1 - values / chance, fitted.named_respondents(), percent=True
        )
    weights = fitted.study.weights
    overall = 1 - (values @ weights) / (chance @ weights)
    return fitted.label("percent_certainty", overall, {}, percent=True)
