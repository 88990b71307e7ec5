"""The public studies in ../shared/data, each as the arguments of `pc.fit`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm

import pymc_conjoint as pc

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"

CAMERA_BRANDS = ["canon", "sony", "nikon", "panasonic"]
CAMERA_TERMS = [*CAMERA_BRANDS, "pixels", "zoom", "video", "swivel", "wifi", "price"]


def read(name, **kwargs):
    return pd.read_csv(DATA / "studies" / name, keep_default_na=False, na_values=[""], **kwargs)


def listed_levels(name):
    table = pd.read_csv(DATA / "levels.csv", keep_default_na=False).query("file == @name")
    return {
        column: list(rows.sort_values("order").level) for column, rows in table.groupby("column")
    }


def minivans():
    return {
        "formula": "choice ~ (C(seat) + cargo + eng + C(price) | resp.id)",
        "data": read("minivans.csv"),
        "task": "ques",
        "covariates": "carpool",
        "levels": {"eng": ["gas", "hyb", "elec"]},
    }


def camera():
    return {
        "formula": f"choice ~ ({' + '.join(CAMERA_TERMS)} | resp)",
        "data": read("camera.csv"),
        "task": "task",
        "alternative": "alt",
        "none": {"alt": 5},
        "attributes": {"brand": CAMERA_BRANDS},
    }


def _numbered(people, stem, tasks):
    return people[[f"{stem}{number}" for number in range(1, tasks + 1)]].to_numpy().ravel()


def _joined(name, tasks, **extra):
    """Join a table with one row a person to its design, with every attribute random."""
    people = read(f"{name}.csv")
    stems = {"Task": "task", "answer": "choice"} | extra
    answers = pd.DataFrame({key: _numbered(people, stem, tasks) for key, stem in stems.items()})
    data = answers.assign(person=answers.index // tasks).merge(
        read(f"{name}_design.csv"), on="Task"
    )
    levels = listed_levels(f"{name}_design.csv")
    return {
        "formula": f"choice ~ ({' + '.join(f'`{name}`' for name in levels)} | person)",
        "data": data.assign(choice=data.answer == data.Alternative),
        "task": "Task",
        "levels": {name: dict(enumerate(labels, 1)) for name, labels in levels.items()},
    }


def cruise():
    return _joined("cruise", 15)


def chocolate():
    options = {"family": "dual_response", "none": {"buy": "No"}}
    return _joined("chocolate", 6, buy="dual.response.none") | options


def candidate():
    levels = listed_levels("candidate.csv")
    return {
        "formula": f"selected ~ ({' + '.join(levels)} | resID)",
        "data": read("candidate.csv"),
        "task": 2,
        "levels": levels,
    }


def immigration():
    levels = listed_levels("immigration.csv")
    return {
        "formula": f"ChosenImmigrant ~ ({' + '.join(levels)} | CaseID)",
        "data": read("immigration.csv"),
        "task": "contest_no",
        "levels": levels,
    }


def simulated(people=1000, tasks=12, options=4, seed=0):
    """Twenty correlated slopes, on five attributes of five levels."""
    rng, names = np.random.default_rng(seed), list("abcde")
    person, task, option = np.indices((people, tasks, options), dtype="i4").reshape(3, -1)
    root = np.linalg.cholesky(0.7 * np.eye(20) + 0.3) * rng.uniform(0.5, 1.5, (20, 1))
    slopes = rng.normal(0, 0.7, 20) + rng.normal(size=(people, 20)) @ root.T
    worths = np.pad(slopes.reshape(people, 5, 4), ((0, 0), (0, 0), (1, 0)))
    levels = {name: rng.integers(5, size=len(person), dtype="i1") for name in names}
    utility = sum(worths[person, index, levels[name]] for index, name in enumerate(names))
    best = (utility + rng.gumbel(size=len(person))).reshape(-1, options).argmax(axis=1)
    data = pd.DataFrame(
        {"id": person, "task": task, "choice": best.repeat(options) == option} | levels
    )
    return {
        "formula": "choice ~ (C(a) + C(b) + C(c) + C(d) + C(e) | id)",
        "data": data,
        "task": "task",
    }


def issues_maxdiff():
    formula = "value ~ (issue | id)"
    return {
        "formula": formula,
        "data": read("issues_maxdiff.csv"),
        "task": "block",
        "family": "best_worst",
    }


EDUCATION = [
    *("Elementary School", "Middle School", "Some High School", "High School Graduate"),
    *("Some College", "Bachelor's Degree", "Master's Degree", "Graduate Degree"),
]


def trolley(terms="action + intention + contact + mo(edu)"):
    """The published priors: a step of education gets a seventh of a slope's."""
    slope, step = pm.Normal.dist(0, 0.5), pm.Normal.dist(0, 0.143)
    study = {
        "formula": f"response ~ {terms}",
        "data": read("trolley.csv", sep=";"),
        "family": "ordinal",
    }
    study["levels"] = {"edu": EDUCATION}
    means = {coef: step if "mo(" in coef else slope for coef in pc.Design(**study).coefs}
    priors = {"cutpoints": pm.Normal.dist(0, 1.5)} | ({"mean": means} if means else {})
    return study | {"priors": priors}
