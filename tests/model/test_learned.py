"""The default priors: as the manual states them, and on truths that do not come from them."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import pymc_conjoint as pc
from tests.benchmarks import fixed_truth
from tests.samples import QUIET, RANDOM, slow_but

SHORT = QUIET | {"task": "task", "draws": 400, "compute_convergence_checks": False}


def test_given_the_learned_scales_the_priors_are_those_of_the_manual(table):
    design = pc.Design("choice ~ (folding + price | id)", table, task="task", covariates="id")
    size = {"mean": 2.0, "sd": 0.7}
    term = np.array([0.5, 1.5])
    relevance = np.array([1.2, 0.3])
    covariate = 0.4
    shift = np.array([3.0, 0.2])
    learned = {
        "beta_size_scale": np.array(list(size.values())),
        "beta_term_scale": term,
        "beta_relevance_scale": relevance,
        "beta_covariate_scale": np.array([covariate]),
        "beta_shift_scale": shift,
    }
    model = pm.do(pc.build_model(design), learned)
    column = np.array([1, table.price.std(ddof=0)])
    value = 0.02 / column
    of_mean = size["mean"] * relevance * term / column
    of_gamma = of_mean * covariate * shift / 2 / table.id.std(ddof=0)
    typical_sd = size["sd"] * relevance / column
    unfolded = stats.t(7, typical_sd, typical_sd / 2)
    expected = {
        "beta_mean": stats.norm(0, of_mean).pdf(value),
        "beta_gamma": stats.norm(0, of_gamma[None]).pdf(value),
        "beta_sd": unfolded.pdf(value) + unfolded.pdf(-value),
    }
    for name, density in expected.items():
        found = pm.logp(model[name], value).eval(mode="FAST_COMPILE")
        np.testing.assert_allclose(found, np.log(density), rtol=1e-6)


def test_your_own_priors_learn_nothing(table):
    priors = {"mean": pm.Normal.dist(0, 1), "sd": pm.HalfNormal.dist(1), "eta": 2}
    model = pc.build_model(pc.Design(RANDOM, table, task="task"), priors=priors)
    assert not [variable for variable in model.free_RVs if variable.name.endswith("_scale")]


@pytest.mark.parametrize(("tasks", "is_sparse"), [(3, True), (4, False)])
def test_only_a_sparse_design_learns_how_uneven_its_covariance_is(tasks, is_sparse):
    # There are eight random effects, and two comparisons a task.
    model = pc.build_model(
        pc.Design(RANDOM, pc.simulate_study(20, tasks, random_seed=0), task="task")
    )
    assert ("beta_corr_scale" in model.named_vars) == is_sparse
    assert ("level" in model.coords["scaled_variation"]) == is_sparse


@pytest.fixture(scope="module")
def choices():
    """Brand, eco and price matter, with a spread of 0.7 for eco. Nothing else does."""
    rng = np.random.default_rng(0)
    truth = fixed_truth.Truth(fixed_truth.Plan(200, 10, 3, (3, 2, 4, 6)), 0.6, rng)
    truth.sd[3:5] = 0.7 / np.sqrt(2)
    truth.mean[-6:] = truth.sd[-6:] = 0
    data = fixed_truth.simulate(truth, rng)
    data = data.rename(columns={"a0": "brand", "a1": "eco", "a2": "price", "a3": "idle"})
    return data.assign(state="s" + (data.id % 50).astype(str))


def test_an_idle_attribute_may_have_no_importance(choices):
    idata = pc.fit("y ~ (brand + eco + price + idle | id)", choices, **SHORT)
    assert pc.importance(idata).sel(attribute="idle").quantile(0.05) < 3


def test_an_idle_covariate_with_many_levels_adds_no_heterogeneity(choices):
    def spread(**options):
        idata = pc.fit("y ~ (brand + eco + price | id)", choices, **SHORT, **options)
        return pc.partworths(idata, statistic="sd_between_people").median(("chain", "draw"))

    ratio = spread(covariates="state") / spread()
    np.testing.assert_allclose(ratio[np.isfinite(ratio)], 1, atol=0.15)


#: Smaller studies of the benchmark's shapes, each with fewer comparisons a person than slopes.
SPARSE = {
    "pairs": fixed_truth.Plan(500, 4, 2, (7, 2, 6, 3, 4)),
    "ratings": fixed_truth.Plan(400, 4, 1, (4, 3, 3, 2, 5), "normal"),
    "ordinal": fixed_truth.Plan(400, 4, 1, (4, 3, 3, 2, 5), "ordinal"),
    "maxdiff": fixed_truth.Plan(200, 6, 4, (24,), "best_worst"),
}


@pytest.mark.parametrize("design", slow_but(SPARSE, "pairs", "ratings"))
def test_intervals_cover_a_small_fixed_truth(design):
    found = fixed_truth.cell(SPARSE[design], 0.25, studies=3, draws=300).mean()
    assert found.filter(["means", "scales", "shares"]).min() >= 0.75
    assert 0.7 < found.mean_ratio < 1.35
