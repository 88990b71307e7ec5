"""Cases for planning a study, and for the functions that fit one many times."""

import contextlib
import io
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import pandas as pd
import pytest

import pymc_conjoint as pc
from pymc_conjoint.experiments import repeats
from tests.arguments import studies
from tests.arguments.designs import DESIGN, GROUPED
from tests.arguments.sampling import FIT, MODEL_VALUES, SAMPLE_VALUES
from tests.arguments.walk import cases, keywords

ATTRIBUTES = {"brand": list("ABC"), "eco": ["no", "yes"], "price": [1, 2, 3]}
FORMULA = "choice ~ brand + eco + price"
RANDOM = "choice ~ (brand + eco + price | id)"
MEAN = {"price": -0.5}
PEOPLE = pd.DataFrame({"id": range(1, 41), "age": range(20, 60), "w": [1, 2] * 20})
PEOPLE["other_id"] = PEOPLE.id * 7 % 41


@cache
def plan(seed=0):
    sizes = {"versions": 4, "tasks": 6, "options": 3}
    return pc.generate_design(ATTRIBUTES, method="random", random_seed=seed, **sizes)


@cases("generate_design")
def generate_design(walk):
    call = walk.given(attributes=ATTRIBUTES, versions=2, tasks=3, options=3, random_seed=0)
    call.changes(attributes=ATTRIBUTES | {"price": [1, 2]}, versions=3, tasks=4, options=2)
    call.changes(method="random", prohibited=[{"brand": "A", "eco": "no"}], labelled="brand")
    call.changes(conditional={"eco": {"brand": "A"}}, none=True, random_seed=1).refuses(mean=MEAN)
    call.given(method="efficient").changes(mean=MEAN)
    items = call.given(attributes=list("abcde")).changes(method="random")
    items.refuses(none=True, labelled="item", prohibited=[{"item": "a"}], conditional={"a": {}})


@cases("simulate_study")
def simulate_study(walk):
    call = walk.given(respondents=2, tasks=2, random_seed=0)
    call.changes(respondents=3, tasks=3, options=2, random_seed=1)


@cases("export_design")
def export_design(walk):
    def files_after(**arguments):
        table = pc.export_design(**arguments)
        return table, arguments["path"].name, arguments["path"]

    walk.function = files_after
    call = walk.given(plan=plan(), path=walk.folder / "a.csv")
    call.changes(plan=plan(1), path=walk.folder / "b.csv", levels={"brand": list("CBA")})


def plan_arguments(call):
    """Try the arguments of `Design` on a plan, whose layout leaves some with nothing to say."""
    call.changes(formula="choice ~ price", plan=plan(1), coding="effects", mean={"price": 1})
    call.changes(levels={"brand": list("BCA")})
    call.refuses(task=3, alternative="eco", prohibited=[{"brand": "A", "eco": "no"}])
    call.refuses(keep="age", prefix="first", missing="drop_tasks")
    call.refuses(link="probit", form="whole", anchor="important", picks=3, spread=True)
    call.changes(none={"alternative": 3})
    call.given(plan=plan().assign(offered=plan().index % 9 > 0)).changes(available="offered")
    numbered = call.given(formula="choice ~ I(brand) + price", values={"brand": [1, 2, 3]})
    numbered.changes(values={"brand": [1, 2, 5]})
    dummies = plan().assign(is_b=plan().brand == "B", is_c=plan().brand == "C")
    grouped = call.given(plan=dummies.drop(columns="brand"), attributes=GROUPED)
    grouped.changes(attributes={"brand": ["is_b"]})
    by_age = call.given(formula="choice ~ price + price:age", respondent_data=PEOPLE)
    by_age.changes(respondent_data=PEOPLE.assign(age=PEOPLE.age**2))
    by_age.changes(covariates="w", respondent="other_id")
    return by_age


def family_arguments(call):
    """Try the families, and the parameters of their own."""
    call.changes(family="rank").refuses(sigma=2, shape=2, nest_scale=0.5, cutpoints=[0], ranks=1)
    call.given(family="rank").changes(ranks=1)
    call.given(family="binary").changes(link="probit")
    call.given(family="allocation", picks=2).changes(picks=3)
    call.given(family="normal", sigma=1).changes(sigma=2)
    call.given(family="negative_binomial", shape=1).changes(shape=5)
    call.given(family="ordinal", cutpoints=[-1, 0]).changes(cutpoints=[-2, 0])
    nested = call.given(alternative="alternative", nests=[[1, 2]], nest_scale=0.9)
    nested.changes(nest_scale=0.7, nests=[[2, 3]])


def population_arguments(call):
    call.refuses(sd=1, corr={("eco[yes]", "price"): 0.9}, gamma={"age": MEAN})
    random = call.given(formula=RANDOM, sd=1).changes(sd=2, corr={("eco[yes]", "price"): 0.9})
    random.given(respondent_data=PEOPLE, covariates="age").changes(gamma={"age": MEAN})
    return random


@cases("design_report", forwards=DESIGN)
def design_report(walk):
    call = walk.given(plan=plan(), formula=FORMULA, mean=MEAN).changes(respondents=50)
    call.refuses(family="rank", nests=[[1, 2]], weights="w")
    plan_arguments(call)


