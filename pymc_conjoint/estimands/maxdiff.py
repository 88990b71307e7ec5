"""MaxDiff scores: utilities on a ratio scale that sums to 100."""

import numpy as np
import xarray as xr

from pymc_conjoint.design.groups import By
from pymc_conjoint.design.steps import chosen_attributes
from pymc_conjoint.design.study import Study
from pymc_conjoint.estimands.audience import Respondents, Weights, reweighted
from pymc_conjoint.estimands.custom import Utility
from pymc_conjoint.estimands.fitted import Fitted
from pymc_conjoint.estimands.individuals import Method, average_statistic
from pymc_conjoint.estimands.levels import by_level
from pymc_conjoint.estimands.worths import Worths


def item_rows(study: Study, attribute: str | None) -> tuple[np.ndarray, dict[str, list[str]], bool]:
    """Return the items' rows against the anchor or their mean, their labels, and if anchored."""
    names, none_row = chosen_attributes(study.attributes, attribute), study.coding.none_row
    if study.per_row or len(names) > 1:
        raise ValueError(f"This needs choices between items, and attribute= as one of {names}.")
    worths, is_anchored = Worths.of(study, names), bool(none_row.any() and not study.has_none.any())
    return worths.rows - none_row if is_anchored else worths.centred, worths.labels, is_anchored


def chance_of_best(study: Study, utility: np.ndarray) -> np.ndarray:
    """Return an item's chance of being picked from a screen whose other items have utility zero."""
    return 1 / (1 + (study.task_size.mean() - 1) * np.exp(np.minimum(-utility, 700)))


def maxdiff_scores(
    idata: xr.DataTree,
    attribute: str | None = None,
    *,
    method: Method = "per_draw",
    by: By = None,
    respondents: Respondents = "population",
    weights: Weights = None,
    utility: Utility = None,
) -> xr.DataArray:
    """Compute each item's MaxDiff score, averaged over people.

    With a person's utilities u centred, and k items a screen, an item scores
    ``exp(u) / (exp(u) + k - 1)``, scaled so that their scores sum to 100. In an anchored fit,
    u is measured from the anchor instead.

    Parameters
    ----------
    idata : DataTree
        A fit, usually of best-worst answers or ranks.
    attribute : str, optional
        The attribute whose levels are the items, if the model has several.
    method : {"per_draw", "posterior_means"}
        Whether to score people in every draw, or at their posterior means, as Sawtooth does. See
        `importance`.
    by, respondents, weights, utility
        As in `shares`.

    Returns
    -------
    DataArray, (chain, draw, [groups,] level)
    """
    fitted = reweighted(Fitted.open(idata, utility), weights, respondents)
    fitted.require_plain_attributes()
    items, labels, _ = item_rows(fitted.study, attribute)

    def scores(slopes: np.ndarray) -> np.ndarray:
        score = chance_of_best(fitted.study, (items @ slopes.mT).mT)
        return 100 * score / score.sum(axis=-1, keepdims=True)

    values, coords = average_statistic(fitted, scores, len(items), method, by, respondents)
    return by_level(fitted, "maxdiff_score", values, coords, labels, percent=False)
