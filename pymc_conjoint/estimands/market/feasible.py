"""Which products can exist, going by what the study declared and showed."""

import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from pymc_conjoint.design.applicability import conditions_of, not_shown_position, real_steps
from pymc_conjoint.design.estimability import Estimability, are_comparable
from pymc_conjoint.design.prohibitions import Constraints, Rule
from pymc_conjoint.design.ranges import (
    Limits,
    RangeTable,
    SummedRange,
    dependent_number,
    find_ranges,
)
from pymc_conjoint.design.showings import first_tasks
from pymc_conjoint.design.steps import MAX_TESTED_VALUES, Steps, has_numbers, steps_of
from pymc_conjoint.design.study import Study
from pymc_conjoint.estimands.market.products import real_numbers
from pymc_conjoint.io.columns import NOT_SHOWN, label_of

#: Level positions or numbers by attribute, one for each product, as in `Market.profiles`.
type Profiles = Mapping[str, np.ndarray]

_ROUNDING = 1e-9
#: A conditional price with very many values is tried at this many.
_PRICES_TO_TRY = 25
#: This many of the profiles shown say what an ordinary product is.
_ORDINARY = 200


class ProductSpace:
    """The products that a study can speak of.

    A product is outside it if it has an attribute that does not apply to it, a number beyond those
    shown for such products, or a utility that the design does not identify. A prohibited product
    whose utility is identified may be asked about, but is never proposed.
    """

    def __init__(self, study: Study, tested: dict[str, Steps]) -> None:
        self.study = study
        self._tested = tested
        self._conditions = conditions_of(study)
        self._ranges = find_ranges(study, tested)
        self._estimability = Estimability.of(study)
        constraints = Constraints.find(
            tested, study.task_of_profile, study.respondent_index, study.prohibited, first_tasks
        )
        found = [rule for rule in constraints.found if not self._is_partial_layout(rule)]
        self._constraints = replace(constraints, found=found)

    @classmethod
    def of(cls, study: Study) -> Self:
        """Examine the profiles of a study."""
        variables = study.coding.variables
        return cls(study, {n: steps_of(variables[n], study.profiles[n]) for n in study.attributes})

    @property
    def absent(self) -> dict[str, Any]:
        """For each alternative-specific attribute, its value where it does not apply."""
        return {
            name: self._as_products(name, np.array([condition.absent]))[0]
            for name, condition in self._conditions.items()
        }

    def applies(self, name: str, profiles: Profiles) -> np.ndarray:
        """Flag the products to which an attribute applies."""
        applies = np.ones(profiles[name].shape, dtype=bool)
        if name in self._conditions:
            for other, values in self._conditions[name].excluded.items():
                applies &= ~np.isin(profiles[other], self._as_products(other, values))
        return applies

    def steps(self, name: str, product: Profiles | None = None) -> Steps:
        """Return the levels to try for an attribute, with values like those of a market's products.

        A conditional price gets enough values for every product, or those for one ``product``.
        """
        steps = real_steps(self.study, name)
        if steps.ranges is None or name not in self._ranges:
            return replace(steps, values=self._as_products(name, steps.values))
        numbers = real_numbers(self.study, name)
        most = _PRICES_TO_TRY
        if product is not None:
            low, high = self.limits(name, product)
            numbers = numbers[(low <= numbers) & (numbers <= high)]
            most = MAX_TESTED_VALUES
        if len(numbers) > most:
            count = most if product is None else len(steps.values)
            numbers = np.quantile(numbers, np.linspace(0, 1, count), method="nearest")
        return replace(steps, labels=[f"{number:.7g}" for number in numbers], values=numbers)

    def limits(self, name: str, profiles: Profiles) -> Limits:
        """Return the least and the most of a number that the study showed for each product."""
        tested = real_numbers(self.study, name)
        low, high = self._conditional_limits(name, profiles)
        return np.maximum(low, tested[0]), np.minimum(high, tested[-1])

    def possible(
        self,
        profiles: Profiles,
        *,
        changed: Collection[str] | None = None,
        stated: Collection[str] = (),
        extrapolate: bool = False,
        like: Profiles | None = None,
    ) -> np.ndarray:
        """Flag the products that may be proposed.

        Parameters
        ----------
        profiles : dict
            Arrays of any one shape.
        changed : collection of str, optional
            Only prohibitions of these attributes count. By default, all do.
        stated : collection of str
            The numbers that the user gave. They need only lie within those shown for the product.
        extrapolate : bool
            Whether those numbers may also lie beyond.
        like : dict, optional
            One product that these must be comparable with. By default, an ordinary one.
        """
        shape = profiles[self.study.attributes[0]].shape
        flat = {name: values.ravel() for name, values in profiles.items()}
        possible = self.comparable(flat, like)
        for name in self._conditions:
            possible &= ~self._is_misapplied(name, flat)
        for name in self._ranges:
            if not (extrapolate and name in stated):
                possible &= ~self._is_beyond(name, flat)
        for rule in self._constraints.declared + self._found_rules(stated):
            if changed is None or rule.keys() & set(changed):
                possible &= ~self._breaks(rule, flat)
        return possible.reshape(shape)

    def comparable(self, profiles: Profiles, like: Profiles | None = None) -> np.ndarray:
        """Flag the products whose utility against ``like``, or an ordinary one, is identified."""
        if self._estimability is None:
            return np.ones(len(profiles[self.study.attributes[0]]), dtype=bool)
        if like is None:
            return are_comparable(self._estimability.signatures(profiles), self._ordinary)
        # What is the same for every product of a market need not be given.
        count = len(profiles[self.study.attributes[0]])
        whole = {name: values.repeat(count) for name, values in like.items()} | dict(profiles)
        signatures = map(self._estimability.signatures, (whole, like))
        return are_comparable(*signatures)

    def require(
        self, profiles: Profiles, names: Sequence[object], *, none: bool, extrapolate: bool
    ) -> None:
        """Refuse a market with a product that cannot exist, and warn of a prohibited one."""
        for name in self._conditions:
            for product in np.flatnonzero(self._is_misapplied(name, profiles))[:1]:
                raise self._misapplied(name, _one(profiles, product), names[product])
        self.require_identified(profiles, names, none)
        if extrapolate:
            return
        for name in self._ranges:
            for product in np.flatnonzero(self._is_beyond(name, profiles))[:1]:
                low, high = self.limits(name, _one(profiles, product))
                raise ValueError(
                    f"{name!r} is {profiles[name][product]:g} in product {names[product]!r}, but "
                    f"such products were only shown from {low[0]:g} to {high[0]:g}. Stay within "
                    "that, or pass extrapolate=True."
                )
        for rule in self._constraints.declared + self._found_rules(self.study.attributes):
            for product in np.flatnonzero(self._breaks(rule, profiles))[:1]:
                warnings.warn(
                    f"Product {names[product]!r} has {self._described(rule, profiles, product)}, "
                    "which the study prohibits. Its utility is the sum of the levels' part-worths.",
                    stacklevel=5,
                )

    def examples(self, count: int) -> pd.DataFrame:
        """Return a table of up to ``count`` different products that can exist."""
        profiles = self._ordinary_profiles
        table = pd.DataFrame({name: self._labels(name, profiles[name]) for name in profiles})
        table = table[self.possible(profiles)].drop_duplicates()
        return table.head(count).reset_index(drop=True)

    def as_rules(self) -> list[dict[str, Any]]:
        """Return the limits that are tables as plain data, for a program in another language.

        A product that matches a rule's ``when`` cannot exist or, if the rule has a ``number``,
        must have it from ``low`` to ``high``.
        """
        rules: list[dict[str, Any]] = []
        for rule in self._constraints.declared + self._found_rules(self.study.attributes):
            when = {name: self._values(name)[flags].tolist() for name, flags in rule.items()}
            rules.append({"when": when, "reason": "The study never showed this combination."})
        for name, ranges in self._ranges.items():
            tested = real_numbers(self.study, name)
            for table in (own for own in ranges if isinstance(own, RangeTable)):
                for cell in np.argwhere(np.isfinite(table.low) | np.isfinite(table.high)):
                    given = zip(table.given, cell, strict=True)
                    low = min(max(table.low[*cell], tested[0]), table.high[*cell])
                    high = min(table.high[*cell], tested[-1])
                    rules.append(
                        {
                            "when": {
                                other: [self._values(other)[at].item()] for other, at in given
                            },
                            "number": name,
                            "low": float(low),
                            "high": float(high),
                            "reason": f"Here {name} was only shown from {low:g} to {high:g}.",
                        }
                    )
        return rules

    def summed_prices(self) -> list[dict[str, Any]]:
        """Return the limits that are sums, as plain data like those of `as_rules`.

        A product's ``number`` must be from ``least`` to ``most`` times the sum of the
        ``components`` of its levels.
        """
        return [
            {
                "number": name,
                "components": {other: adds.tolist() for other, adds in own.components.items()},
                "least": float(own.least),
                "most": float(own.most),
            }
            for name, ranges in self._ranges.items()
            for own in ranges
            if isinstance(own, SummedRange)
        ]

    def _as_products(self, name: str, values: np.ndarray) -> np.ndarray:
        """Turn values like those of `Study.profiles` into those of a market's products."""
        variable = self.study.coding.variables[name]
        if has_numbers(variable) and name not in self.study.nests:
            return variable.as_numbers(values, name)
        return values

    def _values(self, name: str) -> np.ndarray:
        return self._as_products(name, self._tested[name].values)

    def _labels(self, name: str, values: np.ndarray) -> list[Any]:
        variable = self.study.coding.variables[name]
        if not variable.levels:
            return values.tolist()
        own = self._as_products(name, np.arange(len(variable.levels)))
        by_value = dict(zip(own, variable.levels, strict=True))
        return [by_value.get(value, value) for value in values]

    def _neighbours(self, name: str, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the tested levels just below and just above each value, which may be the same."""
        tested = self._values(name)
        order = np.argsort(tested)
        slack = _ROUNDING * np.ptp(tested)
        below = np.searchsorted(tested[order], values + slack) - 1
        above = np.searchsorted(tested[order], values - slack)
        return order.take(below, mode="clip"), order.take(above, mode="clip")

    def _conditional_limits(self, name: str, profiles: Profiles) -> Limits:
        """Return what other attributes allow of a number; between levels, what either allows."""
        low = np.full(profiles[name].shape, -np.inf)
        high = -low
        if name not in self._ranges:
            return low, high
        sides = {other: self._neighbours(other, profiles[other]) for other in self._tested}
        for own in self._ranges[name]:
            below = own.limits({other: pair[0] for other, pair in sides.items()})
            above = own.limits({other: pair[1] for other, pair in sides.items()})
            low = np.maximum(low, np.minimum(below[0], above[0]))
            high = np.minimum(high, np.maximum(below[1], above[1]))
        return low, high

    def _is_beyond(self, name: str, profiles: Profiles) -> np.ndarray:
        variable = self.study.coding.variables[name]
        numbers = variable.as_numbers(profiles[name], name)
        low, high = self._conditional_limits(name, profiles)
        slack = _ROUNDING * np.ptp(self._values(name))
        return (numbers < low - slack) | (numbers > high + slack)

    def _is_misapplied(self, name: str, profiles: Profiles) -> np.ndarray:
        return ~self.applies(name, profiles) & (profiles[name] != self.absent[name])

    def _misapplied(self, name: str, product: Profiles, label: object) -> ValueError:
        causes = [
            f"{other} is {label_of(self._labels(other, product[other])[0])}"
            for other, values in self._conditions[name].excluded.items()
            if np.isin(product[other], self._as_products(other, values)).all()
        ]
        absent = self._labels(name, np.array([self.absent[name]]))[0]
        return ValueError(
            f"Product {label!r} cannot exist: {name!r} does not apply where {causes[0]}. Give it "
            f"{absent!r} there."
        )

    def _found_rules(self, stated: Collection[str]) -> list[Rule]:
        """Return the undeclared rules, but for those on a stated number, which has limits."""
        return [
            rule
            for rule in self._constraints.found
            if (number := dependent_number(self.study, self._tested, list(rule))) is None
            or number not in stated
        ]

    def _breaks(self, rule: Rule, profiles: Profiles) -> np.ndarray:
        """Flag the products at, or next to, a prohibited level of every attribute of a rule."""
        matches = []
        for name, flags in rule.items():
            below, above = self._neighbours(name, profiles[name])
            # Which attributes a partial profile leaves out prohibits no product.
            flags = flags & (np.array(self._tested[name].labels) != NOT_SHOWN)
            matches.append(flags[below] | flags[above])
        return np.all(matches, axis=0)

    def _is_partial_layout(self, rule: Rule) -> bool:
        """Tell whether a rule only says that partial profiles never show two attributes at once."""
        return all(
            (flags == (np.array(self._tested[name].labels) != NOT_SHOWN)).all()
            for name, flags in rule.items()
        )

    def _described(
        self, names: Collection[str], profiles: Profiles, product: int
    ) -> dict[str, str]:
        return {name: label_of(self._labels(name, profiles[name])[product]) for name in names}

    @cached_property
    def _ordinary_profiles(self) -> dict[str, np.ndarray]:
        """Some of the profiles shown, with the gaps of partial ones filled in."""
        count = int(self.study.task_size.sum())
        rows = np.unique(np.linspace(0, count - 1, _ORDINARY).astype(int))
        profiles = {n: self._as_products(n, v[rows]) for n, v in self.study.profiles.items()}
        for name in self.study.attributes:
            if (position := not_shown_position(self.study, name)) is not None:
                is_gap = (self.study.profiles[name][rows] == position) & self.applies(
                    name, profiles
                )
                filling = np.resize(self.steps(name).values, len(rows))
                profiles[name] = np.where(is_gap, filling, profiles[name])
        return profiles

    @cached_property
    def _ordinary(self) -> np.ndarray:
        """The signature that most of `_ordinary_profiles` have."""
        assert self._estimability is not None
        signatures = self._estimability.signatures(self._ordinary_profiles)
        return signatures[are_comparable(signatures[:, None], signatures).sum(axis=1).argmax()]

    def require_identified(self, profiles: Profiles, names: Sequence[object], none: bool) -> None:
        """Refuse products that the design cannot compare with each other, or with none."""
        if self._estimability is None:
            return
        signatures = self._estimability.signatures(profiles)
        anchor = self._estimability.none_signature if none else signatures[0]
        if are_comparable(signatures, anchor).all():
            return
        for product in np.flatnonzero(~are_comparable(signatures, self._ordinary))[:1]:
            raise self._unidentified(profiles, product, names[product])
        raise ValueError(
            "The study only set the none option against partial profiles, so it cannot say how "
            "none compares with whole products. Pass none=False, for the shares of those who buy."
        )

    def _unidentified(self, profiles: Profiles, product: int, label: object) -> ValueError:
        own = self._described(self.study.attributes, profiles, product)
        lacking = [
            name
            for name, level in own.items()
            if level == NOT_SHOWN and self.applies(name, profiles)[product]
        ]
        if lacking:
            return ValueError(
                f"Product {label!r} has {NOT_SHOWN!r} for {lacking[0]!r}. That is no level, and "
                f"the study cannot compare it with one. Use one of {self.steps(lacking[0]).labels}."
            )
        broken = [rule for rule in self._constraints.rules if self._breaks(rule, profiles)[product]]
        cause = self._described(broken[0], profiles, product) if broken else own
        return ValueError(
            f"Product {label!r} has {cause}, which the study prohibits and never showed. The model "
            "gives that combination an effect of its own, so its utility is unidentified. Change "
            "one of those levels."
        )


def _one(profiles: Profiles, product: int) -> dict[str, np.ndarray]:
    return {name: values[[product]] for name, values in profiles.items()}
