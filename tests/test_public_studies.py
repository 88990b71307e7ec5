"""Fits of the studies in ../shared/data, against the values listed there."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest

import pymc_conjoint as pc
from tests.samples import BRIEF, QUIET, probabilities, slow_but

PRIORS = {"mean": pm.Normal.dist(0, 3), "sd": pm.HalfNormal.dist(2), "eta": 2}
MINIVANS = pd.DataFrame(
    [
        (7, "2ft", "hyb", 30),
        (6, "2ft", "gas", 30),
        (8, "2ft", "gas", 30),
        (7, "3ft", "gas", 40),
        (6, "2ft", "elec", 40),
        (7, "2ft", "hyb", 35),
    ],
    columns=["seat", "cargo", "eng", "price"],
)


def assert_mean(draws, expected, tolerance):
    np.testing.assert_allclose(draws.mean(("chain", "draw")).squeeze(), expected, atol=tolerance)


def test_minivans(shared):
    priors = PRIORS | {"gamma": pm.Normal.dist(0, 3)}
    idata = pc.fit(**shared.minivans(), priors=priors, draws=3000, **QUIET)
    posterior = idata.posterior
    assert_mean(posterior["beta_mean"], [-0.62, -0.38, 0.58, -1.00, -1.93, -1.15, -2.12], 0.015)
    assert_mean(posterior["beta_gamma"], [1.50, 1.60, 0.26, -0.12, -0.18, -0.29, -0.49], 0.02)
    assert_mean(posterior["beta_sd"], [0.42, 0.99, 0.48, 0.52, 1.09, 0.33, 0.51], 0.02)
    effects = pc.amce(idata, by="carpool").sel(level=posterior["coef"].values)
    expected = [
        [-0.155, -0.121, 0.069, -0.153, -0.265, -0.171, -0.289],
        [0.060, 0.105, 0.102, -0.162, -0.273, -0.211, -0.343],
    ]
    assert_mean(effects, expected, 0.007)
    expected = [
        [0.083, 0.536, 0.275, 0.055, 0.020, 0.031],
        [0.140, 0.239, 0.494, 0.084, 0.005, 0.039],
    ]
    assert_mean(pc.shares(idata, MINIVANS, by="carpool"), expected, 0.003)
    typical = pc.shares(idata, MINIVANS, by="carpool", respondents="typical").sel(carpool="no")
    assert_mean(typical, [0.078, 0.584, 0.250, 0.047, 0.013, 0.027], 0.003)


def test_camera(shared):
    study = shared.camera()
    idata = pc.fit(**study, priors=PRIORS, draws=2000, **QUIET)
    posterior = idata.posterior
    means = [1.93, 1.50, 1.62, 1.10, 1.43, 1.75, 1.32, 0.76, 1.19, -3.54]
    assert_mean(posterior["beta_mean"], means, 0.03)
    assert_mean(
        posterior["beta_sd"], [4.88, 5.14, 5.07, 5.05, 1.85, 1.86, 1.36, 1.45, 1.6, 2.48], 0.04
    )
    market = study["data"].head(5)[shared.CAMERA_TERMS]
    shares = pc.shares(idata, market.head(4), respondents="sample")
    assert list(shares["product"]) == ["0", "1", "2", "3", "none"]
    expected = probabilities(market.to_numpy(), posterior["beta"].values).mean(2)
    np.testing.assert_allclose(shares, expected)
    worths = pc.partworths(idata, respondents="sample")
    canon = posterior["beta"].sel(coef="canon") + 0.79 * posterior["beta"].sel(coef="price")
    np.testing.assert_allclose(worths.sel(level="none[none]"), -canon.mean("respondent"))
    assert pc.amce(idata, "brand").level.values[0] == "brand[canon]"


@pytest.mark.parametrize(
    "name", slow_but(["minivans", "camera", "cruise", "candidate"], "minivans", "camera")
)
def test_default_fits_converge(shared, name):
    posterior = pc.fit(**getattr(shared, name)(), random_seed=1, progressbar=False).posterior
    assert posterior.attrs["converged"]
    assert posterior.sizes["slope2"] == posterior.sizes["coef"]


def test_chocolate_predicts_its_none_share(shared):
    study = shared.chocolate()
    idata = pc.fit(**study, **QUIET)
    assert idata.posterior.attrs["converged"]
    thinned = idata.isel(draw=slice(None, None, 20), missing_dims="ignore")
    for new in (False, True):
        bought = pc.predict(thinned, study["data"], new=new).sum("row") / (403 * 6)
        assert_mean(1 - bought, (study["data"].buy == "No").mean(), 0.01)


def test_yogurt_willingness_to_pay(shared):
    fit = pc.mle("choice ~ price + feat + brand", shared.read("yogurt.csv"), task="obsID")
    found = pc.summary(pc.wtp(fit))["median"]
    np.testing.assert_allclose(
        found[["feat[1]", "brand[yoplait]"]], [1.340574, 2.003825], atol=2e-4
    )


def test_chocolate_willingness_to_pay_is_in_dollars(shared):
    study = shared.chocolate()
    with pytest.raises(ValueError, match=r"'Price' has no numeric values.*values="):
        pc.wtp(pc.fit(**study, **BRIEF))
    dollars = [0.99, 1.49, 1.99, 2.49]
    pooled = study | {"formula": "choice ~ Brand + Price", "respondent": "person"}
    levels = {name: study["levels"][name] for name in ("Brand", "Price")}
    fit = pc.mle(**pooled | {"levels": levels}, values={"Price": dollars})
    estimate = fit["mle/estimate"].values
    worths = np.array([0, *estimate[3:6]])
    # Price falls from 2.49 until it makes up for Dove.
    dove = np.interp(worths[-1] - estimate[0], worths[::-1], dollars[::-1]) - 2.49
    found = pc.summary(pc.wtp(fit, base_price=2.49))["estimate"]
    np.testing.assert_allclose(found["Brand[Dove]"], dove)


@pytest.mark.slow
def test_chocolate_willingness_to_pay_survives_positive_price_slopes(shared):
    idata = pc.fit(**shared.chocolate(), values={"Price": [0.99, 1.49, 1.99, 2.49]}, **QUIET)
    found = pc.summary(pc.wtp(idata, attributes=["Brand", "Sugar"]))["median"]
    # The pooled logit's ratios.
    np.testing.assert_allclose(
        found[["Brand[Dove]", "Sugar[Sugar free]"]], [-0.73, -1.87], atol=0.3
    )
