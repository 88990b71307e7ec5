"""The mass matrix of the means and scales: their likelihood's curvature, plus their priors'."""

import numpy as np

from pymc_conjoint.families.compiling import inner
from pymc_conjoint.inference.gibbs.algebra import add_scaled, assign, cross, row_dot, whitener
from pymc_conjoint.inference.gibbs.densities import SCALE
from pymc_conjoint.inference.gibbs.records import Posterior, State, Tuning

#: A block of means with more entries than this is too slow to factor in every sweep.
LARGE_BLOCK = 128


@inner
def row_gram(state: State) -> np.ndarray:
    """Return ``z @ z.T`` over everyone."""
    gram = np.zeros(state.z_gram.shape[1:])
    for segment in range(len(state.z_gram)):
        add_scaled(gram, 1.0, state.z_gram[segment])
    return gram


@inner
def mean_curvature(free: np.ndarray, gram: np.ndarray, hessian: np.ndarray) -> np.ndarray:
    """Return the likelihood's curvature in some entries of the means, with the offsets fixed."""
    curvature = np.empty((len(free), len(free)))
    for i in range(len(free)):
        for j in range(len(free)):
            curvature[i, j] = gram[free[i, 0], free[j, 0]] * hessian[free[i, 1], free[j, 1]]
    return curvature


@inner
def sd_curvature(deviations: np.ndarray, tuning: Tuning) -> np.ndarray:
    """Return the likelihood's curvature in all the scales, given `deviations_of`."""
    size = len(tuning.slope_hessian)
    curvature = np.zeros((len(deviations), len(deviations)))
    for first in range(0, len(deviations), max(1, size)):
        segment = deviations[first : first + size]
        products = cross(segment, segment)
        for k in range(size):
            for j in range(size):
                curvature[first + k, first + j] = products[k, j] * tuning.slope_hessian[k, j]
    return curvature


@inner
def prior_precision(priors: np.ndarray, start: int, stop: int) -> np.ndarray:
    """Return one over the squared scale of some rows of a table of priors."""
    precision = np.empty(stop - start)
    for row in range(start, stop):
        precision[row - start] = priors[row, SCALE] ** -2.0
    return precision


@inner
def update_mass(posterior: Posterior, state: State, tuning: Tuning, only_priors: bool) -> None:
    """Set the free means' mass from the curvature, the segments' members and the priors.

    If ``only_priors`` have changed, a large block keeps its correlations and follows its diagonal.
    """
    gram = row_gram(state)
    largest = max(LARGE_BLOCK, 2 * len(state.offsets))
    for block in range(len(posterior.blocks) - 1):
        start = posterior.blocks[block]
        stop = posterior.blocks[block + 1]
        free = posterior.free[start:stop]
        precision = prior_precision(state.priors, start, stop)
        change = np.empty(len(free))
        for i in range(len(free)):
            row, coef = free[i]
            diagonal = gram[row, row] * tuning.hessian[coef, coef] + precision[i]
            change[i] = np.sqrt(tuning.mass_diagonal[start + i] / diagonal)
            tuning.mass_diagonal[start + i] = diagonal
        if only_priors and len(free) > largest:
            for i in range(len(free)):
                for j in range(i + 1):
                    tuning.mean_root[start + i, start + j] *= change[j]
        else:
            root = whitener(mean_curvature(free, gram, tuning.hessian), precision)
            for i in range(len(free)):
                assign(tuning.mean_root[start + i, start:], root[i])


@inner
def colour(position: np.ndarray, root: np.ndarray, blocks: np.ndarray, result: np.ndarray) -> None:
    """Add ``root.T @ position`` to a vector, for a block-diagonal and lower triangular root."""
    for block in range(len(blocks) - 1):
        start = blocks[block]
        into = result[start:]
        for i in range(start, blocks[block + 1]):
            entry = position[i]
            row = root[i, start:]
            for j in range(i + 1 - start):
                into[j] += entry * row[j]


@inner
def whiten(gradient: np.ndarray, root: np.ndarray, blocks: np.ndarray, result: np.ndarray) -> None:
    """Set a vector to ``root @ gradient``, for the same kind of root."""
    for block in range(len(blocks) - 1):
        start = blocks[block]
        part = gradient[start:].reshape((1, len(gradient) - start))
        for i in range(start, blocks[block + 1]):
            row = root[i, start:].reshape((1, len(root) - start))
            result[i] = row_dot(row, 0, part, 0, i + 1 - start)
