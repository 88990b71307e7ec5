"""Undoing the shrinkage of respondents' slopes across groups or weights that the model lacks.

A hierarchy pulls everyone towards one mean, so a real difference between groups shows in their
slopes only in proportion to the slopes' reliability: the share of the variance between people that
their answers reveal. Dividing by the reliability corrects for that attenuation. It is one step of
Fisher scoring from the fitted model towards the one with those covariates, whose uncertainty it
carries too.

The work is done on latent slopes, in coordinates where they are uncorrelated with variance one, and
each coordinate has a reliability of its own.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import stats

from pymc_conjoint.design.constraints import SlopeMap
from pymc_conjoint.design.weights import orthonormal_basis, residuals, weight_columns
from pymc_conjoint.estimands.fitted import Fitted
from pymc_conjoint.estimands.traits import Traits

_MOMENT_DRAWS = 1000
_CHUNK = 2**19
#: Slopes depend on the new covariates beyond doubt if the score test's p-value is below this.
_LEVEL = 0.01
#: The new covariates leave at least this share of the variance in any direction.
_LEAST_LEFT = 0.05
#: One step only approximates a new fit. For groups several standard deviations apart it was off by
#: about this share of its length, so the draws carry that error too.
_STEP_ERROR = 0.25


@dataclass(frozen=True)
class Correction:
    """What to add to respondents' slopes, so that they follow some covariates as the answers do.

    Attributes
    ----------
    covariates : ndarray, (respondent, covariate)
        The new covariates: uncorrelated with each other and with the model's, with variance one.
    shifts : ndarray, (chain, draw, covariate, coef)
        Draws of the part of their effects that shrinkage took away.
    basis : ndarray, (respondent, column)
        Orthonormal columns that span the model's covariates and the new ones.
    narrowing : ndarray, (coef, coef)
        Takes out of people's residuals the variance that the new covariates now explain.
    slope_map : SlopeMap or None
    is_needed : bool
        Whether the answers show that the slopes depend on the new covariates.
    """

    covariates: np.ndarray
    shifts: np.ndarray
    basis: np.ndarray
    narrowing: np.ndarray
    slope_map: SlopeMap | None
    is_needed: bool

    @classmethod
    def of(
        cls, fitted: Fitted, traits: Traits, group: np.ndarray, unknown: list[str]
    ) -> Self | None:
        """Regress slopes on the weights and groups; ``unknown`` names the groups' new columns.

        Returns None if there is nothing that the model's own covariates leave to correct.
        """
        people = len(group)
        weights = fitted.study.weights
        candidates = list(weight_columns(weights, traits.z).values())
        for is_member in (group == each for each in np.unique(group)):
            # A group's weighted mean is right once residuals are orthogonal to its weights.
            candidates.append(weights * is_member)
            if unknown:
                candidates.append(1.0 * is_member)
        left = residuals(np.column_stack(candidates), traits.z)
        directions, sizes, _ = np.linalg.svd(left, full_matrices=False)
        covariates = directions[:, sizes > 1e-6] * np.sqrt(people)
        count = covariates.shape[1]
        if not count:
            return None
        means, covariance = _moments(fitted, orthonormal_basis(traits.z))
        reliability, to_coordinates, to_slopes = _coordinates(means, covariance)
        shrunk = covariates.T @ means @ to_coordinates / people

        statistic = people * (shrunk**2 / reliability).sum()
        is_needed = bool(statistic > stats.chi2.isf(_LEVEL, shrunk.size))
        if is_needed and fitted.segments > 1:
            raise _segments_differ(unknown)
        # The covariates can explain no more than all the variance: a prior variance of 1 / count.
        precision = people * reliability + count
        effects = people * shrunk / precision
        rng = np.random.default_rng(0)
        samples = fitted.slopes.shape[:2]
        noise = rng.normal(size=(*samples, *effects.shape)) / np.sqrt(precision)
        draws = effects * rng.normal(1, _STEP_ERROR, (*samples, 1, 1)) + noise

        by_chance = count * people * reliability / precision**2
        explained = effects.T @ effects - np.diag(by_chance)
        narrowing = _narrowing(explained, reliability) - np.eye(len(reliability))
        return cls(
            covariates=covariates,
            shifts=(draws * (1 - reliability)) @ to_slopes,
            basis=orthonormal_basis(np.hstack([traits.z, covariates])),
            narrowing=to_coordinates @ narrowing @ to_slopes,
            slope_map=fitted.slope_map,
            is_needed=is_needed,
        )

    def applied(self, slopes: np.ndarray, chain: int, draws: np.ndarray) -> np.ndarray:
        """Correct every respondent's slopes, (draw, respondent, coef), in some draws of a chain."""
        latent = self.slope_map.latent(slopes) if self.slope_map else slopes
        unexplained = latent - self.basis @ (self.basis.T @ latent)
        latent = latent + self.covariates @ self.shifts[chain, draws] + unexplained @ self.narrowing
        return self.slope_map.slopes(np, latent) if self.slope_map else latent


