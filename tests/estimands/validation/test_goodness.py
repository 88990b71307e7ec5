import numpy as np
import pymc as pm
import pytest

import pymc_conjoint as pc
from pymc_conjoint.estimands.fitted import Fitted
from pymc_conjoint.estimands.validation.answers import Answers
from pymc_conjoint.inference.points import PointFunction
from tests.samples import BRIEF, QUIET, RANDOM, brief_fit, probabilities, with_none


def test_rlh_and_percent_certainty_follow_their_definitions(table):
    data = table[(table.choice == 1) | (table.index % 5 > 0)]
    design, idata = pc.Design(RANDOM, data, task="task"), brief_fit(RANDOM, data)
    slopes = idata.posterior["beta"].values[:, :, design.respondent_index]
    logp = np.log(
        probabilities(design.X, slopes, design.available)[..., range(80), design.observed]
    )
    np.testing.assert_allclose(
        pc.rlh(idata, individual=True), np.exp(logp.reshape(2, 20, 20, 4).mean(-1)), 1e-5
    )
    expected = 1 + logp.sum(-1) / np.log(design.available.sum(1)).sum()
    np.testing.assert_allclose(pc.percent_certainty(idata), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        (
            "choice ~ price:commuter + (brand + mo(battery) | id)",
            {"none": {"option": 4}, "levels": {"battery": ["40 km", "70 km", "100 km"]}},
        ),
        ("choice ~ (brand | id)", {"alternative": "option", "nests": [[1, 2], [3]]}),
        ("choice ~ (brand | id)", {"family": "dual_response", "none": {"buys": 0}}),
        ("best ~ (brand | id)", {"family": "best_worst", "form": "whole", "anchor": "above"}),
        ("choice ~ (brand | id)", {"family": "binary", "link": "probit"}),
        ("stars ~ (brand | id)", {"family": "ordinal", "spread": True}),
        ("stars ~ (brand | id)", {"family": "poisson"}),
        ("stars ~ (brand | id)", {"family": "negative_binomial"}),
        ("price ~ (brand | id)", {"family": "normal"}),
    ],
)
def test_a_saved_fits_answers_have_the_models_likelihood(table, formula, options):
    data = table.assign(
        stars=table.index % 4 * 2, best=table.option - 2, buys=table.task % 2, above=table.index % 2
    )
    data = with_none(table) if "mo(" in formula else data
    design = pc.Design(formula, data, task="task", **options)
    model = pc.build_model(design)
    idata = pc.sample(model=model, **BRIEF)
    (answer,) = model.observed_RVs
    free = pm.model.transform.conditioning.remove_value_transforms(model)
    (logp,) = PointFunction(free, free.logp(free[answer.name], sum=False))(
        {name: value.values[1, 5] for name, value in idata.posterior.items()}
    )
    found = Answers(Fitted.open(idata)).log_likelihood(
        idata.posterior["beta"].values[1, 5][None], 1, 5, None
    )
    np.testing.assert_allclose(found[0][0], np.bincount(design.respondent_index, logp), 1e-5, 1e-4)


def test_predictive_checks_find_a_position_effect_and_nothing_else(bikes, bikes_fit):
    levels = pc.predictive_check(bikes_fit, "level")
    assert levels.observed.sel(level="brand[Birch]") == bikes.choice[bikes.brand == "Birch"].sum()
    np.testing.assert_array_equal(levels[..., :3].sum("level"), 2000)
    assert levels.p_value.min() > 0.01
    assert pc.predictive_check(bikes_fit, "position").p_value.min() > 0.01
    lazy = bikes.assign(choice=np.where(bikes.task <= 2, bikes.option == 1, bikes.choice))
    design = pc.Design(RANDOM, lazy, task="task")
    assert pc.predictive_check(brief_fit(RANDOM, lazy, draws=100), "position").p_value[0] == 0
    with pm.Model(coords=design.coords):
        beta = pc.hierarchy("beta", design)
        pc.likelihood("y", design, beta, utility=design.utility(beta) + np.array([0.8, 0, 0]))
        idata = pc.sample(200, compute_convergence_checks=False, **QUIET)

    def hook(utility, options, posterior):
        return utility + 0.8 * (options["position"] == 0)

    assert pc.predictive_check(idata, "position", utility=hook).p_value[0] > 0.02
    assert pc.rlh(idata, utility=hook).mean() > 0.02 + pc.rlh(idata, utility=lambda u, *_: u).mean()


def test_survey_weights_count_in_the_overall_fit(table):
    data = table.assign(w=1 + 4 * (table.id <= 5))
    fit = pc.mle("choice ~ brand + price", data, task="task", respondent="id", weights="w", draws=9)
    weights = data.groupby("id").w.first().to_numpy()
    for measure in (pc.rlh, pc.percent_certainty):
        expected = np.average(measure(fit, individual=True), axis=-1, weights=weights)
        np.testing.assert_allclose(measure(fit), expected)


def test_a_hook_with_a_scale_and_a_shift_is_scored(table):
    idata = brief_fit(RANDOM, table)
    design = pc.Design(RANDOM, table, task="task")

    def hook(utility, options, posterior):
        return 0.7 * utility + 0.0003 * options["price"]

    slopes = 0.7 * idata.posterior["beta"].values[:, :, design.respondent_index]
    slopes[..., design.coefs.index("price")] += 0.0003
    logp = np.log(probabilities(design.X, slopes)[..., range(80), design.observed])
    expected = 1 + logp.mean(axis=-1) / np.log(3)
    np.testing.assert_allclose(pc.percent_certainty(idata, utility=hook), expected, atol=1e-4)
    assert np.isfinite(pc.random_answerers(idata, utility=hook)).all()


def test_arguments_that_cannot_act_are_refused(table, pooled):
    with pytest.raises(ValueError, match="particles="):
        pc.loo(pooled, particles=64)
    guessing = brief_fit(RANDOM, table, random_answers=True)
    with pytest.raises(ValueError, match="utility="):
        pc.random_answerers(guessing, utility=lambda utility, *_: 2 * utility)
