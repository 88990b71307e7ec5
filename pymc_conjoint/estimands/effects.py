"""Marginal means and average marginal component effects."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr
from scipy import sparse, stats

from pymc_conjoint.design.applicability import not_shown_position
from pymc_conjoint.design.comparisons import Comparison, comparisons
from pymc_conjoint.design.estimability import Estimability, are_comparable
from pymc_conjoint.design.groups import By
from pymc_conjoint.design.reliability import Reliability, corrected, read_reliability
from pymc_conjoint.design.steps import combination_codes, tied_levels
from pymc_conjoint.design.study import Study
from pymc_conjoint.estimands.audience import (
    Audience,
    Respondents,
    Weights,
    choose_audience,
    reweighted,
)
from pymc_conjoint.estimands.custom import Custom, Utility, attribute_values, option_column
from pymc_conjoint.estimands.fitted import Fitted
from pymc_conjoint.estimands.levels import by_level, require_grouped
from pymc_conjoint.estimands.menu import Questions
from pymc_conjoint.estimands.prediction import predict_totals
from pymc_conjoint.estimands.survey import Profiles, Survey
from pymc_conjoint.inference.ols.per_profile import check_rivals_can_be_ignored


def marginal_means(
    idata: xr.DataTree,
    attributes: str | Sequence[str] | None = None,
    *,
    by: By = None,
    respondents: Respondents = "population",
    weights: Weights = None,
    profiles: Profiles = None,
    common_support: bool = False,
    ties: bool = True,
    reliability: Reliability = None,
    category: Any = None,
    utility: Utility = None,
) -> xr.DataArray:
    """Compute the mean probability of choice, or rating, over the profiles shown with each level.

    Parameters
    ----------
    idata : DataTree
        A fit.
    attributes : str or list of str, optional
        By default, all. A number is reported at each value tested or, past 12, in five bins.
    by : str, list or dict, optional
        As in `shares`. An attribute splits the profiles by its levels.
    respondents, weights
        As in `shares`.
    profiles : dict or DataFrame, optional
        A target distribution for the profiles and their rivals, instead of the design's:
        ``{"sex": {"female": 0.2, "male": 0.8}}``, or one row a profile with an optional
        ``weight`` column. Other attributes stay as they were shown.
    common_support : bool
        Whether to use only the profiles that the design allows with every level of the attribute.
    ties : bool
        False leaves out the profiles whose level a rival shares.
    reliability : float or Series, optional
        Corrects paired choices for answers given at random: the rate of agreement on a repeated
        task or, to carry its uncertainty too, what `repeat_agreement` returns.
    category : optional
        For ordinal ratings: a point of the scale, or a list of them, to get its probability
        instead of the mean rating. True gives every point's, on a ``category`` dim.
    utility : callable, optional
        As in `shares`.

    Returns
    -------
    DataArray, (chain, draw, [groups,] level)
        ``level`` has labels such as ``eng[hyb]``, and the coordinates ``attribute`` and ``value``;
        also ``constrained``, if the design prohibits some combinations.
    """
    fitted = reweighted(Fitted.open(idata, utility), weights, respondents)
    survey = Survey.of(fitted.study, attributes, by, profiles)
    survey.constraints.report(survey.names)
    if common_support:
        survey.constraints.require_any(survey.names)
    questions = [_as_shown(survey, name, common_support, ties) for name in survey.names]

    def estimate(fitted: Fitted) -> xr.DataArray:
        # A level is on few of the profiles, so it needs more simulated people than an AMCE does.
        audience, parts = _totals(fitted, survey, respondents, questions, min_repeats=4)
        means = np.concatenate([_ratio(part[..., 1, :]) for part in parts], axis=-1)
        labels = {
            name: survey.steps[name].ranges or survey.steps[name].labels for name in survey.names
        }
        means = _correct(means, reliability, 0.5, survey)
        return _result(fitted, "marginal_mean", means, audience, survey, labels)

    return fitted.for_categories(category, estimate)


def amce(
    idata: xr.DataTree,
    attributes: str | Sequence[str] | None = None,
    *,
    by: By = None,
    respondents: Respondents = "population",
    weights: Weights = None,
    reference: Mapping[str, Any] | None = None,
    at: Mapping[str, Sequence[float]] | None = None,
    step: Mapping[str, float] | None = None,
    profiles: Profiles = None,
    common_support: bool = True,
    ties: bool = True,
    reliability: Reliability = None,
    category: Any = None,
    utility: Utility = None,
) -> xr.DataArray:
    """Compute average marginal component effects.

    An AMCE is the mean change in a profile's probability of being chosen when one attribute
    moves from its reference level, with its other attributes and its rivals held fixed.

    Parameters
    ----------
    idata, attributes, by, respondents, weights, profiles, ties, reliability, category, utility
        As in `marginal_means`.
    reference : dict, optional
        For an attribute, the level or number to compare with. By default, the first.
    at : dict, optional
        For a numeric attribute, the values to report. By default, those tested or, past 12, the
        medians of five bins.
    step : dict, optional
        For a numeric attribute, a change to make to each profile's own value instead.
    common_support : bool
        Whether to use only the profiles that the design allows with both levels. False
        extrapolates the model to prohibited ones, if it identifies their utility.

    Returns
    -------
    DataArray, (chain, draw, [groups,] level)
        Laid out like `marginal_means`. Reference levels are zero.
    """
    fitted = reweighted(Fitted.open(idata, utility), weights, respondents)
    study, survey = fitted.study, Survey.of(fitted.study, attributes, by, profiles)
    require_grouped(study, survey.names)
    check_rivals_can_be_ignored(study)
    survey.constraints.report(survey.names)
    reported = {name: survey.steps[name] for name in survey.names}
    # One dict of references may serve several calls, each about some of its attributes.
    if isinstance(reference, Mapping) and reported.keys() & reference.keys():
        unreported = survey.steps.keys() - reported.keys()
        reference = {name: level for name, level in reference.items() if name not in unreported}
    compared = comparisons(study.coding.variables, reported, reference, at, step)
    compared = {name: _between_levels(study, name, own) for name, own in compared.items()}
    if not common_support:
        survey.constraints.require_any(survey.names)
        _require_identified(study, compared)
    swaps = [
        _swaps(survey, name, compared[name], common_support, ties, fitted.custom)
        for name in survey.names
    ]

    def estimate(fitted: Fitted) -> xr.DataArray:
        audience, parts = _totals(
            fitted, survey, respondents, [s[:2] for s in swaps], min_repeats=1
        )
        effects, labels = [], {}
        for name, part, (*_, support) in zip(survey.names, parts, swaps, strict=True):
            own = compared[name]
            # Each level is compared with the reference over the profiles that may take both.
            both = support & support[:, [own.reference]]
            level, base = (
                _ratio((p * both).sum(axis=-2)) for p in (part, part[..., [own.reference]])
            )
            effect = level - base
            effect[..., own.reference] = 0
            effects.append(effect[..., own.reported])
            labels[name] = [own.labels[index] for index in own.reported]
        values = _correct(np.concatenate(effects, axis=-1), reliability, 0.0, survey)
        return _result(fitted, "amce", values, audience, survey, labels)

    return fitted.for_categories(category, estimate)


_PAIRED = ("choice", "binary", "rank", "best_worst")

type _Asked = tuple[Questions, tuple[int, int]]


def _as_shown(survey: Survey, name: str, common_support: bool, ties: bool) -> _Asked:
    """Ask for each profile's probability as it is, in a slot (stratum, counts or not, level)."""
    own = survey.steps[name]
    counts = np.ones(len(own.shown), dtype=bool)
    if common_support:
        counts &= survey.allowed(name).all(axis=1)
    if not ties:
        counts &= _untied(survey, name)[np.arange(len(counts)), own.shown]
    shape = (2, len(own.labels))
    slot = np.ravel_multi_index((survey.stratum, counts, own.shown), (survey.strata, *shape))
    each = np.arange(survey.strata * np.prod(shape))
    return Questions(slot, each, each, len(each)), shape


