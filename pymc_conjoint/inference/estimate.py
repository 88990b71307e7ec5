"""The draw of a maximum-likelihood fit that is the estimate itself.

An estimand is computed draw by draw, so its value in that draw is the plug-in estimate. The mark
is a coordinate along ``draw``, which survives selection, arithmetic and `contrast`.
"""

import numpy as np
import xarray as xr

IS_ESTIMATE = "is_estimate"


def with_estimate_first(posterior: xr.Dataset, result: xr.Dataset) -> xr.Dataset:
    """Put the estimates in ``result``, the group ``mle``, in place of the first draw."""
    is_estimate = xr.DataArray(np.arange(posterior.sizes["draw"]) == 0, dims="draw")
    estimates = {"beta_mean": result["estimate"]}
    if name := result.attrs.get("ancillary"):
        estimates[name] = result[name]
    replaced = {name: posterior[name].where(~is_estimate, estimates[name]) for name in estimates}
    return posterior.assign(replaced).assign_coords({IS_ESTIMATE: is_estimate})


def estimate_flags(draws: xr.DataArray) -> np.ndarray:
    """Flag the draw that is the estimate; a Bayesian fit has none."""
    if IS_ESTIMATE not in draws.coords:
        return np.zeros(draws.sizes["draw"], dtype=bool)
    return draws[IS_ESTIMATE].values


def marked_like(result: xr.DataArray, source: xr.DataArray) -> xr.DataArray:
    """Give ``result`` the mark of the draws that it was computed from, if they have one."""
    if IS_ESTIMATE not in source.coords:
        return result
    return result.assign_coords({IS_ESTIMATE: ("draw", estimate_flags(source))})


def point_values(values: np.ndarray, source: xr.DataArray) -> np.ndarray:
    """Reduce values (chain, draw, ...) to the plug-in estimate, or else to the posterior mean."""
    flags = estimate_flags(source)
    return (values[:, flags] if flags.any() else values).mean(axis=(0, 1))
