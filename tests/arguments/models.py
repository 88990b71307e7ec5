"""Cases for the models, which are built but not sampled, and for the distributions."""

import numpy as np
import pandas as pd
import pymc as pm

import pymc_conjoint as pc
from pymc_conjoint.families import FAMILIES
from tests.arguments import studies
from tests.arguments.studies import KEYS
from tests.arguments.walk import cases, keywords

PRIOR = pm.Normal.dist(0, 0.3)
SCALE = pm.HalfNormal.dist(0.3)
WITHOUT_DESIGN = {"Z": np.eye(48)[:, :1], "random": ["price"]}


def design_of(formula, **options):
    return pc.Design(formula, studies.table(), **KEYS | options)


def in_model(function, coords=None):
    """Turn a block that adds to the model in context into a function that returns a model."""

    def build(**arguments):
        with pm.Model(coords=coords or arguments["design"].coords) as model:
            function(**arguments)
        return model

    return build


def population_options(random, pooled):
    """Try the options of `hierarchy`, given a call with random slopes and one without."""
    for call in (random, pooled):
        call.changes(constraints={"price": "negative"}, wtp="price", random_answers=True)
        call.changes(priors={"mean": PRIOR}).refuses(covariance="separate")
        call.refuses(priors={"gamma": PRIOR}).refuses(priors={"concentration": 2})
    random.changes(correlated=False, components=2, classes=2, symmetric=False)
    random.changes(priors={"sd": SCALE}).changes(priors={"eta": 7})
    random.given(components=2).changes(covariance="separate").refuses(classes=2)
    random.given(classes=2).refuses(priors={"eta": 7}, correlated=False, covariance="separate")
    random.given(correlated=False).refuses(symmetric=True, priors={"eta": 7})
    pooled.refuses(correlated=False, components=2, classes=2, symmetric=True)
    pooled.refuses(priors={"sd": SCALE}).refuses(priors={"eta": 7})


def of_designs(walk, **fixed):
    call = walk.given(design=design_of("choice ~ (brand + price | id)"), **fixed)
    pooled = design_of("choice ~ brand + price")
    population_options(call.changes(design=pooled), call.given(design=pooled))
    call.changes(dims=("person", "term"))
    return call.refuses(**WITHOUT_DESIGN, shifts={"age": ["price"]})


@cases("build_model", forwards=keywords(pc.hierarchy))
def build_model(walk):
    of_designs(walk).given(priors={}).refuses(priors={"sigma": SCALE})


@cases("hierarchy")
def hierarchy(walk):
    walk.function = in_model(pc.hierarchy)
    of_designs(walk, name="beta").changes(name="taste")
    people, terms = range(48), ["eco", "price"]
    coords = {"respondent": people, "coef": terms, "person": people, "term": terms}
    walk.function = in_model(pc.hierarchy, coords)
    call = walk.given(name="beta").changes(**WITHOUT_DESIGN, dims=("person", "term"))
    call.refuses(shifts={"age": ["price"]})
    call.given(Z=pd.DataFrame({"age": people})).changes(shifts={"age": ["price"]})


@cases("likelihood")
def likelihood(walk):
    design = design_of("score ~ price", family="normal")
    walk.function = in_model(pc.likelihood)
    call = walk.given(name="answer", design=design, beta=np.ones(2))
    call.changes(name="rating", design=design_of("score ~ fee", family="normal"), beta=np.zeros(2))
    call.changes(utility=np.zeros(len(design.observed)), priors={"sigma": SCALE})
    call.refuses(priors={"shape": SCALE})


@cases("ancillary")
def ancillary(walk):
    walk.function = in_model(pc.ancillary)
    call = walk.given(design=design_of("score ~ price", family="normal"))
    call.changes(design=design_of("stars ~ price", family="ordinal"), priors={"sigma": SCALE})
    call.refuses(priors={"shape": SCALE})


UTILITY = np.array([0.0, 1.0, -0.5, 0.3])
OFFERED = np.array([1, 1, 1, 0])
#: For each distribution: an answer, a valid call, and another value for its other arguments.
DISTRIBUTIONS = {
    "ConditionalLogit": (1, {"utility": UTILITY}, {"available": OFFERED}),
    "NestedLogit": (
        1,
        {"utility": UTILITY, "nest": [0, 0, 1, 1], "nest_scale": 0.5},
        {"available": OFFERED, "nest": [0, 1, 1, 1], "nest_scale": 0.8},
    ),
    "DualResponse": ([0, 1, 0, 0], {"utility": UTILITY}, {"available": [0, 1, 1, 1]}),
    "BestWorst": (
        [0, 1, -1, 0],
        {"utility": UTILITY},
        {"available": OFFERED, "picks": 1, "form": "whole"},
    ),
    "Ranking": ([2, 1, 0, 0], {"utility": UTILITY, "picks": 2}, {"available": OFFERED, "picks": 3}),
    "Allocation": ([0.5, 0.5, 0, 0], {"utility": UTILITY}, {"available": OFFERED, "picks": 2}),
    "BinaryResponse": (1, {"utility": 0.5}, {"link": "probit"}),
    "Ordinal": (
        1,
        {"utility": 0.5, "cutpoints": [-1.0, 1.0]},
        {"cutpoints": [0.0, 1.0], "link": "probit", "spread": 2.0, "lowest": 1},
    ),
    "Rating": (0.0, {"utility": 0.5, "sigma": 1.0}, {"sigma": 2.0}),
    "Count": (1, {"utility": 0.5}, {"alpha": 2.0}),
}


@cases(*DISTRIBUTIONS, forwards=["size"])
def distribution(walk):
    answer, valid, others = DISTRIBUTIONS[walk.name]
    dist = walk.function
    walk.function = lambda **arguments: pm.logp(dist(**arguments), np.array(answer))
    walk.given(**valid).changes(utility=3 * valid["utility"], weights=2.0, **others)
    walk.function = lambda **arguments: dist(**arguments).type.shape
    walk.given(**valid).changes(size=5)


@cases("Stages")
def stages(walk):
    ones = np.ones((1, 2))
    call = walk.given(sign=np.ones(1), offered=ones, picked=ones)
    call.changes(sign=-np.ones(1), offered=0 * ones, picked=0 * ones)


@cases("register_family")
def register_family(walk):
    def named(name):
        methods = {"name": name, "stages": lambda *arguments: None}
        return type(name, (pc.StagedFamily,), methods)()

    def names_after(family):
        known = FAMILIES.copy()
        pc.register_family(family)
        names = [each.name for each in FAMILIES]
        FAMILIES[:] = known
        return names

    walk.function = names_after
    walk.given(family=named("worst")).changes(family=named("second"))
