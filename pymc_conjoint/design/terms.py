"""Deciding what each term of a formula becomes, given the data."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from pymc_conjoint.design.coding import Coding, Column, Part
from pymc_conjoint.design.formula import Factor, Formula, Term, term_name
from pymc_conjoint.design.variables import Variable

MAX_COEFS = 500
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
    """

    coding: Coding
    blocks: np.ndarray
    shifts: np.ndarray


class TermResolver:
    """Splits a formula's terms into columns of X and shifts by respondents' covariates.

    Parameters
    ----------
    variables : dict
        How to read each column that the terms use.
    profiles : DataFrame
        The profiles that were on offer.
    personal, task_level : set of str
        The columns that are constant within respondents, and within tasks.
    effects : bool
        Whether to use effects coding.
    """

    def __init__(
        self,
        variables: dict[str, Variable],
        profiles: pd.DataFrame,
        personal: set[str],
        task_level: set[str],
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
            raise ValueError("Every random term is constant within tasks. Put attributes there.")
        terms, shifted = self._split_shifts(terms, random) if random else (terms, {})
        for covariate in covariates:
            shifted.setdefault(covariate, []).extend(random or terms)
        if add_none:
            for targets in shifted.values():
                if set(random or terms) <= set(targets):
                    targets.append((NONE,))
            terms.append((NONE,))
            if random:
                random[(NONE,)] = next(iter(random.values()))
        if not random:
            present = {frozenset(term) for term in terms}
            crossed = [t + z for z, targets in shifted.items() for t in targets if z[0] not in t]
            terms += [term for term in crossed if frozenset(term) not in present]
            shifted = {}
        return self._lay_out(terms, random, shifted)

    def _is_within(self, factor: Factor, columns: set[str]) -> bool:
        return bool(factor.columns) and set(factor.columns) <= columns

    def _is_constant(self, factors: Sequence[Factor]) -> bool:
        return all(self._is_within(factor, self.task_level) for factor in factors)

    def _cancels(self, term: Term, formula: Formula) -> bool:
        if not self._is_constant(term):
            return False
        if frozenset(term) in formula.implied:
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
            if covariate and target and term not in random:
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
            raise ValueError("Every term is constant within tasks. Check task= and the formula.")
        coefs = [(term, column) for term in terms for column in self._columns(term, terms, True)]
        covariates = [(z, c) for z in shifted for c in self._columns(z, list(shifted), False)]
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

    def _columns(self, term: Term, model: list[Term], in_choice: bool) -> list[Column]:
        """Code a term. As in R, a factor keeps every level if the rest of its term is absent."""
        present = {frozenset(other) for other in [*model, ()]}
        choices, scale = [], 1.0
        for factor in term:
            rest = [other for other in term if other != factor]
            reduced = frozenset(rest) in present or (in_choice and self._is_constant(rest))
            parts = self._parts(factor, reduced)
            choices.append(parts)
            if factor.columns and parts[0].level is None:
                scale *= _spread(self.reader.evaluate(parts[0], self.coded))
        if (count := math.prod(map(len, choices))) > MAX_COEFS:
            raise ValueError(
                f"The term {term_name(term)!r} needs {count:,} coefficients; the limit is "
                f"{MAX_COEFS}. Is it an id, or a number that was read as text?"
            )
        # With every level of every factor, the columns would sum to a constant.
        skip = all(parts[0].level == 0 for parts in choices)
        products = itertools.islice(itertools.product(*choices), int(skip), None)
        return [Column(list(parts), term_name(term), scale) for parts in products]

    def _parts(self, factor: Factor, reduced: bool) -> list[Part]:
        personal = self._is_within(factor, self.personal)
        part = Part(factor.name, list(factor.columns), personal, expression=factor.expression)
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
