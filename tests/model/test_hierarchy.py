import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats

import pymc_conjoint as pc
from tests.samples import POOLED, RANDOM


def plain_model(slopes, people=4, **kwargs):
    coords = {"respondent": range(people), "coef": [f"x{k}" for k in range(slopes)]}
    with pm.Model(coords=coords) as model:
        pc.hierarchy("b", **kwargs)
    return model


def draw(model, *names, draws=4000):
    return pm.draw([model[name] for name in names], draws, random_seed=1)


@pytest.mark.parametrize(("slopes", "eta"), [(2, 1), (4, 2), (4, 0.4), (60, 2)])
def test_correlations_are_lkj(slopes, eta):
    (corr,) = draw(plain_model(slopes, priors={"eta": eta}), "b_corr", draws=2000)
    shape = eta - 1 + slopes / 2
    for entry in (corr[:, 1, 0], corr[:, -1, -2]):
        assert stats.kstest(entry, stats.beta(shape, shape, -1, 2).cdf).pvalue > 1e-3


def test_slopes_are_normal_around_their_shifted_means():
    z = pd.DataFrame({"age": np.linspace(20, 60, 40_000)})
    model = plain_model(3, people=len(z), Z=z, random=["x0", "x2"], shifts={"age": ["x1", "x2"]})
    slopes, mean, gamma, sd, corr = draw(model, "b", "b_mean", "b_gamma", "b_sd", "b_corr", draws=1)
    residual = slopes - mean - (z.to_numpy() - 40) @ gamma
    assert gamma[0, 0] == 0
    np.testing.assert_allclose(residual[:, 1], 0, atol=1e-9)
    np.testing.assert_allclose(np.cov((residual[:, ::2] / sd).T), corr, atol=0.03)
    assert model.coords["covariate"] == ("age",)
    assert model.coords["slope"] == ("x0", "x2")


def test_variables_and_dims(table):
    model = pc.build_model(pc.Design(RANDOM, table, task="task", covariates="commuter"))
    expected = {
        "beta": ("respondent", "coef"),
        "beta_mean": ("coef",),
        "beta_gamma": ("covariate", "coef"),
        "beta_sd": ("slope",),
        "beta_corr": ("slope", "slope2"),
        "choice": ("task",),
    }
    assert {name: tuple(model.named_vars_to_dims[name]) for name in expected} == expected


def test_independent_and_pooled_models_have_fewer_variables(table):
    independent = pc.build_model(pc.Design(RANDOM, table, task="task"), correlated=False)
    assert "beta_sd" in independent.named_vars
    assert not any("corr" in name for name in independent.named_vars)
    pooled = pc.build_model(pc.Design(POOLED, table, task="task", respondent="id"))
    assert not {"beta", "beta_sd", "beta_offset"} & set(pooled.named_vars)


def test_priors_by_name_are_in_the_users_units(table):
    priors = {
        "mean": {"brand": pm.Normal.dist(5, 0.1), "brand[Cedar]": pm.Uniform.dist(-9, -8)},
        "sd": {"price": pm.Uniform.dist(7, 8)},
        "gamma": {("commuter", "price"): pm.Normal.dist(3, 0.01)},
    }
    design = pc.Design(RANDOM, table, task="task", covariates="commuter")
    mean, sd, gamma = draw(
        pc.build_model(design, priors=priors), "beta_mean", "beta_sd", "beta_gamma"
    )
    np.testing.assert_allclose(np.median(mean, axis=0)[:3], [5, -8.5, 0], atol=0.05)
    np.testing.assert_allclose(mean.std(0)[:2], [0.1, 12**-0.5], rtol=0.05)
    assert stats.kstest(sd[:, -1], stats.uniform(7, 1).cdf).pvalue > 1e-3
    np.testing.assert_allclose(np.median(gamma, axis=0)[0, -2:], [0, 3], atol=0.05)


def test_a_prior_object_creates_its_own_variable():
    class Tight:
        def create_variable(self, name):
            return pm.Normal(name, 4, 0.001, dims="coef")

    (mean,) = draw(plain_model(2, priors={"mean": Tight()}), "b_mean", draws=1)
    np.testing.assert_allclose(mean, 4, atol=0.01)


