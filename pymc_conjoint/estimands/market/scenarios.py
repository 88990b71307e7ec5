"""What happens to shares when one product changes, arrives or leaves."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from pymc_conjoint.design.steps import MAX_TESTED_VALUES, chosen_attributes
from pymc_conjoint.estimands.levels import by_level, require_grouped
from pymc_conjoint.estimands.market.market import Market
from pymc_conjoint.estimands.market.options import open_market, open_priced
from pymc_conjoint.estimands.market.products import (
    Products,
    real_numbers,
    within_tested,
)

_CURVE_POINTS = 13


def one_at_a_time(
    market: Market, product: int, names: list[str], step: Mapping[str, float] | None = None
) -> tuple[dict[str, np.ndarray], dict[str, list[str]]]:
    """Return a product with each level that it can have of each attribute, and their labels.

    A number in ``step`` is instead raised by that much.
    """
    require_grouped(market.study, names)
    own = market.product(product)
    values = {}
    labels = {}
    for name in names:
        if step and name in step:
            values[name] = own[name] + step[name]
            labels[name] = [f"{step[name]:+g}"]
            require_variants(market, product, name, values[name], "step=")
            continue
        steps = market.space.steps(name, own)
        possible = market.space.possible(
            market.changed(product, {name: steps.values}),
            changed=[name],
            stated=own.keys() - {name},
            extrapolate=market.extrapolate,
            like=own,
        )
        possible |= steps.values == own[name]
        if possible.any():
            values[name] = steps.values[possible]
            labels[name] = list(itertools.compress(steps.labels, possible))
    if not values:
        raise ValueError(
            f"Product {market.names[product]!r} can have no level of {names}: they do not apply to "
            "it, or the study cannot compare them with what it has. Name other attributes."
        )
    changes = {
        name: np.concatenate(
            [v if other == name else own[name].repeat(len(v)) for other, v in values.items()]
        )
        for name in values
    }
    return changes, labels


def require_variants(
    market: Market, product: int, name: str, numbers: np.ndarray, source: str
) -> None:
    """Refuse numbers, from the argument ``source``, that a product cannot have."""
    if not market.extrapolate:
        within_tested(market.study, name, numbers, source)
    variants = market.changed(product, {name: np.append(numbers, market.profiles[name][product])})
    names = [market.names[product]] * (len(numbers) + 1)
    market.space.require(variants, names, none=market.none, extrapolate=market.extrapolate)


def price_limits(market: Market, product: int, name: str) -> tuple[float, float]:
    """Return the lowest and the highest price that the study showed for such a product."""
    own = market.product(product)
    if not market.space.applies(name, own).all():
        raise ValueError(f"{name!r} does not apply to product {market.names[product]!r}.")
    low, high = market.space.limits(name, own)
    if low[0] >= high[0] and not market.extrapolate:
        raise ValueError(
            f"Products like {market.names[product]!r} were only shown at a {name!r} of "
            f"{low[0]:g}, so the study cannot say what another would do. Pass extrapolate=True to "
            "go by the other products' prices."
        )
    return float(low[0]), float(high[0])


def sensitivity(
    idata: xr.DataTree,
    products: Products,
    product: Any = None,
    attributes: str | Sequence[str] | None = None,
    **options: Any,
) -> xr.DataArray:
    """Compute a product's share at each level of each attribute, with all else unchanged.

    Parameters
    ----------
    idata, products, **options
        As in `shares`.
    product : optional
        The name of the one to change.
    attributes : str or list of str, optional
        By default, all.

    Returns
    -------
    DataArray, (chain, draw, [groups,] level)
        The coordinate ``current`` flags the product's own levels. A level that the product
        cannot have, with all else unchanged, is left out.
    """
    market = open_market(idata, products, **options)
    position = market.position(product)
    names = chosen_attributes(market.study.attributes, attributes)
    changes, labels = one_at_a_time(market, position, names)
    values = market.variants(position, changes)
    result = by_level(market.fitted, "share", values, market.audience.coords, labels, percent=True)
    result.encoding["estimand"] = "sensitivity"
    current = np.all([own == market.profiles[name][position] for name, own in changes.items()], 0)
    return result.assign_coords(current=("level", current))


def price_grid(market: Market, product: int, name: str) -> np.ndarray:
    """Return evenly spaced prices across a product's range, with those tested if they are few."""
    low, high = price_limits(market, product, name)
    tested = real_numbers(market.study, name)
    if low < high:
        tested = np.unique(tested.clip(low, high))
    if len(tested) > MAX_TESTED_VALUES:
        tested = tested[[0, -1]]
    parts = max(1, round((_CURVE_POINTS - 1) / (len(tested) - 1)))
    places = np.arange(parts * (len(tested) - 1) + 1) / parts
    grid = np.interp(places, np.arange(len(tested)), tested).round(12)
    own = market.product(product)
    possible = market.space.possible(
        market.changed(product, {name: grid}),
        changed=[],
        stated=own.keys(),
        extrapolate=market.extrapolate,
        like=own,
    )
    return grid[possible]