@cases("simulate_choices", forwards=DESIGN)
def simulate_choices(walk):
    def with_arguments(**arguments):
        data = pc.simulate_choices(**arguments)
        return data, repr(data.attrs["arguments"])

    call = walk.given(formula=FORMULA, plan=plan(), respondents=40, mean=MEAN, random_seed=0)
    call.changes(respondents=20, random_seed=1)
    family_arguments(call)
    population_arguments(call)
    # What only matters to the fit is handed on to it.
    walk.function = with_arguments
    plan_arguments(call.given()).changes(weights="w")


def shows_progress(walk):
    """Return a function that tells whether a call draws a progress bar in a terminal."""

    def observe(run):
        with walk.monkeypatch.context() as patch:
            patch.setenv("TTY_COMPATIBLE", "1")
            patch.setenv("TTY_INTERACTIVE", "1")
            with contextlib.redirect_stderr(io.StringIO()) as output:
                run()
        return "Fitting" in output.getvalue()

    return observe


def options_of_first_fit(walk):
    """Return a function that tells what a call asks of `fit`, which has cases of its own."""

    def stop(formula, data, **options):
        raise InterruptedError(list(data), repr(options))

    def observe(run):
        with walk.monkeypatch.context() as patch:
            patch.setattr(repeats, "fit", stop)
            with pytest.raises(InterruptedError) as stopped:
                run()
        return stopped.value.args

    return observe


def repeated_fits(walk, call):
    """Try the arguments that go to each fit, and those that say where and how the fits run."""
    refused = {"constraints", "wtp"} if walk.name == "power" else set()
    passed_on = SAMPLE_VALUES | {k: v for k, v in MODEL_VALUES.items() if k not in refused}
    call.reaches(options_of_first_fit(walk), **passed_on)
    call.refuses(**{name: MODEL_VALUES[name] for name in refused})
    call.refuses(idata_kwargs={"log_likelihood": True}, var_names=["beta"], model="mine")
    call.reaches(shows_progress(walk), progressbar=False)

    started = []

    def threads_started(run):
        run()
        return len(started)

    with ThreadPoolExecutor(1, initializer=started.append, initargs=[True]) as pool:
        call.reaches(threads_started, executor=pool)


def quick_fit(formula, data, progressbar, **options):
    """Stand in for `fit` with a pooled maximum-likelihood fit, which takes no time."""
    pooled = formula.replace("(", "").replace(" | id)", "") if "|" in formula else formula
    for_design = {name: options[name] for name in options.keys() & DESIGN - {"covariates"}}
    return pc.mle(pooled, data, draws=8, **{"respondent": "id"} | for_design)


@cases("power", forwards=FIT | keywords(pc.simulate_choices))
def power(walk):
    walk.monkeypatch.setattr("pymc_conjoint.experiments.information._ROWS", 300)
    walk.monkeypatch.setattr(repeats, "fit", quick_fit)
    call = walk.given(formula=FORMULA, plan=plan(), respondents=40, mean=MEAN)
    call.changes(respondents=20, alpha=0.2).refuses(repeats=3, draws=10, weights="w")
    call.refuses(executor=ThreadPoolExecutor(1))
    plan_arguments(call)
    family_arguments(call)
    call.refuses(sd=1, corr={("eco[yes]", "price"): 0.9}, gamma={"age": MEAN})
    random = call.given(formula=RANDOM, sd=1, repeats=2)
    random.changes(sd=2, corr={("eco[yes]", "price"): 0.9}, repeats=3, random_seed=1)
    repeated_fits(walk, random)


@cases("cross_validate", forwards=FIT)
def cross_validate(walk):
    walk.monkeypatch.setattr(repeats, "fit", quick_fit)
    call = walk.given(formula=studies.POOLED, data=studies.table(), folds=2, **studies.KEYS)
    call.changes(formula="choice ~ price", data=studies.table(seed=1), weights="w")
    call.changes(folds=3, leave_out="respondents", random_seed=1).refuses(keep="region", prefix="a")
    repeated_fits(walk, call)

    data = studies.table().assign(offered=1, person=lambda data: data.id, turn=lambda d: d.task)
    data = data.assign(is_b=data.brand == "B", important=1 * (data.score > 0))
    observe = options_of_first_fit(walk)
    call = call.given(data=data)
    call.reaches(observe, task="turn", respondent="person", alternative="option", family="binary")
    call.reaches(observe, available="offered", covariates="group", coding="effects", none=False)
    call.reaches(observe, levels={"brand": list("BCA")}, values={"brand": [1, 2, 3]})
    call.reaches(observe, missing="drop_tasks", prohibited=studies.NEVER_SHOWN)
    call.reaches(observe, respondent_data=pd.DataFrame({"id": range(48), "age": 30}))
    call.given(alternative="option").reaches(observe, nests=[[0, 1]])
    call.given(family="binary").reaches(observe, link="probit")
    call.given(family="allocation", picks=2).reaches(observe, picks=3)
    best_worst = call.given(formula="best_worst ~ price", family="best_worst")
    best_worst.reaches(observe, form="whole", anchor="important")
    dummies = call.given(formula="choice ~ is_b + price")
    dummies.reaches(observe, attributes={"maker": ["is_b"]}).refuses(spread=True)
