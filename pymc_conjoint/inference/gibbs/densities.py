"""The priors that the compiled moves know."""

import numpy as np

from pymc_conjoint.families.compiling import inner

NORMAL, STUDENT_T, LAPLACE = range(3)
#: The columns of a table of priors.
KIND, CENTRE, SCALE, DEGREES = range(4)


@inner
def prior_density(table: np.ndarray, row: int, x: float) -> tuple[float, float]:
    """Return the log-density at ``x``, up to a constant, and its derivative.

    A scale's prior is the symmetric density that folds to it, since a scale may take either sign.
    """
    scale = table[row, SCALE]
    z = (x - table[row, CENTRE]) / scale
    if table[row, KIND] == NORMAL:
        return -0.5 * z * z, -z / scale
    if table[row, KIND] == LAPLACE:
        return -abs(z), -np.sign(z) / scale
    nu = table[row, DEGREES]
    return -0.5 * (nu + 1) * np.log1p(z * z / nu), -(nu + 1) * z / (nu + z * z) / scale
