"""How often the default 90% intervals hold a truth that does not come from our prior.

    python -m tests.benchmarks.fixed_truth [--studies N] [--draws N] [--scales S ...] [DESIGN ...]

Every level of every attribute has a mean part-worth, and a spread between people, of about the
true scale. The answers are simulated here in NumPy, with no code from the package.
"""

import argparse
import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import softmax

import pymc_conjoint as pc


@dataclass(frozen=True)
class Plan:
    people: int
    tasks: int
    options: int
    levels: tuple[int, ...]
    family: str = "choice"


PLANS = {
    "choices": Plan(300, 12, 4, (4, 3, 3, 2, 5)),
    "pairs": Plan(600, 5, 2, (7, 2, 10, 3, 11, 4, 4, 5, 4)),
    "maxdiff": Plan(300, 15, 4, (60,), "best_worst"),
    "ratings": Plan(400, 4, 1, (4, 3, 3, 2, 5), "normal"),
    "ordinal": Plan(400, 4, 1, (4, 3, 3, 2, 5), "ordinal"),
}
SCALES = (0.25, 1.0, 3.0)
MARKETS, PRODUCTS, POPULATION = 4, 4, 40_000


class Truth:
    """The part-worths of all levels, one attribute after another, in a population."""

    def __init__(self, plan, scale, rng):
        self.plan = plan
        self.scale = scale
        self.first = np.cumsum([0, *plan.levels[:-1]])
        self.mean = scale * rng.normal(size=sum(plan.levels))
        self.sd = scale * rng.uniform(0.7, 1.3, sum(plan.levels))

    def people(self, count, rng):
        return self.mean + self.sd * rng.normal(size=(count, len(self.mean)))

    def contrasts(self):
        """Return the mean and the scale of each level's slope against its attribute's first."""
        reference = np.repeat(self.first, self.plan.levels)
        kept = reference != np.arange(len(reference))
        return (self.mean - self.mean[reference])[kept], np.hypot(self.sd, self.sd[reference])[kept]

    def shares(self, products, rng):
        utility = self.people(POPULATION, rng)[:, self.first + products].sum(axis=-1)
        return softmax(utility, axis=1).mean(axis=0)


def labelled(levels):
    """Turn level positions, with attributes along the last axis, into a table."""
    flat = levels.reshape(-1, levels.shape[-1])
    return pd.DataFrame({f"a{i}": [f"l{j:02}" for j in own] for i, own in enumerate(flat.T)})


def simulate(truth, rng):
    plan = truth.plan
    shape = (plan.people, plan.tasks, plan.options)
    if plan.family == "best_worst":
        shown = np.array([rng.permutation(plan.levels[0]) for _ in range(plan.people)])
        shown = shown.reshape(*shape, 1)
    else:
        shown = rng.integers(plan.levels, size=(*shape, len(plan.levels)))
    person, task, _ = np.indices(shape)
    utility = truth.people(plan.people, rng)[person[..., None], truth.first + shown].sum(axis=-1)
    answer = answers(plan.family, utility, rng)
    return labelled(shown).assign(id=person.ravel(), task=task.ravel(), y=answer.ravel())


def answers(family, utility, rng):
    if family == "normal":
        return utility + rng.normal(size=utility.shape)
    if family == "ordinal":
        latent = utility + rng.logistic(size=utility.shape)
        return 1 + np.digitize(latent, np.quantile(latent, np.arange(1, 7) / 7))
    noisy = utility + rng.gumbel(size=utility.shape)
    is_best = noisy == noisy.max(axis=-1, keepdims=True)
    if family == "choice":
        return 1 * is_best
    dislike = np.where(is_best, -np.inf, rng.gumbel(size=utility.shape) - utility)
    return 1 * is_best - (dislike == dislike.max(axis=-1, keepdims=True))


def covered(draws, truth):
    low, high = draws.quantile([0.05, 0.95], ("chain", "draw")).values
    return np.mean((low <= truth) & (truth <= high))


def score(plan, scale, seed, draws):
    """Fit one study with the default priors, and set it against its truth."""
    rng = np.random.default_rng([seed, plan.people, plan.tasks])
    truth = Truth(plan, scale, rng)
    names = [f"a{i}" for i in range(len(plan.levels))]
    idata = pc.fit(
        f"y ~ ({' + '.join(names)} | id)",
        simulate(truth, rng),
        task="task",
        family=plan.family,
        draws=draws,
        tune=max(200, draws // 4),
        chains=2,
        random_seed=seed,
        progressbar=False,
    )
    mean = idata.posterior["beta_mean"].drop_sel(coef="Intercept", errors="ignore")
    sd = idata.posterior["beta_sd"].drop_sel(slope="Intercept", errors="ignore")
    true_mean, true_sd = truth.contrasts()
    found = {
        "means": covered(mean, true_mean),
        "scales": covered(sd, true_sd),
        "mean_ratio": mean.mean(("chain", "draw")).values @ true_mean / (true_mean @ true_mean),
        "scale_ratio": float(sd.mean()) / true_sd.mean(),
        "ess": idata.posterior.attrs["min_ess"],
    }
    if plan.options > 1:
        markets = rng.integers(plan.levels, size=(MARKETS, PRODUCTS, len(plan.levels)))
        hits = [covered(pc.shares(idata, labelled(m)), truth.shares(m, rng)) for m in markets]
        found["shares"] = np.mean(hits)
    return found


def cell(plan, scale, studies, draws):
    with warnings.catch_warnings(action="ignore", category=pc.ConvergenceWarning):
        return pd.DataFrame([score(plan, scale, seed, draws) for seed in range(studies)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("designs", nargs="*", default=list(PLANS))
    parser.add_argument("--studies", type=int, default=10)
    parser.add_argument("--draws", type=int, default=2000)
    parser.add_argument("--scales", type=float, nargs="+", default=SCALES)
    given = parser.parse_args()
    for name in given.designs:
        for scale in given.scales:
            found = cell(PLANS[name], scale, given.studies, given.draws)
            figures = ", ".join(f"{key} {value:.2f}" for key, value in found.mean().items())
            low, high = found.mean_ratio.agg(["min", "max"])
            print(f"{name} at {scale}: {figures}; mean ratios {low:.2f} to {high:.2f}", flush=True)
