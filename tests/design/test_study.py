import copy
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.special import expit

import pymc_conjoint as pc
from pymc_conjoint.design.study import Study
from tests.design.saved import write
from tests.samples import POOLED, PRODUCTS, RANDOM, brief_fit

DRAWS = ("chain", "draw")
SAVED = Path(write.__file__).parent


@pytest.fixture(scope="module")
def data():
    table = pc.simulate_study(30, 4, random_seed=0)
    return table.assign(
        email="person" + table.id.astype(str) + "@example.org",
        salary=987_654.321 + table.id,
        region=np.where(table.id % 2, "Northland", "Southland"),
        w=1 + table.id % 3,
    )


@pytest.fixture(scope="module")
def idata(data):
    return brief_fit(RANDOM, data, covariates="commuter")


def by_region(idata):
    return pc.shares(idata, PRODUCTS, by="region", weights="w", respondents="sample")


def reopened(idata, form, folder):
    if form == "pickle":
        return pickle.loads(pickle.dumps(idata))
    path = folder / f"fit.{form}"
    (idata.to_zarr if form == "zarr" else idata.to_netcdf)(path)
    return xr.load_datatree(path)


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
@pytest.mark.parametrize("form", ["nc", "zarr", "pickle"])
def test_a_saved_fit_has_only_the_columns_that_the_model_uses(data, idata, form, tmp_path):
    pooled = pc.mle(POOLED, data, task="task", respondent="id", draws=10)
    for name, (fit, columns) in {"a": (idata, ["id", "commuter"]), "b": (pooled, ["id"])}.items():
        (tmp_path / name).mkdir()
        saved = reopened(fit, form, tmp_path / name)
        assert list(Study.from_fit(saved)[0].people) == columns
        # Once loaded, a pickle of it is all that it holds, uncompressed.
        contents = pickle.dumps(saved)
        for secret in (b"example.org", b"email", b"Northland", np.float64(987_655.321).tobytes()):
            assert secret not in contents
        xr.testing.assert_equal(pc.shares(saved, PRODUCTS), pc.shares(fit, PRODUCTS))


def test_a_fit_in_memory_has_every_column_after_copies_and_selections(idata, tmp_path):
    expected = by_region(idata)
    idata.to_netcdf(tmp_path / "fit.nc")
    for same in (idata, idata.copy(), idata.copy(deep=True), copy.deepcopy(idata), idata.compute()):
        xr.testing.assert_equal(by_region(same), expected)
    assert by_region(idata.isel(draw=slice(5))).shape == (2, 5, 2, 3)
    assert by_region(idata.sel(chain=[1])).shape == (1, 20, 2, 3)


def test_a_reopened_fit_says_how_to_get_a_column_and_both_ways_work(data, idata, tmp_path):
    saved = reopened(idata, "nc", tmp_path)
    with pytest.raises(ValueError, match=r"'w' was not saved.*Series.*keep=\['w'\]"):
        by_region(saved)
    with pytest.raises(ValueError, match="no column 'regoin'"):
        pc.shares(saved, PRODUCTS, by="regoin")
    with pytest.raises(ValueError, match=r"knows nothing of the personas' \['region'\]"):
        pc.shares(saved, PRODUCTS, respondents=pd.DataFrame({"commuter": ["no"], "region": "x"}))
    people = data.groupby("id").first()
    given = pc.shares(saved, PRODUCTS, by=people.region, weights=people.w, respondents="sample")
    xr.testing.assert_equal(given, by_region(idata))
    kept = brief_fit(RANDOM, data, covariates="commuter", keep=["region", "w"])
    xr.testing.assert_equal(by_region(reopened(kept, "pickle", tmp_path)), by_region(idata))


@pytest.mark.parametrize(("keep", "message"), [("price", "varies within"), (["x"], "no column")])
def test_keep_takes_respondents_columns(data, keep, message):
    with pytest.raises(ValueError, match=message):
        pc.Design(RANDOM, data, task="task", keep=keep)


def test_a_weighted_hierarchy_gives_the_same_answers_when_reopened(data, tmp_path):
    weighted = brief_fit(RANDOM, data, weights="w")
    saved = reopened(weighted, "nc", tmp_path)
    xr.testing.assert_equal(pc.shares(saved, PRODUCTS), pc.shares(weighted, PRODUCTS))


@pytest.mark.parametrize("version", [1, 2])
def test_a_released_hierarchy_opens_whole_and_gives_weighted_shares(version):
    old = xr.load_datatree(SAVED / f"hierarchy_{version}.nc")
    assert old["design"].attrs["format_version"] == version
    assert list(Study.from_fit(old)[0].people) == ["id", "w", "region"]
    own = expit(old.posterior["beta"].sel(coef="eco"))
    plain = pc.shares(old, write.MARKET, respondents="sample", weights=False)
    np.testing.assert_allclose(plain.sel(product="green"), own.mean("respondent"))
    assert pc.amce(old, by="region", respondents="sample").sizes["region"] == 2

    # The share of the weighted answers that favour eco, between options that differ only in it.
    pairs = write.study().groupby(["id", "task"]).filter(lambda task: task.eco.nunique() == 2)
    chosen = pairs[pairs.eco == 1]
    observed = np.average(chosen.choice, weights=chosen.w)
    weighted = float(pc.shares(old, write.MARKET).sel(product="green").mean())
    assert weighted == pytest.approx(observed, abs=0.025)
    assert weighted > own.mean() + 0.1


@pytest.mark.parametrize("version", [1, 2])
def test_a_released_pooled_fit_gives_todays_shares(version):
    old = xr.load_datatree(SAVED / f"pooled_{version}.nc")
    new = pc.mle("choice ~ eco + large", write.study(), task="task", respondent="id", weights="w")
    found, expected = (pc.shares(fit, write.MARKET).mean(DRAWS) for fit in (old, new))
    np.testing.assert_allclose(found, expected, atol=0.003)