def _absence(study: Study, name: str) -> int | None:
    """Return the position of "not shown", if the design cannot compare it with a real level."""
    coding = study.coding
    omissions = [column for column in coding.coefs if column.is_not_shown]
    is_estimated = name in coding.names(personal=False, columns=omissions)
    return None if is_estimated else not_shown_position(study, name)


def _between_levels(study: Study, name: str, compared: Comparison) -> Comparison:
    """Leave "not shown" out of a comparison, unless the model has an effect for it."""
    if (absent := _absence(study, name)) is None:
        return compared
    if compared.values[compared.reference] == absent:
        raise ValueError(
            f"The study cannot compare the levels of {name!r} with its not being shown. Pass one "
            "of its real levels as reference=."
        )
    kept = np.flatnonzero(compared.values != absent).tolist()
    labels = [compared.labels[level] for level in kept]
    return Comparison(labels, compared.values[kept], kept.index(compared.reference))


def _require_identified(study: Study, compared: Mapping[str, Comparison]) -> None:
    """Refuse to move profiles into prohibited cells whose utility the model has no estimate of."""
    if (estimability := Estimability.of(study)) is None:
        return
    for name, own in compared.items():
        # Profiles that lack the attribute are left as they are.
        has_it = study.profiles[name] != _absence(study, name)
        shown = {other: values[has_it] for other, values in study.profiles.items()}
        signatures = estimability.signatures(shown)
        for value in own.values:
            moved = shown | {name: value + own.relative * shown[name]}
            if not are_comparable(estimability.signatures(moved), signatures).all():
                raise ValueError(
                    f"With common_support=False, changing {name!r} gives products that the study "
                    "never showed and whose utility is unidentified. Leave common_support= out."
                )


