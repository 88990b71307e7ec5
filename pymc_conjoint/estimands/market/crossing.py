"""The price rise at which a given share of people still gain from a change.

A person gains while their utility after the change, less that before it, is above zero. If every
person dislikes price, this is a quantile of their own break-even rises. Counting heads also stays
right when some people's slopes are positive: those keep gaining at any rise, whereas a ratio would
give them the opposite sign.
"""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pymc_conjoint.estimands.audience import Audience
from pymc_conjoint.estimands.fitted import Fitted
from pymc_conjoint.estimands.population import (
    People,
    are_all_alike,
    column_slopes,
    runs_of,
    simulate_people,
)

type Quantiles = float | Sequence[float]
#: Takes price rises (draw, case) to people's gains (draw, case, person).
type Gain = Callable[[np.ndarray], np.ndarray]
#: Takes people, their slopes (draw, column, person) and weights to rises (draw, quantile, case).
type Solver = Callable[[People, np.ndarray, np.ndarray], np.ndarray]

_TIE = 1e-11
#: Secant steps stop at this relative change, after which the error is about its square.
_SETTLED = 1e-3
_MOST_SECANT_STEPS = 10
#: Fewer infinite draws than this do not reach the usual intervals.
_NOTABLE = 0.01


def read_quantiles(
    quantiles: Quantiles, fitted: Fitted, audience: Audience
) -> tuple[np.ndarray, dict[str, Any]]:
    """Return the shares who still gain at each of ``quantiles=``, and its coords if a list."""
    levels = np.atleast_1d(np.asarray(quantiles, dtype=float))
    if not levels.size or not ((levels > 0) & (levels < 1)).all():
        raise ValueError(f"quantiles= must be between 0 and 1, not {quantiles}.")
    if (levels != 0.5).any() and are_all_alike(fitted, audience):
        raise ValueError(
            "Everyone here has the same slopes, so quantiles= across people would all be one "
            "number. Fit random slopes, as in (a + price | id), and ask about the population or "
            "the sample. For the uncertainty of the estimate, see the interval of pc.summary."
        )
    return 1 - levels, {"quantile": levels} if np.ndim(quantiles) else {}


def solve_by_group(fitted: Fitted, audience: Audience, solve: Solver, width: int) -> np.ndarray:
    """Apply ``solve`` to each group in each draw: (chain, draw, group, quantile, case)."""

    def solve_run(chain: int, draws: np.ndarray) -> np.ndarray:
        people, group, weight = simulate_people(fitted, audience, chain, draws)
        slopes = column_slopes(fitted, audience, people).mT
        found = []
        for each in range(audience.groups):
            members = slice(None) if audience.groups == 1 else group == each
            total = weight[:, members].sum(axis=1, keepdims=True)
            shares = weight[:, members] / np.where(total > 0, total, 1)
            rises = solve(people, slopes[..., members], shares)
            found.append(np.where(total[..., None] > 0, rises, np.nan))
        return np.stack(found, axis=1)

    return fitted.collect(solve_run, runs_of(fitted, audience, width))


