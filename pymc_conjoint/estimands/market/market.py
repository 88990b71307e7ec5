"""A market: products, whom they are offered to, and how those people choose."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse
from scipy.stats import qmc

from pymc_conjoint.design.study import Study
from pymc_conjoint.estimands.audience import Audience
from pymc_conjoint.estimands.custom import PRODUCT, Columns, option_column
from pymc_conjoint.estimands.fitted import Fitted
from pymc_conjoint.estimands.market.feasible import ProductSpace
from pymc_conjoint.estimands.market.noise import Noise
from pymc_conjoint.estimands.menu import Questions, Rule
from pymc_conjoint.estimands.prediction import predict_totals

#: New values of some attributes, with a leading axis of scenarios.
type Changes = Mapping[str, np.ndarray]

#: Shares average over at most 2 to the power of this many shelves, with some products missing.
_SHELVES_LOG2 = 7


@dataclass(frozen=True)
class Market:
    """All that a share depends on.

    Attributes
    ----------
    fitted : Fitted
    audience : Audience
    space : ProductSpace
    names : list
        The products, without the none option.
    profiles : dict
        Their level positions or numbers, by variable.
    columns : dict
        What a hook reads of them, and then of the none option if there is one.
    none, extrapolate : bool
    is_first : bool
    noise : Noise or None
        The errors of randomised first choice.
    availability : ndarray, (product,)
    """

    fitted: Fitted
    audience: Audience
    space: ProductSpace
    names: list[Any]
    profiles: dict[str, np.ndarray]
    columns: Columns
    none: bool
    extrapolate: bool
    is_first: bool
    noise: Noise | None
    availability: np.ndarray

    @property
    def study(self) -> Study:
        """The study that was fitted."""
        return self.fitted.study

    @property
    def labels(self) -> list[Any]:
        """The products, and the none option."""
        return [*map(str, self.names), "none"] if self.none else self.names

    def position(self, product: Any) -> int:
        """Return the position of a product, which may go unnamed if it is the only one."""
        known = list(map(str, self.names))
        if product is None and len(known) == 1:
            return 0
        if str(product) not in known:
            raise ValueError(f"product= must be one of {self.names}; got {product!r}.")
        return known.index(str(product))

    def product(self, position: int) -> dict[str, np.ndarray]:
        """Return the `profiles` of one product."""
        return {name: values[[position]] for name, values in self.profiles.items()}

    def changed(self, position: int, changes: Changes) -> dict[str, np.ndarray]:
        """Return the `profiles` of a product's variants, for its changes (variant,)."""
        count = len(next(iter(changes.values())))
        return {name: v.repeat(count) for name, v in self.product(position).items()} | dict(changes)

    def thinned(self, draws: int) -> Self:
        """Keep about so many evenly spaced draws."""
        return replace(self, fitted=self.fitted.thinned(draws))

    def label(self, name: str, values: np.ndarray, percent: bool, **coords: Any) -> xr.DataArray:
        """Wrap draws with axes (chain, draw, group) and then ``coords``."""
        return self.fitted.label(name, values, self.audience.coords | coords, percent)

    def spliced(self, products: Any, changes: Changes) -> dict[str, np.ndarray]:
        """Return changes to all the products, given those to a position or a slice of them."""
        whole = {name: np.tile(self.profiles[name], (len(v), 1)) for name, v in changes.items()}
        for name, values in changes.items():
            whole[name][:, products] = values
        return whole

    def shares(self, changes: Changes | None = None) -> np.ndarray:
        """Return shares (chain, draw, group, scenario, option) for changes (scenario, product)."""
        changes, (stocked, chance) = changes or {}, self._shelves()
        count = max(map(len, changes.values()), default=1)
        scenario, shelf, option = np.nonzero(np.broadcast_to(stocked, (count, *stocked.shape)))
        shown = self.shown(changes, scenario, option, np.tile(stocked.sum(axis=1), count))
        is_none, options = option == len(self.names), len(self.labels)
        slots = np.arange((~is_none).sum())
        answers = self._answers(shown, Questions(slots, slots, slots, len(slots)))
        cell, weight = (scenario * options + option)[~is_none], chance[shelf][~is_none]
        to_cells = sparse.csr_array((weight, (slots, cell)), (len(slots), count * options))
        shares = (answers.reshape(-1, len(slots)) @ to_cells).reshape(*answers.shape[:3], count, -1)
        if self.none:
            shares[..., -1] = np.maximum(1 - shares.sum(axis=-1), 0)
        return shares

    def variants(self, product: int, changes: Changes) -> np.ndarray:
        """Return a product's share (chain, draw, group, variant) for its changes (variant,)."""
        count, study = len(next(iter(changes.values()))), self.study
        if (self.availability < 1).any() or changes.keys() & study.nests.keys():
            return self.shares(self.spliced(product, changes))[..., product]
        options = np.arange(len(self.labels))
        shown = self.shown({}, 0 * options, options, np.array([len(options)]))
        moved = {name: values[:, None] for name, values in changes.items()}
        each, first = np.arange(count), np.zeros(count, dtype=int)
        after = self.shown(moved, each, first + product, first + 1, none=False)
        rows = [np.hstack([self._coded(s), self._errors(s)[:-1]]) for s in (shown, after)]
        names = self.fitted.custom.names if self.fitted.custom else []
        columns = {name: option_column(after, name) for name in names}
        context = np.where(options[: len(self.names)] == product, 0, 1)
        differences = sparse.csr_array(rows[1] - rows[0][product])
        return self._answers(shown, Questions(context, first, each, count, differences, columns))

    def shown(
        self,
        changes: Changes,
        scenario: np.ndarray,
        option: np.ndarray,
        sizes: np.ndarray,
        none: bool = True,
    ) -> Study:
        """Return tasks of ``sizes`` options, given each one's scenario and place in `labels`."""
        is_product, none = option < len(self.names), none and self.none
        where, profiles = (scenario[is_product], option[is_product]), {}
        for name, values in self.profiles.items():
            shape = (scenario.max() + 1, len(values))
            profiles[name] = np.broadcast_to(changes.get(name, values), shape)[where]
        columns = {name: values[option] for name, values in self.columns.items()}
        return replace(
            self.study,
            profiles=profiles,
            columns=columns | {PRODUCT: np.where(is_product, option, -1)},
            task_size=sizes - none,
            has_none=np.full(len(sizes), none),
        )

    def _shelves(self) -> tuple[np.ndarray, np.ndarray]:
        """Return which options are on each shelf that a buyer may meet, and its chance."""
        available = np.append(self.availability, [1.0] * self.none)
        partial = np.flatnonzero((available > 0) & (available < 1))
        if len(partial) <= _SHELVES_LOG2:
            flags = np.array(list(itertools.product([False, True], repeat=len(partial))), bool)
            chance = np.where(flags, available[partial], 1 - available[partial]).prod(axis=1)
        else:
            flags = qmc.Sobol(len(partial), rng=0).random_base2(_SHELVES_LOG2) < available[partial]
            chance = np.ones(len(flags))
        stocked = np.tile(available == 1, (len(flags), 1))
        stocked[:, partial] = flags
        # Without a none option, someone who meets an empty shelf looks elsewhere.
        chance = chance / chance[stocked.any(axis=1)].sum()
        has_products = stocked[:, : len(self.names)].any(axis=1)
        return stocked[has_products], chance[has_products]

    def _coded(self, shown: Study) -> np.ndarray:
        return shown.coding.profile_matrix(shown.profiles, shown.task_size.sum())

    def _errors(self, shown: Study) -> np.ndarray:
        if self.noise is None:
            return np.zeros((shown.task_size.sum() + 1, 0))
        return self.noise.loadings(self.study, shown.profiles)

    def _answers(self, shown: Study, questions: Questions) -> np.ndarray:
        rule = Rule(self.is_first, self._errors(shown))
        answers, weights = predict_totals(self.fitted, self.audience, shown, [questions], 1, rule)
        with np.errstate(invalid="ignore"):
            return np.divide(answers, weights, out=answers)


def by_product(
    given: Mapping[Any, float] | pd.Series, names: Sequence[Any], default: float, source: str
) -> np.ndarray:
    """Return a number between 0 and 1 for each product, from the argument ``source``."""
    if not isinstance(given, Mapping | pd.Series):
        raise TypeError(f"{source} is a dict from products' names to numbers between 0 and 1.")
    values, known = {str(name): value for name, value in given.items()}, list(map(str, names))
    if unknown := [name for name in values if name not in known]:
        raise ValueError(f"{source} names {unknown}, which are not among the products {known}.")
    numbers = pd.to_numeric(pd.Series(values, dtype=object), errors="coerce")
    if not numbers.between(0, 1).all():
        raise ValueError(f"{source} takes fractions between 0 and 1, not {values}.")
    return numbers.reindex(known, fill_value=default).to_numpy(float)
