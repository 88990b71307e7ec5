"""Reading a model's priors into the tables that the compiled moves use."""

from typing import Any

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable

from pymc_conjoint.design.graph import fixed_value
from pymc_conjoint.inference.gibbs.densities import (
    CENTRE,
    FOLDED_STUDENT_T,
    LAPLACE,
    NORMAL,
    SCALE,
    STUDENT_T,
)
from pymc_conjoint.model.learned import LEVEL_DEGREES
from pymc_conjoint.model.priors import Piece

# From each Op's parameters to (kind, centre, scale, degrees of freedom).
MEAN_PRIORS: dict[type, Any] = {
    pm.Normal: lambda mu, sigma: (NORMAL, mu, sigma, 0),
    pm.StudentT: lambda nu, mu, sigma: (STUDENT_T, mu, sigma, nu),
    pm.Cauchy: lambda alpha, beta: (STUDENT_T, alpha, beta, 1),
    pm.Laplace: lambda mu, b: (LAPLACE, mu, b, 0),
}
SD_PRIORS: dict[type, Any] = {
    pm.HalfNormal: lambda loc, sigma: (NORMAL, loc, sigma, 0),
    pm.HalfStudentT: lambda nu, sigma: (STUDENT_T, 0, sigma, nu),
    pm.HalfCauchy: lambda beta: (STUDENT_T, 0, beta, 1),
    pm.Exponential: lambda scale: (LAPLACE, 0, scale, 0),
}


class NotApplicable(ValueError):
    """The structured sampler cannot take this model; the message says why."""


def prior_table(
    pieces: list[Piece], scale: np.ndarray, known: dict[type, Any], value_of: Any = fixed_value
) -> np.ndarray:
    """Return a row for each entry of a parameter, in internal units, where learned scales are 1."""
    table = np.zeros((len(scale), 4))
    for piece in pieces:
        if piece.default is None:
            row = read_prior(piece.variable, known, value_of)
        elif known is SD_PRIORS:
            row = (FOLDED_STUDENT_T, piece.default.centre, piece.default.sigma, LEVEL_DEGREES)
        else:
            row = (NORMAL, piece.default.centre, piece.default.sigma, 0)
        for column, values in enumerate(row):
            table[piece.positions, column] = np.broadcast_to(values, piece.shape).ravel()
        if not (np.isfinite(table).all() and (table[piece.positions, SCALE] > 0).all()):
            raise ValueError(f"The prior of {piece.variable.name} needs a positive, finite scale.")
    table[:, [CENTRE, SCALE]] *= scale[:, None]
    return table


def prior_parameters(variable: TensorVariable, known: dict[Any, Any]) -> list[TensorVariable]:
    """Return the parameters of a variable's prior, which must be one of ``known``."""
    op: Any = getattr(variable.owner, "op", None)
    if not any(isinstance(op, kind) for kind in known):
        names = ", ".join(family.__name__ for family in known)
        raise NotApplicable(f"the prior of {variable.name} is not one of {names}")
    return list(op.dist_params(variable.owner))


def read_prior(
    variable: TensorVariable, known: dict[Any, Any], value_of: Any = fixed_value
) -> tuple[Any, ...]:
    """Return a variable's kind, centre, scale and degrees of freedom."""
    values = [value_of(parameter) for parameter in prior_parameters(variable, known)]
    if any(value is None for value in values):
        raise NotApplicable(f"the prior of {variable.name} is not fixed")
    return next(read for kind, read in known.items() if isinstance(variable.owner.op, kind))(
        *values
    )
