"""Willingness to pay: the price rise at which half of the people still prefer a level."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np
import xarray as xr

from pymc_conjoint.design.comparisons import Comparison, comparisons
from pymc_conjoint.design.estimability import are_comparable
from pymc_conjoint.design.groups import By
from pymc_conjoint.design.steps import chosen_attributes, combination_codes
from pymc_conjoint.design.study import Study
from pymc_conjoint.estimands.audience import Respondents, Weights, choose_audience, reweighted
from pymc_conjoint.estimands.custom import Utility
from pymc_conjoint.estimands.fitted import Fitted
from pymc_conjoint.estimands.level_rows import LevelRows, partners_of, reported_steps
from pymc_conjoint.estimands.levels import by_level, require_grouped
from pymc_conjoint.estimands.market.crossing import (
    Quantiles,
    curved_crossing,
    linear_crossing,
    read_quantiles,
    solve_by_group,
    warn_if_infinite,
)
from pymc_conjoint.estimands.market.price_curve import (
    PriceCurve,
    require_known_curve,
    require_price_deters,
    run_around_zero,
)
from pymc_conjoint.estimands.market.products import price_attribute
from pymc_conjoint.estimands.population import People

#: A curve that interacts with other attributes is averaged over at most so many settings of them.
_MOST_CONTEXTS = 256


@dataclass(frozen=True)
class _Cases:
    """The levels to value, each against its reference at the base price.

    Attributes
    ----------
    gaps : ndarray, (case, column)
        The difference in the mean coded profile.
    contexts : dict of ndarray, (case, context)
        The variables that price interacts with, in the profiles that have the level.
    weights : ndarray, (case, context)
        How often each context was shown.
    """

    gaps: np.ndarray
    contexts: dict[str, np.ndarray]
    weights: np.ndarray

    def selected(self, flags: np.ndarray) -> Self:
        """Keep some of the cases."""
        contexts = {name: own[flags] for name, own in self.contexts.items()}
        return replace(self, gaps=self.gaps[flags], contexts=contexts, weights=self.weights[flags])

    def averaged(self, rows: np.ndarray) -> np.ndarray:
        """Average rows (..., case, context, column) over the contexts."""
        return (self.weights[:, None] @ rows)[..., 0, :]


def valued_steps(
    study: Study,
    price: str,
    attributes: str | Sequence[str] | None,
    step: Mapping[str, float] | None,
    reference: Mapping[str, Any] | None = None,
) -> dict[str, Comparison]:
    """Return what to compare of each attribute that is to be valued."""
    if isinstance(reference, Mapping) and price in reference:
        raise ValueError(f"Give the {price!r} to start from as base_price=, not in reference=.")
    names = chosen_attributes([name for name in study.attributes if name != price], attributes)
    require_grouped(study, names)
    steps = {name: reported_steps(study, name) for name in names}
    compared = comparisons(study.coding.variables, steps, reference, step=step)
    if idle := [name for name, own in compared.items() if own.relative and not own.values[1]]:
        raise ValueError(f"step= is zero for {idle[0]!r}. Give the change to value.")
    return compared


def ratio(
    idata: xr.DataTree,
    price: str | None,
    attributes: str | Sequence[str] | None,
    quantiles: Quantiles,
    step: Mapping[str, float] | None,
    base_price: float | None,
    *,
    by: By = None,
    respondents: Respondents = "population",
    weights: Weights = None,
    utility: Utility = None,
    reference: Mapping[str, Any] | None = None,
    extrapolate: bool = False,
) -> xr.DataArray:
    """Compute `wtp` without a market."""
    fitted = reweighted(Fitted.open(idata, utility), weights, respondents)
    fitted.require_plain_attributes()
    study = fitted.study
    curve = PriceCurve.of(study, price_attribute(study, price))
    if extrapolate and not curve.is_flexible:
        raise ValueError(
            f"The ratio follows a single slope in {curve.name!r} as far as it takes, so it needs "
            "no extrapolate=. Leave it out."
        )
    compared = valued_steps(study, curve.name, attributes, step, reference)
    audience = choose_audience(fitted, respondents, by).merged()
    targets, coords = read_quantiles(quantiles, fitted, audience)
    require_price_deters(fitted, audience, curve)
    partners = _price_partners(study, curve.name)
    needs_base = not curve.is_linear or bool(compared.keys() & set(partners))
    base = _read_base_price(curve, base_price, needs_base)
    level_rows = LevelRows(study)
    every_case = _cases(level_rows, compared, curve, partners, base)
    # A reference level is worth nothing, with no search.
    differs = every_case.gaps.any(axis=1)
    cases = every_case.selected(differs)
    trend = curve.trend(cases.contexts | {curve.name: np.full(cases.weights.shape, base)})
    at_base = cases.averaged(curve.rows(cases.contexts, np.full(cases.weights.shape, base)))
    grid = _rises_to_search(level_rows, curve, cases, base) if needs_base else np.zeros(1)
    # Unless it interacts with what is valued, one slope serves all the levels.
    slope_rows = cases.averaged(trend)[: None if partners else 1]

    def solve(people: People, slopes: np.ndarray, weight: np.ndarray) -> np.ndarray:
        gain = cases.gaps @ slopes
        price_slopes = slopes[:, curve.columns]
        if curve.is_linear:
            return linear_crossing(gain, slope_rows @ price_slopes, weight, targets)

        def gain_at(rises: np.ndarray) -> np.ndarray:
            rows = curve.extended_rows(cases.contexts, base + rises[..., None], trend)
            return gain + (cases.averaged(rows) - at_base) @ price_slopes

        return curved_crossing(gain_at, len(cases.gaps), weight, targets, grid, curve.has_levels)

    # For a pooled fit, the contexts take more memory than the people.
    contexts = 1 if curve.is_linear or not fitted.is_pooled else cases.weights.shape[1]
    solved = solve_by_group(fitted, audience, solve, len(cases.gaps) * contexts)
    values = np.zeros((*solved.shape[:-1], len(differs)))
    values[..., differs] = solved
    if not extrapolate:
        require_known_curve(fitted, audience, curve, base + values)
    warn_if_infinite(
        values,
        "no price that the model covers changes enough people's minds: too many care little for "
        f"{curve.name!r}, or prefer a higher one.",
    )
    labels = {name: [own.labels[i] for i in own.reported] for name, own in compared.items()}
    result = by_level(fitted, "wtp", values, audience.coords | coords, labels, percent=False)
    if needs_base:
        return result.assign_coords(base_price=("level", np.full(len(differs), base)))
    return result


def _price_partners(study: Study, price: str) -> list[str]:
    """List the variables of a profile that price interacts with, unless one is a person's trait."""
    partners = partners_of(study, price)
    if traits := [
        name for name in partners if name not in study.attributes and name in study.people
    ]:
        raise ValueError(
            f"One term computes with both {price!r} and {traits[0]!r}, so it has no slope for each "
            f"person. Write it as an interaction, as in {price}:I(1 / {traits[0]})."
        )
    return partners


