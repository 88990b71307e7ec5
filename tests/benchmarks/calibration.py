"""Simulation-based calibration of the structured sampler, alone and in turn with NUTS.

Parameters and answers come from the PyMC model's prior; if the sampler targets that model's
posterior, the rank of each true value among its draws is uniform.

    python -m tests.benchmarks.calibration [--studies N] [CASE ...]
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import pymc as pm
from scipy import stats
from scipy.special import log_softmax

import pymc_conjoint as pc
from pymc_conjoint.design.recognition import find_likelihoods
from pymc_conjoint.inference.convergence import monitored_entries, scalar_entries
from pymc_conjoint.inference.gibbs.eligibility import read_targets
from pymc_conjoint.inference.gibbs.schemes import Alone
from pymc_conjoint.inference.gibbs.target import Target

TUNE, DRAWS, THIN = 60, 600, 10
TIGHT = {"mean": pm.Normal.dist(0, 1), "gamma": pm.Normal.dist(0, 1), "sd": pm.HalfNormal.dist(1)}
OTHER = {
    "mean": pm.StudentT.dist(4, mu=0.5, sigma=0.5),
    "gamma": pm.Laplace.dist(0, 0.5),
    "sd": pm.Exponential.dist(1),
    "eta": 0.8,
}


def composed(design):
    """A position effect, a scale that drifts, and a learned prior on the scales."""
    with pm.Model(coords=design.coords) as model:
        priors = TIGHT | {"sd": pm.HalfNormal.dist(pm.LogNormal("typical_sd", 0, 0.3))}
        beta = pc.hierarchy("beta", design, priors=priors)
        scale = pm.math.exp(pm.Normal("drift", 0, 0.1) * design.array("task"))
        utility = scale * design.utility(beta) + pm.Normal("place", 0, 0.5) * design.array("option")
        pc.likelihood("choice", design, beta, utility=utility)
    return model


@dataclass(frozen=True)
class Case:
    formula: str
    people: int
    build: Callable
    tasks: int = 6
    options: int = 3


def built(**options):
    return partial(pc.build_model, **options)


SMALL = "choice ~ price + (brand | id)"
WIDE = "choice ~ price + (brand + battery + folding | id)"
ORDERED = {"price": "negative", "battery": "increasing"}
GUESSING = {"random_answers": True, "priors": TIGHT | {"random_share": pm.Beta.dist(2, 4)}}
CASES = {
    "plain": Case("choice ~ price + (brand + folding | id)", 20, built()),
    "constrained": Case("choice ~ (battery + price | id)", 20, built(constraints=ORDERED)),
    "mixture": Case(SMALL, 20, built(components=2)),
    "sparse": Case(WIDE, 30, built(), tasks=3),
    "pairs": Case(WIDE, 30, built(), tasks=4, options=2),
    "independent": Case("choice ~ (brand + price || id)", 20, built()),
    "own priors": Case("choice ~ (brand + folding | id)", 20, built(priors=TIGHT)),
    "blocks": Case(
        "choice ~ price * commuter + (brand | id) + (folding | id)", 16, built(priors=OTHER)
    ),
    "few people": Case("choice ~ (brand + battery | id)", 4, built(priors=TIGHT | {"eta": 7})),
    "pooled": Case("choice ~ brand + price", 6, built()),
    "wtp": Case("choice ~ folding + (brand + price | id)", 20, built(wtp="price")),
    "separate": Case(SMALL, 30, built(components=2, covariance="separate", priors=TIGHT)),
    "process": Case(SMALL, 12, built(components="dp", covariance="separate", priors=TIGHT)),
    "classes": Case(SMALL, 20, built(classes=3)),
    "guessing": Case(SMALL, 20, built(**GUESSING)),
    "mixed step": Case(SMALL, 16, composed),
}


def quantities(model, design, values):
    """Return the scalars to rank, from arrays with leading axes (chain, draw)."""
    entries = monitored_entries(model, values)
    for name in values:
        if name.endswith("_scale"):
            entries |= scalar_entries(name, values[name])
    slopes = values["beta_mean"][:, :, None]
    if design.slopes:
        slopes = values["beta"][:, :, design.respondent_index]
        entries["first person's last slope"] = slopes[:, :, 0, -1]
    if "beta_weight" in values:
        member, weight = values["beta_member"], values["beta_weight"]
        entries["first person's segment's weight"] = np.take_along_axis(weight, member, -1)[..., 0]
        entries["size of that segment"] = (member == member[..., :1]).sum(-1)
    if "beta_membership" in values:
        effects = values["beta_membership"][..., 0, :]
        entries["effect on that segment"] = np.take_along_axis(effects, member, -1)[..., 0]
    if "beta_is_random" in values:
        entries["people who guess"] = values["beta_is_random"].sum(-1)
    logp = log_softmax((design.X * slopes[..., None, :]).sum(-1), axis=-1)
    # A sampler that ignored the data would pass on the parameters alone.
    entries["log-likelihood"] = logp[:, :, np.arange(len(design.X)), design.observed].sum(-1)
    return entries


def sampled_in_turn(case, design, seed):
    """Return the posterior of a model that has other variables than the hierarchy's."""
    options = {"tune": TUNE, "chains": 1, "progressbar": False, "compute_convergence_checks": False}
    idata = pc.sample(DRAWS, model=case.build(design), sampler="gibbs", random_seed=seed, **options)
    return {name: draws.values[:, ::THIN] for name, draws in idata.posterior.items()}


