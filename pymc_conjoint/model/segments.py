"""Segments of a population: the components of a mixture of normals, or latent classes."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any, Literal, Self

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable

type Components = int | Literal["dp"] | None

#: Where a Dirichlet process is cut off. With a concentration of 1, 0.2% of its mass lies beyond.
TRUNCATION = 10
#: Default concentrations. Four keeps a segment that the data need from emptying by chance.
DIRICHLET, PROCESS = 4.0, 1.0


@dataclass(frozen=True)
class Segments:
    """How a population is split.

    Attributes
    ----------
    count : int
    is_normal : bool
        Whether people vary within a segment. In latent classes they do not.
    is_separate : bool
        Whether each has a covariance of its own.
    is_process : bool
        Whether the weights break a stick, rather than being Dirichlet.
    concentration : float
        The prior of the weights.
    """

    count: int
    is_normal: bool
    is_separate: bool
    is_process: bool
    concentration: float

    @classmethod
    def of(
        cls, components: Components, classes: int | None, covariance: str, people: int, priors: Any
    ) -> Self | None:
        """Check the arguments ``components`` and ``classes``; None stands for one segment."""
        if components is not None and classes is not None:
            raise ValueError("Give components= for normal segments or classes=, not both.")
        if covariance not in ("shared", "separate"):
            raise ValueError(f"covariance= must be 'shared' or 'separate', not {covariance!r}.")
        if (is_separate := covariance == "separate") and components is None:
            raise ValueError("covariance='separate' gives one to each of components=. Add those.")
        name, count = ("components", components) if classes is None else ("classes", classes)
        if is_process := isinstance(components, str) and components == "dp":
            count = min(TRUNCATION, people)
        if count is None:
            return None
        if not isinstance(count, Integral) or isinstance(count, bool) or int(count) < 1:
            also = " or 'dp'" * (classes is None)
            raise ValueError(f"{name}= must be a whole number of at least 1{also}, not {count!r}.")
        if int(count) > people:
            raise ValueError(f"{name}={count} is more than the {people} respondents. Use fewer.")
        concentration = float(priors.get("concentration", PROCESS if is_process else DIRICHLET))
        found = cls(int(count), classes is None, is_separate, is_process, concentration)
        return found if found.count > 1 else None

    def add_weights(self, name: str, dim: str) -> TensorVariable:
        """Add the segments' weights, at the average covariates, to the model in context."""
        if self.is_process:
            return pm.StickBreakingWeights(name, self.concentration, self.count - 1, dims=dim)
        return pm.Dirichlet(name, np.full(self.count, self.concentration), dims=dim)


def segment_chances(xp: Any, weight: Any, z: Any, membership: Any) -> Any:
    """Return each person's prior chance of each segment, with axes (..., person, segment)."""
    logits = xp.log(weight)[..., None, :] + z @ membership
    odds = xp.exp(logits - logits.max(axis=-1, keepdims=True))
    return odds / odds.sum(axis=-1, keepdims=True)


def overall_moments(xp: Any, share: Any, means: Any, roots: Any = None) -> dict[str, Any]:
    """Return the ``mean``, ``sd`` and, for normal segments, ``corr`` of a whole population.

    ``share`` has axes (..., segment), ``means`` (..., segment, slope), and ``roots``, the Cholesky
    factors of the segments' covariances, broadcast to one more.
    """
    mean = (share[..., None] * means).sum(axis=-2)
    gaps = means - mean[..., None, :]
    if roots is None:
        return {"mean": mean, "sd": xp.sqrt((share[..., None] * gaps**2).sum(axis=-2))}
    within = roots @ roots.mT + gaps[..., None] * gaps[..., None, :]
    covariance = (share[..., None, None] * within).sum(axis=-3)
    sd = xp.sqrt(xp.diagonal(covariance, axis1=-2, axis2=-1))
    return {"mean": mean, "sd": sd, "corr": covariance / sd[..., None] / sd[..., None, :]}
