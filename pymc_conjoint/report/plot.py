"""Estimates as a picture: forests, bars and densities."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
import xarray as xr
from scipy.stats import gaussian_kde

from pymc_conjoint.report.axes import AXES
from pymc_conjoint.report.labels import check_labels
from pymc_conjoint.report.marks import Marks, read_marks
from pymc_conjoint.report.summary import refuse_given, summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

type Plottable = xr.DataArray | xr.DataTree | pd.DataFrame

_MARKERS = "osD^vPX"
_LABEL_WIDTH = 40
_CONSTRAINED = "† not randomised independently of the other attributes"


def plot(
    x: Plottable | Mapping[str, Plottable],
    *,
    kind: Literal["forest", "bar", "density"] | None = None,
    panels: bool | None = None,
    labels: Mapping[Any, str] | None = None,
    threshold: float | tuple[float, float] | None = None,
    var_names: str | Sequence[str] | None = None,
    ci_prob: float | None = None,
    ci_kind: str | None = None,
    point_estimate: str | None = None,
    ax: "Axes | Sequence[Axes] | None" = None,
) -> "Figure":
    """Plot an estimand, a table, a fit's parameters or what `loo` returned, with intervals.

    Parameters
    ----------
    x : DataArray, DataFrame, DataTree, or dict of them
        A dict overlays several, under its keys: ``{"OLS": table, "Bayesian": draws}``.
    kind : {"forest", "bar", "density"}, optional
        By default, bars for shares and importance, lines for a demand curve, and else a forest.
    panels : bool, optional
        Whether subgroups go side by side, rather than in colours. By default, when overlaying.
    labels : dict, optional
        Display names for attributes, levels (``"eng[hyb]"`` or ``"hyb"``), products and groups.
    threshold : float or (float, float), optional
        Shades everything above a value, or between two, in the units of ``x``.
    var_names, ci_prob, ci_kind
        As in `summary`. With a design-based table, ``ci_prob`` defaults to the table's.
    point_estimate : {"mean", "median", "mode"}, optional
        By default, from ``arviz.rcParams``; for an estimand of `mle`, the plug-in estimate.
    ax : Axes or list of Axes, optional
        Where to draw, one for each panel. By default, a new figure.

    Returns
    -------
    matplotlib Figure
    """
    if hasattr(x, "mcse_i"):
        styles = {"kind": kind, "panels": panels, "labels": labels, "threshold": threshold}
        refuse_given("loo's scores", point_estimate=point_estimate, **styles)
        return _leverage(summary(x, var_names=var_names, ci_prob=ci_prob, ci_kind=ci_kind), ax)
    is_overlay = isinstance(x, Mapping) and not isinstance(x, xr.DataTree | xr.Dataset)
    given: Any = x if is_overlay else {"": x}
    sources = read_marks(given, var_names, ci_prob, ci_kind, point_estimate)
    first, names = _common(sources), _Names(labels or {})
    check_labels(names.labels, _labelled_keys(sources))
    if panels and not first.by:
        raise ValueError("panels= puts subgroups side by side, and this has none. Leave it out.")
    if threshold is not None and np.shape(threshold) not in ((), (2,)):
        raise ValueError(f"threshold= is one number or a pair, not {threshold!r}.")
    if first.along and kind is None:
        what = "a curve, unless you pass kind='forest'"
        refuse_given(what, panels=panels or None, threshold=threshold)
        return _curves(_arrange(sources, names, False), first, names, ax)
    is_share = first.estimand in ("share", "prediction") and first.percent
    kind = kind or ("bar" if is_share or first.estimand == "importance" else "forest")
    if kind not in ("forest", "bar", "density"):
        raise ValueError(f"kind must be 'forest', 'bar' or 'density', not {kind!r}.")
    table = _arrange(sources, names, is_overlay if panels is None else panels)
    if kind == "density" and "draws" not in table:
        raise ValueError("kind='density' needs draws, and a design-based table has none.")
    ticks = _add_positions(table, names, first.estimand == "amce")
    series, unit = list(table["series"].unique()), 100 if first.percent else 1
    axes = _axes(ax, table["panel"].nunique(), ticks, len(series), kind)
    handles = {}
    for axis, (title, panel) in zip(axes, table.groupby("panel", sort=False), strict=True):
        for name, marks in panel.groupby("series", sort=False):
            handles[name] = _draw(axis, marks, series.index(name), len(series), kind, unit)
        _decorate(axis, ticks, title, first)
    if threshold is not None:
        _shade(axes, unit * np.atleast_1d(threshold))
    _label(axes, ticks, first, bool(table["constrained"].any()))
    if series != [""]:
        in_legend = [] if table["panel"].any() else first.by
        _add_legend(axes, handles, ", ".join(map(names.of, in_legend)))
    return axes[0].get_figure(root=True)


class _Names:
    """Looks up display names."""

    def __init__(self, labels: Mapping[Any, str]) -> None:
        self.labels = {str(key): label for key, label in labels.items()}

    def of(self, *keys: Any) -> str:
        """Return the name of the first key that has one, or else the last key."""
        return next((self.labels[str(k)] for k in keys if str(k) in self.labels), str(keys[-1]))

    def of_group(self, column: str, value: Any) -> str:
        """Return a subgroup's name. A bare number or flag would say nothing without its column."""
        bare = value if isinstance(value, str) else f"{self.of(column)}: {value}"
        return self.of(f"{column}[{value}]", value, bare)