def _read_base_price(curve: PriceCurve, given: float | None, is_needed: bool) -> float:
    if given is None:
        return float(np.median(curve.tested))
    if not is_needed:
        raise ValueError(
            f"Utility is a straight line in {curve.name!r}, so a level is worth the same from "
            "every base_price=. Leave it out."
        )
    if not isinstance(given, Real) or not np.isfinite(float(given)):
        raise ValueError(f"base_price= must be an amount of money, not {given!r}.")
    low, high = curve.tested[[0, -1]]
    if not low <= given <= high:
        raise ValueError(f"base_price= must be within the prices tested, {low:g} to {high:g}.")
    return float(given)


def _cases(
    level_rows: LevelRows,
    compared: Mapping[str, Comparison],
    curve: PriceCurve,
    partners: list[str],
    base: float,
) -> _Cases:
    study = level_rows.study
    held = {curve.name: base}
    count = int(study.task_size.sum())
    rows = np.arange(count)
    kind, first = combination_codes([np.zeros(count), *(study.profiles[n] for n in partners)])
    if len(first) > _MOST_CONTEXTS and not curve.is_linear:
        rows = first = np.argsort(first[kind])[:: -(-count // _MOST_CONTEXTS)]
        kind = np.arange(len(rows))
    shown = {name: study.profiles[name][first] for name in partners}
    gaps, contexts, weights = [], [], []
    for name, own in compared.items():
        if own.relative:
            gaps.append(level_rows.step(name, own.values[1], held))
            settings = [shown[name] + own.values[1] if name in shown else None]
        else:
            at_levels = level_rows.at(name, own.values, held)
            gaps += list(at_levels - at_levels[own.reference])
            settings = [np.full(len(first), value) for value in own.values]
        support = level_rows.support(name, own.values[:1] if own.relative else own.values)
        frequency = np.bincount(kind, support[rows], len(first))
        contexts += [shown | {name: setting} for setting in settings]
        weights += [frequency / frequency.sum()] * len(settings)
    stacked = {name: np.array([context[name] for context in contexts]) for name in partners}
    return _Cases(np.array(gaps), stacked, np.array(weights))


def _rises_to_search(
    level_rows: LevelRows, curve: PriceCurve, cases: _Cases, base: float
) -> np.ndarray:
    """Return rises from the base price at which the curve is both defined and identified."""
    rises = np.union1d(curve.prices_to_search() - base, [0])
    is_usable = np.array([curve.is_defined(cases.contexts, base + rise) for rise in rises])
    if level_rows.estimability is not None:
        is_usable[is_usable] = _is_identified(level_rows, curve, base + rises[is_usable])
    if not is_usable[rises == 0].all():
        raise ValueError(
            f"Some products were never shown at a {curve.name!r} near {base:g}, and the model has "
            "a price curve for each. Pass a base_price= that all were shown at, or give products."
        )
    return run_around_zero(rises, is_usable)


def _is_identified(level_rows: LevelRows, curve: PriceCurve, prices: np.ndarray) -> np.ndarray:
    """Flag the prices at which the design identifies the utility of every kind of profile."""
    study = level_rows.study
    estimability = level_rows.estimability
    assert estimability is not None
    own = study.coding.variables[curve.name].as_numbers(study.profiles[curve.name], curve.name)
    partners = [study.profiles[name] for name in partners_of(study, curve.name)]
    first = combination_codes([np.isin(own, curve.tested), *partners])[1][:_MOST_CONTEXTS]
    first = first[np.isin(own[first], curve.tested)]
    shown = {name: column[first] for name, column in study.profiles.items()}
    signatures = estimability.signatures(shown)
    is_inside = (curve.tested[0] <= prices) & (prices <= curve.tested[-1])
    is_identified = np.ones(len(prices), dtype=bool)
    for position in np.flatnonzero(is_inside):
        moved = shown | {curve.name: np.full(len(first), prices[position])}
        is_identified[position] = are_comparable(estimability.signatures(moved), signatures).all()
    # Beyond the prices tested, the curve rests on all of them.
    return np.where(is_inside, is_identified, is_identified.all())
