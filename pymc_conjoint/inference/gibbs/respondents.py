"""The move of every respondent's offsets, given the population."""

import numpy as np

from pymc_conjoint.families.compiling import inner
from pymc_conjoint.families.kernel import log_likelihood
from pymc_conjoint.families.lanes import WIDTH, load, store, zeros
from pymc_conjoint.inference.gibbs.algebra import (
    add_scaled,
    apply,
    assign,
    scale_rows,
    transposed,
    whitener,
)
from pymc_conjoint.inference.gibbs.records import Posterior, State, Tuning

_STEPS, _LONGEST_STEP, _JITTER = 3, 0.73, 0.2


@inner
def lane_normals(rows: int, posterior: Posterior, rng: np.random.Generator) -> np.ndarray:
    """Return standard normal draws for each respondent, and zeros for the padding."""
    values = np.zeros((rows, posterior.z.shape[1]), np.float32)
    for row in range(rows):
        for lane in range(posterior.people):
            values[row, lane] = rng.standard_normal()
    return values


@inner
def _advance(target: np.ndarray, steps: np.ndarray, fraction: float, source: np.ndarray) -> None:
    for row in range(len(target)):
        for lane in range(0, len(steps), WIDTH):
            change = load(steps, (lane,)) * fraction * load(source, (row, lane))
            store(target, (row, lane), load(target, (row, lane)) + change)


@inner
def _energy(momentum: np.ndarray, offsets: np.ndarray, likelihood: np.ndarray) -> np.ndarray:
    energy = np.empty(len(likelihood))
    for lane in range(0, len(energy), WIDTH):
        total = zeros(energy)
        for row in range(len(offsets)):
            p, e = load(momentum, (row, lane)), load(offsets, (row, lane))
            total += p * p + e * e
        store(energy, (lane,), total * 0.5 - load(likelihood, (lane,)))
    return energy


@inner
def _copy_where(target: np.ndarray, source: np.ndarray, accepted: np.ndarray) -> None:
    for row in range(len(target)):
        for lane in range(len(accepted)):
            new, old = source[row, lane], target[row, lane]
            target[row, lane] = new if accepted[lane] else old


@inner
def move_respondents(
    posterior: Posterior, state: State, tuning: Tuning, gain: float, rng: np.random.Generator
) -> None:
    """Make one HMC move for each respondent, accepted separately."""
    size, current, trial = len(state.sd), state.current, state.trial
    root = scale_rows(state.sd, state.cholesky)
    root_t = transposed(root)
    # The mass follows the current covariance: H + inverse(Sigma), in terms of the offsets.
    whiten = whitener(root_t @ tuning.hessian @ root, np.ones(size))
    colour = transposed(whiten)

    steps = np.zeros(len(current.value), np.float32)
    for lane in range(posterior.people):
        steps[lane] = tuning.person_steps[lane] * (1 + _JITTER * (2 * rng.random() - 1))
    momentum, offsets = lane_normals(size, posterior, rng), state.offsets.copy()
    before = _energy(momentum, offsets, current.value)
    assign(trial.slopes, current.slopes)
    assign(trial.gradient, current.gradient)
    for index in range(_STEPS + 1):
        force = apply(root_t, trial.gradient[:size])
        add_scaled(force, np.float32(-1), offsets)
        _advance(
            momentum, steps, 0.5 if index == 0 or index == _STEPS else 1.0, apply(whiten, force)
        )
        if index < _STEPS:
            velocity = apply(colour, momentum)
            _advance(offsets, steps, 1.0, velocity)
            _advance(trial.slopes[:size], steps, 1.0, apply(root, velocity))
            log_likelihood(posterior.panel, trial.slopes, trial.value, trial.gradient)
    after = _energy(momentum, offsets, trial.value)

    accepted = np.zeros(len(steps), np.bool_)
    for lane in range(posterior.people):
        ratio = before[lane] - after[lane]
        chance = np.exp(min(0.0, ratio)) if np.isfinite(ratio) else 0.0
        if rng.random() < chance:
            accepted[lane], current.value[lane] = True, trial.value[lane]
        if gain > 0:
            step = tuning.person_steps[lane] * np.exp(gain * (chance - tuning.target_accept))
            tuning.person_steps[lane] = min(step, _LONGEST_STEP)
    _copy_where(state.offsets, offsets, accepted)
    _copy_where(current.slopes, trial.slopes, accepted)
    _copy_where(current.gradient, trial.gradient, accepted)
