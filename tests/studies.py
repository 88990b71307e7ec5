"""The public studies in ../shared/data, each as the arguments of `pc.fit`."""

from pathlib import Path

import numpy as np
import pandas as pd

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


def cruise():
    people = read("cruise.csv")
    answers = pd.DataFrame(
        {
            "person": np.repeat(np.arange(len(people)), 15),
            "Task": people[[f"task{n}" for n in range(1, 16)]].to_numpy().ravel(),
            "answer": people[[f"choice{n}" for n in range(1, 16)]].to_numpy().ravel(),
        }
    )
    data = answers.merge(read("cruise_design.csv"), on="Task")
    levels = listed_levels("cruise_design.csv")
    return {
        "formula": f"choice ~ ({' + '.join(levels)} | person)",
        "data": data.assign(choice=data.answer == data.Alternative),
        "task": "Task",
        "levels": {name: dict(enumerate(labels, 1)) for name, labels in levels.items()},
    }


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
