import arviz as az
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pymc.testing import assert_support_point_is_expected
from scipy import special, stats

import pymc_conjoint as pc

UTILITY = np.array([[0.3, -1.0, 2.0], [900.0, -900.0, 0.0], [1.0, np.nan, 0.5]])
AVAILABLE = np.array([[1, 1, 1], [1, 1, 0], [1, 0, 1]], dtype=bool)
LOG_P = special.log_softmax(np.where(AVAILABLE, UTILITY, -np.inf), axis=-1)
MODES = ["NUMBA", "JAX"]


@pytest.mark.parametrize("mode", MODES)
def test_logp_and_gradient_match_scipy(mode):
    utility, value = pt.matrix(), pt.lvector()
    logp = pm.logp(pc.ConditionalLogit.dist(utility, AVAILABLE), value)
    function = pm.compile([utility, value], [logp, pt.grad(logp.sum(), utility)], mode=mode)
    chosen = np.array([1, 1, 2])
    result, gradient = function(UTILITY, chosen)
    np.testing.assert_allclose(result, LOG_P[range(3), chosen])
    np.testing.assert_allclose(gradient, np.eye(3)[chosen] - np.exp(LOG_P), atol=1e-12)
    np.testing.assert_array_equal(function(UTILITY, np.array([3, 2, -1]))[0], -np.inf)


def test_weights_multiply_the_logp():
    logp = pm.logp(pc.ConditionalLogit.dist(UTILITY, AVAILABLE, [2, 0, 0.5]), [0, 1, 2]).eval()
    np.testing.assert_allclose(logp, np.diag(LOG_P) * [2, 0, 0.5])


@pytest.mark.parametrize("mode", MODES)
def test_draws_follow_the_density(mode):
    variable = pc.ConditionalLogit.dist(UTILITY, AVAILABLE, size=(20_000, 3))
    draws = np.asarray(pm.draw(variable, random_seed=1, mode=mode))
    for task, probability in enumerate(np.exp(LOG_P)):
        counts, possible = np.bincount(draws[:, task], minlength=3), probability > 0
        assert not counts[~possible].any()
        if possible.sum() > 1:
            assert stats.chisquare(counts[possible], 20_000 * probability[possible]).pvalue > 1e-3


@pytest.mark.parametrize(("size", "expected"), [(None, [2, 0, 0]), ((2, 3), [[2, 0, 0]] * 2)])
def test_support_point(size, expected):
    with pm.Model() as model:
        pc.ConditionalLogit("x", UTILITY, AVAILABLE, size=size)
    assert_support_point_is_expected(model, expected)


def test_parameters_broadcast():
    assert pm.draw(pc.ConditionalLogit.dist([0.0, 1.0, 2.0])).shape == ()
    assert pm.draw(pc.ConditionalLogit.dist([0.0, 1.0, 2.0], AVAILABLE)).shape == (3,)


@pytest.mark.parametrize("observed", [[0, 2, 0], [1, 1, 3], [0.5, 0, 0]])
def test_impossible_choices_are_refused_before_sampling(observed):
    with pm.Model(), pytest.raises(ValueError, match="unavailable or out of range"):
        pc.ConditionalLogit("y", UTILITY, available=AVAILABLE, observed=observed)


@pytest.mark.slow
def test_a_model_on_plain_tensors_goes_through_pymc_and_arviz():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(400, 3, 2))
    available = np.arange(3) < rng.integers(2, 4, (400, 1))
    chosen = np.where(available, x @ [1, -0.5] + rng.gumbel(size=(400, 3)), -np.inf).argmax(1)
    with pm.Model(coords={"task": range(400)}):
        data = pm.Data("x", x, dims=("task", "option", "coef"))
        offered = pm.Data("offered", available, dims=("task", "option"))
        beta = pm.Normal("beta", shape=2)
        pc.ConditionalLogit("y", data @ beta, available=offered, observed=chosen, dims="task")
        prior = pm.sample_prior_predictive(50, random_seed=1)
        idata = pm.sample(300, chains=2, random_seed=1, progressbar=False)
        pm.compute_log_likelihood(idata, progressbar=False)
        only_last = np.tile([False, False, True], (5, 1))
        pm.set_data({"x": x[:5], "offered": only_last}, coords={"task": range(5)})
        new = pm.sample_posterior_predictive(idata, predictions=True, progressbar=False)
    assert available[np.arange(400), prior.prior_predictive["y"].values].all()
    np.testing.assert_allclose(az.summary(idata, round_to=3)["mean"], [1, -0.5], atol=0.2)
    assert az.loo(idata).p == pytest.approx(2, abs=0.6)
    assert new.predictions["y"].shape == (2, 300, 5)
    assert (new.predictions["y"] == 2).all()
