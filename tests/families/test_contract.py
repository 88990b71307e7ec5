"""What every family must do, checked against densities written out by hand with SciPy."""

import functools
import itertools
from collections.abc import Callable
from typing import NamedTuple

import arviz as az
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import optimize, special, stats

import pymc_conjoint as pc
from tests.samples import BRIEF, QUIET, slow_but, standardised_differences


def log_pick(utility, option, among):
    return utility[option] - special.logsumexp(utility[list(among)])


def offered(available):
    return list(np.flatnonzero(available))


def marked(size, marks):
    return tuple(marks.get(option, 0) for option in range(size))


def choices(u, available):
    return {(j,): log_pick(u, j, offered(available)) for j in offered(available)}


def top_two(u, available):
    options = offered(available)
    return {
        marked(len(u), {a: 1, b: 2}): log_pick(u, a, options) + log_pick(u, b, set(options) - {a})
        for a, b in itertools.permutations(options, 2)
    }


def best_worst(u, available, whole=False):
    options = offered(available)
    return {
        marked(len(u), {a: 1, b: -1}): log_pick(u, a, options)
        + log_pick(-u, b, options if whole else set(options) - {a})
        for a, b in itertools.permutations(options, 2)
    }


def dual_response(u, available):
    *profiles, none = offered(available)
    total, outside = np.exp(u[profiles]).sum(), np.exp(u[none])
    buys = {marked(len(u), {j: 1}): np.exp(u[j]) / (total + outside) for j in profiles}
    walks = {
        marked(len(u), {j: 1, none: 1}): np.exp(u[j]) / total * outside / (total + outside)
        for j in profiles
    }
    return {answer: np.log(chance) for answer, chance in (buys | walks).items()}


def allocations(u, available, multinomial=False):
    chance, found = special.softmax(np.where(available, u, -np.inf)), {}
    for picks in itertools.combinations_with_replacement(offered(available), 4):
        counts = np.bincount(picks, minlength=len(u))
        exact = stats.multinomial.logpmf(counts, 4, chance)
        found[tuple(counts / 4)] = exact if multinomial else special.xlogy(counts, chance).sum()
    return found


def nested(u, available):
    nests = [[j for j in nest if available[j]] for nest in ([0, 1], [2, 3], [4])]
    sums = [np.exp(u[nest] / 0.6).sum() for nest in nests]
    return {
        (j,): np.log(np.exp(u[j] / 0.6) * total ** (0.6 - 1) / sum(other**0.6 for other in sums))
        for nest, total in zip(nests, sums, strict=True)
        for j in nest
    }


class Case(NamedTuple):
    """``density`` and ``draws`` map every possible answer to its log-probability."""

    distribution: Callable
    density: Callable
    draws: Callable
    arguments: dict


CASES = {
    "choice": Case(pc.ConditionalLogit.dist, choices, choices, {}),
    "nested": Case(
        lambda u, available, **k: pc.NestedLogit.dist(u, [0, 0, 1, 1, 2], 0.6, available, **k),
        nested,
        nested,
        {"alternative": "option", "nests": [[1, 2], [3, 4]]},
    ),
    "rank": Case(
        lambda *a, **k: pc.Ranking.dist(*a, picks=2, **k), top_two, top_two, {"family": "rank"}
    ),
    "best_worst": Case(pc.BestWorst.dist, best_worst, best_worst, {"family": "best_worst"}),
    "whole": Case(
        lambda *a, **k: pc.BestWorst.dist(*a, form="whole", **k),
        lambda *a: best_worst(*a, whole=True),
        best_worst,
        {"family": "best_worst", "form": "whole"},
    ),
    "dual_response": Case(
        pc.DualResponse.dist,
        dual_response,
        dual_response,
        {"family": "dual_response", "none": {"buy": "no"}},
    ),
    "allocation": Case(
        lambda *a, **k: pc.Allocation.dist(*a, picks=4, **k),
        allocations,
        lambda *a: allocations(*a, multinomial=True),
        {"family": "allocation", "picks": 4},
    ),
}
UTILITY, AVAILABLE = np.array([0.4, 9.0, -0.7, 1.1, 0.2]), np.array([1, 0, 1, 1, 1], dtype=bool)


