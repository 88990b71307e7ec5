"""The log score of each person's last task, held out, by default and under a pooled logit.

    python -m tests.benchmarks.holdout [STUDY ...]

It uses only public names, so running it on an earlier release compares the defaults.
Needs ../shared/data.
"""

import re
import sys
import warnings

import pandas as pd

import pymc_conjoint as pc
from tests import studies

STUDIES = ["minivans", "camera", "cruise", "candidate", "chocolate", "issues_maxdiff"]
OPTIONS = {"random_seed": 1, "progressbar": False, "chains": 2, "compute_convergence_checks": False}


def split(study):
    """Return a study without each person's last task, and the rows of those."""
    data = study["data"]
    person = data[pc.Design(**study).respondent]
    task = pd.Series(data.index // 2) if study["task"] == 2 else data[study["task"]]
    is_last = task.groupby(person).transform("last") == task
    return study | {"data": data[~is_last]}, data[is_last]


def pooled(study):
    response, terms, respondent = re.fullmatch(
        r"(.*) ~ \((.*) \| (.*)\)", study["formula"]
    ).groups()
    return pc.mle(**study | {"formula": f"{response} ~ {terms}", "respondent": respondent})


def log_score(idata, held):
    score = pc.validate(idata, held).xs("log_score", level="metric").iloc[0]
    return f"{score.estimate:.4f} ± {score.std_error:.4f}"


if __name__ == "__main__":
    warnings.filterwarnings("ignore", category=UserWarning)
    for name in sys.argv[1:] or [*STUDIES, "immigration"]:
        rest, held = split(getattr(studies, name)())
        default = log_score(pc.fit(**rest, draws=2000, **OPTIONS), held)
        print(f"{name}: default {default}, pooled {log_score(pooled(rest), held)}", flush=True)
