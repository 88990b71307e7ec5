"""The search for the best mode of latent classes, which a chain could not reach by itself.

It tries several random starts. Then, as in split-and-merge EM, it repeatedly dissolves one class of
the best solution and splits another, and keeps the result if that fits better.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax, logsumexp

from pymc_conjoint.families.kernel import evaluate
from pymc_conjoint.inference.gibbs.records import Draws, Posterior, State

_RANDOM_STARTS = 8
#: The most pairs of a class to dissolve and one to split that are tried, over the whole search.
_MOST_TRIALS = 80


@dataclass(frozen=True)
class _Mode:
    """Where a short run ended, and how well that fits with everyone's class summed out."""

    means: np.ndarray
    logits: np.ndarray
    scales: np.ndarray
    joint: np.ndarray

    @property
    def log_likelihood(self) -> float:
        return float(logsumexp(self.joint, axis=0).sum())


def find_best_mode(
    posterior: Posterior,
    state: State,
    scatter: Callable[[], None],
    settle: Callable[[], Draws],
    rng: np.random.Generator,
) -> None:
    """Move the state to the best mode found.

    ``scatter`` moves it to a random start, and ``settle`` makes a short run from wherever it is.
    """
    modes = []
    for _ in range(_RANDOM_STARTS):
        scatter()
        modes.append(_mode_of(posterior, state, settle()))
    best = max(modes, key=lambda mode: mode.log_likelihood)

    pairs = np.argwhere(~np.eye(len(state.mask), dtype=bool))
    untried = list(rng.permutation(pairs))
    for _ in range(_MOST_TRIALS):
        if not untried:
            break
        dissolved, split = untried.pop()
        _regroup(best, state, dissolved, split, rng)
        trial = _mode_of(posterior, state, settle())
        # A gain within the noise of a short run is the same mode again.
        if trial.log_likelihood > best.log_likelihood + 2:
            untried = list(rng.permutation(pairs))
        best = max(best, trial, key=lambda mode: mode.log_likelihood)
    _adopt(best, state, best.joint.argmax(axis=0))


def _mode_of(posterior: Posterior, state: State, run: Draws) -> _Mode:
    """Average the second half of a run, and score each person in each class."""
    later = slice(len(run.means) // 2, None)
    means = run.means[later].mean(axis=0)
    logits = run.logits[later].mean(axis=0)
    classes = len(state.mask)
    joint = log_softmax(logits.T @ state.z[: len(logits)], axis=0)
    common = means[:-classes].T @ state.z[:-classes]
    for class_means, row in zip(means[-classes:], joint, strict=True):
        state.trial.slopes[:] = common + class_means[:, None]
        evaluate(posterior.panel, *state.trial)
        row += state.trial.value
    return _Mode(means, logits, state.scales.copy(), joint[:, : posterior.people])


def _regroup(
    mode: _Mode, state: State, dissolved: int, split: int, rng: np.random.Generator
) -> None:
    """Send one class's members to their next best, and give its place to half of another."""
    joint = mode.joint.copy()
    joint[dissolved] = -np.inf
    member = joint.argmax(axis=0)
    member[(member == split) & (rng.random(len(member)) < 0.5)] = dissolved
    _adopt(mode, state, member)
    first = len(state.means) - len(state.mask)
    state.means[first + dissolved] = state.means[first + split]
    state.logits[:, dissolved] = state.logits[:, split]


def _adopt(mode: _Mode, state: State, member: np.ndarray) -> None:
    state.means[:] = mode.means
    state.logits[:] = mode.logits
    state.scales[:] = mode.scales
    state.mask[:, : len(member)] = member == np.arange(len(state.mask))[:, None]
