"""The numbers that a design showed for each kind of product, as with conditional prices."""

import itertools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
from scipy.special import chdtrc

from pymc_conjoint.design.showings import FALSE_ALARM, first_tasks, log_chance_of_missing
from pymc_conjoint.design.steps import Steps, is_named_price, is_quantity
from pymc_conjoint.design.study import Study

#: The least and the most that each of some products may have of a number.
type Limits = tuple[np.ndarray, np.ndarray]

#: A table crosses up to three attributes, among the five on which the number depends most.
_MOST_CROSSED = 3
_MOST_DRIVERS = 5
#: An attribute drives a number if their association has a smaller p-value than this.
_DRIVER_P_VALUE = 1e-6


@dataclass(frozen=True)
class RangeTable:
    """A number's least and greatest value in each cell of some other attributes.

    Attributes
    ----------
    given : tuple of str
    low, high : ndarray
        With an axis for each of ``given``. Infinite where any gap may be chance.
    """

    given: tuple[str, ...]
    low: np.ndarray
    high: np.ndarray

    def limits(self, levels: Mapping[str, np.ndarray]) -> Limits:
        """Look up products by the positions of their levels."""
        cell = tuple(levels[name] for name in self.given)
        return self.low[cell], self.high[cell]


@dataclass(frozen=True)
class SummedRange:
    """A summed price: the sum of a product's component prices, times a shock within a range.

    Attributes
    ----------
    components : dict
        What each level of each attribute adds.
    least, most : float
        The range of the shock.
    """

    components: dict[str, np.ndarray]
    least: float
    most: float

    def limits(self, levels: Mapping[str, np.ndarray]) -> Limits:
        """Look up products by the positions of their levels."""
        total = np.sum([own[levels[name]] for name, own in self.components.items()], axis=0)
        return self.least * total, self.most * total

    @classmethod
    def fit(cls, numbers: np.ndarray, drivers: Mapping[str, Steps]) -> Self | None:
        """Estimate the components by least squares, unless a price or a sum is not positive."""
        sizes = [len(steps.labels) for steps in drivers.values()]
        x = np.hstack([np.eye(len(steps.labels))[steps.shown] for steps in drivers.values()])
        inverse = np.linalg.pinv(x.T @ x, rcond=1e-10, hermitian=True)
        components = inverse @ (x.T @ numbers)
        totals = x @ components
        if min(numbers.min(), totals.min()) <= 0:
            return None
        shocks = numbers / totals
        # The sum of a product that was never shown is only an estimate, so allow for its error.
        margin = 3 * shocks.std() * math.sqrt(sum(sizes) / len(numbers))
        by_attribute = dict(zip(drivers, np.split(components, np.cumsum(sizes)[:-1]), strict=True))
        return cls(by_attribute, shocks.min() - margin, shocks.max() + margin)


def dependent_number(study: Study, steps: Mapping[str, Steps], names: list[str]) -> str | None:
    """Return the quantity, among some attributes, that a design would set by the others."""
    quantities = [name for name in names if is_quantity(study.coding.variables[name])]
    return max(quantities, key=lambda name: _fineness(study, steps, name), default=None)


def find_ranges(
    study: Study, steps: Mapping[str, Steps]
) -> dict[str, list[RangeTable | SummedRange]]:
    """Find, for each quantity, the limits that other attributes put on it beyond chance."""
    columns = [study.profiles[name] for name in steps]
    counted = cache(lambda: first_tasks(columns, study.task_of_profile, study.respondent_index))
    variables = study.coding.variables
    quantities = [name for name in steps if is_quantity(variables[name])]
    found = {}
    for name in quantities:
        others = {
            other: own
            for other, own in steps.items()
            if other != name
            and own.ranges is None
            and dependent_number(study, steps, [name, other]) == name
        }
        numbers = variables[name].as_numbers(study.profiles[name], name)
        is_fine = steps[name].ranges is not None
        if ranges := _ranges_of(numbers, others, counted, is_fine, FALSE_ALARM / len(quantities)):
            found[name] = ranges
    return found


def _fineness(study: Study, steps: Mapping[str, Steps], name: str) -> tuple[bool, bool, int]:
    is_binned = steps[name].ranges is not None
    return is_named_price(name), is_binned, len(steps[name].labels)