def _labelled_keys(sources: dict[str, Marks]) -> list[object]:
    """List all that ``labels=`` can rename."""
    keys: list[object] = [*sources]
    for marks in sources.values():
        lines = marks.table[["heading", "text"]].drop_duplicates().itertuples(index=False)
        keys += [key for head, text in lines for key in (head, text, f"{head}[{text}]")]
        for group in set(marks.table["group"]):
            for column, value in zip(marks.by, group, strict=True):
                keys += [column, value, f"{column}[{value}]"]
        keys.append(marks.along)
    return keys


def _common(sources: dict[str, Marks]) -> Marks:
    kinds = {(marks.estimand, marks.percent, tuple(marks.by)) for marks in sources.values()}
    if len(kinds) != 1:
        raise ValueError(f"An overlay needs one estimand, in one unit, with one by=; got {kinds}.")
    return next(iter(sources.values()))


def _arrange(sources: dict[str, Marks], names: _Names, panels: bool) -> pd.DataFrame:
    """Give each mark its panel and its series."""
    table = pd.concat(
        [m.table.assign(source=names.of(n)) for n, m in sources.items()], ignore_index=True
    )
    by = next(iter(sources.values())).by
    group = [", ".join(map(names.of_group, by, key)) for key in table["group"]]
    if table.duplicated(["source", "group", "heading", "text"]).any():
        raise ValueError("Several estimates share a row. Keep a table's subgroups in its index.")
    series = [", ".join(filter(None, pair)) for pair in zip(table["source"], group, strict=True)]
    return table.assign(panel=group if panels else "", series=table["source"] if panels else series)


def _curves(table: pd.DataFrame, about: Marks, names: _Names, ax: Any) -> "Figure":
    """Draw a line with a band for each series."""
    import matplotlib.pyplot as plt

    ax, handles = ax or plt.subplots(figsize=(7, 4), layout="constrained")[1], {}
    for name, marks in table.groupby("series", sort=False):
        x = marks["text"].astype(float)
        (point, low, high) = 100 * marks[["point", "low", "high"]].T.values
        (handles[name],) = ax.plot(x, point)
        ax.fill_between(x, low, high, color=handles[name].get_color(), alpha=0.2, linewidth=0)
    ax.set_xlabel(names.of(about.along), parse_math=False)
    ax.set_ylabel(f"Share (%), with {100 * about.prob:g}% intervals")
    ax.set_ylim(bottom=0)
    ax.spines[["top", "right"]].set_visible(False)
    if list(handles) != [""]:
        _add_legend([ax], handles, ", ".join(map(names.of, about.by)))
    return ax.get_figure(root=True)


def _leverage(table: pd.DataFrame, ax: Any) -> "Figure":
    """Draw each respondent's leave-one-out score against how far it can be trusted."""
    import matplotlib.pyplot as plt

    ax = ax or plt.subplots(figsize=(6, 4), layout="constrained")[1]
    ax.errorbar(table["elpd"], table["pareto_k"], xerr=table["mcse"], fmt=".", alpha=0.6)
    ax.axhline(0.7, color="0.35", linewidth=0.8, linestyle="--")
    ax.set(xlabel="Log-probability of a left-out respondent's answers", ylabel="Pareto k")
    return ax.get_figure(root=True)


def _add_positions(table: pd.DataFrame, names: _Names, has_references: bool) -> pd.DataFrame:
    """Add each mark's ``y`` to the table, and return the ticks: ``y``, ``text`` and ``bold``."""
    table["reference"] = has_references & (table["low"] == 0) & (table["high"] == 0)
    if table.groupby(["heading", "text"])["reference"].nunique().max() > 1:
        raise ValueError(
            "These AMCEs have different reference levels. Give all the same reference=."
        )
    ticks: list[tuple[float, str, bool]] = []
    y = 0.0
    for heading, members in table.groupby("heading", sort=False):
        lines = (
            [(names.of(heading) + " †" * bool(members["constrained"].any()), None)]
            if heading
            else []
        )
        for text, marks in members.groupby("text", sort=False):
            suffix = " (reference)" * bool(marks["reference"].all())
            lines.append((names.of(f"{heading}[{text}]", text) + suffix, marks.index))
        for text, rows in lines:
            text = textwrap.fill(text, _LABEL_WIDTH)
            # A label that wraps gets room for its extra lines.
            extra = 0.35 * text.count("\n")
            y += extra + 0.3 * (rows is None and bool(ticks))
            ticks.append((y, text, rows is None))
            if rows is not None:
                table.loc[rows, "y"] = y
            y += extra + 1
    return pd.DataFrame(ticks, columns=["y", "text", "bold"])


