"""The time that the political scientist's functions take, and `mle` beside xlogit.

    python -m tests.benchmarks.workflow

Needs the studies in ../shared/data. Run nothing else meanwhile.
"""

import timeit

import numpy as np
import pandas as pd
from xlogit import MultinomialLogit

import pymc_conjoint as pc
from tests import studies


def seconds(work):
    """The median of five calls, after one that may compile or import."""
    work()
    return np.median(timeit.repeat(work, number=1, repeat=5))


def candidate():
    study = studies.candidate()
    idata = pc.fit(
        **study, draws=2000, progressbar=False, chains=2, compute_convergence_checks=False
    )
    formula = f"selected ~ {' + '.join(study['levels'])}"
    table = study | {"formula": formula, "respondent": "resID"}
    jobs = {
        "40 marginal means and 32 AMCEs, 4,000 draws": lambda: (
            pc.marginal_means(idata),
            pc.amce(idata),
        ),
        "the same by least squares": lambda: (pc.marginal_means_ols(**table), pc.amce_ols(**table)),
        "AMCEs for a target distribution": lambda: pc.amce(
            idata, profiles={"atmale": {"Male": 4, "Female": 1}}
        ),
        "32 preference shares": lambda: pc.preference_share(idata),
        "predict, known respondents": lambda: pc.predict(idata, study["data"]),
        "predict, new respondents": lambda: pc.predict(idata, study["data"], new=True),
        "design checks": lambda: pc.check_design(**table),
        "mle": lambda: pc.mle(**table),
    }
    for name, work in jobs.items():
        print(f"candidate, {name}: {seconds(work):.2f} s", flush=True)


def million_rows(columns, tasks=250_000, options=4):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(tasks * options, columns))
    x[:, ::2] = x[:, ::2] > 0
    utility = (x @ rng.normal(0, 0.5, columns)).reshape(tasks, options) + rng.gumbel(
        size=(tasks, options)
    )
    names = [f"x{k}" for k in range(columns)]
    task, option = np.divmod(np.arange(len(x)), options)
    data = pd.DataFrame(x, columns=names).assign(
        task=task, option=option, choice=1 * (utility.argmax(axis=1)[task] == option)
    )

    def ours():
        return pc.mle(f"choice ~ {' + '.join(names)}", data, task="task", alternative="option")

    def theirs():
        model = MultinomialLogit()
        model.fit(data[names], data.choice, names, data.option, data.task, verbose=0)
        return model

    gap = np.abs(ours()["mle"]["estimate"].values - theirs().coeff_).max()
    mine, peer = seconds(ours), seconds(theirs)
    print(
        f"a million rows, {columns} columns: mle {mine:.2f} s, xlogit {peer:.2f} s, "
        f"{peer / mine:.1f} times as fast; estimates differ by {gap:.0e}",
        flush=True,
    )


if __name__ == "__main__":
    candidate()
    for width in (5, 10, 20):
        million_rows(width)
