import numpy as np
import pymc as pm
import pytest
from scipy import stats

import pymc_conjoint as pc
from pymc_conjoint.model.record import hierarchies
from tests.samples import QUIET, RANDOM, brief_fit, standardised_differences, with_none

OTHER_ORDER = {
    "brand": ["Cedar", "Aster", "Birch"],
    "folding": ["yes", "no"],
    "region": list("WNS"),
}


def utility_covariance(formula, data, **options):
    """Return the prior covariance of all utilities less the first option's, at unit scales."""
    design = pc.Design(formula, data, task="task", respondent="id", **options)
    model = pc.build_model(design)
    record = hierarchies(model)[0]
    effects = record.effects
    x = (design.X[:, 1:] - design.X[:, :1]) @ effects.contrasts
    z = effects.layout.z[design.respondent_index]
    columns = [x * record.defaults.mean.sigma]
    for values, sigma, shifts in zip(
        z.T, record.defaults.gamma.sigma, effects.layout.shifts, strict=True
    ):
        columns.append(values[:, None, None] * x * sigma * shifts)
    columns = np.concatenate(columns, axis=-1).reshape(x.shape[0] * x.shape[1], -1)
    return columns @ columns.T


@pytest.mark.parametrize(
    ("formula", "covariates"),
    [
        ("choice ~ brand + folding + price", None),
        ("choice ~ brand * folding", None),
        ("choice ~ (brand + folding | id)", "region"),
        ("choice ~ (brand + folding || id)", None),
    ],
)
def test_the_prior_of_utilities_is_the_same_for_any_reference_and_coding(
    table, formula, covariates
):
    data = table.assign(region=(table.id % 3).map(dict(enumerate("NSW"))))
    used = f"{formula} {covariates}"
    levels = {name: order for name, order in OTHER_ORDER.items() if name in used}
    expected = utility_covariance(formula, data, covariates=covariates)
    # Independent slopes are another model under another coding.
    others = [{"levels": levels}] + [{"coding": "effects"}] * ("||" not in formula)
    for options in others:
        found = utility_covariance(formula, data, covariates=covariates, **options)
        np.testing.assert_allclose(found, expected, atol=1e-9)


@pytest.mark.parametrize(
    ("formula", "covariates"),
    [
        ("choice ~ brand * price + folding * age", None),
        ("choice ~ (brand * price | id)", "age * commuter"),
        ("choice ~ price * age", None),
    ],
)
def test_the_prior_of_utilities_is_the_same_for_any_origin(table, formula, covariates):
    data = with_none(table).eval("age = id * 7 % 11")
    options = {"covariates": covariates, "alternative": "option", "none": {"option": 4}}
    formula = formula.replace("~ ", "~ none:age + ") if "age" in formula else formula
    expected = utility_covariance(formula, data, **options)
    moved = data.assign(price=data.price + 9000, age=data.age + 2020)
    np.testing.assert_allclose(utility_covariance(formula, moved, **options), expected, atol=1e-6)


def test_the_prior_of_a_difference_is_the_same_for_any_two_levels(table):
    model = pc.build_model(pc.Design("choice ~ (brand | id)", table, task="task"))
    mean, beta = pm.draw([model["beta_mean"], model["beta"][:2]], 4000, 1)
    for slopes in (mean, beta[:, 0] - beta[:, 1]):
        against_reference = slopes[:2000, 0]
        against_another = slopes[2000:, 1] - slopes[2000:, 0]
        assert stats.ks_2samp(against_reference, against_another).pvalue > 1e-3


def test_results_do_not_depend_on_the_reference_or_the_coding():
    data, other = pc.simulate_study(60, 4, random_seed=1), {"brand": ["Cedar", "Birch", "Aster"]}
    options = {"task": "task", "draws": 2000, "compute_convergence_checks": False, **QUIET}

    def gap(**given):
        fits = (
            pc.fit("choice ~ (brand + battery + price | id)", data, **options, **given, **own)
            for own in ({}, {"levels": other, "coding": "effects"})
        )
        return abs(standardised_differences(*(pc.importance(idata) for idata in fits))).max()

    assert gap() < 4 < gap(symmetric=False)


@pytest.mark.parametrize(
    ("options", "terms"),
    [
        ({}, ["brand", "battery"]),
        ({"priors": {"eta": 1, "sd": {"price": pm.HalfNormal.dist(1)}}}, ["brand", "battery"]),
        ({"priors": {"mean": {"brand[Cedar]": pm.Normal.dist()}}}, ["battery"]),
        ({"constraints": {"battery": "increasing"}}, ["brand"]),
        ({"priors": {"mean": pm.Normal.dist()}}, []),
        ({"priors": {"sd": pm.HalfNormal.dist(1)}, "symmetric": ["brand"]}, ["brand"]),
        ({"correlated": False}, ["brand", "battery"]),
    ],
)
def test_your_own_prior_stays_on_the_coefficient_it_names(table, options, terms):
    model = pc.build_model(pc.Design(RANDOM, table, task="task"), **options)
    assert [label.split()[0] for label in model.coords.get("effect", ())[6:]] == terms


def test_starting_values_and_interventions_are_on_the_coefficients(table):
    start = {"beta_mean": np.array([500.0, 0, 0, 0, 0, 0]), "beta_sd": 0.01}
    assert (
        brief_fit(RANDOM, table, tune=0, initvals=start).posterior["beta"][0, 0, :, 0].mean() > 50
    )
    model = pm.do(
        pc.build_model(pc.Design(RANDOM, table, task="task")),
        {"beta_mean": np.arange(6.0), "beta_sd": np.zeros(6)},
    )
    np.testing.assert_allclose(
        pm.draw(model["beta"], random_seed=1), np.tile(np.arange(6), (20, 1))
    )
