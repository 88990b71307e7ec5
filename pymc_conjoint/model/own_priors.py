"""Which entries of a hierarchy's parameters have a prior of the user's own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from pymc_conjoint.design.coding import INTERCEPT
from pymc_conjoint.model.layout import Layout

#: For each flat entry of a parameter, the keys that select it in a dict, the most specific first.
type EntryNames = Sequence[Sequence[Any]]


@dataclass(frozen=True)
class OwnPriors:
    """Flags for the entries whose default prior is replaced.

    Attributes
    ----------
    mean, sd : ndarray of bool, (coef,)
    gamma : ndarray of bool, (covariate, coef)
    """

    mean: np.ndarray
    sd: np.ndarray
    gamma: np.ndarray

    @classmethod
    def of(cls, layout: Layout, priors: Mapping[str, Any]) -> Self:
        """Match ``priors`` to a layout's entries."""
        gamma = _is_given(priors.get("gamma"), shift_names(layout))
        return cls(
            mean=_is_given(mean_prior(priors), layout.coefs),
            sd=_is_given(priors.get("sd"), layout.coefs) & (layout.blocks >= 0),
            gamma=gamma.reshape(layout.shifts.shape) & layout.shifts,
        )

    @property
    def by_coef(self) -> np.ndarray:
        """Whether anything about each coefficient has one."""
        return self.mean | self.sd | self.gamma.any(axis=0)


def mean_prior(priors: Mapping[str, Any]) -> Any:
    """Fold the intercept's prior into that of the means; the key None stands for the rest."""
    prior = priors.get("mean")
    if "intercept" not in priors:
        return prior
    others = prior if isinstance(prior, Mapping) else {None: prior}
    return {INTERCEPT: priors["intercept"], **others}


def shift_names(layout: Layout) -> EntryNames:
    """Name each covariate's effect on each coefficient: by the pair, or by either."""
    return [
        [*((z, x) for z in covariate for x in coef), *coef, *covariate]
        for covariate in layout.covariates
        for coef in layout.coefs
    ]


def matching_key(prior: Mapping[Any, Any], names: Sequence[Any]) -> Any:
    """Return the key of a dict of priors that applies to an entry, or None."""
    return next((name for name in names if name in prior), None)


def _is_given(prior: Any, names: EntryNames) -> np.ndarray:
    if not isinstance(prior, Mapping):
        return np.full(len(names), prior is not None)
    chosen = [prior.get(matching_key(prior, entry)) for entry in names]
    return np.array([each is not None for each in chosen], dtype=bool)
