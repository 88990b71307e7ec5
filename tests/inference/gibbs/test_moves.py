"""Each move's target against the log-density of the PyMC model.

A move holds some quantities fixed and changes others, so its log-density must differ from the
model's by a constant, once the change of variables is accounted for.
"""

from itertools import pairwise

import numba
import numpy as np
import pymc as pm
import pytest
from pymc.model.transform.conditioning import remove_value_transforms
from scipy import stats

import pymc_conjoint as pc
from pymc_conjoint.inference.gibbs.centred import covariance_target
from pymc_conjoint.inference.gibbs.chain import Chain
from pymc_conjoint.inference.gibbs.correlation import correlation_target
from pymc_conjoint.inference.gibbs.eligibility import read_targets
from pymc_conjoint.inference.gibbs.location import location_density
from pymc_conjoint.inference.gibbs.records import Draws
from pymc_conjoint.inference.gibbs.results import free_draws, starting_values
from pymc_conjoint.inference.gibbs.scales import density_along

CASES = {
    "defaults": ("choice ~ (brand + battery + price | id)", {}, {}),
    "sparse": ("choice ~ (brand + battery + folding + price | id)", {}, {}),
    "ordinal": ("option ~ (brand + folding | id)", {"cutpoints": pm.Normal.dist(0, 0.5)}, {}),
    "constrained": (
        "choice ~ folding + (brand + battery + price | id)",
        {},
        {"constraints": {"battery": "increasing", "folding": "negative"}, "wtp": "price"},
    ),
    "mixed": (
        "choice ~ folding * commuter + (brand | id) + (price + battery | id)",
        {
            "mean": {
                "brand": pm.StudentT.dist(3, mu=1, sigma=2),
                "price": pm.Laplace.dist(0, 0.01),
            },
            "gamma": pm.Cauchy.dist(0.1, 0.5),
            "sd": {
                "brand": pm.Exponential.dist(2),
                "price": pm.HalfCauchy.dist(0.001),
                "battery": pm.HalfStudentT.dist(4, sigma=0.7),
            },
            "eta": 1.3,
        },
        {},
    ),
}


@numba.njit
def location(point, posterior, state, deviations, moved):
    return location_density(point, posterior, state, deviations, moved)


@numba.njit
def along(step, context):
    return density_along(step, context)


@numba.njit
def covariance(position, context):
    return covariance_target(position, context, True)


@numba.njit
def correlation(position, context):
    return correlation_target(position, context, True)


class Case:
    def __init__(self, formula, priors, options):
        data = pc.simulate_study(25, 4, random_seed=0)
        data = data[(data.choice == 1) | (data.index % 7 > 0)]
        family = "ordinal" if "cutpoints" in priors else "choice"
        design = pc.Design(formula, data, task="task", covariates="id", family=family)
        model = pc.build_model(design, priors=priors, **options)
        self.target, self.rng = read_targets(model)[0], np.random.default_rng(0)
        self.posterior = self.target.posterior()
        chain = Chain(self.target, self.posterior, 0.8, self.rng)
        chain.start(*starting_values(self.target, {}))
        chain.warm_up(0, 10, 10)
        self.state = chain.state
        model = remove_value_transforms(model)
        self.names = [v.name for v in model.free_RVs]
        self.terms = model.compile_logp(sum=False, mode="FAST_COMPILE")
        self.term_names = [v.name for v in model.basic_RVs]
        sizes = self.posterior.together.sum(1)
        degrees = (sizes + 2 * self.posterior.eta - 1) / self.state.strength**2
        self.eta = (degrees - sizes + 1) / 2

    def model_logp(self, state):
        """The model's log-density, with LKJ's in place of its auxiliary variables'."""
        draws = Draws(
            *(part[None, None] for part in state[:7]), state.mask[None, None], None, None, None
        )
        values = free_draws(self.target, self.posterior, draws, self.rng)
        terms = zip(
            self.term_names, self.terms({n: values[n][0, 0] for n in self.names}), strict=True
        )
        lkj = 2 * (self.eta - 1) @ np.log(np.diag(state.cholesky[0]))
        log_gaps = state.means[0, len(self.target.order) + 1 :].sum()
        return lkj + log_gaps + sum(term.sum() for name, term in terms if "corr" not in name)


@pytest.fixture(scope="module", params=CASES)
def case(request):
    return Case(*CASES[request.param])


def check(density, reference, positions):
    gaps = [density(position)[0] - reference(position) for position in positions]
    assert np.ptp([reference(position) for position in positions]) > 0.3
    assert np.ptp(gaps) < 2e-3
    position, direction = positions[0], positions[1] - positions[0]
    slope = (
        density(position + 0.01 * direction)[0] - density(position - 0.01 * direction)[0]
    ) / 0.02
    assert (density(position)[1] * direction).sum() == pytest.approx(slope, rel=0.01, abs=0.01)


