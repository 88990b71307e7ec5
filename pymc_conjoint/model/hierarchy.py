"""The respondent hierarchy: slopes that are multivariate normal around shifted means."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_conjoint.design.coding import INTERCEPT
from pymc_conjoint.design.design import Design
from pymc_conjoint.model.correlation import Bartlett
from pymc_conjoint.model.layout import Layout, plain_layout
from pymc_conjoint.model.priors import (
    ETA,
    Piece,
    add_simplex,
    check_priors,
    mean_prior,
    population_parameter,
)


@dataclass
class Hierarchy:
    """What `hierarchy` added to a model, for the samplers and for `Design.attach`.

    Attributes
    ----------
    layout : Layout
    design : Design or None
    respondents : list
        The labels of the slopes' rows.
    eta : float
    population : dict
        The names of the ``mean``, ``gamma``, ``sd`` and ``corr`` that the model has.
    pieces : dict
        For the first three of those, the variables that carry their priors.
    auxiliary : list of tensor
        The offsets, then the free variables of the correlations.
    simplexes : list of tensor
        One for each monotonic coefficient.
    z : tensor or None
        The covariates, as data of the model.
    """

    layout: Layout
    design: Design | None
    respondents: list[Any]
    eta: float
    population: dict[str, str] = field(default_factory=dict)
    pieces: dict[str, list[Piece]] = field(default_factory=dict)
    auxiliary: list[TensorVariable] = field(default_factory=list)
    simplexes: list[TensorVariable] = field(default_factory=list)
    z: TensorVariable | None = None

    @property
    def bartlett(self) -> Bartlett:
        """The layout of the correlations' free variables."""
        return Bartlett.of(self.layout.blocks[self.layout.random], self.eta)

    @property
    def variables(self) -> list[TensorVariable]:
        """The free variables, or what a prior object made in their place."""
        return [p.variable for pieces in self.pieces.values() for p in pieces] + self.auxiliary

    def describes(self, design: Design) -> bool:
        """Tell whether the population parameters say how to draw a new person of ``design``."""
        same_z = np.array_equal(self.layout.z, design.Z) or not (
            self.layout.z.size or design.Z.size
        )
        return same_z and [label for label, _ in self.layout.coefs] == design.coefs

    def rows_for(self, design: Design) -> np.ndarray:
        """Return the row of slopes for each task of a design, matching people by their labels."""
        coefs = [label for label, _ in self.layout.coefs]
        if self.design is not None and coefs != design.coefs:
            raise ValueError(
                f"The slopes are for {coefs}, but this design has {design.coefs}. Give both "
                "designs the same formula and levels=."
            )
        if self.design in (None, design) or not self.auxiliary:
            return design.respondent_index
        rows = pd.Index(self.respondents).get_indexer(design.respondents)
        if (rows < 0).any():
            raise ValueError(
                f"The slopes have no row for respondent {design.respondents[rows.argmin()]!r}. "
                "Build the hierarchy from the design that has everyone."
            )
        return rows[design.respondent_index]


def hierarchy(
    name: str,
    design: Design | None = None,
    *,
    correlated: bool = True,
    priors: Mapping[str, Any] | None = None,
    dims: tuple[str, str] = ("respondent", "coef"),
    Z: Any = None,
    random: Sequence[str] | None = None,
    shifts: Mapping[str, Sequence[str]] | None = None,
) -> TensorVariable:
    r"""Add respondents' slopes, and the population they come from, to the model in context.

    .. math::

        \beta_i \sim \mathrm{MvNormal}(\text{mean} + \Gamma' z_i,\; D R D)

    The model gains ``name``, ``name_mean``, ``name_gamma``, ``name_sd`` and ``name_corr``, as far
    as it has those parameters.

    Parameters
    ----------
    name : str
    design : Design, optional
        Says which slopes are random and what shifts them. Without one, use the last four
        arguments.
    correlated : bool
        False makes all slopes independent.
    priors : dict, optional
        Replaces the priors of ``"mean"`` and ``"gamma"`` (Normal(0, 3)), ``"sd"``
        (HalfNormal(2)) or the LKJ shape ``"eta"`` (2). Give a distribution such as
        ``pm.Normal.dist(0, 1)``, or a dict of them by coefficient or term, in the user's units.
        ``"intercept"`` replaces the prior of an intercept's mean alone, and ``"simplex"`` the
        Dirichlet concentration (2) of monotonic terms.
    dims : (str, str)
        The model's dims for respondents and coefficients.
    Z : array_like or DataFrame, (respondent, covariate), optional
        Covariates of the respondents. They are centred for you.
    random : list of str, optional
        The coefficients that vary between respondents. By default, all.
    shifts : dict, optional
        For a covariate, the coefficients that it shifts. By default, the random ones.

    Returns
    -------
    tensor
        The slopes in the user's units, with dims (respondent, coef); or (coef,) if none varies.
    """
    model = pm.modelcontext(None)
    if design is None:
        layout = plain_layout(model, dims, Z, random, shifts or {})
    elif not isinstance(design, Design):
        raise TypeError(f"design must be a Design, not {type(design).__name__}. Pass Z by name.")
    elif Z is not None or random is not None or shifts is not None:
        raise ValueError("A design's formula and covariates= replace Z=, random= and shifts=.")
    else:
        layout = Layout.of(design)
        respondents = _add_dim(model, name, dims[0], design.respondents) if design.slopes else ""
        dims = (respondents, _add_dim(model, name, dims[1], design.coefs))
    if not correlated:
        independent = np.where(layout.blocks >= 0, np.arange(len(layout.blocks)), -1)
        layout = replace(layout, blocks=independent)
    priors = priors or {}
    has = {"mean": True, "gamma": layout.shifts.any(), "sd": layout.random.size}
    monotonic = design.structure.coding.monotonic if design else {}
    has["intercept"] = (
        any(label == INTERCEPT for label, _ in layout.coefs) and not layout.pinned.any()
    )
    has["simplex"] = bool(monotonic)
    check_priors(priors, [key for key, present in has.items() if present])
    record = Hierarchy(
        layout, design, list(model.coords.get(dims[0], ())), float(priors.get("eta", ETA))
    )
    slopes = _Builder(model, name, dims, record, priors).slopes(correlated)
    simplex = priors.get("simplex")
    known = [label for index in monotonic for label in layout.coefs[index]]
    if isinstance(simplex, Mapping) and not simplex.keys() <= set(known):
        raise ValueError(f"priors['simplex'] names {list(simplex)}; the model has {known}.")
    for number, (index, levels) in enumerate(monotonic.items()):
        label = f"{name}_simplex{number + 1 if number else ''}"
        dim = _add_dim(
            model, name, f"{label}_step", [f"{layout.coefs[index][0]}: {v}" for v in levels[1:]]
        )
        record.simplexes.append(
            add_simplex(label, simplex, layout.coefs[index], dim, len(levels) - 1)
        )
    slopes.tag.conjoint_hierarchy = record
    return slopes


