"""MaxDiff scores: utilities on a ratio scale that sums to 100."""

import numpy as np
import xarray as xr
from scipy import sparse

from pymc_conjoint.design.groups import By
from pymc_conjoint.design.steps import chosen_attributes, steps_of
from pymc_conjoint.estimands.audience import Respondents, choose_audience
from pymc_conjoint.estimands.fitted import Fitted
from pymc_conjoint.estimands.levels import by_level
from pymc_conjoint.estimands.prediction import covariance_factor, normal_points, simulated_pairs
from pymc_conjoint.families.lanes import WIDTH


def maxdiff_scores(
    idata: xr.DataTree,
    attribute: str | None = None,
    *,
    by: By = None,
    respondents: Respondents = "population",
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
    by, respondents
        As in `shares`.

    Returns
    -------
    DataArray, (chain, draw, [groups,] level)
    """
    fitted = Fitted.open(idata)
    study, coding = fitted.study, fitted.study.coding
    names = chosen_attributes(study.attributes, attribute)
    if study.per_row or len(names) > 1:
        raise ValueError(f"Scores need choices between items, and attribute= as one of {names}.")
    steps, size = (
        steps_of(coding.variables[names[0]], study.profiles[names[0]]),
        study.task_size.sum(),
    )
    at_level = (study.profiles | {names[0]: np.full(size, value)} for value in steps.values)
    items = np.array([coding.profile_matrix(profiles, size).mean(axis=0) for profiles in at_level])
    is_anchored = coding.none_row.any() and not study.has_none.any()
    items -= coding.none_row if is_anchored else items.mean(axis=0)

    audience = choose_audience(fitted, respondents, by).merged()
    random = fitted.random if audience.slopes == "new" else fitted.random[:0]
    copies = 2 * simulated_pairs(audience) if random.size else np.ones(len(audience.group), int)
    person = np.repeat(np.arange(len(copies)), copies)
    pair, mirror = np.divmod(np.arange(len(person)), 2)
    points = normal_points(len(random)).take(pair, axis=0, mode="wrap") * (1 - 2 * mirror[:, None])
    members = sparse.csr_array(
        (1 / copies[person], (audience.group[person], np.arange(len(person))))
    )
    (chains, draws), rng = fitted.slopes.shape[:2], np.random.default_rng(0)
    result = np.empty((chains, draws, audience.groups, len(items)))
    for chain in range(chains):
        for start in range(0, draws, WIDTH):
            run = np.minimum(np.arange(start, start + WIDTH), draws - 1)
            slopes = audience.centres(fitted, chain, run)[person]
            factor = covariance_factor(fitted.population_in(chain, run), len(random), rng)
            slopes[:, random] += np.tensordot(points, factor, (1, 1))
            stretch = fitted.stretch[chain, run].T
            utility = items @ (
                slopes[:, coding.sources] * stretch * audience.multiplier[person, :, None]
            )
            score = 1 / (1 + (study.task_size.mean() - 1) * np.exp(np.minimum(-utility, 700)))
            weight = audience.draw_weights(WIDTH, rng)[person]
            score *= (100 * weight / score.sum(axis=1))[:, None]
            sums = (members @ score.reshape(len(person), -1)).reshape(-1, len(items), WIDTH)
            result[chain, run] = np.moveaxis(sums / (members @ weight)[:, None], -1, 0)
    return by_level(fitted, "maxdiff_score", result, audience.coords, {names[0]: steps.labels})
