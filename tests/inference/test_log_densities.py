import arviz as az
import numpy as np
import pymc as pm
import pytest
from scipy import stats

import pymc_conjoint as pc
from tests.samples import brief_fit, probabilities

FORMULA = "choice ~ (folding + price | id)"
BOTH = {"log_likelihood": True, "log_prior": True}


def test_the_structured_sampler_stores_both_groups(table):
    priors = {"mean": pm.Normal.dist(0, 2), "sd": pm.HalfNormal.dist(1), "eta": 3}
    idata = brief_fit(FORMULA, table, priors=priors, idata_kwargs=BOTH)
    posterior = idata.posterior
    assert posterior.attrs["sampler"] == "gibbs"
    design = pc.Design(FORMULA, table, task="task")
    chances = probabilities(design.X, posterior["beta"].values[:, :, design.respondent_index])
    expected = np.log(chances[..., range(80), design.observed])
    np.testing.assert_allclose(idata.log_likelihood["choice"], expected, 1e-5, 1e-6)
    assert set(idata.log_prior) == {"beta_mean", "beta_sd", "beta_corr"}
    lkj = 2 * np.log(np.linalg.det(posterior["beta_corr"]))
    np.testing.assert_allclose(idata.log_prior["beta_corr"], lkj, 1e-5, 1e-6)


@pytest.mark.parametrize(("tasks", "is_sparse"), [(4, False), (1, True)])
def test_default_priors_are_those_of_the_learned_scales(table, tasks, is_sparse):
    formula = "choice ~ (brand + folding + price | id)"
    idata = brief_fit(formula, table[table.task <= tasks], idata_kwargs={"log_prior": True})
    posterior = idata.posterior
    scales = {"beta_size_scale", "beta_variation_scale", "beta_term_scale"}
    # Learned correlations have no LKJ prior of their own, only that of their strength.
    assert set(idata.log_prior) == scales | {"beta_corr_scale" if is_sparse else "beta_corr"}
    size = stats.lognorm(1.25, scale=[1.5, 1]).logpdf(posterior["beta_size_scale"])
    np.testing.assert_allclose(idata.log_prior["beta_size_scale"], size, 1e-5)
    term = np.log(2) + stats.t(3).logpdf(posterior["beta_term_scale"])
    np.testing.assert_allclose(idata.log_prior["beta_term_scale"], term, 1e-5)


@pytest.mark.parametrize(
    ("priors", "is_flagged"), [(None, False), ({"mean": pm.Normal.dist(0, 0.05)}, True)]
)
def test_power_scaling_flags_only_a_prior_that_matters(bikes, priors, is_flagged):
    formula = "choice ~ (brand + battery | id)"
    idata = brief_fit(formula, bikes, priors=priors, draws=500, tune=200, idata_kwargs=BOTH)
    table = az.psense_summary(idata, var_names=["beta_mean"])
    assert (table["prior"] > 0.05).any() == is_flagged
