"""Willingness to pay: on its own, against competition, or as consumer surplus."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
import xarray as xr

from pymc_conjoint.estimands.levels import by_level
from pymc_conjoint.estimands.market.crossing import Quantiles
from pymc_conjoint.estimands.market.options import open_priced
from pymc_conjoint.estimands.market.price_rise import price_rise
from pymc_conjoint.estimands.market.products import Products
from pymc_conjoint.estimands.market.ratio import ratio, valued_steps
from pymc_conjoint.estimands.market.scenarios import one_at_a_time
from pymc_conjoint.estimands.market.surplus import surplus


def wtp(
    idata: xr.DataTree,
    products: Products | None = None,
    product: Any = None,
    *,
    method: Literal["ratio", "competition", "surplus"] | None = None,
    price: str | None = None,
    attributes: str | Sequence[str] | None = None,
    quantiles: Quantiles = 0.5,
    step: Mapping[str, float] | None = None,
    base_price: float | None = None,
    **options: Any,
) -> xr.DataArray:
    """Compute what each level is worth in money.

    By default it is the price rise at which half of the people still prefer the level to the
    reference. With one negative price slope, that is the median of their utility over minus that
    slope. A draw is infinite if no price will do, so `summary` and `plot` give no mean.

    Parameters
    ----------
    idata : DataTree
        A fit.
    products, product : optional
        For the last two methods: a market, as in `shares`, and the name of the product to change.
    method : {"ratio", "competition", "surplus"}, optional
        "ratio" is the default above. The others are against the product's own level: the price rise
        that would return the changed product to its former share, or the `consumer_surplus` of the
        change. They leave out the levels that the product cannot have. With products, the default
        is "competition".
    price : str, optional
        The price attribute, if it is not called price.
    attributes : str or list of str, optional
        By default, all but price.
    quantiles : float or list of float
        For the ratio and the surplus: the share of people who would not pay so much. A list adds
        the dim ``quantile``. It needs people who differ.
    step : dict, optional
        For a numeric attribute, the change to value instead of its levels, as in ``{"time": 60}``.
    base_price : float, optional
        For the ratio, the price to start from, if price is curved or interacts with a level. By
        default, the median of the prices tested. The result has it as a coordinate.
    **options
        As in `shares`. The ratio takes ``by``, ``respondents``, ``weights`` and ``utility``, and
        ``reference`` as in `amce`. If price is a polynomial, or its levels bend, an amount that
        takes it well beyond the prices tested needs ``extrapolate``.

    Returns
    -------
    DataArray, (chain, draw, [groups,] [quantile,] level)
    """
    method = method or ("ratio" if products is None else "competition")
    if method not in ("ratio", "competition", "surplus"):
        raise ValueError(f"method= must be 'ratio', 'competition' or 'surplus', not {method!r}.")
    if (products is None) != (method == "ratio"):
        raise ValueError("The ratio takes no products, and the other methods need them.")
    if products is None:
        if product is not None:
            raise ValueError(
                f"product={product!r} names one of a market's products. Give those too."
            )
        if others := sorted(options.keys() - inspect.signature(ratio).parameters.keys()):
            raise TypeError(f"The ratio has no market, so it takes no {others[0]}=.")
        return ratio(idata, price, attributes, quantiles, step, base_price, **options)
    if base_price is not None:
        raise ValueError("In a market the product's own price is the base. Leave out base_price=.")
    market, name = open_priced(idata, products, price, options)
    position = market.position(product)
    if not market.availability[position]:
        raise ValueError(f"availability= leaves out {market.names[position]!r}, the one to change.")
    compared = valued_steps(market.study, name, attributes, step)
    sizes = {attribute: own.values[1] for attribute, own in compared.items() if own.relative}
    changes, labels = one_at_a_time(market, position, list(compared), sizes)
    if method == "competition":
        if not market.none and np.count_nonzero(market.availability) == 1:
            raise ValueError("A product alone has the whole market at any price. Add its rivals.")
        if np.ndim(quantiles) or quantiles != 0.5:
            raise ValueError("With competition there is one price for everyone, so no quantiles=.")
        values = price_rise(market, position, name, changes)
        return by_level(market.fitted, "wtp", values, market.audience.coords, labels, percent=False)
    values, coords = surplus(market, market, market.spliced(position, changes), name, quantiles)
    return by_level(market.fitted, "wtp", values, coords, labels, percent=False)
