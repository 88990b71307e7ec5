import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp

import pymc_conjoint as pc
from tests.samples import PRODUCTS, PRODUCTS_X, TESTED, brief_fit


def test_all_methods_agree_with_closed_forms_in_a_pooled_model(pooled):
    slopes = pooled.posterior["beta_mean"].values
    worth = -slopes[..., 4] / slopes[..., 5]
    np.testing.assert_allclose(pc.wtp(pooled).sel(level="folding[yes]"), worth)
    against = pc.wtp(pooled, PRODUCTS, "city", extrapolate=True)
    np.testing.assert_allclose(against.sel(level="folding[no]"), -worth, rtol=1e-6)
    np.testing.assert_array_equal(against.sel(level="folding[yes]"), 0)
    folded = PRODUCTS_X.copy()
    folded[0, 4] = 1
    gain = logsumexp(slopes @ folded.T, -1) - logsumexp(slopes @ PRODUCTS_X.T, -1)
    surplus = pc.wtp(pooled, PRODUCTS, "budget", method="surplus").sel(level="folding[yes]")
    np.testing.assert_allclose(surplus, gain / -slopes[..., 5])
    after = PRODUCTS.assign(folding=["yes", "yes", "no"])
    np.testing.assert_allclose(pc.consumer_surplus(pooled, PRODUCTS, after, exponent=1), surplus)


def test_the_price_rise_restores_the_share(shop):
    rise = pc.wtp(shop, TESTED, "budget", attributes="battery", extrapolate=True)
    dearer = TESTED.astype({"price": float})
    dearer.loc["budget", ["battery", "price"]] = "70 km", 1200 + float(rise[0, 0, 1])
    after, before = (pc.shares(shop, p, extrapolate=True)[0, 0, 0] for p in (dearer, TESTED))
    assert rise[0, 0, 1] > 50
    assert float(after) == pytest.approx(float(before), abs=5e-4)


def test_a_price_beyond_those_tested_is_not_made_up(shop):
    with pytest.warns(UserWarning, match="extrapolate=True"):
        rise = pc.wtp(shop, TESTED.assign(price=2400), "budget", attributes="battery")
    assert pc.summary(rise)["median"].tolist() == [0, np.inf, np.inf]


def test_quantiles_are_across_people_and_no_mean_is_reported(bikes):
    few = bikes[bikes.id <= 80]
    idata = brief_fit("choice ~ (folding + price | id)", few, constraints={"price": "negative"})
    beta = idata.posterior["beta"].values
    ratios = -beta[..., 0] / beta[..., 1]
    found = pc.wtp(idata, respondents="sample", quantiles=[0.1, 0.5]).sel(level="folding[yes]")
    expected = np.quantile(ratios, [0.1, 0.5], axis=2, method="averaged_inverted_cdf")
    np.testing.assert_allclose(found, np.moveaxis(expected, 0, -1))
    weights = dict(zip(range(1, 81), np.arange(80) ** 1.5, strict=True))
    found = pc.wtp(idata, respondents="sample", weights=weights).sel(level="folding[yes]")
    expected = np.quantile(
        ratios, 0.5, axis=2, method="inverted_cdf", weights=list(weights.values())
    )
    np.testing.assert_allclose(found, expected)
    assert not {"mean", "sd"} & set(pc.summary(found))

    idata = brief_fit("choice ~ (folding + price | id)", bikes, wtp="price")
    mean, sd = (idata.posterior[name][..., 0] for name in ("beta_mean", "beta_sd"))
    found = pc.wtp(idata, quantiles=0.9).sel(level="folding[yes]")
    assert (abs(found - stats.norm(mean, sd).ppf(0.9)) < 0.02 * sd).all()


def test_a_market_with_no_competition_is_refused(pooled):
    with pytest.raises(ValueError, match="Add its rivals"):
        pc.wtp(pooled, PRODUCTS[:1])
    with pytest.raises(TypeError, match="no rule="):
        pc.wtp(pooled, rule="first_choice")
