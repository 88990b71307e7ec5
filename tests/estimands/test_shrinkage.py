import numpy as np
import pandas as pd
import pytest

import pymc_conjoint as pc
from tests.benchmarks import weights as benchmark
from tests.benchmarks.weights import MARKET, gap, share
from tests.samples import brief_fit


@pytest.mark.parametrize("respondents", ["population", "sample"])
def test_weights_given_afterwards_agree_with_a_fit_that_has_them(
    unaware_fit, aware_fit, respondents
):
    found = share(unaware_fit, weights="w", respondents=respondents)
    assert float(found.mean()) == pytest.approx(float(share(aware_fit).mean()), abs=0.015)
    assert found.mean() > share(unaware_fit).mean() + 0.06


def test_a_pooled_fit_is_reweighted_only_if_every_attribute_can_follow(bikes):
    data = bikes.assign(w=1 + 3 * (bikes.commuter == "yes"))
    options = {"task": "task", "respondent": "id", "draws": 2}
    whole = pc.mle("choice ~ folding + price", data, covariates="commuter", **options)
    mass = data.groupby("commuter").w.sum().to_xarray()
    by_group = pc.partworths(whole, by="commuter").weighted(mass).mean("commuter")
    np.testing.assert_allclose(pc.partworths(whole, weights="w")[0, 0], by_group[0, 0])
    partial = pc.mle("choice ~ folding + price + price:commuter", data, **options)
    with pytest.raises(ValueError, match="Fit again with these as weights="):
        pc.partworths(partial, weights="w")


def test_sawtooths_method_refuses_weights_that_it_would_shrink(unaware_fit):
    with pytest.raises(ValueError, match="Fit again with them as weights="):
        pc.importance(unaware_fit, method="posterior_means", weights="w")
    with pytest.raises(ValueError, match="Fit again with them as weights="):
        pc.partworths(unaware_fit, scale="zero_centered_diffs", weights="w")


def test_a_real_difference_between_groups_is_not_shrunk(unaware_fit, aware_fit):
    def of_brand(idata, **options):
        return pc.partworths(idata, by="high", **options).sel(level="brand[B]")

    found = of_brand(unaware_fit, respondents="sample")
    expected = of_brand(aware_fit, weights=False)
    # The groups' mean slopes are 2.0 apart, and their own slopes in this fit only about 1.3.
    np.testing.assert_allclose(*(x.mean(("chain", "draw")) for x in (found, expected)), atol=0.2)
    np.testing.assert_allclose(found["sd_between_people"], expected["sd_between_people"], atol=0.2)


def test_coin_flip_groups_differ_as_often_as_chance_has_it(unaware_fit):
    rng = np.random.default_rng(0)
    thinned = unaware_fit.isel(draw=slice(None, None, 3))
    scores = []
    for _ in range(100):
        coin = pd.Series(rng.choice(["yes", "no"], benchmark.PEOPLE), name="coin")
        draws = pc.contrast(share(thinned, by=coin, respondents="sample"), coin=("yes", "no"))
        scores.append(float(draws.mean() / draws.std()))
    # Standard normal scores leave this range once in 2,000 trials.
    assert 0.75 < np.std(scores) < 1.25


def test_segments_that_lack_a_real_covariate_are_refused(skewed):
    classes = brief_fit(benchmark.FORMULA, skewed, classes=2)
    with pytest.raises(ValueError, match=r"covariates=\['high'\]"):
        pc.segment_sizes(classes, by="high", respondents="sample")
    with pytest.raises(ValueError, match="as weights="):
        pc.shares(classes, MARKET, weights="w")
    assert np.isfinite(gap(classes, "coin", respondents="sample")).all()
