import numpy as np
import pandas as pd
import pytensor.tensor as pt
import pytest

import pymc_conjoint as pc
from tests.plans import BIKES, FAMILIES, FORMULA, MEAN

PLAN = pc.generate_design(BIKES, versions=5, tasks=8, options=3, method="random", random_seed=0)


class Waiting(pc.RatedFamily):
    name, link = "waiting", "log"

    def log_density(self, xp, answer, utility, ancillary, **data):
        return -utility - answer * xp.exp(-utility)

    def draw(self, rng, size, utility, ancillary):
        return pt.random.exponential(pt.exp(utility), size=size, rng=rng, return_next_rng=True)


def assert_recovers(formula, plan, mean, options):
    data = pc.simulate_choices(formula, plan, respondents=400, mean=mean, random_seed=0, **options)
    found = pc.mle(formula, data, **data.attrs["arguments"], draws=200)["mle"]
    truth = pd.Series(mean).reindex(found["coef"].values, fill_value=0)
    assert (abs(found["estimate"] - truth.values) < 3.5 * found["std_error"]).all()
    assert abs(found["z"].sel(coef=next(iter(mean)))) > 6
    if name := found.attrs.get("ancillary"):
        assert (abs(found[name] - options[name]) < 3.5 * found[f"{name}_std_error"]).all()
    return data


# Best and worst are always drawn in sequence, which the "whole" form does not describe.
TRUE_LIKELIHOODS = [options for options in FAMILIES if "form" not in options]


@pytest.mark.parametrize("options", TRUE_LIKELIHOODS, ids=str)
def test_maximum_likelihood_recovers_the_truth_of_every_family(options):
    assert_recovers(FORMULA, PLAN, MEAN, options)


def test_a_registered_family_draws_its_own_answers(register):
    register(Waiting())
    assert_recovers(FORMULA, PLAN, MEAN, {"family": "waiting"})


@pytest.mark.filterwarnings("error:Nobody ever chose")
def test_none_may_be_a_row_or_implied():
    plan = pc.generate_design(BIKES, versions=5, tasks=8, options=3, none=True, random_seed=0)
    mean = {"none": -1}
    assert assert_recovers(FORMULA, plan, MEAN | mean, {}).choice.sum() == 400 * 8
    assert assert_recovers(FORMULA, PLAN, MEAN | mean, {"none": "implied"}).choice.sum() < 400 * 7


def test_anchored_maxdiff_asks_about_each_item_once():
    plan = pc.generate_design(list("abcdef"), versions=4, tasks=6, options=3, random_seed=0)
    options = {"family": "best_worst", "anchor": "matters"}
    data = assert_recovers("value ~ item", plan, {"item[b]": 1, "none": 0.7}, options)
    assert (data.groupby(["id", "item"]).matters.count() == 1).all()


def test_unavailable_options_are_never_chosen():
    plan = PLAN.assign(offered=(PLAN.alternative > 1) | (PLAN.task > 4))
    data = assert_recovers(FORMULA, plan, MEAN, {"available": "offered", "family": "rank"})
    assert (data.choice[~data.offered] == 0).all()


def test_versions_go_in_turn_and_a_seed_repeats_the_answers():
    first, second = (
        pc.simulate_choices(
            FORMULA, PLAN, respondents=7, mean=MEAN, respondent="who", random_seed=1
        )
        for _ in range(2)
    )
    pd.testing.assert_frame_equal(first, second)
    assert first.groupby("who").version.first().tolist() == [1, 2, 3, 4, 5, 1, 2]
    assert first.price[first.who == 7].tolist() == PLAN.price[PLAN.version == 2].tolist()


def test_peoples_slopes_have_the_stated_means_spreads_correlation_and_shift():
    # Ratings with next to no noise reveal each person's own slopes.
    plan = pd.DataFrame(
        {"version": 1, "task": 1, "alternative": [1, 2, 3], "a": [0, 1, 0], "b": [0, 0, 1]}
    )
    people = pd.DataFrame({"id": range(1, 4001), "old": ["no", "yes"] * 2000})
    truth = {"mean": {"a": 1}, "sd": {"a": 2, "b": 0.5}, "corr": {("a", "b"): -0.6}}
    options = {"respondent_data": people, "covariates": "old", "gamma": {"old[yes]": {"b": 3}}}
    data = pc.simulate_choices(
        "y ~ (a + b | id)",
        plan,
        respondents=4000,
        family="normal",
        sigma=1e-6,
        random_seed=0,
        **truth | options,
    )
    slopes = data.y.to_numpy().reshape(-1, 3)[:, 1:]
    np.testing.assert_allclose(slopes[::2].mean(axis=0), [1, -1.5], atol=0.12)
    np.testing.assert_allclose(slopes[1::2].mean(axis=0), [1, 1.5], atol=0.12)
    np.testing.assert_allclose(np.cov(slopes[::2].T), [[4, -0.6], [-0.6, 0.25]], rtol=0.1)


RANDOM = {"formula": "choice ~ (brand + folding | id)", "mean": {}, "sd": 1}
TANGLE = {("brand[Birch]", "brand[Cedar]"): 0.9, ("brand[Birch]", "folding[yes]"): 0.9}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"mean": {"brand[Oak]": 1}}, r"brand\[Oak\]"),
        ({"mean": {"price": np.nan}}, "finite"),
        ({"sd": 1}, "needs random slopes"),
        (RANDOM | {"sd": None}, "Give sd="),
        (RANDOM | {"sd": -1}, "negative"),
        (RANDOM | {"corr": TANGLE}, "positive definite"),
        (RANDOM | {"corr": TANGLE, "formula": "choice ~ (brand + folding || id)"}, "independent"),
        ({"family": "normal"}, "needs sigma="),
        ({"family": "ordinal", "cutpoints": [1, 0]}, "increasing"),
        ({"sigma": 1}, "has no parameter"),
        ({"ranks": 2}, "family='rank'"),
        ({"respondents": 10**9}, "the limit"),
        ({"formula": "battery ~ brand"}, "overwrite"),
        ({"plan": PLAN.drop(columns="version")}, "'version'"),
        ({"plan": pd.concat([PLAN, PLAN])}, "several rows"),
    ],
)
def test_bad_requests_are_refused_by_name(change, message):
    with pytest.raises(ValueError, match=message):
        pc.simulate_choices(
            **{"formula": FORMULA, "plan": PLAN, "respondents": 5, "mean": MEAN} | change
        )
