"""How often 95% intervals cover the true AMCEs, and the true differences between subgroups.

    python -m tests.benchmarks.coverage [STUDIES]

Each study has 250 people in two subgroups, who answer 8 paired tasks with correlated slopes.
"""

import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
from scipy.special import expit

import pymc_conjoint as pc

LEVELS = {"a": 3, "b": 3, "c": 2}
LABELS = ["a[1]", "a[2]", "b[1]", "b[2]", "c[1]"]
MEAN, SHIFT = np.array([0.5, 1.0, -0.4, 0.1, 0.3]), np.array([0.3, 0.6, 0.0, -0.4, 0.0])
ROOT = np.diag([0.6, 0.9, 0.7, 0.7, 0.8]) @ np.linalg.cholesky(0.75 * np.eye(5) + 0.25)
PEOPLE, TASKS, SECOND_GROUP = 250, 8, 0.4


def slopes(group, rng):
    return MEAN + np.outer(group, SHIFT) + rng.standard_normal((len(group), 5)) @ ROOT.T


def profiles(size, rng):
    levels = {name: rng.integers(0, count, size) for name, count in LEVELS.items()}
    return levels, np.column_stack([levels[label[0]] == int(label[2]) for label in LABELS])


def true_amces(group, size=2_000_000):
    """Average the definition over two million people and pairs."""
    rng = np.random.default_rng(group)
    beta, own, rival = slopes(np.full(size, group), rng), *(profiles(size, rng)[1] for _ in "ab")
    effects = []
    for index, label in enumerate(LABELS):
        others = [other[0] != label[0] for other in LABELS]
        lead = ((1.0 * own * others - rival) * beta).sum(axis=1)
        effects.append((expit(lead + beta[:, index]) - expit(lead)).mean())
    return np.array(effects)


def intervals(seed):
    rng = np.random.default_rng(seed)
    group, person = 1 * (rng.random(PEOPLE) < SECOND_GROUP), np.repeat(range(PEOPLE), 2 * TASKS)
    levels, x = profiles(len(person), rng)
    utility = (x * slopes(group, rng)[person]).sum(axis=1) + rng.gumbel(size=len(person))
    chosen = utility > utility[np.arange(len(person)) ^ 1]
    data = pd.DataFrame(levels).astype(str).assign(id=person, group=group[person], chosen=chosen)

    formula, found = "chosen ~ a + b + c", {}
    tables = {
        "AMCE": pc.amce_ols(formula, data, respondent="id"),
        "difference": pc.amce_ols(formula, data, respondent="id", by="group", versus=0).loc[1],
    }
    for name, table in tables.items():
        found["least squares", name] = table.loc[LABELS, ["lower", "upper"]].to_numpy()
    layout = {"task": 2, "respondent": "id", "covariates": "group"}
    brief = {"chains": 1, "draws": 800, "tune": 100, "progressbar": False, "random_seed": seed}
    fits = {
        "maximum likelihood": pc.mle(formula, data, draws=800, random_seed=seed, **layout),
        "hierarchical": pc.fit(
            "chosen ~ (a + b + c | id)", data, compute_convergence_checks=False, **layout, **brief
        ),
    }
    for method, fit in fits.items():
        difference = pc.contrast(pc.amce(fit, by="group"), group=(1, 0))
        for name, draws in {"AMCE": pc.amce(fit), "difference": difference}.items():
            bounds = draws.sel(level=LABELS).quantile([0.025, 0.975], ("chain", "draw"))
            found[method, name] = bounds.values.T
    return found


def main(studies=1000):
    first, second = true_amces(0), true_amces(1)
    truth = {"AMCE": first + SECOND_GROUP * (second - first), "difference": second - first}
    with ProcessPoolExecutor(2) as pool:
        results = list(pool.map(intervals, range(studies), chunksize=10))
    rows = {}
    for key in sorted(results[0]):
        low, high = np.array([result[key] for result in results]).transpose(2, 0, 1)
        rows[key] = ((low <= truth[key[1]]) & (truth[key[1]] <= high)).mean(axis=0)
    table = 100 * pd.DataFrame(rows, index=LABELS).T
    print(f"Coverage in percent, over {studies} studies")
    print(table.assign(all=table.mean(axis=1)).round(1).to_string())


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
