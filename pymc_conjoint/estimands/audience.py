"""Whom an estimand is about: the meaning of ``respondents=`` and ``by=``."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from pymc_conjoint.design.groups import By, OwnColumn, bins_by_column, split, with_own_columns
from pymc_conjoint.design.people import in_order_of, read_weights
from pymc_conjoint.design.steps import MAX_TESTED_VALUES, combination_codes
from pymc_conjoint.design.study import Study
from pymc_conjoint.estimands.fitted import Fitted
from pymc_conjoint.estimands.personas import Strata, read_personas, weight_strata
from pymc_conjoint.estimands.shrinkage import Correction
from pymc_conjoint.estimands.subgroup_fit import require_subgroups_fit
from pymc_conjoint.estimands.traits import Traits, code_people
from pymc_conjoint.io.columns import is_number, label_of, require_column
from pymc_conjoint.io.frames import as_pandas

type Respondents = Literal["population", "sample", "typical"] | pd.DataFrame

type Weights = str | pd.Series | pd.DataFrame | Mapping[Any, float] | Literal[False] | None

_MODES = ("population", "sample", "typical")
_WEIGHTS_PER_SEED = 256


@dataclass(frozen=True)
class Audience:
    """The people over whom predictions are averaged.

    Attributes
    ----------
    slopes : {"new", "own", "mean"}
        Whether they get slopes drawn from the population, their own, or the population's mean.
    z, multiplier : ndarray, (person, covariate) and (person, coef)
        Their centred covariates, and their part of X.
    group, weight : ndarray, (person,)
    size : ndarray, (person,)
        How many people each stands for.
    coords : dict
        The labels of the dims that ``group * split + segment`` runs over, the last one fastest.
    tasks : ndarray or None
        How many of the tasks, in order, each person answers. None shows everyone all of them.
    stratum : ndarray or None
        People in a stratum share one Bayesian-bootstrap weight. None keeps the weights fixed.
    members : ndarray or None
        Which fitted respondents those with their own slopes are. None stands for all.
    split : int
        The number of segments, if they are the last of ``coords``; else 1.
    correction : Correction or None
        Undoes the shrinkage of own slopes across groups or weights that the model does not have.
    persona : ndarray or None
        People who stand for one persona, whose total weight the bootstrap leaves as it is.
    """

    slopes: Literal["new", "own", "mean"]
    z: np.ndarray
    multiplier: np.ndarray
    group: np.ndarray
    weight: np.ndarray
    size: np.ndarray
    coords: dict[str, list[Any]]
    tasks: np.ndarray | None = None
    stratum: np.ndarray | None = None
    members: np.ndarray | None = None
    split: int = 1
    correction: Correction | None = None
    persona: np.ndarray | None = None

    @property
    def groups(self) -> int:
        """The number of groups."""
        return int(np.prod([len(labels) for labels in self.coords.values()]))

    def merged(self) -> Self:
        """Give everyone the same tasks, and merge the people who would then predict alike."""
        if self.slopes == "own":
            return replace(self, tasks=None)
        owner = self.group if self.persona is None else self.persona
        kind, first = _kinds(owner, self.z, self.multiplier)
        return replace(
            self,
            z=self.z[first],
            multiplier=self.multiplier[first],
            group=self.group[first],
            weight=np.bincount(kind, self.weight),
            size=self._effective_sizes(kind),
            stratum=None if self.stratum is None else self.stratum[first],
            persona=None if self.persona is None else self.persona[first],
            tasks=None,
        )

    def over(self, strata: Strata) -> Self:
        """Replace each new person by one for each stratum of the survey weight, which they lack."""
        person = strata.person
        return replace(
            self,
            z=np.hstack([self.z[person], strata.weight_covariates]),
            multiplier=self.multiplier[person],
            group=self.group[person],
            weight=self.weight[person] * strata.share,
            size=self.size[person] * strata.share,
        )

    def _effective_sizes(self, part: np.ndarray) -> np.ndarray:
        total, squares = (np.bincount(part, w) for w in (self.weight, self.weight**2 / self.size))
        return np.divide(total**2, squares, out=np.ones(len(total)), where=squares > 0)

    def draw_weights(self, chain: int, draws: np.ndarray) -> np.ndarray:
        """Return each person's weight in some draws of a chain, with axes (draw, person).

        They do not depend on how draws are split into runs, so all estimands share them.
        """
        if self.stratum is None:
            return np.tile(self.weight, (len(draws), 1))
        # The Bayesian bootstrap of a stratum: a sum of exponentials, one for each member.
        members = self._effective_sizes(self.stratum)
        length = max(1, _WEIGHTS_PER_SEED // len(members))
        blocks, own = np.unique(draws // length, return_inverse=True)
        streams = (np.random.default_rng([chain, block, 1]) for block in blocks)
        sums = np.array([rng.gamma(members, size=(length, len(members))) for rng in streams])
        factors = (sums[own, draws % length] / members)[:, self.stratum]
        if self.persona is None:
            return self.weight * factors
        totals = np.bincount(self.persona, self.weight)
        drawn = np.array([np.bincount(self.persona, self.weight * row) for row in factors])
        restored = np.divide(totals, drawn, out=np.zeros_like(drawn), where=drawn > 0)
        return self.weight * factors * restored[:, self.persona]


def _kinds(group: np.ndarray, *matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return combination_codes([group, *(column for matrix in matrices for column in matrix.T)])


def choose_audience(
    fitted: Fitted,
    respondents: Respondents,
    by: By,
    by_segment: bool = False,
    attributes: Sequence[str] | None = None,
) -> Audience:
    """Turn ``respondents=`` and ``by=`` into people, weights and groups.

    ``attributes`` are those whose slopes the result is about; by default, all.
    """
    respondents = as_pandas(respondents)
    bins = bins_by_column(by)
    if "segment" in bins and fitted.segments > 1:
        _check_by_segment(fitted.study, bins.pop("segment"))
        by_segment = True
    if isinstance(respondents, pd.DataFrame):
        audience = _personas(fitted, respondents, bins)
        groupings = _groups_of_traits(fitted)
    elif isinstance(respondents, str) and respondents in _MODES:
        audience = _respondents(fitted, respondents, bins)
        groupings = {" * ".join(map(str, bins)): audience.group} if bins else {}
    else:
        raise ValueError(
            f"respondents= must be one of {_MODES} or a DataFrame, not {respondents!r}."
        )
    wanted = fitted.study.attributes if attributes is None else attributes
    require_subgroups_fit(fitted, groupings, wanted, is_own=audience.slopes == "own")
    if not by_segment:
        return audience
    coords = audience.coords | {"segment": list(range(fitted.segments))}
    return replace(audience, coords=coords, split=fitted.segments)


def _groups_of_traits(fitted: Fitted) -> dict[str, np.ndarray]:
    """Group the respondents by each column that personas set: by its values, or in thirds."""
    groupings = {}
    for name, column in Traits.of(fitted).variables.items():
        if is_number(column) and column.nunique() > MAX_TESTED_VALUES:
            column = pd.qcut(column, 3, duplicates="drop")
        groupings[str(name)] = pd.factorize(column)[0]
    return groupings


def each_respondent(fitted: Fitted) -> Audience:
    """Return the fitted respondents as one group, with their slopes exactly as they were drawn."""
    study = fitted.study
    traits = Traits.of(fitted)
    return Audience(
        slopes="mean" if fitted.is_pooled else "own",
        z=traits.z,
        multiplier=traits.multiplier,
        group=np.zeros(len(study.weights), dtype=int),
        weight=study.weights,
        size=np.ones(len(study.weights)),
        coords={},
        tasks=np.bincount(study.respondent_index),
    )


def _check_by_segment(study: Study, bins: object) -> None:
    if "segment" in study.people or isinstance(bins, OwnColumn):
        raise ValueError(
            "by='segment' could mean the model's segments or your column. Rename the column."
        )
    if bins is not None:
        raise ValueError("The model's segments take no bins. Pass by='segment'.")


def _respondents(fitted: Fitted, mode: str, bins: dict[str, Any]) -> Audience:
    """Return the fitted respondents, the population that they stand for, or its typical member."""
    study = fitted.study
    if mode != "sample":
        fitted.require_population()
    for name, entry in bins.items():
        if not isinstance(entry, OwnColumn):
            study.respondent_column(name)
    people, own_bins = with_own_columns(study.people, bins, study.respondents)
    traits = Traits.of(fitted)
    unknown = [name for name in bins if not traits.explain_column(people[name])]
    is_by_id = study.keys.respondent in unknown
    can_differ = not fitted.is_pooled and (is_by_id or not fitted.fixed_terms)
    if unknown and not (mode == "sample" and can_differ):
        raise _unknown_groups(fitted, unknown[0])
    group, coords = split(people, own_bins, study.weights, study.keys.respondent)
    audience = replace(each_respondent(fitted), group=group, coords=coords)

    # A pooled fit's weights are in its likelihood, and `reweighted` has checked any others.
    has_known_weights = fitted.is_pooled or traits.explain_weights(study.weights)
    if mode == "sample" and not fitted.is_pooled:
        return _sample(fitted, audience, traits, unknown, has_known_weights)
    if mode == "typical":
        if not has_known_weights:
            raise ValueError(
                "The model does not say how slopes depend on these weights, so they cannot move "
                "the typical person. Fit again with them as weights=."
            )
        z = _group_means(traits.z, group, study.weights)
        multiplier = _group_means(traits.multiplier, group, study.weights)
        return replace(audience, slopes="mean", z=z, multiplier=multiplier)
    if not has_known_weights:
        # Weights that the model does not have can only act through people's own slopes.
        correction = Correction.of(fitted, traits, group, [])
        return replace(audience, correction=correction, stratum=np.arange(len(people)))
    if mode == "sample" and not bins:
        return audience
    stratum = _kinds(group, traits.z, traits.multiplier)[0]
    return replace(audience, slopes=_new_slopes(fitted), stratum=stratum)


def _sample(
    fitted: Fitted, audience: Audience, traits: Traits, unknown: list[str], has_known_weights: bool
) -> Audience:
    """Make the respondents' own slopes fit for comparing groups of them, and for weighting."""
    people = len(audience.group)
    if audience.groups == people:
        # Each group is one person, who stands for nobody else.
        return audience
    correction = None
    # Slopes that do not come from pc.hierarchy may already depend on any column.
    if "mean" in fitted.population and (unknown or not has_known_weights):
        correction = Correction.of(fitted, traits, audience.group, unknown)
    if audience.coords:
        # Groups get compared, so which people happened to be sampled belongs in the interval.
        return replace(audience, correction=correction, stratum=np.arange(people))
    # The plain weighted mean of people's own slopes stands, unless the answers speak against it.
    if correction is not None and correction.is_needed:
        return replace(audience, correction=correction)
    return audience


