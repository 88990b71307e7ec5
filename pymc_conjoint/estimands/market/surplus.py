"""Consumer surplus: what a change of the market is worth, in money."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import xarray as xr
from scipy.special import softmax

from pymc_conjoint.estimands.custom import option_column
from pymc_conjoint.estimands.market.crossing import (
    Quantiles,
    curved_crossing,
    linear_crossing,
    read_quantiles,
    solve_by_group,
    warn_if_infinite,
)
from pymc_conjoint.estimands.market.market import Changes, Market
from pymc_conjoint.estimands.market.options import open_priced
from pymc_conjoint.estimands.market.price_curve import (
    PriceCurve,
    require_known_curve,
    require_price_deters,
    run_around_zero,
)
from pymc_conjoint.estimands.market.products import Products
from pymc_conjoint.estimands.population import People


def consumer_surplus(
    idata: xr.DataTree,
    before: Products,
    after: Products,
    *,
    price: str | None = None,
    quantiles: Quantiles = 0.5,
    **options: Any,
) -> xr.DataArray:
    """Compute what a change of the market is worth to the median person, in money.

    It is the rise in every product's price, after the change, that returns the log of the sum of
    exponentiated utilities to its old value for half of the people. With a none option, it is the
    change in that logsum over minus the marginal price slope in the market before.

    Parameters
    ----------
    idata, price, quantiles, **options
        As in `wtp`. Known shares in ``calibrate`` are those of ``before``, unless it has products.
        An ``availability`` of zero takes a product out of ``after``.
    before, after
        The products of each market, as in `shares`.

    Returns
    -------
    DataArray, (chain, draw, [groups,] [quantile])
    """
    if not isinstance(known := options.get("calibrate"), tuple | None):
        options = options | {"calibrate": (before, known)}
    first, name = open_priced(idata, before, price, options | {"availability": None})
    second = open_priced(idata, after, price, options)[0]
    both = {n: np.append(own, second.profiles[n]) for n, own in first.profiles.items()}
    first.space.require_identified(both, [*first.names, *second.names], first.none)
    values, coords = surplus(first, second, {}, name, quantiles)
    return first.fitted.label("wtp", values, coords, percent=False).rename("consumer_surplus")


@dataclass(frozen=True)
class _Scenarios:
    """Some versions of a market, coded.

    Attributes
    ----------
    market : Market
    profiles : dict of ndarray, (scenario, product)
    rows : ndarray, (scenario, option, column)
    columns : dict of ndarray, (scenario * option,)
        What a hook reads.
    """

    market: Market
    profiles: dict[str, np.ndarray]
    rows: np.ndarray
    columns: Mapping[str, np.ndarray]

    @classmethod
    def of(cls, market: Market, changes: Changes) -> Self:
        """Code a market with changes (scenario, product), or as it is if there are none."""
        count = max(map(len, changes.values()), default=1)
        size = len(market.labels)
        scenario, option = np.divmod(np.arange(count * size), size)
        shown = market.shown(changes, scenario, option, np.full(count, size))
        coding = market.study.coding
        rows = np.tile(coding.none_row, (count, size, 1))
        products = coding.profile_matrix(shown.profiles, shown.task_size.sum())
        rows[:, : len(market.names)] = products.reshape(count, len(market.names), -1)
        custom = market.fitted.custom
        columns = {name: option_column(shown, name) for name in (custom.names if custom else [])}
        profiles = {name: own.reshape(count, -1) for name, own in shown.profiles.items()}
        return cls(market, profiles, rows, columns)

    def utilities(self, people: People, slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return utilities (draw, scenario, option, person), and what multiplies the slopes."""
        utility = self.rows.reshape(-1, self.rows.shape[-1]) @ slopes
        scale = np.ones((len(slopes), 1, 1))
        if (custom := self.market.fitted.custom) is not None:
            terms = custom.terms(dict(self.columns), people.chain, people.draws)
            shift, scales = terms.mT[..., None]
            if np.ptp(scales, axis=1).any():
                raise ValueError("Consumer surplus needs one scale for all the options.")
            utility = shift + scales * utility
            scale = scales[:, :1]
        utility = utility.reshape(len(slopes), *self.rows.shape[:2], -1)
        utility[:, :, np.flatnonzero(self.market.availability == 0)] = -np.inf
        return utility, scale


