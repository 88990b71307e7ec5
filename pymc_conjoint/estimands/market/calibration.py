"""Constants that make a market's shares match known ones, in every draw."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pymc_conjoint.estimands.custom import PRODUCT
from pymc_conjoint.estimands.market.market import Market, by_product
from pymc_conjoint.estimands.threads import progress

_TOLERANCE, _MAX_STEPS, _LONGEST_STEP = 1e-5, 100, 3.0


def calibrated(market: Market, base: Market, known: Any) -> Market:
    """Give ``market`` the constants with which ``base`` has the ``known`` shares."""
    if market.is_first:
        raise ValueError(
            "calibrate= needs shares that move smoothly: use rule='share_of_preference', or "
            "randomised first choice with product_noise=."
        )
    target, size = by_product(known, base.labels, np.nan, "calibrate="), len(base.names)
    if lacking := [name for name, t in zip(base.names, target, strict=False) if not t > 0]:
        raise ValueError(f"calibrate= needs a share above zero for {lacking}.")
    total = np.nansum(target)
    if total > 1.02 or (total < 0.98 and np.isfinite(target).all()) or (target[size:] == 0).any():
        raise ValueError(f"The shares in calibrate= must be positive and sum to 1, not {total:g}.")
    wanted = target[:size] / (1 if total < 0.98 else total)
    if base.none and np.isnan(target[-1]) and total >= 0.98:
        # These are shares of those who buy, so the share who do not stays as it was.
        wanted = wanted * (1 - base.shares()[:, :, 0, 0, -1:])
    origins = _origins(market, base)
    # A last constant of zero serves the new products.
    constants = np.pad(_solve(base, wanted), ((0, 0), (0, 0), (0, 1)))
    return _with_constants(market, constants[..., origins])


def _origins(market: Market, base: Market) -> np.ndarray:
    """Return which of today's products each one of the market is, or -1 for a new one."""
    is_same = np.all(
        [values[:, None] == base.profiles[name] for name, values in market.profiles.items()], axis=0
    )
    if _is_unnamed(market) and _is_unnamed(base):
        _require_same_order(is_same)
    origins = pd.Index(map(str, base.names)).get_indexer(list(map(str, market.names)))
    for gone in np.setdiff1d(np.arange(len(base.names)), origins):
        (renamed,) = np.nonzero(is_same[:, gone] & (origins < 0))
        if len(renamed) == 1:
            origins[renamed] = gone
    lost = [name for position, name in enumerate(base.names) if position not in origins]
    new = [name for name, origin in zip(market.names, origins, strict=True) if origin < 0]
    if lost and new:
        raise ValueError(
            f"calibrate= has {lost}, which this market lacks, and nothing for {new}. A product "
            "keeps its calibration by name: if it has changed, give it its old name (in optimize, "
            f"with fixed={{{str(lost[0])!r}: {{...}}}}). If it is withdrawn, keep it among the "
            f"products, with availability={{{lost[0]!r}: 0}}."
        )
    return origins


def _is_unnamed(market: Market) -> bool:
    return market.names == list(range(len(market.names)))


def _require_same_order(is_same: np.ndarray) -> None:
    """Refuse to match products by position, if they have been added, removed or reordered."""
    if is_same.shape[0] == is_same.shape[1]:
        has_changed = ~is_same.diagonal()
        if not is_same[np.ix_(has_changed, has_changed)].any():
            return
    raise ValueError("calibrate= matches products by name, and these have none. Name them.")


def _with_constants(market: Market, constants: np.ndarray) -> Market:
    custom: Any = market.fitted.custom
    padded = np.pad(constants, ((0, 0), (0, 0), (0, 1)))
    custom = replace(custom, names=[*custom.names, PRODUCT], constants=padded)
    return replace(market, fitted=replace(market.fitted, custom=custom))


@progress("Calibrating")
def _solve(base: Market, wanted: np.ndarray) -> np.ndarray:
    """Solve every draw's equations at once, by Broyden's method on the log-odds."""
    size = len(base.names)

    def log_odds(shares: np.ndarray) -> np.ndarray:
        logs = np.log(np.maximum(shares, 1e-300))
        rest = np.log(1 - shares.sum(axis=-1)) if base.none else logs.mean(axis=-1)
        return logs - rest[..., None]

    def miss(constants: np.ndarray) -> tuple[np.ndarray, float]:
        shares = _with_constants(base, constants).shares()[:, :, 0, 0, :size]
        return log_odds(shares) - log_odds(wanted), np.abs(shares - wanted).max()

    constants = np.zeros((*base.fitted.slopes.shape[:2], size))
    (gap, worst), inverse = miss(constants), np.tile(np.eye(size), (*constants.shape[:2], 1, 1))
    for _ in range(_MAX_STEPS):
        if worst < _TOLERANCE:
            return constants
        step = -(inverse @ gap[..., None])[..., 0]
        step /= np.maximum(1, np.abs(step).max(axis=-1, keepdims=True) / _LONGEST_STEP)
        (new, worst), constants = miss(constants + step), constants + step
        moved = inverse @ (new - gap)[..., None]
        agreement = step[..., None, :] @ moved
        rate = np.divide(1, agreement, out=0 * agreement, where=agreement > 1e-16)
        inverse += (step[..., None] - moved) * rate * (step[..., None, :] @ inverse)
        gap = new
    raise ValueError(
        f"No constants give the shares in calibrate= (they miss by {worst:.3f}). Is a share larger "
        "than that product's availability?"
    )
