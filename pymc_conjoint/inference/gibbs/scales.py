"""The moves of the scales that the default priors learn.

They interweave two parameterisations. Given the entries that it governs, a scale is well placed
where the data pin those entries. Given their ratios to it, it is well placed where the data do
not, as for an attribute that nobody cares about.
"""

from typing import Any

import numpy as np

from pymc_conjoint.families.compiling import addressed, borrowed, inlined, inner
from pymc_conjoint.inference.gibbs.algebra import assign, transposed, whitener
from pymc_conjoint.inference.gibbs.densities import (
    CENTRE,
    DEGREES,
    KIND,
    SCALE,
    density,
    extras_density,
    prior_density,
)
from pymc_conjoint.inference.gibbs.hmc import adapt, hmc_step
from pymc_conjoint.inference.gibbs.location import adopt, deviations_of, location_likelihood, pack
from pymc_conjoint.inference.gibbs.mass import row_gram, sd_curvature, update_mass
from pymc_conjoint.inference.gibbs.records import RESCALING, Posterior, State, Tuning
from pymc_conjoint.inference.gibbs.slicing import slice_step
from pymc_conjoint.model.learned import VARIATION

#: A slice sampler's first interval, in the logarithm of a scale, for one entry and at the least.
_SLICE_WIDTH, _LEAST_SLICE_WIDTH = 5.0, 0.5
#: The least share of sweeps in which a partition moves with its entries, which is costly.
_LEAST_CHANCE = 0.12
#: It does so in every sweep if that gains this many times what a move given the entries does.
_FULL_GAIN = 7.0


@inner
def update_priors(posterior: Posterior, state: State) -> None:
    """Set the chain's table of priors from its learned scales."""
    factors = posterior.learned.factors
    assign(state.priors, posterior.priors)
    for row in range(len(factors)):
        product = 1.0
        for kind in range(factors.shape[1]):
            if factors[row, kind] < 0:
                continue
            if kind == VARIATION:
                state.priors[row, SCALE] *= state.scales[factors[row, kind]]
            else:
                product *= state.scales[factors[row, kind]]
        if posterior.learned.is_logarithm[row]:
            state.priors[row, CENTRE] += np.log(product)
        else:
            state.priors[row, CENTRE] *= product
            state.priors[row, SCALE] *= product


@inner
def _changed(
    change: int, step: float, growth: float, context: Any
) -> tuple[float, float, float, int]:
    """Return a row's value, centre and scale after a step, and the power of its Jacobian."""
    changes, is_logarithm, priors, values = context
    row = changes[change, 0]
    if is_logarithm[row]:
        return values[row], priors[row, CENTRE] + changes[change, 2] * step, priors[row, SCALE], 0
    by_power = (1 / growth, 1.0, growth)
    value = values[row] * by_power[changes[change, 1] + 1]
    centre = priors[row, CENTRE] * by_power[changes[change, 2] + 1]
    scale = priors[row, SCALE] * by_power[changes[change, 3] + 1]
    return value, centre, scale, changes[change, 1] - changes[change, 3]


@inner
def density_along(step: float, context: Any) -> float:
    """Return the log-density after the scales' logarithms take a step along a direction."""
    changes, _, priors, _ = context
    growth = np.exp(step)
    logp = 0.0
    for change in range(len(changes)):
        row = changes[change, 0]
        value, centre, scale, power = _changed(change, step, growth, context)
        logp += density(priors[row, KIND], centre, scale, priors[row, DEGREES], value)[0]
        logp += power * step
    return logp


_scale_step = slice_step(density_along)


@inlined
def _move_given_entries(posterior: Posterior, state: State, rng: np.random.Generator) -> None:
    """Move the scales along each of their directions, holding the entries fixed."""
    learned = posterior.learned
    values = np.empty(len(state.priors))
    point = pack(posterior, state)
    first_scale = len(values) - len(state.scales)
    assign(values, point)
    assign(values[point.size :], state.logits[1:])
    assign(values[first_scale:], state.scales)
    for direction in range(len(learned.directions) - 1):
        changes = learned.changes[learned.directions[direction] : learned.directions[direction + 1]]
        context = (changes, learned.is_logarithm, state.priors, borrowed(values))
        width = max(_LEAST_SLICE_WIDTH, _SLICE_WIDTH / np.sqrt(len(changes)))
        step = _scale_step(context, width, rng)
        growth = np.exp(step)
        for change in range(len(changes)):
            row = changes[change, 0]
            value, centre, scale, _ = _changed(change, step, growth, context)
            values[row] = value
            state.priors[row, CENTRE] = centre
            state.priors[row, SCALE] = scale
    assign(state.scales, values[first_scale:])


@inner
def _rescaled(
    start: np.ndarray, groups: np.ndarray, ratios: np.ndarray, scales: np.ndarray
) -> np.ndarray:
    """Return the means and scales, with each group's entries at their ratios to its scale."""
    point = start.copy()
    for entry in range(len(ratios)):
        if groups[entry] >= 0:
            point[0, entry] = ratios[entry] * scales[groups[entry], 0]
    return point


