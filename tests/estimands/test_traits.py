import numpy as np
import pandas as pd
import pytest
import xarray as xr

import pymc_conjoint as pc
from tests.benchmarks.weights import FORMULA, MARKET, share
from tests.samples import brief_fit

POOLED = "choice ~ brand + eco + price"
KEYS = {"task": "task", "respondent": "id", "draws": 50}


@pytest.mark.parametrize("respondents", ["population", "sample", "typical"])
def test_a_pooled_fit_refuses_what_it_cannot_act_on(skewed, respondents):
    plain = pc.mle(POOLED, skewed, **KEYS)
    weighted = pc.mle(POOLED, skewed, weights="w", **KEYS)
    for idata, weights in [(plain, "w"), (weighted, False)]:
        with pytest.raises(ValueError, match="Fit again with these as weights="):
            share(idata, weights=weights, respondents=respondents)
    with pytest.raises(ValueError, match=r"covariates='high'\.$"):
        share(plain, by="high", respondents=respondents)
    same = share(weighted, weights="w", respondents=respondents)
    xr.testing.assert_allclose(same, share(weighted, respondents=respondents))


def test_a_pooled_fit_takes_weights_that_its_covariates_explain(skewed):
    data = skewed.assign(v=np.where(skewed.high == "yes", 3, 1))
    idata = pc.mle(POOLED, data, covariates="high", **KEYS)
    # The first draw is the estimate.
    found = share(idata, weights="v")[0, 0]
    mass = data.groupby("high").v.sum()
    assert float(found) == pytest.approx(np.average(share(idata, by="high")[0, 0], weights=mass))


def test_weights_that_cannot_reach_the_slopes_are_refused(skewed, unaware_fit):
    with pytest.raises(ValueError, match="typical person"):
        share(unaware_fit, weights="w", respondents="typical")
    partly = brief_fit("choice ~ price + (brand + eco | id)", skewed)
    with pytest.raises(ValueError, match="fixed coefficients"):
        share(partly, weights="w", respondents="sample")
    with pytest.raises(ValueError, match=r"same slopes on \['price'\].*'price \* high'"):
        share(partly, by="high", respondents="sample")
    assert share(partly, by="id", respondents="sample").sizes["id"] == 400


def test_a_continuous_covariate_does_not_pass_for_any_weights_or_groups(skewed):
    data = skewed.assign(age=np.random.default_rng(0).normal(size=400)[skewed.id])
    idata = pc.mle(POOLED, data, covariates="age", **KEYS)
    people = data.groupby("id").first()
    for options in ({"weights": "w"}, {"by": people.high}, {"by": "id"}):
        with pytest.raises(ValueError, match=r"Fit again|own slopes"):
            share(idata, **options)
    bands = pd.cut(people.age, [-9, 0, 9], labels=["young", "old"]).rename("band")
    np.testing.assert_allclose(share(idata, by=bands), share(idata, by={"age": [-9, 0, 9]}))


def test_by_and_weights_take_values_by_id(skewed, aware_fit):
    people = skewed.groupby("id").first()[::-1]
    expected = share(aware_fit, by="high")
    for by in (people.high, people[["high"]], [people.high]):
        xr.testing.assert_allclose(share(aware_fit, by=by, weights=people[["w"]]), expected)
    # A Series is judged by its values, whatever it is called.
    with pytest.raises(ValueError, match="knows nothing of 'high'"):
        share(aware_fit, by=people.coin.rename("high"))
    for by, message in [(people.high[1:], "lacks"), (skewed.high, "row number")]:
        with pytest.raises(ValueError, match=message):
            share(aware_fit, by=by)


def test_groups_that_the_weights_single_out_are_known(skewed):
    data = skewed.assign(v=np.where(skewed.high == "yes", 3, 1))
    found = pc.shares(brief_fit(FORMULA, data, weights="v"), MARKET, by="high")
    green = found.sel(product="green").mean(("chain", "draw"))
    assert float(green.sel(high="yes") - green.sel(high="no")) == pytest.approx(0.456, abs=0.12)
