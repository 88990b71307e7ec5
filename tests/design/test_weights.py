import numpy as np
import pytest

import pymc_conjoint as pc
from tests.benchmarks import weights as benchmark
from tests.samples import POOLED, RANDOM


def design(data, formula=RANDOM, **options):
    return pc.Design(formula, data, task="task", respondent="id", weights="w", **options)


@pytest.mark.parametrize(
    ("weight", "kinds"),
    [
        (lambda table: 5 + 0 * table.id, []),
        (lambda table: 1 + table.id % 2, ["linear"]),
        (lambda table: np.exp(table.id / 7), ["linear", "log"]),
        (lambda table: table.id // 3, ["linear", "log", "zero"]),
    ],
)
def test_weights_become_covariates_that_span_them(table, weight, kinds):
    built = design(table.assign(w=weight(table)))
    assert built.covariates == [f"survey weight[{kind}]" for kind in kinds]
    np.testing.assert_allclose(built.Z.T @ built.Z / 20, np.eye(len(kinds)), atol=1e-7)
    explained = 1 + built.Z @ built.Z.T @ built.weights / 20
    np.testing.assert_allclose(explained, built.weights, atol=1e-7)


def test_weights_get_no_column_where_none_is_needed(table):
    data = table.assign(w=np.where(table.commuter == "yes", 3, 1))
    assert design(data, covariates="commuter").covariates == ["commuter[yes]"]
    assert design(data, POOLED).covariates == []


def test_weights_shift_the_fixed_coefficients_that_covariates_do_not(table):
    data = table.assign(w=np.where(table.commuter == "yes", 3, 1))
    built = design(data, "choice ~ price + (folding | id)", covariates="commuter")
    shifted = [np.array(built.coefs)[row].tolist() for row in built.structure.shifts]
    assert built.covariates == ["commuter[yes]", "survey weight[linear]"]
    assert shifted == [["folding[yes]"], ["price"]]


@pytest.mark.parametrize("source", benchmark.SOURCES)
def test_weighted_shares_are_unbiased_and_their_intervals_cover(source):
    true = benchmark.truth(source).share
    fits = [benchmark.fit(benchmark.simulate(source, seed), seed, weights="w") for seed in range(6)]
    draws = np.array([benchmark.share(idata).values.ravel() for idata in fits])
    low, high = np.quantile(draws, [0.05, 0.95], axis=1)
    # One study's estimate has a standard deviation of 0.027.
    assert draws.mean() == pytest.approx(true, abs=0.03)
    assert ((low < true) & (true < high)).sum() >= 4
    unweighted = np.mean([benchmark.share(idata, weights=False).mean() for idata in fits])
    assert unweighted < true - 0.06


def test_a_pooled_model_with_random_answerers_weights_its_likelihood():
    data = benchmark.simulate("groups", seed=0)
    options = {"formula": "choice ~ brand + eco + price", "respondent": "id", "weights": "w"}
    plain = benchmark.share(benchmark.fit(data, 0, **options))
    guessing = benchmark.share(benchmark.fit(data, 0, random_answers=True, **options))
    # Without the weights, it is lower by 0.12.
    assert float(guessing.mean()) == pytest.approx(float(plain.mean()), abs=0.03)
