"""The priors that the compiled moves know."""

import numpy as np

from pymc_conjoint.families.compiling import inner
from pymc_conjoint.inference.gibbs.records import Posterior

NORMAL, STUDENT_T, LAPLACE, FLAT, LOG_NORMAL, FOLDED_STUDENT_T, JOINT_STUDENT_T = range(7)
#: What the prior of an extra parameter x is on: x, exp(x), its cutpoint, or it is a gamma's log,
#: or a beta's logit.
PLAIN, POSITIVE, CUTPOINT, LOG_GAMMA, LOGIT_BETA = range(5)
#: The columns of a table of priors.
KIND, CENTRE, SCALE, DEGREES, SUBJECT = range(5)


@inner
def _student_t(z: float, nu: float) -> tuple[float, float]:
    """Return the density for an odd ``nu``, which needs no logarithm, and its log's derivative."""
    base = nu / (nu + z * z)
    power = base
    for _ in range(int(nu) // 2):
        power *= base
    return power, -(nu + 1) * z * base / nu


@inner
def density(kind: float, centre: float, scale: float, nu: float, x: float) -> tuple[float, float]:
    """Return the log-density at ``x``, up to a constant and -log(scale), and its derivative.

    A scale's prior is the symmetric density that folds to it, since a scale may take either sign.
    """
    if kind == FLAT:
        return 0.0, 0.0
    z = (x - centre) / scale
    if kind == NORMAL:
        return -0.5 * z * z, -z / scale
    if kind == FOLDED_STUDENT_T:
        near, near_slope = _student_t(z, nu)
        far, far_slope = _student_t((x + centre) / scale, nu)
        return np.log(near + far), (near * near_slope + far * far_slope) / (near + far) / scale
    if kind == LOG_NORMAL:
        logarithm = np.log(abs(x))
        z = (logarithm - centre) / scale
        return -logarithm - 0.5 * z * z, -(1 + z / scale) / x
    if kind == LAPLACE:
        return -abs(z), -np.sign(z) / scale
    return -0.5 * (nu + 1) * np.log(1 + z * z / nu), -(nu + 1) * z / (nu + z * z) / scale


@inner
def prior_density(table: np.ndarray, row: int, x: float) -> tuple[float, float]:
    """Return `density` for a row of a table of priors."""
    return density(table[row, KIND], table[row, CENTRE], table[row, SCALE], table[row, DEGREES], x)


@inner
def _joint_cutpoints(table: np.ndarray, x: np.ndarray) -> tuple[float, float]:
    """Return the log-density of cutpoints with a joint Student-t prior, and their precision."""
    count = 0
    cutpoint = squares = 0.0
    while count < len(table) and table[count, KIND] == JOINT_STUDENT_T:
        cutpoint += np.exp(x[count]) if count else x[count]
        squares += cutpoint**2
        count += 1
    if not count:
        return 0.0, 0.0
    power = table[0, DEGREES] + count
    spread = table[0, DEGREES] * table[0, SCALE] ** 2 + squares
    return -power * np.log(spread) / 2, power / spread


@inner
def extras_density(posterior: Posterior, point: np.ndarray, gradient: np.ndarray) -> float:
    """Return the log-prior of the extras at a point of all the free means, and add its gradient."""
    count = len(posterior.extra_prior)
    if not count:
        return 0.0
    first = len(posterior.free) - count
    shift = posterior.cutpoint_shift
    extras = point[first : first + count].copy()
    for entry in range(len(shift)):
        extras[0] -= shift[entry] * point[entry]
    by_extra = np.zeros(count)
    logp = _table_density(posterior.extra_prior, extras, by_extra)
    for row in range(count):
        gradient[first + row] += by_extra[row]
    for entry in range(len(shift)):
        gradient[entry] -= shift[entry] * by_extra[0]
    return logp


@inner
def _table_density(table: np.ndarray, x: np.ndarray, gradient: np.ndarray) -> float:
    """Return the log-prior of the extras ``x``, with Jacobians, and add its gradient."""
    logp, joint_precision = _joint_cutpoints(table, x)
    cutpoint = 0.0
    for row in range(len(table)):
        subject, grown = table[row, SUBJECT], np.exp(x[row])
        if subject == LOG_GAMMA:
            value, slope = table[row, SCALE] * x[row] - grown, table[row, SCALE] - grown
        elif subject == LOGIT_BETA:
            first, both = table[row, CENTRE], table[row, CENTRE] + table[row, SCALE]
            value = first * x[row] - both * np.log1p(grown)
            slope = first - both * grown / (1 + grown)
        else:
            is_direct = subject == PLAIN or (subject == CUTPOINT and row == 0)
            cutpoint = x[row] if is_direct else cutpoint + grown
            if table[row, KIND] == JOINT_STUDENT_T:
                value, slope = 0.0, -joint_precision * cutpoint
            else:
                value, slope = prior_density(table, row, cutpoint)
            if not is_direct:
                # A cutpoint also moves with the first one, and with the gaps in between.
                for earlier in range(row):
                    gradient[earlier] += slope * (np.exp(x[earlier]) if earlier else 1.0)
                value, slope = value + x[row], slope * grown + 1
        logp += value
        gradient[row] += slope
    return logp
