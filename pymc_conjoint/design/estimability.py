"""Which differences between products a design identifies.

A fit drops the columns that prohibitions or missing attributes leave unidentified. A difference
in utility that needs one of those would depend on the order of the levels. The others are the
estimable functions of a linear model: those orthogonal to the null space of its full coding.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from pymc_conjoint.design.applicability import condition_of, not_shown_position, real_values
from pymc_conjoint.design.coding import Part
from pymc_conjoint.design.formula import Factor, Term, parse_formula
from pymc_conjoint.design.prohibitions import Constraints
from pymc_conjoint.design.steps import level_shares, steps_of
from pymc_conjoint.design.study import Study

_NULL_EIGENVALUE = 1e-10
_SAME_SIGNATURE = 1e-5
_PROFILES_AT_A_TIME = 4096


@dataclass(frozen=True)
class Estimability:
    """Gives each product a signature. Products can be compared if theirs are equal.

    Attributes
    ----------
    study : Study
    terms : list of Term
        The formula's terms, with only the factors that describe a profile.
    null_space : ndarray, (column + 1, direction)
        The directions of the full coding about which the tasks say nothing. The last column is
        the none option's.
    """

    study: Study
    terms: list[Term]
    null_space: np.ndarray

    @classmethod
    def of(cls, study: Study) -> Self | None:
        """Examine a study, and return None if it identifies every product."""
        terms = _profile_terms(study)
        has_gaps = any(not_shown_position(study, name) is not None for name in study.attributes)
        if not has_gaps and not _may_lack_interactions(study, terms):
            return None
        gram = _gram_of_differences(study, terms)
        spread = np.sqrt(np.diag(gram))
        spread[spread == 0] = 1
        eigenvalues, directions = np.linalg.eigh(gram / np.outer(spread, spread))
        return cls(study, terms, directions[:, eigenvalues < _NULL_EIGENVALUE] / spread[:, None])

    @property
    def none_signature(self) -> np.ndarray:
        """The signature of the none option."""
        return self.null_space[-1]

    def signatures(self, profiles: Mapping[str, np.ndarray]) -> np.ndarray:
        """Return the signatures of some profiles, with axes (profile, direction)."""
        count = len(next(iter(profiles.values())))
        parts = []
        for start in range(0, count, _PROFILES_AT_A_TIME):
            some = {name: v[start : start + _PROFILES_AT_A_TIME] for name, v in profiles.items()}
            parts.append(_full_coding(self.study, self.terms, some) @ self.null_space)
        return np.vstack(parts)

    def identifies(self, shown: Study) -> np.ndarray:
        """Flag the profiles of some new tasks whose utility against their rivals is identified."""
        signatures = self.signatures(shown.profiles)
        if shown.per_row:
            fitted = {name: values[:1] for name, values in self.study.profiles.items()}
            return are_comparable(signatures, self.signatures(fitted))
        first = np.cumsum(shown.task_size) - shown.task_size
        anchors = np.where(shown.has_none[:, None], self.none_signature, signatures[first])
        return are_comparable(signatures, anchors[shown.task_of_profile])


def are_comparable(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Flag the pairs of signatures whose difference in utility is identified."""
    return (np.abs(first - second) < _SAME_SIGNATURE).all(axis=-1)


def is_none_identified(study: Study) -> bool:
    """Tell whether none can be compared with a whole product, not just with partial ones."""
    if not study.has_none.any() or (estimability := Estimability.of(study)) is None:
        return True
    whole = dict(study.profiles)
    for name in study.attributes:
        if (position := not_shown_position(study, name)) is not None:
            condition = condition_of(study, name)
            applies = True if condition is None else condition.applies(study.profiles)
            is_gap = (whole[name] == position) & applies
            whole[name] = np.where(is_gap, real_values(study, name)[0], whole[name])
    return bool(are_comparable(estimability.signatures(whole), estimability.none_signature).any())


def _owners(study: Study) -> dict[str, str]:
    """Return the variable behind each column that describes a profile."""
    variables = study.coding.variables
    return {column: name for name in study.profiles for column in (name, *variables[name].dummies)}


def _attributes_of(study: Study, term: Term) -> set[str]:
    owners = _owners(study)
    return {owners[column] for factor in term for column in factor.columns} & {*study.attributes}


def _profile_terms(study: Study) -> list[Term]:
    readable = _owners(study).keys()
    terms = [
        tuple(factor for factor in term if factor.columns and readable >= set(factor.columns))
        for term in parse_formula(study.formula).terms
    ]
    return [term for term in dict.fromkeys(terms) if _attributes_of(study, term)]


def _may_lack_interactions(study: Study, terms: list[Term]) -> bool:
    """Tell whether a prohibition lies within a term, which lets a fit drop some of its columns."""
    crossed = [list(names) for term in terms if len(names := _attributes_of(study, term)) > 1]
    if not crossed:
        return False
    variables = study.coding.variables
    steps = {name: steps_of(variables[name], study.profiles[name]) for name in study.attributes}
    constraints = Constraints.find(
        steps, study.task_of_profile, study.respondent_index, study.prohibited
    )
    return any(map(constraints.binds, crossed))


def _factor_columns(study: Study, factor: Factor, profiles: Mapping[str, np.ndarray]) -> np.ndarray:
    variable = study.coding.variables.get(factor.columns[0])
    if variable is not None and variable.levels and not factor.expression:
        return level_shares(variable, profiles[variable.name])
    part = Part(factor.name, list(factor.columns), expression=factor.expression)
    return study.coding.evaluate(part, profiles)[:, None]


def _full_coding(study: Study, terms: list[Term], profiles: Mapping[str, np.ndarray]) -> np.ndarray:
    """Code profiles with a column for every cell of every term, and an empty one for none."""
    count = len(next(iter(profiles.values())))
    blocks = []
    for term in terms:
        block = np.ones((count, 1))
        for factor in term:
            columns = _factor_columns(study, factor, profiles)
            block = (block[:, :, None] * columns[:, None]).reshape(count, -1)
        blocks.append(block)
    return np.hstack([*blocks, np.zeros((count, 1))])


def _gram_of_differences(study: Study, terms: list[Term]) -> np.ndarray:
    """Return the mean cross-products of each option's difference from the first of its task."""
    task = study.task_of_profile
    first = (np.cumsum(study.task_size) - study.task_size)[task]
    if study.per_row:
        first = np.zeros_like(first)
    gram = np.zeros(())
    for rows in np.array_split(np.arange(len(task)), -(-len(task) // _PROFILES_AT_A_TIME)):
        own, base = (
            _full_coding(study, terms, {name: v[chosen] for name, v in study.profiles.items()})
            for chosen in (rows, first[rows])
        )
        from_none = own[study.has_none[task[rows]] > 0]
        from_none[:, -1] = -1
        differences = np.vstack([own - base, from_none])
        gram = gram + differences.T @ differences
    return gram / len(task)