@pytest.fixture(scope="module", params=CASES)
def case(request):
    return CASES[request.param]


@pytest.mark.parametrize("mode", ["NUMBA", "JAX"])
def test_density_gradient_and_draws(case, mode):
    expected, utility = case.density(UTILITY, AVAILABLE), pt.vector(shape=(5,))
    answers = np.squeeze(list(expected))
    logp = pm.logp(case.distribution(utility, AVAILABLE), answers)
    elsewhere = pm.logp(
        case.distribution(utility, AVAILABLE), np.roll(answers[0], 1) + (answers.ndim == 1)
    )
    outputs = [
        logp,
        pt.grad(logp[1], utility),
        elsewhere,
        case.distribution(utility, AVAILABLE, size=20_000),
    ]
    value, gradient, impossible, draws = pm.compile([utility], outputs, mode=mode, random_seed=1)(
        UTILITY
    )
    np.testing.assert_allclose(value, list(expected.values()))
    numerical = optimize.approx_fprime(
        UTILITY, lambda u: list(case.density(u, AVAILABLE).values())[1]
    )
    np.testing.assert_allclose(gradient, numerical, atol=1e-6)
    assert impossible == -np.inf
    possible = case.draws(UTILITY, AVAILABLE)
    draws = np.asarray(draws).reshape(20_000, -1)
    counts = [(draws == answer).all(axis=1).sum() for answer in possible]
    assert sum(counts) == 20_000
    assert stats.chisquare(counts, 20_000 * np.exp(list(possible.values()))).pvalue > 1e-3


def simulate(case, people, tasks, slopes):
    """Answer ragged tasks from the hand-written density; ``slopes`` are (person, 3)."""
    data, rng = pc.simulate_study(people, tasks, 4, random_seed=1), np.random.default_rng(0)
    data["shown"] = data.index % 7 > 0
    x = np.column_stack([data.brand == "Birch", data.brand == "Cedar", data.folding == "yes"])
    utility = (x * slopes[data.id - 1]).sum(axis=1).reshape(-1, 4)
    has_none, answers = "none" in case.arguments, []
    for u, shown in zip(utility, data.shown.to_numpy().reshape(-1, 4), strict=True):
        possible = case.draws(np.append(u, 1.0), np.append(shown, has_none))
        answer = list(possible)[rng.choice(len(possible), p=np.exp(list(possible.values())))]
        answers.append(np.eye(5)[answer] if len(answer) == 1 else answer)
    answers = np.array(answers)
    return data.assign(y=answers[:, :4].ravel(), buy=np.where(answers[:, 4].repeat(4), "no", "yes"))


MEAN, SD = np.array([0.8, -0.5, 0.4]), np.array([0.9, 0.7, 1.0])
LAYOUT = {"task": "task", "respondent": "id", "available": "shown"}


@pytest.mark.parametrize("case", sorted(CASES.keys() - {"nested"}), indirect=True)
def test_maximum_likelihood_maximises_the_density(case):
    data = simulate(case, 12, 4, np.tile(MEAN, (12, 1)))
    design = pc.Design("y ~ brand + folding", data, **LAYOUT, **case.arguments)
    result = pc.mle("y ~ brand + folding", data, cluster=False, **LAYOUT, **case.arguments)["mle"]

    def log_likelihood(slopes):
        tasks = zip(design.X @ slopes, design.available, design.observed, strict=True)
        return sum(case.density(u, shown)[tuple(np.atleast_1d(y))] for u, shown, y in tasks)

    estimate = result["estimate"].values
    assert result["log_likelihood"] == pytest.approx(log_likelihood(estimate))
    assert result["lr_statistic"] == pytest.approx(
        2 * (log_likelihood(estimate) - log_likelihood(0 * estimate))
    )
    np.testing.assert_allclose(optimize.approx_fprime(estimate, log_likelihood), 0, atol=1e-4)
    assert result.attrs["errors"] == ("classical" if case.density is case.draws else "sandwich")


