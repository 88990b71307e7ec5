import warnings

import numpy as np
import pandas as pd
import pytest

import pymc_conjoint as pc
from pymc_conjoint.design.study import Study
from pymc_conjoint.estimands.market.feasible import ProductSpace
from tests.markets import (
    answered,
    cruises,
    partial_profiles,
    pooled_fit,
    profiles,
    slopes_of,
    trips,
)
from tests.samples import with_none

TRIPS = {
    "car": {"mode": "car", "cost": 4, "wait": 0, "seat": "not shown"},
    "train": {"mode": "train", "cost": 4, "wait": 10, "seat": "second"},
}
CRUISES = {
    "short": {"days": 7, "line": "A", "price": 800},
    "long": {"days": 10, "line": "B", "price": 1500},
}
BRANDS = {
    "P": {"brand": "A", "eco": "no", "price": 10},
    "R": {"brand": "B", "eco": "yes", "price": 15},
}
#: Every way to ask about the first product of a market.
CALLS = {
    "shares": lambda fit, market, price: pc.shares(fit, market),
    "sensitivity": lambda fit, market, price: pc.sensitivity(fit, market, next(iter(market))),
    "demand": lambda fit, market, price: pc.demand_curve(fit, market, [*market][1], price=price),
    "elasticities": lambda fit, market, price: pc.elasticities(fit, market, price=price),
    "source": lambda fit, market, price: pc.source_of_volume(fit, market, [*market][1]),
    "wtp": lambda fit, market, price: pc.wtp(fit, market, [*market][1], price=price),
    "surplus": lambda fit, market, price: pc.consumer_surplus(fit, market, market, price=price),
    "optimize": lambda fit, market, price: pc.optimize(fit, market),
}


def changed(market, product, **levels):
    return market | {product: market[product] | levels}


def without_a_eco(order="ABC", terms="brand * eco + price"):
    table = profiles(400, brand=list("ABC"), eco=["no", "yes"], price=[10, 15, 20])
    table["eco"] = table.eco.mask(table.brand == "A", "no")
    utility = (table.eco == "yes") * (0.5 + (table.brand == "C")) - 0.1 * table.price
    options = {"levels": {"brand": list(order)}, "prohibited": [{"brand": "A", "eco": "yes"}]}
    return pooled_fit(terms, answered(table, utility), **options)


@pytest.fixture(scope="module")
def travel():
    return pooled_fit("mode + cost + wait + seat", trips())


@pytest.fixture(scope="module")
def cruise():
    return pooled_fit("days + line + price", cruises())


@pytest.fixture(scope="module")
def crossed():
    return without_a_eco()


@pytest.mark.parametrize("call", CALLS)
def test_every_function_refuses_products_that_cannot_exist(call, travel, cruise, crossed):
    with pytest.raises(ValueError, match="'seat' does not apply where mode is car"):
        CALLS[call](travel, changed(TRIPS, "car", seat="first"), "cost")
    with pytest.raises(ValueError, match=r"'wait' does not apply where mode is car. Give it 0"):
        CALLS[call](travel, changed(TRIPS, "car", wait=5), "cost")
    with pytest.raises(ValueError, match="only shown from 700 to 1400"):
        CALLS[call](cruise, changed(CRUISES, "short", price=2000), "price")
    with pytest.raises(ValueError, match=r"prohibits.*unidentified"):
        CALLS[call](crossed, changed(BRANDS, "P", eco="yes"), "price")


def test_extrapolation_lifts_only_the_limits_on_numbers(travel, cruise, crossed):
    assert pc.shares(cruise, changed(CRUISES, "short", price=2000), extrapolate=True).size
    with pytest.raises(ValueError, match="does not apply"):
        pc.shares(travel, changed(TRIPS, "car", wait=5), extrapolate=True)
    with pytest.raises(ValueError, match="unidentified"):
        pc.shares(crossed, changed(BRANDS, "P", eco="yes"), extrapolate=True)


