"""What `hierarchy` leaves on its slopes, for the samplers and for `Design.attach`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from pytensor.tensor import TensorVariable

from pymc_conjoint.design.design import Design
from pymc_conjoint.design.graph import hierarchy_of
from pymc_conjoint.model.correlation import Bartlett
from pymc_conjoint.model.layout import Layout
from pymc_conjoint.model.learned import DefaultPriors
from pymc_conjoint.model.priors import Piece
from pymc_conjoint.model.segments import Segments
from pymc_conjoint.model.symmetry import Effects


@dataclass
class Hierarchy:
    """What `hierarchy` added to a model.

    Attributes
    ----------
    layout : Layout
    effects : Effects
    defaults : DefaultPriors
    design : Design or None
    respondents : list
        The labels of the slopes' rows.
    eta : float
        The shape of the LKJ prior, where the correlations have their full strength.
    learns_strength : bool
    segments : Segments or None
    correlated, random_answers : bool
        As in `hierarchy`.
    population : dict
        The names of the ``mean``, ``gamma``, ``sd``, ``corr`` and so on that the model has.
    pieces, wholes : dict
        For the effects' means, covariate effects and scales: the variables that carry their priors,
        and the name of the one that they make up.
    scales : list of tensor
        The scales that the default priors learn, kind by kind.
    strength : list of tensor
        The learned strength of the correlations, if there is one.
    auxiliary : list of tensor
        The offsets, then the free variables of the correlations.
    mixing : dict
        The free ``weight``, ``membership``, ``member``, ``random_share`` and ``is_random``.
    simplexes : list of tensor
        One for each monotonic coefficient.
    slopes_name : str
    z : tensor or None
        The covariates, as data of the model.
    centre, root : tensor or None
        The mean of each respondent's random slopes, and a factor of their covariance.
    """

    layout: Layout
    effects: Effects
    defaults: DefaultPriors
    design: Design | None
    respondents: list[Any]
    eta: float
    learns_strength: bool
    segments: Segments | None
    correlated: bool
    random_answers: bool
    population: dict[str, str] = field(default_factory=dict)
    pieces: dict[str, list[Piece]] = field(default_factory=dict)
    wholes: dict[str, str] = field(default_factory=dict)
    scales: list[TensorVariable] = field(default_factory=list)
    strength: list[TensorVariable] = field(default_factory=list)
    auxiliary: list[TensorVariable] = field(default_factory=list)
    mixing: dict[str, TensorVariable] = field(default_factory=dict)
    simplexes: list[TensorVariable] = field(default_factory=list)
    slopes_name: str = ""
    z: TensorVariable | None = None
    centre: TensorVariable | None = None
    root: TensorVariable | None = None

    @property
    def is_random(self) -> TensorVariable | None:
        """Who answers at random, if anyone may."""
        return self.mixing.get("is_random")

    @property
    def indicators(self) -> list[TensorVariable]:
        """The discrete variables, which have an entry for each respondent."""
        return [self.mixing[key] for key in ("member", "is_random") if key in self.mixing]

    @property
    def governed(self) -> list[TensorVariable]:
        """The variables whose priors depend on what is learned, and on nothing else."""
        pieces = [piece for pieces in self.pieces.values() for piece in pieces]
        variables = [piece.variable for piece in pieces if piece.default is not None]
        variables += [self.mixing[key] for key in self.mixing.keys() & {"membership"}]
        return [*variables, *self.scales, *self.auxiliary[1:]]

    @property
    def names(self) -> list[str]:
        """The variables that describe the population."""
        return [*self.population.values(), *self.wholes.values()]

    @property
    def is_pooled(self) -> bool:
        """Whether no variable has an entry for each respondent."""
        return not self.auxiliary and not self.indicators

    @property
    def bartlett(self) -> Bartlett:
        """The layout of the correlations' free variables."""
        layout = self.effects.layout
        return Bartlett.of(layout.blocks[layout.random], self.eta)

    @property
    def variables(self) -> list[TensorVariable]:
        """The free variables, or what a prior object made in their place."""
        pieces = [piece.variable for pieces in self.pieces.values() for piece in pieces]
        return [*self.scales, *self.strength, *pieces, *self.auxiliary, *self.mixing.values()]

    def as_effects(self, initvals: Mapping[str, Any]) -> dict[str, Any]:
        """Restate starting values for the slopes' means and scales as those of the effects."""
        start = dict(initvals)
        effects = self.effects
        for key in self.wholes.keys() & {"mean", "gamma", "sd"}:
            name = self.population[key]
            if name == self.wholes[key] or isinstance(given := start.pop(name, "unset"), str):
                continue
            if key == "sd":
                random = self.layout.random
                own = np.searchsorted(random, effects.siblings[effects.layout.random])
                start[self.wholes[key]] = np.broadcast_to(given, random.shape)[own]
                continue
            values = np.broadcast_to(given, self.layout.shifts.shape[key == "mean" :])
            if key == "gamma":
                values = np.linalg.solve(effects.covariate_contrasts, values)
            start[self.wholes[key]] = values @ effects.inverse().T
        return start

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
        if self.design in (None, design) or self.is_pooled:
            return design.respondent_index
        rows = pd.Index(self.respondents).get_indexer(design.respondents)
        if (rows < 0).any():
            raise ValueError(
                f"The slopes have no row for respondent {design.respondents[rows.argmin()]!r}. "
                "Build the hierarchy from the design that has everyone."
            )
        return rows[design.respondent_index]


def hierarchies(model: pm.Model) -> list[Hierarchy]:
    """List the hierarchies in a model."""
    found = map(hierarchy_of, model.unobserved_RVs)
    return list({id(record): record for record in found if record is not None}.values())
