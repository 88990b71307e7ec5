import arviz as az
import numpy as np
import pytest
import xarray as xr
from scipy import stats

import pymc_conjoint as pc
from tests.samples import brief_fit

GRID = stats.expon.ppf((np.arange(20_000) + 0.5) / 20_000).reshape(2, -1)
DRAWS = xr.DataArray(GRID - 1, dims=("chain", "draw"), name="gap")


def test_columns_match_the_distribution():
    expected = {
        "mean": 0,
        "median": np.log(2) - 1,
        "sd": 1,
        "eti89_lb": stats.expon.ppf(0.055) - 1,
        "eti89_ub": stats.expon.ppf(0.945) - 1,
        "p_direction": stats.expon.cdf(1),
    }
    assert pc.summary(DRAWS).loc["gap"].to_dict() == pytest.approx(expected, abs=2e-3)


def test_arviz_settings_are_the_defaults():
    with az.rc_context({"stats.ci_prob": 0.5, "stats.ci_kind": "hdi"}):
        row = pc.summary(DRAWS).iloc[0]
    assert [row.hdi50_lb, row.hdi50_ub] == pytest.approx([-1, np.log(2) - 1], abs=1e-3)
    assert "eti95_lb" in pc.summary(DRAWS, ci_prob=0.95)


def test_rows_are_labelled_by_every_dim(bikes_fit):
    effects = pc.amce(bikes_fit, "brand", by="commuter")
    row = pc.summary(effects).loc["yes", "brand[Cedar]"]
    assert row["mean"] == pytest.approx(effects.sel(commuter="yes", level="brand[Cedar]").mean())


def test_a_fit_is_summarised_like_arviz_does(bikes_fit):
    ours = pc.summary(bikes_fit)
    theirs = az.summary(bikes_fit, ["beta_mean", "beta_gamma", "beta_sd"], round_to="none")
    assert list(ours.index) == list(theirs.index)
    for column in ("mean", "sd", "eti89_lb", "r_hat", "ess_bulk"):
        np.testing.assert_allclose(ours[column], theirs[column].astype(float))


def test_bad_input():
    with pytest.raises(TypeError, match="chain"):
        pc.summary(DRAWS.mean("draw"))
    with pytest.raises(ValueError, match="ci_prob"):
        pc.summary(DRAWS, ci_prob=95)


def test_constrained_slopes_are_shown_as_utilities_and_steps_as_steps(shop):
    table = pc.summary(shop)
    prices = [1600, 2000, 2400]
    utilities = table["mean"][[f"utility_mean[price[{price}]]" for price in prices]]
    own = shop.posterior["beta"].sel(coef=[f"price[{price}]" for price in prices])
    np.testing.assert_allclose(utilities, own.mean(("chain", "draw", "respondent")), rtol=0.15)
    assert (np.diff([0, *utilities]) < 0).all()
    step = shop.posterior["beta_mean"].sel(coef="price[2000]").mean()
    assert table["mean"]["beta_mean[log step to price[2000]]"] == pytest.approx(step)
    latent = table.index[table.index.str.startswith("beta_") & table.index.str.contains("price")]
    assert latent.str.contains("log step to").all()
    ticks = [tick.get_text() for tick in pc.plot(shop).axes[0].get_yticklabels()]
    assert {"utility_mean", "log step to price[2400]"} <= set(ticks)


def test_money_values_are_labelled(table):
    fit = brief_fit("choice ~ folding + price", table, respondent="id", wtp="price")
    means = pc.summary(fit)["mean"]
    assert list(means.index[2:]) == [
        "beta_mean[money value of folding[yes]]",
        "beta_mean[log size of price]",
    ]
    np.testing.assert_allclose(means[:2], fit.posterior["beta"].mean(("chain", "draw")))


def test_rounding_never_hides_a_small_slope(pooled):
    exact = pc.summary(pooled)
    table = pc.summary(pooled, round_to=2)
    assert table.estimate["folding[yes]"] == round(exact.estimate["folding[yes]"], 2)
    np.testing.assert_allclose(table.loc["price"][:4], exact.loc["price"][:4], rtol=0.05)


def test_arguments_that_cannot_act_are_refused(pooled):
    with pytest.raises(ValueError, match="ci_kind= does not apply"):
        pc.summary(pooled, ci_kind="hdi")
    with pytest.raises(ValueError, match="ci_prob= does not apply"):
        pc.summary(pc.loo(pooled), ci_prob=0.5)
