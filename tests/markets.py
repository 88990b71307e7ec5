"""Small studies with known utilities, simulated without the package."""

import numpy as np
import pandas as pd

import pymc_conjoint as pc


def profiles(people=200, tasks=8, options=3, seed=0, **attributes):
    """Return profiles whose attributes are drawn independently."""
    rng = np.random.default_rng(seed)
    sizes = map(range, (people, tasks, options))
    table = pd.MultiIndex.from_product(sizes, names=["id", "task", "option"]).to_frame(index=False)
    return table.assign(**{name: rng.choice(own, len(table)) for name, own in attributes.items()})


def answered(table, utility):
    """Add logit choices."""
    total = pd.Series(utility + np.random.default_rng(99).gumbel(size=len(table)), table.index)
    return table.assign(
        choice=1 * (total == total.groupby([table.id, table.task]).transform("max"))
    )


def pooled_fit(terms, table, **options):
    """Return a maximum-likelihood fit with few draws."""
    return pc.mle(f"choice ~ {terms}", table, task="task", respondent="id", draws=16, **options)


def slopes_of(fit, *coefs):
    """Return the draws of some coefficients of a pooled fit, each as a flat array."""
    return [fit.posterior["beta_mean"].sel(coef=coef).values.ravel() for coef in coefs]


def trips():
    """Return a labelled study in which a car has no wait, and only a train has a seat."""
    table = profiles(cost=[2, 4, 6], wait=[5, 10, 20], seat=["second", "first"])
    table["mode"] = np.array(["car", "bus", "train"])[table.option]
    table["wait"] = table.wait.where(table["mode"] != "car", 0)
    table["seat"] = table.seat.where(table["mode"] == "train", "not shown")
    utility = 0.8 * (table.seat == "first") - 0.2 * table.cost - 0.03 * table.wait
    return answered(table, utility + 0.3 * (table["mode"] == "car"))


def cruises(people=200):
    """Return a study whose prices depend on the length of the cruise."""
    table = profiles(people, days=[7, 10], line=list("ABC"), rate=[100, 125, 150, 175, 200])
    table["price"] = table.days * table.pop("rate")
    return answered(table, 0.2 * table.days + 0.4 * (table.line == "B") - 0.0005 * table.price)


def partial_profiles():
    """Return a study in which each task shows two of the attributes a, b and c."""
    table = profiles(tasks=9, a=list("pqr"), b=list("st"), c=list("uv"))
    for turn, name in enumerate("abc"):
        levels = [*sorted(set(table[name])), "not shown"]
        table[name] = pd.Categorical(table[name].mask(table.task % 3 == turn, "not shown"), levels)
    utility = 0.5 * (table.a == "q") + (table.a == "r") - 0.6 * (table.b == "t")
    return answered(table, utility - 0.3 * (table.c == "v"))
