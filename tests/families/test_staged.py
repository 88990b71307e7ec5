import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy.optimize import minimize
from scipy.special import expit, log_expit, logsumexp

import pymc_conjoint as pc
from tests.samples import brief_fit

GOOD = {
    "rank": [1, 2, 3],
    "best_worst": [1, 0, -1],
    "allocation": [5, 0, 5],
    "dual_response": [0, 1, 0],
}
OPTIONS = {"allocation": {"picks": 2}, "dual_response": {"none": {"buy": 0}}}


def design(table, family, answer=None, **kwargs):
    """Give task 2 of respondent 7 its own answer."""
    y = np.tile(GOOD[family], 80).astype(float)
    y[75:78] = GOOD[family] if answer is None else answer
    options = {"task": "task", "family": family} | OPTIONS.get(family, {}) | kwargs
    return pc.Design(
        "y ~ (brand | id)", table.assign(y=y, buy=table.get("buy", table.id % 2)), **options
    )


@pytest.mark.parametrize(
    ("family", "answer", "message"),
    [
        ("rank", [1, 1, 3], "tied or skipped"),
        ("rank", [1, 3, np.nan], "tied or skipped"),
        ("rank", [1, 2.5, 3], "tied or skipped"),
        ("rank", [np.nan] * 3, "no ranks"),
        ("best_worst", [0, 0, 0], "Found no best"),
        ("best_worst", [0, -1, 0], "Found no best"),
        ("best_worst", [1, 1, -1], "one best and one worst"),
        ("best_worst", [1, 2, -1], "one best and one worst"),
        ("best_worst", [1, np.nan, -1], "missing value in column 'y'"),
        ("allocation", [0, 0, 0], "sums to nothing"),
        ("allocation", [11, -1, 0], "is negative"),
        ("dual_response", [0, 0, 0], "no choice"),
        ("dual_response", [1, 1, 0], "2 options are chosen"),
    ],
)
def test_impossible_answers_name_the_respondent_and_task(table, family, answer, message):
    with pytest.raises(ValueError, match=f"{message} in task 2 of respondent 7"):
        design(table, family, answer)


@pytest.mark.parametrize(
    ("family", "options", "message"),
    [
        ("allocation", {"picks": None}, "needs picks="),
        ("rank", {"picks": 2}, "and no other"),
        ("rank", {"form": "whole"}, "has no form"),
        ("rank", {"none": "implied"}, "belongs to single choices"),
        ("rank", {"anchor": "buy"}, "anchor= belongs"),
        ("dual_response", {"none": None}, "who would not buy"),
        ("dual_response", {"none": {"buy": "No"}}, "No row matches"),
    ],
)
def test_options_belong_to_their_families(table, family, options, message):
    with pytest.raises(ValueError, match=message):
        design(table, family, **options)


def test_the_follow_up_may_be_on_the_chosen_row_alone(table):
    sparse = table.assign(buy=(table.id % 2).where(table.option == 2))
    np.testing.assert_array_equal(
        design(sparse, "dual_response").observed[:, -1], 1 - table.id[::3] % 2
    )
    with pytest.raises(ValueError, match="blank means that it was not asked"):
        design(table.assign(buy=np.where(table.id % 2, np.nan, 0)), "dual_response")


def log_likelihood(built, utility):
    """Return the model's log-density of each task's answer, at the utilities of three options."""
    rest = {"available": built.available}
    if built.family.name == "best_worst":
        answer = pc.BestWorst.dist(np.tile(utility, (80, 1)), picks=built.picks, **rest)
    else:
        answer = pc.DualResponse.dist(np.tile([*utility, 0.3], (80, 1)), **rest)
    return pm.logp(answer, built.observed).eval()


def test_a_first_answer_without_its_second_is_a_plain_choice(table):
    utility = np.array([0.5, -1, 0.2])
    plain = np.log(np.exp(utility) / np.exp(utility).sum())
    best_only = design(table, "best_worst", [0, 0, 1])
    assert log_likelihood(best_only, utility)[25] == pytest.approx(plain[2])
    asked_once = table.assign(buy=(table.id % 2).where(table.task == 1))
    found = log_likelihood(design(asked_once, "dual_response"), utility)
    is_asked = table.task[::3].to_numpy() == 1
    np.testing.assert_allclose(found[~is_asked], plain[1])
    assert (found[is_asked] < plain[1]).all()


