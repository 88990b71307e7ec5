import _thread
import signal

import arviz as az
import numpy as np
import pymc as pm
import pytest
import xarray as xr

import pymc_conjoint as pc
from pymc_conjoint.inference.gibbs import driver
from pymc_conjoint.inference.gibbs.chain import Chain
from pymc_conjoint.inference.gibbs.eligibility import read_targets
from pymc_conjoint.inference.gibbs.records import Draws
from pymc_conjoint.inference.gibbs.results import population_draws
from pymc_conjoint.inference.gibbs.schemes import Alone
from tests.samples import QUIET, RANDOM, brief_fit


def test_a_seed_repeats_exactly_whatever_the_cores_and_batches(table, monkeypatch):
    first = brief_fit(RANDOM, table, chains=3, cores=2).posterior.to_dataset()
    monkeypatch.setattr(driver, "_BATCH_SECONDS", 0)
    xr.testing.assert_equal(
        first, brief_fit(RANDOM, table, chains=3, cores=1).posterior.to_dataset()
    )
    other = brief_fit(RANDOM, table, chains=3, random_seed=2).posterior
    assert not np.isin(first.beta_mean, other["beta_mean"]).any()
    assert not np.isin(first.beta_mean[0], first.beta_mean[1]).any()


def test_chains_are_extended_and_thinned_until_they_converge(bikes, monkeypatch):
    monkeypatch.setattr(driver, "DRAWS", 160)
    posterior = pc.fit(RANDOM, bikes, task="task", **QUIET).posterior
    assert posterior.attrs["sweeps_per_draw"] > 3
    assert 160 <= posterior.sizes["draw"] <= 320
    scales = posterior.to_dataset()[["beta_mean", "beta_sd"]]
    assert az.ess(scales).to_dataarray().min() + 1e-9 >= posterior.attrs["min_ess"] >= 400
    assert az.rhat(scales).to_dataarray().max() - 1e-9 <= posterior.attrs["max_rhat"] <= 1.01


def test_extension_stops_at_the_cap_and_says_so(bikes, monkeypatch):
    monkeypatch.setattr(driver, "DRAWS", 20)
    with pytest.warns(pc.ConvergenceWarning, match=r"not converged.*ESS.*max_draws"):
        posterior = pc.fit(RANDOM, bikes, task="task", max_draws=75, **QUIET).posterior
    assert 70 <= posterior.sizes["draw"] * posterior.attrs["sweeps_per_draw"] / 3 <= 75
    assert not posterior.attrs["converged"]


@pytest.fixture
def interruptible():
    """A job in the background starts with Ctrl-C ignored."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


def test_ctrl_c_returns_the_draws_so_far(table, monkeypatch, interruptible):
    whole = brief_fit(RANDOM, table, draws=50)
    draw, calls = Chain.draw, iter(range(10**6))

    def interrupted(*args):
        if next(calls) == 21:
            _thread.interrupt_main()
        return draw(*args)

    monkeypatch.setattr(driver, "_BATCH_SECONDS", 0)
    monkeypatch.setattr(Chain, "draw", interrupted)
    with pytest.warns(UserWarning, match="Interrupted"):
        part = brief_fit(RANDOM, table, draws=5000)
    kept = part.posterior.sizes["draw"]
    assert 5 <= kept < 50
    xr.testing.assert_equal(part.posterior["beta"], whole.posterior["beta"][:, :kept])
    assert pc.amce(part).sizes["draw"] == kept


def test_the_progress_bar_can_be_turned_off(table, capsys):
    brief_fit(RANDOM, table, progressbar=True)
    assert "20/20" in capsys.readouterr().out
    brief_fit(RANDOM, table)
    assert capsys.readouterr().out == ""


def test_initvals_set_the_start(table):
    far = {"beta_mean": np.array([500.0, 0, 0, 0, 0, 0])}
    moved, usual = (
        brief_fit(RANDOM, table, sampler="gibbs", tune=0, initvals=given).posterior["beta"]
        for given in ([far, None], None)
    )
    assert not moved[0].equals(usual[0])
    assert moved[1].equals(usual[1])
    (target,) = read_targets(pc.build_model(pc.Design(RANDOM, table, task="task")))
    chain = Alone(target, 0.8).chain(np.random.default_rng(0), target.hierarchy.as_effects(far), 0)
    draws = Draws(*(part[None, None] for part in chain.state[:8]), *[None] * 3)
    start = population_draws(target, draws)
    np.testing.assert_allclose(start["mean"][0, 0], far["beta_mean"], atol=1e-9)


@pytest.mark.parametrize(
    "formula",
    [RANDOM, "choice ~ price * commuter + (brand || id)", "choice ~ brand + (price | id)"],
)
def test_deterministics_agree_with_the_free_variables(table, formula):
    model = pc.build_model(pc.Design(formula, table, task="task", covariates="id"))
    posterior = pc.sample(10, model=model, compute_convergence_checks=False, **QUIET).posterior
    free = posterior.to_dataset()[[variable.name for variable in model.free_RVs]]
    for name, expected in pm.compute_deterministics(free, model=model, progressbar=False).items():
        xr.testing.assert_allclose(posterior[name], expected, rtol=1e-9, atol=1e-12)


def test_sixty_slopes_and_more_slopes_than_people():
    rng = np.random.default_rng(0)
    data = pc.simulate_study(12, 20, random_seed=0)
    columns = {f"x{k}": rng.integers(0, 2, len(data)) for k in range(60)}
    formula = f"choice ~ ({' + '.join(columns)} | id)"
    posterior = brief_fit(formula, data.assign(**columns), draws=60, priors={"eta": 2}).posterior
    corr = posterior["beta_corr"].values[..., *np.tril_indices(60, -1)]
    # So little data leaves the correlations near their prior.
    assert corr.std() == pytest.approx((60 + 2 * 2 - 1) ** -0.5, rel=0.1)
