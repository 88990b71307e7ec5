"""Effective samples per second, beside bayesm, Stan and a hand-written PyMC model on nutpie.

    python -m tests.benchmarks.peers [--peers bayesm,nutpie,stan] [--length 1] [STUDY[+VARIANT] ...]

The variants are negative, mixture, position and nutpie. --length scales the peers' chains.
Needs the studies in ../shared/data, and Rscript with bayesm (Debian's r-cran-bayesm). For Stan,
run it in an activated environment with conda-forge's cmdstan, which sets CMDSTAN.
Run nothing else meanwhile.
"""

import argparse
import json
import os
import resource
import shutil
import subprocess
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from subprocess import DEVNULL

import numpy as np
import pandas as pd
import pymc as pm

import pymc_conjoint as pc
from pymc_conjoint.inference.convergence import diagnose, failing
from tests import studies

TWO_CHAINS = {"chains": 2, "cores": 2, "progressbar": False}
BAYESM_SWEEPS, NUTS_DRAWS = 40_000, 1000
VARIANTS = {
    "": {},
    "negative": {"constraints": {"price": "negative"}},
    "mixture": {"components": 3},
    "nutpie": {"sampler": "nutpie"},
}


def measure(draws, seconds):
    """Score draws with axes (chain, draw, parameter)."""
    diagnosis = diagnose(dict(enumerate(np.moveaxis(draws, -1, 0))))
    ess = diagnosis.ess.min()
    verdict = {"R-hat": diagnosis.rhat.max(), "converged": not failing(diagnosis)}
    return {"seconds": seconds, "ESS": ess, **verdict, "ESS/s": ess / seconds}


def population_draws(posterior):
    corr = posterior["beta_corr"].values
    parts = [corr[..., *np.tril_indices(corr.shape[-1], -1)]]
    names = ("beta_mean", "beta_gamma", "beta_sd", "position")
    parts += [posterior[name].values for name in names if name in posterior]
    return np.concatenate([part.reshape(*corr.shape[:2], -1) for part in parts], axis=-1)


def design_of(case):
    return pc.Design(**getattr(studies, case.partition("+")[0])())


def position_effect(design):
    """A free effect of each place on the screen but the first; the none option has none."""
    places = np.eye(design.X.shape[1])[:, 1:-1]
    return places @ pm.Normal("position", 0, 1, shape=places.shape[1])


def fit(study, variant, **options):
    if variant != "position":
        return pc.fit(**study, **VARIANTS[variant], **options)
    design = pc.Design(**study)
    with pm.Model(coords=design.coords):
        utility = design.utility(pc.hierarchy("beta", design)) + position_effect(design)
        pc.ConditionalLogit("choice", utility, observed=design.observed, dims="task")
        return pc.sample(**options)


def fit_once(case, seed):
    name, _, variant = case.partition("+")
    study, options = getattr(studies, name)(), TWO_CHAINS | {"random_seed": seed}
    # Importing is not timed. Whatever runs on PyTensor gets the warm start that `nutpie` gets.
    _ = pc.fit
    if variant in ("position", "nutpie"):
        fit(study, variant, draws=5, tune=5, compute_convergence_checks=False, **options)
    start = time.perf_counter()
    idata = fit(study, variant, **options)
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return measure(population_draws(idata.posterior), seconds) | {"peak GB": peak}


def ours(name):
    """The median of three default fits, each the first in a new process, after one to compile."""
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        runs = list(pool.map(fit_once, [name] * 4, range(4)))[1:]
    return sorted(runs, key=lambda run: run["ESS/s"])[1]


def bayesm(name, length):
    """Two chains in two processes; R's start-up and reading the data are not timed."""
    design = design_of(name)
    sweeps = round(length * BAYESM_SWEEPS)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        tables = {
            "x": design.X.reshape(-1, len(design.coefs)),
            "tasks": np.column_stack([design.respondent_index, design.observed + 1]),
            "z": design.Z,
        }
        for key, table in tables.items():
            if table.size:
                np.savetxt(folder / f"{key}.csv", table, delimiter=",")
        script = Path(__file__).with_name("bayesm.R")
        command = ["Rscript", script, folder, str(design.X.shape[1]), str(sweeps)]
        command.append("3" if name.endswith("+mixture") else "1")
        command.append(str(design.coefs.index("price") + 1) if name.endswith("+negative") else "0")
        chains = [subprocess.Popen([*command, seed], stdout=DEVNULL) for seed in "12"]
        if any([chain.wait() for chain in chains]):  # noqa: C419
            raise RuntimeError("bayesm failed; is r-cran-bayesm installed?")
        draws = np.array([np.loadtxt(folder / f"draws_{seed}.csv", delimiter=",") for seed in "12"])
        seconds = max(float((folder / f"seconds_{seed}.txt").read_text()) for seed in "12")
    return measure(draws, seconds)


