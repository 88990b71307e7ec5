"""Splitting the means into blocks that say little about each other, so that each is cheap."""

import numpy as np
from scipy.sparse.csgraph import connected_components

#: Blocks are merged up to this many entries, which take no time to factor.
_SMALL_BLOCK = 64
#: Covariates stay together beyond this correlation, or partial correlation.
_LINKED = 0.45


def row_blocks(z: np.ndarray, entries: np.ndarray) -> np.ndarray:
    """Return the block of each row of the means; the constant's comes last.

    Parameters
    ----------
    z : ndarray, (respondent, covariate)
        Centred, and so orthogonal to the constant.
    entries : ndarray, (row,)
        How many free entries each row has: the constant, the covariates, then any segments.
    """
    cluster = np.zeros(len(entries), dtype=int)
    cluster[1 : 1 + z.shape[1]] = 1 + _linked_covariates(z)
    sizes = np.bincount(cluster, entries).astype(int)
    block_of_cluster = np.zeros(len(sizes), dtype=int)
    block = filled = 0
    for index, size in enumerate(sizes.tolist()):
        if filled and filled + size > _SMALL_BLOCK:
            block += 1
            filled = 0
        block_of_cluster[index] = block
        filled += size
    return block - block_of_cluster[cluster]


def _linked_covariates(z: np.ndarray) -> np.ndarray:
    if not z.shape[1]:
        return np.zeros(0, dtype=int)
    gram = z.T @ z
    is_linked = np.zeros(gram.shape, dtype=bool)
    for matrix in (gram, np.linalg.pinv(gram, hermitian=True)):
        lengths = np.sqrt(np.abs(np.diag(matrix)))
        is_linked |= np.abs(matrix) > _LINKED * np.outer(lengths, lengths)
    return connected_components(is_linked, directed=False)[1]
