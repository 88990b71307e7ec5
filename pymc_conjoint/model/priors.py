"""Priors on the population parameters: the defaults, and the user's replacements."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.shape_utils import change_dist_size
from pymc.distributions.transforms import _default_transform
from pymc.logprob.transforms import LogTransform
from pytensor.tensor import TensorVariable

from pymc_conjoint.model.folded import FoldedStudentT
from pymc_conjoint.model.learned import LEVEL_DEGREES, DefaultPrior
from pymc_conjoint.model.own_priors import EntryNames, matching_key
from pymc_conjoint.model.transforms import Rescaled, SoftPositive

ETA = 2.0
SIMPLEX = 2.0
ANCILLARIES = ("cutpoints", "sigma", "shape", "nest_scale")
#: The keys of ``priors`` that a hierarchy may have a use for, and what gives it one.
_NEEDS = {
    "mean": "a coefficient",
    "gamma": "covariates that shift random slopes",
    "sd": "random slopes, without classes=",
    "eta": "two or more correlated random slopes, without classes=",
    "intercept": "an intercept; an ordinal model has priors['cutpoints'] instead",
    "simplex": "a mo() term",
    "concentration": "components= or classes=",
    "membership": "classes= and covariates=",
    "random_share": "random_answers=True",
}


@dataclass(frozen=True)
class Piece:
    """A variable of the model, and the part of a parameter that it fills.

    Attributes
    ----------
    variable : tensor
    shape : tuple of int
    positions : ndarray
        Its flat positions in the parameter.
    default : DefaultPrior or None
        Its prior, unless that is the user's.
    """

    variable: TensorVariable
    shape: tuple[int, ...]
    positions: np.ndarray
    default: DefaultPrior | None


@dataclass(frozen=True)
class Parameter:
    """The means, covariate effects or scales of a hierarchy, before they are added to a model.

    Attributes
    ----------
    key : {"mean", "gamma", "sd"}
    prior : distribution, dict or None
        What the user gave for ``key``.
    default : DefaultPrior
    names : list
        For each flat entry, the names that select it in a dict, the most specific first.
    resolution : ndarray
        As in `Rescaled`.
    free : ndarray of bool, optional
        The entries that are not fixed at zero.
    copies : tuple of int
        The length of a first axis, along which the prior repeats.
    """

    key: str
    prior: Any
    default: DefaultPrior
    names: EntryNames
    resolution: np.ndarray
    free: np.ndarray | None = None
    copies: tuple[int, ...] = ()

    def add_to_model(
        self, name: str, dims: tuple[str, ...], scales: Sequence[TensorVariable]
    ) -> tuple[TensorVariable, list[Piece]]:
        """Return the parameter and the variables that make it up, given the learned ``scales``."""
        shape = self.default.sigma.shape
        size = self.default.sigma.size
        positions = np.arange(size) if self.free is None else np.flatnonzero(self.free)
        groups = self._groups(positions)
        firsts = size * np.arange(np.prod(self.copies, dtype=int))[:, None]
        is_whole = len(groups) == 1 and len(positions) == size

        pieces = []
        parameter = pt.zeros((*self.copies, size))
        for number, (prior, entries) in enumerate(groups):
            entries = entries.reshape(shape) if is_whole else entries
            part = replace(
                self,
                prior=prior,
                default=self.default.take(entries),
                resolution=np.broadcast_to(self.resolution, shape).ravel()[entries],
            )
            label = name if is_whole else f"{name}_part{number}"
            variable = part._register(label, dims if is_whole else None, scales)
            default = part.default if prior is None else None
            filled = (firsts + entries.ravel()).ravel()
            pieces.append(Piece(variable, self.copies + entries.shape, filled, default))
            if is_whole:
                return variable, pieces
            parameter = parameter[..., entries].set(variable)
        return pm.Deterministic(name, parameter.reshape(self.copies + shape), dims=dims), pieces

    def _groups(self, positions: np.ndarray) -> list[tuple[Any, np.ndarray]]:
        """Split entries by the prior that they get, where None is the default."""
        if not isinstance(self.prior, Mapping):
            return [(self.prior, positions)]
        known = list(dict.fromkeys(name for entry in positions for name in self.names[entry]))
        if unknown := [name for name in self.prior if name not in [*known, None]]:
            raise ValueError(
                f"priors[{self.key!r}] names {unknown}, not in the model. Use {known}."
            )
        groups: dict[Any, list[int]] = {}
        for entry in positions:
            groups.setdefault(matching_key(self.prior, self.names[entry]), []).append(entry)
        return [(self.prior.get(match), np.array(entries)) for match, entries in groups.items()]

    def _register(
        self, name: str, dims: tuple[str, ...] | None, scales: Sequence[TensorVariable]
    ) -> TensorVariable:
        """Add one variable for all the entries, which share their kind of prior."""
        prior = self.prior
        column_scale = self.default.column_scale
        is_sd = self.key == "sd"
        if hasattr(prior, "create_variable") and not self.copies:
            return self._created(name, dims)
        resolution = None
        if prior is None:
            centre, sigma = self.default.parameters(scales)
            if is_sd:
                prior = FoldedStudentT.dist(LEVEL_DEGREES, centre, sigma)
            else:
                prior = pm.Normal.dist(centre, sigma)
            if self.default.is_rescaled.any():
                resolution = self.resolution * self.default.is_rescaled
        model = pm.modelcontext(None)
        variable = resized(self.key, prior, column_scale.shape, model)
        if self.copies:
            variable = change_dist_size(variable, self.copies, expand=True)
        transform = _default_transform(variable.owner.op, variable)
        if is_sd and transform is None:
            raise ValueError("priors['sd'] must be positive, such as pm.HalfNormal.dist(1).")
        if is_sd and isinstance(transform, LogTransform):
            transform = SoftPositive(column_scale, resolution)
        elif transform is None and (resolution is not None or (column_scale != 1).any()):
            transform = Rescaled(column_scale, resolution)
        return model.register_rv(variable, name, dims=dims, default_transform=transform)

    def _created(self, name: str, dims: tuple[str, ...] | None) -> TensorVariable:
        """Let a prior object make the variable."""
        made = self.prior.create_variable(f"{name}_prior")
        created = pt.as_tensor(made, allow_xtensor_conversion=True)
        if created.ndim != self.default.sigma.ndim:
            raise ValueError(
                f"priors[{self.key!r}] must create one value for each entry; give it the dims "
                f"{dims}."
            )
        return pm.Deterministic(name, created, dims=dims)


def check_priors(priors: Mapping[str, Any], used: Sequence[str]) -> None:
    """Refuse priors for parameters that do not exist, in general or in this model."""
    for key in priors:
        if key in ANCILLARIES:
            continue
        if key not in _NEEDS:
            known = [*_NEEDS, *ANCILLARIES]
            raise ValueError(f"priors= has the unknown key {key!r}. Use {known}.")
        if key not in used:
            raise ValueError(
                f"This model has no use for priors[{key!r}], which needs {_NEEDS[key]}. "
                "Leave it out."
            )
    for key in ("eta", "concentration", "membership"):
        number = priors.get(key, 1)
        if not isinstance(number, Real) or not 0 < float(number) < np.inf:
            raise ValueError(f"priors[{key!r}] must be a positive number, not {number!r}.")


def is_bounded(variable: TensorVariable) -> bool:
    """Tell whether a distribution's support is less than the whole line."""
    return _default_transform(variable.owner.op, variable) is not None


