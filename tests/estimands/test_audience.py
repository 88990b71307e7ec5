import inspect

import numpy as np
import pytest
import xarray as xr

import pymc_conjoint as pc
from tests.samples import RANDOM, brief_fit

ESTIMANDS = {
    "amce": pc.amce,
    "marginal_means": pc.marginal_means,
    "preference_share": pc.preference_share,
    "maxdiff_scores": lambda idata, **options: pc.maxdiff_scores(idata, "brand", **options),
    "average": lambda idata, **options: pc.average(idata, abs, **options),
}


@pytest.fixture(scope="module")
def fits():
    """The same draws without survey weights and with them, since a covariate explains them."""
    data = pc.simulate_study(20, 4, random_seed=0).assign(w=lambda t: 1 + 3 * (t.commuter == "no"))
    plain = brief_fit(RANDOM, data, covariates="commuter")
    return plain, brief_fit(RANDOM, data, covariates="commuter", weights="w")


@pytest.mark.parametrize("respondents", ["population", "sample", "typical"])
@pytest.mark.parametrize("name", ESTIMANDS)
def test_weights_replace_those_of_the_fit(fits, name, respondents):
    def result(idata, **options):
        return ESTIMANDS[name](idata, respondents=respondents, **options)

    plain, weighted = fits
    assert not np.allclose(result(plain), result(weighted))
    xr.testing.assert_allclose(result(plain, weights="w"), result(weighted))
    xr.testing.assert_allclose(result(weighted, weights=False), result(plain))


def test_segments_take_weights(table):
    idata, weights = brief_fit(RANDOM, table, components=2), {n: 1.0 * (n == 3) for n in table.id}
    member = pc.membership(idata).sel(respondent=3)
    options = {"respondents": "sample", "weights": weights}
    np.testing.assert_allclose(pc.segment_sizes(idata, **options), member)
    own = pc.segment_profiles(idata, **options).sum("segment")
    np.testing.assert_allclose(own, idata.posterior["beta"].sel(respondent=3))


def test_whatever_chooses_an_audience_takes_weights():
    for function in filter(inspect.isfunction, (getattr(pc, name) for name in pc.__all__)):
        parameters = inspect.signature(function).parameters
        if {"idata", "respondents"} <= parameters.keys():
            assert parameters["weights"].default is None
