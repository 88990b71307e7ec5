"""Differences between levels, products or groups."""

from collections.abc import Mapping
from typing import Any

import xarray as xr


def contrast(
    x: xr.DataArray, between: Mapping[str, Any] | None = None, /, **dims: Any
) -> xr.DataArray:
    """Subtract one part of an estimand from another, draw by draw.

    Parameters
    ----------
    x : DataArray
        What an estimand returned.
    between : dict, optional
        The same as ``**dims``, for dims whose names are not identifiers.
    **dims
        For a dim, a pair of labels, to get the first minus the second; or one label, to get all
        the others minus that one. Several dims give differences of differences.

    Returns
    -------
    DataArray
        Draws of the differences, without the dims that were given a pair.

    Notes
    -----
    To compare subgroups, contrast their marginal means: a difference of AMCEs depends on the
    reference level.

    Examples
    --------
    >>> means = pc.marginal_means(idata, by="party")
    >>> pc.contrast(means, party=("Democrat", "Republican"))
    >>> pc.contrast(means, level=("religion[Mormon]", "religion[Catholic]"))
    """
    if not isinstance(x, xr.DataArray):
        raise TypeError(
            "contrast takes draws. For least-squares tables, use versus= or reference=."
        )
    if twice := sorted(dims.keys() & (between or {}).keys()):
        raise ValueError(f"{twice} are both in between and among the keywords. Give each once.")
    wanted = {**(between or {}), **dims}
    result = x
    choices = [dim for dim in x.dims if dim not in ("chain", "draw")]
    if not wanted or not set(wanted) <= set(choices):
        raise ValueError(f"Say what to compare along some of the dims {choices}; got {wanted}.")
    for dim, given in wanted.items():
        known = x[dim].values.tolist()
        labels = list(given) if isinstance(given, tuple | list) else [given]
        if len(labels) not in (1, 2) or any(label not in known for label in labels):
            raise ValueError(f"{dim} takes one label or a pair, from {known}; got {given!r}.")
        base = result.sel({dim: labels[-1]}, drop=True)
        if len(labels) == 2:
            result = result.sel({dim: labels[0]}, drop=True) - base
        else:
            result = result.drop_sel({dim: labels}) - base
    pairs = [
        " - ".join(map(str, given)) for given in wanted.values() if isinstance(given, tuple | list)
    ]
    result = result.rename(", ".join(pairs) or "difference")
    result.encoding = {"estimand": "difference", "percent": x.encoding.get("percent", False)}
    # A difference of ratios has no more of a mean than they do.
    result.encoding["no_mean"] = has_no_mean(x)
    return result


def has_no_mean(draws: xr.DataArray) -> bool:
    """Tell whether draws come from a ratio, whose mean and standard deviation may not exist."""
    is_ratio = "wtp" in (draws.encoding.get("estimand"), draws.name)
    return is_ratio or draws.encoding.get("no_mean", False)
