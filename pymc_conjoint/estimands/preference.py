"""The share of people who prefer one level to another."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr
from scipy.special import ndtr

from pymc_conjoint.design.comparisons import comparisons
from pymc_conjoint.design.groups import By
from pymc_conjoint.estimands.audience import (
    Audience,
    Respondents,
    Weights,
    choose_audience,
    reweighted,
)
from pymc_conjoint.estimands.custom import Utility
from pymc_conjoint.estimands.fitted import Fitted
from pymc_conjoint.estimands.levels import by_level, require_grouped
from pymc_conjoint.estimands.population import (
    Part,
    People,
    average_over,
    average_parts,
    column_slopes,
)
from pymc_conjoint.estimands.survey import Survey
from pymc_conjoint.io.columns import NOT_SHOWN

_CHUNK = 2**21


def preference_share(
    idata: xr.DataTree,
    attributes: str | Sequence[str] | None = None,
    *,
    by: By = None,
    respondents: Respondents = "population",
    weights: Weights = None,
    reference: Mapping[str, Any] | None = None,
    utility: Utility = None,
) -> xr.DataArray:
    """Compute the share of people who prefer each level to the reference, all else equal.

    An AMCE mixes how many people prefer a level with how strongly; this counts heads. Where a
    level interacts with other attributes, its mean utility over the profiles shown decides.

    Parameters
    ----------
    idata : DataTree
        A fit with random slopes.
    attributes : str or list of str, optional
        By default, all that have a random slope.
    by, respondents, weights, utility
        As in `shares`.
    reference : dict, optional
        As in `amce`.

    Returns
    -------
    DataArray, (chain, draw, [groups,] level)
        Without the reference levels.
    """
    fitted = reweighted(Fitted.open(idata, utility), weights, respondents)
    fitted.require_plain_attributes()
    study, coding = fitted.study, fitted.study.coding
    varying = coding.names(personal=False, columns=[coding.coefs[i] for i in fitted.random])
    survey = Survey.of(study, attributes, None, None)
    names = [name for name in survey.names if name in varying]
    if not names or (attributes is not None and names != survey.names):
        fixed = [name for name in survey.names if name not in names]
        raise ValueError(
            f"The model gives everyone the same slopes on {fixed}, "
            "so it cannot say how many prefer a level. Make them random, as in (a | id)."
        )
    require_grouped(study, names)
    compared = comparisons(coding.variables, {n: survey.steps[n] for n in names}, reference)
    gaps, labels = [], {}
    for name in names:
        own, allowed = compared[name], survey.allowed(name)
        allowed = allowed[:, survey.steps[name].locate(own.values)]
        others = [
            level
            for level, label in enumerate(own.labels)
            if level != own.reference and label != NOT_SHOWN
        ]
        labels[name] = [own.labels[level] for level in others]
        for level in others:
            rows = allowed[:, level] & allowed[:, own.reference]
            shown, size = {n: v[rows] for n, v in study.profiles.items()}, int(rows.sum())
            at = [shown | {name: np.full(size, own.values[i])} for i in (level, own.reference)]
            gap = coding.profile_matrix(at[0], size) - coding.profile_matrix(at[1], size)
            gaps.append(gap.mean(axis=0) if size else np.full(len(coding.columns), np.nan))
    audience = choose_audience(fitted, respondents, by).merged()
    values = _heads(fitted, audience, np.array(gaps))
    return by_level(fitted, "preference_share", values, audience.coords, labels, percent=True)


def _heads(fitted: Fitted, audience: Audience, gaps: np.ndarray) -> np.ndarray:
    """Return the share of each group for whom ``gaps`` (level, coef) times slopes is positive."""
    if audience.slopes != "new" or fitted.slope_map or not fitted.normal.size:

        def prefers(people: People) -> np.ndarray:
            return np.heaviside(column_slopes(fitted, audience, people) @ gaps.T, 0.5)

        return average_over(fitted, audience, prefers, len(gaps))
    # Normal slopes need no simulation.
    own = fitted.per_coef(gaps * audience.multiplier[:, None])

    def chances(part: Part) -> np.ndarray:
        margin = (own @ part.centres[..., None])[..., 0]
        spread = np.linalg.norm(own[..., fitted.random] @ part.factor[:, None], axis=-1)
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(spread > 0, ndtr(margin / spread), np.heaviside(margin, 0.5))

    runs = fitted.runs(_CHUNK // (own.size * fitted.segments))
    return average_parts(fitted, audience, chances, runs)
