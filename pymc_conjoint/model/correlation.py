"""LKJ correlations from a row-normalised Bartlett factor.

If A is lower triangular with standard normals below the diagonal and the square root of a
chi-squared(d - k) at position k on it, AA' is Wishart(d), and its correlation matrix is LKJ(eta)
for d = K + 2 eta - 1. This holds for any eta and any K, and does not depend on PyMC's version.

Each correlation has the variance 1 / d. So dividing d by the square of a strength s, from 0 to 1,
multiplies the typical correlation by s.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.pytensorf import floatX
from pytensor.tensor import TensorVariable

from pymc_conjoint.model.transforms import StandardisedLog

#: The learned strength is uniform from here to 1. No survey could tell less from none at all.
LEAST_STRENGTH = 0.2


@dataclass(frozen=True)
class Bartlett:
    """The layout of the factor for slopes that are correlated within blocks.

    Attributes
    ----------
    below : ndarray of bool, (slope, slope)
        The free entries under the diagonal.
    degrees : ndarray, (slope,)
        The Wishart degrees of freedom of each slope's block, at full strength.
    """

    below: np.ndarray
    degrees: np.ndarray

    @classmethod
    def of(cls, blocks: np.ndarray, eta: float) -> Self:
        """Lay out the factor, given the block of each slope."""
        together = blocks[:, None] == blocks
        return cls(np.tril(together, -1), together.sum(axis=1) + 2 * eta - 1)

    @property
    def rows(self) -> np.ndarray:
        """The rows with anything to normalise: all but the first of each block."""
        return np.flatnonzero(self.below.any(axis=1))

    def add_to_model(
        self, name: str, batch: tuple[int, ...] = (), strength: TensorVariable | None = None
    ) -> tuple[TensorVariable, list[TensorVariable]]:
        """Add the free variables; return the correlations' Cholesky factors, and the variables."""
        size, rows = len(self.degrees), self.rows
        factor = pt.broadcast_to(pt.eye(size), (*batch, size, size))
        if not rows.size:
            return factor, []
        degrees = floatX(self.degrees[rows])
        options = {}
        if strength is not None:
            degrees = degrees / strength**2
            options = {"default_transform": StandardisedLog()}
        degrees = degrees - floatX(self.below.sum(axis=1)[rows])
        squares = pm.ChiSquared(f"{name}_diagonal", degrees, shape=(*batch, len(rows)), **options)
        lower = pm.Normal(f"{name}_lower", shape=(*batch, int(self.below.sum())))
        factor = factor[..., rows, rows].set(pt.sqrt(squares))
        factor = factor[..., *np.nonzero(self.below)].set(lower)
        return factor / pt.sqrt((factor**2).sum(axis=-1, keepdims=True)), [squares, lower]

    def draw(self, strength: float, rng: np.random.Generator) -> np.ndarray:
        """Draw a Cholesky factor from the prior."""
        diagonal = rng.chisquare(self.degrees / strength**2 - self.below.sum(axis=1))
        factor = np.diag(np.sqrt(diagonal)) + self.below * rng.standard_normal(self.below.shape)
        return factor / np.linalg.norm(factor, axis=1, keepdims=True)

    def free_values(
        self, cholesky: np.ndarray, strength: np.ndarray, rng: np.random.Generator
    ) -> list[np.ndarray]:
        """Draw the free variables given Cholesky factors, and strengths that broadcast to rows.

        The lengths of the rows are independent of everything else, in the posterior too.
        """
        if not self.rows.size:
            return []
        squared_lengths = rng.chisquare(self.degrees / strength**2, cholesky.shape[:-1])
        factor = cholesky * np.sqrt(squared_lengths)[..., None]
        return [factor[..., self.rows, self.rows] ** 2, factor[..., self.below]]
