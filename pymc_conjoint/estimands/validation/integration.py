"""Each person's likelihood given the population, with their own slopes integrated out."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import stats
from scipy.special import logsumexp

from pymc_conjoint.estimands.audience import Audience, each_respondent
from pymc_conjoint.estimands.fitted import Fitted
from pymc_conjoint.estimands.population import Part, generator_at, parts_of
from pymc_conjoint.estimands.validation.answers import Answers

#: The proposal's degrees of freedom. A likelihood that levels off leaves tails beyond a normal's.
_DEGREES = 20
_APPROXIMATION_DRAWS = 400


def as_new_people(fitted: Fitted) -> Audience:
    """Return, for each respondent, someone new from the population with the same covariates."""
    equal = np.ones(len(fitted.study.weights))
    return replace(each_respondent(fitted), slopes="new", weight=equal)


class Integrator:
    """Importance sampling around each person's posterior, which follows the population's draw.

    One of a person's particles is their own slopes in that draw. That makes the reciprocal of the
    estimate, which leave-one-out averages, unbiased however few particles there are.
    """

    def __init__(self, fitted: Fitted, particles: int) -> None:
        fitted.require_population()
        self.fitted, self.answers, self.pairs = fitted, Answers(fitted), -(-particles // 2)
        self.audience = as_new_people(fitted)
        if size := len(fitted.normal):
            self.proposal = stats.multivariate_t(np.zeros(size), df=_DEGREES)
            self.hessians, self.pulls = _approximation(fitted.thinned(_APPROXIMATION_DRAWS))

    def log_likelihoods(self) -> np.ndarray:
        """Return the estimates, with axes (chain, draw, person)."""
        return self.answers.by_draw(self._in_draw, guessing=False)

    def _in_draw(self, own: np.ndarray, chain: int, draw: int, terms: Any) -> np.ndarray:
        fitted, rng, logs = self.fitted, generator_at(chain, draw), []
        personal = {
            key: values.variable[chain, draw].values for key, values in fitted.personal.items()
        }
        for segment, part in enumerate(
            parts_of(fitted, self.audience, chain, np.array([draw]), rng)
        ):
            latent, log_weight = part.centres, np.zeros((1, 1))
            if len(fitted.normal):
                is_own = (personal.get("member", 0) == segment) & (
                    personal.get("is_random", 0) == 0
                )
                latent, log_weight = self._particles(part, _latent(fitted, own), is_own, rng)
            values = self.answers.log_likelihood(_slopes(fitted, latent), chain, draw, terms)[0]
            logs.append(values + log_weight + np.log(part.weight / len(values)))
        total = logsumexp(np.vstack(logs), axis=0)
        if "is_random" not in personal:
            return total
        share = fitted.population["random_share"][chain, draw]
        guessed = self.answers.log_likelihood(0 * own[None], chain, draw, terms)[0][0]
        return np.logaddexp(np.log1p(-share) + total, np.log(share) + guessed)

    def _particles(
        self, part: Part, own: np.ndarray, is_own: Any, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return latent slopes (particle, person, coef), and their prior over their proposal."""
        random, centres, root = self.fitted.normal, part.centres[0], part.factor[0]
        factor = np.linalg.cholesky(root.T @ self.hessians @ root + np.eye(len(root)))
        whiten = np.linalg.inv(factor)
        force = (self.pulls - np.einsum("ikj,ij->ik", self.hessians, centres[:, random])) @ root
        expected = np.einsum("ikj,ij->ik", whiten, force)
        points = self.proposal.rvs(self.pairs, rng).reshape(1, self.pairs, -1).repeat(len(own), 0)
        offsets = np.linalg.solve(root, (own - centres)[:, random].T).T
        found = np.einsum("ijk,ij->ik", factor, offsets) - expected
        np.copyto(points[:, 0], found, where=np.reshape(is_own, (-1, 1)))
        log_proposal = np.tile(self.proposal.logpdf(points).reshape(len(own), -1), 2)
        offsets = (expected[:, None] + np.hstack([points, -points])) @ whiten
        squares = np.einsum("ipk,ipk->ip", offsets, offsets)
        log_prior = -0.5 * (squares + len(root) * np.log(2 * np.pi))
        log_volume = np.log(np.einsum("ikk->ik", factor)).sum(axis=1, keepdims=True)
        latent = centres[:, None] + offsets @ (root.T @ np.eye(own.shape[1])[random])
        return latent.swapaxes(0, 1), (log_prior - log_proposal - log_volume).T


def _latent(fitted: Fitted, slopes: np.ndarray) -> np.ndarray:
    return fitted.slope_map.latent(slopes) if fitted.slope_map else slopes


def _slopes(fitted: Fitted, latent: np.ndarray) -> np.ndarray:
    return fitted.slope_map.slopes(np, latent) if fitted.slope_map else latent


def _approximation(fitted: Fitted) -> tuple[np.ndarray, np.ndarray]:
    """Return each person's H and h, with which their log-likelihood is near ``h'b - b'Hb / 2``.

    They come from regressing its gradient on their latent slopes, over the posterior.
    """
    answers, random = Answers(fitted), fitted.normal
    steps = 1e-6 * np.eye(fitted.slopes.shape[-1])[random, None]

    def both(slopes: np.ndarray, *at: Any) -> np.ndarray:
        latent, gradient = _latent(fitted, slopes), answers.log_likelihood(slopes[None], *at)[1]
        pulls = gradient[:, random]
        if fitted.slope_map:
            change = _slopes(fitted, latent + steps) - _slopes(fitted, latent - steps)
            pulls = (change * gradient).sum(axis=-1).T / 2e-6
        return np.array([latent[:, random], pulls])

    found = answers.by_draw(both, guessing=False)
    latent, pulls = np.moveaxis(found.reshape(-1, *found.shape[2:]), 0, 2)
    spread = latent.std(axis=1, keepdims=True) + 1e-300
    gaps = (latent - latent.mean(axis=1, keepdims=True)) / spread
    slope = np.linalg.solve(gaps.mT @ gaps + np.eye(len(random)), -gaps.mT @ (pulls * spread))
    values, vectors = np.linalg.eigh((slope + slope.mT) / 2)
    hessians = (vectors * np.maximum(values, 0)[:, None]) @ vectors.mT / spread / spread.mT
    return hessians, pulls.mean(axis=1) + np.einsum("ikj,ij->ik", hessians, latent.mean(axis=1))
