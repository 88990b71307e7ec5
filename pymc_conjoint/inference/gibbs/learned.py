"""The default priors' learned scales, translated into the sampler's terms."""

import numpy as np

from pymc_conjoint.inference.gibbs.densities import FOLDED_STUDENT_T, LOG_NORMAL, STUDENT_T
from pymc_conjoint.inference.gibbs.records import Learned
from pymc_conjoint.model.learned import (
    COVARIATE,
    KINDS,
    RELEVANCE,
    SHIFT,
    SIZE,
    TERM,
    TERM_DEGREES,
    VARIATION,
    DefaultPriors,
)

#: The kinds that move together with their entries, set by set. Earlier kinds take precedence.
_PARTITIONS = ([RELEVANCE], [TERM, SIZE], [SHIFT, COVARIATE])


def scale_priors(defaults: DefaultPriors) -> np.ndarray:
    """Return the learned scales' own rows of `Posterior.priors`."""
    kinds = defaults.kinds
    priors = np.tile([STUDENT_T, 0.0, 1.0, TERM_DEGREES], (len(kinds), 1))
    priors[kinds == RELEVANCE] = FOLDED_STUDENT_T, 1.0, 1.0, TERM_DEGREES
    for kind in (SIZE, VARIATION):
        centre, sigma = defaults.log_normal(kind)
        priors[kinds == kind] = np.column_stack([0 * sigma + LOG_NORMAL, centre, sigma, 0 * sigma])
    return priors


def read_learned(
    defaults: DefaultPriors, factors: np.ndarray, is_logarithm: np.ndarray, packed: int
) -> Learned:
    """Plan the moves of the learned scales.

    Parameters
    ----------
    defaults : DefaultPriors
    factors, is_logarithm : ndarray
        As in `DefaultPrior`, for the rows of `Posterior.priors` before the scales' own.
    packed : int
        How many of those are means and scales, which the likelihood depends on.
    """
    kinds = defaults.kinds
    own_factors = np.full((len(kinds), len(KINDS)), -1)
    own_factors[kinds == RELEVANCE] = defaults.relevance.factors
    factors = np.vstack([factors, own_factors])
    is_logarithm = np.append(is_logarithm, np.zeros(len(kinds), dtype=bool))
    governs = np.zeros((len(kinds), len(factors)), dtype=bool)
    rows, slots = np.nonzero(factors >= 0)
    governs[factors[rows, slots], rows] = True

    is_linear = ~is_logarithm & (np.arange(len(factors)) < packed)
    can_rescale = ~(governs & ~is_linear).any(axis=1)
    partitions = [_disjoint(governs, order, kinds, can_rescale) for order in _PARTITIONS]
    partitions = [partition for partition in partitions if partition]
    chosen = np.zeros((len(partitions), len(kinds)), dtype=int)
    groups = np.full((len(partitions), packed), -1)
    for number, partition in enumerate(partitions):
        chosen[number, : len(partition)] = partition
        for group, index in enumerate(partition):
            groups[number, governs[index, :packed]] = group

    changes = [_changes(d, governs, kinds) for d in _directions(kinds, factors)]
    return Learned(
        factors,
        is_logarithm,
        changes=np.vstack([np.zeros((0, 4), dtype=int), *changes]),
        directions=np.cumsum([0, *map(len, changes)]),
        chosen=chosen,
        groups=groups,
    )


def _disjoint(
    governs: np.ndarray, order: list[int], kinds: np.ndarray, is_allowed: np.ndarray
) -> list[int]:
    """Pick scales, kind by kind, so that no entry has two of them."""
    is_taken = np.zeros(governs.shape[1], dtype=bool)
    chosen = []
    for kind in order:
        for index in np.flatnonzero((kinds == kind) & is_allowed).tolist():
            if not (governs[index] & is_taken).any():
                chosen.append(index)
                is_taken |= governs[index]
    return chosen


def _directions(kinds: np.ndarray, factors: np.ndarray) -> list[np.ndarray]:
    """Return each scale alone, then each against those that it multiplies, which cancels out."""
    alone = np.eye(len(kinds), dtype=int)
    trades = []
    for kind in (TERM, RELEVANCE):
        if (kinds == kind).any():
            sizes = np.unique(factors[factors[:, kind] >= 0, SIZE])
            trades.append(alone[sizes].sum(axis=0) - (kinds == kind))
    for covariate in np.flatnonzero(kinds == COVARIATE):
        shifts = np.unique(factors[factors[:, COVARIATE] == covariate, SHIFT])
        if (shifts >= 0).any():
            trades.append(alone[covariate] - alone[shifts[shifts >= 0]].sum(axis=0))
    return [*alone, *trades]


def _changes(direction: np.ndarray, governs: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    """Return the rows of `Learned.changes` for one direction."""
    moved = np.flatnonzero(direction)
    of_sigma = direction[moved] @ governs[moved]
    of_centre = (direction * (kinds != VARIATION))[moved] @ governs[moved]
    of_value = np.pad(direction, (len(of_sigma) - len(direction), 0))
    powers = np.column_stack([of_value, of_centre, of_sigma])
    rows = np.flatnonzero(powers.any(axis=1))
    return np.column_stack([rows, powers[rows]])
