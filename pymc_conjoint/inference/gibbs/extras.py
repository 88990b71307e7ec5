"""The parameters that the sampler appends to the fixed coefficients, on unbounded scales.

They are the family's own (the first cutpoint and the logarithms of the gaps, or the logarithm of
a positive parameter) or the logit of the share who answer at random, then for each simplex the
logarithms of gamma variables that normalise to it.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable
from scipy.special import expit, softmax

from pymc_conjoint.design.design import Design
from pymc_conjoint.inference.gibbs.densities import (
    CUTPOINT,
    JOINT_STUDENT_T,
    LOG_GAMMA,
    LOGIT_BETA,
    NORMAL,
    PLAIN,
    POSITIVE,
    SCALE,
)
from pymc_conjoint.inference.gibbs.priors import MEAN_PRIORS, SD_PRIORS, NotApplicable, read_prior
from pymc_conjoint.model.record import Hierarchy


@dataclass(frozen=True)
class Extras:
    """Those parameters.

    Attributes
    ----------
    design : Design
    ancillary, random_share : tensor or None
    simplexes : list of tensor
    start : ndarray, (extra,)
    table : ndarray, (extra, 5)
        Rows for `densities.prior_density`, with a last column that says what each is a prior on.
    sizes : list of int
        How many entries the ancillary, and then each simplex, has.
    """

    design: Design
    ancillary: TensorVariable | None
    random_share: TensorVariable | None
    simplexes: list[TensorVariable]
    start: np.ndarray
    table: np.ndarray
    sizes: list[int]

    def in_model_units(self, draws: np.ndarray) -> dict[str, np.ndarray]:
        """Return the model's variables, from unbounded draws along the last axis."""
        own, *logs = np.split(draws, np.cumsum(self.sizes)[:-1], axis=-1)
        values = {v.name: softmax(x, axis=-1) for v, x in zip(self.simplexes, logs, strict=True)}
        if self.ancillary is not None:
            family: Any = self.design.family
            values[self.ancillary.name] = family.constrain(own) * family.unit(self.design.observed)
        if self.random_share is not None:
            values[self.random_share.name] = expit(own[..., 0])
        return values


def _joint_student_t(nu: np.ndarray, mu: np.ndarray, scale: np.ndarray) -> tuple[Any, ...]:
    variance = scale.flat[0]
    if mu.any() or (scale != variance * np.eye(scale.shape[-1])).any():
        raise NotApplicable("a joint prior of the cutpoints must treat them alike, around zero")
    return JOINT_STUDENT_T, 0, np.sqrt(variance), nu


def read_extras(design: Design, record: Hierarchy, ancillary: TensorVariable | None) -> Extras:
    """Translate the priors of a model's ancillary parameter, random share and simplexes."""
    family: Any = design.family
    share, simplexes = record.mixing.get("random_share"), record.simplexes
    starts, tables = [np.zeros(0)], [np.zeros((0, 5))]
    if ancillary is not None:
        starts[0], unit = family.start(design.observed), family.unit(design.observed)
        if family.ancillary == "cutpoints":
            row = (
                *read_prior(ancillary, MEAN_PRIORS | {pm.MvStudentT: _joint_student_t}),
                CUTPOINT,
            )
        elif isinstance(ancillary.owner.op, pm.LogNormal):
            row = (
                *read_prior(
                    ancillary, {pm.LogNormal: lambda m, s: (NORMAL, m - np.log(unit), s, 0)}
                ),
                PLAIN,
            )
        else:
            row = (*read_prior(ancillary, SD_PRIORS), POSITIVE)
        tables[0] = (
            np.column_stack([np.broadcast_to(np.ravel(entry), starts[0].shape) for entry in row])
            * 1.0
        )
        tables[0][:, SCALE] /= unit if row[-1] == POSITIVE else 1
    if share is not None:
        a, b = map(float, read_prior(share, {pm.Beta: lambda a, b: (a, b)}))
        starts[0], tables[0] = np.log([a / b]), np.array([[0, a, b, 0, LOGIT_BETA]])
    for simplex in simplexes:
        alpha = np.ravel(read_prior(simplex, {pm.Dirichlet: lambda a: (0, 0, a, 0)})[SCALE])
        starts.append(np.log(alpha))
        tables.append(
            np.column_stack([0 * alpha, 0 * alpha, alpha, 0 * alpha, 0 * alpha + LOG_GAMMA])
        )
    sizes = [len(start) for start in starts]
    return Extras(
        design, ancillary, share, simplexes, np.concatenate(starts), np.vstack(tables), sizes
    )