@pytest.mark.parametrize(
    ("priors", "error", "message"),
    [
        ({"means": pm.Normal.dist()}, ValueError, "unknown key 'means'"),
        ({"mean": {"x9": pm.Normal.dist()}}, ValueError, "x9.*not in the model"),
        (
            {"gamma": {"x0": pm.Normal.dist()}},
            ValueError,
            r"no use for priors\[.gamma.\], which needs covariates",
        ),
        ({"mean": 1.0}, TypeError, "unnamed distribution"),
        ({"mean": pm.Normal.dist([0, 0, 0])}, ValueError, "shape"),
        ({"sd": pm.Normal.dist()}, ValueError, "must be positive"),
        ({"eta": 0}, ValueError, "positive number"),
    ],
)
def test_bad_priors_are_refused(priors, error, message):
    with pytest.raises(error, match=message):
        plain_model(2, priors=priors)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        (POOLED, {"priors": {"sd": pm.HalfNormal.dist()}}, "needs random slopes"),
        (POOLED, {"priors": {"eta": 1}}, "needs two or more correlated"),
        (POOLED, {"correlated": False}, "changes nothing"),
        (POOLED, {"symmetric": True}, "This model has none"),
        (RANDOM, {"priors": {"eta": 1}, "classes": 2}, "without classes="),
        (RANDOM, {"priors": {"gamma": pm.Normal.dist()}}, "needs covariates"),
        (RANDOM, {"priors": {"concentration": 2}}, "needs components="),
        (RANDOM, {"symmetric": True, "correlated": False}, "This model has none"),
        ("choice ~ (price | id)", {"symmetric": False}, "changes nothing"),
    ],
)
def test_an_option_that_would_change_nothing_is_refused(table, formula, options, message):
    with pytest.raises(ValueError, match=message):
        pc.build_model(pc.Design(formula, table, task="task", respondent="id"), **options)


def test_two_designs_share_a_model(table):
    first = pc.Design(RANDOM, table, task="task")
    second = pc.Design("choice ~ (price | id)", table[table.id < 11], task="task", prefix="late")
    with pm.Model(coords=second.coords | first.coords):
        for name, design in {"a": first, "b": second}.items():
            utility = design.utility(pc.hierarchy(name, design))
            pc.ConditionalLogit(
                f"y_{name}", utility, observed=design.observed, dims=design.task_dim
            )
        prior = pm.sample_prior_predictive(2)
    assert prior.prior["b"].shape == (1, 2, 10, 1)
    assert prior.prior_predictive["y_b"].sizes["late_task"] == 40


def test_a_shared_hierarchy_is_matched_by_label(table):
    everyone, some = (
        pc.Design(RANDOM, table[table.id > least], task="task", prefix=f"from{least}")
        for least in (0, 5)
    )
    reordered = pc.Design(RANDOM, table, task="task", levels={"brand": ["Cedar", "Birch", "Aster"]})
    with pm.Model():
        beta = pc.hierarchy("beta", everyone)
        whole, part = pm.draw([everyone.utility(beta), some.utility(beta)])
        with pytest.raises(ValueError, match="same formula and levels"):
            reordered.utility(beta)
        with pytest.raises(ValueError, match="no row for respondent 1"):
            everyone.utility(pc.hierarchy("few", some))
    np.testing.assert_allclose(part, whole[20:])


def test_padding_cannot_pass_for_options(table):
    ragged = pc.Design(RANDOM, table[(table.choice == 1) | (table.option < 3)], task="task")
    with pm.Model(), pytest.raises(ValueError, match=r"available=design.available"):
        pc.ConditionalLogit("y", 2 * ragged.utility(pc.hierarchy("beta", ragged)))


def test_the_intercept_has_its_own_prior(table):
    design = pc.Design("choice ~ folding + (1 | id)", table, family="binary")
    priors = {"intercept": pm.Normal.dist(7, 0.01), "mean": pm.Normal.dist(-2, 0.01)}
    (mean,) = draw(pc.build_model(design, priors=priors), "beta_mean", draws=1)
    np.testing.assert_allclose(mean, [7, -2], atol=0.05)