def sampled_alone(target, seed):
    scheme = Alone(target, 0.8)
    rng = np.random.default_rng(seed)
    chain = scheme.chain(rng, {}, TUNE)
    chain.warm_up(0, TUNE, TUNE)
    kept = scheme.draw(chain, DRAWS // THIN, THIN)
    return scheme.values({name: draws[None] for name, draws in kept.items()}, rng, map)


def simulate_and_fit(case, studies):
    """Return each quantity's name, its true values (study, quantity), and its draws behind them."""
    data = pc.simulate_study(case.people, case.tasks, case.options, random_seed=1)
    data["price"] /= 400
    arguments = {"task": "task", "respondent": "id"}
    if "|" in case.formula:
        arguments["covariates"] = "commuter"
    design = pc.Design(case.formula, data, **arguments)
    model = case.build(design)
    variables = [*model.unobserved_RVs, model["choice"]]
    simulated = dict(zip((v.name for v in variables), pm.draw(variables, studies, 1), strict=True))
    (likelihood,) = find_likelihoods(model)
    (first,) = read_targets(model)
    parts = (likelihood, likelihood.affine(), likelihood.task_weights(), first.variables)
    truths, draws = [], []
    for study, answers in enumerate(simulated["choice"]):
        # Building a model takes longer than sampling it, so one design gets each study's answers.
        design.observed = answers
        if first.is_whole:
            posterior = sampled_alone(Target(*parts), study)
        else:
            chosen = np.repeat(answers, case.options) + 1 == data.option
            answered = pc.Design(case.formula, data.assign(choice=chosen), **arguments)
            posterior = sampled_in_turn(case, answered, study)
        truth = quantities(model, design, {n: v[None, [study]] for n, v in simulated.items()})
        found = quantities(model, design, posterior)
        truths.append([truth[name][0, 0] for name in truth])
        draws.append([found[name][0] for name in truth])
    return list(truth), np.array(truths), np.array(draws)


def assess(names, truths, draws):
    """Test each quantity's ranks for a posterior that is shifted, or too wide or too narrow.

    Both tests are on the ranks' normal scores, which are standard normal for a right sampler.
    """
    below = (draws < truths[..., None]).sum(axis=-1)
    tied = (draws == truths[..., None]).sum(axis=-1)
    jitter = np.random.default_rng(0).random(tied.shape)
    uniform = (below + (tied + 1) * jitter) / (draws.shape[-1] + 1)
    scores = stats.norm.ppf(uniform)
    studies = len(scores)
    of_shift = stats.norm.cdf(scores.sum(axis=0) / np.sqrt(studies))
    of_width = stats.chi2.cdf((scores**2).sum(axis=0), studies)
    smallest_tail = np.min([of_shift, 1 - of_shift, of_width, 1 - of_width], axis=0)
    return pd.DataFrame(
        {
            "p_value": np.minimum(1, 4 * smallest_tail),
            "bias": -scores.mean(axis=0),
            "coverage_90": (abs(uniform - 0.5) < 0.45).mean(axis=0),
        },
        index=names,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--studies", type=int, default=1000)
    given = parser.parse_args()
    for name in given.cases:
        result = assess(*simulate_and_fit(CASES[name], given.studies))
        low, high = result.coverage_90.agg(["min", "max"])
        print(
            f"{name}: {len(result)} quantities, smallest p-value {result.p_value.min():.4f} "
            f"({result.p_value.idxmin()}), largest bias {result.bias.abs().max():.2f} sd, "
            f"90% coverage {low:.3f} to {high:.3f}",
            flush=True,
        )
