"""Refusing subgroups whose answers differ in a way that the model cannot follow.

A column may reach only some of a model's terms, as when it shifts the random slopes but not a fixed
price. The other slopes are then the same for all its groups by assumption, with narrow intervals.
A score test tells whether the answers contradict that: under the model, the gradient of a person's
log-likelihood in a slope has the same mean in every group.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy import stats

from pymc_conjoint.estimands.custom import unchanged
from pymc_conjoint.estimands.fitted import Fitted
from pymc_conjoint.estimands.validation.answers import Answers
from pymc_conjoint.inference.packing import unfit_for_kernel

#: The chance of refusing a right model, over all the groups and slopes together.
_FALSE_ALARM = 1e-3
_FEWEST_PEOPLE = 10
_DRAWS = 60
_LATENT_STEP = 1e-5


def require_subgroups_fit(
    fitted: Fitted, groupings: Mapping[str, np.ndarray], attributes: Sequence[str], is_own: bool
) -> None:
    """Refuse if the slopes of some ``attributes`` plainly differ more than the model lets them.

    ``groupings`` has each respondent's group, by a name for it. With ``is_own``, people keep their
    own random slopes, which can differ in any way.
    """
    if not groupings:
        return
    coefs = _restricted_coefs(fitted, attributes, is_own)
    if not coefs or (scores := _scores(fitted)) is None:
        return
    weights = fitted.study.weights
    for name, group in groupings.items():
        labels, sizes = np.unique(group, return_counts=True)
        members = [group == each for each in labels[sizes >= _FEWEST_PEOPLE]]
        if not members:
            continue
        p_values = np.min([_p_values(scores[:, coefs], flags, weights) for flags in members], 0)
        is_plain = p_values < _FALSE_ALARM / (len(coefs) * len(members))
        columns = [fitted.study.coding.coefs[index] for index in np.compress(is_plain, coefs)]
        if terms := list(dict.fromkeys(column.term for column in columns)):
            raise ValueError(
                f"The answers show that the slopes of {terms} differ with {name}, and the model "
                "does not let them, so a result for such groups would be wrong. Fit again with "
                f"those terms interacted with it, as in '{terms[0]} * {name}', or with them random "
                "and it in covariates=."
            )


def _restricted_coefs(fitted: Fitted, attributes: Sequence[str], is_own: bool) -> list[int]:
    """List the attributes' coefficients that some of the model's traits may not reach."""
    coding = fitted.study.coding
    is_free = np.zeros(len(coding.coefs), dtype=bool)
    has_interactions = bool(coding.names(personal=True, columns=coding.coefs))
    if "gamma" in fitted.population and not has_interactions:
        is_free = fitted.population["gamma"][:, 0].any(axis=0).all(axis=0)
    is_free[fitted.random] |= is_own
    restricted = []
    for index, column in enumerate(coding.coefs):
        is_wanted = set(coding.names(personal=False, columns=[column])) & set(attributes)
        is_interaction = any(part.personal for part in column.parts)
        if is_wanted and not is_interaction and not is_free[index]:
            restricted.append(index)
    return restricted


def _scores(fitted: Fitted) -> np.ndarray | None:
    """Return each person's mean gradient in the latent slopes, or None if it cannot be had."""
    has_hook = fitted.custom is not None and fitted.custom.hook is not unchanged
    if has_hook or not fitted.study.asked:
        return None
    thinned = replace(fitted.thinned(_DRAWS), custom=None)
    answers = Answers(thinned)
    if unfit_for_kernel(answers):
        return None

    def gradient(slopes: np.ndarray, chain: int, draw: int, terms: None) -> np.ndarray:
        by_slope = answers.log_likelihood(slopes[None], chain, draw, terms)[1]
        if "is_random" in thinned.personal:
            by_slope *= 1 - thinned.personal["is_random"][chain, draw].values[:, None]
        if fitted.slope_map is None:
            return by_slope
        latent = fitted.slope_map.latent(slopes)
        steps = _LATENT_STEP * np.eye(slopes.shape[-1])[:, None]
        changes = fitted.slope_map.slopes(np, latent + steps) - fitted.slope_map.slopes(np, latent)
        return (changes * by_slope).sum(axis=-1).T / _LATENT_STEP

    return answers.by_draw(gradient, guessing=False).mean(axis=(0, 1))


def _p_values(scores: np.ndarray, members: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Compare a group's weighted mean scores with everyone else's, by Welch's test."""
    means = []
    variances = []
    sizes = []
    for flags in (members, ~members):
        if np.count_nonzero(weights[flags]) < _FEWEST_PEOPLE:
            return np.ones(scores.shape[1])
        shares = weights[flags] / weights[flags].sum()
        means.append(shares @ scores[flags])
        variances.append(shares**2 @ (scores[flags] - means[-1]) ** 2)
        sizes.append(1 / (shares @ shares))
    error = np.sqrt(sum(variances))
    statistic = np.abs(means[0] - means[1]) / np.where(error > 0, error, np.inf)
    return 2 * stats.t.sf(statistic, min(sizes) - 1)
