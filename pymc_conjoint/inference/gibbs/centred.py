"""Moves of the population that hold every respondent's slopes fixed.

They need no likelihood, and mix well where each respondent's answers say a lot.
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
    row_norms,
    scale_each,
    scale_rows,
    transposed,
    whitener,
)
from pymc_conjoint.inference.gibbs.densities import (
    CENTRE,
    KIND,
    NORMAL,
    SCALE,
    extras_density,
    prior_density,
)
from pymc_conjoint.inference.gibbs.hmc import adapt, hmc_step, normals
from pymc_conjoint.inference.gibbs.mass import LARGE_BLOCK
from pymc_conjoint.inference.gibbs.records import COVARIANCE, Posterior, State, Tuning
from pymc_conjoint.inference.gibbs.strength import wishart_degrees


@addressed
def move_means(
    posterior: Posterior, state: State, tuning: Tuning, rng: np.random.Generator
) -> None:
    """Draw the random slopes' means and covariate effects from their conjugate normal."""
    size, (segments, rows) = len(state.offsets), state.z_gram.shape[:2]
    whiten = scale_each(state.sd, state.cholesky)
    precision, moves = np.empty(whiten.shape), np.empty((segments, size, rows))
    for segment in range(segments):
        assign(whiten[segment], invert_lower(whiten[segment]))
        assign(precision[segment], transposed(whiten[segment]) @ whiten[segment])
    pull = np.zeros((rows, size))
    for segment in range(segments):
        own = only(state.offsets, state.mask, segment, segments)
        add_scaled(pull, 1.0, cross(state.z, own) @ whiten[segment])

    change = np.zeros((rows, size))
    for block in range(len(posterior.blocks) - 1):
        start = end = posterior.blocks[block]
        while end < posterior.blocks[block + 1] and posterior.free[end, 1] < size:
            end += 1
        for first in range(start, end, LARGE_BLOCK):
            last = min(first + LARGE_BLOCK, end)
            _draw_means(posterior, state, precision, pull, change, first, last, rng)
    for segment in range(segments):
        assign(moves[segment], whiten[segment] @ transposed(change))
    add_scaled(state.offsets, np.float32(-1), apply_each(moves, state.z, state.mask))
    add_scaled(state.means, 1.0, change)


@inner
def _draw_means(
    posterior: Posterior,
    state: State,
    precision: np.ndarray,
    pull: np.ndarray,
    change: np.ndarray,
    start: int,
    stop: int,
    rng: np.random.Generator,
) -> None:
    """Draw the ``change`` in a group of means, and update the ``pull`` on all of them.

    A prior that is not normal is stood in for by a wide normal, and corrected for by Metropolis.
    """
    free, prior, count = posterior.free[start:stop], state.priors[start:stop], stop - start
    mass, force, stiffness = np.zeros((count, count)), np.empty((count, 1)), np.empty(count)
    for i in range(count):
        row, coef = free[i, 0], free[i, 1]
        for own in range(len(precision)):
            for j in range(count):
                mass[i, j] += state.z_gram[own, row, free[j, 0]] * precision[own, coef, free[j, 1]]
        stiffness[i] = (1.0 if prior[i, KIND] == NORMAL else 0.1) / prior[i, SCALE] ** 2
        force[i, 0] = pull[row, coef] - stiffness[i] * (state.means[row, coef] - prior[i, CENTRE])
    whiten = whitener(mass, stiffness)
    draw = normals(count, 1, rng)
    add_scaled(draw, 1.0, whiten @ force)
    draw = transposed(whiten) @ draw

    ratio = _cutpoint_ratio(posterior, state, change, start, draw)
    for i in range(count):
        old = state.means[free[i, 0], free[i, 1]]
        for sign, x in ((1.0, old + draw[i, 0]), (-1.0, old)):
            stand_in = -0.5 * stiffness[i] * (x - prior[i, CENTRE]) ** 2
            ratio += sign * (prior_density(prior, i, x)[0] - stand_in)
    if not np.log(rng.random()) < ratio:
        return
    for i in range(count):
        row, coef = free[i]
        change[row, coef] = draw[i, 0]
        for own in range(len(precision)):
            for other in range(len(pull)):
                weight = draw[i, 0] * state.z_gram[own, row, other]
                for k in range(pull.shape[1]):
                    pull[other, k] -= weight * precision[own, coef, k]


