"""The model that NUTS runs on, against the user's own."""

import itertools

import numpy as np
import pymc as pm
import pytest
from scipy.special import logsumexp

import pymc_conjoint as pc
from pymc_conjoint.inference.nuts.surrogate import Surrogate, fused_model
from pymc_conjoint.inference.points import PointFunction
from tests.samples import QUIET, assert_same_posterior, two_segments

PYTHON = {"mode": "FAST_COMPILE"}
NESTED = {"alternative": "option", "nests": [[1, 2], [3]]}


def random_points(model, count=3):
    rng, start = np.random.default_rng(0), model.initial_point()
    return [
        {name: value + 0.4 * rng.normal(size=value.shape) for name, value in start.items()}
        for _ in range(count)
    ]


def answers(table):
    order = table.groupby(["id", "task"]).price.rank(method="first")
    return table.assign(
        rank=order, best=order - 2, stars=table.index % 4, score=100 + 7.0 * (table.index % 9)
    )


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("choice ~ brand", {"family": "binary"}),
        ("rank ~ (brand | id)", {"family": "rank"}),
        *(
            pytest.param(formula, options, marks=pytest.mark.slow)
            for formula, options in [
                ("choice ~ brand + mo(battery) + price", {}),
                ("choice ~ (brand + mo(battery) | id)", NESTED),
                ("choice ~ (brand | id)", {"family": "binary", "link": "probit"}),
                ("best ~ (brand | id)", {"family": "best_worst"}),
                ("stars ~ (brand | id)", {"family": "ordinal", "spread": True}),
                ("stars ~ (brand | id)", {"family": "negative_binomial"}),
                ("score ~ (brand | id)", {"family": "normal"}),
            ]
        ),
    ],
)
def test_the_fused_kernel_has_the_models_density_and_gradient(table, formula, options):
    levels = {"battery": ["40 km", "70 km", "100 km"]} if "mo(" in formula else {}
    design = pc.Design(
        formula, answers(table), task="task", respondent="id", levels=levels, **options
    )
    task, place = (design.array(name).squeeze() for name in ("task", "option"))
    with pm.Model(coords=design.coords) as model:
        beta = pc.hierarchy("beta", design)
        utility = pm.math.exp(pm.Normal("drift") * task / 4) * design.utility(beta)
        pc.likelihood("y", design, beta, utility=utility + pm.Normal("place") * place)
    fused, points = fused_model(model), random_points(model)
    assert not fused.observed_RVs
    ours, theirs = (
        list(map(m.compile_fn([m.logp(), m.dlogp()], inputs=m.value_vars, **PYTHON), points))
        for m in (fused, model)
    )
    assert np.ptp([a[0] - b[0] for a, b in zip(ours, theirs, strict=True)]) < 2e-3
    for (_, gradient), (_, expected) in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(gradient, expected, rtol=1e-3, atol=2e-3)


@pytest.mark.parametrize("fused", [True, False])
@pytest.mark.parametrize(
    "options",
    [
        {"constraints": {"price": "negative"}},
        {"components": 2, "covariance": "separate", "random_answers": True},
    ],
)
def test_its_density_is_the_models_summed_over_segments_and_guessing(fused, options):
    data = pc.simulate_study(2, 8, random_seed=0)
    model = pc.build_model(
        pc.Design("choice ~ (folding + price | id)", data, task="task"), **options
    )
    surrogate = Surrogate(model, fused, [], np.random.default_rng(0))
    ours, theirs = surrogate.model.compile_logp(**PYTHON), model.compile_logp(**PYTHON)
    offsets = PointFunction(surrogate._unsummed, [surrogate._unsummed["beta_offset"]])
    discrete, gaps = [variable.name for variable in model.discrete_value_vars], []
    for point in random_points(surrogate.model):
        terms, raw = [], point["beta_offset_raw"]
        for state in itertools.product([0, 1], repeat=2 * len(discrete)):
            full = point | dict(zip(discrete, np.reshape(state, (-1, 2)), strict=True))
            (at,) = offsets(full)
            steps = np.eye(raw.size).reshape(-1, *raw.shape)
            jacobian = [
                (offsets(full | {"beta_offset_raw": raw + s})[0] - at).ravel() for s in steps
            ]
            del full["beta_offset_raw"]
            terms.append(theirs(full | {"beta_offset": at}) + np.linalg.slogdet(jacobian)[1])
        gaps.append(ours(point) - logsumexp(terms))
    assert np.ptp(gaps) < 1e-3


@pytest.mark.filterwarnings("ignore::pymc_conjoint.ConvergenceWarning")
@pytest.mark.parametrize(
    ("sampler", "options"),
    [
        ("nutpie", {"classes": 2, "random_answers": True, "constraints": {"price": "negative"}}),
        ("numpyro", {"components": 2}),
    ],
)
@pytest.mark.slow
def test_nuts_agrees_with_the_structured_sampler_on_segments(sampler, options):
    design = pc.Design(
        "choice ~ price + (brand + folding | id)",
        two_segments(50, 8)[0],
        task="task",
        covariates="commuter",
    )
    model = pc.build_model(design, **options)
    nuts, gibbs = (pc.sample(1000, model=model, sampler=s, **QUIET) for s in (sampler, "gibbs"))
    assert {n: v.dims for n, v in nuts.posterior.items()} == {
        n: v.dims for n, v in gibbs.posterior.items()
    }
    assert_same_posterior(nuts, gibbs, ["beta_mean", "beta_sd", "beta_weight", "beta_segment_mean"])
    chances = [pc.membership(idata).mean(("chain", "draw")) for idata in (nuts, gibbs)]
    np.testing.assert_allclose(*chances, atol=0.12)
