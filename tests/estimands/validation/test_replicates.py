import numpy as np
import pandas as pd
import pytest

import pymc_conjoint as pc
from tests.samples import brief_fit

POOLED = "choice ~ brand + eco"
RANDOM = "choice ~ (brand + eco | id)"
SHORT = {"draws": 200, "tune": 200}


def study(sd=0.0, gap=0.0, tasks=10, seed=0):
    """People differ by ``sd`` on every slope, and the old like eco by ``gap`` more."""
    rng = np.random.default_rng(seed)
    index = pd.MultiIndex.from_product(map(range, (300, tasks, 3)), names=["id", "task", "option"])
    data = index.to_frame(index=False)
    data["brand"] = rng.choice(list("ABC"), len(data))
    data["eco"] = rng.choice(["no", "yes"], len(data))
    data["old"] = data.id % 3 == 0
    for coin in range(5):
        data[f"coin{coin}"] = rng.choice(["heads", "tails"], 300)[data.id]
    slopes = [0.5, -0.5, 0.5] + sd * rng.normal(size=(300, 3))
    x = np.column_stack([data.brand == "B", data.brand == "C", data.eco == "yes"])
    utility = (x * slopes[data.id]).sum(axis=1) + gap * data.old * x[:, 2]
    utility += rng.gumbel(size=len(data))
    best = utility.groupby([data.id, data.task]).transform("max")
    return data.assign(choice=1 * (utility == best))


def failing(idata):
    p_value = pc.predictive_check(idata)["p_value"].to_series()
    return set(p_value.index[p_value < 0.02])


def pooled(data, **options):
    return pc.mle(POOLED, data, task="task", respondent="id", draws=400, **options)


def test_a_pooled_model_fails_only_where_people_differ():
    assert not failing(pooled(study()))
    expected = {"between respondents[brand]", "between respondents[eco]"}
    assert expected <= failing(pooled(study(sd=1)))


def test_subgroups_are_found_even_from_one_task_each():
    assert failing(pooled(study(gap=3, tasks=1))) == {"between subgroups[old]"}


def test_a_hierarchy_fails_until_it_has_the_subgroups():
    data = study(sd=1, gap=1.5)
    assert failing(brief_fit(RANDOM, data, **SHORT)) == {"between subgroups[old]"}
    assert not failing(brief_fit(RANDOM, data, covariates="old", **SHORT))


@pytest.mark.parametrize(
    "options",
    [{"components": 2}, {"random_answers": True}, {"constraints": {"eco": "positive"}}],
    ids=str,
)
def test_other_populations_pass_where_they_hold(options):
    assert not failing(brief_fit(RANDOM, study(sd=0.3), **SHORT, **options))


def test_counts_are_weighted_like_the_fit():
    data = study(gap=2).assign(w=lambda data: np.where(data.old, 2.0, 0.5))
    check = pc.predictive_check(pooled(data, weights="w"), "level").sel(level="eco[yes]")
    assert check["observed"] == pytest.approx((data.w * data.choice)[data.eco == "yes"].sum())
    assert check["p_value"] > 0.5


def test_the_pooled_minivans_model_fails(shared):
    minivans = shared.minivans()
    formula = "choice ~ C(seat) + cargo + eng + C(price)"
    fit = pc.mle(formula, minivans["data"], task="ques", respondent="resp.id", draws=400)
    assert {"between respondents[seat]", "between subgroups[carpool]"} <= failing(fit)
