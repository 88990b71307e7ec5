"""Deciding what each term of a formula becomes, given the data."""

import itertools
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from pymc_conjoint.design.coding import INTERCEPT, Coding, Column, Part
from pymc_conjoint.design.formula import Factor, Formula, Term, term_name
from pymc_conjoint.design.limits import check_terms
from pymc_conjoint.design.variables import Variable

NONE = Factor("none", ())


@dataclass(frozen=True)
class Structure:
    """The model's columns, and how they enter the hierarchy.

    Attributes
    ----------
    coding : Coding
    blocks : ndarray, (coef,)
        The block of correlated slopes that each coefficient is in; -1 if it is fixed.
    shifts : ndarray, (covariate, coef)
        Whether each covariate shifts each coefficient.
    origin_reach : float
        The intercept's reach, which cutpoints inherit.
    """

    coding: Coding
    blocks: np.ndarray
    shifts: np.ndarray
    origin_reach: float = 1.0


class TermResolver:
    """Splits a formula's terms into columns of X and shifts by respondents' covariates.

    Parameters
    ----------
    variables : dict
        How to read each column that the terms use.
    profiles : DataFrame
        The profiles that were on offer.
    personal : set of str
        The columns that describe the respondent.
    task_level : set of str or None
        The columns that cancel out of a choice; None if each row has its own answer.
    effects : bool
        Whether to use effects coding.
    """

    def __init__(
        self,
        variables: dict[str, Variable],
        profiles: pd.DataFrame,
        personal: set[str],
        task_level: set[str] | None,
        effects: bool,
    ) -> None:
        self.reader = Coding(variables, [], [])
        self.coded = {name: v.read(profiles, "the data") for name, v in variables.items()}
        self.personal, self.task_level, self.effects = personal, task_level, effects

    def resolve(self, formula: Formula, covariates: list[Term], add_none: bool) -> Structure:
        """Lay out the model; ``add_none`` appends a constant for the none option."""
        terms = [term for term in formula.terms if not self._cancels(term, formula)]
        random = {t: formula.random[frozenset(t)] for t in terms if frozenset(t) in formula.random}
        if formula.random and not random:
            raise ValueError(
                "A random intercept, or anything else that is the same for every option of a "
                f"task, cancels. Put attributes before the bar, as in (a | {formula.respondent}), "
                f"or drop the bracket and pass respondent={formula.respondent!r}."
            )
        has_slopes = any(random)
        base, shifted = self._split_shifts(terms, random)
        # A covariate of every term is one of the none option too.
        everywhere = [z for z, targets in shifted.items() if set(base) <= set(targets)]
        terms, shifted = (base, shifted) if has_slopes else (terms, {})
        for covariate in covariates:
            shifted.setdefault(covariate, []).extend(random if has_slopes else base)
        if add_none:
            for covariate in [*everywhere, *covariates]:
                shifted.setdefault(covariate, []).append((NONE,))
            terms.append((NONE,))
            if random:
                random[(NONE,)] = next(iter(random.values()))
        if not has_slopes:
            present = {frozenset(term) for term in terms}
            crossed = [t + z for z, targets in shifted.items() for t in targets if z[0] not in t]
            terms += [term for term in dict.fromkeys(crossed) if frozenset(term) not in present]
            shifted = {}
        return self._lay_out(terms, random, shifted)

    def variables_of(self, term: Term) -> list[str]:
        """List the variables that a term reads."""
        return [self.reader.variable_of(name).name for factor in term for name in factor.columns]

    def _is_within(self, factor: Factor, columns: set[str]) -> bool:
        return bool(factor.columns) and set(factor.columns) <= columns

    def _is_constant(self, factors: Sequence[Factor]) -> bool:
        cancelling = self.task_level
        return cancelling is not None and all(self._is_within(f, cancelling) for f in factors)

    def _cancels(self, term: Term, formula: Formula) -> bool:
        if not self._is_constant(term):
            return False
        if not term or frozenset(term) in formula.implied:
            return True
        name = term_name(term)
        raise ValueError(
            f"The term {name!r} is constant within every task, so it cancels out of a choice. "
            f"Interact it with an attribute, as in '{name}:attribute', or, if it describes the "
            f"respondent, pass covariates={name!r}."
        )

    def _split_shifts(
        self, terms: list[Term], random: Mapping[Term, str | None]
    ) -> tuple[list[Term], dict[Term, list[Term]]]:
        """Take out the interactions of a model term with respondents' covariates."""
        known = {frozenset(term): term for term in terms}
        spelling: dict[frozenset[Factor], Term] = {}
        kept: list[Term] = []
        shifted: dict[Term, list[Term]] = {}
        for term in terms:
            covariate = tuple(f for f in term if self._is_within(f, self.personal))
            target = known.get(frozenset(term) - set(covariate))
            is_linear = not any(factor.monotonic for factor in covariate)
            if covariate and is_linear and target is not None and term not in random:
                covariate = spelling.setdefault(frozenset(covariate), covariate)
                shifted.setdefault(covariate, []).append(target)
            else:
                kept.append(term)
        return kept, shifted

    def _lay_out(
        self,
        terms: list[Term],
        random: Mapping[Term, str | None],
        shifted: Mapping[Term, list[Term]],
    ) -> Structure:
        if not terms:
            raise ValueError(
                "The formula has no attributes that vary within tasks. Check it and task=."
            )
        coefs = self._all_columns(terms, True)
        check_terms("coefs", Counter(column.term for _, column in coefs))
        check_terms("slopes", Counter(column.term for term, column in coefs if term in random))
        coefs = self._with_reach(coefs)
        covariates = self._all_columns(list(shifted), False)
        labels = pd.Index([column.label for _, column in coefs])
        if labels.has_duplicates:
            raise ValueError(
                f"The formula gives {labels[labels.duplicated()][0]!r} twice. Spell each "
                "attribute the same way throughout, with or without C()."
            )
        block_labels = [(random[t] or c.label) if t in random else None for t, c in coefs]
        shifts = [[term in shifted[z] for term, _ in coefs] for z, _ in covariates]
        return Structure(
            Coding(self.reader.variables, [c for _, c in coefs], [c for _, c in covariates]),
            pd.factorize(np.array(block_labels, dtype=object))[0],
            np.array(shifts, dtype=bool).reshape(len(covariates), len(coefs)),
        )

    def _with_reach(self, coefs: list[tuple[Term, Column]]) -> list[tuple[Term, Column]]:
        """Give each column the spread that its effect at zero would have under centred numbers."""
        labels = [frozenset(part.label for part in column.parts) for _, column in coefs]
        extras = [[other - own for other in labels if other > own] for own in labels]
        parts = {part.label: part for _, column in coefs for part in column.parts}
        needed = {label for own in extras for extra in own for label in extra}
        distance = {label: self._distance_from_zero(parts[label]) for label in needed}
        reaches = [
            math.hypot(1, *(math.prod(distance[p] for p in e) for e in own)) for own in extras
        ]
        return [(t, replace(c, reach=r)) for (t, c), r in zip(coefs, reaches, strict=True)]

    def _distance_from_zero(self, part: Part) -> float:
        """Return how many spreads a number's mean is from zero, if zero is outside its range."""
        if part.level is not None or not part.columns:
            return 0.0
        values = self.reader.evaluate(part, self.coded)
        return abs(values.mean()) / _spread(values) if values.min() * values.max() > 0 else 0.0

    def _all_columns(self, terms: list[Term], in_x: bool) -> list[tuple[Term, Column]]:
        present = {frozenset(term) for term in terms}
        if not in_x or self.task_level is not None:
            present.add(frozenset())
        columns = []
        for term in terms:
            columns += [(term, column) for column in self._columns(term, present, in_x)]
            # A factor that kept every level stands in for the rest of its term from now on.
            factors = {
                f for f, p in zip(term, columns[-1][1].parts, strict=True) if p.level is not None
            }
            present |= {frozenset(term) - {factor} for factor in factors}
        return columns

    def _columns(self, term: Term, present: set[frozenset[Factor]], in_x: bool) -> list[Column]:
        """Code a term. As in R, a factor keeps every level if the rest of its term is absent."""
        if sum(factor.monotonic for factor in term) > 1:
            raise ValueError(f"The term {term_name(term)!r} has two mo() factors. Keep one.")
        choices, scale = [], 1.0
        for factor in term:
            rest = [other for other in term if other != factor]
            reduced = frozenset(rest) in present or (in_x and self._is_constant(rest))
            parts = self._parts(factor, reduced)
            if factor.columns and parts[0].level is None:
                values = self.reader.evaluate(parts[0], self.coded)
                scale *= _spread(values)
                parts = [replace(parts[0], centre=float(values.mean()))]
            choices.append(parts)
        check_terms("coefs", {term_name(term): math.prod(map(len, choices))})
        # With every level of every factor, the columns would sum to a constant.
        skip = bool(term) and frozenset() in present and all(p[0].level == 0 for p in choices)
        products = itertools.islice(itertools.product(*choices), int(skip), None)
        return [Column(list(parts), term_name(term) or INTERCEPT, scale) for parts in products]

    def _parts(self, factor: Factor, reduced: bool) -> list[Part]:
        personal = self._is_within(factor, self.personal)
        part = Part(factor.name, list(factor.columns), personal, expression=factor.expression)
        if factor.monotonic:
            return [replace(part, step=0)]
        variable = self.reader.variables.get(factor.name) if factor.columns else None
        if variable is None or not variable.levels:
            return [part]
        if len(variable.levels) < 2:
            raise ValueError(
                f"Column {factor.name!r} is constant: it only takes the level "
                f"{variable.levels[0]!r}. Remove it from the model."
            )
        effects = self.effects and reduced and not personal
        return [
            replace(part, label=f"{factor.name}[{label}]", level=level, effects=effects)
            for level, label in enumerate(variable.levels)
            if level or not reduced
        ]


def _spread(values: np.ndarray) -> float:
    """Return the standard deviation, or the gap of a two-valued column, so 0/1 gives one."""
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) <= 2:
        return float(np.ptp(distinct)) or 1.0
    return float(np.sqrt(np.cov(distinct, fweights=counts, ddof=0)))
