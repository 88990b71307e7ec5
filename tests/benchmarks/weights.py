"""Bias and coverage of weighted shares, and of differences between subgroups, at a fixed truth.

python -m tests.benchmarks.weights [STUDIES] [ROUTE ...]

The people and their answers are simulated here, with none of the package's code. The routes are
those of `ROUTES`; by default, all.
"""

import sys
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import softmax

import pymc_conjoint as pc

PEOPLE = 400
TASKS = 6
OPTIONS = 3
#: The slopes are those of brand B, brand C, eco and price.
MEAN = np.array([0.0, -0.5, 1.0, -0.12])
SD = np.array([0.7, 0.7, 0.6, 0.04])
#: What one unit of the trait behind the weights adds to the slopes.
TRAIT_EFFECT = np.array([1.0, 0.0, 0.0, 0.02])
MARKET = {
    "cheap": {"brand": "A", "eco": "no", "price": 10},
    "green": {"brand": "B", "eco": "yes", "price": 20},
}
MARKET_X = np.array([[0, 0, 0, 10], [1, 0, 1, 20]])
FORMULA = "choice ~ (brand + eco + price | id)"

GROUP_TRAITS = np.array([-1.0, 1.0, -0.5, 1.5])
GROUPS_IN_POPULATION = np.array([0.25, 0.25, 0.25, 0.25])
GROUPS_IN_SAMPLE = np.array([0.45, 0.27, 0.18, 0.10])
#: The continuous trait is standard normal in the population, and has this mean in the sample.
SAMPLE_MEAN = -0.6
SOURCES = ("groups", "continuous")


class Truth(NamedTuple):
    """The green product's share in the population, and its gap between high and low traits."""

    share: float
    gap: float


def draw_people(source, count, rng, in_sample):
    """Return people's traits, and their density in the population over that in the sample."""
    if source == "groups":
        chances = GROUPS_IN_SAMPLE if in_sample else GROUPS_IN_POPULATION
        group = rng.choice(len(chances), count, p=chances)
        return GROUP_TRAITS[group], (GROUPS_IN_POPULATION / GROUPS_IN_SAMPLE)[group]
    trait = rng.normal(SAMPLE_MEAN * in_sample, 1, count)
    return trait, np.exp(-SAMPLE_MEAN * trait)


def draw_slopes(trait, rng):
    return MEAN + trait[:, None] * TRAIT_EFFECT + SD * rng.normal(size=(len(trait), len(MEAN)))


def truth(source):
    rng = np.random.default_rng(0)
    trait = draw_people(source, 1_000_000, rng, in_sample=False)[0]
    share = softmax(draw_slopes(trait, rng) @ MARKET_X.T, axis=1)[:, 1]
    return Truth(share.mean(), share[trait > 0].mean() - share[trait <= 0].mean())


def simulate(source, seed, people=PEOPLE):
    """Return a study with the weights ``w``, the real groups ``high``, and the groups ``coin``."""
    rng = np.random.default_rng([SOURCES.index(source), seed])
    trait, weight = draw_people(source, people, rng, in_sample=True)
    person, task, _ = np.indices((people, TASKS, OPTIONS)).reshape(3, -1)
    brand = rng.choice(list("ABC"), len(person))
    eco = rng.choice(["no", "yes"], len(person))
    price = rng.choice([10, 15, 20, 25], len(person))
    x = np.column_stack([brand == "B", brand == "C", eco == "yes", price])
    utility = (x * draw_slopes(trait, rng)[person]).sum(axis=1) + rng.gumbel(size=len(person))
    is_best = utility == utility.reshape(-1, OPTIONS).max(axis=1).repeat(OPTIONS)
    columns = {
        "id": person,
        "task": task,
        "brand": brand,
        "eco": eco,
        "price": price,
        "choice": is_best,
        "w": weight[person],
        "high": np.where(trait > 0, "yes", "no")[person],
        "coin": rng.choice(["yes", "no"], people)[person],
    }
    return pd.DataFrame(columns)


def fit(data, seed, formula=FORMULA, **options):
    sampling = {"draws": 300, "chains": 2, "cores": 1, "compute_convergence_checks": False}
    return pc.fit(
        formula, data, task="task", random_seed=seed, progressbar=False, **sampling, **options
    )


def share(idata, **options):
    return pc.shares(idata, MARKET, **options).sel(product="green")


def gap(idata, by, **options):
    return pc.contrast(share(idata, by=by, **options), {by: ("yes", "no")})


def weights_in_the_fit(data, seed, true):
    idata = fit(data, seed, weights="w")
    yield "share", share(idata), true.share
    yield "sample's real gap", gap(idata, "high", respondents="sample"), true.gap
    yield "sample's coin-flip gap", gap(idata, "coin", respondents="sample"), 0.0


def weights_afterwards(data, seed, true):
    idata = fit(data, seed)
    options = {"weights": "w", "respondents": "sample"}
    yield "share", share(idata, weights="w"), true.share
    yield "sample's real gap", gap(idata, "high", **options), true.gap
    yield "sample's coin-flip gap", gap(idata, "coin", **options), 0.0


def with_covariates(data, seed, true):
    idata = fit(data, seed, weights="w", covariates=["high", "coin"])
    yield "share", share(idata), true.share
    yield "real gap", gap(idata, "high"), true.gap
    yield "coin-flip gap", gap(idata, "coin"), 0.0


def with_fixed_coefficients(data, seed, true):
    idata = fit(data, seed, "choice ~ price + (brand + eco | id)", weights="w")
    yield "share", share(idata), true.share


ROUTES = {
    "fit": weights_in_the_fit,
    "estimand": weights_afterwards,
    "covariates": with_covariates,
    "fixed": with_fixed_coefficients,
}


def measure(source, route, studies):
    """Return, for each quantity, the bias of its posterior mean and its 90% intervals' coverage."""
    true = truth(source)
    rows = []
    for seed in range(studies):
        for quantity, draws, value in ROUTES[route](simulate(source, seed), seed, true):
            low, high = np.quantile(draws, [0.05, 0.95])
            error = float(draws.mean()) - value
            rows.append((quantity, value, error, low <= value <= high, high - low))
    table = pd.DataFrame(rows, columns=["quantity", "truth", "error", "covered", "width"])
    return table.groupby("quantity", sort=False).agg(
        truth=("truth", "first"),
        bias=("error", "mean"),
        bias_error=("error", "sem"),
        coverage=("covered", "mean"),
        width=("width", "mean"),
    )


def main(studies, routes):
    cells = {(s, route): measure(s, route, studies) for s in SOURCES for route in routes}
    print(f"{studies} studies of {PEOPLE} people, with {TASKS} tasks of {OPTIONS} options")
    print(pd.concat(cells, names=["weights from", "route"]).round(3).to_string())


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 200, sys.argv[2:] or list(ROUTES))