def test_a_prohibited_product_with_a_known_utility_is_answered_but_never_proposed():
    additive = without_a_eco(terms="brand + eco + price")
    with pytest.warns(UserWarning, match="which the study prohibits"):
        pc.shares(additive, changed(BRANDS, "P", eco="yes"))
    assert "eco[yes]" not in pc.sensitivity(additive, BRANDS, "P").level
    best = pc.optimize(additive, BRANDS, top=None)
    assert best.sizes["candidate"] == 15
    assert not ((best.brand == "A") & (best.eco == "yes")).any()


def test_results_do_not_depend_on_which_cell_the_fit_dropped(crossed):
    other = without_a_eco("BCA")
    for estimand in (
        lambda fit: pc.sensitivity(fit, BRANDS, "R"),
        lambda fit: pc.partworths(fit, scale="zero_centered_diffs"),
        lambda fit: pc.wtp(fit, reference={"brand": "A"}),
    ):
        first, second = (estimand(fit)[0, 0].to_series().sort_index() for fit in (crossed, other))
        pd.testing.assert_series_equal(first, second, atol=1e-5)


def test_an_attribute_that_does_not_apply_is_never_varied(travel):
    car = pc.sensitivity(travel, TRIPS, "car").level.values.tolist()
    assert car == ["mode[car]", "cost[2]", "cost[4]", "cost[6]"]
    train = pc.sensitivity(travel, TRIPS, "train", ["wait", "seat"]).level.values.tolist()
    assert train == ["wait[5]", "wait[10]", "wait[20]", "seat[first]", "seat[second]"]
    with pytest.raises(ValueError, match="do not apply"):
        pc.sensitivity(travel, TRIPS, "car", "seat")
    with pytest.raises(ValueError, match="That is no level"):
        pc.shares(travel, changed(TRIPS, "train", seat="not shown"))
    best = pc.optimize(travel, TRIPS, top=None)
    assert best["mode"].to_series().value_counts().to_dict() == {"train": 18, "bus": 9, "car": 3}
    assert ((best.seat == "not shown") == (best["mode"] != "train")).all()
    assert pc.optimize(travel, TRIPS, exhaustive=0).candidate[0] == best.candidate[0]


def test_an_alternative_is_centred_with_the_mean_of_its_own_attributes(travel):
    car, train, wait, second = slopes_of(travel, "mode[car]", "mode[train]", "wait", "seat[second]")
    waiting = wait * np.mean([5, 10, 20])
    modes = np.stack([waiting, car, train + waiting + second / 2])
    ranges = pc.importance(travel)[0] / pc.importance(travel).sel(attribute="seat")[0]
    np.testing.assert_allclose(ranges.sel(attribute="mode") * abs(second), np.ptp(modes, axis=0))
    np.testing.assert_allclose(ranges.sel(attribute="wait") * abs(second), 15 * abs(wait))


def test_prices_stay_within_those_shown_for_the_product(cruise):
    best = pc.optimize(cruise, CRUISES, objective="revenue", top=None)
    shown = best.price.to_series().groupby(best.days.values).agg(["min", "max"])
    assert shown.to_numpy().tolist() == [[700, 1400], [1000, 2000]]
    grid = pc.optimize(cruise, CRUISES, fixed={"days": 7, "price": [1250, 1300, 1500]})
    assert set(grid.price.values) == {1250, 1300}
    curve = pc.demand_curve(cruise, CRUISES, "short")
    assert curve.price.values[[0, -1]].tolist() == [700, 1400]
    with pytest.raises(ValueError, match="only shown from 700 to 1400"):
        pc.demand_curve(cruise, CRUISES, "short", [1000, 1500])
    levels = pc.sensitivity(cruise, CRUISES, "short").level.values.tolist()
    assert "days[10]" not in levels
    assert "price[1400]" in levels
    assert "price[1500]" not in levels
    with pytest.warns(UserWarning, match="700 to 1400"):
        rise = pc.wtp(cruise, CRUISES, "short", attributes="line")
    assert rise.where(np.isfinite(rise)).max() <= 600


