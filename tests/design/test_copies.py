import copy

import numpy as np
import pymc as pm
import pytest
import xarray as xr
from pymc.model.transform.optimization import freeze_dims_and_data, freeze_model

import pymc_conjoint as pc
from pymc_conjoint.design.recognition import read_sources
from pymc_conjoint.inference.gibbs.eligibility import read_targets
from pymc_conjoint.inference.gibbs.priors import NotApplicable
from pymc_conjoint.inference.trees import data_groups
from pymc_conjoint.model.record import hierarchies
from tests.samples import BRIEF, POOLED, PRODUCTS, RANDOM, probabilities

COPIES = {
    "copy": lambda model: model.copy(),
    "deepcopy of a copy": lambda model: copy.deepcopy(model.copy()),
    "frozen data": freeze_dims_and_data,
    "frozen model": freeze_model,
    "do with the same X": lambda model: pm.do(model, {"X": model["X"].get_value()}),
}
MODELS = {
    "pooled": (POOLED, {"respondent": "id"}, {}),
    "covariates": (RANDOM, {"covariates": "commuter"}, {}),
    "constrained": (RANDOM, {}, {"constraints": {"price": "negative"}}),
    "mixture": (RANDOM, {}, {"components": 2, "random_answers": True}),
    "classes": (RANDOM, {"covariates": "commuter"}, {"classes": 2}),
    "monotonic": ("choice ~ (brand + mo(price) | id)", {}, {}),
    "spread": ("option ~ (folding | id)", {"family": "ordinal", "spread": True}, {}),
}


def build(table, kind):
    formula, for_design, for_model = MODELS[kind]
    design = pc.Design(formula, table, task="task", **for_design)
    return design, pc.build_model(design, **for_model)


@pytest.mark.parametrize("how", COPIES)
@pytest.mark.parametrize("kind", MODELS)
def test_a_copy_keeps_its_design_and_the_structured_sampler(table, kind, how):
    design, model = build(table, kind)
    copied = COPIES[how](model)
    assert read_sources(copied, design) == read_sources(model, design)
    for each in (copied, model):
        (target,) = read_targets(each)
        assert set(target.variables) == set(each.free_RVs)


@pytest.mark.parametrize("how", ["copy", "frozen model"])
def test_a_copy_gives_the_same_draws_and_shares(table, how):
    _, model = build(table, "covariates")
    original = pc.sample(model=model, **BRIEF)
    copied = pc.sample(model=COPIES[how](model), **BRIEF)
    assert copied.posterior.attrs["sampler"] == "gibbs"
    xr.testing.assert_allclose(pc.shares(copied, PRODUCTS), pc.shares(original, PRODUCTS))


def test_a_copy_can_be_extended(table):
    design, model = build(table, "covariates")
    with model.copy() as copied:
        pm.Deterministic("utility", design.utility(copied["beta"]))
        pm.Normal("unrelated")
    (target,) = read_targets(copied)
    assert not target.is_whole


def set_data(model, values):
    pm.set_data(values, model=model)
    return model


@pytest.mark.parametrize("change", [pm.do, set_data, lambda m, values: set_data(m.copy(), values)])
@pytest.mark.parametrize("name", ["X", "beta_Z", "respondent_index"])
def test_other_data_are_noticed(table, change, name):
    design, model = build(table, "covariates")
    changed = change(model, {name: model[name].get_value()[::-1]})
    assert "other data" in read_sources(changed, design).unknown
    with pytest.raises(NotApplicable, match="data"):
        read_targets(changed)


@pytest.mark.parametrize("change", [pm.do, pm.observe])
@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("pooled", "beta_mean"),
        ("covariates", "beta_mean"),
        ("covariates", "beta_corr"),
        ("covariates", "beta_offset"),
        ("covariates", "beta"),
        ("monotonic", "beta_simplex"),
    ],
)
def test_a_fixed_part_of_the_hierarchy_is_named(table, change, kind, name):
    design, model = build(table, kind)
    changed = change(model, {name: pm.draw(model[name], random_seed=0, mode="FAST_COMPILE")})
    assert f"{name} fixed" in read_sources(changed, design).unknown
    assert not hierarchies(changed)
    assert hierarchies(model)


def test_a_part_replaced_by_an_expression_is_named(table):
    design, model = build(table, "covariates")
    changed = pm.do(model, {"beta_mean": pm.Normal.dist(shape=6)})
    assert "beta_mean" in read_sources(changed, design).unknown


@pytest.mark.parametrize("change", [pm.observe, set_data])
def test_validation_scores_the_answers_that_were_fitted(table, change):
    design, model = build(table, "covariates")
    idata = pc.sample(model=model, **BRIEF)
    answers = (design.observed + 1) % 3
    changed = change(model, {"choice" if change is pm.observe else "observed": answers})
    with pytest.raises(NotApplicable):
        read_targets(changed)
    # Any draws will do, beside the data that a sampler would store for the changed model.
    idata["observed_data"] = data_groups(changed)["observed_data"]
    design.attach(idata, changed)
    slopes = idata.posterior["beta"].values[:, :, design.respondent_index]
    logp = np.log(probabilities(design.X, slopes)[..., range(80), answers])
    expected = np.exp(logp.reshape(2, 20, 20, 4).mean(axis=-1))
    np.testing.assert_allclose(pc.rlh(idata, individual=True), expected, 1e-4)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Using NUTS")
@pytest.mark.parametrize("name", ["X", "beta_mean"])
def test_nuts_samples_the_changed_model_and_estimands_refuse(table, name):
    design, model = build(table, "covariates")
    value = design.X / 10 if name == "X" else np.zeros(6)
    idata = pc.sample(model=pm.do(model, {name: value}), **BRIEF)
    assert idata.posterior.attrs["sampler"] == "nutpie"
    for estimand in (pc.rlh, pc.partworths, pc.amce):
        with pytest.raises(ValueError, match=r"other data|beta_mean fixed"):
            estimand(idata)


@pytest.mark.slow
def test_nuts_takes_a_frozen_copy(table):
    _, model = build(table, "covariates")
    idata = pc.sample(model=freeze_model(model), sampler="nutpie", **BRIEF)
    np.testing.assert_allclose(pc.shares(idata, PRODUCTS).sum("product"), 1, 1e-5)
