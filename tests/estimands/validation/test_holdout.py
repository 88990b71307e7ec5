import numpy as np
import pytest

import pymc_conjoint as pc
from pymc_conjoint.families import FAMILIES
from tests.samples import POOLED, RANDOM, brief_fit, probabilities, with_none

FOLDS = {"folds": 2, "draws": 40, "tune": 60, "compute_convergence_checks": False}


@pytest.mark.parametrize("options", [{}, {"none": "implied"}])
def test_scores_follow_from_the_predictions(bikes, options):
    data = with_none(bikes).query("option < 4") if options else bikes
    held = (data.task > 8) | (data.id > 170)
    idata, holdout = brief_fit(RANDOM, data[~held], draws=50, tune=100, **options), data[held]
    table = pc.validate(idata, holdout)
    chances = pc.predict(idata, holdout).mean(("chain", "draw")).values.reshape(-1, 3)
    picks = holdout.choice.values.reshape(-1, 3)
    gaps = (holdout.choice - chances.ravel())[holdout.id <= 170]
    chances, picks = (np.column_stack([p, 1 - p.sum(1)]) for p in (chances, picks))
    known = holdout.id.values[::3] <= 170
    for label, rows in {"known": known, "new": ~known}.items():
        hits = picks[rows][range(rows.sum()), chances[rows].argmax(1)].mean()
        assert table.estimate[label, "hit_rate"] == pytest.approx(hits, abs=0.01)
        assert table.estimate[label, "log_score"] == pytest.approx(
            np.log(chances[rows][picks[rows] == 1]).mean()
        )
    by_level = [
        gaps.groupby(holdout[name]).mean() for name in ("brand", "battery", "folding", "price")
    ]
    assert table.estimate["known", "share_error"] == pytest.approx(abs(np.hstack(by_level)).mean())
    assert table.chance["new", "hit_rate"] == pytest.approx(1 / (3 + len(options)))
    assert table.std_error["known", "hit_rate"] == pytest.approx(0.5 / 340**0.5, rel=0.25)


def test_a_task_that_many_saw_has_shares(bikes, bikes_fit):
    attributes = ["brand", "battery", "folding", "price"]
    fixed = bikes[bikes.task == 1].copy()
    fixed[attributes] = bikes[attributes].iloc[np.tile(range(3), 200)].set_axis(fixed.index)
    predicted = pc.shares(bikes_fit, bikes[attributes][:3], respondents="sample").mean(
        ("chain", "draw")
    )
    expected = abs(fixed.groupby("option").choice.mean() - predicted.values).mean()
    assert pc.validate(bikes_fit, fixed).estimate["known", "share_error"] == pytest.approx(
        expected, abs=0.003
    )


@pytest.mark.parametrize("shift", [0, 100], ids=["same ids", "renumbered"])
def test_fitted_tasks_are_scored_apart(bikes, shift):
    fit = pc.mle(POOLED, bikes[bikes.task <= 8], task="task", respondent="id", draws=9)
    overlapping = bikes[bikes.task >= 8].sample(frac=1, random_state=0)
    table = pc.validate(fit, overlapping.assign(task=overlapping.task + shift))
    assert table.tasks["in-sample", "hit_rate"] == 200
    expected = pc.validate(fit, bikes[bikes.task > 8])
    np.testing.assert_allclose(table.estimate["new"], expected.estimate["new"])
    assert list(pc.validate(fit, bikes[:3]).index.unique("respondents")) == ["in-sample"]


def test_a_task_that_is_asked_again_or_recurs_by_chance_is_held_out(bikes, pooled):
    again = bikes.assign(choice=np.where(bikes.id % 4 > 0, bikes.choice, bikes.option == 1))
    assert "in-sample" not in pc.validate(pooled, again).index
    for family in ("choice", "binary"):
        options = {"task": "task", "respondent": "id", "family": family, "draws": 9}
        small = pc.mle("choice ~ folding", bikes[bikes.task <= 8], **options)
        assert "in-sample" not in pc.validate(small, bikes[bikes.task > 8]).index
        assert "new" not in pc.validate(small, bikes[bikes.task == 8]).index


def test_scores_are_weighted_and_use_the_plug_in_estimate(bikes):
    data = bikes.assign(w=np.where(bikes.commuter == "yes", 5.0, 1.0))
    holdout = data[data.id > 150]
    fit = pc.mle(POOLED, data[data.id <= 150], task="task", respondent="id", weights="w", draws=9)
    design = pc.Design(POOLED, holdout, task="task", respondent="id")
    logp = np.log(probabilities(design.X, fit["mle/estimate"].values)[range(500), design.observed])
    found = pc.validate(fit, holdout).estimate["new", "log_score"]
    assert found == pytest.approx(np.average(logp, weights=holdout.w[::3]))
    with pytest.raises(ValueError, match="Add the column 'w'"):
        pc.validate(fit, holdout.drop(columns="w"))


class Worst(pc.StagedFamily):
    name = "worst"

    def stages(self, xp, answer, available, picks):
        return pc.Stages(np.array([-1]), available[..., None, :], answer[..., None, :])


def test_a_registered_family_of_worst_choices_mirrors_the_best(bikes, monkeypatch):
    monkeypatch.setattr("pymc_conjoint.families.FAMILIES", FAMILIES.copy())
    pc.register_family(Worst())
    fitted = bikes[bikes.task <= 8]
    fits = [
        pc.mle(POOLED, fitted, task="task", respondent="id", family=family, draws=200)
        for family in ("choice", "worst")
    ]
    best, worst = (pc.validate(fit, bikes[bikes.task > 8]) for fit in fits)
    np.testing.assert_allclose(worst, best, atol=1e-6)
    assert pc.predictive_check(fits[1], "level").p_value.min() > 0.3
    folds = pc.cross_validate(POOLED, bikes, task="task", respondent="id", family="worst", **FOLDS)
    assert folds.estimate["new", "hit_rate"] == pytest.approx(best.estimate.iloc[0], abs=0.06)


def test_fitted_tasks_are_found_without_any_ids(bikes):
    anonymous = bikes.drop(columns=["id", "task"])
    fit = pc.mle(POOLED, anonymous[:3000], task=3, draws=9)
    tasks = pc.validate(fit, anonymous[2700:3600]).tasks
    # A few held-out tasks are, by chance, the same as a fitted one in options and answer.
    assert 100 <= tasks["in-sample", "hit_rate"] <= 105


def test_a_dual_response_without_its_follow_up_is_a_forced_choice(bikes):
    data = bikes.assign(buys=np.where(bikes.task <= 8, bikes.id % 2, np.nan))
    options = {"task": "task", "respondent": "id", "family": "dual_response", "none": {"buys": 0}}
    fit = pc.mle(POOLED, data[data.task <= 7], **options, draws=9)
    design = pc.Design(POOLED, data[data.task > 8], task="task", respondent="id")
    slopes = fit["mle/estimate"].sel(coef=design.coefs).values
    forced = np.log(probabilities(design.X, slopes)[range(400), design.observed]).sum()
    asked = 200 * pc.validate(fit, data[data.task == 8]).estimate["new", "log_score"]
    found = pc.validate(fit, data[data.task >= 8]).estimate["new", "log_score"]
    assert found == pytest.approx((forced + asked) / 600)
