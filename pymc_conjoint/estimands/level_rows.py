"""The mean coded profile at each level of an attribute."""

import math
from collections.abc import Mapping
from functools import cached_property

import numpy as np

from pymc_conjoint.design.applicability import conditions_of, real_steps
from pymc_conjoint.design.estimability import Estimability, are_comparable
from pymc_conjoint.design.steps import Steps, steps_of
from pymc_conjoint.design.study import Study

type Profiles = dict[str, np.ndarray]


def partners_of(study: Study, name: str) -> list[str]:
    """List the other variables of a profile that share a column of the model with this one."""
    coding = study.coding
    involved = [c for c in coding.coefs if name in coding.names(personal=False, columns=[c])]
    return [other for other in coding.names(personal=False, columns=involved) if other != name]


def reported_steps(study: Study, name: str) -> Steps:
    """Return an attribute's levels without "not shown", or all its numbers."""
    variable = study.coding.variables[name]
    return real_steps(study, name) if variable.levels else steps_of(variable, study.profiles[name])


class LevelRows:
    """Averages the profiles shown, with one attribute set to each of some values in turn.

    A level that brings an alternative-specific attribute with it has that one at its first level,
    or at zero. If ``centred``, it has the mean of its levels instead.
    """

    def __init__(self, study: Study, centred: bool = False) -> None:
        self.study = study
        self.centred = centred
        self.conditions = conditions_of(study)
        self.mean = self._coded(study.profiles).mean(axis=0)

    def at(self, name: str, values: np.ndarray, held: Mapping[str, float] = {}) -> np.ndarray:
        """Return a row for each value, with the numbers ``held`` the same in every profile."""
        if not partners_of(self.study, name) and not self._dependents(name):
            return self._without_interactions(name, values)
        comparable = self._comparable(name, values)
        if (common := comparable.all(axis=0)).any():
            return np.array([self.mean + self._shift(name, v, common, held) for v in values])
        # No profile can take every level, so each is compared with the first where both can be.
        rows = np.full((len(values), len(self.mean)), np.nan)
        for row, value, support in zip(rows, values, comparable, strict=True):
            if support.any():
                gap = self._shift(name, value, support, held)
                row[:] = self.mean + gap - self._shift(name, values[0], support, held)
        return rows

    def support(self, name: str, values: np.ndarray) -> np.ndarray:
        """Flag the profiles over which `at` averages: those that can take every value, if any."""
        comparable = self._comparable(name, values)
        common = comparable.all(axis=0)
        return common if common.any() else comparable[0]

    def step(self, name: str, size: float, held: Mapping[str, float]) -> np.ndarray:
        """Return the mean change in a profile's row when a number rises by ``size``."""
        shown = self._held(self._applies(name), held)
        raised = shown | {name: shown[name] + size}
        return (self._coded(raised) - self._coded(shown)).mean(axis=0)

    @cached_property
    def estimability(self) -> Estimability | None:
        """Which differences between profiles the design identifies."""
        return Estimability.of(self.study)

    def _coded(self, profiles: Profiles) -> np.ndarray:
        return self.study.coding.profile_matrix(profiles, len(profiles[self.study.attributes[0]]))

    def _applies(self, name: str) -> np.ndarray:
        if name in self.conditions:
            return self.conditions[name].applies(self.study.profiles)
        return np.ones(len(self.study.profiles[name]), dtype=bool)

    def _dependents(self, name: str) -> list[str]:
        return [other for other, own in self.conditions.items() if name in own.excluded]

    def _held(self, rows: np.ndarray, held: Mapping[str, float]) -> Profiles:
        profiles = {name: column[rows] for name, column in self.study.profiles.items()}
        return profiles | {name: np.full(rows.sum(), float(v)) for name, v in held.items()}

    def _without_interactions(self, name: str, values: np.ndarray) -> np.ndarray:
        """Code one profile at each value, which gives the same differences as all of them."""
        first = {n: column[:1].repeat(len(values)) for n, column in self.study.profiles.items()}
        coding = self.study.coding
        is_own = [name in coding.names(personal=False, columns=[c]) for c in coding.columns]
        return np.where(is_own, self._coded(first | {name: values}), self.mean)

    def _settings(self, name: str, value: float, profiles: Profiles) -> list[Profiles]:
        """Give profiles a value, in as many ways as it takes to average over what it brings."""
        changed = profiles | {name: np.full(len(profiles[name]), value)}
        brought = {}
        for other in self._dependents(name):
            steps = (real_steps if self.centred else reported_steps)(self.study, other)
            origin = steps.values[:1] if self.study.coding.variables[other].levels else np.zeros(1)
            brought[other] = steps.values if self.centred else origin
        settings = []
        for turn in range(math.lcm(*map(len, brought.values()))):
            setting = dict(changed)
            for other, levels in brought.items():
                condition = self.conditions[other]
                level = levels[turn % len(levels)]
                setting[other] = np.where(condition.applies(changed), level, condition.absent)
            settings.append(setting)
        return settings

    def _comparable(self, name: str, values: np.ndarray) -> np.ndarray:
        """Flag, by value and profile, whether the change from the first value is identified."""
        applies = self._applies(name)
        if self.estimability is None:
            return np.tile(applies, (len(values), 1))
        first, *others = (
            self.estimability.signatures(self._settings(name, value, self.study.profiles)[0])
            for value in values
        )
        return applies & np.array([are_comparable(own, first) for own in (first, *others)])

    def _shift(
        self, name: str, value: float, support: np.ndarray, held: Mapping[str, float]
    ) -> np.ndarray:
        """Return how the mean row of some profiles changes when they are given a value."""
        shown = self._held(support, held)
        means = [self._coded(own).mean(axis=0) for own in self._settings(name, value, shown)]
        return np.mean(means, axis=0) - self._coded(shown).mean(axis=0)
