"""Keeping individuals out of the page: which filters it may offer, and who stands for their people.

The page holds slopes only for kinds of people, computed from the population's parameters. A kind is
a large group of respondents with the same traits, or is made up from the means of such a group
(microaggregation). So it has nobody's own part-worths, covariates or weight.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg

from pymc_conjoint.design.groups import By, bins_by_column
from pymc_conjoint.design.steps import MAX_TESTED_VALUES, combination_codes
from pymc_conjoint.design.study import Study
from pymc_conjoint.design.weights import orthonormal_basis
from pymc_conjoint.estimands.audience import Audience, choose_audience
from pymc_conjoint.estimands.fitted import Fitted
from pymc_conjoint.io.columns import is_number, label_of

#: The fewest respondents in a filter, in the difference between two filters, and behind a kind.
MIN_BASE = 10
_MOST_EXACT_KINDS = 32
_MOST_CLUSTERS = 16
#: Above this leverage, some effect of the covariates is mostly one person's own.
_MOST_LEVERAGE = 0.5


@dataclass(frozen=True)
class Filter:
    """A subgroup that the page offers: its label, and flags for its respondents."""

    label: str
    members: np.ndarray


def safe_filters(fitted: Fitted, by: By) -> list[Filter]:
    """List everyone, and then the subgroups. Of the default ones, unsafe ones are not offered."""
    counted = fitted.study.weights > 0
    if counted.sum() < MIN_BASE:
        raise ValueError(
            f"A page needs at least {MIN_BASE} respondents, or it would single them out."
        )
    filters = [Filter("Everyone", counted)]
    for candidate in _default_filters(fitted.study) if by is None else _given_filters(fitted, by):
        candidate = replace(candidate, members=candidate.members & counted)
        fault = _fault(candidate, filters, counted)
        if fault is None:
            filters.append(candidate)
        elif by is not None:
            raise ValueError(
                f"The filter {candidate.label!r} {fault}, whom the page would single out. It takes "
                f"{MIN_BASE}: merge small groups, use wider bins, or leave the column out of by=."
            )
    return filters


def _few_valued(study: Study) -> dict[str, pd.Series]:
    """Return the model's traits that are levels, or numbers with a few values."""
    columns = {name: study.people[name] for name in study.coding.names(personal=True)}
    return {
        name: column
        for name, column in columns.items()
        if not is_number(column) or column.nunique() <= MAX_TESTED_VALUES
    }


