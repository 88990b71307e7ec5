"""The move of the covariance's factor that holds the respondents' standardised offsets fixed.

The rows of a K x d standard normal matrix V, once normalised to U, give U U' an LKJ distribution
with 2 eta = d - K + 1. Each move draws such a V, and d offsets a person, given the current state.
It holds each scale's ratio to the length of its row, so slopes are linear in V and the target is
nearly normal, however collinear the columns. Scales change a little, and correlations a lot.
"""

from typing import Any

import numpy as np

from pymc_conjoint.families.compiling import addressed, inlined, inner
from pymc_conjoint.inference.gibbs.algebra import (
    add_scaled,
    apply,
    apply_each,
    assign,
    cholesky,
    cross,
    invert_lower,
    only,
    row_dot,
    row_norms,
    scale_each,
    scale_rows,
    transposed,
    whitener,
)
from pymc_conjoint.inference.gibbs.densities import SCALE, prior_density
from pymc_conjoint.inference.gibbs.hmc import adapt, hmc_step, keep_trial
from pymc_conjoint.inference.gibbs.kernel import evaluate_trial
from pymc_conjoint.inference.gibbs.records import CORRELATION, Posterior, State, Tuning
from pymc_conjoint.inference.gibbs.respondents import lane_normals
from pymc_conjoint.inference.gibbs.strength import wishart_degrees


@inner
def _directions(
    position: np.ndarray, start: np.ndarray, whiten: np.ndarray, frame: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each segment's U, and the lengths of the rows of its V."""
    u, norms = start.copy(), np.empty(start.shape[:2])
    moves = position.reshape(start.shape)
    for segment in range(len(start)):
        add_scaled(u[segment], 1.0, transposed(whiten[segment]) @ (moves[segment] * frame))
        assign(norms[segment], row_norms(u[segment]))
        assign(u[segment], scale_rows(1 / norms[segment], u[segment]))
    return u, norms


@inlined
def correlation_target(position: np.ndarray, context: Any, moved: bool) -> tuple[float, np.ndarray]:
    """Return the density of every V. ``excess`` is the part of 2 eta that d does not supply."""
    posterior, state, start, whiten, units, offsets, centre, excess = context
    directions, norms = _directions(position, start, whiten, posterior.frame)
    fit, (size, width) = state.trial if moved else state.current, posterior.frame.shape
    sd = units * norms
    if moved:
        assign(fit.slopes, centre)
        deviations = apply_each(scale_each(sd, directions), offsets, state.mask)
        add_scaled(fit.slopes, np.float32(1), deviations)
        evaluate_trial(posterior.panel, state)
    logp, whitened = fit.value.sum(), np.empty(start.shape)
    for segment in range(len(start)):
        u, pull = directions[segment], only(fit.gradient[:size], state.mask, segment, len(start))
        gradient, turn = scale_rows(units[segment], cross(pull, offsets)), np.zeros(u.shape)
        if excess.any():
            inverse = invert_lower(cholesky(u @ transposed(u)))
            turn = scale_rows(excess, transposed(inverse) @ (inverse @ u))
            for k in range(size):
                logp -= excess[k] * np.log(inverse[k, k])
        for k in range(size):
            norm, radial = norms[segment, k], row_dot(turn, k, u, k, width)
            value, slope = prior_density(state.priors, len(posterior.free) + k, sd[segment, k])
            # The logarithm is the Jacobian from a scale to its ratio.
            logp += value + np.log(norm) - 0.5 * norm**2
            outwards = slope * units[segment, k] + (1 - radial) / norm - norm
            for j in range(width):
                gradient[k, j] += turn[k, j] / norm + outwards * u[k, j]
        assign(whitened[segment], (whiten[segment] @ gradient) * posterior.frame)
    return logp, whitened.reshape(position.shape)


_correlation_step = hmc_step(correlation_target, length=2.5)


@addressed
def move_correlations(
    posterior: Posterior, state: State, tuning: Tuning, rng: np.random.Generator
) -> None:
    """Move the correlations, and the scales with them, by HMC on V."""
    (size, width), segments, lanes = posterior.frame.shape, len(state.sd), state.z.shape[1]
    start, whiten = np.zeros((segments, size, width)), np.empty((segments, size, size))
    excess, stiffness, units = np.zeros(size), np.ones(size), np.empty(state.sd.shape)
    for own in range(segments):
        for k in range(size):
            degrees = max(1.0, posterior.frame[k].sum())
            if degrees > 1:
                excess[k] = wishart_degrees(posterior, k, state.strength[0]) - degrees
            length = 0.0
            for _ in range(int(degrees)):
                length += rng.standard_normal() ** 2
            units[own, k] = state.sd[own, k] / np.sqrt(length)
            stiffness[k] = 1 + max(0.0, excess[k]) / degrees
            stiffness[k] += (units[own, k] / state.priors[len(posterior.free) + k, SCALE]) ** 2
            for j in range(k + 1):
                start[own, k, j] = np.sqrt(length) * state.cholesky[own, k, j]
                bend = units[own, k] * tuning.slope_hessian[k, j] * units[own, j]
                whiten[own, k, j] = state.z_gram[own, 0, 0] * posterior.together[k, j] * bend
        assign(whiten[own], whitener(whiten[own], stiffness))
    offsets = np.empty((width, lanes), np.float32)
    assign(offsets, state.offsets)
    assign(offsets[size:], lane_normals(width - size, posterior.people, lanes, rng))
    centre = apply(transposed(state.means), state.z)

    context = (posterior, state, start, whiten, units, offsets, centre, excess)
    position, accepted, ratio = _correlation_step(
        context, (segments * size, width), tuning.steps[CORRELATION], rng
    )
    adapt(tuning.steps, CORRELATION, ratio, tuning.target_accept, tuning.gain[0])
    if accepted:
        (u, norms), factors = _directions(position, start, whiten, posterior.frame), whiten
        for own in range(segments):
            assign(factors[own], cholesky(u[own] @ transposed(u[own])))
            assign(u[own], invert_lower(factors[own]) @ u[own])
            # A matrix that is singular to rounding error has no offsets to go back to.
            if not factors[own, -1, -1] > 0:
                return
        assign(state.sd, units * norms)
        assign(state.cholesky, factors)
        assign(state.offsets, apply_each(u, offsets, state.mask))
        keep_trial(state)
