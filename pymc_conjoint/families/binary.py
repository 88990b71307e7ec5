"""A yes or no to each profile, with a logit or probit link."""

import numpy as np
from scipy import special

from pymc_conjoint.families.base import Choices, Family, Kind


class Binary(Family):
    """Each profile accepted or rejected on its own."""

    name = "binary"

    def __init__(self, link: str) -> None:
        self.link, self.likelihood = link, f"binary_{link}"
        self.kind = Kind.PROBIT if link == "probit" else Kind.CHOICE

    def observed(self, response: np.ndarray) -> np.ndarray:
        """Return each profile's 0 or 1."""
        return response[:, 0].astype(int)

    def as_choices(
        self, x: np.ndarray, available: np.ndarray, observed: np.ndarray, picks: np.ndarray
    ) -> Choices:
        """Set each profile against a "no" with zero utility."""
        pairs = np.concatenate([np.zeros_like(x), x], axis=1)
        return Choices(
            pairs, available.repeat(2, axis=1), observed, np.arange(len(x)), np.ones(len(x))
        )

    def derivatives(
        self, rivals: np.ndarray, offered: np.ndarray, weight: np.ndarray, slopes: np.ndarray
    ) -> tuple[float, np.ndarray, np.ndarray]:
        """Return the weighted log-likelihood, scores (coef, task) and information matrix."""
        signed = -rivals[:, 0]
        margin = slopes @ signed
        if self.link == "logit":
            logp, slope = special.log_expit(margin), special.expit(-margin)
            curvature = slope * special.expit(margin)
        else:
            logp = special.log_ndtr(margin)
            slope = np.exp(-0.5 * margin**2 - logp) / np.sqrt(2 * np.pi)
            curvature = slope * (slope + margin)
        information = (signed * (weight * curvature)) @ signed.T
        return weight @ logp, signed * (weight * slope), information
