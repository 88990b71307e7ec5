import inspect

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.special import ndtr, softmax

import pymc_conjoint as pc
from pymc_conjoint.estimands.market.options import open_market
from tests.markets import pooled_fit
from tests.samples import PRODUCTS, PRODUCTS_X, TESTED, brief_fit, own_utilities

DRAWS = ("chain", "draw")


def sample_shares(idata, products=TESTED, **options):
    return pc.shares(idata, products, respondents="sample", **options)


def test_shares_shows_the_options_that_the_whole_simulator_takes():
    assert dict(inspect.signature(pc.shares).parameters) == dict(
        inspect.signature(open_market).parameters
    )


def test_first_choice_counts_winners_and_splits_ties(shop):
    utility = own_utilities(shop, TESTED)
    expected = (utility == utility.max(-1, keepdims=True)).mean(2)
    np.testing.assert_allclose(sample_shares(shop, rule="first_choice"), expected, atol=1e-12)
    twice = sample_shares(
        shop, TESTED.iloc[[0, 1, 2, 2]].reset_index(drop=True), rule="first_choice"
    )
    np.testing.assert_allclose(twice[..., 2], expected[..., 2] / 2, atol=1e-12)


def test_randomised_first_choice_has_its_closed_form_and_copies_split_one_share(pooled):
    pair = pd.DataFrame(
        {"brand": ["Aster", "Birch"], "battery": "40 km", "folding": "no", "price": 1600}
    )
    share = pc.shares(pooled, pair, rule="randomized_first_choice", noise=0.8, exponent=1.5)
    lead = 1.5 * pooled.posterior["beta_mean"][..., 0]
    np.testing.assert_allclose(share[..., 1], ndtr(lead / (0.8 * 2**0.5)), atol=0.006)
    once, twice = (
        pc.shares(pooled, PRODUCTS.iloc[rows].reset_index(drop=True), rule="rfc")
        for rows in ([0, 1, 2], [0, 1, 2, 2])
    )
    np.testing.assert_allclose(twice[..., 2:].sum("product"), once[..., 2], atol=1e-12)
    gumbel = pc.shares(pooled, PRODUCTS, rule="rfc", noise=0, product_noise=2)
    np.testing.assert_allclose(
        gumbel, softmax(pooled.posterior["beta_mean"].values @ PRODUCTS_X.T / 2, -1)
    )


def test_randomised_first_choice_matches_a_plain_simulation(shop):
    rng, utility = np.random.default_rng(0), own_utilities(shop, TESTED)[0, 0]
    levels = pd.get_dummies(TESTED.drop(columns="price")).to_numpy(float)
    errors = np.column_stack(
        [rng.normal(size=(4000, levels.shape[1])) @ levels.T, 3**0.5 * rng.normal(size=4000)]
    )
    expected = np.eye(4)[(utility[:, None] + 0.6 * errors).argmax(-1)].mean((0, 1))
    np.testing.assert_allclose(
        sample_shares(shop, rule="rfc", noise=0.6)[0, 0], expected, atol=0.02
    )


def test_exponent_weights_and_availability(shop):
    utility, weights = own_utilities(shop, TESTED), pd.Series(np.arange(80.0), range(1, 81))
    expected = np.average(softmax(0.5 * utility, -1), 2, weights)
    np.testing.assert_allclose(sample_shares(shop, exponent=0.5, weights=weights[::-1]), expected)

    def stocked(*flags):
        return softmax(np.where([*flags, 1], utility, -np.inf), -1).mean(2)

    expected = 0.3 * stocked(1, 0, 1) + 0.7 * stocked(1, 0, 0)
    np.testing.assert_allclose(
        sample_shares(shop, availability={"city": 0, "tourer": 0.3}), expected, atol=1e-12
    )
    alone = sample_shares(shop, TESTED[:1], availability={"budget": 0.25})
    np.testing.assert_allclose(alone[..., 0], 0.25 * stocked(1, 0, 0)[..., 0])


def test_prices_are_interpolated_and_extrapolated_on_request(shop):
    low, high = (own_utilities(shop, TESTED.assign(price=price)) for price in (2000, 2400))
    for price, part in [(2100, 0.25), (2600, 1.5)]:
        share = sample_shares(shop, TESTED.assign(price=price), extrapolate=part > 1)
        np.testing.assert_allclose(share, softmax(low + part * (high - low), -1).mean(2))


