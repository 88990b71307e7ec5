"""Cases for the samplers, and for the functions that pass their arguments on to one."""

import contextlib
import functools
import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pymc as pm

import pymc_conjoint as pc
from pymc_conjoint.inference.gibbs import driver
from tests.arguments.designs import DESIGN, design_arguments, hierarchical_arguments
from tests.arguments.models import design_of
from tests.arguments.walk import cases, keywords, parameters

#: The options of `pymc.sample` that the manual of `sample` names.
FROM_PYMC = {"target_accept", "initvals", "idata_kwargs", "nuts_sampler"}
SAMPLE = parameters(pc.sample) | FROM_PYMC
FIT = keywords(pc.fit) | DESIGN | SAMPLE
SHORT = {"draws": 4, "tune": 4, "random_seed": 1, "progressbar": False}
#: Another value for each option that goes to `hierarchy`.
MODEL_VALUES = {
    "priors": {"eta": 3},
    "correlated": False,
    "constraints": {"price": "negative"},
    "wtp": "price",
    "components": 2,
    "covariance": "separate",
    "classes": 2,
    "random_answers": True,
    "symmetric": False,
}
#: Another value for each option that goes to `sample`.
SAMPLE_VALUES = {
    "draws": 7,
    "tune": 7,
    "chains": 3,
    "cores": 3,
    "max_draws": 7,
    "sampler": "pymc",
    "nuts_sampler": "pymc",
    "target_accept": 0.95,
    "initvals": {"beta_mean": 1.0},
}


def printed(run):
    """Tell whether a call writes anything to the terminal."""
    with contextlib.redirect_stdout(io.StringIO()) as output:
        run()
    return bool(output.getvalue())


@cases("sample", forwards=FROM_PYMC)
def sample(walk):
    design = design_of("choice ~ (eco + price | id)")
    model = pc.build_model(design)
    call = walk.given(model=model, compute_convergence_checks=False, **SHORT)
    call.changes(draws=5, tune=30, chains=3, random_seed=2, target_accept=0.3)
    call.changes(initvals={"beta_mean": np.ones(2)}, idata_kwargs={"log_prior": ["beta_sd"]})
    call.refuses(max_draws=6, var_names=["beta_mean"], return_inferencedata=False, blas_cores=1)
    call.given(draws=None, max_draws=8).changes(max_draws=10)
    call.reaches(printed, progressbar=True)

    with pc.build_model(design) as extended:
        pm.Deterministic("total", extended["beta_mean"].sum())
    call.changes(model=extended).given(model=extended).changes(var_names=[])

    def threads(run):
        counts = []

        def counting(count):
            counts.append(count)
            return ThreadPoolExecutor(count)

        with walk.monkeypatch.context() as patch:
            patch.setattr(driver, "ThreadPoolExecutor", counting)
            run()
        return counts

    call.given(cores=1).reaches(threads, cores=2)

    def nuts_sampler(run):
        """Return the NUTS sampler that is asked for, and stop there."""

        with walk.monkeypatch.context() as patch:
            patch.setattr("pymc_conjoint.inference.nuts.run.sample_nuts", _stop_at_nuts)
            try:
                run()
            except InterruptedError as stopped:
                return stopped.args
        return None

    call.reaches(nuts_sampler, sampler="pymc", nuts_sampler="nutpie")


def _stop_at_nuts(model, sampler, names, options):
    raise InterruptedError(sampler)


@cases("fit", forwards=DESIGN | SAMPLE)
def fit(walk):
    """`fit` hands its design and options to two functions, which have cases of their own."""

    def what_build_model_gets(design, **options):
        return design, repr(options)

    @functools.wraps(pc.sample)
    def what_sample_gets(model, **options):
        return model, repr(options)

    walk.monkeypatch.setattr("pymc_conjoint.inference.fit.build_model", what_build_model_gets)
    walk.monkeypatch.setattr("pymc_conjoint.inference.fit.sample", what_sample_gets)
    call = design_arguments(walk)
    hierarchical_arguments(call)
    call.changes(**MODEL_VALUES)
    call.changes(**SAMPLE_VALUES, random_seed=1, progressbar=False, var_names=[])
    call.changes(idata_kwargs={"log_likelihood": True}).refuses(model=pm.Model())


@cases("HierarchicalGibbs")
def hierarchical_gibbs(walk):
    design = design_of("choice ~ (eco + price | id)")
    with pm.Model(coords=design.coords) as model:
        for name in ("first", "second"):
            pc.likelihood(f"{name}_choice", design, pc.hierarchy(name, design))
    start = model.initial_point(0)

    def after_warm_up(**arguments):
        step = pc.HierarchicalGibbs(**arguments)
        step.setup_chain(step.rng, 3, 0)
        point = start
        for _ in range(3):
            point = step.step(point)[0]
        return point

    walk.function = after_warm_up
    call = walk.given(vars=model["first"], model=model, rng=1)
    call.changes(vars=model["second"], sweeps=2, target_accept=0.3, rng=2).refuses(model=None)