@pytest.mark.parametrize("case", slow_but(CASES, "choice"), indirect=True)
def test_a_hierarchy_recovers_its_parameters_and_feeds_everything_else(case, tmp_path):
    data = simulate(case, 120, 8, MEAN + SD * np.random.default_rng(1).normal(size=(120, 3)))
    design = pc.Design(
        "y ~ (brand + folding | id)", data, covariates="commuter", **LAYOUT, **case.arguments
    )
    with pc.build_model(design):
        idata = pc.sample(**QUIET)
        assert idata.posterior.attrs["sampler"] == "gibbs"
        for name, truth in {"beta_mean": MEAN, "beta_sd": SD}.items():
            found = pc.summary(idata.posterior[name])[:3]
            assert (abs(found["mean"] - truth) < np.minimum(0.45, 4 * found["sd"])).all()
        idata = idata.isel(draw=slice(200), missing_dims="ignore")
        pm.compute_log_likelihood(idata, progressbar=False)
        pm.sample_posterior_predictive(idata, extend_inferencedata=True, progressbar=False)
    assert az.loo(idata).elpd_i.shape == (960,)
    assert idata.posterior_predictive["y"].shape[2:] == design.observed.shape
    idata.to_netcdf(tmp_path / "fit.nc")
    np.testing.assert_allclose(
        pc.shares(idata, data.head(3)[["brand", "folding", "option"]]).sum("product"), 1
    )
    assert pc.amce(idata, "brand", by="commuter").sel(level="brand[Birch]").mean() > 0.05
    chance = pc.predict(idata, data.head(8).drop(columns=["y", "buy"]))
    assert (
        (chance.sum("row") < 1.99).all()
        if "none" in case.arguments
        else np.allclose(chance.sum("row"), 2)
    )


@pytest.mark.filterwarnings("ignore::pymc_conjoint.ConvergenceWarning")
@pytest.mark.parametrize("case", slow_but(CASES, "nested"), indirect=True)
def test_the_structured_sampler_agrees_with_nuts(case):
    data = simulate(case, 15, 5, np.tile(MEAN, (15, 1)))
    options = LAYOUT | case.arguments | BRIEF | {"draws": 1500, "tune": 400}
    ours, nuts = (
        pc.fit("y ~ brand + (folding | id)", data, sampler=sampler, **options).posterior
        for sampler in ("gibbs", "numpyro")
    )
    for name in {"beta_mean", "beta_sd", "beta", "nest_scale"} & set(nuts):
        assert abs(standardised_differences(ours[name], nuts[name])).max() < 4.5, name


def between(noise, cutpoints):
    def distribution(utility):
        edges = noise.cdf(np.array([-np.inf, *cutpoints, np.inf]) - utility)
        return stats.rv_discrete(values=(np.arange(len(cutpoints) + 1), np.diff(edges)))

    return distribution


CUTPOINTS = [-1.0, 0.2, 0.5, 1.8]


class Rated(NamedTuple):
    """``reference`` gives SciPy's distribution at a utility; ``own`` is the true ancillary."""

    distribution: Callable
    reference: Callable
    arguments: dict
    own: dict


RATED = {
    link: Rated(
        lambda u, link=link, **k: pc.Ordinal.dist(u, CUTPOINTS, link, **k),
        between(noise, CUTPOINTS),
        {"family": "ordinal", "link": link},
        {"cutpoints": CUTPOINTS},
    )
    for link, noise in {"logit": stats.logistic, "probit": stats.norm}.items()
} | {
    "normal": Rated(
        lambda u, **k: pc.Rating.dist(u, 0.7, **k),
        lambda u: stats.norm(u, 0.7),
        {"family": "normal"},
        {"sigma": 0.7},
    ),
    "poisson": Rated(pc.Count.dist, lambda u: stats.poisson(np.exp(u)), {"family": "poisson"}, {}),
    "negative_binomial": Rated(
        lambda u, **k: pc.Count.dist(u, 2.5, **k),
        lambda u: stats.nbinom(2.5, 2.5 / (2.5 + np.exp(u))),
        {"family": "negative_binomial"},
        {"shape": 2.5},
    ),
}


@pytest.fixture(scope="module", params=RATED)
def rated(request):
    return RATED[request.param]