def _ranges_of(
    numbers: np.ndarray,
    others: Mapping[str, Steps],
    counted: Callable[[], np.ndarray],
    is_fine: bool,
    false_alarm: float,
) -> list[RangeTable | SummedRange]:
    """Tabulate a number by each other attribute, and by combinations of those that drive it."""
    drivers = _drivers(numbers, others, counted)
    crossings: list[tuple[str, ...]] = [(name,) for name in others]
    for size in range(2, _MOST_CROSSED + 1):
        crossings += itertools.combinations(drivers[:_MOST_DRIVERS], size)
    ranges: list[RangeTable | SummedRange] = []
    for given in crossings:
        steps = {name: others[name] for name in given}
        if table := _table(numbers, steps, counted, false_alarm / len(crossings)):
            ranges.append(table)
    if is_fine and len(drivers) > 1:
        summed = SummedRange.fit(numbers, {name: others[name] for name in drivers})
        ranges += [summed] if summed else []
    return ranges


def _drivers(
    numbers: np.ndarray, others: Mapping[str, Steps], counted: Callable[[], np.ndarray]
) -> list[str]:
    """List the attributes with whose levels a number's mean changes, the strongest first."""
    centred = numbers - numbers.mean()
    explained = {}
    for name, steps in others.items():
        counts = np.maximum(np.bincount(steps.shown), 1)
        share = (np.bincount(steps.shown, centred) ** 2 / counts).sum() / (centred @ centred)
        freedom = max(1, len(counts) - 1)
        # The first test spares most designs the search for repeated tasks.
        if chdtrc(freedom, share * len(numbers)) > _DRIVER_P_VALUE:
            continue
        if chdtrc(freedom, share * counted().sum()) <= _DRIVER_P_VALUE:
            explained[name] = share
    return sorted(explained, key=explained.__getitem__, reverse=True)


def _table(
    numbers: np.ndarray,
    steps: Mapping[str, Steps],
    counted: Callable[[], np.ndarray],
    false_alarm: float,
) -> RangeTable | None:
    """Return the limits in each cell of some attributes, unless chance explains all of them."""
    shape = [len(own.labels) for own in steps.values()]
    levels = np.array([own.shown for own in steps.values()])
    bar = math.log(false_alarm / (2 * math.prod(shape)))
    low = -_ceilings(-numbers, levels, shape, counted, bar)
    high = _ceilings(numbers, levels, shape, counted, bar)
    return RangeTable(tuple(steps), low, high) if np.isfinite([low, high]).any() else None


def _ceilings(
    numbers: np.ndarray,
    levels: np.ndarray,
    shape: list[int],
    counted: Callable[[], np.ndarray],
    bar: float,
) -> np.ndarray:
    """Return each cell's greatest number, or infinity where chance may have left out the greater.

    A cell is compared with each wider one that ignores one of its attributes. So an attribute
    that has nothing to do with the number never narrows its range.
    """
    cell = np.ravel_multi_index(tuple(levels), shape)
    greatest = np.full(math.prod(shape), -np.inf)
    np.maximum.at(greatest, cell, numbers)
    ceilings = np.full(len(greatest), np.inf)
    short = np.flatnonzero(np.isfinite(greatest) & (greatest < numbers.max()))
    if not short.size:
        return ceilings.reshape(shape)
    kept = counted()
    sizes = np.bincount(cell[kept], minlength=len(greatest))[short]
    distinct, rank = np.unique(numbers, return_inverse=True)
    top_rank = np.searchsorted(distinct, greatest[short])
    is_gap = np.ones(len(short), dtype=bool)
    for ignored in range(len(shape)):
        stride = math.prod(shape[ignored + 1 :])
        wider = cell - levels[ignored] * stride
        wider_of_short = short - np.unravel_index(short, shape)[ignored] * stride
        # In this order, each wider cell's numbers are one sorted run.
        ordered = np.sort((wider * len(distinct) + rank)[kept])
        origin = wider_of_short * len(distinct)
        start = np.searchsorted(ordered, origin)
        above = np.searchsorted(ordered, origin + top_rank + 1)
        end = np.searchsorted(ordered, origin + len(distinct))
        is_gap &= log_chance_of_missing(end - start, end - above, sizes) < bar
    ceilings[short[is_gap]] = greatest[short[is_gap]]
    return ceilings.reshape(shape)
