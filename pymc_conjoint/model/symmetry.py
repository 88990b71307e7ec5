"""Priors that treat all the levels of an attribute or a covariate alike.

With one coefficient for each level but the first, the first alone has no variance of its own, and
results move with its choice. So the priors are on effects, of which coefficients are contrasts.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from pymc_conjoint.design.coding import Coding
from pymc_conjoint.model.contrasts import (
    FactorTerm,
    centring,
    factor_terms,
    level_effects,
    loadings,
    orthogonal_effects,
)
from pymc_conjoint.model.layout import Layout
from pymc_conjoint.model.own_priors import OwnPriors

type Symmetric = bool | Sequence[str] | None

#: The fields of `Layout` that a reference level's effect copies from another level's.
_BY_COEF = ("coef_scale", "coef_reach", "centre", "pinned", "blocks", "shifts")


@dataclass(frozen=True)
class Effects:
    """What a hierarchy's priors are on: one effect for each coefficient, then some more.

    Attributes
    ----------
    layout : Layout
        Its ``z`` has a column for each effect of the covariates.
    contrasts : ndarray, (coef, effect)
        Turns effects into coefficients.
    covariate_contrasts : ndarray, (covariate, covariate effect)
        Does the same along the covariates.
    siblings : ndarray, (effect,)
        Each effect's own coefficient, or another of its term.
    labels, covariate_labels : list of str
    """

    layout: Layout
    contrasts: np.ndarray
    covariate_contrasts: np.ndarray
    siblings: np.ndarray
    labels: list[str]
    covariate_labels: list[str]

    @classmethod
    def plain(cls, layout: Layout) -> Self:
        """Put the priors on the coefficients themselves."""
        size = len(layout.coefs)
        return cls(
            layout,
            contrasts=np.eye(size),
            covariate_contrasts=np.eye(len(layout.covariates)),
            siblings=np.arange(size),
            labels=[label for label, _ in layout.coefs],
            covariate_labels=[label for label, _ in layout.covariates],
        )

    @property
    def between_means(self) -> np.ndarray:
        """The ``contrasts`` of the population's means, of which a pinned one stays at zero."""
        is_pinned = self.layout.pinned[: len(self.contrasts)]
        return self.contrasts * ~is_pinned[:, None]

    @property
    def to_cutpoints(self) -> np.ndarray:
        """What each effect's mean would add to a pinned intercept. Cutpoints take it instead."""
        return (self.contrasts - self.between_means).sum(axis=0)

    @property
    def between_slopes(self) -> np.ndarray:
        """The part of ``contrasts`` that takes random effects to random slopes."""
        random = self.layout.random
        return self.contrasts[np.ix_(random[random < len(self.contrasts)], random)]

    @property
    def scaled_contrasts(self) -> np.ndarray:
        """The ``contrasts`` between scaled columns, well conditioned whatever the user's units."""
        scale = self.layout.coef_scale
        return scale[: len(self.contrasts), None] * self.contrasts / scale

    def inverse(self, only_random: bool = False) -> np.ndarray:
        """Return what turns coefficients into the least effects that give them."""
        effects = self.layout.random if only_random else np.arange(len(self.labels))
        coefs = effects[effects < len(self.contrasts)]
        scale = self.layout.coef_scale
        scaled = np.linalg.pinv(self.scaled_contrasts[np.ix_(coefs, effects)])
        return scaled * scale[coefs] / scale[effects, None]


def is_identity(contrasts: np.ndarray) -> bool:
    """Tell whether some effects are just the coefficients."""
    rows, columns = contrasts.shape
    return rows == columns and np.allclose(contrasts, np.eye(rows), atol=0)