@pytest.mark.parametrize("mode", ["NUMBA", "JAX"])
def test_ratings_density_gradient_and_draws(rated, mode):
    def expected(u):
        reference = rated.reference(u[0])
        return (reference.logpdf if "sigma" in rated.own else reference.logpmf)(np.arange(5))

    utility = pt.scalar()
    logp = pm.logp(rated.distribution(utility), np.arange(5))
    outputs = [
        logp,
        pt.grad(logp @ np.arange(1.0, 6), utility),
        rated.distribution(utility, size=20_000),
    ]
    function = pm.compile([utility], outputs, mode=mode, random_seed=1)
    value, gradient, draws = function(0.6)
    np.testing.assert_allclose(value, expected([0.6]))
    assert gradient == pytest.approx(
        np.arange(1, 6) @ optimize.approx_fprime([0.6], expected)[:, 0], abs=1e-5
    )
    below = (np.asarray(draws)[:, None] <= np.arange(5)).mean(axis=0)
    np.testing.assert_allclose(below, rated.reference(0.6).cdf(np.arange(5)), atol=0.012)
    assert all(np.isfinite(part).all() for part in function(-60.0)[:2])


STEPS = np.array([0.6, 0.1, 0.3])


def simulate_ratings(rated, people, tasks):
    """Price acts monotonically, with uneven steps; folding's slope varies between people."""
    data, rng = pc.simulate_study(people, tasks, 2, random_seed=1), np.random.default_rng(0)
    folding = (0.5 + 0.6 * rng.normal(size=people))[data.id - 1] * (data.folding == "yes")
    utility = 0.3 * 3 * np.cumsum([0, *STEPS])[data.price // 400 - 3] + folding
    reference = functools.cache(rated.reference)
    return data.assign(y=[reference(u).rvs(random_state=rng) for u in utility])


@pytest.mark.parametrize("rated", slow_but(RATED, "logit", "negative_binomial"), indirect=True)
def test_ratings_recover_their_parameters_and_feed_everything_else(rated, tmp_path):
    data = simulate_ratings(rated, 150, 8)
    design = pc.Design(
        "y ~ mo(price) + (0 + folding | id)", data, covariates="commuter", **rated.arguments
    )
    with pc.build_model(design):
        idata = pc.sample(**QUIET)
        assert idata.posterior.attrs["sampler"] == "gibbs"
        truth = {"beta_simplex": STEPS, "beta_sd": 0.6, "beta_mean": [0.3, 0.5], **rated.own}
        for name, values in truth.items():
            found = pc.summary(idata.posterior[name])[-np.size(values) :]
            assert (abs(found["mean"] - values) < 4 * found["sd"]).all(), name
            assert (found["sd"] < 0.25 * np.maximum(1, values)).all(), name
        idata = idata.isel(draw=slice(100), missing_dims="ignore")
        pm.compute_log_likelihood(idata, progressbar=False)
        pm.sample_posterior_predictive(
            idata, extend_inferencedata=True, random_seed=1, progressbar=False
        )
    assert az.loo(idata).elpd_i.shape == (2400,)
    idata.to_netcdf(tmp_path / "fit.nc")
    replicated, dear = idata.posterior_predictive["y"].values, (data.price == 1600).to_numpy()
    means = pc.marginal_means(idata, respondents="sample").sel(level="price[1600]")
    np.testing.assert_allclose(pc.predict(idata, data)[..., dear].mean("row"), means)
    assert means.mean() == pytest.approx(replicated[..., dear].mean(), rel=0.02)
    assert "percentage" not in pc.plot(pc.amce(idata)).axes[0].get_xlabel()


@pytest.mark.filterwarnings("ignore::pymc_conjoint.ConvergenceWarning")
@pytest.mark.parametrize("rated", slow_but(RATED, "normal"), indirect=True)
def test_the_structured_sampler_agrees_with_nuts_on_ratings(rated):
    data = simulate_ratings(rated, 12, 4)
    options = (
        rated.arguments | BRIEF | {"draws": 2000, "tune": 500, "spread": "cutpoints" in rated.own}
    )
    ours, nuts = (
        pc.fit("y ~ folding + (mo(price) | id)", data, sampler=sampler, **options).posterior
        for sampler in ("gibbs", "numpyro")
    )
    assert set(ours) == set(nuts)
    for name in ("beta_mean", "beta_sd", "beta_simplex", *rated.own):
        first, second = (np.arcsinh(posterior[name]) for posterior in (ours, nuts))
        for power in (1, 2):
            assert abs(standardised_differences(first**power, second**power)).max() < 4.5, name
