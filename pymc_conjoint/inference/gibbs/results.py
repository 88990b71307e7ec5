"""From the sampler's draws back to the model's variables, and from ``initvals`` to a start."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from pymc.backends.arviz import (
    coords_and_dims_for_inferencedata,
    dict_to_dataset,
    find_constants,
    find_observations,
)

from pymc_conjoint.inference.gibbs.priors import NotApplicable
from pymc_conjoint.inference.gibbs.records import Draws
from pymc_conjoint.inference.gibbs.target import Target

_CHUNK = 2**17


def starting_values(target: Target, initvals: Mapping[Any, Any]) -> tuple[np.ndarray, np.ndarray]:
    """Return the internal means and scales that ``initvals`` sets, with NaN for the rest."""
    record = target.hierarchy
    given = {getattr(key, "name", key): value for key, value in initvals.items()}
    scale, random = target.scale, record.layout.random
    means, sd = np.full(scale.shape, np.nan), np.full(len(random), np.nan)
    for key, into in {"mean": means[0], "gamma": means[1:], "sd": sd}.items():
        if not isinstance(value := given.get(record.population.get(key), ""), str):
            into[...] = given.pop(record.population[key])
            if not np.isfinite(value).all() or (key == "sd" and (into <= 0).any()):
                raise ValueError(f"initvals for {record.population[key]} is outside its support.")
    if given:
        raise NotApplicable(f"it takes starting values for means and scales, not {list(given)}")
    means[~np.vstack([~record.layout.pinned, record.layout.shifts])] = np.nan
    return (means * scale)[:, target.order], sd * scale[0, random]


def population_draws(target: Target, draws: Draws) -> dict[str, np.ndarray]:
    """Return the ``mean``, ``gamma``, ``sd`` and ``corr`` that the model has, in its units."""
    means = draws.means[..., np.argsort(target.order)] / target.scale
    corr = draws.cholesky @ draws.cholesky.swapaxes(-1, -2)
    np.einsum("...ii->...i", corr)[...] = 1.0
    parameters = {
        "mean": means[..., 0, :],
        "gamma": means[..., 1:, :],
        "sd": draws.sd / target.scale[0, target.hierarchy.layout.random],
        "corr": corr,
    }
    return {key: parameters[key] for key in target.hierarchy.population}


def extra_draws(target: Target, draws: Draws) -> dict[str, np.ndarray]:
    """Return the family's own parameter and the simplexes, by name."""
    return target.extras.in_model_units(draws.means[..., 0, len(target.order) :])


def model_draws(target: Target, draws: Draws, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Return every variable of the hierarchy, by name, from draws with axes (chain, draw)."""
    record, population = target.hierarchy, population_draws(target, draws)
    values = {record.population[key]: value for key, value in population.items()}
    values |= extra_draws(target, draws)
    leading = draws.sd.shape[:2]
    for key, pieces in record.pieces.items():
        for piece in pieces:
            entries = population[key].reshape(*leading, population[key][0, 0].size)[
                ..., piece.positions
            ]
            values[piece.variable.name] = entries.reshape(*leading, *piece.shape)
    if record.auxiliary:
        offsets, slopes = _respondent_draws(target, draws, population)
        auxiliary = [offsets, *record.bartlett.free_values(draws.cholesky, rng)]
        values[target.slopes_name] = slopes
        values |= {v.name: value for v, value in zip(record.auxiliary, auxiliary, strict=True)}
    return values


def _respondent_draws(
    target: Target, draws: Draws, population: dict[str, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    layout, (chains, count, size) = target.hierarchy.layout, draws.sd.shape
    people, coefs = len(target.lanes), len(layout.coefs)
    offsets, slopes = (np.empty((chains, count, people, width)) for width in (size, coefs))
    loadings = np.zeros((chains, count, size, coefs))
    loadings[..., layout.random] = (population["sd"][..., None] * draws.cholesky).swapaxes(-1, -2)
    means = draws.means[..., np.argsort(target.order)] / target.scale
    z = np.column_stack([np.ones(people), layout.z])
    step = max(1, _CHUNK // (people * coefs))
    for chain in range(chains):
        for start in range(0, count, step):
            part = (chain, slice(start, start + step))
            offsets[part] = draws.offsets[part].swapaxes(-1, -2)[:, target.lanes]
            slopes[part] = z @ means[part] + offsets[part] @ loadings[part]
    return offsets, slopes


def to_tree(
    model: pm.Model, values: dict[str, np.ndarray], draws: Draws, attrs: dict[str, Any]
) -> xr.DataTree:
    """Assemble the groups that `pm.sample` would return."""
    coords, dims = coords_and_dims_for_inferencedata(model)
    stats = {"diverging": draws.diverging, "acceptance_rate": draws.acceptance}
    sampled = ["chain", "draw"]
    groups = {
        "posterior": (values, sampled, attrs),
        "sample_stats": (stats, sampled, attrs),
        "observed_data": (find_observations(model), [], None),
        "constant_data": (find_constants(model), [], None),
    }
    return xr.DataTree.from_dict(
        {
            name: dict_to_dataset(data, coords=coords, dims=dims, sample_dims=axes, attrs=extra)
            for name, (data, axes, extra) in groups.items()
        }
    )