def hierarchies(model: pm.Model) -> list[Hierarchy]:
    """List the hierarchies in a model."""
    found = (getattr(v.tag, "conjoint_hierarchy", None) for v in model.unobserved_RVs)
    return list({id(record): record for record in found if record is not None}.values())


def _add_dim(model: pm.Model, name: str, dim: str, labels: Sequence[Any]) -> str:
    """Add a dim, prefixed with ``name`` if the model already uses it for other labels."""
    if dim in model.coords and tuple(model.coords[dim] or ()) != tuple(labels):
        dim = f"{name}_{dim}"
    model.add_coord(dim, labels)
    return dim


class _Builder:
    """Adds a hierarchy's variables to a model, and notes them in its record."""

    def __init__(
        self,
        model: pm.Model,
        name: str,
        dims: tuple[str, str],
        record: Hierarchy,
        priors: Mapping[str, Any],
    ) -> None:
        self.model, self.name, self.dims = model, name, dims
        self.record, self.layout, self.priors = record, record.layout, priors

    def slopes(self, correlated: bool) -> TensorVariable:
        layout = self.layout
        centre = self._parameter(
            "mean",
            self.dims[1:],
            layout.coef_scale / layout.coef_reach,
            layout.coefs,
            ~layout.pinned,
        )
        if layout.shifts.any():
            centre = centre + self._shift()
        if layout.random.size:
            deviation = self._deviation(correlated)
            if layout.random.size < len(layout.coefs):
                deviation = deviation @ pt.eye(len(layout.coefs))[layout.random]
            centre = centre + deviation
        return centre if centre.ndim == 1 else pm.Deterministic(self.name, centre, dims=self.dims)

    def _parameter(
        self, key: str, dims: tuple[str, ...], scale: np.ndarray, names: Any, free: Any = None
    ) -> TensorVariable:
        variable, self.record.pieces[key] = population_parameter(
            f"{self.name}_{key}",
            key,
            mean_prior(self.priors) if key == "mean" else self.priors.get(key),
            dims=dims,
            scale=scale,
            names=names,
            free=free,
            centre=self.layout.centre if key == "mean" else None,
        )
        self.record.population[key] = variable.name
        return variable

    def _shift(self) -> TensorVariable:
        layout = self.layout
        dim = _add_dim(self.model, self.name, "covariate", [c[0] for c in layout.covariates])
        names = [
            [*((z, x) for z in covariate for x in coef), *coef, *covariate]
            for covariate in layout.covariates
            for coef in layout.coefs
        ]
        scale = np.outer(layout.covariate_scale, layout.coef_scale)
        gamma = self._parameter("gamma", (dim, self.dims[1]), scale, names, layout.shifts)
        self.record.z = pm.Data(f"{self.name}_Z", layout.z, dims=(self.dims[0], dim))
        return self.record.z @ gamma

    def _deviation(self, correlated: bool) -> TensorVariable:
        layout, name = self.layout, self.name
        names = [layout.coefs[index] for index in layout.random]
        labels = [label for label, _ in names]
        dim = _add_dim(self.model, name, "slope", labels)
        sd = self._parameter("sd", (dim,), layout.coef_scale[layout.random], names)
        cholesky, free = self.record.bartlett.add_to_model(f"{name}_corr")
        if free or (correlated and len(labels) == 1):
            dims = (dim, _add_dim(self.model, name, "slope2", labels))
            corr = pm.Deterministic(f"{name}_corr", cholesky @ cholesky.T, dims=dims)
            self.record.population["corr"] = corr.name
        offset = pm.Normal(f"{name}_offset", dims=(self.dims[0], dim))
        self.record.auxiliary = [offset, *free]
        return offset @ (sd[:, None] * cholesky).T if free else offset * sd
