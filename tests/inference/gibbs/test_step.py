import numpy as np
import pymc as pm
import pytest
import xarray as xr

import pymc_conjoint as pc
from tests.benchmarks.calibration import SMALL, composed
from tests.samples import BRIEF, QUIET, RANDOM, assert_same_posterior, compose

NAMES = ["typical_sd", "drift", "place", "beta_mean", "beta_gamma", "beta_sd", "beta_corr", "beta"]
pytestmark = pytest.mark.filterwarnings("ignore::pymc_conjoint.ConvergenceWarning")


@pytest.fixture(scope="module")
def model():
    data = pc.simulate_study(30, 8, random_seed=2).assign(price=lambda t: t.price / 400)
    data = data[(data.choice == 1) | (data.index % 5 > 0)]
    return composed(pc.Design(SMALL, data, task="task", covariates="commuter"))


@pytest.fixture(scope="module")
def reference(model):
    return pm.sample(2000, model=model, nuts_sampler="numpyro", target_accept=0.9, **QUIET)


def test_pc_sample_takes_turns_and_agrees_with_plain_nuts(model, reference):
    idata = pc.sample(model=model, **QUIET)
    assert idata.posterior.attrs["sampler"] == "gibbs+nuts"
    assert idata.posterior.attrs["min_ess"] >= 400
    assert set(idata.posterior) == set(reference.posterior)
    assert_same_posterior(idata, reference, NAMES)


@pytest.mark.slow
def test_the_step_works_in_pm_sample_on_spawned_processes(model, reference):
    with model:
        step = pc.HierarchicalGibbs()
        idata = pm.sample(700, tune=200, step=step, cores=2, mp_ctx="spawn", **QUIET)
    assert_same_posterior(idata, reference, NAMES)


def test_a_seed_repeats_whatever_the_cores(model):
    first, second = (pc.sample(model=model, cores=cores, **BRIEF) for cores in (1, 2))
    xr.testing.assert_equal(first.posterior.to_dataset(), second.posterior.to_dataset())


@pytest.mark.slow
def test_two_hierarchies_and_a_discrete_variable(table):
    choices = pc.Design(RANDOM, table, task="task")
    points = table.assign(stars=1 + table.index % 4)
    ratings = pc.Design("stars ~ (folding | id)", points, family="ordinal", prefix="late")
    with pm.Model(coords=ratings.coords | choices.coords):
        pc.likelihood("choice", choices, pc.hierarchy("a", choices, classes=2, random_answers=True))
        pc.likelihood("stars", ratings, pc.hierarchy("b", ratings))
        pm.Bernoulli("coin", 0.8)
        idata = pc.sample(**BRIEF | {"draws": 300})
        with pytest.raises(ValueError, match="several hierarchies"):
            pc.HierarchicalGibbs()
        step = pc.HierarchicalGibbs(pm.modelcontext(None)["b"])
    assert "late_cutpoints_ordered__" in [variable.name for variable in step.vars]
    assert idata.posterior.attrs["sampler"] == "gibbs+nuts"
    assert idata.posterior["coin"].mean() == pytest.approx(0.8, abs=0.08)
    expected = np.log(np.array([1 / 3, 1, 3]))
    np.testing.assert_allclose(
        idata.posterior["late_cutpoints"].mean(("chain", "draw")), expected, atol=0.5
    )


def test_the_step_refuses_what_it_cannot_account_for(table):
    with compose(pc.Design(RANDOM, table, task="task")) as model:
        clash = [
            pc.HierarchicalGibbs(),
            pm.Slice(model["taste_effect_mean"], compile_kwargs={"mode": "FAST_COMPILE"}),
        ]
        with pytest.raises(ValueError, match="Another step method changed"):
            pm.sample(3, tune=0, step=clash, cores=1, **QUIET)
        step = pc.HierarchicalGibbs()
        pm.set_data({"X": 2 * model["X"].get_value()})
        with pytest.raises(ValueError, match="data changed"):
            pm.sample(3, tune=0, step=step, cores=1, **QUIET)
        pm.set_data({"X": model["X"].get_value() / 2})
        pm.Potential("penalty", -model["taste"].sum())
        with pytest.raises(ValueError, match=r"cannot take this model.*penalty"):
            pc.HierarchicalGibbs()


def test_importing_the_package_registers_no_step():
    assert pc.HierarchicalGibbs not in pm.step_methods.STEP_METHODS
