"""The default priors, which learn their scales from the data.

Fixed priors on dozens of means, scales and correlations outvote a few answers a person. So each
prior is set by a product of learned scales, at most one of each kind:

    mean      ~ Normal(0, size[mean] * relevance * term)
    gamma     ~ Normal(0, size[mean] * relevance * term * covariate * shift / 2)
    sd        = size[sd] * relevance * |1 + variation[level] * t|
    relevance = |1 + variation[term] * t|

Only the sizes have units. However many entries there are, the prior on the overall size of the
utilities is then theirs alone. A sparse design also learns how much the levels' scales vary, and
the strength of the correlations. Were either fixed, data that show little of it would count as
evidence that people hardly differ at all.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_conjoint.design.coding import INTERCEPT, SPREAD, Coding
from pymc_conjoint.model.folded import FoldedStudentT
from pymc_conjoint.model.layout import Layout
from pymc_conjoint.model.own_priors import OwnPriors

#: The kinds of learned scale, as positions along the last axis of `DefaultPrior.factors`.
KINDS = ("size", "variation", "term", "relevance", "covariate", "shift")
SIZE, VARIATION, TERM, RELEVANCE, COVARIATE, SHIFT = range(len(KINDS))
#: Sizes and variations are log-normal, with these medians and standard deviations of logarithms.
LOG_NORMAL_PRIORS = {
    (SIZE, "mean"): (1.5, 1.25),
    (SIZE, "sd"): (1.0, 1.25),
    (SIZE, "log_sd"): (0.35, 0.5),
    (VARIATION, "term"): (0.4, 0.75),
    (VARIATION, "level"): (0.3, 0.6),
}
#: How much the levels' scales vary, in a design that says enough about each not to learn it.
FIXED_VARIATION = 0.5
#: The degrees of freedom of the other kinds' Student-t priors, and of each effect's scale. Whole
#: terms differ more than the levels of one: they may vanish, or be several times the usual.
TERM_DEGREES, LEVEL_DEGREES = 3, 7
#: What the learned scales multiply for covariates' effects, on slopes and on a segment's log-odds.
SHIFT_UNIT, MEMBERSHIP_UNIT = 0.5, 1.5
#: The fixed standard deviation of an intercept's mean.
INTERCEPT_SCALE = 3.0


@dataclass(frozen=True)
class DefaultPrior:
    """The priors of a parameter's entries: normal, or folded Student-t for positive ones.

    Attributes
    ----------
    centre, sigma : ndarray
        In the user's units, where every learned scale is one.
    factors : ndarray of int, (..., kind)
        The positions of the entry's learned scales among all of them; -1 for none. A variation
        multiplies ``sigma``, and the others multiply both it and ``centre``.
    is_logarithm : ndarray of bool
        Whether the entry is the mean of a slope's logarithm, to whose centre theirs are added.
    column_scale : ndarray
        The spread of the column that the entry multiplies.
    """

    centre: np.ndarray
    sigma: np.ndarray
    factors: np.ndarray
    is_logarithm: np.ndarray
    column_scale: np.ndarray

    @classmethod
    def of(cls, centre: Any, sigma: Any, factors: np.ndarray, column_scale: np.ndarray) -> Self:
        """Take the centre and sigma for scaled columns."""
        is_logarithm = np.zeros(column_scale.shape, dtype=bool)
        return cls(centre / column_scale, sigma / column_scale, factors, is_logarithm, column_scale)

    def take(self, entries: np.ndarray) -> Self:
        """Keep some entries, by their flat positions."""
        axes = self.sigma.ndim
        arrays = {field.name: getattr(self, field.name) for field in fields(self)}
        flat = {name: a.reshape(self.sigma.size, *a.shape[axes:]) for name, a in arrays.items()}
        return replace(self, **{name: array[entries] for name, array in flat.items()})

    @property
    def is_rescaled(self) -> np.ndarray:
        """Whether learned scales multiply each entry's ``sigma``."""
        return (self.factors >= 0).any(axis=-1) & ~self.is_logarithm

    def parameters(self, scales: Sequence[TensorVariable]) -> tuple[Any, Any]:
        """Return the centres and sigmas, given the variables of the learned scales."""
        if (self.factors < 0).all():
            return self.centre, self.sigma
        logs = pt.concatenate([pt.log(scale) for scale in scales])
        count = sum(scale.type.shape[0] for scale in scales)
        # Products with constant matrices compile several times faster than indexing does.
        has = self.factors[..., None] == np.arange(count)
        in_product = np.delete(has, VARIATION, axis=-2).any(axis=-2)
        in_sigma = has.any(axis=-2) & ~(in_product & self.is_logarithm[..., None])

        def log_of(is_factor: np.ndarray) -> TensorVariable:
            matrix = is_factor.reshape(-1, count).astype(logs.dtype)
            return (matrix @ logs).reshape(self.sigma.shape)

        centre = self.centre.astype(logs.dtype)
        is_rescaled = self.is_rescaled
        if centre[is_rescaled].any():
            centre = centre * pt.exp(log_of(in_product & is_rescaled[..., None]))
        if self.is_logarithm.any():
            centre = centre + log_of(in_product & self.is_logarithm[..., None])
        return centre, self.sigma.astype(logs.dtype) * pt.exp(log_of(in_sigma))