def test_means_and_scales(case):
    posterior, state = case.posterior, case.state
    entries, count = tuple(posterior.free.T), len(posterior.free)
    deviations = (state.cholesky[0] @ state.offsets).astype("f")

    def reference(point):
        means = np.zeros_like(state.means)
        means[entries] = point[0, :count]
        return case.model_logp(state._replace(means=means, sd=point[:, count:]))

    points = 0.3 * np.abs(case.rng.normal(size=(5, 1, count + state.sd.size)))
    points[..., :count] += state.means[entries] - 0.2
    check(lambda point: location(point, posterior, state, deviations, True), reference, points)


def test_covariance_given_the_slopes(case):
    posterior, state = case.posterior, case.state
    free = np.tril(posterior.together) > 0
    start = np.linalg.cholesky(state.offsets.astype(float) @ state.offsets.T * posterior.together)
    root = state.sd.T * state.cholesky[0]

    def moved(position):
        new = (
            root
            @ start
            @ np.linalg.inv(start + position * (free - (1 - 0.5**0.5) * np.eye(len(free))))
        )
        sd = np.linalg.norm(new, axis=1)
        offsets = np.linalg.solve(new, root @ state.offsets)
        return state._replace(sd=sd[None], cholesky=new[None] / sd[:, None], offsets=offsets)

    def scales_and_correlations(position):
        new = moved(position)
        return (np.diag(new.sd[0] - 1) + new.cholesky[0] @ new.cholesky[0].T)[free]

    def reference(position):
        new = moved(position)
        steps = 1e-6 * np.eye(free.size)[free.ravel()].reshape(-1, *free.shape)
        jacobian = [
            scales_and_correlations(position + s) - scales_and_correlations(position - s)
            for s in steps
        ]
        to_slopes = posterior.people * np.log(new.sd * np.diag(new.cholesky[0])).sum()
        return case.model_logp(new) - to_slopes + np.linalg.slogdet(jacobian)[1]

    positions = 0.5 * case.rng.normal(size=(5, *free.shape)) * free
    sd_priors = state.priors[len(posterior.free) :]
    context = (posterior, sd_priors, state.strength[0], start, root @ start, 25.0)
    check(lambda position: covariance(position, context), reference, positions)


def test_learned_scales_given_their_entries(case):
    posterior, state = case.posterior, case.state
    learned = posterior.learned
    values = np.concatenate([state.means[tuple(posterior.free.T)], state.sd[0], state.scales])
    first_scale = len(values) - len(state.scales)
    for start, stop in pairwise(learned.directions):
        changes = learned.changes[start:stop]
        powers = np.zeros(len(values))
        powers[changes[:, 0]] = changes[:, 1]
        context = (changes, learned.is_logarithm, state.priors, values)
        gaps = []
        for step in (-0.6, 0.0, 0.4):
            scales = state.scales * np.exp(step * powers[first_scale:])
            reference = case.model_logp(state._replace(scales=scales)) + np.log(scales).sum()
            gaps.append(along(step, context) - reference)
        assert np.ptp(gaps) < 1e-6


def test_correlations_given_the_offsets(case):
    posterior, state = case.posterior, case.state
    frame = posterior.frame
    offsets = np.zeros((frame.shape[1], state.offsets.shape[1]), "f")
    offsets[:, : posterior.people] = case.rng.normal(size=(len(offsets), posterior.people))
    # The rows of a normal V with d columns give R the density det(R)**((d - K - 1) / 2).
    from_v = (frame.sum(1) - posterior.together.sum(1) - 1) / 2
    excess = 2 * (case.eta - 1 - from_v)
    centre = (state.means.T @ state.z).astype("f")
    units = state.sd / 2
    context = (
        posterior,
        state,
        np.zeros((1, *frame.shape)),
        np.eye(len(frame))[None],
        units,
        offsets,
        centre,
        excess,
    )

    def reference(v):
        lengths = np.linalg.norm(v, axis=1)
        u = v / lengths[:, None]
        cholesky = np.linalg.cholesky(u @ u.T)
        new = state._replace(
            sd=units * lengths,
            cholesky=cholesky[None],
            offsets=np.linalg.solve(cholesky, u @ offsets),
        )
        counted_twice = stats.norm.logpdf(new.offsets).sum() + 2 * from_v @ np.log(
            np.diag(cholesky)
        )
        return (
            case.model_logp(new)
            - counted_twice
            + stats.norm.logpdf(v).sum()
            + np.log(lengths).sum()
        )

    positions = case.rng.normal(size=(5, *frame.shape)) * frame
    check(lambda position: correlation(position, context), reference, positions)