def _segments_differ(unknown: list[str]) -> ValueError:
    """Explain why a mixture cannot be corrected: moving slopes would not move membership."""
    cause = f"the groups of {unknown}" if unknown else "people of different weight"
    argument = f"covariates={unknown}" if unknown else "these as weights="
    return ValueError(
        f"Slopes differ between {cause}, but the segments were fitted without knowing that, so "
        f"the difference would be shrunk. Fit again with {argument}."
    )


def _latent_runs(fitted: Fitted) -> Iterator[np.ndarray]:
    for chain, draws in fitted.runs(_CHUNK // fitted.slopes[0, 0].size):
        slopes = fitted.slopes[chain, draws[0] : draws[-1] + 1].values.astype(float)
        yield fitted.slope_map.latent(slopes) if fitted.slope_map else slopes


def _moments(fitted: Fitted, basis: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each person's mean residual from the model's covariates, and residuals' covariance."""
    thinned = fitted.thinned(_MOMENT_DRAWS)
    people, coefs = fitted.slopes.shape[2:]
    is_random = np.isin(np.arange(coefs), fitted.random)
    totals = np.zeros((people, coefs))
    products = np.zeros((coefs, coefs))
    for latent in _latent_runs(thinned):
        unexplained = (latent - basis @ (basis.T @ latent)) * is_random
        totals += unexplained.sum(axis=0)
        rows = unexplained.reshape(-1, coefs)
        products += rows.T @ rows
    return totals / thinned.draws, products / (thinned.draws * people)


def _coordinates(
    means: np.ndarray, covariance: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each coordinate's reliability, and the maps from slopes to coordinates and back."""
    scale = np.sqrt(np.diag(covariance))
    scale[scale == 0] = 1
    variances, axes = np.linalg.eigh(covariance / np.outer(scale, scale))
    # Fixed coefficients, and latent classes, leave directions in which nobody differs.
    varies = variances > 1e-8
    whitening = axes[:, varies] / np.sqrt(variances[varies]) / scale[:, None]
    whitened = means @ whitening
    reliability, rotation = np.linalg.eigh(whitened.T @ whitened / len(means))
    to_coordinates = whitening @ rotation
    return reliability.clip(1e-12, 1), to_coordinates, to_coordinates.T @ covariance


def _narrowing(explained: np.ndarray, reliability: np.ndarray) -> np.ndarray:
    """Return the map that gives residuals the covariance that is left once effects are whole."""
    shares, axes = np.linalg.eigh(explained)
    explained = (axes * shares.clip(0, 1 - _LEAST_LEFT)) @ axes.T
    identity = np.eye(len(reliability))
    present = identity - explained * np.outer(reliability, reliability)
    return _power(present, -0.5) @ _power(identity - explained, 0.5)


def _power(symmetric: np.ndarray, exponent: float) -> np.ndarray:
    values, vectors = np.linalg.eigh(symmetric)
    return (vectors * values**exponent) @ vectors.T
