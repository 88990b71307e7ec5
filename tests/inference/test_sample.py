import warnings

import arviz as az
import numpy as np
import pymc as pm
import pytest
import xarray as xr

import pymc_conjoint as pc
from tests.samples import BRIEF, PRODUCTS, QUIET, RANDOM, compose, standardised_differences


@pytest.fixture(scope="module")
def model():
    data = pc.simulate_study(40, 8, random_seed=2)
    data = data[(data.choice == 1) | (data.index % 5 > 0)]
    formula = "choice ~ folding + (brand + price | id)"
    return pc.build_model(pc.Design(formula, data, task="task", covariates="commuter"))


@pytest.fixture(scope="module")
def structured(model):
    return pc.sample(4000, model=model, **QUIET)


@pytest.mark.filterwarnings("ignore::pymc_conjoint.ConvergenceWarning")
@pytest.mark.parametrize(
    "options",
    [
        {"sampler": "nutpie", "backend": "jax"},
        pytest.param({"sampler": "nutpie"}, marks=pytest.mark.slow),
        pytest.param({"sampler": "numpyro"}, marks=pytest.mark.slow),
        pytest.param({"sampler": "pymc", "cores": 1}, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_nuts_agrees_with_the_structured_sampler(model, structured, options):
    nuts = pc.sample(1500, tune=500, model=model, var_names=[], **QUIET | options)
    assert nuts.posterior.attrs["sampler"] == options["sampler"]
    assert nuts.posterior.attrs["max_rhat"] < 1.03
    assert set(nuts.posterior) == set(structured.posterior)
    for name in nuts.posterior:
        ours, theirs = structured.posterior[name], nuts.posterior[name]
        assert ours.dims == theirs.dims
        for power in (1, 2):
            assert abs(standardised_differences(ours**power, theirs**power)).max() < 5, name
    shares = [pc.shares(idata, PRODUCTS) for idata in (structured, nuts)]
    assert abs(standardised_differences(*shares)).max() < 4
    first_chosen = [
        pm.sample_posterior_predictive(idata, model, random_seed=1, progressbar=False)
        .posterior_predictive["choice"]
        .pipe(lambda choice: 1.0 * (choice == 0))
        for idata in (structured, nuts)
    ]
    assert abs(standardised_differences(*(d + 1e-6 * d.draw for d in first_chosen))).max() < 5


def test_arviz_works_on_a_structured_fit(model, structured):
    idata = structured.isel(draw=slice(None, None, 10), missing_dims="ignore")
    pm.compute_log_likelihood(idata, model=model, progressbar=False)
    assert idata.log_likelihood["choice"].dims == ("chain", "draw", "task")
    assert (
        -320 * np.log(3) < az.loo(idata).elpd < float(idata.log_likelihood["choice"].mean()) * 320
    )
    assert az.summary(idata, var_names="beta_sd").index[0] == "beta_sd[brand[Birch]]"


def test_loo_works_when_a_tasks_options_are_all_alike(table):
    design = pc.Design("choice ~ folding", table, task="task", respondent="id")
    tied = np.ptp(design.X, axis=1)[:, 0] == 0
    with pc.build_model(design):
        idata = pm.compute_log_likelihood(pc.sample(**QUIET), progressbar=False)
    loo = az.loo(idata)
    assert tied.sum() > 10
    np.testing.assert_allclose(loo.elpd_i[tied], -np.log(3))
    assert loo.pareto_k.max() < 0.7


@pytest.fixture
def design(table):
    return pc.Design(RANDOM, table, task="task", covariates="commuter")


def test_fit_is_the_blocks_and_nothing_more(table, design):
    with compose(design, lambda d, b: pm.Deterministic("u", d.utility(b))) as model:
        pm.Deterministic("twice", 2 * model["taste_mean"], dims="coef")
        blocks = pc.sample(**BRIEF)
    fitted = pc.fit(RANDOM, table, task="task", covariates="commuter", **BRIEF)
    assert blocks.posterior.attrs["sampler"] == "gibbs"
    np.testing.assert_allclose(blocks.posterior["twice"], 2 * fitted.posterior["beta_mean"], 1e-12)
    xr.testing.assert_equal(pc.amce(blocks), pc.amce(fitted))


@pytest.mark.slow
def test_auto_falls_back_to_nuts_when_the_slopes_are_used_elsewhere(design):
    with compose(design) as model:
        pm.Normal("spend", model["taste"][:, 0], observed=np.ones(20))
    with pytest.raises(ValueError, match=r"structured sampler cannot.*spend"):
        pc.sample(model=model, sampler="gibbs")
    with (
        pytest.warns(pc.ConvergenceWarning, match="ESS"),
        pytest.warns(UserWarning, match="Using NUTS.*spend"),
    ):
        idata = pc.sample(30, tune=60, model=model, **QUIET)
    assert "spend" in idata.posterior.attrs["sampler_reason"]
    assert idata.posterior.attrs["sampler"] == "nutpie"
    assert set(idata.observed_data) == {"y", "spend"}
    assert pc.shares(idata, PRODUCTS).sizes["draw"] == 30


def test_a_design_does_not_vouch_for_other_data(design):
    with compose(design):
        idata = pc.sample(**BRIEF, return_inferencedata=True)
        pm.set_data({"X": 2 * design.X})
        design.attach(idata)
    assert idata.posterior.attrs["sampler"] == "gibbs"
    with pytest.raises(ValueError, match="other data"):
        pc.amce(idata)


def test_data_that_were_changed_back_after_sampling_are_noticed(design):
    with compose(design):
        idata = pc.sample(**BRIEF)
        idata["constant_data/X"] = 2 * idata["constant_data/X"]
        design.attach(idata)
    with pytest.raises(ValueError, match="other data"):
        pc.amce(idata)


def test_a_seed_gives_the_same_draws_on_any_number_of_cores(model):
    options = {name: value for name, value in BRIEF.items() if name != "chains"}
    one, two, four = (pc.sample(model=model, cores=cores, **options) for cores in (1, 2, 4))
    for other in (two, four):
        xr.testing.assert_equal(one.posterior, other.posterior)


def test_pymcs_own_defaults_leave_the_structured_sampler_in_place(model):
    defaults = {"n_init": int("200000"), "init": "auto", "jitter_max_retries": 10, "nuts": {}}
    attrs = pc.sample(model=model, **BRIEF, **defaults).posterior.attrs
    assert attrs["sampler"] == "gibbs"
    assert "sampler_reason" not in attrs


def test_a_fall_back_to_nuts_is_announced_before_sampling(model):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        with pytest.raises(UserWarning, match=r"Using NUTS.*n_init"):
            pc.sample(model=model, n_init=10)


@pytest.mark.parametrize("estimator", [pc.fit, pc.mle])
def test_too_many_draws_of_a_pooled_model_are_refused(table, estimator):
    with pytest.raises(ValueError, match="fewer draws="):
        estimator("choice ~ brand", table, task="task", respondent="id", draws=10**10)


def test_attach_after_pm_sample(table):
    design = pc.Design("choice ~ brand + folding", table, task="task", respondent="id")
    with pm.Model(coords=design.coords):
        slopes = pm.Normal("b", dims="coef")
        pc.ConditionalLogit("choice", design.utility(slopes), observed=design.observed, dims="task")
        idata = pm.sample(50, tune=50, **QUIET)
        with pytest.raises(ValueError, match="attach"):
            pc.amce(idata)
        design.attach(idata)
    share = pc.shares(idata, {"brand": ["Aster", "Birch"], "folding": ["no", "no"]})
    np.testing.assert_allclose(share[..., 1], 1 / (1 + np.exp(-idata.posterior["b"][..., 0])))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sampler": "stan"}, "sampler= must be"),
        ({"draws": 0}, "draws= must be"),
        ({"target_accept": 2}, "target_accept"),
        ({"return_inferencedata": False}, "return_inferencedata=False"),
        ({"draws": 10, "max_draws": 100}, "max_draws= cannot act"),
        ({"sampler": "nutpie", "max_draws": 100}, "Only the structured sampler"),
        ({"sampler": "gibbs", "nuts_sampler": "pymc"}, "differ"),
        ({"mp_ctx": "spawn"}, "mp_ctx"),
        ({"var_names": ["beta_mean"]}, "your own deterministics"),
        ({"idata_kwargs": {"log_prior": ["sigma"]}}, "log_prior"),
        ({"sampler": "gibbs", "backend": "jax"}, "backend.*options of NUTS"),
    ],
)
def test_bad_options(model, options, message):
    with pytest.raises(ValueError, match=message):
        pc.sample(model=model, **options)