@inlined
def rescaling_target(position: np.ndarray, context: Any, moved: bool) -> tuple[float, np.ndarray]:
    """Return the density of some learned scales, given their entries' ratios and the offsets."""
    posterior, state, start, deviations, groups, ratios, chosen, current, root = context
    scales = current + transposed(root) @ position
    point = _rescaled(start, groups, ratios, scales)
    logp, by_entry = location_likelihood(point, posterior, state, deviations, moved)
    logp += extras_density(posterior, point[0], by_entry[0])
    gradient = np.empty(position.shape)
    first_scale = len(state.priors) - len(state.scales)
    for group in range(len(chosen)):
        value, slope = prior_density(state.priors, first_scale + chosen[group], scales[group, 0])
        logp += value
        gradient[group, 0] = slope
    for entry in range(len(ratios)):
        if groups[entry] >= 0:
            gradient[groups[entry], 0] += ratios[entry] * by_entry[0, entry]
    return logp, root @ gradient


_rescaling_step = hmc_step(rescaling_target, length=1.6)


@inner
def _rescaling_curvature(
    posterior: Posterior,
    state: State,
    tuning: Tuning,
    deviations: np.ndarray,
    groups: np.ndarray,
    ratios: np.ndarray,
    size: int,
) -> np.ndarray:
    """Return the likelihood's curvature in the groups' scales, in which the slopes are linear."""
    curvature = np.zeros((size, size))
    free = posterior.free
    gram = row_gram(state)
    for block in range(len(posterior.blocks) - 1):
        entries = range(posterior.blocks[block], posterior.blocks[block + 1])
        for i in entries:
            for j in entries:
                if groups[i] >= 0 and groups[j] >= 0:
                    both = gram[free[i, 0], free[j, 0]] * tuning.hessian[free[i, 1], free[j, 1]]
                    curvature[groups[i], groups[j]] += ratios[i] * both * ratios[j]
    of_sd = sd_curvature(deviations, tuning)
    first = len(free)
    for i in range(first, len(ratios)):
        for j in range(first, len(ratios)):
            if groups[i] >= 0 and groups[j] >= 0:
                both = of_sd[i - first, j - first]
                curvature[groups[i], groups[j]] += ratios[i] * both * ratios[j]
    return curvature


@inner
def _adapt_chance(tuning: Tuning, partition: int, groups: np.ndarray, growth: np.ndarray) -> None:
    """In warm-up, make a partition's move as frequent as it is useful.

    Given its n entries, a scale's logarithm moves by a squared distance of about 1 / n.
    """
    gains = np.zeros(len(growth))
    for group in groups:
        if group >= 0:
            gains[group] += min(1.0, np.log(abs(growth[group, 0])) ** 2)
    chance = tuning.rescaling_chances[partition]
    wanted = min(2.0, gains.max() / _FULL_GAIN)
    tuning.rescaling_chances[partition] += tuning.gain[0] * (wanted - chance)


@inlined
def _move_with_entries(
    posterior: Posterior, state: State, tuning: Tuning, partition: int, rng: np.random.Generator
) -> None:
    """Move some scales by HMC, taking their entries along.

    A scale may pass through zero, as in the location move, and is folded back afterwards.
    """
    groups = posterior.learned.groups[partition]
    chosen = posterior.learned.chosen[partition, : groups.max() + 1]
    current = np.empty((len(chosen), 1))
    precision = np.empty(len(chosen))
    first_scale = len(state.priors) - len(state.scales)
    for group in range(len(chosen)):
        current[group, 0] = state.scales[chosen[group]]
        precision[group] = state.priors[first_scale + chosen[group], SCALE] ** -2.0
    start = pack(posterior, state)
    ratios = np.zeros(start.size)
    for entry in range(start.size):
        if groups[entry] >= 0:
            ratios[entry] = start[0, entry] / current[groups[entry], 0]

    deviations = deviations_of(state, state.offsets)
    curvature = _rescaling_curvature(
        posterior, state, tuning, deviations, groups, ratios, len(chosen)
    )
    root = whitener(curvature, precision)
    context = (posterior, state, start, deviations, groups, ratios, chosen, current, root)
    move = RESCALING + partition
    position, accepted, ratio = _rescaling_step(context, current.shape, tuning.steps[move], rng)
    adapt(tuning.steps, move, ratio, tuning.target_accept, tuning.gain[0])
    scales = current + transposed(root) @ position if accepted else current
    _adapt_chance(tuning, partition, groups, scales / current)
    if accepted:
        adopt(_rescaled(start, groups, ratios, scales), posterior, state)
        for group in range(len(chosen)):
            state.scales[chosen[group]] = abs(scales[group, 0])
        update_priors(posterior, state)


@addressed
def move_scales(
    posterior: Posterior, state: State, tuning: Tuning, rng: np.random.Generator
) -> None:
    """Move the learned scales both ways, and bring the priors and the mass up to date."""
    for partition in range(len(posterior.learned.groups)):
        if rng.random() < max(_LEAST_CHANCE, tuning.rescaling_chances[partition]):
            _move_with_entries(posterior, state, tuning, partition, rng)
    _move_given_entries(posterior, state, rng)
    update_mass(posterior, state, tuning, True)