def _new_slopes(fitted: Fitted) -> Literal["new", "mean"]:
    return "new" if fitted.random.size else "mean"


def _unknown_groups(fitted: Fitted, name: str) -> ValueError:
    """Explain why a column that the model does not have cannot make subgroups."""
    if name == fitted.study.keys.respondent:
        return ValueError(
            f"by={name!r} needs each person's own slopes: random slopes in the formula, and "
            "respondents='sample'."
        )
    if fixed := fitted.fixed_terms:
        return ValueError(
            f"The model knows nothing of {name!r}, so by={name!r} would give every group the same "
            f"slopes on {fixed}. Fit again with covariates={name!r}, and with those terms random "
            f"or interacted with it, as in '{fixed[0]} * {name}'."
        )
    harm = "give every group the same slopes" if fitted.is_pooled else "shrink real differences"
    is_correctable = not fitted.is_pooled and fitted.segments == 1
    other_way = ", or pass respondents='sample'" if is_correctable else ""
    return ValueError(
        f"The model knows nothing of {name!r}, so by={name!r} would {harm}. Fit again with "
        f"covariates={name!r}{other_way}."
    )


def _personas(fitted: Fitted, table: pd.DataFrame, bins: dict[str, Any]) -> Audience:
    """Return new people with the covariates of a table's rows."""
    study = fitted.study
    fitted.require_population()
    if any(isinstance(entry, OwnColumn) for entry in bins.values()):
        raise ValueError("Personas have no ids, so by= must name columns of their table.")
    for name in bins:
        require_column(table, name, "the personas")
    people, given_weights = read_personas(study, table)
    weight = np.ones(len(people)) if given_weights is None else given_weights
    group, coords = split(people, bins, weight, study.keys.respondent)
    if not bins and given_weights is None:
        group = np.arange(len(people))
        coords = {"persona": plain_labels(people.index, "personas")}
    z, multiplier = code_people(study, people, "the personas")
    size = np.ones(len(people))
    audience = Audience(_new_slopes(fitted), z, multiplier, group, weight, size, coords)
    if not study.weight_covariates.size:
        return audience
    strata = weight_strata(study, z)
    each = np.arange(len(strata.person))
    return replace(audience.over(strata), size=strata.size, stratum=each, persona=strata.person)


