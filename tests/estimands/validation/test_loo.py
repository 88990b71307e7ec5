import os
import subprocess
import sys
from pathlib import Path

import arviz as az
import numpy as np
import pytest
from scipy.special import logsumexp

import pymc_conjoint as pc
from tests.benchmarks.refits import exact_loo
from tests.samples import POOLED, QUIET, RANDOM, brief_fit, two_segments

FORMULA = "choice ~ folding + (brand + price | id)"


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"constraints": {"price": "negative", "brand": "increasing"}, "wtp": "price"},
        {"components": 2, "covariance": "separate"},
        {"classes": 2},
        {"random_answers": True},
    ],
    ids=str,
)
def test_it_agrees_with_real_refits(options):
    study = {
        "formula": FORMULA,
        "data": two_segments(60, 6)[0],
        "task": "task",
        "covariates": "commuter",
    }
    settings = QUIET | options | {"draws": 1000, "tune": 300, "compute_convergence_checks": False}
    particles = None if "classes" in options else 8
    result = pc.loo(pc.fit(**study, **settings), draws=600, particles=particles)
    reliable = result.elpd_i[result.pareto_k < 0.7]
    assert len(reliable) >= 55
    for person in reliable.respondent.values[[0, reliable.argmin()]]:
        exact, error = exact_loo(study, person, settings, people=100)
        limit = 4 * np.hypot(error, result.mcse_i.sel(respondent=person))
        assert abs(reliable.sel(respondent=person) - exact) < limit < 0.6


def test_pooled_fits_are_exact_and_compare_ranks_the_true_model_first(bikes, bikes_fit):
    idata = brief_fit(POOLED, bikes, respondent="id", draws=400)
    results = {"pooled": pc.loo(idata), "hierarchy": pc.loo(bikes_fit, draws=200)}
    assert az.compare(results).index[0] == "hierarchy"
    logp = (
        np.log(pc.predict(idata, bikes).values[..., bikes.choice == 1])
        .reshape(800, 200, 10)
        .sum(-1)
    )
    np.testing.assert_allclose(
        results["pooled"].elpd_i, np.log(800) - logsumexp(-logp, 0), atol=0.01
    )
    assert list(pc.summary(results["pooled"])) == ["elpd", "mcse", "pareto_k"]
    assert pc.plot(results["pooled"]).axes[0].get_ylabel() == "Pareto k"


def test_it_works_as_the_first_call_of_a_new_process(shop, tmp_path):
    shop.to_netcdf(tmp_path / "fit.nc")
    code = "import xarray, pymc_conjoint as pc; print(pc.loo(xarray.open_datatree('fit.nc')).elpd)"
    path = os.environ | {"PYTHONPATH": str(Path(pc.__file__).parents[1])}
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=path)
    assert float(printed) == pytest.approx(pc.loo(shop).elpd)


def test_the_screen_finds_random_answerers(bikes_fit):
    data, guesses = pc.simulate_study(150, 24, options=4, random_seed=1), np.arange(150) % 10 == 0
    picked = np.repeat(np.random.default_rng(0).integers(1, 5, len(data) // 4), 4) == data.option
    data["choice"] = np.where(guesses[data.id - 1], picked, data.choice)
    chance = pc.random_answerers(brief_fit(RANDOM, data, draws=200, tune=100)).mean(
        ("chain", "draw")
    )
    assert chance[guesses].mean() > 0.3 > 0.05 > chance[~guesses].mean()
    assert (pc.random_answerers(bikes_fit).mean(("chain", "draw")) > 0.5).mean() < 0.03