def test_codes_labels_and_numbers_of_a_price(table):
    labels = dict(enumerate(["$0.99", "$1.49", "$1.99", "$2.49"], 1))
    data = table.assign(price=table.price // 400 - 2)
    idata = brief_fit(
        "choice ~ price",
        data,
        respondent="id",
        levels={"price": labels},
        values={"price": [0.99, 1.49, 1.99, 2.49]},
    )
    expected = pc.shares(idata, {"price": ["$0.99", "$2.49"]})
    for spelling in ([1, 4], [0.99, 2.49], ["$0.99", 2.49]):
        xr.testing.assert_allclose(pc.shares(idata, {"price": spelling}), expected)
    between = pc.shares(idata, {"price": [2.0, 1.99]})
    np.testing.assert_allclose(between, 0.5, atol=0.02)
    with pytest.raises(ValueError, match="codes or the numbers"):
        pc.shares(idata, {"price": [1, 2]})
    with pytest.raises(ValueError, match="codes or the numbers"):
        pc.shares(idata, {"price": [3, "$1.49"]}, extrapolate=True)
    curve = pc.demand_curve(idata, {"price": [0.99, 1.49]}, 0, [1, 2, 3], extrapolate=True)
    assert curve.price.values.tolist() == [1, 2, 3]


def test_calibration_reproduces_known_shares_and_carries_over(shop):
    known = {"budget": 0.1, "city": 0.3, "tourer": 0.15}
    np.testing.assert_allclose(
        pc.shares(shop, TESTED, calibrate=known) - [0.1, 0.3, 0.15, 0.45], 0, atol=3e-5
    )
    buyers = pc.shares(shop, TESTED, calibrate={"budget": 0.2, "city": 0.3, "tourer": 0.5})
    np.testing.assert_allclose(buyers[..., 3], pc.shares(shop, TESTED)[..., 3], atol=3e-5)
    np.testing.assert_allclose(buyers[..., 2] / buyers[..., 0], 2.5, rtol=1e-3)
    dearer = pc.shares(
        shop, TESTED.assign(price=[1200, 2000, 2400])[::-1], calibrate=(TESTED, known)
    )
    assert ((dearer.sel(product="city") < 0.3) & (dearer.sel(product="city") > 0.1)).all()


def test_calibrated_pooled_shares_have_a_closed_form(pooled):
    known = dict(zip(PRODUCTS.index, [0.5, 0.3, 0.2], strict=True))
    share = pc.shares(
        pooled, PRODUCTS.assign(price=[1400, 1800, 2400]), calibrate=(PRODUCTS, known)
    )
    odds = np.exp(200 * pooled.posterior["beta_mean"][..., -1])
    np.testing.assert_allclose(share[..., 0], odds / (1 + odds), atol=2e-5)
    scarcer = pc.shares(pooled, PRODUCTS, calibrate=(PRODUCTS, known), availability={"tourer": 0.5})
    np.testing.assert_allclose(scarcer[..., 2], 0.1, atol=2e-5)
    wider = pc.shares(pooled, PRODUCTS, calibrate=(PRODUCTS, known, {"tourer": 0.5}))
    np.testing.assert_allclose(wider[..., 2], 0.4, atol=4e-5)
    unnamed = PRODUCTS.to_dict("records")
    with pytest.raises(ValueError, match="Name them"):
        pc.shares(pooled, unnamed[1:], calibrate=(unnamed, {0: 0.5, 1: 0.3, 2: 0.2}))


@pytest.mark.parametrize(
    ("products", "options", "message"),
    [
        (TESTED.drop(columns="battery"), {}, "no column 'battery'"),
        (TESTED.assign(colour="red"), {}, r"\['colour'\], which the study does not"),
        (TESTED[:0], {}, "market is empty"),
        (TESTED.assign(price=2500), {}, "'price' is 2500.*1200 to 2400.*extrapolate=True"),
        (TESTED, {"rule": "best"}, "rule= must be"),
        (TESTED, {"exponent": 0}, "exponent= must be"),
        (TESTED, {"exponent": 2, "rule": "first_choice"}, "cannot change which option is best"),
        (TESTED, {"price": "price"}, "needs price="),
        (TESTED, {"noise": 1}, "belong to rule"),
        (TESTED, {"availability": {"racer": 1}}, "racer"),
        (TESTED, {"availability": {"city": 60}}, "between 0 and 1"),
        (TESTED, {"weights": {1: 1}}, "lacks"),
        (TESTED, {"calibrate": {"city": 0.5}}, "budget"),
        (TESTED, {"calibrate": dict.fromkeys(TESTED.index, 0.5)}, "sum to 1"),
        (
            TESTED,
            {"calibrate": dict.fromkeys(TESTED.index, 0.2), "rule": "first_choice"},
            "smoothly",
        ),
    ],
)
def test_bad_markets_are_refused(shop, products, options, message):
    with pytest.raises(ValueError, match=message):
        pc.shares(shop, products, **options)


@pytest.mark.parametrize("term", ["C(price)", "price", "C(fare)"])
def test_randomised_first_choice_keeps_what_a_price_step_costs(bikes, term):
    column = "fare" if "fare" in term else "price"
    table = bikes.rename(columns={"price": column})
    fit = pooled_fit(f"brand + battery + folding + {term}", table)
    market = table[["brand", "battery", "folding"]].drop_duplicates()[:7].reset_index(drop=True)

    def cost(rule):
        prices = ([1600] * 7, [2000] + [1600] * 6)
        now, dearer = (pc.shares(fit, market.assign(**{column: p}), rule=rule) for p in prices)
        return float(1 - dearer[0, 0, 0] / now[0, 0, 0])

    assert 0.9 < cost("rfc") / cost("share_of_preference") < 1.6
