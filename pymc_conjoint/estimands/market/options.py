"""From the arguments of `shares`, which the whole simulator takes, to a `Market`."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pymc_conjoint.design.groups import By, bins_by_column
from pymc_conjoint.design.study import Study
from pymc_conjoint.estimands.audience import Respondents, Weights, choose_audience, reweighted
from pymc_conjoint.estimands.custom import Custom, Utility, unchanged
from pymc_conjoint.estimands.fitted import Fitted
from pymc_conjoint.estimands.market.calibration import calibrated
from pymc_conjoint.estimands.market.feasible import ProductSpace
from pymc_conjoint.estimands.market.market import Market, by_product
from pymc_conjoint.estimands.market.noise import Noise
from pymc_conjoint.estimands.market.products import (
    Products,
    check_columns,
    price_attribute,
    read_attribute,
    read_products,
)

type Known = Mapping[Any, float] | pd.Series

RULES = ("share_of_preference", "first_choice", "randomized_first_choice")
_SPELLINGS = {"preference": RULES[0], "randomised_first_choice": RULES[2], "rfc": RULES[2]}


def open_market(
    idata: xr.DataTree,
    products: Products,
    *,
    by: By = None,
    respondents: Respondents = "population",
    none: bool | None = None,
    rule: str = RULES[0],
    exponent: float = 1.0,
    noise: float | None = None,
    product_noise: float = 0.0,
    price: str | None = None,
    weights: Weights = None,
    availability: Known | None = None,
    calibrate: Known | tuple[Any, ...] | None = None,
    extrapolate: bool = False,
    utility: Utility = None,
) -> Market:
    """Check the arguments of `shares`, and return the market that they describe."""
    fitted = reweighted(Fitted.open(idata, utility), weights, respondents)
    study = fitted.study
    if study.per_row:
        raise ValueError("Shares need choices between options. For this family, use pc.predict.")
    if from_tasks := [name for name in bins_by_column(by) if name in study.profiles]:
        raise ValueError(f"The model reads {from_tasks} from the products, so by= cannot set it.")
    if none and not study.has_none.any():
        raise ValueError("none=True needs a fit of tasks that had a none option.")
    none = bool(study.has_none.any() if none is None else none)
    is_first, scale, errors = _read_rule(study, rule, exponent, noise, product_noise, price)
    if scale != 1 or calibrate is not None:
        custom = fitted.custom or Custom(unchanged, fitted.slopes.coords.to_dataset(), [])
        fitted = replace(fitted, custom=replace(custom, exponent=scale))
    audience = choose_audience(fitted, respondents, by).merged()
    space = ProductSpace.of(study)

    def market_of(products: Products, availability: Known | None) -> Market:
        (table, names), custom = read_products(study, products), fitted.custom
        profiles = {
            n: read_attribute(study, n, table, "the products", extrapolate) for n in study.profiles
        }
        check_columns(study, table, custom.names if custom else [])
        if none and "none" in names:
            raise ValueError("The products and the none option need distinct names. Rename 'none'.")
        sizes, nones = np.array([len(table)]), np.array([none])
        columns = custom.columns_from(study, table, sizes, nones) if custom else {}
        stocked = by_product(
            {} if availability is None else availability, names, 1.0, "availability="
        )
        if not stocked.any():
            raise ValueError("The market is empty: availability= is zero for every product.")
        space.require(profiles, names, none=none, extrapolate=extrapolate)
        return Market(
            fitted=fitted,
            audience=audience,
            space=space,
            names=names,
            profiles=profiles,
            columns=columns,
            none=none,
            extrapolate=extrapolate,
            is_first=is_first,
            noise=errors,
            availability=stocked,
        )

    market = market_of(products, availability)
    if calibrate is None:
        return market
    base, known = market, calibrate
    if isinstance(calibrate, tuple):
        if len(calibrate) not in (2, 3):
            raise ValueError(
                "As a tuple, calibrate= has today's products, their shares, and optionally their "
                "availability."
            )
        today, known, stocked = (*calibrate, None)[:3]
        base = market_of(today, stocked)
    # Known shares are those of everyone, whoever the result is about.
    whom = respondents if isinstance(respondents, str) else "population"
    everyone = choose_audience(fitted, whom, None).merged()
    return calibrated(market, replace(base, audience=everyone), known)


def open_priced(
    idata: xr.DataTree, products: Products, price: str | None, options: Mapping[str, Any]
) -> tuple[Market, str]:
    """Open a market for an estimand in money, and return its price attribute too."""
    market = open_market(idata, products, **with_price(options, price))
    return market, price_attribute(market.study, price)


def with_price(options: Mapping[str, Any], price: str | None) -> dict[str, Any]:
    """Add ``price=`` to the options of `shares`, if their rule needs it."""
    is_needed = _rule_named(options.get("rule", RULES[0])) == RULES[2]
    return {**options, "price": price if is_needed else None}


def _rule_named(rule: str) -> str:
    chosen = str(rule).lower().replace(" ", "_")
    if (chosen := _SPELLINGS.get(chosen, chosen)) not in RULES:
        raise ValueError(f"rule= must be one of {RULES}, not {rule!r}.")
    return chosen


def _read_rule(
    study: Study,
    rule: str,
    exponent: float,
    noise: float | None,
    product_noise: float,
    price: str | None,
) -> tuple[bool, float, Noise | None]:
    """Return whether people take the best option, utility's multiplier, and the errors."""
    chosen = _rule_named(rule)
    numbers = {"exponent": exponent, "noise": noise or 0, "product_noise": product_noise}
    for name, number in numbers.items():
        if not isinstance(number, Real) or not 0 <= float(number) < np.inf or not exponent:
            raise ValueError(f"{name}= must be a positive number, not {number!r}.")
    errors = None
    if chosen == RULES[2]:
        errors = Noise.of(study, noise, price)
    elif noise is not None or product_noise:
        raise ValueError(f"noise= and product_noise= belong to rule={RULES[2]!r}.")
    elif price is not None:
        raise ValueError(f"Here only rule={RULES[2]!r} needs price=. Leave it out.")
    # Gumbel noise on each product turns first choice into a logit, which needs no simulation.
    is_first = chosen != RULES[0] and not product_noise
    if is_first and errors is None and exponent != 1:
        raise ValueError("exponent= cannot change which option is best. Leave it out.")
    if errors is not None:
        errors = replace(errors, sd=errors.sd / exponent)
    return is_first, exponent / (product_noise or 1), errors