def demand_curve(
    idata: xr.DataTree,
    products: Products,
    product: Any = None,
    prices: Sequence[float] | None = None,
    *,
    price: str | None = None,
    **options: Any,
) -> xr.DataArray:
    """Compute every product's share as one product's price changes.

    Parameters
    ----------
    idata, products, **options
        As in `shares`.
    product : optional
        The name of the one whose price changes.
    prices : list of float, optional
        In money, never codes. By default, about 13 across those shown for such a product.
    price : str, optional
        The price attribute, if it is not called price.

    Returns
    -------
    DataArray, (chain, draw, [groups,] price, product)
    """
    market, name = open_priced(idata, products, price, options)
    position = market.position(product)
    if prices is None:
        grid = price_grid(market, position, name)
    else:
        grid = np.unique(np.asarray(prices, dtype=float))
        if not grid.size or not np.isfinite(grid).all():
            raise ValueError(f"prices= must list some amounts of money, not {prices!r}.")
        require_variants(market, position, name, grid, "prices=")
    values = market.shares(market.spliced(position, {name: grid}))
    result = market.label("share", values, True, price=grid, product=market.labels)
    result.encoding["along"] = "price"
    return result


def elasticities(
    idata: xr.DataTree,
    products: Products,
    *,
    price: str | None = None,
    relative_step: float | None = None,
    **options: Any,
) -> xr.DataArray:
    """Compute the percentage change in each share for a 1% rise in each product's price.

    Parameters
    ----------
    idata, products, **options
        As in `shares`.
    price : str, optional
        The price attribute, if it is not called price.
    relative_step : float, optional
        The fraction by which prices move each way, within those shown for the product unless
        ``extrapolate``. By default 0.001, or 0.05 for first choices, which move in jumps.

    Returns
    -------
    DataArray, (chain, draw, [groups,] price_of, product)
        Own elasticities are on the diagonal, and cross elasticities off it.
    """
    market, name = open_priced(idata, products, price, options)
    default = 0.05 if market.is_first else 0.001
    step = default if relative_step is None else relative_step
    if not 0 < step < 1 or ((now := market.profiles[name]) <= 0).any():
        raise ValueError("Elasticities need prices above zero, and relative_step= between 0 and 1.")
    ends = now * np.array([[1 - step], [1 + step]])
    for position, own in enumerate(ends.T):
        limits = price_limits(market, position, name)
        if not market.extrapolate:
            own[:] = own.clip(*limits)
        require_variants(market, position, name, own, "relative_step=")
    scenarios = np.where(np.eye(len(now), dtype=bool), ends[:, None], now).reshape(-1, len(now))
    below, above = np.split(market.shares({name: scenarios}), 2, axis=-2)
    with np.errstate(invalid="ignore"):
        change = 2 * (above - below) / (above + below)
    values = change / (2 * (ends[1] - ends[0]) / ends.sum(axis=0))[:, None]
    return market.label("elasticity", values, False, price_of=market.names, product=market.labels)


def source_of_volume(
    idata: xr.DataTree, products: Products, product: Any, *, relative: bool = True, **options: Any
) -> xr.DataArray:
    """Compute where a product's share comes from at its launch, or goes at its withdrawal.

    Parameters
    ----------
    idata, products, **options
        As in `shares`. The products include the one in question.
    product
        Its name.
    relative : bool
        Whether to give fractions of its share, which sum to one, or else points of the market.

    Returns
    -------
    DataArray, (chain, draw, [groups,] product)
        For each other product, and none, how much more it has without that one.
    """
    market = open_market(idata, products, **options)
    position = market.position(product)
    without = market.availability * (np.arange(len(market.names)) != position)
    if not market.availability[position] or not (without.any() or market.none):
        raise ValueError(f"{product!r} must be available, and have a rival or a none option.")
    present = market.shares()
    absent = (
        replace(market, availability=without).shares()
        if without.any()
        else np.eye(present.shape[-1])[-1]
    )
    gains = np.delete(absent - present, position, axis=-1)
    with np.errstate(invalid="ignore"):
        values = gains / present[..., position, None] if relative else gains
    others = market.labels[:position] + market.labels[position + 1 :]
    return market.label("source_of_volume", values, True, product=others)
