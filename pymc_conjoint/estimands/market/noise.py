"""The errors that randomised first choice adds to the part-worths."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from pymc_conjoint.design.steps import is_quantity, level_shares
from pymc_conjoint.design.study import Study
from pymc_conjoint.estimands.market.products import named_prices


@dataclass(frozen=True)
class Noise:
    """Normal errors in the part-worths, which all the products of a market share.

    Price has none. An error at each price would reward a product for merely leaving the price that
    its rivals have, and so hide what a price step costs.

    Attributes
    ----------
    sd : float
    attributes : list of str
        Those whose part-worths have errors.
    """

    sd: float
    attributes: list[str]

    @classmethod
    def of(cls, study: Study, sd: float | None, price: str | None) -> Self | None:
        """Read ``noise=`` and ``price=``, and return None if there is no error."""
        variables = study.coding.variables
        # With no price named, any amount may be it.
        prices = named_prices(study, price) or [
            name
            for name in study.attributes
            if is_quantity(variables[name]) and not np.isin(study.profiles[name], (0, 1)).all()
        ]
        attributes = [name for name in study.attributes if name not in prices]
        if sd and not attributes:
            raise ValueError(
                f"noise= leaves out the price, and {prices} could each be it. Name it with price= "
                "or, if the model has nothing else, use product_noise=."
            )
        if sd == 0 or not attributes:
            return None
        return cls(sd or _like_the_logit(study, attributes), attributes)

    def loadings(self, study: Study, profiles: Mapping[str, np.ndarray]) -> np.ndarray:
        """Return how much of each standard error is in each profile's utility, and then in none's.

        Every level has an error, the reference too, so the coding does not matter. A number has one
        on its slope, and none has its own, as large as a whole product's.
        """
        parts = []
        for name in self.attributes:
            variable = study.coding.variables[name]
            if variable.levels:
                parts.append(level_shares(variable, profiles[name]))
            else:
                shown = study.profiles[name]
                parts.append((profiles[name][:, None] - shown.mean()) / shown.std())
        loadings = np.pad(np.hstack(parts), ((0, 1), (0, 1)))
        loadings[-1, -1] = np.sqrt(len(parts))
        return self.sd * loadings


def _like_the_logit(study: Study, attributes: list[str]) -> float:
    """Return the errors' sd that separates two random products as much as the logit's own error."""
    levels = np.array([len(study.coding.variables[name].levels) for name in attributes])
    differing = 1 - np.divide(1, levels, out=np.zeros(len(levels)), where=levels > 0)
    return float(np.pi / np.sqrt(6 * differing.sum()))