def reweighted(fitted: Fitted, weights: Weights, respondents: Respondents) -> Fitted:
    """Replace the survey weights by a column, by a value for each id, or with False by none."""
    if weights is None:
        return fitted
    if not isinstance(respondents, str):
        raise ValueError(
            "weights= is for the fitted respondents, and personas replace those. To weight "
            "personas, give their table a column 'weight'."
        )
    study = fitted.study
    ids = study.respondents or list(study.people.index)
    found = read_weights(_weights_column(study, weights), ids, "respondent")
    if fitted.is_pooled and not _can_reweight_pooled(fitted, found):
        raise ValueError(
            "A pooled model's slopes are those of the sample as it was weighted in the fit, and "
            "other weights cannot move them afterwards. Fit again with these as weights=."
        )
    if fitted.fixed_terms and not Traits.of(fitted).explain_weights(found):
        raise ValueError(
            "The fixed coefficients are the sample's, and weights that the model does not have "
            "cannot move them afterwards. Fit again with these as weights=."
        )
    return replace(fitted, study=replace(study, weights=found))


def _can_reweight_pooled(fitted: Fitted, weights: np.ndarray) -> bool:
    """Tell whether every attribute's slopes can differ between the groups that the weights mix."""
    study = fitted.study
    traits = Traits.of(fitted)
    return all(
        traits.of_attribute(study, name).explain_reweighting(study.weights, weights)
        for name in study.attributes
    )