def choose_effects(
    layout: Layout,
    coding: Coding | None,
    symmetric: Symmetric,
    priors: Mapping[str, Any],
    has_segments: bool,
) -> Effects:
    """Treat levels alike wherever the priors are the defaults, or ``symmetric`` asks for it."""
    if coding is None:
        if symmetric is not None:
            raise ValueError("symmetric= needs a design, to know which slopes are an attribute's.")
        return Effects.plain(layout)
    own = OwnPriors.of(layout, priors)
    terms = factor_terms(coding.coefs, coding)
    terms = [term for term in terms if not layout.is_log[term.members].any()]
    eligible = [term.name for term in terms if _can_vary_by_level(term, layout)]
    if symmetric is None or symmetric is False:
        chosen = [t.name for t in terms if t.name in eligible and not own.by_coef[t.members].any()]
    else:
        chosen = _requested_terms(symmetric, eligible)
    if not isinstance(symmetric, bool | None):
        terms = [term for term in terms if term.name in chosen or term.name not in eligible]

    effects = _coefficient_effects(layout, coding, terms, chosen, own, has_segments)
    if not own.gamma.any():
        effects = _with_covariate_effects(effects, coding)
    if symmetric is not False:
        return effects
    if is_identity(effects.contrasts) and is_identity(effects.covariate_contrasts):
        raise ValueError(
            "symmetric=False changes nothing here: no default prior in this model depends on a "
            "reference level or on a number's origin. Leave it out."
        )
    return Effects.plain(layout)


def _requested_terms(symmetric: Symmetric, eligible: list[str]) -> list[str]:
    if not eligible:
        raise ValueError(
            "symmetric= puts your priors on every level of a factor with three or more, if its "
            "slopes are random, correlated and unconstrained. This model has none. Leave it out."
        )
    if symmetric is True:
        return eligible
    if not isinstance(symmetric, Sequence) or not set(symmetric) <= set(eligible):
        raise ValueError(f"symmetric= takes True, False or some of {eligible}.")
    return list(symmetric)


def _is_uniform(term: FactorTerm, layout: Layout) -> bool:
    """Tell whether a term's coefficients are all fixed or all correlated, and shifted alike."""
    shifts = layout.shifts[:, term.members]
    return np.ptp(layout.blocks[term.members]) == 0 and bool((shifts == shifts[:, :1]).all())


def _has_many_levels(term: FactorTerm) -> bool:
    return len(term.factors) == 1 and len(term.members) > 1


def _can_vary_by_level(term: FactorTerm, layout: Layout) -> bool:
    is_random = layout.blocks[term.members[0]] >= 0
    return _has_many_levels(term) and is_random and _is_uniform(term, layout)


def _coefficient_effects(
    layout: Layout,
    coding: Coding,
    terms: list[FactorTerm],
    chosen: list[str],
    own: OwnPriors,
    has_segments: bool,
) -> Effects:
    """Give each term the effects that suit it; the ``chosen`` get a random one for each level."""
    effects = Effects.plain(layout)
    is_open = ~(own.by_coef | layout.is_log)
    is_open[list(coding.monotonic)] = False
    for term in terms:
        members = term.members
        if term.name in chosen:
            effects = _with_reference(effects, term)
            columns = [*members, len(effects.labels) - 1]
            patterns = [level_effects(len(columns))]
        elif is_open[members].all() and _is_uniform(term, layout):
            effects = replace(effects, labels=_relabelled(effects.labels, term))
            columns = members
            patterns = [orthogonal_effects(len(levels) + 1) for levels in term.factors]
        else:
            has_reference = _has_many_levels(term) and not term.factors[0][0].effects
            if has_reference and not own.mean[members].any() and not has_segments:
                effects = _with_fixed_reference(effects, term, own)
            continue
        for rows, matrix in loadings(term, patterns, coding.coefs):
            is_lower_order = rows != members
            if is_lower_order and not is_open[rows + members].all():
                continue
            if not is_lower_order or _can_absorb(layout, rows, members[0], has_segments):
                effects.contrasts[np.ix_(rows, columns)] = matrix
    return _with_centred_numbers(effects, coding, is_open, has_segments)


