"""Every kind of model under JAX: no callback to Python, vectorised, and in single precision."""

import warnings

import numpy as np
import pytensor
import pytest

import pymc_conjoint as pc
from pymc_conjoint.inference.nuts.surrogate import Surrogate
from tests.samples import QUIET, assert_same_posterior, slow_but, standardised_differences

jax = pytest.importorskip("jax")
get_jaxified_logp = pytest.importorskip("pymc.sampling.jax").get_jaxified_logp

CHOICE, RATING = "(brand + price | id)", "mo(price) + (folding | id)"
#: For each kind: the response, the terms, and the arguments of `Design` and of `build_model`.
KINDS = {
    "covariates": ("choice", CHOICE, {"covariates": "commuter"}, {}),
    "constraints": ("choice", CHOICE, {}, {"constraints": {"brand": "increasing"}, "wtp": "price"}),
    "mixture": ("choice", CHOICE, {}, {"components": 2, "random_answers": True}),
    "classes": ("choice", CHOICE, {"covariates": "commuter"}, {"classes": 2}),
    "nested": ("choice", "price", {"alternative": "option", "nests": [[1, 2]]}, {}),
    "dual": ("choice", "price", {"family": "dual_response", "none": {"buy": 0}}, {}),
    "best_worst": ("best", "price", {"family": "best_worst"}, {}),
    "rank": ("rank", "price", {"family": "rank"}, {}),
    "allocation": ("rank", "price", {"family": "allocation", "picks": 3}, {}),
    "binary": ("choice", "price", {"family": "binary", "link": "probit"}, {}),
    "ordinal": ("rank", RATING, {"family": "ordinal", "spread": True}, {}),
    "probit": ("rank", "price", {"family": "ordinal", "link": "probit"}, {}),
    "normal": ("rank", "price", {"family": "normal"}, {}),
    "poisson": ("rank", "price", {"family": "poisson"}, {}),
    "negative_binomial": ("rank", "price", {"family": "negative_binomial"}, {}),
}


def densities(design, options, precision):
    """Return log-densities and gradients at a batch of points, and their program as text."""
    with pytensor.config.change_flags(floatX=precision), jax.enable_x64(precision == "float64"):
        model = pc.build_model(design, **options)
        model = Surrogate(model, False, (), np.random.default_rng(0)).model
        start, rng = model.initial_point(0), np.random.default_rng(0)
        points = [start[variable.name] for variable in model.value_vars]
        points = [(p + 0.2 * rng.normal(size=(3, *p.shape))).astype(precision) for p in points]
        batched = jax.jit(jax.vmap(jax.value_and_grad(get_jaxified_logp(model))))
        value, gradient = batched(points)
        flat = np.hstack([np.reshape(part, (3, -1)) for part in gradient])
        return np.asarray(value), flat, str(jax.make_jaxpr(batched)(points))


@pytest.mark.parametrize("kind", slow_but(KINDS, "covariates", "nested", "rank", "probit"))
def test_single_precision_has_the_same_density(table, kind):
    response, terms, arguments, options = KINDS[kind]
    chosen = table.option.where(table.choice == 1).groupby([table.id, table.task]).transform("max")
    rank = (table.option - chosen) % 3 + 1
    table = table.assign(rank=rank, best=2 - rank, buy=table.task % 2)
    design = pc.Design(f"{response} ~ {terms}", table, task="task", respondent="id", **arguments)
    double, single = (densities(design, options, each) for each in ("float64", "float32"))
    assert "callback" not in double[2] + single[2]
    assert np.isfinite(double[1]).all()
    assert "f64" in double[2]
    assert "f64" not in single[2]
    np.testing.assert_allclose(single[0], double[0], rtol=1e-5)
    np.testing.assert_allclose(single[1], double[1], atol=1e-4 * np.abs(double[1]).max())


@pytest.mark.slow
def test_vectorised_chains_in_single_precision_have_no_bias(table):
    formula, options = (
        "choice ~ (brand + price | id)",
        QUIET | {"task": "task", "covariates": "commuter", "tune": 300},
    )
    with warnings.catch_warnings(action="ignore", category=pc.ConvergenceWarning):
        expected = pc.fit(formula, table, draws=2000, **options)
        with pytensor.config.change_flags(floatX="float32"), jax.enable_x64(False):
            nuts = {"chain_method": "vectorized"}
            single = pc.fit(formula, table, sampler="numpyro", nuts=nuts, draws=1500, **options)
    assert single.posterior["beta_mean"].dtype == np.float32
    assert_same_posterior(single, expected, ["beta_mean", "beta_gamma", "beta_sd"])
    assert abs(standardised_differences(pc.amce(single), pc.amce(expected))).max() < 5


def test_large_counts_survive_single_precision(table):
    design = pc.Design(
        "y ~ price", table.assign(y=40_000 + table.index), family="negative_binomial"
    )
    with pytensor.config.change_flags(floatX="float32"):
        model = pc.build_model(design)
    np.testing.assert_array_equal(model.rvs_to_values[model["y"]].eval(), design.observed)
