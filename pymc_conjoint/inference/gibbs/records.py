"""The arrays that the compiled moves share.

Everything is in internal units (scaled columns) and internal order: varying coefficients come
first, and respondents lie along the last axis in the kernel's order, padded with zeros.
A respondent's latent slopes are ``means.T @ z``, plus ``sd * (cholesky @ offsets)`` of their
segment for the random ones. A plain hierarchy has one segment.
"""

from typing import NamedTuple

import numpy as np

from pymc_conjoint.families.panel import Panel

#: The population moves, as positions in `Tuning.steps`.
#: `RESCALING` takes three, one for each partition of the learned scales.
MOVES = COVARIANCE, CORRELATION, LOCATION, MEMBERSHIP, STRENGTH, RESCALING, _, _ = range(8)


class Learned(NamedTuple):
    """The scales that the default priors learn, and how to move them.

    Attributes
    ----------
    factors, is_logarithm : ndarray, (row, kind) and (row,)
        As in `DefaultPrior`, for each row of `Posterior.priors`.
    changes : ndarray, (change, 4)
        A row of those priors, and the powers (-1, 0 or 1) of a step's growth that multiply its
        value, its centre and its scale.
    directions : ndarray, (direction + 1,)
        Where each run of changes starts. A run is a line along which the scales' logarithms move.
    chosen : ndarray, (partition, scale)
        Sets of scales that share no entry, and move together with their entries. Padded with 0.
    groups : ndarray, (partition, entry)
        For each mean and scale, the position in ``chosen`` of its learned scale, or -1.
    """

    factors: np.ndarray
    is_logarithm: np.ndarray
    changes: np.ndarray
    directions: np.ndarray
    chosen: np.ndarray
    groups: np.ndarray


class Pairs(NamedTuple):
    """Answers between two options, person by person, for the collapsed move.

    Attributes
    ----------
    differences : ndarray, (answer, coef)
        The chosen option less its rival. There are none unless the model gets that move.
    starts : ndarray, (lane + 1,)
        Where each person's answers start.
    variances, heights : ndarray
        The normal densities that add up to the logistic: their variances, and their values at 0.
    """

    differences: np.ndarray
    starts: np.ndarray
    variances: np.ndarray
    heights: np.ndarray


class Posterior(NamedTuple):
    """The data and the priors.

    Attributes
    ----------
    panel : Panel
    pairs : Pairs
    people : int
        The number of lanes that are not padding.
    free : ndarray, (entry, 2)
        The row and column of each entry of ``means`` that is a parameter.
    blocks : ndarray, (block + 1,)
        Where each block of those starts. Within one, the entries of random slopes come first.
    priors : ndarray, (entry, 4)
        Rows for `densities.prior_density` where every learned scale is one: of the free means,
        each covariance's scales, covariates' effects on the segments' log-odds, and the learned
        scales themselves.
    learned : Learned
    extra_prior : ndarray, (extra, 5)
        The priors of the last free means, which are `extras.Extras`.
    cutpoint_shift : ndarray, (entry,) or (0,)
        The sampler measures utilities and cutpoints from the average profile, and the model from
        the reference. This times the free means is the gap, if there is one.
    together : ndarray, (slope, slope)
        1 where two slopes are in the same correlated block, else 0.
    frame : ndarray, (slope, slope + extra)
        1 for the entries of V that the correlation move changes, else 0.
    eta : float
        The LKJ shape at full strength.
    learns_strength : bool
    origins : ndarray
        The random slopes whose means are pinned at zero.
    concentration : float
    is_process : bool
        As in `Segments`.
    """

    panel: Panel
    pairs: Pairs
    people: int
    free: np.ndarray
    blocks: np.ndarray
    priors: np.ndarray
    learned: Learned
    extra_prior: np.ndarray
    cutpoint_shift: np.ndarray
    together: np.ndarray
    frame: np.ndarray
    eta: float
    learns_strength: bool
    origins: np.ndarray
    concentration: float
    is_process: bool


class Fit(NamedTuple):
    """Everyone's latent slopes (coef, lane), with their log-likelihoods and its gradient."""

    slopes: np.ndarray
    value: np.ndarray
    gradient: np.ndarray


class State(NamedTuple):
    """One chain's position.

    Attributes
    ----------
    means : ndarray, (row, coef)
    sd, cholesky : ndarray, (segment, slope) and (segment, slope, slope)
        Their first axis has length one if the segments share a covariance.
    offsets : ndarray, (slope, lane)
    logits : ndarray, (1 + covariate, segment)
        The segments' log-weights, up to a constant; then any covariates' effects on them.
    scales : ndarray, (scale,)
        The learned scales.
    strength : ndarray, (1,)
        That of the correlations; 1 unless it is learned.
    mask : ndarray of bool, (segment, lane)
        Who is in which segment.
    z : ndarray, (row, lane)
        A constant, the centred covariates and, if there are several segments, ``mask``.
    z_gram : ndarray, (segment, row, row)
        ``z @ z.T`` over the people who have each covariance, so its first entry counts them.
    priors : ndarray, (entry, 4)
        `Posterior.priors` at the current ``scales``.
    current, trial : Fit
        The cached likelihood, and scratch space.
    kernel, team : int
        The addresses of the kernel, and of a `Team`'s call if the chain has one.
    """

    means: np.ndarray
    sd: np.ndarray
    cholesky: np.ndarray
    offsets: np.ndarray
    logits: np.ndarray
    scales: np.ndarray
    strength: np.ndarray
    mask: np.ndarray
    z: np.ndarray
    z_gram: np.ndarray
    priors: np.ndarray
    current: Fit
    trial: Fit
    kernel: int
    team: int


class Tuning(NamedTuple):
    """What warm-up adapts, and then freezes.

    Attributes
    ----------
    hessian, slope_hessian : ndarray, (coef, coef) and (slope, slope)
        The respondents' average negative log-likelihood Hessian, and its random slopes' corner.
    pulls : ndarray, (slope, lane)
        With H that corner, a person's log-likelihood is roughly ``pull @ b - b @ H @ b / 2``.
    mean_root : ndarray, (entry, entry)
        The inverse Cholesky factor of the free means' mass, block by block. It follows the
        segments and the priors.
    mass_diagonal : ndarray, (entry,)
    steps, person_steps : ndarray, (move,) and (lane,)
        Leapfrog step sizes.
    rescaling_chances : ndarray, (partition,)
        How often each partition of the learned scales moves with its entries.
    target_accept : float
    gain : ndarray, (1,)
        How fast step sizes adapt in this sweep.
    outcome : ndarray, (2,)
        The last location move's chance of acceptance, and whether it diverged.
    """

    hessian: np.ndarray
    slope_hessian: np.ndarray
    pulls: np.ndarray
    mean_root: np.ndarray
    mass_diagonal: np.ndarray
    steps: np.ndarray
    person_steps: np.ndarray
    rescaling_chances: np.ndarray
    target_accept: float
    gain: np.ndarray
    outcome: np.ndarray


class Draws(NamedTuple):
    """States, stacked along a first axis, and how the sweeps that led to each went.

    ``mask`` and the log-likelihoods ``value`` have no lanes unless the model needs them.
    """

    means: np.ndarray
    sd: np.ndarray
    cholesky: np.ndarray
    offsets: np.ndarray
    logits: np.ndarray
    scales: np.ndarray
    strength: np.ndarray
    mask: np.ndarray
    value: np.ndarray
    acceptance: np.ndarray
    diverging: np.ndarray