def _with_centred_numbers(
    effects: Effects, coding: Coding, is_open: np.ndarray, has_segments: bool
) -> Effects:
    """Put priors on effects at the numbers' means, so that their origins do not matter."""
    layout = effects.layout
    to_zero = np.eye(len(coding.coefs))
    # A coefficient that some number is not centred for keeps its widened prior.
    reach = np.ones(len(layout.coefs))
    for lower, higher, multiple in centring(coding.coefs):
        if is_open[[lower, higher]].all() and _can_absorb(layout, [lower], higher, has_segments):
            to_zero[lower, higher] = multiple
        else:
            reach[effects.siblings == lower] = layout.coef_reach[lower]
    return replace(
        effects,
        layout=replace(layout, coef_reach=reach),
        contrasts=to_zero @ effects.contrasts,
    )


def _can_absorb(layout: Layout, rows: list[int], source: int, has_segments: bool) -> bool:
    """Tell whether coefficients can take in another's effects, and vary as the formula says."""
    is_common = layout.blocks[source] < 0 and not has_segments
    is_together = (layout.blocks[rows] == layout.blocks[source]).all()
    is_shifted_too = (layout.shifts[:, rows] >= layout.shifts[:, [source]]).all()
    return bool((is_common or is_together) and is_shifted_too)


def _with_reference(effects: Effects, term: FactorTerm) -> Effects:
    """Append an effect for a term's reference level, like those of its other levels."""
    layout = effects.layout
    kept = [*range(len(layout.coefs)), term.members[0]]
    label = f"{term.name} (reference)"
    wider = {name: getattr(layout, name)[..., kept] for name in _BY_COEF}
    return replace(
        effects,
        layout=replace(layout, coefs=[*layout.coefs, (label, term.name)], **wider),
        contrasts=np.pad(effects.contrasts, ((0, 0), (0, 1))),
        siblings=effects.siblings[kept],
        labels=[*effects.labels, label],
    )


def _with_fixed_reference(effects: Effects, term: FactorTerm, own: OwnPriors) -> Effects:
    """Treat levels alike in the means, and leave the variation between people to the slopes."""
    effects = _with_reference(effects, term)
    effects.layout.blocks[-1] = -1
    effects.layout.shifts[:, -1] &= not own.gamma[:, term.members].any()
    effects.contrasts[term.members, -1] = -1
    return effects


def _with_covariate_effects(effects: Effects, coding: Coding) -> Effects:
    """Treat the levels of each covariate alike. Z is centred, so no constant needs a place."""
    layout = effects.layout
    contrasts = effects.covariate_contrasts.copy()
    labels = effects.covariate_labels
    for term in factor_terms(coding.covariates, coding):
        labels = _relabelled(labels, term)
        patterns = [orthogonal_effects(len(levels) + 1) for levels in term.factors]
        for rows, matrix in loadings(term, patterns, coding.covariates):
            if (layout.shifts[rows] >= layout.shifts[term.members].any(axis=0)).all():
                contrasts[np.ix_(rows, term.members)] = matrix
    to_zero = np.eye(len(contrasts))
    for lower, higher, multiple in centring(coding.covariates):
        if (layout.shifts[lower] >= layout.shifts[higher]).all():
            to_zero[lower, higher] = multiple
    contrasts = to_zero @ contrasts
    return replace(
        effects,
        layout=replace(layout, z=layout.z @ contrasts),
        covariate_contrasts=contrasts,
        covariate_labels=labels,
    )


def _relabelled(labels: list[str], term: FactorTerm) -> list[str]:
    """Label a term's orthogonal effects, which belong to no one level."""
    if len(term.members) == 1:
        return labels
    renamed = list(labels)
    for number, index in enumerate(term.members, 1):
        renamed[index] = f"{term.name} (contrast {number})"
    return renamed
