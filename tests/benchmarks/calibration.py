"""Simulation-based calibration of the structured sampler.

Parameters and answers come from the PyMC model's prior; if the sampler targets that model's
posterior, the rank of each true value among its draws is uniform.

    python -m tests.benchmarks.calibration
"""

import numpy as np
import pandas as pd
import pymc as pm
from scipy import stats
from scipy.special import log_softmax

import pymc_conjoint as pc
from pymc_conjoint.inference.convergence import free_entries
from pymc_conjoint.model.hierarchy import hierarchies

DRAWS, THIN = 300, 5


def quantities(record, design, values):
    """Return the scalars to rank, from arrays with leading axes (chain, draw)."""
    entries = free_entries(record, {k: values[name] for k, name in record.population.items()})
    slopes = values["beta_mean"][:, :, None]
    if design.slopes:
        slopes = values["beta"][:, :, design.respondent_index]
        entries["first person's last slope"] = slopes[:, :, 0, -1]
    logp = log_softmax((design.X * slopes[..., None, :]).sum(-1), axis=-1)
    # A sampler that ignored the data would pass on the parameters alone.
    entries["log-likelihood"] = logp[:, :, np.arange(len(design.X)), design.observed].sum(-1)
    return entries


def calibrate(formula, people, priors, studies, tasks=6):
    data = pc.simulate_study(people, tasks, random_seed=1).assign(price=lambda t: t.price / 400)
    arguments = {"task": "task", "respondent": "id", "covariates": "commuter"}
    model = pc.build_model(pc.Design(formula, data, **arguments), priors=priors)
    (record,) = hierarchies(model)
    variables = [*model.unobserved_RVs, model["choice"]]
    simulated = dict(zip((v.name for v in variables), pm.draw(variables, studies, 1), strict=True))
    ranks = []
    for study in range(studies):
        chosen = np.repeat(simulated["choice"][study], 3) + 1 == data.option
        design = pc.Design(formula, data.assign(choice=chosen), **arguments)
        posterior = pc.sample(
            DRAWS,
            model=pc.build_model(design, priors=priors),
            sampler="gibbs",
            tune=60,
            chains=1,
            random_seed=study,
            progressbar=False,
            compute_convergence_checks=False,
        ).posterior
        truth = quantities(record, design, {n: v[None, [study]] for n, v in simulated.items()})
        draws = quantities(record, design, {n: v.values[:, ::THIN] for n, v in posterior.items()})
        ranks.append({name: (draws[name] < truth[name]).sum() for name in truth})
    ranks = pd.DataFrame(ranks)
    uniform = (ranks + np.random.default_rng(0).random(ranks.shape)) / (DRAWS // THIN + 1)
    # The first test sees a shifted posterior, the second one that is too wide or too narrow.
    tests = [stats.kstest(u, "uniform", axis=0).pvalue for u in (uniform, abs(2 * uniform - 1))]
    return pd.DataFrame(
        {
            "p_value": np.minimum(1, 2 * np.minimum(*tests)),
            "coverage_90": (abs(uniform - 0.5) < 0.45).mean(),
        },
        index=ranks.columns,
    )


if __name__ == "__main__":
    result = calibrate("choice ~ (brand + battery + price | id)", 40, {}, studies=2000)
    print(result.round(3).to_string())
    print(f"{len(result)} quantities; smallest p-value {result.p_value.min():.4f}")