def _swaps(
    survey: Survey,
    name: str,
    compared: Comparison,
    common_support: bool,
    ties: bool,
    custom: Custom | None,
) -> tuple[Questions, tuple[int, int], np.ndarray]:
    """Ask for each profile's probability at each level, in a slot (stratum, support, level).

    Also returns the distinct supports: the sets of levels that a profile may take.
    """
    study, own, coding = survey.study, survey.steps[name], survey.study.coding
    if name in study.nests:
        raise ValueError(f"Changing {name!r} would change a profile's nest. Name other attributes.")
    values = compared.values + compared.relative * study.profiles[name][:, None]
    nearest = own.locate(values)
    allowed = np.take_along_axis(survey.allowed(name) | (not common_support), nearest, axis=1)
    if (absent := _absence(study, name)) is not None:
        allowed &= (study.profiles[name] != absent)[:, None]
    support, first = combination_codes(list(allowed.T))
    asked = allowed.copy()
    if not ties:
        if (study.task_size > 2).any():
            raise ValueError("ties=False defines an AMCE for pairs only. Use marginal_means.")
        asked &= np.take_along_axis(_untied(survey, name), nearest, axis=1)

    columns = [c for c in coding.coefs if name in coding.names(personal=False, columns=[c])]
    involved = [study.profiles[n] for n in coding.names(personal=False, columns=columns)]
    hooked = custom.names if custom and name in custom.attributes(study) else []
    read = {n: option_column(study, n)[~option_column(study, "is_none")] for n in hooked}
    kinds = [survey.stratum, support, *involved, *read.values(), *asked.T]
    context, example = combination_codes(kinds)
    asked_in, level = np.nonzero(asked[example])
    row = example[asked_in]
    before = {n: column[row] for n, column in study.profiles.items()}
    after = before | {name: values[row, level]}
    changes = coding.profile_matrix(after, len(row)) - coding.profile_matrix(before, len(row))
    moved = (name, *coding.variables[name].dummies)
    read = {n: attribute_values(study, n, after) if n in moved else v[row] for n, v in read.items()}
    shape = (survey.strata, len(first), len(compared.labels))
    slot = np.ravel_multi_index((survey.stratum[row], support[row], level), shape)
    questions = Questions(
        context, asked_in, slot, int(np.prod(shape)), sparse.csr_array(changes), read
    )
    return questions, shape[1:], allowed[first]


