"""Draws as a picture: bars for shares, and a forest for everything else."""

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import arviz as az
import numpy as np
import xarray as xr

from pymc_conjoint.report.summary import SAMPLE_DIMS, interval_options, labelled_draws, summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_AXIS_LABELS = {
    "share": "Share of preference (%)",
    "marginal_mean": "Marginal mean (% chosen)",
    "amce": "Change in probability of choice (percentage points)",
}
_MARKERS = "osD^vPX"
_LABEL_WIDTH = 42


def plot(
    x: xr.DataArray | xr.DataTree,
    *,
    var_names: str | Sequence[str] | None = None,
    ci_prob: float | None = None,
    ci_kind: str | None = None,
    point_estimate: str | None = None,
    ax: "Axes | None" = None,
) -> "Figure":
    """Plot an estimand, or the population parameters of a fit, with intervals.

    Parameters
    ----------
    x, var_names, ci_prob, ci_kind
        As in `summary`. Subgroups and personas are told apart by colour and marker.
    point_estimate : {"mean", "median"}, optional
        By default, from ``arviz.rcParams``.
    ax : matplotlib Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib Figure
    """
    # Importing pyplot is slow and picks a backend, so it waits until it is needed.
    import matplotlib.pyplot as plt

    draws = labelled_draws(x, var_names)
    point = point_estimate or az.rcParams["stats.point_estimate"]
    if point not in ("mean", "median"):
        raise ValueError(f"point_estimate must be 'mean' or 'median', not {point!r}.")
    dims = [dim for dim in draws.dims if dim not in SAMPLE_DIMS]
    if not dims:
        draws, dims = draws.expand_dims(row=[str(draws.name or "")]), ["row"]
    row_dim = next((dim for dim in dims if dim in ("level", "product")), dims[-1])
    series_dims = [dim for dim in dims if dim != row_dim]
    prob, kind = interval_options(ci_prob, ci_kind)
    table = summary(draws.transpose(..., *series_dims, row_dim), ci_prob=prob, ci_kind=kind)
    estimates = table[[point, *table.columns[3:5]]].to_numpy().reshape(-1, draws.sizes[row_dim], 3)
    estimates = estimates * (100 if draws.name in _AXIS_LABELS else 1)
    ticks, positions = _rows(draws, row_dim)
    if ax is None:
        lines = max(label.count("\n") for label, _ in ticks) + 1
        row_height = max(0.1 + 0.14 * lines, 0.13 * len(estimates) + 0.08)
        _, ax = plt.subplots(figsize=(7.5, 1.3 + row_height * len(ticks)), layout="constrained")
    handles = _draw_series(ax, estimates, positions, bars=draws.name == "share")
    if series_dims:
        names = table.index.droplevel(row_dim).unique().to_frame().astype(str).to_numpy()
        _add_legend(ax, handles, [", ".join(name) for name in names], series_dims)
    if draws.name != "marginal_mean":
        ax.axvline(0, color="0.5", linewidth=0.8, zorder=0)
    label = _AXIS_LABELS.get(str(draws.name), "Estimate")
    ax.set_xlabel(f"{label}\nposterior {point} and {100 * prob:g}% interval")
    _label_rows(ax, ticks)
    return ax.get_figure(root=True)  # type: ignore[return-value]


def _rows(draws: xr.DataArray, dim: Any) -> tuple[list[tuple[str, bool]], np.ndarray]:
    """Return each tick's label and whether it is a heading, and the tick of each row."""
    grouped = all(
        name in draws.coords and draws[name].dims == (dim,) for name in ("attribute", "value")
    )
    ticks: list[tuple[str, bool]] = []
    positions, heading = [], None
    for index, label in enumerate(draws["value" if grouped else dim].values):
        if grouped and draws["attribute"].values[index] != heading:
            heading = draws["attribute"].values[index]
            ticks.append((str(heading), True))
        positions.append(len(ticks))
        ticks.append((str(label), False))
    return [(textwrap.fill(text, _LABEL_WIDTH), bold) for text, bold in ticks], np.array(positions)


def _draw_series(ax: "Axes", estimates: np.ndarray, positions: np.ndarray, bars: bool) -> list[Any]:
    height = 0.75 / len(estimates)
    handles: list[Any] = []
    for index, (point, low, high) in enumerate(estimates.transpose(0, 2, 1)):
        y, colour = positions + (index - (len(estimates) - 1) / 2) * height, f"C{index}"
        if bars:
            handles.append(ax.barh(y, point, height, color=colour, alpha=0.8))
        else:
            marker = _MARKERS[index % len(_MARKERS)]
            handles += ax.plot(point, y, marker, color=colour, markersize=4.5)
        ax.hlines(y, low, high, color="0.15" if bars else colour, linewidth=1.4)
    return handles


def _add_legend(ax: "Axes", handles: list[Any], names: list[str], dims: list[Any]) -> None:
    title = ", ".join(map(str, dims))
    legend = ax.legend(
        handles, names, title=title, frameon=False, loc="upper left", bbox_to_anchor=(1, 1)
    )
    for text in [*legend.get_texts(), legend.get_title()]:
        text.set_parse_math(False)


def _label_rows(ax: "Axes", ticks: list[tuple[str, bool]]) -> None:
    # Without parse_math=False, a level such as "$10 to $20" would be typeset as a formula.
    ax.set_yticks(range(len(ticks)), [label for label, _ in ticks], parse_math=False)
    for text, (_, is_heading) in zip(ax.get_yticklabels(), ticks, strict=True):
        text.set_fontweight("bold" if is_heading else "normal")
    ax.set_ylim(len(ticks) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.grid(axis="x", color="0.92")
    ax.set_axisbelow(True)
    ax.spines[["top", "right", "left"]].set_visible(False)