@dataclass(frozen=True)
class DefaultPriors:
    """The default prior of every entry of a hierarchy, and the scales that those learn.

    Attributes
    ----------
    mean, sd : DefaultPrior, (effect,)
    gamma : DefaultPrior, (covariate effect, effect)
    membership : DefaultPrior, (covariate effect,)
    labels : list of list of str
        For each of `KINDS`, the names of its scales.
    is_sparse : bool
        Whether the design says so little about each person that their levels' variation is learned.
    """

    mean: DefaultPrior
    sd: DefaultPrior
    gamma: DefaultPrior
    membership: DefaultPrior
    labels: list[list[str]]
    is_sparse: bool

    @classmethod
    def of(
        cls,
        layout: Layout,
        coding: Coding | None,
        priors: Mapping[str, Any],
        has_classes: bool,
        is_sparse: bool,
    ) -> Self:
        """Lay out the defaults for a layout of effects. Only entries that use them learn scales."""
        own = OwnPriors.of(layout, priors)
        labels = np.array([label for label, _ in layout.coefs])
        is_intercept = (labels == INTERCEPT) & ~layout.is_log
        # In willingness-to-pay space the other means are in money, and say nothing of this one.
        is_price = np.arange(len(labels)) == (layout.slope_map.price if layout.slope_map else -1)
        numbering = _Numbering(layout, coding, is_sparse)
        factors = numbering.number(
            mean=~(own.mean | layout.pinned | is_intercept | is_price),
            sd=(layout.blocks >= 0) & ~(own.sd | has_classes),
            gamma=layout.shifts & ~own.gamma,
            membership=has_classes and "membership" not in priors,
        )
        mean_unit = np.where(is_intercept, INTERCEPT_SCALE, 1.0) * layout.coef_reach
        mean = DefaultPrior.of(0, mean_unit, factors["mean"], layout.coef_scale)
        shift_scale = np.outer(layout.covariate_scale, layout.coef_scale)
        membership = float(priors.get("membership", MEMBERSHIP_UNIT))
        variation = 1.0 if is_sparse else FIXED_VARIATION
        return cls(
            replace(mean, centre=layout.centre, is_logarithm=layout.is_log),
            DefaultPrior.of(1, variation, factors["sd"], layout.coef_scale),
            DefaultPrior.of(0, SHIFT_UNIT, factors["gamma"], shift_scale),
            DefaultPrior.of(0, membership, factors["membership"], layout.covariate_scale),
            numbering.labels,
            is_sparse,
        )

    @property
    def kinds(self) -> np.ndarray:
        """The kind of each learned scale."""
        return np.repeat(np.arange(len(KINDS)), [len(labels) for labels in self.labels])

    @property
    def relevance(self) -> DefaultPrior:
        """The prior of the learned scales of that kind, which depends on how much terms vary."""
        factors = np.full((len(self.labels[RELEVANCE]), len(KINDS)), -1)
        if len(factors):
            factors[:, VARIATION] = len(self.labels[SIZE]) + self.labels[VARIATION].index("term")
        return DefaultPrior.of(1, 1, factors, np.ones(len(factors)))

    def log_normal(self, kind: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the log-normal priors' parameters, of the sizes or of the variations."""
        pairs = [LOG_NORMAL_PRIORS[kind, label] for label in self.labels[kind]]
        medians, spreads = np.reshape(pairs, (-1, 2)).T
        return np.log(medians), spreads

    def distribution(self, kind: int, earlier: Sequence[TensorVariable]) -> TensorVariable:
        """Return the prior of one kind of learned scale, given the variables of earlier kinds."""
        size = len(self.labels[kind])
        if kind in (SIZE, VARIATION):
            return pm.LogNormal.dist(*self.log_normal(kind))
        if kind == RELEVANCE:
            centre, sigma = self.relevance.parameters(earlier)
            return FoldedStudentT.dist(TERM_DEGREES, centre, sigma, shape=size)
        return pm.HalfStudentT.dist(TERM_DEGREES, sigma=1, shape=size)


class _Numbering:
    """Decides which learned scales each entry has, and numbers them kind by kind."""

    def __init__(self, layout: Layout, coding: Coding | None, is_sparse: bool) -> None:
        variables = coding.variables if coding else {}
        # Ready-made dummies are terms of their own, but levels of one attribute.
        attribute = {dummy: name for name, v in variables.items() for dummy in v.dummies}
        self.terms = [attribute.get(label, term) for label, term in layout.coefs]
        self.covariates = [term for _, term in layout.covariates]
        # A logarithm has no units, and so no part in the size of the utilities.
        self.is_log = layout.is_log | (layout.pinned & (np.array(self.terms) == SPREAD))
        self.variation = {VARIATION: "level"} if is_sparse else {}
        self.labels: list[list[str]] = []

    def number(
        self, mean: np.ndarray, sd: np.ndarray, gamma: np.ndarray, membership: bool
    ) -> dict[str, np.ndarray]:
        """Return `DefaultPrior.factors` of each parameter, given which of its entries learn."""
        wanted: dict[tuple[str, int | tuple[int, int]], dict[int, str]] = {}
        varying = {self.terms[effect] for effect in np.flatnonzero(sd & ~self.is_log)}
        of_means = {
            term: {SIZE: "mean", TERM: term} | ({RELEVANCE: term} if term in varying else {})
            for term in self.terms
        }
        for effect in np.flatnonzero(mean).tolist():
            wanted["mean", effect] = of_means[self.terms[effect]]
        for effect in np.flatnonzero(sd).tolist():
            in_utility = {SIZE: "sd", RELEVANCE: self.terms[effect]}
            scales = {SIZE: "log_sd"} if self.is_log[effect] else in_utility
            wanted["sd", effect] = scales | self.variation
        for row, covariate in enumerate(self.covariates):
            for effect, scales in self._shifts(covariate, gamma[row], of_means).items():
                wanted["gamma", (row, effect)] = scales
            if membership:
                wanted["membership", row] = {COVARIATE: covariate}

        for kind in range(len(KINDS)):
            names = (scales[kind] for scales in wanted.values() if kind in scales)
            labels = list(dict.fromkeys(names))
            # A lone term's scale would only repeat the size.
            is_redundant = kind in (TERM, RELEVANCE) and len(labels) == 1
            self.labels.append([] if is_redundant else labels)
        if self.labels[RELEVANCE]:
            self.labels[VARIATION].append("term")
        pairs = [(kind, name) for kind, names in enumerate(self.labels) for name in names]
        position = {pair: index for index, pair in enumerate(pairs)}

        shapes = {"mean": mean.shape, "sd": sd.shape, "gamma": gamma.shape}
        shapes["membership"] = (len(self.covariates),)
        factors = {key: np.full((*shape, len(KINDS)), -1) for key, shape in shapes.items()}
        for (key, entry), scales in wanted.items():
            for kind, name in scales.items():
                factors[key][entry][kind] = position.get((kind, name), -1)
        return factors

    def _shifts(
        self, covariate: str, learns: np.ndarray, of_means: dict[str, dict[int, str]]
    ) -> dict[int, dict[int, str]]:
        """Return the learned scales of one covariate's effects, by kind."""
        shifted = np.flatnonzero(learns).tolist()
        has_several_terms = len({self.terms[effect] for effect in shifted}) > 1
        found = {}
        for effect in shifted:
            term = self.terms[effect]
            scales = {COVARIATE: covariate}
            if has_several_terms:
                # A covariate often matters for one attribute, and for no other.
                scales[SHIFT] = f"{covariate} on {term}"
            if not self.is_log[effect]:
                scales |= of_means[term]
            found[effect] = scales
        return found