def _rare_and_hosts(column: pd.Series, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Flag the people with a rare value, and those among whom they are hidden.

    If they are many in all, they hide among each other. Otherwise they join the largest group.
    """
    level = pd.factorize(column)[0]
    counts = np.bincount(level, weights > 0)
    is_rare = counts[level] < MIN_BASE
    if np.count_nonzero(weights[is_rare]) >= MIN_BASE:
        return is_rare, is_rare
    return is_rare, level == counts.argmax()


def _default_filters(study: Study) -> list[Filter]:
    """List the groups of the model's traits that have a few values."""
    filters = []
    for name, column in _few_valued(study).items():
        if column.nunique() > MAX_TESTED_VALUES:
            continue
        is_rare, is_host = _rare_and_hosts(column, study.weights)
        for value in column[~is_rare].drop_duplicates().sort_values():
            members = (column == value).to_numpy()
            if is_host[members].any():
                members = members | is_rare
            filters.append(Filter(f"{name}: {label_of(value)}", members))
    return filters


def _given_filters(fitted: Fitted, by: By) -> list[Filter]:
    filters = []
    for name, bins in bins_by_column(by).items():
        if name == "segment" and fitted.segments > 1:
            continue
        audience = choose_audience(fitted, "population", {name: bins})
        (labels,) = audience.coords.values()
        for index, label in enumerate(labels):
            filters.append(Filter(f"{name}: {label_of(label)}", audience.group == index))
    return filters


def _fault(candidate: Filter, offered: list[Filter], counted: np.ndarray) -> str | None:
    """Say how a filter would isolate a few people, alone or by subtraction from another."""
    if (count := candidate.members.sum()) < MIN_BASE:
        return f"holds {count} of the respondents"
    for other in offered:
        differing = (candidate.members != other.members).sum()
        for count in (differing, counted.sum() - differing):
            if 0 < count < MIN_BASE:
                return f"and {other.label!r} together isolate {count} of the respondents"
    return None


def offered_segments(fitted: Fitted) -> list[int]:
    """List the segments that are large enough to be filters, and refuse a class of a few people."""
    if fitted.segments == 1:
        return []
    member = fitted.personal["member"].values
    chances = np.array([(member == each).mean(axis=(0, 1)) for each in range(fitted.segments)])
    is_large = chances.sum(axis=1) >= MIN_BASE
    # A class's slopes are its members' own, while a component's members vary around its mean.
    if not fitted.normal.size and (chances[~is_large] > 0.5).any():
        raise ValueError(
            f"A class has fewer than {MIN_BASE} members, whose part-worths the page would give "
            "away. Fit fewer classes."
        )
    return np.flatnonzero(is_large).tolist()


class _Kind(NamedTuple):
    """Some people: their mean traits, total weight and effective number."""

    traits: np.ndarray
    weight: float
    size: float


def stand_ins(fitted: Fitted, everyone: Audience, filters: list[Filter]) -> Audience:
    """Return kinds of people in the place of the respondents, with a group for each filter."""
    traits = _without_rare(fitted, np.hstack([everyone.z, everyone.multiplier]))
    # Clusters should not depend on the covariates' units.
    scale = traits.std(axis=0)
    scale[np.ptp(traits, axis=0) == 0] = 1
    kinds: list[_Kind] = []
    group = []
    for index, each in enumerate(filters):
        found = _kinds(traits[each.members] / scale, everyone.weight[each.members])
        group += [index] * len(found)
        kinds += found
    made_up = np.array([kind.traits for kind in kinds]) * scale
    z, multiplier = np.hsplit(made_up, [everyone.z.shape[1]])
    return replace(
        everyone,
        z=z,
        multiplier=multiplier,
        group=np.array(group),
        weight=np.array([kind.weight for kind in kinds]),
        size=np.array([kind.size for kind in kinds]),
        stratum=np.arange(len(kinds)),
        tasks=None,
    )


def _without_rare(fitted: Fitted, traits: np.ndarray) -> np.ndarray:
    """Blur the traits that only a few people have, whose effects are those people's own tastes."""
    study = fitted.study
    coding = study.coding
    traits = traits.copy()
    for name, column in _few_valued(study).items():
        is_rare, is_host = _rare_and_hosts(column, study.weights)
        reading = [
            name in coding.names(personal=True, columns=[each])
            for each in (*coding.covariates, *coding.columns)
        ]
        hosts = np.average(traits[is_host], axis=0, weights=study.weights[is_host])
        traits[np.ix_(is_rare, reading)] = hosts[reading]
    is_outlier = (orthonormal_basis(traits) ** 2).sum(axis=1) > _MOST_LEVERAGE
    traits[is_outlier] = np.median(traits, axis=0)
    return traits


def _kinds(traits: np.ndarray, weights: np.ndarray) -> list[_Kind]:
    """Describe one filter's people by their common kinds, and by made-up ones for the rest."""

    def merged(rows: np.ndarray) -> _Kind:
        total = weights[rows].sum()
        size = total**2 / (weights[rows] ** 2).sum()
        return _Kind(weights[rows] @ traits[rows] / total, total, size)

    kind = combination_codes(list(traits.T))[0]
    counts = np.bincount(kind)
    largest = np.argsort(-counts, kind="stable")[:_MOST_EXACT_KINDS]
    exact = largest[counts[largest] >= MIN_BASE]
    if 0 < len(kind) - counts[exact].sum() < MIN_BASE:
        exact = exact[:-1]
    found = [merged(np.flatnonzero(kind == each)) for each in exact]
    rest = np.flatnonzero(~np.isin(kind, exact))
    if not rest.size:
        return found

    clusters = _clusters(traits, rest, min(_MOST_CLUSTERS, len(rest) // MIN_BASE))
    means = [merged(rows) for rows in clusters]
    deviations = [
        np.sqrt(weights[rows, None]) * (traits[rows] - mean.traits)
        for rows, mean in zip(clusters, means, strict=True)
    ]
    # Means alone would lose the variance within clusters, so each becomes a mirrored pair. Offsets
    # are as near each cluster's main axis as they can be while they have the scatter of them all.
    scatter = _main_axes(np.vstack(deviations))[: len(clusters)]
    own_axes = np.array([_main_axes(rows)[0] for rows in deviations])
    offsets = linalg.polar(own_axes @ scatter.T)[0] @ scatter
    for mean, offset in zip(means, offsets, strict=True):
        step = offset / np.sqrt(mean.weight)
        pair = (mean.traits + step, mean.traits - step)
        found += [_Kind(each, mean.weight / 2, mean.size / 2) for each in pair]
    return found


def _main_axes(deviations: np.ndarray) -> np.ndarray:
    """Return the principal axes as rows, each as long as the scatter along it."""
    _, lengths, axes = np.linalg.svd(deviations, full_matrices=False)
    return lengths[:, None] * axes


def _clusters(traits: np.ndarray, rows: np.ndarray, count: int) -> list[np.ndarray]:
    """Split rows into clusters of equal size, by cutting across their main axis again and again."""
    if count == 1:
        return [rows]
    centred = traits[rows] - traits[rows].mean(axis=0)
    ordered = rows[np.argsort(centred @ _main_axes(centred)[0], kind="stable")]
    first = count // 2
    cut = len(rows) * first // count
    return _clusters(traits, ordered[:cut], first) + _clusters(traits, ordered[cut:], count - first)
