"""Recognising a model that the structured sampler can take, and translating it."""

from dataclasses import dataclass

import numpy as np
import pymc as pm
from scipy.linalg import block_diag

from pymc_conjoint.design.checks import within_task_gram
from pymc_conjoint.design.design import Design
from pymc_conjoint.design.graph import (
    fixed_value,
    has_own_data,
    holds,
    parameters,
    plain_likelihoods,
)
from pymc_conjoint.design.steps import combination_codes
from pymc_conjoint.families.base import Choices
from pymc_conjoint.families.kernel import Panel, pack_panel
from pymc_conjoint.families.lanes import WIDTH
from pymc_conjoint.inference.gibbs.densities import FLAT, SCALE
from pymc_conjoint.inference.gibbs.extras import Extras, read_extras
from pymc_conjoint.inference.gibbs.priors import MEAN_PRIORS, SD_PRIORS, NotApplicable, prior_table
from pymc_conjoint.inference.gibbs.records import Posterior
from pymc_conjoint.model.hierarchy import Hierarchy

#: A pooled model's tasks are dealt out to imaginary respondents, at most this many each.
_POOLED_TASKS = 32
#: The most columns that V gets beyond the square; a determinant supplies the rest of a large eta.
_EXTRA_COLUMNS = 8
#: Rounding moves a Poisson log-likelihood by about a millionth of the counts' root sum of squares.
_LARGEST_COUNTS = 2e4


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
    extras : Extras
    start : ndarray, (coef + extra,)
        Where the search for the pooled mode begins.
    """

    posterior: Posterior
    hierarchy: Hierarchy
    slopes_name: str
    order: np.ndarray
    lanes: np.ndarray
    scale: np.ndarray
    spread: np.ndarray
    extras: Extras
    start: np.ndarray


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
    own = parameters(likelihood).get("ancillary")
    if set(model.free_RVs) != {*record.variables, *record.simplexes, own} - {None}:
        raise NotApplicable("the model's free variables are not exactly the hierarchy's")
    weight = fixed_value(likelihood.owner.op.dist_params(likelihood.owner)[-1])
    same_answers = holds(model.rvs_to_values[likelihood], design.observed)
    if weight is None or not same_answers or not has_own_data(likelihood, utility):
        raise NotApplicable("the model's data differ from the design's")
    if design.family.name == "poisson" and np.linalg.norm(design.observed) > _LARGEST_COUNTS:
        raise NotApplicable("counts this large need more than its single precision")
    return _translate(
        record,
        read_extras(design, own, record.simplexes),
        utility.slopes.name,
        np.broadcast_to(weight, design.picks.shape),
    )


def _translate(record: Hierarchy, extras: Extras, slopes_name: str, weight: np.ndarray) -> Target:
    layout, random = record.layout, record.layout.random
    order = np.concatenate([random, np.flatnonzero(layout.blocks < 0)])
    scale = np.outer([1.0, *layout.covariate_scale], layout.coef_scale)
    panel, lanes, gram = _pack(extras.design, order, weight)
    z = layout.z / layout.covariate_scale if random.size else np.zeros((len(lanes), 0))
    z_lanes = np.zeros((len(scale), (len(panel.block_rows) - 1) * WIDTH), np.float32)
    z_lanes[:, lanes] = np.column_stack([np.ones(len(z)), z]).T

    is_free = np.vstack([~layout.pinned, layout.shifts])
    coef, row = np.nonzero(is_free[:, order].T)
    means = prior_table(record.pieces["mean"], scale[0], MEAN_PRIORS)
    gamma = prior_table(record.pieces.get("gamma", []), scale[1:].ravel(), MEAN_PRIORS)
    appended, zero = len(order) + np.arange(len(extras.start)), 0 * extras.start
    # The extras' true priors are in their own table; these rows only steady the masses.
    stand_ins = np.column_stack([zero + FLAT, extras.start, zero + 1, zero])
    gram = block_diag(gram, np.eye(len(appended)))
    if extras.design.study.scale:
        stand_ins[0, SCALE] = extras.table[0, SCALE]
        if not layout.pinned.any():
            # The first cutpoint is an intercept, nearly collinear with any number far from zero.
            centre = (extras.design.X[:, 0].mean(axis=0) / layout.coef_scale)[order]
            gram[len(order), : len(order)] = gram[: len(order), len(order)] = -centre
    blocks = layout.blocks[random]
    posterior = Posterior(
        panel=panel,
        people=len(z),
        z=z_lanes,
        z_gram=z_lanes.astype(float) @ z_lanes.T,
        free=np.column_stack([np.append(row, 0 * appended), np.append(coef, appended)]),
        mean_prior=np.vstack(
            [np.vstack([means, gamma])[row * len(order) + order[coef]], stand_ins]
        ),
        sd_prior=prior_table(record.pieces.get("sd", []), scale[0, random], SD_PRIORS),
        extra_prior=extras.table,
        together=(blocks[:, None] == blocks).astype(float),
        frame=_frame(blocks, record.eta),
        eta=record.eta,
        origins=np.flatnonzero(layout.pinned[random]),
    )
    spread = np.linalg.cholesky(gram)
    start = np.append((layout.centre * layout.coef_scale)[order], extras.start)
    return Target(posterior, record, slopes_name, order, lanes, scale, spread, extras, start)


def _pack(
    design: Design, order: np.ndarray, weight: np.ndarray
) -> tuple[Panel, np.ndarray, np.ndarray]:
    """Return the kernel's data, each respondent's lane, and the columns' mean cross-products."""
    coding, family, size = design.structure.coding, design.family, len(order)
    columns = np.append(order, np.arange(size, len(coding.sources)))
    x = (design.X_with_steps / np.array([column.scale for column in coding.columns]))[..., columns]
    choices = family.as_choices(x, design.available, design.observed, design.picks)
    choices = choices._replace(weight=weight[choices.task] * choices.weight)
    points = len(design.study.scale)
    if design.nest.size:
        points, own = design.nest.max() + 1, design.nest[choices.task, design.observed]
        choices = choices._replace(marks=(design.nest - own[:, None]) % points)
    gram = within_task_gram(choices.x[..., :size], *choices[1:3]) / (
        choices.available.sum() - len(choices.task)
    )
    person = design.respondent_index[choices.task]
    if not design.slopes:
        choices = _counted(choices) if family.per_row else choices
        tasks = len(choices.task)
        person = np.arange(tasks) % (WIDTH * -(-tasks // (WIDTH * _POOLED_TASKS)))
    panel, lanes = pack_panel(choices, person, family.kind, points)
    parents, position = coding.sources[size:], np.argsort(order)
    steps = np.column_stack(
        [position[parents], *(np.searchsorted(parents, parents, s) for s in ("left", "right"))]
    )
    spread = int(position[coding.spread]) if coding.spread >= 0 else -1
    return (
        panel._replace(coefs=size, steps=steps, spread=spread),
        lanes,
        gram + np.diag(np.diag(gram) == 0),
    )


def _counted(choices: Choices) -> Choices:
    """Merge profiles that are alike and got the same answer, adding up their weights."""
    marks = [] if choices.marks is None else [choices.marks[:, 1]]
    kind, first = combination_codes([choices.observed, *marks, *choices.x[:, 1].T])
    merged = Choices._make(None if part is None else part[first] for part in choices)
    return merged._replace(weight=np.bincount(kind, choices.weight))


def _frame(blocks: np.ndarray, eta: float) -> np.ndarray:
    labels, sizes = np.unique(blocks, return_counts=True)
    correlated = labels[sizes > 1]
    extra = np.repeat(correlated, int(np.clip(2 * eta - 1, 0, _EXTRA_COLUMNS)))
    columns = np.concatenate([blocks, extra])
    return ((blocks[:, None] == columns) & np.isin(columns, correlated)).astype(float)
