"""Cases for `Design`, and for the estimators that take its arguments."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import xarray as xr

import pymc_conjoint as pc
from tests.arguments import studies
from tests.arguments.studies import KEYS, NEVER_SHOWN, POOLED, RANDOM
from tests.arguments.walk import cases, keywords

DESIGN = keywords(pc.Design)
GROUPED = {"brand": ["is_b", "is_c"]}


def with_gap(data):
    return data.assign(price=data.price.mask(data.index == 0))


def table_arguments(walk, **fixed):
    """Try the arguments that say how to read a table; return the call with a pooled formula."""
    data = studies.table()
    data = data.assign(
        same_person=data.id // 2,
        later_task=data.task + 8 * (data.id % 2),
        place=2 - data.option,
        offered=(data.choice == 1) | (data.option > 0),
    )
    call = walk.given(formula=POOLED, data=data, **KEYS | fixed)
    call.changes(formula="choice ~ brand + price", data=studies.table(seed=1))
    call.changes(available="offered", weights="w")
    call.changes(levels={"brand": {"A": "A", "B": "other", "C": "other"}})
    call.given(task="later_task").changes(respondent="same_person")
    call.refuses(task=5)
    call.refuses(levels={"score": [1]}, values={"region": [1, 2]}, attributes={"kind": ["place"]})
    call.given(data=with_gap(data), missing="drop_tasks").changes(missing="drop_respondents")
    numbered = call.given(formula="choice ~ I(brand) + price", values={"brand": [1, 2, 3]})
    numbered.changes(values={"brand": [1, 2, 5]})
    dummies = data.assign(is_b=data.brand == "B", is_c=data.brand == "C").drop(columns="brand")
    grouped = call.given(formula="choice ~ brand", data=dummies, attributes=GROUPED)
    grouped.changes(attributes={"brand": ["is_b"]})
    people = data.groupby("id", as_index=False)[["w", "raked"]].first()
    joined = call.given(data=data.drop(columns=["w", "raked"]), respondent_data=people, weights="w")
    joined.changes(respondent_data=people.assign(w=people.raked))
    return call


def design_arguments(walk, **fixed):
    """Try all the arguments of `Design`."""
    call = table_arguments(walk, **fixed)
    call.changes(coding="effects", prohibited=NEVER_SHOWN, keep="region", family="binary")
    call.changes(prefix="first", alternative="place", covariates="group")
    call.refuses(link="probit", form="whole", anchor="offered", picks=3, spread=True)
    call.refuses(nests=[[0, 1]])
    call.given(formula="choice ~ price").refuses(coding="effects")
    call.given(alternative="option").changes(nests=[[0, 1]])
    call.given(family="binary").changes(link="probit").refuses(none="implied")
    call.given(family="allocation", picks=3).changes(picks=5)
    none = call.given(data=studies.with_none(), none="implied")
    none.refuses(none=False)
    data = studies.table().assign(important=lambda d: 1 * (d.score > d.score.median()))
    best_worst = call.given(formula="best_worst ~ brand + price", data=data, family="best_worst")
    best_worst.changes(form="whole", anchor="important")
    return call


def hierarchical_arguments(call):
    call.given(formula=RANDOM).changes(covariates="group", weights="raked")
    call.given(formula="stars ~ (price | id)", family="ordinal").changes(spread=True)


@cases("Design")
def design(walk):
    hierarchical_arguments(design_arguments(walk))


@cases("mle", forwards=DESIGN)
def mle(walk):
    def with_description(**arguments):
        fit = pc.mle(**arguments)
        return fit, fit["design"].attrs["description"]

    walk.function = with_description
    call = design_arguments(walk, draws=4)
    call.changes(cluster=False, draws=6, random_seed=1)
    call.given(formula="stars ~ price", family="ordinal").refuses(spread=True)


@cases("likelihood_ratio_test")
def likelihood_ratio_test(walk):
    formulas = ["choice ~ price", "choice ~ brand", "choice ~ brand + price", POOLED]
    fits = [pc.mle(formula, studies.table(), draws=2, **KEYS) for formula in formulas]
    walk.given(restricted=fits[0], full=fits[2]).changes(restricted=fits[1], full=fits[3])


@cases("Design.array")
def array(walk):
    design = pc.Design(POOLED, studies.with_none(), none="implied", **KEYS)
    walk.given(self=design, column="price").changes(column="fee", fill=-1)


@cases("Design.utility", "Design.spread")
def of_slopes(walk):
    options = {"family": "ordinal", "spread": True}
    design = pc.Design("stars ~ (price | id)", studies.table(), **options)
    slopes = pt.ones((48, len(design.coefs)))
    with pm.Model(coords=design.coords):
        walk.given(self=design, beta=slopes).changes(beta=2 * slopes)


@cases("Design.attach")
def attach(walk):
    design = pc.Design(POOLED, studies.table(), **KEYS)

    def model_with(name):
        with pm.Model(coords=design.coords) as model:
            pc.likelihood("choice", design, pm.Normal(name, dims="coef"))
        return model

    def draws_of(value):
        slopes = (("chain", "draw", "coef"), np.full((1, 2, len(design.coefs)), value))
        return xr.DataTree.from_dict({"posterior": xr.Dataset({"a": slopes, "b": slopes})})

    def with_description(**arguments):
        fit = design.attach(**arguments)
        return fit, fit["design"].attrs["description"]

    walk.function = with_description
    call = walk.given(idata=draws_of(0.0), model=model_with("a"))
    call.changes(idata=draws_of(1.0), model=model_with("b"))


def least_squares_arguments(walk, **fixed):
    """Try the arguments of `Design` on a design-based estimator, which takes only some."""
    call = table_arguments(walk, **fixed)
    call.heeds(coding="effects", keep="region", family="binary", prefix="first", none="implied")
    call.heeds(link="probit", form="whole", anchor="offered", picks=3, spread=True)
    call.heeds(covariates="group", nests=[[0, 1]], alternative="eco")
    call.refuses(prohibited=[{"brand": "A", "eco": "no"}])
    return call


@cases("marginal_means_ols", "amce_ols", forwards=DESIGN)
def effects(walk):
    call = least_squares_arguments(walk).changes(by="group", ci_prob=0.5).refuses(versus="old")
    call.given(by="group").changes(versus="old")
    call.changes(common_support=walk.name == "marginal_means_ols")
    free = call.given(formula="choice ~ price + fee")
    free.refuses(common_support=walk.name == "marginal_means_ols")
    # In so few tasks, the data alone do not show what is prohibited.
    few = call.given(data=studies.table().query("id < 5 and task < 2"))
    few.given(formula="choice ~ brand + eco", task=None).changes(prohibited=NEVER_SHOWN)
    call.given(data=studies.table(options=2)).changes(ties=False, reliability=0.8)
    if walk.name == "amce_ols":
        call.changes(reference={"price": 15}, at={"price": [12]}, step={"price": 2})


@cases("subgroup_test", forwards=DESIGN)
def subgroup_test(walk):
    least_squares_arguments(walk, by="region").changes(by="group")


@cases("check_design", forwards=DESIGN)
def check_design(walk):
    least_squares_arguments(walk).changes(covariates="group")


@cases("repeat_agreement")
def repeat_agreement(walk):
    first = studies.table(options=2).query("task == 0")
    repeats = [first.assign(task=n, choice=first.choice ^ (first.id % n == 0)) for n in (2, 3)]
    data = pd.concat([first, *repeats])
    data = data.assign(number=data.id + 100, reversed_task=data.task.replace({2: 3, 3: 2}))
    call = walk.given(formula=POOLED, data=data, repeat=(0, 2), **KEYS)
    call.changes(formula="choice ~ brand", data=data[data.id > 0], repeat=(0, 3))
    call.changes(task="reversed_task", respondent="number")
    gap = call.given(data=data[(data.id > 0) | (data.task == 0)], missing="drop_respondents")
    gap.refuses(missing="error")
