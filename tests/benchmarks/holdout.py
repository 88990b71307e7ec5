"""The log score of held-out tasks, by default and under a pooled logit.

    python -m tests.benchmarks.holdout [--splits N] [STUDY ...]

The first split holds out each person's last task, the second their last but one, and so on.
It uses only public names, so running it on an earlier release compares the defaults.
Needs ../shared/data.
"""

import argparse
import re
import warnings

import pandas as pd

import pymc_conjoint as pc
from tests import studies

STUDIES = ["minivans", "camera", "cruise", "candidate", "chocolate", "issues_maxdiff"]
OPTIONS = {"random_seed": 1, "progressbar": False, "chains": 2, "compute_convergence_checks": False}


def split(study, from_end):
    """Return a study without one task of each person, and the rows of those."""
    data = study["data"]
    person = data[pc.Design(**study).respondent]
    task = pd.Series(data.index // 2) if study["task"] == 2 else data[study["task"]]
    is_held = task.groupby(person).rank(method="dense", ascending=False) == 1 + from_end
    return study | {"data": data[~is_held]}, data[is_held]


def pooled(study):
    response, terms, respondent = re.fullmatch(
        r"(.*) ~ \((.*) \| (.*)\)", study["formula"]
    ).groups()
    return pc.mle(**study | {"formula": f"{response} ~ {terms}", "respondent": respondent})


def log_score(idata, held):
    score = pc.validate(idata, held).xs("log_score", level="metric").iloc[0]
    return score[["estimate", "std_error"]]


def scores(study, from_end):
    rest, held = split(study, from_end)
    fits = {"default": pc.fit(**rest, draws=2000, **OPTIONS), "pooled": pooled(rest)}
    return pd.concat({label: log_score(idata, held) for label, idata in fits.items()})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", default=[*STUDIES, "immigration"])
    parser.add_argument("--splits", type=int, default=1)
    given = parser.parse_args()
    warnings.filterwarnings("ignore", category=UserWarning)
    for name in given.studies:
        study = getattr(studies, name)()
        table = pd.DataFrame([scores(study, from_end) for from_end in range(given.splits)])
        table.loc["mean"] = table.mean()
        print(f"\n{name}\n{table.round(4).to_string()}", flush=True)
