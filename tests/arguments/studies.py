"""The tables and the few tiny fits that the cases share. Each is made once."""

import warnings
from functools import cache

import numpy as np
import pandas as pd

import pymc_conjoint as pc
from tests import markets, samples

POOLED = "choice ~ brand + eco + price + fee"
RANDOM = "choice ~ (brand + eco + price + fee | id)"
KEYS = {"task": "task", "respondent": "id"}
NEVER_SHOWN = [{"brand": "C", "eco": "yes"}]
MARKET = {
    "ours": {"brand": "A", "eco": "no", "price": 15, "fee": 2},
    "rival": {"brand": "B", "eco": "yes", "price": 20, "fee": 1},
    "budget": {"brand": "C", "eco": "no", "price": 10, "fee": 3},
}
OTHER_MARKET = MARKET | {"ours": MARKET["ours"] | {"price": 12, "brand": "B"}}


@cache
def table(options=3, seed=0):
    """Return choices of 48 people who differ, with columns for every other kind of answer."""
    rng = np.random.default_rng(seed)
    levels = {"brand": list("ABC"), "eco": ["no", "yes"], "price": [10, 15, 20], "fee": [1, 2, 3]}
    data = markets.profiles(48, 8, options, seed, **levels)
    data["eco"] = data.eco.mask(data.brand == "C", "no")
    data["group"] = np.where(data.id % 2, "old", "young")
    data["region"] = np.where(data.id % 3, "north", "south")
    data["w"] = 1.0 + 2 * (data.group == "old")
    data["raked"] = rng.uniform(0.5, 2, 48)[data.id]
    x = np.column_stack([data.brand == "B", data.eco == "yes", data.price, data.fee])
    slopes = rng.normal([0.5, 0.7, -0.15, -0.5], [2, 1.5, 0.04, 0.1], (48, 4))
    utility = (x * slopes[data.id]).sum(axis=1)
    data = markets.answered(data, utility)
    data["score"] = utility + rng.normal(size=len(data))
    data["stars"] = pd.qcut(data.score, 3, labels=False) + 1
    data["rank"] = data.groupby(["id", "task"]).score.rank(ascending=False).astype(int)
    data["best_worst"] = 1 * (data["rank"] == 1) - (data["rank"] == options)
    return data


@cache
def with_none():
    """Return the choices, but with none in every fourth task, as a task with no chosen row."""
    data = table()
    return data.assign(choice=data.choice * ((data.id + data.task) % 4 > 0))


def _mle(formula, data, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return pc.mle(formula, data, **KEYS | {"draws": 4} | options)


def _hierarchy(formula, data, **options):
    fixed = {"tune": 60, "covariates": "group", "prohibited": NEVER_SHOWN}
    return samples.brief_fit(formula, data, **fixed | options)


@cache
def longer_pooled():
    return _mle(POOLED, with_none(), draws=64, none="implied", prohibited=NEVER_SHOWN)


@cache
def pooled():
    return longer_pooled().isel(draw=slice(4))


@cache
def polynomial():
    return _mle("choice ~ brand + eco + price + I(price**2) + fee", table(), prohibited=NEVER_SHOWN)


@cache
def curved():
    return _mle("choice ~ brand + eco + log(price) + fee", table(), prohibited=NEVER_SHOWN)


@cache
def pairs():
    return _mle(POOLED, table(options=2), prohibited=NEVER_SHOWN)


@cache
def ratings():
    return _mle("stars ~ brand + eco + price + fee", table(), family="ordinal")


@cache
def longer_hierarchy():
    return _hierarchy(RANDOM, with_none(), draws=32, none="implied")


@cache
def hierarchy():
    return longer_hierarchy().isel(chain=[0], draw=slice(4))


@cache
def mixture():
    return _hierarchy(RANDOM, table(), draws=2, components=2)


@cache
def classes():
    return _hierarchy(RANDOM, table(), draws=2, classes=2)


def doubled(utility, options, posterior):
    """A hook for ``utility=`` that scales the design's utility."""
    return 2 * utility


def reads_price(utility, options, posterior):
    """A hook that changes what an attribute is worth, which the slopes alone cannot follow."""
    return utility - 0.002 * options["price"] ** 2
