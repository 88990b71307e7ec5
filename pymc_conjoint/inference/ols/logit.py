"""AMCEs of choices whose rivals are not independent, by way of a conditional logit.

A design that keeps rivals from sharing a level seldom or never shows the tasks that an AMCE is
about, in which one profile has changed and its rivals have not. A pooled logit predicts those.
Its errors are the clustered sandwich, so they do not rely on the logit's being true.
"""

import functools

import numpy as np
from scipy import optimize, special

from pymc_conjoint.design.checks import within_task_gram
from pymc_conjoint.families.base import rivals_of
from pymc_conjoint.families.choice import Choice
from pymc_conjoint.inference.ols.regression import (
    Estimates,
    cluster_totals,
    independent_columns,
    is_identified,
    small_sample_factor,
)
from pymc_conjoint.inference.ols.rows import Rows
from pymc_conjoint.inference.ols.swaps import Swaps

#: A faint penalty, so that a level that is always or never chosen has a finite slope.
_RIDGE = 1e-4


class SubgroupLogit:
    """A conditional logit of the tasks that a subgroup's profiles are in.

    Parameters
    ----------
    rows : Rows
    x : ndarray, (profile, column)
        All the coded profiles.
    group : ndarray of bool, (profile,)
        The subgroup's profiles.
    """

    def __init__(self, rows: Rows, x: np.ndarray, group: np.ndarray) -> None:
        profiles = rows.tasks_of(group)
        tasks = np.unique(rows.task[profiles])
        self.rows = rows
        self.group = group

        x = rows.by_subgroup(x, group)[profiles]
        self.size = np.abs(x).max(axis=0)
        self.size[self.size == 0] = 1

        # The last option is none, a row of zeros that is on offer if anyone chose it.
        is_profile = np.pad(rows.tasks.available[tasks], ((0, 0), (0, 1)))
        chosen = np.pad(rows.tasks.response[tasks], ((0, 0), (0, 1)))
        chosen[:, -1] = 1 - chosen.sum(axis=1)
        available = is_profile.copy()
        available[:, -1] = chosen[:, -1].any()
        padded = np.zeros((*available.shape, x.shape[1]))
        padded[is_profile] = x / self.size

        observed = chosen.argmax(axis=1)
        self.gram = within_task_gram(padded, available, observed)
        self.kept = independent_columns(self.gram)
        padded = padded[..., self.kept]
        first_profile = np.unique(rows.task, return_index=True)[1][tasks]
        self._fit(padded, available, observed, first_profile)

        log_odds, advantage = _against_rivals(padded, available, self.slopes)
        self.log_odds = log_odds[is_profile][group[profiles]]
        self.advantage = advantage[is_profile][group[profiles]]

    def _fit(
        self, x: np.ndarray, available: np.ndarray, observed: np.ndarray, first_profile: np.ndarray
    ) -> None:
        """Set the slopes, and each respondent's influence on them."""
        weight = self.rows.weight[first_profile]
        weight = weight / weight.mean()
        differences, offered = rivals_of(x, available, observed)
        penalty = _RIDGE * np.eye(x.shape[2])

        @functools.lru_cache(maxsize=1)
        def derivatives(*slopes: float) -> tuple[float, np.ndarray, np.ndarray]:
            return Choice().derivatives(differences, offered, weight, np.array(slopes))

        self.slopes = optimize.minimize(
            lambda slopes: slopes @ penalty @ slopes / 2 - derivatives(*slopes)[0],
            np.zeros(x.shape[2]),
            method="trust-exact",
            jac=lambda slopes: penalty @ slopes - derivatives(*slopes)[1].sum(axis=1),
            hess=lambda slopes: penalty + derivatives(*slopes)[2],
        ).x
        _, scores, information = derivatives(*self.slopes)
        scores = cluster_totals(scores.T, self.rows.cluster[first_profile], self.rows.clusters)
        self.influence = np.linalg.solve(penalty + information, scores.T).T

    def effects(self, swaps: Swaps) -> Estimates:
        """Average the change in each profile's probability, from the reference to each level."""
        compared = swaps.compared
        cluster = self.rows.cluster[self.group]
        value = np.zeros(len(compared.labels))
        influence = np.zeros((self.rows.clusters, len(value)))
        for level in set(compared.reported) - {compared.reference}:
            share = swaps.shares(level)
            after, after_gradient = self._probabilities(swaps, level, share)
            before, before_gradient = self._probabilities(swaps, compared.reference, share)
            value[level] = share @ (after - before)
            # The delta method, plus the sampling of the profiles that are averaged over.
            deviation = share * (after - before - value[level])
            influence[:, level] = self.influence @ (after_gradient - before_gradient)
            influence[:, level] += np.bincount(cluster, deviation, self.rows.clusters)

        is_known = is_identified(self._widened(swaps.contrasts()), self.gram, self.kept)
        known = np.where(is_known, 1, np.nan)
        influence *= small_sample_factor(cluster)
        return Estimates(known * value[compared.reported], known * influence[:, compared.reported])

    def _widened(self, changes: np.ndarray) -> np.ndarray:
        """Put changes to the subgroup's coded rows on the logit's columns and scale."""
        return np.pad(changes, ((0, 0), (0, len(self.size) - changes.shape[1]))) / self.size

    def _probabilities(
        self, swaps: Swaps, level: int, share: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each profile's probability at a level, and the gradient of their mean."""
        changes = self._widened(swaps.changes[level])[:, self.kept]
        probability = special.expit(self.log_odds + (changes @ self.slopes)[swaps.kind])
        steepness = share * probability * (1 - probability)
        gradient = steepness @ self.advantage + np.bincount(swaps.kind, steepness) @ changes
        return probability, gradient


def _against_rivals(
    x: np.ndarray, available: np.ndarray, slopes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each option's log-odds against all of its rivals, and the gradient of those."""
    utility = x @ slopes
    log_odds = np.empty_like(utility)
    gradient = np.empty_like(x)
    options = np.arange(x.shape[1])
    for option in options:
        rivals = np.where(available & (options != option), utility, -np.inf)
        log_odds[:, option] = utility[:, option] - special.logsumexp(rivals, axis=1)
        mean_rival = np.einsum("to,toc->tc", special.softmax(rivals, axis=1), x)
        gradient[:, option] = x[:, option] - mean_rival
    return log_odds, gradient
