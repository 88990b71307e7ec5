"""The standard normal distribution on lanes, for probit links."""

from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy.special import erfcx

from pymc_conjoint.families.compiling import inner
from pymc_conjoint.families.lanes import exp, log, maximum, where_positive


def _smooth_part(s: np.ndarray) -> np.ndarray:
    t = (s + 1) / 2
    return erfcx(4 * (1 / t - 1) / np.sqrt(2)) / (2 * t)


# With t = 4 / (4 + z), P(Z > z) is exp(-z**2 / 2) times t times a smooth function of t.
_SERIES = Chebyshev.interpolate(_smooth_part, 20).convert(kind=Polynomial).coef[::-1].copy()


@inner
def _scaled_tail(z: Any) -> Any:
    """Return ``P(Z > |z|) * exp(z**2 / 2)``."""
    t = 4.0 / (4.0 + maximum(z, 0.0 - z))
    s, total = 2.0 * t - 1.0, 0.0 * t
    for coefficient in _SERIES:
        total = total * s + coefficient
    return t * total


@inner
def normal_cdf(z: Any) -> Any:
    """Return the standard normal distribution function."""
    tail = _scaled_tail(z) * exp(-0.5 * z * z)
    return where_positive(z, 1.0 - tail, tail)


@inner
def log_normal_cdf(z: Any) -> tuple[Any, Any]:
    """Return the logarithm of `normal_cdf` and its derivative, for float32 lanes."""
    scaled, bell = _scaled_tail(z), exp(-0.5 * z * z)
    body = where_positive(z, 1.0 - scaled * bell, scaled)
    value = log(body) + where_positive(z, 0.0, -0.5 * z * z)
    return value, where_positive(z, bell, 1.0) / (np.sqrt(2 * np.pi) * body)