def nutpie(name, length):
    """The usual non-centred model, with PyMC's default settings and its compilation cached."""
    design = design_of(name)
    people, slopes = len(design.respondents), len(design.coefs)
    with pm.Model():
        mean = pm.Normal("beta_mean", 0, 3, shape=slopes)
        if design.covariates:
            mean = mean + design.Z @ pm.Normal(
                "beta_gamma", 0, 3, shape=(design.Z.shape[1], slopes)
            )
        root, corr, sd = pm.LKJCholeskyCov(
            "root", n=slopes, eta=2, sd_dist=pm.HalfNormal.dist(2), store_in_trace=False
        )
        pm.Deterministic("beta_corr", corr)
        pm.Deterministic("beta_sd", sd)
        beta = mean + pm.Normal("offset", shape=(people, slopes)) @ root.T
        utility = (pm.Data("x", design.X) * beta[design.respondent_index][:, None]).sum(-1)
        if name.endswith("+position"):
            utility += position_effect(design)
        pm.Categorical("choice", logit_p=utility, observed=design.observed)
        options = {"nuts_sampler": "nutpie", "random_seed": 1, "quiet": True, **TWO_CHAINS}
        pm.sample(5, tune=5, **options)
        start = time.perf_counter()
        idata = pm.sample(round(length * NUTS_DRAWS), **options)
    return measure(population_draws(idata.posterior), time.perf_counter() - start)


def stan(name, length):
    """CmdStan's default NUTS, in two processes; compiling the model is not timed."""
    design, home = design_of(name), Path(os.environ["CMDSTAN"])
    people, (_, options, slopes) = len(design.respondents), design.X.shape
    choice = design.observed.reshape(people, -1) + 1
    data = {"people": people, "tasks": choice.shape[1], "options": options, "slopes": slopes}
    data |= {"covariates": design.Z.shape[1], "z": design.Z.T.tolist(), "choice": choice.tolist()}
    data["x"] = design.X.reshape(people, -1, slopes).tolist()
    folder = Path(__file__).parents[2] / "output" / "stan"
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy2(Path(__file__).with_name("logit.stan"), folder)
    subprocess.run(["make", "-s", "STANCFLAGS=--O1", folder / "logit"], cwd=home, check=True)
    (folder / "data.json").write_text(json.dumps(data))
    start = time.perf_counter()
    run = "./logit sample num_warmup={0} num_samples={0}".format(round(length * NUTS_DRAWS))
    commands = (
        f"{run} data file=data.json output file={seed}.csv random seed={seed}".split()
        for seed in "12"
    )
    chains = [subprocess.Popen(c, cwd=folder, stdout=DEVNULL, stderr=DEVNULL) for c in commands]
    if any([chain.wait() for chain in chains]):  # noqa: C419
        raise RuntimeError("Stan failed.")
    seconds = time.perf_counter() - start

    def is_free(column):
        name, *index = column.split(".")
        return name.startswith("beta_") and (name != "beta_corr" or int(index[0]) > int(index[1]))

    draws = [pd.read_csv(folder / f"{seed}.csv", comment="#", usecols=is_free) for seed in "12"]
    return measure(np.array(draws), seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", default=["minivans", "camera"])
    parser.add_argument("--peers", default="bayesm,nutpie")
    parser.add_argument("--length", type=float, default=1.0)
    arguments = parser.parse_args()
    peers = [
        {"bayesm": bayesm, "nutpie": nutpie, "stan": stan}[p]
        for p in arguments.peers.split(",")
        if p
    ]
    for name in arguments.studies:
        table = pd.DataFrame([ours(name), *(peer(name, arguments.length) for peer in peers)])
        table.index = ["pymc_conjoint", *(peer.__name__ for peer in peers)]
        table["lead"] = table["ESS/s"].iloc[0] / table["ESS/s"]
        print(f"\n{name}\n{table.round(3).to_string(na_rep='')}", flush=True)


if __name__ == "__main__":
    main()
