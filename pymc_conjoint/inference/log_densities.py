"""The groups ``log_likelihood`` and ``log_prior``, which ArviZ's diagnostics read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pymc as pm
import xarray as xr
from pytensor.graph.traversal import ancestors

from pymc_conjoint.model.record import Hierarchy, hierarchies

#: The keys of ``idata_kwargs`` that any sampler can honour, since they act after sampling.
GROUPS = ("log_likelihood", "log_prior")

type Request = bool | str | Sequence[str]


@dataclass(frozen=True)
class LogDensities:
    """The variables whose log-densities a fit is to hold.

    Attributes
    ----------
    observed, free : list of str
    correlated : list of Hierarchy
        Those whose LKJ prior is at the top of the hierarchy.
    """

    observed: list[str]
    free: list[str]
    correlated: list[Hierarchy]

    @classmethod
    def read(cls, model: pm.Model, requests: Mapping[str, Request]) -> Self:
        """Check ``idata_kwargs``, before any time goes into sampling."""
        observed = [variable.name for variable in model.observed_RVs]
        free = [variable.name for variable in model.free_RVs]
        correlated = []
        if requests.get("log_prior") is True:
            correlated = [record for record in hierarchies(model) if _has_fixed_lkj(record)]
        return cls(
            _requested(requests, "log_likelihood", observed, default=observed),
            _requested(requests, "log_prior", free, default=top_level_priors(model)),
            correlated,
        )

    def add_to(self, idata: xr.DataTree, model: pm.Model) -> None:
        """Compute the groups that were asked for, in place."""
        if self.observed:
            pm.compute_log_likelihood(
                idata, var_names=self.observed, model=model, progressbar=False
            )
        if self.free:
            pm.stats.compute_log_prior(idata, var_names=self.free, model=model, progressbar=False)
        for record in self.correlated:
            name = record.population.get("corr", record.slopes_name)
            density = _lkj_log_density(record, idata["posterior"].to_dataset())
            idata[f"log_prior/{name}"] = xr.DataArray(density, dims=("chain", "draw"))


def _has_fixed_lkj(record: Hierarchy) -> bool:
    """Tell whether there are correlations whose prior depends on nothing that is learned."""
    return len(record.auxiliary) > 1 and not record.strength


def _requested(
    requests: Mapping[str, Request], key: str, known: list[str], default: list[str]
) -> list[str]:
    request = requests.get(key) or False
    if isinstance(request, bool):
        return default if request else []
    names = [request] if isinstance(request, str) else list(request)
    if not set(names) <= set(known):
        raise ValueError(f"idata_kwargs[{key!r}] takes True, or some of {known}; got {names}.")
    return names


def top_level_priors(model: pm.Model) -> list[str]:
    """Name the free variables whose distributions state a belief, and depend on no others.

    The respondents' standardised offsets are left out: scaling their density would change the
    shape of the population, not a prior. So are the variables that correlations are built from.
    """
    free = set(model.free_RVs)
    helpers = {variable for record in hierarchies(model) for variable in record.auxiliary}
    return [
        variable.name
        for variable in model.free_RVs
        if variable not in helpers and free.isdisjoint(ancestors(variable.owner.inputs))
    ]


def _lkj_log_density(record: Hierarchy, posterior: xr.Dataset) -> np.ndarray:
    """Return (eta - 1) log det corr, which is the LKJ log-density up to a constant."""
    squared_diagonal, lower = (posterior[v.name].values for v in record.auxiliary[-2:])
    row_of_entry = np.nonzero(record.bartlett.below)[0]
    in_row = row_of_entry[:, None] == record.bartlett.rows
    squared_lengths = squared_diagonal + lower**2 @ in_row
    terms = np.log(squared_diagonal / squared_lengths)
    return (record.eta - 1) * terms.reshape(*terms.shape[:2], -1).sum(axis=-1)
