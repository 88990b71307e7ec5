import numpy as np
import pytest
from scipy.special import softmax

import pymc_conjoint as pc
from tests.samples import POOLED, PRODUCTS, PRODUCTS_X, TESTED


@pytest.fixture(scope="module")
def fit():
    """So few answers that the mean of the draws is far from the plug-in value."""
    data = pc.simulate_study(15, 4, random_seed=1)
    return pc.mle(POOLED, data, task="task", respondent="id", cluster=False, draws=400)


def plug_in_shares(fit):
    return softmax(PRODUCTS_X @ fit["mle/estimate"].values)


def test_tables_and_plots_show_the_plug_in_share(fit):
    shares = pc.shares(fit, PRODUCTS)
    expected = plug_in_shares(fit)
    table = pc.summary(shares)
    assert table.columns[0] == "estimate"
    np.testing.assert_allclose(table["estimate"], expected)
    assert abs(table["mean"] - expected).max() > 0.005
    assert f"| budget | {expected[0]:.3f} |" in pc.export_table(shares, format="markdown")
    bars = [bar.get_width() for bar in pc.plot(shares).axes[0].patches]
    np.testing.assert_allclose(bars, 100 * expected)


def test_the_estimate_follows_contrasts_and_arithmetic(fit):
    shares = pc.shares(fit, PRODUCTS)
    budget, city, _ = plug_in_shares(fit)
    gap = pc.contrast(shares, product=("budget", "city"))
    ratio = shares.sel(product="budget") / shares.sel(product="city")
    assert pc.summary(gap)["estimate"].item() == pytest.approx(budget - city)
    assert pc.summary(ratio)["estimate"].item() == pytest.approx(budget / city)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "estimand",
    [
        pc.amce,
        pc.marginal_means,
        pc.importance,
        pc.partworths,
        pc.wtp,
        pc.rlh,
        lambda fit: pc.elasticities(fit, TESTED),
        lambda fit: pc.sensitivity(fit, TESTED, "city"),
        lambda fit: pc.consumer_surplus(fit, TESTED[:2], TESTED),
        lambda fit: pc.predict(fit, PRODUCTS.assign(task=1)),
    ],
)
def test_every_estimand_is_evaluated_at_the_estimate(fit, estimand):
    certain = fit.isel(draw=slice(4), missing_dims="ignore").copy(deep=True)
    certain["posterior/beta_mean"].values[:] = fit["mle/estimate"].values
    expected = estimand(certain).isel(chain=0, draw=-1).values.ravel()
    np.testing.assert_allclose(pc.summary(estimand(fit))["estimate"], expected, atol=1e-6)


def test_a_fit_saved_without_the_estimates_draw_gets_one(fit):
    older = fit.isel(draw=slice(1, None), missing_dims="ignore").copy()
    older["posterior"] = older["posterior"].to_dataset().drop_vars("is_estimate")
    found = pc.summary(pc.shares(older, PRODUCTS))["estimate"]
    np.testing.assert_allclose(found, plug_in_shares(fit))


def test_respondents_are_not_resampled_for_the_estimate(table):
    data = table.assign(income=table.id / 10)
    formula = "choice ~ folding + income:folding"
    fit = pc.mle(formula, data, task="task", respondent="id", draws=10)
    main, shift = fit["mle/estimate"].values
    expected = np.mean(1 / (1 + np.exp(-main - shift * data.income)))
    shares = pc.shares(fit, {"folding": ["yes", "no"]})
    assert pc.summary(shares)["estimate"].iloc[0] == pytest.approx(expected)
