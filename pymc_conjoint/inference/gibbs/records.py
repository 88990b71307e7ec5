"""The arrays that the compiled moves share.

Everything is in internal units (scaled columns) and internal order: random coefficients come
first, and respondents lie along the last axis in the kernel's order, padded with zeros.
A respondent's slopes are ``means.T @ z``, plus ``sd * (cholesky @ offsets)`` for the random ones.
"""

from typing import NamedTuple

import numpy as np

from pymc_conjoint.families.kernel import Panel

#: The population moves, as positions in `Tuning.steps`.
MOVES = COVARIANCE, CORRELATION, LOCATION = range(3)


class Posterior(NamedTuple):
    """The data and the priors.

    Attributes
    ----------
    panel : Panel
    people : int
        The number of lanes that are not padding.
    z : ndarray, (1 + covariate, lane)
        A constant, then the centred covariates.
    z_gram : ndarray
        ``z @ z.T``.
    free : ndarray, (entry, 2)
        The row and column of each entry of ``means`` that is a parameter.
    mean_prior, sd_prior : ndarray, (entry, 4) and (slope, 4)
        Rows for `densities.prior_density`.
    extra_prior : ndarray, (extra, 5)
        The priors of the last entries, which are `extras.Extras`.
    together : ndarray, (slope, slope)
        1 where two slopes are in the same correlated block, else 0.
    frame : ndarray, (slope, slope + extra)
        1 for the entries of V that the correlation move changes, else 0.
    eta : float
    origins : ndarray
        The random slopes whose means are pinned at zero.
    """

    panel: Panel
    people: int
    z: np.ndarray
    z_gram: np.ndarray
    free: np.ndarray
    mean_prior: np.ndarray
    sd_prior: np.ndarray
    extra_prior: np.ndarray
    together: np.ndarray
    frame: np.ndarray
    eta: float
    origins: np.ndarray


class Fit(NamedTuple):
    """Everyone's slopes (coef, lane), with their log-likelihoods and its gradient."""

    slopes: np.ndarray
    value: np.ndarray
    gradient: np.ndarray


class State(NamedTuple):
    """One chain's position; ``current`` caches its likelihood and ``trial`` is scratch space."""

    means: np.ndarray
    sd: np.ndarray
    cholesky: np.ndarray
    offsets: np.ndarray
    current: Fit
    trial: Fit


class Tuning(NamedTuple):
    """What warm-up adapts, and then freezes.

    Attributes
    ----------
    hessian : ndarray, (slope, slope)
        The respondents' average negative log-likelihood Hessian, for the random slopes.
    mean_root : ndarray, (entry, entry)
        The inverse Cholesky factor of the mass matrix of the free means.
    steps, person_steps : ndarray, (move,) and (lane,)
        Leapfrog step sizes.
    target_accept : float
    """

    hessian: np.ndarray
    mean_root: np.ndarray
    steps: np.ndarray
    person_steps: np.ndarray
    target_accept: float


class Draws(NamedTuple):
    """States, stacked along a first axis, and how the sweeps that led to each went."""

    means: np.ndarray
    sd: np.ndarray
    cholesky: np.ndarray
    offsets: np.ndarray
    acceptance: np.ndarray
    diverging: np.ndarray
