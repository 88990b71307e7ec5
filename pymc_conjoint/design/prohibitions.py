"""Combinations of levels that a design never shows: declared, or found in the profiles."""

import itertools
import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import numpy as np

from pymc_conjoint.design.coding import Coded
from pymc_conjoint.design.showings import FALSE_ALARM, first_questionnaires
from pymc_conjoint.design.steps import Steps, read_values, steps_of
from pymc_conjoint.design.variables import Variable

type Prohibited = Mapping[str, Any] | Sequence[Mapping[str, Any]]
#: For some attributes, a flag for each level. A profile that matches on all of them is ruled out.
type Rule = dict[str, np.ndarray]

#: Each row and column of a prohibited block must be missing at least this many expected profiles.
_EVIDENCE = 7


def read_prohibited(
    prohibited: Prohibited, variables: Mapping[str, Variable], coded: Coded, attributes: list[str]
) -> list[dict[str, list[str]]]:
    """Check declared prohibitions against the profiles, and return them as lists of labels."""
    declared = []
    for given in [prohibited] if isinstance(prohibited, Mapping) else prohibited:
        if not isinstance(given, Mapping) or len(given) < 2 or not set(given) <= set(attributes):
            raise ValueError(
                f"Each entry of prohibited= gives levels for two or more of {attributes}, as in "
                f"{{'job': 'doctor', 'school': ['none', 'primary']}}; got {given!r}. Any other "
                "attribute must be in the formula first."
            )
        rule, broken = {}, np.ones(len(coded[attributes[0]]), dtype=bool)
        for name, levels in given.items():
            steps = steps_of(variables[name], coded[name])
            values = read_values(variables[name], levels, "prohibited=")
            if steps.ranges or not np.isin(values, steps.values).all():
                raise ValueError(f"prohibited= needs levels of {name!r} that the design tested.")
            rule[name] = [steps.labels[level] for level in steps.locate(values)]
            broken &= np.isin(coded[name], values)
        if broken.any():
            raise ValueError(
                f"prohibited= rules out {rule}, but {broken.sum()} profiles show it. Correct the "
                "rule or the data."
            )
        declared.append(rule)
    return declared


def empty_blocks(first: np.ndarray, second: np.ndarray, pairs: int) -> Iterator[list[np.ndarray]]:
    """Yield the sets of rows and columns of a cross-table that chance would not leave empty.

    ``pairs`` is how many such tables are being searched.
    """
    shape = (first.max() + 1, second.max() + 1)
    counts = np.bincount(first * shape[1] + second, minlength=math.prod(shape)).reshape(shape)
    empty = counts == 0
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / len(first)
    bar = math.log(pairs * counts.size / FALSE_ALARM)
    for columns in (*np.unique(empty, axis=0), *np.eye(shape[1], dtype=bool)):
        rows = empty[:, columns].all(axis=1) & (expected[:, columns].sum(axis=1) > _EVIDENCE)
        columns = columns & (expected[rows].sum(axis=0) > _EVIDENCE)
        # Among more candidates of a size, one is more likely to be empty by chance.
        candidates = math.comb(shape[0], rows.sum()) * math.comb(shape[1], columns.sum())
        if expected[np.ix_(rows, columns)].sum() > bar + math.log(candidates / counts.size):
            yield [rows, columns]


@dataclass(frozen=True)
class Constraints:
    """A design's prohibitions, with the steps of its attributes."""

    steps: Mapping[str, Steps]
    declared: list[Rule]
    found: list[Rule]

    @classmethod
    def find(
        cls,
        steps: Mapping[str, Steps],
        task: np.ndarray,
        person: np.ndarray,
        declared: list[dict[str, list[str]]],
        counted: Callable[
            [list[np.ndarray], np.ndarray, np.ndarray], np.ndarray
        ] = first_questionnaires,
    ) -> Self:
        """Add to the declared rules those that the profiles reveal.

        ``task`` is each profile's task, and ``person`` each task's respondent; both are sorted.
        ``counted`` flags the profiles that are evidence of a gap.
        """
        rules = [{n: np.isin(steps[n].labels, v) for n, v in rule.items()} for rule in declared]
        names = [name for name in steps if steps[name].ranges is None]
        pairs = list(itertools.combinations(names, 2))
        found = []
        fresh = cache(lambda: counted([steps[name].shown for name in names], task, person))
        for pair in pairs:
            if _shows_every_cell(steps[pair[0]], steps[pair[1]]):
                continue
            covered = np.zeros([len(steps[name].labels) for name in pair], dtype=bool)
            for rule in (rule for rule in rules if rule.keys() == set(pair)):
                covered |= np.outer(*(rule[name] for name in pair))
            shown = [steps[name].shown[fresh()] for name in pair]
            for block in empty_blocks(shown[0], shown[1], len(pairs)):
                flags = [
                    np.pad(f, (0, n - len(f))) for f, n in zip(block, covered.shape, strict=True)
                ]
                if (np.outer(*flags) & ~covered).any():
                    found.append(dict(zip(pair, flags, strict=True)))
                    covered |= np.outer(*flags)
        return cls(steps, rules, found)

    @property
    def rules(self) -> list[Rule]:
        """All the rules."""
        return self.declared + self.found

    def partners(self, name: str) -> list[str]:
        """List the attributes that constrain this one."""
        bound = (other for rule in self.rules if name in rule for other in rule if other != name)
        return list(dict.fromkeys(bound))

    def binds(self, names: Sequence[str]) -> bool:
        """Tell whether a rule lies within these attributes."""
        return any(rule.keys() <= set(names) for rule in self.rules)

    def allowed(self, name: str, levels: Mapping[str, np.ndarray]) -> np.ndarray:
        """Flag the levels of ``name`` that each profile may take, given its other ``levels``."""
        allowed = np.ones((len(levels[name]), len(self.steps[name].labels)), dtype=bool)
        for rule in (rule for rule in self.rules if name in rule):
            others = [flags[levels[other]] for other, flags in rule.items() if other != name]
            allowed &= ~np.outer(np.all(others, axis=0), rule[name])
        return allowed

    def violations(self, levels: Mapping[str, np.ndarray]) -> np.ndarray:
        """Flag the profiles that a rule forbids."""
        broken = np.zeros(len(next(iter(levels.values()))), dtype=bool)
        for rule in self.rules:
            broken |= np.all([flags[levels[name]] for name, flags in rule.items()], axis=0)
        return broken

    def labelled(self, rules: list[Rule]) -> list[dict[str, list[str]]]:
        """Return rules in the form of ``prohibited=``."""
        return [
            {n: list(itertools.compress(self.steps[n].labels, flags)) for n, flags in rule.items()}
            for rule in rules
        ]

    def require_any(self, names: Sequence[str]) -> None:
        """Refuse a ``common_support=`` that has no rule on these attributes to act on."""
        if not any(rule.keys() & set(names) for rule in self.rules):
            raise ValueError(
                f"The design prohibits no combination of {list(names)}, so common_support= "
                "changes nothing. Leave it out, or declare the rules with prohibited=."
            )

    def report(self, names: Sequence[str]) -> None:
        """Warn of the undeclared rules that bear on these attributes."""
        if found := [rule for rule in self.found if rule.keys() & set(names)]:
            warnings.warn(
                f"The design never shows {self.labelled(found)}, which chance cannot explain, so "
                "these count as prohibited. Declare them with prohibited= to confirm.",
                stacklevel=4,
            )


def _shows_every_cell(first: Steps, second: Steps) -> bool:
    cells = len(first.labels) * len(second.labels)
    return bool(np.bincount(first.shown * len(second.labels) + second.shown, minlength=cells).all())