def linear_crossing(
    gain: np.ndarray, slope: np.ndarray, weight: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    """Find the rise, nearest zero, at which each target share has ``gain + slope * rise > 0``.

    Parameters
    ----------
    gain, slope : ndarray, (draw, case, person)
        The slope may be the same for all cases.
    weight : ndarray, (draw, person)
        Sums to one in each draw.
    targets : ndarray, (quantile,)

    Returns
    -------
    ndarray, (draw, quantile, case)
        Infinite where no rise, or no cut, gets the share there.
    """
    deters = slope <= 0
    with np.errstate(over="ignore"):
        break_even = gain / np.where(slope == 0, np.finfo(float).tiny, -slope)
    # Where the share is exactly the target over a stretch, take the middle of it.
    ends = np.concatenate([targets + _TIE, targets - _TIE])
    if deters.all() and not np.ptp(weight, axis=1).any():
        ranks = np.ceil((1 - ends) * weight.shape[1]).astype(int) - 1
        found = np.sort(break_even, axis=-1)[..., ranks].mT
    else:
        found = _counted_crossings(break_even, deters, weight, ends)
    with np.errstate(invalid="ignore"):
        middle = np.mean(np.split(found, 2, axis=1), axis=0)
    middle = np.where(np.isnan(gain[:, None, :, 0]), np.nan, middle)
    return np.where(gain.any(axis=-1)[:, None], middle, 0.0)


def _counted_crossings(
    break_even: np.ndarray, deters: np.ndarray, weight: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    """Pass people's break-even rises in order, and keep count of the share who gain."""
    draws, cases, people = break_even.shape
    order = _nearly_argsort(break_even)
    changes = np.where(deters, -weight[:, None], weight[:, None])
    starts = people * np.arange(changes[..., 0].size).reshape(draws, -1, 1)
    # The share before the first of them, and after each.
    shares = np.empty((draws, cases, people + 1))
    shares[..., :1] = deters @ weight[..., None]
    shares[..., 1:] = changes.take(order + starts)
    np.cumsum(shares, axis=-1, out=shares)
    cuts = np.count_nonzero(break_even < 0, axis=-1, keepdims=True)
    is_past_zero = np.arange(people + 1) > cuts
    found = []
    for target in targets:
        is_above = shares > target
        goes_up = np.take_along_axis(is_above, cuts, axis=-1)
        # Walk from zero: up to the first share below the target, or down to the first above it.
        falls = is_past_zero & ~is_above
        recovers = (is_above & ~is_past_zero)[..., ::-1]
        up = falls.argmax(axis=-1, keepdims=True) - 1
        down = people - recovers.argmax(axis=-1, keepdims=True)
        place = np.where(goes_up, up, down).clip(0, people - 1)
        rise = np.take_along_axis(break_even, np.take_along_axis(order, place, axis=-1), axis=-1)
        upward = np.where(falls.any(axis=-1), rise[..., 0], np.inf)
        downward = np.where(recovers.any(axis=-1), rise[..., 0], -np.inf)
        found.append(np.where(goes_up[..., 0], upward, downward))
    return np.stack(found, axis=1)


def _nearly_argsort(values: np.ndarray) -> np.ndarray:
    """Return the order along the last axis, but for values that agree to about ten digits.

    Sorting is several times faster than argsort, so each position rides in its value's last bits.
    """
    count = values.shape[-1]
    mask = (1 << count.bit_length()) - 1
    largest = np.finfo(float).max
    keys = values.clip(-largest, largest).view(np.int64)
    keys &= ~mask
    keys |= np.arange(count)
    keys.view(float).sort(axis=-1)
    keys &= mask
    return keys


def curved_crossing(
    gain: Gain,
    cases: int,
    weight: np.ndarray,
    targets: np.ndarray,
    grid: np.ndarray,
    is_piecewise_linear: bool,
) -> np.ndarray:
    """Do what `linear_crossing` does, for gains that are any function of the rise.

    It walks along the sorted ``grid`` of rises, which includes zero, until the share passes its
    target. Within that step it uses the secant method on every person's gain at once.
    """
    at_zero = gain(np.zeros((len(weight), cases)))
    found = []
    for target in targets:
        side = np.where(_share(at_zero, weight) > target, 1.0, -1.0)
        near, far = _bracket(gain, weight, target, grid, side, at_zero)
        is_bracketed = np.isfinite(far)
        far = np.where(is_bracketed, far, near)
        steps = 1 if is_piecewise_linear else _MOST_SECANT_STEPS
        rise = _secant(gain, weight, target, near, far, steps)
        found.append(np.where(is_bracketed, rise, side * np.inf))
    rises = np.where(np.isnan(at_zero[:, None, :, 0]), np.nan, np.stack(found, axis=1))
    return np.where(at_zero.any(axis=-1)[:, None], rises, 0.0)


def _share(gains: np.ndarray, weight: np.ndarray) -> np.ndarray:
    return ((gains > 0) @ weight[..., None])[..., 0]


def _bracket(
    gain: Gain,
    weight: np.ndarray,
    target: float,
    grid: np.ndarray,
    side: np.ndarray,
    at_zero: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the last rise before the share passes its target, and the next one or NaN."""
    start = np.searchsorted(grid, 0)
    near = np.zeros(side.shape)
    far = np.full(side.shape, np.nan)
    is_open = at_zero.any(axis=-1)
    for distance in range(1, len(grid)):
        position = start + distance * side.astype(int)
        is_open &= (position >= 0) & (position < len(grid))
        if not is_open.any():
            break
        trial = np.where(is_open, grid.take(position, mode="clip"), 0)
        has_passed = is_open & ((_share(gain(trial), weight) > target) != (side > 0))
        far[has_passed] = trial[has_passed]
        is_open &= ~has_passed
        near[is_open] = trial[is_open]
    return near, far


def _secant(
    gain: Gain, weight: np.ndarray, target: float, near: np.ndarray, far: np.ndarray, steps: int
) -> np.ndarray:
    """Draw a line through each person's last two gains, solve for those, and repeat."""
    low = np.minimum(near, far)
    high = np.maximum(near, far)
    previous = far
    current = near
    gain_before = gain(far)
    is_moving = near != far
    for _ in range(steps):
        gain_now = gain(current)
        distance = np.where(is_moving, current - previous, 1)
        slope = (gain_now - gain_before) / distance[..., None]
        move = linear_crossing(gain_now, slope, weight, np.array([target]))[:, 0]
        previous = current
        current = np.where(is_moving, np.clip(current + move, low, high), current)
        gain_before = gain_now
        is_moving &= np.abs(current - previous) > _SETTLED * np.abs(current)
        if not is_moving.any():
            break
    return current


def warn_if_infinite(rises: np.ndarray, cause: str) -> None:
    """Say so if enough of the draws (chain, draw, ...) are infinite to reach an interval."""
    if (part := np.isinf(rises).mean(axis=(0, 1)).max()) > _NOTABLE:
        warnings.warn(
            f"In up to {100 * part:.3g}% of the draws, which are infinite, {cause}", stacklevel=4
        )