def _axes(ax: Any, panels: int, ticks: pd.DataFrame, series: int, kind: str) -> list[Any]:
    if ax is not None:
        if np.size(ax) != panels:
            raise ValueError(f"This plot has {panels} panels, so ax= needs as many Axes.")
        return list(np.ravel(ax))
    # Importing pyplot is slow and picks a backend, so it waits until it is needed.
    import matplotlib.pyplot as plt

    row = 0.42 if kind == "density" else max(0.2, 0.1 * series + 0.03 + 0.1 * (kind == "bar"))
    longest = max(len(line) for text in ticks["text"] for line in text.split("\n"))
    size = (
        0.085 * longest + 2.6 + 2.7 * panels + 1.5 * (series > 1),
        1.5 + row * (ticks["y"].max() + 1),
    )
    _, axes = plt.subplots(1, panels, figsize=size, sharex=True, sharey=True, layout="constrained")
    return list(np.ravel(axes))


def _draw(ax: "Axes", marks: pd.DataFrame, index: int, count: int, kind: str, unit: int) -> Any:
    colour, height = f"C{index}", (0.3 if kind == "density" else 0.75) / count
    y = marks["y"].to_numpy() + (index - (count - 1) / 2) * height + 0.25 * (kind == "density")
    point, low, high = unit * marks[["point", "low", "high"]].to_numpy().T
    if not np.isfinite([low, high]).all():
        # An interval with no end runs to the edge.
        finite = np.nan_to_num([point, low, high], posinf=0, neginf=0)
        low, high = np.clip([low, high], 1.3 * finite.min(), 1.3 * finite.max())
    if "observed" in marks:
        ax.plot(marks["observed"], y, "x", color="black", zorder=3)
    ax.hlines(y, low, high, color="0.15" if kind == "bar" else colour, linewidth=1.4)
    if kind == "bar":
        return ax.barh(y, point, height, color=colour, alpha=0.8, zorder=1)
    if kind == "density":
        for base, draws in zip(y, marks.get("draws", [np.nan] * len(y)), strict=True):
            if np.std(draws) > 0:
                grid = np.linspace(np.quantile(draws, 0.001), np.quantile(draws, 0.999), 128)
                curve = gaussian_kde(draws)(grid)
                top = base - 0.72 * curve / curve.max()
                ax.fill_between(unit * grid, base, top, color=colour, alpha=0.3, linewidth=0)
    style: Any = {"marker": _MARKERS[index % len(_MARKERS)], "color": colour, "markersize": 4.5}
    is_reference = marks["reference"].to_numpy()
    (handle,) = ax.plot(point[~is_reference], y[~is_reference], linestyle="", **style)
    ax.plot(point[is_reference], y[is_reference], linestyle="", markerfacecolor="white", **style)
    return handle


def _shade(axes: list[Any], edges: np.ndarray) -> None:
    for axis in axes:
        for edge in edges:
            axis.axvline(edge, color="0.35", linewidth=0.8, linestyle="--", zorder=1)
    for axis in axes:
        limits = axis.get_xlim()
        axis.axvspan(edges[0], edges[-1] if len(edges) > 1 else limits[1], color="0.92", zorder=0)
        axis.set_xlim(limits)


def _decorate(ax: "Axes", ticks: pd.DataFrame, title: str, about: Marks) -> None:
    if AXES.get(str(about.estimand), ("", "", True))[2]:
        ax.axvline(0, color="0.45", linewidth=0.8, zorder=1)
    ax.set_title(textwrap.fill(title, 26), parse_math=False, fontsize="medium")
    ax.set_ylim(ticks["y"].max() + 0.8, -0.8)
    ax.tick_params(axis="y", length=0)
    ax.grid(axis="x", color="0.85", linewidth=0.5)
    ax.set_axisbelow(True)
    ax.spines[["top", "right", "left"]].set_visible(False)


def _label(axes: list[Any], ticks: pd.DataFrame, about: Marks, constrained: bool) -> None:
    for axis in axes:
        # Without parse_math=False, a level such as "$10 to $20" would be typeset as a formula.
        axis.set_yticks(ticks["y"], ticks["text"], parse_math=False)
        for tick, bold in zip(axis.yaxis.get_major_ticks(), ticks["bold"], strict=True):
            tick.label1.set_fontweight("bold" if bold else "normal")
    name, unit, _ = AXES.get(str(about.estimand), ("Estimate", "", True))
    label = f"{name} ({unit})" if about.percent else name
    lines = [
        label,
        f"with {100 * about.prob:g}% intervals",
        *([_CONSTRAINED] if constrained else []),
    ]
    if len(axes) == 1:
        axes[0].set_xlabel("\n".join(lines))
    else:
        axes[0].figure.supxlabel("\n".join(lines), fontsize="medium")


def _add_legend(axes: list[Any], handles: dict[str, Any], title: str) -> None:
    names = [textwrap.fill(name, 20) for name in handles]
    options = {"frameon": False, "loc": "upper left", "bbox_to_anchor": (1, 1)}
    legend = axes[-1].legend(handles.values(), names, title=title, **options)
    for text in [*legend.get_texts(), legend.get_title()]:
        text.set_parse_math(False)
