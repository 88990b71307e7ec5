"""Willingness to pay and surplus against closed forms and SciPy's roots."""

import numpy as np
import pytest
from scipy import stats
from scipy.optimize import brentq
from scipy.special import logsumexp, softmax

import pymc_conjoint as pc
from tests.markets import answered, pooled_fit, profiles, slopes_of
from tests.samples import TESTED, brief_fit, own_utilities

PRICES = [5, 10, 20, 40, 80]
MARKET = {"P": {"brand": "A", "eco": "no"}, "R": {"brand": "B", "eco": "yes"}}
ECO = {"level": "eco[yes]"}


def at(first, second=None):
    prices = (first, first if second is None else second)
    return {n: own | {"price": p} for (n, own), p in zip(MARKET.items(), prices, strict=True)}


def logarithmic(prices=PRICES, slope=-1.2):
    table = profiles(brand=list("AB"), eco=["no", "yes"], price=prices, time=[10, 20, 40])
    utility = 0.3 * (table.brand == "B") + 0.6 * (table.eco == "yes") - 0.02 * table.time
    return answered(table, utility + slope * np.log(table.price))


def with_population(idata, mean, sd):
    """Give a hierarchy known means and scales, with no correlation."""
    idata = idata.copy(deep=True)
    idata.posterior["beta_mean"].values[:] = mean
    idata.posterior["beta_sd"].values[:] = sd
    idata.posterior["beta_corr"].values[:] = np.eye(len(mean))
    return idata


@pytest.fixture(scope="module")
def wide():
    prices = np.geomspace(1, 1e6, 7).round()
    return pooled_fit("brand + eco + log(price)", logarithmic(prices, -0.5))


@pytest.fixture(scope="module")
def linear():
    return brief_fit("choice ~ (eco + price | id)", logarithmic()[:1200], draws=4)


def test_a_logarithmic_price_over_six_orders_of_magnitude(wide):
    eco, slope = slopes_of(wide, "eco[yes]", "log(price)")
    expected = 100 * np.expm1(-eco / slope)
    np.testing.assert_allclose(pc.wtp(wide, base_price=100).sel(ECO)[0], expected, rtol=1e-5)
    against = pc.wtp(wide, at(100), "P", attributes="eco")
    np.testing.assert_allclose(against.sel(ECO)[0], expected, rtol=2e-3)
    cut = pc.wtp(wide, at(100), "R", attributes="eco").sel(level="eco[no]")
    np.testing.assert_allclose(cut[0], 100 * np.expm1(eco / slope), rtol=2e-3)
    alone = {"P": at(100)["P"]}
    surplus = pc.wtp(wide, alone, method="surplus", attributes="eco")
    np.testing.assert_allclose(surplus.sel(ECO)[0], expected, rtol=1e-5)
    assert (pc.summary(pc.wtp(wide))["base_price"] == 1000).all()


@pytest.mark.parametrize("terms", ["C(price)", "price + I(price**2)", "brand * log(price)"])
def test_curves_against_scipys_roots(terms):
    fit = pooled_fit(f"brand + eco + {terms}", logarithmic())
    slope = fit["mle/estimate"].to_series()

    def worth(price, is_b):
        if terms == "C(price)":
            return np.interp(price, PRICES, [0, *slope.iloc[2:]])
        if "log" in terms:
            return (slope.iloc[2] + is_b * slope.iloc[3]) * np.log(price)
        return slope.iloc[2] * price + slope.iloc[3] * price**2

    found = pc.wtp(fit, base_price=12)[0, 0]
    brand = brentq(lambda r: slope["brand[B]"] + worth(12 + r, 1) - worth(12, 0), -6, 30)
    assert found.sel(level="brand[B]") == pytest.approx(brand, rel=1e-5)
    mix = (logarithmic().brand == "B").mean()
    eco = brentq(lambda r: slope["eco[yes]"] + worth(12 + r, mix) - worth(12, mix), 0, 30)
    assert found.sel(ECO) == pytest.approx(eco, rel=1e-5)

    def logsum(first, second):
        other = slope["brand[B]"] + slope["eco[yes]"] + worth(second, 1)
        return logsumexp([worth(first, 0), other])

    rise = brentq(lambda r: logsum(10 + r, 30 + r) - logsum(25, 30), 0, 20)
    assert pc.consumer_surplus(fit, at(25, 30), at(10, 30))[0, 0] == pytest.approx(rise, rel=1e-5)


@pytest.mark.parametrize("term", ["C(price)", "log(price)", "mo(price)"])
def test_cutting_every_price_is_worth_that_cut(term):
    idata = brief_fit(f"choice ~ (brand + eco + {term} | id)", logarithmic()[:2400], tune=60)
    np.testing.assert_allclose(pc.consumer_surplus(idata, at(10), at(5)), 5, rtol=1e-5)
    np.testing.assert_allclose(pc.consumer_surplus(idata, at(20, 40), at(23, 43)), -3, rtol=1e-5)
    assert np.isfinite(pc.wtp(idata).median(("chain", "draw"))).all()


