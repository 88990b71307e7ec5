"""A fit, opened for estimands."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import xarray as xr

from pymc_conjoint.design.study import Link, Study
from pymc_conjoint.design.support import check_none_declared


@dataclass(frozen=True)
class Fitted:
    """A fit's study and draws. Respondents' own slopes are only ever read in slices.

    Attributes
    ----------
    study : Study
    slopes : DataArray, (chain, draw, [respondent,] coef)
    population : dict of ndarray, (chain, draw, ...)
        The ``mean``, ``gamma``, ``sd`` and ``corr`` that the model has.
    random : ndarray
        The positions of the random coefficients.
    """

    study: Study
    slopes: xr.DataArray
    population: dict[str, np.ndarray]
    random: np.ndarray

    @classmethod
    def open(cls, idata: xr.DataTree) -> Self:
        """Read a fit, and refuse one on which predictions would be wrong."""
        study, link = Study.from_fit(idata)
        if link.unknown:
            raise ValueError(
                f"This fit's model has {link.unknown}, so a result from the design alone would "
                "be wrong. Compute it from idata.posterior with your own utility."
            )
        check_none_declared(study)
        variables = _variables(idata, link)
        coefs = [column.label for column in study.coding.coefs]
        slopes = variables[link.slopes]
        if slopes.shape[2:] not in ((len(coefs),), (len(study.people), len(coefs))):
            raise ValueError(
                f"{link.slopes} has lost respondents or coefficients since the fit. Select only "
                "chains and draws; use by= for subgroups."
            )
        population = {key: variables[name] for key, name in link.population.items()}
        sd = population.get("sd")
        random = [] if sd is None else sd[sd.dims[-1]].values.tolist()
        return cls(
            study,
            slopes,
            {key: draws.values for key, draws in population.items()},
            np.array([coefs.index(label) for label in random], dtype=int),
        )

    @property
    def is_pooled(self) -> bool:
        """Whether everyone has the same slopes."""
        return self.slopes.ndim == 3

    def label(self, name: str, values: np.ndarray, coords: dict[str, Any]) -> xr.DataArray:
        """Wrap an estimand's draws; ``coords`` has one entry for each axis after the first two."""
        samples = {dim: self.slopes[dim].values for dim in ("chain", "draw")}
        shape = [len(labels) for labels in (samples | coords).values()]
        return xr.DataArray(values.reshape(shape), samples | coords, [*samples, *coords], name)


def _variables(idata: xr.DataTree, link: Link) -> dict[Any, xr.DataArray]:
    if "posterior" not in idata.children:
        raise ValueError("This tree has no posterior group. Sample the model first.")
    posterior = idata["posterior"].to_dataset()
    names = [link.slopes, *link.population.values()]
    if lacking := [name for name in names if name not in posterior]:
        raise ValueError(f"The posterior lacks {lacking}. Sample without leaving them out.")
    if not {"chain", "draw"} <= set(posterior.dims):
        raise ValueError(
            "The posterior needs its chain and draw dims. Select with lists or slices."
        )
    return {name: posterior[name].transpose("chain", "draw", ...) for name in names}
