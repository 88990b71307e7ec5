"""Effects that treat all the levels of a factor alike, and the coefficients that they add up to.

A coefficient is measured from reference levels, so a prior on coefficients singles those out. An
effect is instead a pattern over the levels that sums to zero. Writing that pattern in the model's
own columns gives its part in each coefficient, including those of lower-order terms: what an
interaction does at a reference level belongs to a main effect, and what a main effect does there
belongs to the intercept, or to the none option with the opposite sign. Likewise, the effect of a
number is measured from its mean, and what it does there belongs to the terms without it.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from pymc_conjoint.design.coding import SPREAD, Coding, Column, Part


@dataclass(frozen=True)
class FactorTerm:
    """A term with a column for each combination of its factors' levels but the references.

    Attributes
    ----------
    name : str
    members : list of int
        The positions of its columns.
    factors : list of list of Part
        Each factor's levels after the first.
    numbers : list of Part
        Its other parts.
    """

    name: str
    members: list[int]
    factors: list[list[Part]]
    numbers: list[Part]


def factor_terms(columns: Sequence[Column], coding: Coding) -> list[FactorTerm]:
    """Find the terms of X or Z that have reference levels, and the groups of ready-made dummies."""
    positions: dict[str, list[int]] = {}
    for index, column in enumerate(columns):
        positions.setdefault(column.term, []).append(index)
    terms = []
    for name, members in positions.items():
        slots = zip(*(columns[index].parts for index in members), strict=True)
        choices = [list({part.label: part for part in slot}.values()) for slot in slots]
        factors = [parts for parts in choices if parts[0].level is not None]
        numbers = [parts[0] for parts in choices if parts[0].level is None]
        has_references = all(part.level for parts in factors for part in parts)
        is_complete = len(members) == math.prod(map(len, factors))
        is_monotonic = any(part.step is not None for part in numbers)
        if factors and has_references and is_complete and not is_monotonic:
            terms.append(FactorTerm(name, members, factors, numbers))
    for name, variable in coding.variables.items():
        members = [i for i, column in enumerate(columns) if column.label in variable.dummies]
        if members and len(members) == len(variable.levels) - 1:
            dummies = [columns[index].parts[0] for index in members]
            terms.append(FactorTerm(name, members, [dummies], []))
    return sorted(terms, key=lambda term: term.members[0])


def level_effects(levels: int) -> np.ndarray:
    """Return a pattern for each level, the reference's last, with axes (level, effect).

    Here and in `orthogonal_effects`, independent effects of variance one give the difference
    between any two levels a variance of one.
    """
    centred = np.eye(levels) - 1 / levels
    return np.roll(centred, -1, axis=1) / np.sqrt(2)


def orthogonal_effects(levels: int) -> np.ndarray:
    """Return one pattern fewer than there are levels, with axes (level, effect).

    Each sets one half of a run of levels against the other (a Haar basis), which keeps them sparse.
    """
    patterns = []
    runs = [np.arange(levels)]
    while runs:
        lower, upper = np.array_split(runs.pop(0), 2)
        pattern = np.zeros(levels)
        pattern[lower] = -1 / len(lower)
        pattern[upper] = 1 / len(upper)
        patterns.append(pattern / np.sqrt(2 * pattern @ pattern))
        runs += [run for run in (lower, upper) if len(run) > 1]
    return np.column_stack(patterns)


def loadings(
    term: FactorTerm, patterns: Sequence[np.ndarray], columns: Sequence[Column]
) -> Iterator[tuple[list[int], np.ndarray]]:
    """Yield what a term's effects add to its own coefficients, and then to each lower-order term's.

    Parameters
    ----------
    term : FactorTerm
    patterns : list of ndarray, (level, effect)
        One for each factor.
    columns : list of Column

    Yields
    ------
    list of int, ndarray
        The coefficients' positions, and a matrix with axes (coefficient, effect).
    """
    locate = _locator(columns)
    for kept in itertools.product((True, False), repeat=len(term.factors)):
        blocks = map(_block, term.factors, patterns, kept)
        matrix = reduce(np.kron, blocks)
        cells = itertools.product(*itertools.compress(term.factors, kept))
        found = [locate([*cell, *term.numbers]) for cell in cells]
        rows = [row for row, _ in found]
        if matrix.any() and min(rows) >= 0:
            _, sign = found[0]
            yield rows, sign * matrix


def centring(columns: Sequence[Column]) -> Iterator[tuple[int, int, float]]:
    """Yield what it takes to measure each column's numbers from their means.

    Yields
    ------
    int, int, float
        A column that lacks some of another's numbers, that other, and the multiple of the second's
        coefficient that the first's gains.
    """
    locate = _locator(columns)
    for index, column in enumerate(columns):
        numbers = [part for part in column.parts if part.centre]
        for count in range(1, len(numbers) + 1):
            for dropped in itertools.combinations(numbers, count):
                lower, sign = locate([part for part in column.parts if part not in dropped])
                if lower >= 0:
                    yield lower, index, sign * math.prod(-part.centre for part in dropped)


def _locator(columns: Sequence[Column]) -> Callable[[list[Part]], tuple[int, int]]:
    """Return what finds the column for a product of parts, or -1, and the sign it takes there."""
    position = {
        _labels(column.parts): index
        for index, column in enumerate(columns)
        if not (column.pinned and column.term == SPREAD)
    }
    every_part = (part for column in columns for part in column.parts)
    none = next((part for part in every_part if not part.columns and not part.personal), None)

    def locate(parts: list[Part]) -> tuple[int, int]:
        is_same_for_all_products = all(part.personal for part in parts)
        if none is not None and is_same_for_all_products:
            return position.get(_labels([*parts, none]), -1), -1
        return position.get(_labels(parts), -1), 1

    return locate


def _labels(parts: Sequence[Part]) -> frozenset[str]:
    return frozenset(part.label for part in parts)


def _block(levels: list[Part], patterns: np.ndarray, is_kept: bool) -> np.ndarray:
    """Return the patterns' slopes on a factor's columns or, unless it is kept, their constant."""
    constant = np.zeros_like(patterns[:1]) if levels[0].effects else patterns[:1]
    return patterns[1:] - constant if is_kept else constant
