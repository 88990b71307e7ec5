"""The price rise that returns a changed product to its former share."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from pymc_conjoint.estimands.market.crossing import warn_if_infinite
from pymc_conjoint.estimands.market.market import Market
from pymc_conjoint.estimands.market.price_curve import PriceCurve, run_around_zero
from pymc_conjoint.estimands.market.scenarios import price_grid, price_limits

#: A step of the grid is halved while interpolation may be off by this fraction of the answer.
_TOLERANCE = 1e-3
_MOST_ROUNDS = 40
#: First choices move in jumps, which no finer grid smooths out.
_MOST_HALVINGS = 12
_MOST_HALVINGS_OF_JUMPS = 2
#: A search goes outwards this many prices at a time.
_STRIDE = 4
#: So many variants are sought together, which bounds the memory.
_VARIANTS_AT_A_TIME = 8


@dataclass
class _Search:
    """The search for one variant's price, in all draws and groups at once.

    Attributes
    ----------
    untried : ndarray
        The rest of the grid of rises.
    rises : ndarray, (rise,)
        Those tried, in order.
    gaps : ndarray, (draw and group, rise)
        The variant's log-odds there, less those of the product as it is.
    halvings : int
        How many more times the grid may be refined.
    """

    untried: np.ndarray
    rises: np.ndarray
    gaps: np.ndarray
    halvings: int

    def record(self, rises: np.ndarray, gaps: np.ndarray) -> None:
        """Add the results at some rises."""
        self.untried = np.setdiff1d(self.untried, rises)
        order = np.argsort(np.append(self.rises, rises))
        self.rises = np.append(self.rises, rises)[order]
        self.gaps = np.hstack([self.gaps, gaps])[:, order]

    def next_rises(self) -> np.ndarray:
        """Go further out while some draw has no root, and then halve the rough steps."""
        if not len(self.rises):
            return np.union1d(self._further(up=True, down=True, count=2), [0])
        roots = self.roots()
        further = self._further(bool((roots == np.inf).any()), bool((roots == -np.inf).any()))
        if len(further) or not self.halvings:
            return further
        self.halvings -= 1
        return self._midpoints(roots)

    def roots(self) -> np.ndarray:
        """Interpolate where the gap first reaches zero, going up if it is positive at no rise."""
        here = self.gaps[:, self.rises == 0]
        side = np.sign(here) * (np.abs(here) > 1e-12)
        left = self.gaps[:, :-1]
        right = self.gaps[:, 1:]
        with np.errstate(divide="ignore", invalid="ignore"):
            distances = side * (self.rises[:-1] + np.diff(self.rises) * left / (left - right))
        is_root = (left * right <= 0) & (distances >= 0)
        nearest = np.where(is_root, distances, np.inf).min(axis=-1, initial=np.inf)
        return side[:, 0] * np.where(side[:, 0] == 0, 0, nearest)

    def _further(self, up: bool, down: bool, count: int = _STRIDE) -> np.ndarray:
        above = self.untried[self.untried > 0][: count * up]
        below = self.untried[self.untried < 0][::-1][: count * down]
        return np.append(below, above)

    def _midpoints(self, roots: np.ndarray) -> np.ndarray:
        """Return the middle of each step in which the gap bends enough to move a root."""
        rows = np.flatnonzero(np.isfinite(roots) & (roots != 0))
        if not len(rows):
            return np.zeros(0)
        found = roots[rows]
        step = (np.searchsorted(self.rises, found) - 1).clip(0, len(self.rises) - 2)
        slopes = np.diff(self.gaps[rows]) / np.diff(self.rises)
        bends = np.abs(np.diff(slopes)) / (self.rises[2:] - self.rises[:-2])
        bends = np.pad(bends, ((0, 0), (1, 1)))
        each = np.arange(len(rows))
        bend = np.maximum(bends[each, step], bends[each, step + 1])
        # This is the error of linear interpolation, times the slope.
        error = bend * (found - self.rises[step]) * (self.rises[step + 1] - found)
        size = np.maximum(np.abs(found), np.median(np.abs(found)))
        is_rough = (error > _TOLERANCE * size * np.abs(slopes[each, step])) | (len(self.rises) < 3)
        steps = np.unique(step[is_rough])
        return (self.rises[steps] + self.rises[steps + 1]) / 2


def price_rise(
    market: Market, product: int, name: str, changes: Mapping[str, np.ndarray]
) -> np.ndarray:
    """Find the price, nearest its own, at which each variant has the product's present share."""
    curve = PriceCurve.of(market.study, name, as_in_shares=True)
    count = len(next(iter(changes.values())))
    found = []
    for part in np.array_split(np.arange(count), -(-count // _VARIANTS_AT_A_TIME)):
        found += _solve(market, product, curve, {n: own[part] for n, own in changes.items()})
    rises = np.stack(found, axis=-1).reshape(*market.fitted.slopes.shape[:2], -1, count)
    cause = "no price restores the share."
    if not market.extrapolate:
        low, high = price_limits(market, product, name)
        cause = (
            f"none of the prices shown for the product, {low:g} to {high:g}, restores its share. "
            "Pass extrapolate=True to look beyond them."
        )
    warn_if_infinite(rises, cause)
    return rises


def _solve(
    market: Market, product: int, curve: PriceCurve, changes: Mapping[str, np.ndarray]
) -> list[np.ndarray]:
    own = market.product(product)
    variants = market.changed(product, changes)
    halvings = _MOST_HALVINGS_OF_JUMPS if market.is_first else _MOST_HALVINGS
    nothing = np.zeros((market.fitted.draws * market.audience.groups, 0))
    searches = []
    for position in range(len(variants[curve.name])):
        variant = {name: values[[position]] for name, values in variants.items()}
        grid = _rises_to_search(market, product, curve, variant)
        searches.append(_Search(grid, np.zeros(0), nothing, halvings))
    for _ in range(_MOST_ROUNDS):
        wanted = [search.next_rises() for search in searches]
        sizes = list(map(len, wanted))
        if not any(sizes):
            break
        # The last one asked about is the product as it is.
        asked = {n: np.append(values.repeat(sizes), own[n]) for n, values in changes.items()}
        asked[curve.name] = own[curve.name] + np.append(np.concatenate(wanted), 0)
        odds = logit(np.clip(market.variants(product, asked), 1e-12, 1 - 1e-12))
        gaps = (odds[..., :-1] - odds[..., -1:]).reshape(len(nothing), -1)
        parts = np.split(gaps, np.cumsum(sizes)[:-1], axis=1)
        for search, rises, part in zip(searches, wanted, parts, strict=True):
            search.record(rises, part)
    return [search.roots() for search in searches]


def _rises_to_search(
    market: Market, product: int, curve: PriceCurve, variant: Mapping[str, np.ndarray]
) -> np.ndarray:
    """Return a first grid of the rises that a variant may have."""
    own = market.product(product)
    now = own[curve.name][0]
    prices = np.union1d(price_grid(market, product, curve.name), curve.prices_to_search())
    if not market.extrapolate:
        low, high = market.space.limits(curve.name, variant)
        prices = prices.clip(low, high)
    # A price that only rounding tells from another would give a step of no length.
    is_repeat = np.isclose(prices, np.append(np.nan, prices[:-1]), rtol=1e-9, atol=0)
    prices = np.union1d(prices[~is_repeat & ~np.isclose(prices, now, rtol=1e-9, atol=0)], [now])
    is_usable = np.array([curve.is_defined(variant, price) for price in prices])
    defined = {name: values.repeat(is_usable.sum()) for name, values in variant.items()}
    defined[curve.name] = prices[is_usable]
    is_usable[is_usable] = market.space.comparable(defined, own)
    return run_around_zero(prices - now, is_usable)
