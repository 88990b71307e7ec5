"""A pooled estimate that always exists, for checks that must not fail on awkward data."""

import numpy as np

from pymc_conjoint.design.design import Design
from pymc_conjoint.families.parametric import Parametric
from pymc_conjoint.inference.newton import likelihood_derivatives
from pymc_conjoint.inference.ols.regression import cluster_totals

#: The precision of a weak normal penalty on scaled coefficients, which settles any separation.
_PENALTY = 0.01
_MAX_STEPS = 50
#: The most that one step may change a scaled coefficient.
_LONGEST_STEP = 1.0
#: Newton's method stops this close to the maximum, in squared standard errors.
_DECREMENT = 0.01


def penalised_estimate(design: Design) -> tuple[np.ndarray, np.ndarray]:
    """Return everyone's common slopes in the user's units, and their covariance.

    That is clustered by respondent, and never less than the classical one.
    """
    family = design.family
    scale = np.array([column.scale for column in design.structure.coding.coefs])
    weight = design.weights[design.respondent_index]
    derivatives, task = likelihood_derivatives(design, design.X, scale, weight)
    unit = family.unit(design.observed)
    start = np.zeros(len(scale))
    if isinstance(family, Parametric):
        start[0] = family.intercept(design.observed) / unit
        start = np.append(start, family.start(design.observed))

    point = start
    for _ in range(_MAX_STEPS):
        _, scores, information = derivatives(point)
        gradient = scores.sum(axis=0) - _PENALTY * (point - start)
        curvature, axes = np.linalg.eigh(information)
        classical = (axes / (np.abs(curvature) + _PENALTY)) @ axes.T
        step = classical @ gradient
        point = point + step / max(1.0, np.abs(step).max() / _LONGEST_STEP)
        if gradient @ step < _DECREMENT:
            break

    totals = cluster_totals(scores, design.respondent_index[task], len(design.respondents))
    clustered = classical @ totals.T @ totals @ classical
    # With few respondents the clustered errors are far too small, and the classical ones a floor.
    is_too_small = np.trace(clustered @ information) < np.trace(classical @ information)
    covariance = (classical if is_too_small else clustered)[: len(scale), : len(scale)]
    units = unit / scale
    return point[: len(scale)] * units, covariance * np.outer(units, units)