def add_simplex(name: str, prior: Any, names: Sequence[str], dim: str, size: int) -> TensorVariable:
    """Add a monotonic coefficient's simplex; ``prior`` is a concentration or a distribution."""
    if isinstance(prior, Mapping):
        prior = prior.get(matching_key(prior, names))
    if not hasattr(prior, "owner"):
        alpha = np.asarray(SIMPLEX if prior is None else prior, dtype=float)
        if alpha.size not in (1, size) or not (alpha > 0).all():
            raise ValueError(f"priors['simplex'] needs one positive number, or {size} of them.")
        prior = pm.Dirichlet.dist(alpha * np.ones(size))
    model = pm.modelcontext(None)
    return model.register_rv(resized("simplex", prior, (size,), model), name, dims=(dim,))


def resized(key: str, prior: Any, shape: tuple[int, ...], model: pm.Model) -> TensorVariable:
    """Check a user's prior, and return a copy of it with the given shape."""
    op = getattr(getattr(prior, "owner", None), "op", None)
    if op is None or not hasattr(op, "ndim_supp") or prior in model.basic_RVs:
        raise TypeError(
            f"priors[{key!r}] must be an unnamed distribution, such as pm.Normal.dist(0, 1), or "
            f"a dict of them by name; got {prior!r}."
        )
    given = prior.type.shape
    pairs = zip(given[::-1], shape[::-1], strict=False)
    if len(given) > len(shape) or any(size not in (None, 1, wanted) for size, wanted in pairs):
        raise ValueError(f"priors[{key!r}] has shape {given}, but must fill the shape {shape}.")
    return change_dist_size(prior, shape[: len(shape) - op.ndim_supp])