def test_a_price_table_over_two_attributes_and_a_summed_price():
    table = profiles(500, a=list("pq"), b=list("st"), c=list("uv"), d=list("wx"), e=list("yz"))
    extras = (table[list("abcde")] == list("qtvxz")).to_numpy()
    shock = np.random.default_rng(1).uniform(0.7, 1.3, len(table))
    plain = dict(zip("abcde", "psuwy", strict=True))
    for price, highest in [
        (100 + 50 * extras[:, :2].sum(1) + 10 * (table.index % 4), 130),
        ((100 + 40 * extras.sum(1)) * shock, 130),
    ]:
        fit = pooled_fit("a + b + c + d + e + price", answered(table.assign(price=price), 0))
        pc.shares(fit, [plain | {"price": highest - 3}])
        with pytest.raises(ValueError, match="only shown from"):
            pc.shares(fit, [plain | {"price": highest + 10}])
        study = Study.from_fit(fit)[0]
        assert (
            ProductSpace.of(study).possible(study.profiles | {"price": 1.0 * np.array(price)}).all()
        )


def test_not_shown_is_no_level_of_a_partial_profile():
    fit = pooled_fit("a + b + c", partial_profiles())
    rivals = [{"a": "p", "b": "s", "c": "u"}, {"a": "q", "b": "t", "c": "v"}]
    best = pc.optimize(fit, rivals, top=None)
    assert best.sizes["candidate"] == 12
    assert best.candidate[0] == "a[r], b[s], c[u]"
    assert best.p_best[0] == 1
    diffs = pc.partworths(fit, scale="zero_centered_diffs")
    for result in (diffs, pc.partworths(fit), pc.sensitivity(fit, rivals, 0)):
        assert result.value.values.tolist() == list("pqrstuv")
    np.testing.assert_allclose(diffs.groupby("attribute").sum(), 0, atol=1e-9)
    with pytest.raises(ValueError, match="That is no level"):
        pc.shares(fit, [rivals[0], rivals[1] | {"b": "not shown"}])
    same = [rival | {"b": "s"} for rival in rivals]
    hidden = [rival | {"b": "not shown"} for rival in rivals]
    np.testing.assert_allclose(pc.shares(fit, hidden), pc.shares(fit, same))


def test_none_is_unknown_beside_whole_products_if_it_only_met_partial_ones():
    table = with_none(partial_profiles().assign(commuter="no"))
    fit = pooled_fit("a + b + c", table, alternative="option", none={"option": 4})
    whole = [{"a": "p", "b": "s", "c": "u"}, {"a": "q", "b": "t", "c": "v"}]
    with pytest.raises(ValueError, match="Pass none=False"):
        pc.shares(fit, whole)
    assert pc.shares(fit, whole, none=False).sizes["product"] == 2
    assert "none" not in pc.partworths(fit).attribute


def test_examples_can_exist(travel, cruise, crossed):
    for fit in (travel, cruise, crossed):
        with warnings.catch_warnings(action="error"):
            examples = ProductSpace.of(Study.from_fit(fit)[0]).examples(3)
            assert pc.shares(fit, examples).sizes["product"] == 3


def test_the_limits_as_plain_data(cruise):
    rules = ProductSpace.of(Study.from_fit(cruise)[0]).as_rules()
    limits = [(rule["when"], rule["low"], rule["high"]) for rule in rules]
    assert limits == [({"days": [7]}, 700, 1400), ({"days": [10]}, 1000, 2000)]


def test_a_mode_to_which_some_attributes_do_not_apply_is_no_none_option():
    attributes = {"mode": ["car", "bus", "train"], "cost": [2, 4, 6], "wait": [5, 10, 20]}
    conditional = {"wait": {"mode": ["bus", "train"]}}
    plan = pc.generate_design(
        attributes, labelled="mode", conditional=conditional, versions=10, tasks=8, random_seed=1
    )
    formula = "choice ~ mode + cost + wait"
    data = pc.simulate_choices(formula, plan, respondents=300, mean={"cost": -0.2}, random_seed=1)
    cost = pc.partworths(pc.mle(formula, data, task="task", respondent="id"))
    gap = cost.sel(level="cost[6]") - cost.sel(level="cost[2]")
    assert gap.mean() == pytest.approx(-0.8, abs=0.15)
