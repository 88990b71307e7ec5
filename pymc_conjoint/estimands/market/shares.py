"""Market shares."""

from typing import Any

import xarray as xr

from pymc_conjoint.design.groups import By
from pymc_conjoint.estimands.audience import Respondents, Weights
from pymc_conjoint.estimands.custom import Utility
from pymc_conjoint.estimands.market.options import Known, open_market
from pymc_conjoint.estimands.market.products import Products


def shares(
    idata: xr.DataTree,
    products: Products,
    *,
    by: By = None,
    respondents: Respondents = "population",
    weights: Weights = None,
    none: bool | None = None,
    rule: str = "share_of_preference",
    exponent: float = 1.0,
    noise: float | None = None,
    product_noise: float = 0.0,
    price: str | None = None,
    availability: Known | None = None,
    calibrate: Known | tuple[Any, ...] | None = None,
    extrapolate: bool = False,
    utility: Utility = None,
) -> xr.DataArray:
    """Compute each product's share of a market.

    Every function of the simulator takes the options below.

    Parameters
    ----------
    idata : DataTree
        A fit.
    products : DataFrame, list of dict, or dict of dict
        One row a product, with a column for each attribute. Products are named by a ``product``
        column, or else by the index. If an attribute's levels stand for numbers, any number between
        them will do, and its part-worth is interpolated. A product that the study cannot speak
        of is refused: one with an attribute that does not apply to it, a price beyond those shown
        for such products, or a prohibited combination whose utility is unidentified.
    by : str, list of str, or dict, optional
        Columns that split the respondents into subgroups. A dict gives a numeric column its bin
        edges, or a number of equal-sized groups. "segment" splits by a model's own segments.
    respondents : {"population", "sample", "typical"} or DataFrame
        Whom the result is about: the people the sample was drawn from, the fitted respondents
        with their own slopes, one person at the mean slopes, or personas with these covariates.
    weights : str, Series, dict or False, optional
        Replaces the survey weights: a column, a value for each respondent's id, or none.
    none : bool, optional
        Whether the market has a none option. By default, if the study had one.
    rule : {"share_of_preference", "first_choice", "randomized_first_choice"}
        People choose by the model's probabilities, take their best option, or take the best after
        errors are added to their part-worths. Copies of a product then split one share.
    exponent : float
        Multiplies the utilities. Below 1 flattens the shares. Not for plain first choice.
    noise, product_noise : float, optional
        For randomised first choice: the sd of each part-worth's normal error, by default as much
        in all as the logit's own; and the scale of a Gumbel error on each product, by default 0.
    price : str, optional
        For randomised first choice: the price attribute, which gets no error, if it is not called
        price.
    availability : dict, optional
        For a product, the fraction of buyers who find it on offer, independently of the others.
    calibrate : dict or tuple, optional
        Known shares of these products by name, or ``(today's products, their shares)`` with an
        optional third item, their availability. Each gets a constant in each draw that reproduces
        its share, and keeps it under that name, or under a new one if nothing else about it
        changes. Removing one product and adding another is refused, since it may be a renaming.
    extrapolate : bool
        Whether to allow numbers beyond those tested, overall or for that product.
    utility : callable, optional
        For a model with utility terms of your own: ``utility(base, options, posterior)`` returns
        the whole utility from the design's, as the model does. ``options`` maps column names to
        arrays along ``option``, and ``posterior`` is a Dataset of some draws.

    Returns
    -------
    DataArray, (chain, draw, [groups,] product)
    """
    market = open_market(
        idata,
        products,
        by=by,
        respondents=respondents,
        weights=weights,
        none=none,
        rule=rule,
        exponent=exponent,
        noise=noise,
        product_noise=product_noise,
        price=price,
        availability=availability,
        calibrate=calibrate,
        extrapolate=extrapolate,
        utility=utility,
    )
    return market.label("share", market.shares(), True, product=market.labels)
