"""A fit's parameters as labelled rows, each of which says what it measures."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd
import xarray as xr

from pymc_conjoint.design.constraints import SlopeMap
from pymc_conjoint.design.study import GROUP, Sources, Study
from pymc_conjoint.estimands.average import average
from pymc_conjoint.inference.estimate import marked_like

SAMPLE_DIMS = ("chain", "draw")
_SHOWN = ("mean", "gamma", "sd", "weight", "membership", "segment_mean", "random_share")


def row_labels(draws: xr.DataArray, dims: Sequence[Hashable]) -> pd.Index:
    """Return an index over the given dims, or the draws' name if there are none."""
    if len(dims) > 1:
        return pd.MultiIndex.from_product([draws[dim].values for dim in dims], names=dims)
    return pd.Index(draws[dims[0]].values, name=dims[0]) if dims else pd.Index([draws.name or "x"])


def parameter_draws(idata: xr.DataTree, var_names: Sequence[str] | None) -> xr.DataArray:
    """Return a fit's parameters along one dim, ``parameter``."""
    idata = idata.root
    posterior = idata["posterior"].to_dataset()
    sources = Sources(None)
    latent: dict[str, str] = {}
    if GROUP in idata.children:
        study, sources = Study.from_fit(idata)
        if sources.slope_map is not None:
            coefs = [column.label for column in study.coding.coefs]
            latent = _latent_labels(sources.slope_map, coefs)

    parts = []
    if var_names is None:
        var_names = [sources.population[key] for key in _SHOWN if key in sources.population]
        var_names += [*filter(None, [sources.ancillary]), *sources.simplexes]
        if latent:
            moments = _utility_moments(idata, sources, list(latent))
            parts = [_rows(name, variable, {}) for name, variable in moments.items()]
    if not var_names or not set(var_names) <= set(posterior):
        raise ValueError(f"Give var_names=, from {list(posterior)}.")
    for name in var_names:
        is_population = name.startswith(f"{sources.slopes}_")
        parts.append(_rows(name, posterior[name], latent if is_population else {}))
    return xr.concat(parts, "parameter").rename("parameter_value")


def _rows(name: str, variable: xr.DataArray, relabelled: dict[str, str]) -> xr.DataArray:
    variable = variable.transpose(*SAMPLE_DIMS, ...)
    keys = row_labels(variable, variable.dims[2:]).to_frame().astype(str).to_numpy()
    entries = [", ".join(relabelled.get(key, key) for key in row) for row in keys]
    coords = {
        "parameter": [f"{name}[{entry}]" for entry in entries] if variable.ndim > 2 else [name],
        "attribute": ("parameter", [name] * len(entries)),
        "value": ("parameter", entries),
    }
    values = variable.values.reshape(*variable.shape[:2], len(entries))
    rows = marked_like(xr.DataArray(values, coords, [*SAMPLE_DIMS, "parameter"]), variable)
    # Covariate effects that the formula leaves out are stored as zeros.
    return rows[..., values.any(axis=(0, 1))]


def _latent_labels(slope_map: SlopeMap, coefs: list[str]) -> dict[str, str]:
    """Say what the population's parameters describe, wherever that is not a slope in utility."""
    matrix = np.array(slope_map.matrix)
    is_shared = (matrix != 0).sum(axis=0) + (matrix != 0).sum(axis=1) > 2
    labels = {}
    for index, coef in enumerate(coefs):
        label = coef
        if slope_map.price >= 0 and index != slope_map.price:
            label = f"money value of {label}"
        if index in slope_map.logs:
            label = f"log step to {label}" if is_shared[index] else f"log size of {label}"
        if label != coef:
            labels[coef] = label
    return labels


def _utility_moments(
    idata: xr.DataTree, sources: Sources, coefs: list[str]
) -> dict[str, xr.DataArray]:
    """Return the population's mean and spread of some slopes, in utility."""

    def powers(slopes: xr.DataArray) -> xr.DataArray:
        chosen = slopes.sel(coef=coefs)
        return xr.concat([chosen, chosen**2], "power")

    found = average(idata, powers)
    mean = found.isel(power=0, drop=True)
    variance = found.isel(power=1, drop=True) - mean**2
    moments = {"utility_mean": mean}
    if varying := [coef for coef in coefs if coef in sources.random]:
        moments["utility_sd"] = variance.sel(coef=varying).clip(min=0) ** 0.5
    return moments
