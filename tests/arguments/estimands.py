"""Cases for the estimands that need no market, and for validation."""

import pandas as pd

import pymc_conjoint as pc
from tests.arguments import studies
from tests.arguments.walk import cases


def whom(call, by=True, counts_heads=False):
    """Try the arguments that say whom a result is about, on a call with a hierarchy."""
    personas = pd.DataFrame({"group": ["old", "young"], "weight": [9, 1]})
    call.changes(respondents="sample", weights="w").changes(respondents=personas, weights="raked")
    call.given(respondents="sample").changes(weights="w")
    call.given(respondents=personas).refuses(weights="w")
    typical = call.changes(respondents="typical").given(respondents="typical")
    typical.refuses(weights="raked")
    if by:
        call.changes(by="group").refuses(by="region")
    # One typical person is all or nothing of a count, whatever the weights.
    if not counts_heads:
        typical.changes(weights="w")


def whom_if_pooled(call, by=True):
    """A pooled fit gives everyone the same slopes, so it can follow no groups and no weights."""
    pooled = call.given(idata=studies.pooled())
    pooled.refuses(weights="w", respondents=pd.DataFrame({"group": ["old"]}))
    if by:
        pooled.refuses(by="group")
        pooled.given(respondents="sample").refuses(by="group")
    return pooled


def of_slopes(walk, by=True, counts_heads=False, **arguments):
    """Try what the estimands that read only slopes share."""
    call = walk.given(idata=studies.hierarchy(), **arguments)
    call.changes(idata=studies.mixture()).refuses(utility=studies.reads_price)
    whom(call, by, counts_heads)
    return call


@cases("partworths")
def partworths(walk):
    call = of_slopes(walk)
    call.changes(scale="zero_centered_diffs", statistic="sd_between_people", individual=True)
    call.refuses(method="per_draw")
    diffs = call.given(scale="zero_centered_diffs")
    diffs.changes(method="per_draw", respondents="sample", by="group", weights="w")
    individual = call.given(individual=True)
    individual.changes(scale="zero_centered_diffs")
    individual.refuses(by="group", weights="w", respondents="typical")
    whom_if_pooled(call).refuses(statistic="sd_between_people")


@cases("importance")
def importance(walk):
    call = of_slopes(walk).changes(method="posterior_means", individual=True)
    call.given(method="posterior_means").changes(by="group", weights="w")
    call.given(individual=True).refuses(method="posterior_means", by="group", weights="w")
    whom_if_pooled(call).refuses(method="posterior_means")


@cases("maxdiff_scores")
def maxdiff_scores(walk):
    call = of_slopes(walk, attribute="brand").changes(attribute="eco", method="posterior_means")
    whom_if_pooled(call).refuses(method="posterior_means")


@cases("preference_share")
def preference_share(walk):
    call = of_slopes(walk, counts_heads=True)
    call.changes(attributes="brand", reference={"brand": "B"})
    call.given(attributes="eco").refuses(reference={"brand": "B"})


@cases("turf")
def turf(walk):
    call = of_slopes(walk, by=False, counts_heads=True, size=2, attribute="brand", threshold=0.3)
    call.changes(size=1, attribute="price", threshold=0.4, objective="frequency")
    call.changes(include=["A"], exclude=["A"], top=1)
    call.reaches(lambda run: run().attrs["search"], exhaustive=1)
    call.refuses(first=1).given(threshold=None, first=1).changes(first=2)
    whom_if_pooled(call, by=False)


@cases("average")
def average(walk):
    call = walk.given(idata=studies.hierarchy(), statistic=lambda slopes: slopes**2)
    call.changes(idata=studies.mixture(), statistic=abs)
    whom(call)
    whom_if_pooled(call)