def test_a_follow_up_on_some_tasks_recovers_the_share_of_none():
    rng = np.random.default_rng(0)
    eco = rng.integers(2, size=(4000, 2))
    liking = eco + rng.gumbel(size=eco.shape)
    buys = liking.max(axis=1) > 1.5 + rng.gumbel(size=4000)
    task = np.arange(4000).repeat(2)
    columns = {
        "task": task,
        "eco": eco.ravel(),
        "y": (liking == liking.max(axis=1, keepdims=True)).ravel(),
        "buy": np.where(task % 3 == 0, buys[task], np.nan),
    }
    options = {"task": "task", "family": "dual_response", "none": {"buy": 0}}
    fit = pc.mle("y ~ eco", pd.DataFrame(columns), draws=20, **options)

    def deviance(parameters):
        slope, none = parameters
        inclusive = logsumexp(slope * eco, axis=1)
        forced = slope * eco[np.arange(4000), liking.argmax(axis=1)] - inclusive
        follow_up = log_expit(np.where(buys, 1, -1) * (inclusive - none))
        return -forced.sum() - follow_up[::3].sum()

    expected = minimize(deviance, [0, 0]).x
    np.testing.assert_allclose(fit["mle"]["estimate"], expected, atol=1e-4)
    share = pc.shares(fit, {"green": {"eco": 1}}).sel(product="none").mean()
    assert float(share) == pytest.approx(expit(0.5), abs=0.03)


def test_a_worst_without_a_best_can_be_dropped(table):
    with pytest.warns(UserWarning, match="1 for no best"):
        assert len(design(table, "best_worst", [0, -1, 0], missing="drop_tasks").tasks) == 79


def test_a_third_follow_up_answer_is_not_taken_for_a_yes(table):
    with pytest.raises(ValueError, match=r"more than two answers.* in task 1 of respondent 7"):
        design(table.assign(buy=(table.id % 2).mask(table.id == 7, -99)), "dual_response")


def test_ranks_of_different_depths_are_drawn_to_those_depths(table):
    built = design(table, "rank", [np.nan, 1, 0])
    draws = np.sort(pm.draw(pc.build_model(built)["y"], 20, random_seed=1))
    assert (draws == np.sort(built.observed)).all()


@pytest.fixture(scope="module")
def maxdiff():
    """Five items with utilities 0 to 2, four a screen; the anchor is at 1.2."""
    rng, utility = np.random.default_rng(0), np.linspace(0, 2, 5)
    item = np.array([rng.permutation(5)[:4] for _ in range(1500)])
    best = (utility[item] + rng.gumbel(size=item.shape)).argmax(axis=1)
    dislike = rng.gumbel(size=item.shape) - utility[item] - 99 * np.eye(4)[best]
    row = np.arange(item.size)
    above = rng.random(item.size) < expit(utility[item.ravel()] - 1.2)
    return pd.DataFrame(
        {
            "id": row // 40,
            "task": row // 4,
            "item": item.ravel().astype(str),
            "y": (np.eye(4)[best] - np.eye(4)[dislike.argmax(axis=1)]).ravel(),
            "matters": np.where(row % 5 == 0, above, np.nan),
        }
    )


def scores(utility):
    raw = np.exp(utility) / (np.exp(utility) + 3)
    return 100 * raw / raw.sum(axis=-1, keepdims=True)


def with_reference(slopes):
    return np.concatenate([0 * slopes[..., :1], slopes], axis=-1)


def test_an_anchor_is_recovered_and_sets_the_zero_of_scores(maxdiff):
    options = {"task": "task", "respondent": "id", "family": "best_worst", "anchor": "matters"}
    fit = pc.mle("y ~ item", maxdiff, draws=20, **options)
    np.testing.assert_allclose(fit["mle"]["estimate"], [0.5, 1, 1.5, 2, 1.2], atol=0.15)
    assert fit["mle"].attrs["tasks"] == 1500 + 1200
    slopes = fit.posterior["beta_mean"].values
    np.testing.assert_allclose(
        pc.maxdiff_scores(fit), scores(with_reference(slopes[..., :4]) - slopes[..., 4:])
    )
    assert pc.shares(fit, {"item": ["0", "1"]}).sizes["product"] == 2
    model = pc.build_model(pc.Design("y ~ (item | id)", maxdiff, **options))
    assert np.isfinite(model.compile_logp()(model.initial_point()))


def test_scores_average_each_persons_own(maxdiff):
    idata = brief_fit("y ~ (item | id)", maxdiff, family="best_worst", draws=3)
    posterior = idata.posterior
    root = posterior["beta_sd"].values[..., None] * np.linalg.cholesky(
        posterior["beta_corr"].values
    )
    noise = np.random.default_rng(0).normal(size=(40_000, 4)) @ root.swapaxes(-1, -2)
    people = {
        "sample": posterior["beta"].values,
        "population": posterior["beta_mean"].values[:, :, None] + noise,
    }
    for respondents, slopes in people.items():
        utility = with_reference(slopes)
        expected = scores(utility - utility.mean(axis=-1, keepdims=True)).mean(axis=2)
        np.testing.assert_allclose(
            pc.maxdiff_scores(idata, respondents=respondents), expected, atol=0.06
        )
    assert pc.plot(pc.maxdiff_scores(idata)).axes[0].get_xlim()[1] < 60