def test_with_none_surplus_is_at_the_marginal_slope_of_the_market(shop):
    before = TESTED.assign(price=[1200, 1600, 2400])
    after = before.assign(folding="yes")
    old, new = (own_utilities(shop, market) for market in (before, after))
    worth = {p: own_utilities(shop, before.assign(price=p)) for p in (1200, 1600, 2000, 2400)}
    slopes = [
        (worth[1600] - worth[1200])[..., 0] / 400,
        (worth[2000] - worth[1200])[..., 1] / 800,
        (worth[2400] - worth[2000])[..., 2] / 400,
    ]
    marginal = (softmax(old[..., :3], -1) * np.stack(slopes, -1)).sum(-1)
    expected = np.median((logsumexp(new, -1) - logsumexp(old, -1)) / -marginal, axis=-1)
    found = pc.consumer_surplus(shop, before, after, respondents="sample")
    np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_half_of_the_people_still_prefer_the_level_when_some_slopes_are_positive(linear):
    idata = with_population(linear, [1, -0.04], [0.2, 0.12])
    np.testing.assert_allclose(pc.wtp(idata).sel(ECO), 25, rtol=0.02)
    plain = {"eco": "no", "price": 20}
    surplus = pc.consumer_surplus(idata, [plain], [plain | {"eco": "yes"}])
    np.testing.assert_allclose(surplus, 25, rtol=0.02)

    def still_prefer(rise):
        return stats.norm.cdf((1 - 0.04 * rise) / np.hypot(0.2, 0.12 * rise))

    lower = brentq(lambda rise: still_prefer(rise) - 0.75, 0, 25)
    # 37% have a positive slope, so no rise leaves only 25%.
    with pytest.warns(UserWarning, match="100% of the draws, which are infinite"):
        found = pc.wtp(idata, quantiles=[0.25, 0.75]).sel(ECO)
    np.testing.assert_allclose(found[..., 0], lower, rtol=0.02)
    assert (found[..., 1] == np.inf).all()
    disliked = with_population(linear, [-1, -0.04], [0.2, 0.12])
    np.testing.assert_allclose(pc.wtp(disliked).sel(ECO), -25, rtol=0.02)


def test_a_curve_with_some_positive_slopes():
    idata = brief_fit("choice ~ (eco + log(price) | id)", logarithmic()[:1200], draws=4)
    idata = with_population(idata, [0.5, -0.5], [0.4, 1.0])
    np.testing.assert_allclose(pc.wtp(idata, base_price=10).sel(ECO), 10 * np.expm1(1), rtol=0.03)


def test_a_price_slope_that_depends_on_the_respondent():
    table = logarithmic().assign(rich=lambda own: 1 * (own.id % 3 == 0))
    fit = pooled_fit("eco + price + price:rich", table)
    eco, price, rich = slopes_of(fit, "eco[yes]", "price", "price:rich")
    found = pc.wtp(fit, by="rich").sel(ECO)[0]
    np.testing.assert_allclose(found, np.column_stack([-eco / price, -eco / (price + rich)]))


def test_a_step_in_a_number():
    fit = pooled_fit("brand + eco + time + price", logarithmic())
    time, price = slopes_of(fit, "time", "price")
    found = pc.wtp(fit, step={"time": 60})
    assert found.level.values[-1] == "time[+60]"
    np.testing.assert_allclose(found[0, :, -1], -60 * time / price)
    market = {name: own | {"time": 10} for name, own in at(60).items()}
    against = pc.wtp(fit, market, "P", attributes="time", step={"time": 15})
    np.testing.assert_allclose(against[0, :, 0], -15 * time / price)
    with pytest.raises(ValueError, match=r"70 in step=.*extrapolate=True"):
        pc.wtp(fit, market, "P", step={"time": 60})


@pytest.mark.parametrize("curve", ["C(price)", "price + I(price**2)"])
def test_an_answer_far_beyond_a_bending_curve_is_refused(curve):
    fit = pooled_fit(f"eco + {curve}", logarithmic([5, 10, 20, 40, 80]))
    before = {"P": {"eco": "no", "price": 80}}
    after = {"P": {"eco": "yes", "price": 80}}
    with pytest.raises(ValueError, match="beyond the range tested, 5 to 80"):
        pc.wtp(fit, base_price=80)
    with pytest.raises(ValueError, match="beyond the range tested, 5 to 80"):
        pc.consumer_surplus(fit, before, after)


@pytest.mark.parametrize(
    ("prices", "options"), [([18, 20, 22], {}), ([5, 20, 80], {"extrapolate": True})]
)
def test_levels_go_on_as_a_line_if_they_lie_on_one_or_on_request(prices, options):
    fit = pooled_fit("eco + C(price)", logarithmic(prices))
    eco, *worths = fit["mle/estimate"].values
    slope = np.polyfit(prices, [0, *worths], 1)[0]
    found = pc.wtp(fit, base_price=prices[-1], **options).sel(level="eco[yes]")
    assert found[0, 0] == pytest.approx(-eco / slope)


def test_money_that_people_want_more_of_is_refused():
    with pytest.raises(ValueError, match="Most people prefer more 'price'"):
        pc.wtp(pooled_fit("eco + price", logarithmic(slope=1)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"product": "city"}, "Give those too"),
        ({"quantiles": [0.25, 0.75]}, "same slopes"),
        ({"quantiles": 0.9, "products": TESTED, "product": "city", "method": "surplus"}, "same"),
        ({"base_price": 1600}, "straight line"),
        ({"base_price": 1600, "products": TESTED, "product": "city"}, "own price"),
        ({"reference": {"price": 1600}}, "base_price="),
        ({"step": {"brand": 1}}, "numeric"),
    ],
)
def test_arguments_that_cannot_act_are_refused(pooled, options, message):
    with pytest.raises(ValueError, match=message):
        pc.wtp(pooled, **options)