@cases("marginal_means", "amce")
def effects(walk):
    call = walk.given(idata=studies.hierarchy())
    call.changes(idata=studies.pooled(), attributes="brand", utility=studies.doubled)
    whom(call)
    pooled = whom_if_pooled(call).refuses(category=True, reliability=0.8)
    pooled.changes(profiles={"eco": {"no": 9, "yes": 1}}, by="eco")
    pooled.changes(common_support=walk.name == "marginal_means")
    pooled.given(attributes="price").refuses(common_support=walk.name == "marginal_means")
    walk.given(idata=studies.pairs()).changes(ties=False, reliability=0.8)
    walk.given(idata=studies.ratings()).changes(category=3).refuses(ties=False)
    if walk.name == "amce":
        choices = {"reference": {"price": 15}, "at": {"price": [12]}, "step": {"price": 2}}
        pooled.changes(**choices)
        pooled.given(attributes="brand").refuses(**choices)
        pooled.given(step={"price": 2}).refuses(at={"price": [12]}, reference={"price": 15})


@cases("predict")
def predict(walk):
    data = studies.table()
    call = walk.given(idata=studies.hierarchy(), data=data[data.id == 0])
    call.changes(idata=studies.pooled(), data=data[data.id == 1], new=True)
    call.changes(utility=studies.doubled).refuses(category=True)
    call.given(idata=studies.ratings()).changes(category=3)
    strangers = data[data.id == 0].assign(id=99)
    call.given(data=strangers).refuses(new=False)
    call.given(data=strangers, idata=studies.pooled()).refuses(new=False)


@cases("contrast", forwards=["product"])
def contrast(walk):
    shares = pc.shares(studies.hierarchy(), studies.MARKET, by="group")
    walk.function = lambda x, between=None, **dims: pc.contrast(x, between, **dims)
    call = walk.given(x=shares, group="old")
    call.changes(x=2 * shares, between={"product": "ours"}, product="ours")
    call.refuses(between={"group": "young"})


@cases("membership")
def membership(walk):
    walk.function = lambda **arguments: pc.membership(**arguments).values
    walk.given(idata=studies.mixture()).changes(idata=studies.mixture().isel(chain=[0]))


@cases("segment_sizes")
def segment_sizes(walk):
    call = walk.given(idata=studies.classes()).changes(idata=studies.mixture())
    call.changes(by="group", weights="w", respondents="sample")
    mixture = call.given(idata=studies.mixture()).changes(respondents="sample")
    mixture.refuses(by="group", weights="w", respondents=pd.DataFrame({"group": ["old"]}))


@cases("segment_profiles")
def segment_profiles(walk):
    call = walk.given(idata=studies.mixture()).changes(idata=studies.classes())
    call.changes(weights="w", respondents="sample")
    classes = call.given(idata=studies.classes())
    classes.refuses(weights="w", respondents=pd.DataFrame({"group": ["old"]}))


@cases("validate")
def validate(walk):
    holdout = studies.table(seed=1)
    call = walk.given(idata=studies.hierarchy(), holdout=holdout[holdout.id < 6])
    call.changes(idata=studies.pooled(), holdout=holdout[holdout.id < 5], new=True, ci_prob=0.5)
    call.changes(utility=studies.doubled)


@cases("rlh", "percent_certainty")
def goodness(walk):
    call = walk.given(idata=studies.hierarchy())
    call.changes(idata=studies.pooled(), individual=True, utility=studies.doubled)
    call.given(idata=studies.pooled()).changes(individual=True)


@cases("predictive_check")
def predictive_check(walk):
    call = walk.given(idata=studies.pooled())
    call.changes(idata=studies.curved(), counts="position", utility=studies.doubled)


@cases("loo")
def loo(walk):
    walk.function = lambda **arguments: pc.loo(**arguments).elpd_i
    call = walk.given(idata=studies.longer_hierarchy(), draws=50, particles=2)
    call.changes(draws=60, particles=3, utility=studies.doubled)
    pooled = walk.given(idata=studies.longer_pooled())
    pooled.changes(idata=studies.longer_hierarchy()).refuses(particles=3)


@cases("random_answerers")
def random_answerers(walk):
    call = walk.given(idata=studies.longer_pooled())
    call.changes(idata=studies.longer_hierarchy(), utility=studies.doubled)
