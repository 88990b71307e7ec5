import functools
import gc
import os

# Before JAX starts, so that numpyro's chains run side by side.
os.environ.setdefault("XLA_FLAGS", "--xla_force_host_platform_device_count=2")
os.environ.setdefault("MPLBACKEND", "agg")

import pymc as pm
import pytensor
import pytest

import pymc_conjoint as pc
from tests import samples, studies


@pytest.fixture(autouse=True)
def frozen_heap():
    """Keep the collector off what earlier tests left. Compilers leave millions of objects."""
    gc.collect()
    gc.freeze()


@pytest.fixture
def table():
    """A small study that a test may change."""
    return pc.simulate_study(20, 4, random_seed=0)


@pytest.fixture(scope="session")
def bikes():
    data = pc.simulate_study(200, 10, random_seed=3)
    return data.assign(age=18 + data.id * 7 % 50, region=(data.id % 3).map(dict(enumerate("NSW"))))


@pytest.fixture(scope="session")
def bikes_fit(bikes):
    return pc.fit(samples.RANDOM, bikes, task="task", covariates="commuter", **samples.QUIET)


@pytest.fixture(scope="session")
def shop(bikes):
    """A short fit with a none option, and price as levels that stand for numbers."""
    formula = "choice ~ (brand + battery + folding + C(price) | id)"
    options = {"covariates": "commuter", "alternative": "option", "none": {"option": 4}}
    data = samples.with_none(bikes[bikes.id <= 80].drop(columns=["age", "region"]))
    return samples.brief_fit(
        formula, data, **options, draws=80, tune=100, constraints={"price": "decreasing"}
    )


@pytest.fixture(scope="session")
def pooled(bikes):
    return pc.mle(samples.POOLED, bikes, task="task", respondent="id", draws=64)


@pytest.fixture(scope="session")
def shared():
    if not studies.DATA.is_dir():
        pytest.skip("the public studies are not in ../shared/data")
    return studies


@pytest.fixture
def brief_sampling(monkeypatch):
    """Cut short the fits of a page or a script."""

    def shortened(sample, **fixed):
        brief = samples.BRIEF | fixed
        return functools.wraps(sample)(lambda draws=None, **options: sample(**options | brief))

    monkeypatch.setattr("pymc_conjoint.inference.fit.sample", shortened(pc.sample))
    monkeypatch.setattr(pc, "sample", shortened(pc.sample))
    nuts = {"draws": 4, "tune": 4, "cores": 1, "nuts_sampler": "pymc"}
    monkeypatch.setattr(pm, "sample", shortened(pm.sample, **nuts))
    # So few draws take far less time than compiling for them would.
    with pytensor.config.change_flags(mode="FAST_COMPILE", cxx=""):
        yield
