import base64
import json
import re

import numpy as np
import pytest

import pymc_conjoint as pc
from tests.samples import POOLED, PRODUCTS, RANDOM, brief_fit

KEYS = {"task": "task", "respondent": "id", "draws": 40}


@pytest.fixture
def contents(tmp_path):
    def contents(idata, **options):
        page = pc.simulator(idata, tmp_path / "page.html", PRODUCTS, **options).read_text()
        return json.loads(re.search(r'id="data">(.*?)</script>', page)[1])

    return contents


def unpacked(array):
    numbers = np.frombuffer(base64.b64decode(array["data"]), "<i2")
    return numbers.reshape(array["shape"]) * np.array(array["unit"])


def labels(data):
    return [each["label"] for each in data["filters"]]


def test_a_weighted_page_has_far_fewer_kinds_than_people(bikes, contents):
    data = contents(brief_fit(RANDOM, bikes.assign(w=np.exp(bikes.id / 100)), weights="w"))
    assert data["centres"]["shape"][1] == 32


def test_nobodys_own_covariate_is_in_the_page(bikes, contents):
    income = np.random.default_rng(0).lognormal(size=201)
    idata = pc.mle(POOLED + " + folding:income", bikes.assign(income=income[bikes.id]), **KEYS)
    stored = unpacked(contents(idata)["multiplier"])[:, -1]
    assert len(stored) == 32
    assert stored.max() < 0.9 * income.max()
    assert np.median(abs(np.subtract.outer(stored, income)).min(axis=1)) > 1e-3


def test_a_rare_level_is_no_filter_and_its_effect_is_not_in_the_page(bikes, contents):
    data = bikes.assign(commuter=bikes.commuter.where(bikes.id != 7, "retired"))
    idata = brief_fit(RANDOM, data, covariates="commuter")
    page = contents(idata)
    assert labels(page) == ["Everyone", "commuter: no", "commuter: yes"]
    with pytest.raises(ValueError, match="'commuter: retired' holds 1 of"):
        contents(idata, by=[data.groupby("id").commuter.first().astype(str)])

    # Moving that one person's effect, and nobody else's, leaves the page as it was.
    moved = idata.copy(deep=True)
    moved.posterior["beta_gamma"].loc[{"covariate": "commuter[retired]"}] += 5
    moved.posterior["beta_mean"] += 5 / 200
    np.testing.assert_allclose(
        unpacked(contents(moved)["centres"]), unpacked(page["centres"]), atol=1e-3
    )


def test_two_filters_never_differ_by_a_few_people(bikes, contents):
    data = bikes.assign(cyclist=bikes.commuter.where(bikes.id > 6, "yes"))
    idata = brief_fit(RANDOM, data, covariates=["commuter", "cyclist"])
    assert labels(contents(idata)) == ["Everyone", "commuter: no", "commuter: yes"]
    with pytest.raises(ValueError, match="together isolate"):
        contents(idata, by=["commuter", "cyclist"])


def test_whatever_needs_own_part_worths_is_refused(bikes_fit, table, contents):
    for options in ({"respondents": "sample"}, {"weights": "age"}):
        with pytest.raises(ValueError, match="own part-worths"):
            contents(bikes_fit, **options)
    with pytest.raises(ValueError, match="at least 10 respondents"):
        contents(brief_fit(RANDOM, table[table.id < 6]))
    with pytest.raises(ValueError, match="fewer classes"):
        contents(brief_fit(RANDOM, table[table.id < 16], classes=2, draws=1))
