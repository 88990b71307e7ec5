"""The move of the correlations that holds the respondents' standardised offsets fixed.

The rows of a K x d standard normal matrix V, once normalised to U, give U U' an LKJ distribution
with 2 eta = d - K + 1. Each move draws such a V, and d offsets a person, given the current state.
V has no boundary and needs no Jacobian, so it mixes well where the prior dominates.
"""

from typing import Any

import numpy as np

from pymc_conjoint.families.compiling import inner
from pymc_conjoint.families.kernel import log_likelihood
from pymc_conjoint.inference.gibbs.algebra import (
    add_scaled,
    apply,
    assign,
    cholesky,
    cross,
    invert_lower,
    row_dot,
    row_norms,
    scale_rows,
    transposed,
    whitener,
)
from pymc_conjoint.inference.gibbs.hmc import hmc_step, keep_trial
from pymc_conjoint.inference.gibbs.records import CORRELATION, Posterior, State, Tuning
from pymc_conjoint.inference.gibbs.respondents import lane_normals


@inner
def correlation_target(position: np.ndarray, context: Any, moved: bool) -> tuple[float, np.ndarray]:
    """Return the density of V. ``excess`` is the part of 2 eta that d does not supply."""
    posterior, state, start, whiten, offsets, centre, excess = context
    v = start + transposed(whiten) @ (position * posterior.frame)
    norms = row_norms(v)
    u = scale_rows(1 / norms, v)
    fit = state.trial if moved else state.current
    if moved:
        assign(fit.slopes, centre)
        add_scaled(fit.slopes, np.float32(1), apply(scale_rows(state.sd, u), offsets))
        log_likelihood(posterior.panel, fit.slopes, fit.value, fit.gradient)
    logp = fit.value.sum()
    gradient = scale_rows(state.sd, cross(fit.gradient[: len(v)], offsets))
    if excess.any():
        inverse = invert_lower(cholesky(u @ transposed(u)))
        add_scaled(gradient, 1.0, scale_rows(excess, transposed(inverse) @ (inverse @ u)))
        for k in range(len(v)):
            logp -= excess[k] * np.log(inverse[k, k])
    for k in range(len(v)):
        logp -= 0.5 * norms[k] ** 2
        radial = row_dot(gradient, k, u, k, v.shape[1])
        for j in range(v.shape[1]):
            gradient[k, j] = (gradient[k, j] - radial * u[k, j]) / norms[k] - v[k, j]
    return logp, (whiten @ gradient) * posterior.frame


_correlation_step = hmc_step(correlation_target, length=1.6)


@inner
def move_correlations(
    posterior: Posterior, state: State, tuning: Tuning, rng: np.random.Generator
) -> float:
    """Move the correlations by HMC on V; return the log acceptance ratio."""
    size, width = posterior.frame.shape
    start, mass = np.zeros((size, width)), np.empty((size, size))
    excess, stiffness = np.zeros(size), np.ones(size)
    for k in range(size):
        degrees = max(1.0, posterior.frame[k].sum())
        if degrees > 1:
            excess[k] = posterior.together[k].sum() + 2 * posterior.eta - 1 - degrees
            stiffness[k] += max(0.0, excess[k]) / degrees
        length = 0.0
        for _ in range(int(degrees)):
            length += rng.standard_normal() ** 2
        for j in range(size):
            start[k, j] = np.sqrt(length) * state.cholesky[k, j]
            curvature = state.sd[k] * tuning.hessian[k, j] * state.sd[j] * posterior.together[k, j]
            mass[k, j] = posterior.people / degrees * curvature
    whiten = whitener(mass, stiffness)
    offsets = np.empty((width, state.offsets.shape[1]), np.float32)
    assign(offsets, state.offsets)
    assign(offsets[size:], lane_normals(width - size, posterior, rng))
    centre = apply(transposed(state.means), posterior.z)

    context = (posterior, state, start, whiten, offsets, centre, excess)
    position, accepted, ratio = _correlation_step(
        context, start.shape, tuning.steps[CORRELATION], rng
    )
    if accepted:
        v = start + transposed(whiten) @ (position * posterior.frame)
        u = scale_rows(1 / row_norms(v), v)
        factor = cholesky(u @ transposed(u))
        # A matrix that is singular to rounding error has no offsets to go back to.
        if factor[-1, -1] > 0:
            assign(state.cholesky, factor)
            assign(state.offsets, apply(invert_lower(factor) @ u, offsets))
            keep_trial(state)
    return ratio