def _weights_column(study: Study, weights: Weights) -> pd.Series:
    """Return what ``weights=`` stands for, in the order of the fit's respondents."""
    if weights is False:
        return pd.Series(np.ones(len(study.weights)))
    if isinstance(weights, str):
        return study.respondent_column(weights)
    if isinstance(weights, pd.DataFrame):
        if weights.shape[1] != 1:
            raise ValueError(
                "A DataFrame of weights= has the respondents' ids as its index, and one column; "
                f"this one has {list(weights.columns)}."
            )
        weights = weights.iloc[:, 0]
    if not isinstance(weights, Mapping | pd.Series):
        raise TypeError("weights= is a column's name, a Series or dict by respondent id, or False.")
    return in_order_of(pd.Series(weights), study.respondents, "weights=").rename("weights=")


def plain_labels(index: pd.Index, what: str) -> list[Any]:
    """Return an index as distinct labels that a file can hold: all integers, or all text."""
    labels = index.tolist() if index.dtype.kind in "iu" else [label_of(label) for label in index]
    if len(set(labels)) < len(labels):
        raise ValueError(f"The {what} need distinct names. Rename them, or reset the index.")
    return labels


def _group_means(matrix: np.ndarray, group: np.ndarray, weight: np.ndarray) -> np.ndarray:
    totals = np.zeros((group.max() + 1, matrix.shape[1]))
    np.add.at(totals, group, weight[:, None] * matrix)
    return (totals / np.bincount(group, weight)[:, None])[group]
