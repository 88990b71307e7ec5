import numpy as np
import pandas as pd
import pytest

import pymc_conjoint as pc
from tests.samples import brief_fit

MARKET = {"plain": {"eco": "no", "price": 10}, "green": {"eco": "yes", "price": 20}}


@pytest.fixture(scope="module")
def data():
    """The rich would pay 20 for eco and the others 5. The coins mean nothing."""
    rng = np.random.default_rng(0)
    person, task, _ = np.indices((160, 10, 3)).reshape(3, -1)
    eco = rng.integers(2, size=len(person))
    price = rng.choice([10, 15, 20, 25], len(person))
    is_rich = person % 2 == 1
    utility = eco * rng.normal(1, 0.5, 160)[person] - np.where(is_rich, 0.05, 0.2) * price
    utility += rng.gumbel(size=len(person))
    columns = {
        "id": person,
        "task": task,
        "eco": np.where(eco, "yes", "no"),
        "price": price,
        "choice": utility == utility.reshape(-1, 3).max(axis=1).repeat(3),
        "wealth": np.where(is_rich, "rich", "poor"),
    }
    coins = {f"coin{i}": rng.choice(["a", "b"], 160)[person] for i in range(20)}
    return pd.DataFrame(columns | coins)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("price + (eco | id)", {"covariates": "wealth"}),
        ("price + (eco | id)", {"covariates": "wealth", "constraints": {"price": "negative"}}),
        ("eco * wealth + (eco + price | id)", {}),
        ("eco * wealth + price", {"respondent": "id"}),
    ],
)
def test_groups_that_differ_on_a_term_they_do_not_reach_are_refused(data, formula, options):
    idata = brief_fit(f"choice ~ {formula}", data, tune=100, **options)
    census = pd.DataFrame({"wealth": ["poor", "rich"], "weight": [1, 9]})
    for whom in ({"by": "wealth"}, {"respondents": census}):
        with pytest.raises(ValueError, match=r"'price'\] differ with wealth"):
            pc.shares(idata, MARKET, **whom)


def test_the_advised_interaction_gives_the_truth(data):
    result = pc.mle("choice ~ (eco + price) * wealth", data, task="task", respondent="id")
    found = pc.wtp(result, by="wealth").sel(level="eco[yes]")
    low, high = found.quantile([0.005, 0.995], ("chain", "draw"))
    assert (low < [5, 20]).all()
    assert (high > [5, 20]).all()


def test_coin_flip_groups_are_not_refused(data):
    for coin in data.filter(like="coin"):
        formula = f"choice ~ eco * {coin} + price"
        result = pc.mle(formula, data, task="task", respondent="id", draws=20)
        assert pc.shares(result, MARKET, by=coin).sizes[coin] == 2