@inner
def _cutpoint_ratio(
    posterior: Posterior, state: State, change: np.ndarray, start: int, draw: np.ndarray
) -> float:
    """Return how the cutpoints' log-prior changes, as they follow a draw of some means."""
    if not len(posterior.cutpoint_shift):
        return 0.0
    point = np.empty(len(posterior.free))
    for entry in range(len(point)):
        row, coef = posterior.free[entry]
        point[entry] = state.means[row, coef]
        if coef < change.shape[1]:
            point[entry] += change[row, coef]
    unused_gradient = np.zeros(len(point))
    before = extras_density(posterior, point, unused_gradient)
    for i in range(len(draw)):
        point[start + i] += draw[i, 0]
    return extras_density(posterior, point, unused_gradient) - before


@inner
def _displace(start: np.ndarray, position: np.ndarray, together: np.ndarray) -> np.ndarray:
    factor = start.copy()
    for i in range(len(start)):
        for j in range(i):
            factor[i, j] += together[i, j] * position[i, j]
        factor[i, i] += position[i, i] * np.sqrt(0.5)
    return factor


@inlined
def covariance_target(position: np.ndarray, context: Any, moved: bool) -> tuple[float, np.ndarray]:
    """Return the density of B, the Cholesky factor of the offsets' cross-products.

    With T the same factor for the slopes' residuals, Sigma's factor is L = T inverse(B). Under
    the normal hierarchy alone B's entries are independent, and nearly standard, whatever Sigma.
    LKJ(eta) and the scales' prior p give Sigma the density
    ``det(Sigma)**(eta - 1) * prod(p(s) * s**-(K + 2 eta - 2))``.
    """
    posterior, sd_priors, strength, start, residual_root, members = context
    together = posterior.together
    factor = _displace(start, position, together)
    inverse = invert_lower(factor)
    root = residual_root @ inverse
    sd = row_norms(root)
    logp, weight, power = 0.0, np.empty(len(sd)), np.empty(len(sd))
    for k in range(len(sd)):
        size, remaining = together[k].sum(), together[k, k:].sum()
        eta = (wishart_degrees(posterior, k, strength) - size + 1) / 2
        value, slope = prior_density(sd_priors, k, sd[k])
        logp += value - (size + 2 * eta - 2) * np.log(sd[k])
        weight[k] = -(slope - (size + 2 * eta - 2) / sd[k]) / sd[k]
        # The likelihood, the Jacobians of Sigma to L and of L to B, and LKJ's determinant.
        power[k] = members - remaining - (size + 1) - 2 * (eta - 1)
    gradient = transposed(root) @ scale_rows(weight, root) @ transposed(inverse)
    for i in range(len(sd)):
        for j in range(len(sd)):
            logp -= 0.5 * factor[i, j] ** 2
            gradient[i, j] = together[i, j] * (gradient[i, j] - factor[i, j]) if j <= i else 0.0
        logp += power[i] * np.log(factor[i, i])
        gradient[i, i] = (gradient[i, i] + power[i] / factor[i, i]) * np.sqrt(0.5)
    return logp, gradient


_covariance_step = hmc_step(covariance_target, length=2.2)


@addressed
def move_covariances(
    posterior: Posterior, state: State, tuning: Tuning, rng: np.random.Generator
) -> None:
    """Move each segment's scales and correlations together."""
    for segment in range(len(state.sd)):
        # With fewer respondents, the target is far from normal or undefined.
        if state.z_gram[segment, 0, 0] > 2 * len(state.offsets) + 2 * posterior.eta:
            ratio = _move_covariance(posterior, state, segment, tuning.steps[COVARIANCE], rng)
            adapt(tuning.steps, COVARIANCE, ratio, tuning.target_accept, tuning.gain[0])


@inlined
def _move_covariance(
    posterior: Posterior, state: State, segment: int, step: float, rng: np.random.Generator
) -> float:
    sd, own = state.sd[segment], only(state.offsets, state.mask, segment, len(state.sd))
    start = cholesky(cross(own, own) * posterior.together)
    residual_root = scale_rows(sd, state.cholesky[segment]) @ start
    sd_priors = state.priors[len(posterior.free) :]
    members = state.z_gram[segment, 0, 0]
    strength = state.strength[0]
    # Weak correlations have a tight prior, which counts as so many more people.
    prior_members = (len(sd) + 2 * posterior.eta - 1) * (strength**-2 - 1)
    step /= np.sqrt(1 + prior_members / members)
    context = (posterior, sd_priors, strength, start, residual_root, members)
    position, accepted, ratio = _covariance_step(context, start.shape, step, rng)
    if accepted:
        factor = _displace(start, position, posterior.together)
        root = residual_root @ invert_lower(factor)
        assign(sd, row_norms(root))
        assign(state.cholesky[segment], scale_rows(1 / sd, root))
        change = factor @ invert_lower(start)
        for k in range(len(sd)):
            change[k, k] -= 1
        add_scaled(state.offsets, np.float32(1), apply(change, own))
    return ratio
