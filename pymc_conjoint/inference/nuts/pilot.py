"""A short run of the structured sampler, from which NUTS gets its start and its coordinates."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_conjoint.inference.gibbs.chain import Chain
from pymc_conjoint.inference.gibbs.eligibility import read_targets
from pymc_conjoint.inference.gibbs.records import Draws
from pymc_conjoint.inference.gibbs.results import effect_draws, free_draws, starting_values
from pymc_conjoint.model.build import likelihood
from pymc_conjoint.model.learned import DefaultPriors
from pymc_conjoint.model.population import Builder, per_person
from pymc_conjoint.model.record import Hierarchy
from pymc_conjoint.model.transforms import Rescaled

_WARM_UP, _DRAWS = 60, 40


@dataclass(frozen=True)
class Pilot:
    """What a hierarchy's own likelihood says, under the default priors.

    Attributes
    ----------
    start : dict
        Values for the hierarchy's free variables, by name.
    hessian, pulls : ndarray, (slope, slope) and (respondent, slope)
        A person's log-likelihood is roughly ``pull @ b - b @ hessian @ b / 2``.
    """

    start: dict[str, np.ndarray]
    hessian: np.ndarray
    pulls: np.ndarray


def _with_default_priors(record: Hierarchy) -> pm.Model:
    """Return a model of a hierarchy's design alone, with the same effects."""
    design: Any = record.design
    segments = record.segments
    has_classes = segments is not None and not segments.is_normal
    coding = design.structure.coding
    twin = Hierarchy(
        record.layout,
        record.effects,
        DefaultPriors.of(record.effects.layout, coding, {}, has_classes, record.defaults.is_sparse),
        design,
        record.respondents,
        record.eta,
        record.learns_strength,
        segments,
        record.correlated,
        record.random_answers,
    )
    with pm.Model(coords=design.coords | {"respondent": design.respondents}, model=None) as model:
        slopes = Builder(model, "beta", ("respondent", "coef"), twin, {}).build()
        likelihood("answers", design, slopes)
    return model


def run_pilot(model: pm.Model, record: Hierarchy, rng: np.random.Generator) -> Pilot:
    """Fit a hierarchy's design briefly. Whatever else its model has can only make this rough."""
    (target,) = read_targets(_with_default_priors(record))
    chain = Chain(target, target.posterior(), 0.8, rng)
    chain.start(*starting_values(target, {}))
    tune = _WARM_UP * (1 if record.segments is None else 5)
    chain.warm_up(0, tune, tune)
    size = len(chain.state.offsets)
    hessian = chain.tuning.slope_hessian
    current = chain.state.current
    pulls = np.zeros(chain.tuning.pulls.shape)
    for _ in range(_DRAWS):
        last = Draws._make(part[None] for part in chain.draw(1, 1))
        pulls += (hessian @ current.slopes[:size] + current.gradient[:size]) / _DRAWS

    effects, start = effect_draws(target, last), {}
    for key, pieces in record.pieces.items():
        for piece in pieces:
            # A value from the default prior may lie outside a bounded one.
            if isinstance(model.rvs_to_transforms.get(piece.variable, ""), Rescaled | None):
                values = effects[key].ravel()[piece.positions]
                start[piece.variable.name] = values.reshape(piece.shape)
    values = free_draws(target, chain.posterior, last, rng)
    twin = target.hierarchy
    twins = [*zip(record.auxiliary[1:], twin.auxiliary[1:], strict=True)]
    twins += zip(record.strength, twin.strength, strict=True)
    if record.defaults.labels == twin.defaults.labels:
        twins += zip(record.scales, twin.scales, strict=True)
    start |= {variable.name: values[other.name][0, 0] for variable, other in twins}
    if not size:
        return Pilot(start, hessian, pulls)
    scale = target.scale[0, record.effects.layout.random]
    to_effects = scale[:, None] * record.effects.inverse(only_random=True)
    pulls = pulls.T[target.packed.lanes] @ to_effects
    hessian = to_effects.T @ hessian @ to_effects
    if record.layout.pinned[record.layout.random[0]]:
        # The sampler's intercept also has what the model's cutpoints take instead.
        pulls -= (effects["mean"][0, 0] @ record.effects.to_cutpoints) * hessian[0]
    return Pilot(start, hessian, pulls)


def partly_centred(
    record: Hierarchy, pilot: Pilot, raw: TensorVariable
) -> tuple[TensorVariable, TensorVariable]:
    """Return offsets, and each person's log-density of ``raw``, which is near standard normal.

    ``raw`` measures a person from where their answers and the population together put them. So
    it is centred where answers say a lot, and non-centred where they say little, slope by slope.
    """
    root: Any = record.root
    size, both = len(pilot.hessian), np.vstack([pilot.hessian, pilot.pulls])
    data = pytensor.shared(
        np.ascontiguousarray(both, raw.dtype), f"{record.auxiliary[0].name}_pilot", shape=both.shape
    )
    hessian, pulls = data[:size], data[size:]
    eye, member = pt.eye(len(record.effects.layout.random)), record.mixing.get("member")
    factor = pt.linalg.cholesky(root.mT @ hessian @ root + eye)
    whiten = pt.linalg.solve_triangular(factor, eye, lower=True)
    expected = per_person(whiten @ root.mT, pulls - record.centre @ hessian, member)
    offsets = per_person(whiten.mT, expected + raw, member)
    log_volume = pt.log(pt.diagonal(factor, axis1=-2, axis2=-1)).sum(axis=-1)
    log_volume = log_volume[member] if log_volume.ndim else log_volume
    return offsets, -0.5 * (offsets**2).sum(axis=-1) - log_volume
