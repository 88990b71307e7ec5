import numpy as np
import pymc as pm
import pytest
import xarray as xr

import pymc_conjoint as pc
from pymc_conjoint.inference.convergence import diagnose, report

NOISE = np.random.default_rng(0).normal(size=(2, 1000))


def verdict(draws, divergences=0):
    diverging = (("chain", "draw"), np.arange(2000).reshape(2, -1) < divergences)
    idata = xr.DataTree.from_dict(
        {"posterior": xr.Dataset(), "sample_stats": xr.Dataset({"diverging": diverging})}
    )
    diagnosis = diagnose({"good": NOISE[: len(draws), : draws.shape[1]], "x": draws})
    report(idata, pm.Model(), diagnosis, "Wait.")
    return idata.posterior.attrs


@pytest.mark.parametrize("draws", [NOISE, NOISE[:1]])
def test_independent_draws_pass(draws):
    assert verdict(draws)["converged"]


@pytest.mark.parametrize(
    ("draws", "divergences", "message"),
    [
        (NOISE + np.array([[0], [1]]), 0, r"R-hat is 1\.\d+ for x"),
        (NOISE[:1] + np.linspace(0, 3, 1000), 0, "R-hat .* for x"),
        (np.repeat(NOISE[:, :100], 10, axis=1), 0, r"ESS is \d+ for x"),
        (np.zeros((2, 1000)), 0, "R-hat is inf for x"),
        (NOISE[:, :3], 0, "ESS is 0"),
        (NOISE, 3, "3 divergences"),
    ],
)
def test_each_fault_is_said_plainly(draws, divergences, message):
    with pytest.warns(pc.ConvergenceWarning, match=f"has not converged.*{message}"):
        assert not verdict(draws, divergences)["converged"]