def _totals(
    fitted: Fitted, survey: Survey, respondents: Respondents, asked: list[_Asked], min_repeats: int
) -> tuple[Audience, list[np.ndarray]]:
    """Return, for each attribute, totals with axes (2, chain, draw, group, stratum, ., level)."""
    audience = choose_audience(fitted, respondents, survey.by_people, attributes=survey.names)
    if survey.study is not fitted.study:
        # A target's profiles have no answers by which to judge the subgroups again.
        fitted = replace(fitted, study=survey.study)
        audience = choose_audience(fitted, respondents, survey.by_people, attributes=[])
    questions = [family for family, _ in asked]
    _check_subgroups(fitted, survey, audience)
    totals = predict_totals(fitted, audience, survey.study, questions, min_repeats)
    parts = np.split(totals, np.cumsum([family.slots for family in questions])[:-1], axis=-1)
    shapes = [(*totals.shape[:-1], survey.strata, *shape) for _, shape in asked]
    return audience, [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]


def _check_subgroups(fitted: Fitted, survey: Survey, audience: Audience) -> None:
    """Warn of attributes whose effects the model itself holds equal across the subgroups."""
    coding, gamma = fitted.study.coding, fitted.population.get("gamma")
    is_own = audience.slopes == "own"
    for by in [name for name in survey.by_people if is_own or name in coding.variables]:
        differs = [any(by in part.columns for part in column.parts) for column in coding.coefs]
        for index, covariate in enumerate(coding.covariates):
            if any(by in part.columns for part in covariate.parts):
                if gamma is not None:
                    differs = list(differs | gamma[:, :, index].any(axis=(0, 1)))
                if "membership" in fitted.population:
                    differs = list(differs | np.isin(range(len(differs)), fitted.random))
        columns = [column for column, flag in zip(coding.coefs, differs, strict=True) if flag]
        if is_own:
            columns += (
                [coding.coefs[index] for index in fitted.random]
                if fitted.random.size
                else coding.coefs
            )
        free = coding.names(personal=False, columns=columns)
        if tied := [name for name in survey.names if name not in free]:
            warnings.warn(
                f"The model gives {tied} the same slopes whatever {by!r} is, so their results by "
                f"{by!r} cannot show real differences. Add a term such as '{tied[0]} * {by}'.",
                stacklevel=4,
            )


def _untied(survey: Survey, name: str) -> np.ndarray:
    """Flag, for each profile and level, whether no rival has that level."""
    if survey.study.per_row:
        raise ValueError(
            "ties=False needs a model of choices; this family ignores a profile's rivals."
        )
    return ~tied_levels(survey.steps[name], survey.study.task_of_profile)


def _ratio(totals: np.ndarray) -> np.ndarray:
    answers, weights = totals
    return np.divide(answers, weights, out=np.full(answers.shape, np.nan), where=weights > 0)


def _correct(
    values: np.ndarray, reliability: Reliability, null: float, survey: Survey
) -> np.ndarray:
    if reliability is None:
        return values
    study = survey.study
    if (study.task_size > 2).any() or study.has_none.any() or study.family not in _PAIRED:
        raise ValueError("reliability= corrects choices between two profiles, with no none option.")
    agreement: Any
    agreement, people = read_reliability(reliability)
    if people:
        # The rate's posterior under a flat prior, above the 0.5 that guessing gives.
        rate = stats.beta(1 + agreement * people, 1 + (1 - agreement) * people)
        uniform = np.random.default_rng(0).random((*values.shape[:2], 1, 1, 1))
        agreement = rate.isf(uniform * rate.sf(0.5))
    return corrected(values, agreement, null)


def _result(
    fitted: Fitted,
    name: str,
    values: np.ndarray,
    audience: Audience,
    survey: Survey,
    labels: dict[str, list[str]],
) -> xr.DataArray:
    constrained = [name for name in survey.names if survey.constraints.partners(name)]
    return by_level(fitted, name, values, audience.coords | survey.coords, labels, constrained)
