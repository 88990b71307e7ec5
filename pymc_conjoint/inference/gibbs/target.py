"""Recognising a model that the structured sampler can take, and translating it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable

from pymc_conjoint.design.checks import within_task_gram
from pymc_conjoint.design.graph import fixed_value, has_own_data, holds, plain_likelihoods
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
    spread : ndarray, (coef, coef)
        The Cholesky factor of the mean cross-products of rivals' differences from the choice.
    """

    posterior: Posterior
    hierarchy: Hierarchy
    slopes_name: str
    order: np.ndarray
    lanes: np.ndarray
    scale: np.ndarray
    spread: np.ndarray


def read_target(model: pm.Model) -> Target:
    """Translate a model made of one hierarchy and its likelihood, and nothing else.

    Raises
    ------
    NotApplicable
        If its posterior could differ in any way from the one that the sampler would target.
    """
    found = plain_likelihoods(model)
    if len(found) != 1 or model.observed_RVs != [found[0][0]] or model.potentials:
        raise NotApplicable("the likelihood is not the design's own, on design.utility(beta) alone")
    likelihood, utility = found[0]
    design, record = utility.design, getattr(utility.slopes.tag, "conjoint_hierarchy", None)
    if record is None or record.design is not design:
        raise NotApplicable("the slopes do not come from pc.hierarchy with the same design")
    if set(model.free_RVs) != set(record.variables):
        raise NotApplicable("the model's free variables are not exactly the hierarchy's")
    weight = fixed_value(likelihood.owner.op.dist_params(likelihood.owner)[-1])
    same_answers = holds(model.rvs_to_values[likelihood], design.observed)
    if weight is None or not same_answers or not has_own_data(likelihood, utility):
        raise NotApplicable("the model's data differ from the design's")
    return _translate(record, utility.slopes.name, np.broadcast_to(weight, design.picks.shape))


def _translate(record: Hierarchy, slopes_name: str, weight: np.ndarray) -> Target:
    layout, design = record.layout, record.design
    assert design is not None
    random = layout.random
    order = np.concatenate([random, np.flatnonzero(layout.blocks < 0)])
    scale = np.outer([1.0, *layout.covariate_scale], layout.coef_scale)
    x = (design.X / layout.coef_scale)[..., order]
    choices = design.family.as_choices(x, design.available, design.observed, design.picks)
    person, z = design.respondent_index[choices.task], layout.z / layout.covariate_scale
    if not random.size:
        tasks = len(person)
        person = np.arange(tasks) % (WIDTH * -(-tasks // (WIDTH * _POOLED_TASKS)))
        z = np.zeros((person.max() + 1, 0))
    weight = weight[choices.task] * choices.weight
    panel, lanes = pack_panel(*choices[:3], person, weight, design.family.link == "probit")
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
    gram = within_task_gram(*choices[:3]) / (choices.available.sum() - len(weight))
    return Target(posterior, record, slopes_name, order, lanes, scale, np.linalg.cholesky(gram))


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
        if not (np.isfinite(table).all() and (table[piece.positions, SCALE] > 0).all()):
            raise ValueError(f"The prior of {piece.variable.name} needs a positive, finite scale.")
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
