"""The lines of products among which `optimize` chooses."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pymc_conjoint.estimands.market.market import Market
from pymc_conjoint.estimands.market.products import read_choices
from pymc_conjoint.estimands.market.search import combinations_of, product_of
from pymc_conjoint.io.columns import label_of

type Levels = Mapping[str, Any]


class Lines:
    """The lines that may be offered. A candidate has each product's choices in turn."""

    def __init__(self, market: Market, line: list[Levels], prohibited: Sequence[Levels]) -> None:
        study = self.study = market.study
        self.market = market
        self.line = line

        def read(name: str, given: Any, source: str) -> np.ndarray:
            return pd.unique(read_choices(study, name, given, source, market.extrapolate))

        tested = {name: market.space.steps(name).values for name in study.attributes}
        self.choices = [
            [read(name, own[name], "fixed=") if name in own else tested[name] for name in tested]
            for own in line
        ]
        self.sizes = [len(values) for product in self.choices for values in product]
        self.is_alike = len(line) > 1 and self._are_interchangeable()
        if isinstance(prohibited, Mapping) or not all(
            isinstance(r, Mapping) and r for r in prohibited
        ):
            raise TypeError(
                "prohibited= is a list of dicts, as in [{'brand': 'A', 'size': ['S']}]."
            )
        self.rules = [
            {n: read(n, v, "prohibited=") for n, v in rule.items()} for rule in prohibited
        ]

    def _are_interchangeable(self) -> bool:
        """Tell whether it makes no difference which of the line's products has which levels."""
        size = len(self.line)
        custom = self.market.fitted.custom
        traits = [self.market.availability, *self.market.columns.values()]
        if custom is not None and custom.constants is not None:
            traits.append(custom.constants[0, 0])
        return (
            all(len(set(values[:size])) == 1 for values in traits)
            and all(own.keys() == self.line[0].keys() for own in self.line)
            and all(all(map(np.array_equal, own, self.choices[0])) for own in self.choices)
        )

    @property
    def count(self) -> int:
        """The number of lines, allowed or not."""
        each = math.prod(map(len, self.choices[0]))
        return math.comb(each, len(self.choices)) if self.is_alike else math.prod(self.sizes)

    def everything(self) -> np.ndarray:
        """Return every line."""
        if not self.is_alike:
            return product_of(self.sizes)
        products = product_of(list(map(len, self.choices[0])))
        return products[combinations_of(len(products), len(self.choices))].reshape(
            -1, len(self.sizes)
        )

    def values(self, candidates: np.ndarray) -> dict[str, np.ndarray]:
        """Return each attribute's values, with axes (candidate, product)."""
        names = self.study.attributes
        positions = candidates.reshape(len(candidates), len(self.choices), len(names))
        values = {
            name: np.stack([own[a][positions[:, p, a]] for p, own in enumerate(self.choices)], 1)
            for a, name in enumerate(names)
        }
        for name, absent in self.market.space.absent.items():
            values[name] = np.where(self._is_void(name, values), absent, values[name])
        return values

    def _is_void(self, name: str, values: Mapping[str, np.ndarray]) -> np.ndarray:
        """Flag where an attribute that is free to vary does not apply, so its choice is void."""
        is_free = np.array([name not in own for own in self.line])
        return is_free & ~self.market.space.applies(name, values)

    def _standard(self, candidates: np.ndarray) -> np.ndarray:
        """Write each line in one way: with void choices at zero, and like products sorted."""
        values = self.values(candidates)
        is_void = np.stack([self._is_void(name, values) for name in values], axis=-1)
        products = np.where(is_void, 0, candidates.reshape(is_void.shape))
        if self.is_alike:
            order = np.lexsort(np.moveaxis(products, -1, 0), axis=-1)
            products = np.take_along_axis(products, order[..., None], 1)
        return products.reshape(candidates.shape)

    def _can_exist(self, values: Mapping[str, np.ndarray], place: int) -> np.ndarray:
        return self.market.space.possible(
            {name: own[:, place] for name, own in values.items()},
            stated=self.line[place].keys(),
            extrapolate=self.market.extrapolate,
            like=self.market.product(place),
        )

    def tidy(self, candidates: np.ndarray) -> np.ndarray:
        """Drop lines with an impossible or forbidden product, or with the same one twice."""
        if not len(candidates):
            return candidates
        candidates = self._standard(candidates)
        values = self.values(candidates)
        broken = ~np.column_stack([self._can_exist(values, p) for p in range(len(self.line))])
        for rule in self.rules:
            broken |= np.all([np.isin(values[name], own) for name, own in rule.items()], axis=0)
        same = (
            np.all([v[:, :, None] == v[:, None] for v in values.values()], axis=0).sum(axis=-1) > 1
        )
        return np.unique(candidates[~(broken | same).any(axis=1)], axis=0)

    def describe(self, candidates: np.ndarray, names: list[str]) -> tuple[pd.DataFrame, list[str]]:
        """Return the candidates' levels as a table, and labels made of those that can differ."""
        columns, parts = {}, []
        for place, product in enumerate(names):
            texts = []
            for (name, values), choices in zip(
                self.values(candidates).items(), self.choices[place], strict=True
            ):
                variable, own = self.study.coding.variables[name], values[:, place]
                levels: dict[Any, str] = dict(enumerate(variable.levels))
                if own.dtype.kind == "f":
                    levels = {variable.numbers[label]: label for label in variable.levels}
                text = [levels.get(value, label_of(value)) for value in own]
                key = name if len(names) == 1 else f"{product}: {name}"
                columns[key] = own if own.dtype.kind == "f" else text
                texts += [[f"{name}[{value}]" for value in text]] * (len(choices) > 1)
            parts.append(
                [", ".join(row) for row in zip(*texts, strict=True)] or [product] * len(candidates)
            )
        return pd.DataFrame(columns), [" + ".join(row) for row in zip(*parts, strict=True)]
