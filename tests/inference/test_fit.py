import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import optimize

import pymc_conjoint as pc
from tests.samples import POOLED, PRODUCTS, QUIET, RANDOM, brief_fit, probabilities, with_none


def test_known_parameters_are_recovered(bikes, bikes_fit):
    truth = pd.DataFrame(bikes.attrs["truth"])
    posterior = bikes_fit.posterior
    expected = {
        "beta_mean": truth["mean"] + truth.commuter * (bikes.commuter == "yes").mean(),
        "beta_gamma": truth.commuter,
        "beta_sd": truth.sd,
    }
    for name, values in expected.items():
        estimate = pc.summary(posterior[name])
        assert (abs(estimate["mean"].to_numpy() - values) < 3.5 * estimate["sd"].to_numpy()).all()
    assert (pc.summary(posterior["beta_mean"])["sd"].to_numpy() < 0.25 * truth.sd).all()


@pytest.mark.parametrize(
    "change",
    [
        lambda t: t.sample(frac=1, random_state=0),
        lambda t: t.assign(id="r" + t.id.astype(str)),
        lambda t: t.assign(task=t.task + 10 * t.id),
    ],
)
def test_the_form_of_the_table_leaves_the_draws_alone(table, change):
    first, second = (pc.amce(brief_fit(RANDOM, data)) for data in (table, change(table)))
    xr.testing.assert_allclose(first, second, rtol=1e-9)


@pytest.mark.parametrize("unit", [100, 0.001])
def test_the_units_of_numbers_never_matter(table, unit):
    # Over more sweeps than these, rounding errors would grow into another run.
    options = {"covariates": "age", "tune": 0, "draws": 4}
    first = brief_fit(RANDOM, table, respondent_data=ages(1), **options)
    rescaled = table.assign(price=table.price * unit)
    second = brief_fit(RANDOM, rescaled, respondent_data=ages(unit), **options)
    shares = pc.shares(second, PRODUCTS.assign(price=PRODUCTS.price * unit))
    xr.testing.assert_allclose(shares, pc.shares(first, PRODUCTS), atol=1e-4)
    slopes = [idata.posterior["beta_mean"].sel(coef="price") for idata in (first, second)]
    xr.testing.assert_allclose(slopes[0], slopes[1] * unit, rtol=1e-3)


def test_a_number_far_from_zero_does_not_hide_its_interactions(bikes):
    data = bikes.assign(wave=1 * (bikes.commuter == "yes")).eval("year = 2023 + wave")
    near, far = (
        pc.amce(
            pc.fit(POOLED, data, task="task", respondent="id", covariates=z, **QUIET), by=z
        ).mean(("chain", "draw"))
        for z in ("wave", "year")
    )
    assert np.ptp(near.sel(level="folding[yes]").values) > 0.1
    np.testing.assert_allclose(far, near, atol=0.004)


def ages(unit):
    return pd.DataFrame({"id": range(1, 21), "age": unit * np.arange(30, 50)})


def test_a_weighted_pooled_fit_centres_on_the_weighted_maximum(bikes):
    data = bikes.assign(w=np.where(bikes.commuter == "yes", 50, 10), price=bikes.price / 1000)
    arguments = {"task": "task", "respondent": "id", "weights": "w"}
    design = pc.Design(POOLED, data, **arguments)

    def loss(slopes):
        chosen = probabilities(design.X, slopes)[np.arange(len(design.X)), design.observed]
        return -design.array("w")[:, 0] @ np.log(chosen) / 1e4

    estimate = pc.summary(pc.fit(POOLED, data, **arguments, **QUIET))
    np.testing.assert_allclose(estimate["mean"], optimize.minimize(loss, np.zeros(6)).x, atol=0.025)


def test_weights_never_touch_a_hierarchys_likelihood(table):
    plain = brief_fit(RANDOM, table, covariates="commuter")
    data = table.assign(w=np.where(table.commuter == "yes", 3, 1))
    weighted = brief_fit(RANDOM, data, covariates="commuter", weights="w")
    xr.testing.assert_equal(plain.posterior["beta"], weighted.posterior["beta"])


ESTIMANDS = """
import sys, pandas as pd, xarray as xr, pymc_conjoint as pc

def estimands(idata):
    products = pd.DataFrame({"brand": ["Aster", "Cedar"], "price": [1500, 2100]})
    own = pc.shares(idata, products, by=["a/b", "odd"], respondents="sample")
    return xr.Dataset({
        "share": pc.shares(idata, products, by="commuter"),
        "own": own.rename({"a/b": "ab"}),
        "amce": pc.amce(idata, by="commuter"),
        "mean": pc.marginal_means(idata),
    })

if __name__ == "__main__":
    for path in sys.argv[1:]:
        estimands(xr.open_datatree(path)).to_netcdf(path + ".result")
"""


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_a_saved_fit_gives_the_same_answers_in_a_new_process(table, tmp_path):
    data = with_none(table)
    data = data.assign(
        **{"a/b": np.where(data.id < 9, "None", "é"), "odd": data.id % 2 == 1},
        seen=pd.Timestamp("2020-01-01"),
        gap=data.id.where(data.id > 1),
        id="r" + data.id.astype(str),
    )
    idata = brief_fit(
        "choice ~ (brand + log(price) | id)",
        data,
        none={"option": 4},
        covariates="commuter",
        keep=["a/b", "odd", "seen", "gap"],
    )
    paths = [str(tmp_path / name) for name in ("fit.nc", "fit.zarr")]
    idata.to_netcdf(paths[0])
    idata.to_zarr(paths[1])
    subprocess.run([sys.executable, "-c", ESTIMANDS, *paths], check=True)
    namespace = {"__name__": "here"}
    exec(ESTIMANDS, namespace)
    for path in paths:
        xr.testing.assert_equal(xr.load_dataset(path + ".result"), namespace["estimands"](idata))


def test_a_newer_format_is_refused(bikes_fit):
    newer = bikes_fit.copy()
    newer["design"].attrs = newer["design"].attrs | {"format_version": 99}
    with pytest.raises(ValueError, match="format 99"):
        pc.amce(newer)


def test_a_misspelt_argument_is_named(table):
    with pytest.raises(TypeError, match="covariate'"):
        pc.fit(RANDOM, table, task="task", covariate="commuter")
