"""Recognising a model that the structured sampler can take, and translating it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable

from pymc_conjoint.design.graph import fixed_value, holds, plain_likelihoods, untied
from pymc_conjoint.families.kernel import pack_panel
from pymc_conjoint.families.lanes import WIDTH
from pymc_conjoint.inference.gibbs.densities import CENTRE, LAPLACE, NORMAL, SCALE, STUDENT_T
from pymc_conjoint.inference.gibbs.records import Posterior
from pymc_conjoint.model.hierarchy import Hierarchy
from pymc_conjoint.model.priors import Piece

#: A pooled model's tasks are dealt out to imaginary respondents, at most this many each.
_POOLED_TASKS = 32
#: The most columns that V gets beyond the square; a determinant supplies the rest of a large eta.
_EXTRA_COLUMNS = 8

# From each Op's parameters to (kind, centre, scale, degrees of freedom).
_MEAN_PRIORS: dict[type, Any] = {
    pm.Normal: lambda mu, sigma: (NORMAL, mu, sigma, 0),
    pm.StudentT: lambda nu, mu, sigma: (STUDENT_T, mu, sigma, nu),
    pm.Cauchy: lambda alpha, beta: (STUDENT_T, alpha, beta, 1),
    pm.Laplace: lambda mu, b: (LAPLACE, mu, b, 0),
}
_SD_PRIORS: dict[type, Any] = {
    pm.HalfNormal: lambda loc, sigma: (NORMAL, loc, sigma, 0),
    pm.HalfStudentT: lambda nu, sigma: (STUDENT_T, 0, sigma, nu),
    pm.HalfCauchy: lambda beta: (STUDENT_T, 0, beta, 1),
    pm.Exponential: lambda scale: (LAPLACE, 0, scale, 0),
}


class NotApplicable(ValueError):
    """The structured sampler cannot take this model; the message says why."""


@dataclass(frozen=True)
class Target:
    """A model in the sampler's terms.

    Attributes
    ----------
    posterior : Posterior
    hierarchy : Hierarchy
    slopes_name : str
    order : ndarray, (coef,)
        The model's position of each internal coefficient.
    lanes : ndarray, (respondent,)
        The lane of each respondent.
    scale : ndarray, (1 + covariate, coef)
        Internal means are the model's times this, in the model's order.
    """

    posterior: Posterior
    hierarchy: Hierarchy
    slopes_name: str
    order: np.ndarray
    lanes: np.ndarray
    scale: np.ndarray


def read_target(model: pm.Model) -> Target:
    """Translate a model made of one hierarchy and one conditional logit, and nothing else.

    Raises
    ------
    NotApplicable
        If its posterior could differ in any way from the one that the sampler would target.
    """
    found = plain_likelihoods(model)
    if len(found) != 1 or model.observed_RVs != [found[0][0]] or model.potentials:
        raise NotApplicable(
            "the likelihood is not a single ConditionalLogit of design.utility(beta)"
        )
    likelihood, utility = found[0]
    design, record = utility.design, getattr(utility.slopes.tag, "conjoint_hierarchy", None)
    if record is None or record.design is not design:
        raise NotApplicable("the slopes do not come from pc.hierarchy with the same design")
    if set(model.free_RVs) != set(record.variables):
        raise NotApplicable("the model's free variables are not exactly the hierarchy's")
    _, available, weights = likelihood.owner.op.dist_params(likelihood.owner)
    weight = fixed_value(weights)
    expected = [
        (utility.x, untied(design)),
        (utility.index, design.respondent_index),
        (record.z, record.layout.z),
        (available, design.available),
        (model.rvs_to_values[likelihood], design.observed),
    ]
    unchanged = all(holds(tensor, value) for tensor, value in expected if tensor is not None)
    if not unchanged or weight is None:
        raise NotApplicable("the model's data differ from the design's")
    return _translate(record, utility.slopes.name, np.broadcast_to(weight, design.observed.shape))


def _translate(record: Hierarchy, slopes_name: str, weight: np.ndarray) -> Target:
    layout, design = record.layout, record.design
    assert design is not None
    random = layout.random
    order = np.concatenate([random, np.flatnonzero(layout.blocks < 0)])
    scale = np.outer([1.0, *layout.covariate_scale], layout.coef_scale)
    person, z = design.respondent_index, layout.z / layout.covariate_scale
    if not random.size:
        tasks = len(person)
        person = np.arange(tasks) % (WIDTH * -(-tasks // (WIDTH * _POOLED_TASKS)))
        z = np.zeros((person.max() + 1, 0))
    x = (design.X / layout.coef_scale)[..., order]
    panel, lanes = pack_panel(x, design.available, design.observed, person, weight)
    z_lanes = np.zeros((len(scale), (len(panel.block_rows) - 1) * WIDTH), np.float32)
    z_lanes[:, lanes] = np.column_stack([np.ones(len(z)), z]).T

    is_free = np.vstack([np.ones(len(order), dtype=bool), layout.shifts])
    coef, row = np.nonzero(is_free[:, order].T)
    means = _prior_table(record.pieces["mean"], scale[0], _MEAN_PRIORS)
    gamma = _prior_table(record.pieces.get("gamma", []), scale[1:].ravel(), _MEAN_PRIORS)
    blocks = layout.blocks[random]
    posterior = Posterior(
        panel=panel,
        people=len(z),
        z=z_lanes,
        z_gram=z_lanes.astype(float) @ z_lanes.T,
        free=np.column_stack([row, coef]),
        mean_prior=np.vstack([means, gamma])[row * len(order) + order[coef]],
        sd_prior=_prior_table(record.pieces.get("sd", []), scale[0, random], _SD_PRIORS),
        together=(blocks[:, None] == blocks).astype(float),
        frame=_frame(blocks, record.eta),
        eta=record.eta,
    )
    return Target(posterior, record, slopes_name, order, lanes, scale)


def _frame(blocks: np.ndarray, eta: float) -> np.ndarray:
    labels, sizes = np.unique(blocks, return_counts=True)
    correlated = labels[sizes > 1]
    extra = np.repeat(correlated, int(np.clip(2 * eta - 1, 0, _EXTRA_COLUMNS)))
    columns = np.concatenate([blocks, extra])
    return ((blocks[:, None] == columns) & np.isin(columns, correlated)).astype(float)


def _prior_table(pieces: list[Piece], scale: np.ndarray, known: dict[type, Any]) -> np.ndarray:
    table = np.zeros((len(scale), 4))
    for piece in pieces:
        for column, values in enumerate(_read_prior(piece.variable, known)):
            table[piece.positions, column] = np.broadcast_to(values, piece.shape).ravel()
    table[:, [CENTRE, SCALE]] *= scale[:, None]
    return table


def _read_prior(variable: TensorVariable, known: dict[Any, Any]) -> tuple[Any, ...]:
    op = variable.owner.op
    for family, convert in known.items():
        if isinstance(op, family):
            params = [fixed_value(param) for param in op.dist_params(variable.owner)]
            if all(param is not None for param in params):
                return convert(*params)
    names = ", ".join(family.__name__ for family in known)
    raise NotApplicable(f"the prior of {variable.name} is not a fixed one of {names}")