def surplus(
    before: Market, after: Market, changes: Changes, price: str, quantiles: Quantiles
) -> tuple[np.ndarray, dict[str, Any]]:
    """Compare ``after``, with each of some changes (scenario, product), with ``before``."""
    _require_plain_logit(after)
    fitted = before.fitted
    curve = PriceCurve.of(before.study, price, as_in_shares=before.extrapolate)
    targets, coords = read_quantiles(quantiles, fitted, before.audience)
    require_price_deters(fitted, before.audience, curve)
    old = _Scenarios.of(before, {})
    new = _Scenarios.of(after, changes)
    prices = new.profiles[price]
    trend = curve.trend(new.profiles)
    has_one_slope = curve.is_linear and not np.ptp(trend, axis=1).any()
    marginal = curve.marginal_rows(old.profiles)[0]
    at_prices = curve.rows(new.profiles, prices)
    if before.none:
        _require_known_slopes(before, curve)
    else:
        grid = _rises_to_search(new, curve)

    def solve(people: People, slopes: np.ndarray, weight: np.ndarray) -> np.ndarray:
        old_utility, scale = old.utilities(people, slopes)
        new_utility, new_scale = new.utilities(people, slopes)
        old_value = _logsum(old_utility)
        if before.none:
            # A buyer's slope is that of each product, weighted by their chance of buying it.
            chances = softmax(old_utility[:, 0, :-1], axis=1)
            slope = (chances * (marginal @ slopes[:, curve.columns])).sum(axis=1, keepdims=True)
            return linear_crossing(_logsum(new_utility) - old_value, scale * slope, weight, targets)
        price_slopes = new_scale * slopes[:, curve.columns]
        if has_one_slope:
            slope = trend[:, 0] @ price_slopes
            return linear_crossing(_logsum(new_utility) - old_value, slope, weight, targets)

        def gain_at(rises: np.ndarray) -> np.ndarray:
            rows = curve.extended_rows(new.profiles, prices + rises[..., None], trend)
            return _logsum(new_utility + (rows - at_prices) @ price_slopes[:, None]) - old_value

        return curved_crossing(gain_at, len(prices), weight, targets, grid, False)

    values = solve_by_group(fitted, before.audience, solve, new.rows[..., 0].size)
    if not before.none and not after.extrapolate:
        ends = np.stack([prices.min(axis=1) + values, prices.max(axis=1) + values], axis=-1)
        require_known_curve(fitted, before.audience, curve, ends)
    warn_if_infinite(
        values,
        "no change of prices that the model covers offsets the change for enough people: too many "
        f"care little for {price!r}, or prefer a higher one.",
    )
    return values, before.audience.coords | coords


def _logsum(utility: np.ndarray) -> np.ndarray:
    """Return logsumexp over the options, several times faster than SciPy's."""
    largest = utility.max(axis=2)
    return largest + np.log(np.exp(utility - largest[:, :, None]).sum(axis=2))


def _require_plain_logit(market: Market) -> None:
    is_partly_stocked = not np.isin(market.availability, (0, 1)).all()
    if market.is_first or market.noise or market.study.nests or is_partly_stocked:
        raise ValueError(
            "Consumer surplus needs a plain logit: no nests, no availability= between 0 and 1, and "
            "the rule share of preference."
        )
    market.fitted.require_plain_attributes()


def _require_known_slopes(market: Market, curve: PriceCurve) -> None:
    """Refuse a product whose utility the design does not identify at prices next to its own."""
    prices = market.profiles[curve.name]
    nudges = 1e-3 * curve.span * np.array([[-1], [0], [1]])
    nearby = np.where(nudges, (prices + nudges).clip(*curve.tested[[0, -1]]), prices)
    profiles = {name: np.tile(own, len(nudges)) for name, own in market.profiles.items()}
    profiles[curve.name] = nearby.ravel()
    market.space.require_identified(profiles, market.names * len(nudges), none=False)


def _rises_to_search(scenarios: _Scenarios, curve: PriceCurve) -> np.ndarray:
    """Return the rises at which every product's utility is defined and identified."""
    prices = scenarios.profiles[curve.name]
    flat = {name: own.ravel() for name, own in scenarios.profiles.items()}
    like = scenarios.market.product(0)
    rises = np.union1d(curve.prices_to_search() - prices.min(), [0])

    def is_usable(rise: float) -> bool:
        moved = prices.ravel() + rise
        if not curve.is_defined(flat, moved):
            return False
        return bool(scenarios.market.space.comparable(flat | {curve.name: moved}, like).all())

    return run_around_zero(rises, np.array([is_usable(rise) for rise in rises]))
