import io

import matplotlib.pyplot as plt
import numpy as np
import pytest

import pymc_conjoint as pc
from tests.samples import PRODUCTS


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def tick_labels(ax):
    return [text.get_text() for text in ax.get_yticklabels()]


def test_a_forest_shows_the_summary_in_percentage_points(bikes_fit):
    effects = pc.amce(bikes_fit, ["brand", "folding"], by="commuter")
    (ax,) = pc.plot(effects, ci_prob=0.5).axes
    assert tick_labels(ax) == ["brand", "Aster", "Birch", "Cedar", "folding", "no", "yes"]
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["no", "yes"]
    table = 100 * pc.summary(effects, ci_prob=0.5).loc["yes"]
    np.testing.assert_allclose(ax.lines[1].get_xdata(), table["mean"])
    np.testing.assert_array_equal(np.round(ax.lines[1].get_ydata()), [1, 2, 3, 5, 6])
    intervals = np.array(ax.collections[1].get_segments())[..., 0]
    np.testing.assert_allclose(intervals, table[["eti50_lb", "eti50_ub"]])


def test_shares_are_bars_on_the_given_axes(bikes_fit):
    figure, ax = plt.subplots()
    assert pc.plot(pc.shares(bikes_fit, PRODUCTS), ax=ax) is figure
    assert tick_labels(ax) == list(PRODUCTS.index)
    assert sum(bar.get_width() for bar in ax.patches) == pytest.approx(100)


def test_a_fit_and_a_single_number(bikes_fit):
    assert tick_labels(pc.plot(bikes_fit).axes[0])[:2] == ["beta_mean", "brand[Birch]"]
    single = pc.amce(bikes_fit, "folding").sel(level="folding[yes]")
    np.testing.assert_allclose(pc.plot(single).axes[0].lines[0].get_xdata(), 100 * single.mean())


def test_labels_stay_text(bikes_fit):
    names = ["$1 to $2", r"$\nonsense{$", "_hidden"]
    shares = pc.shares(bikes_fit, PRODUCTS.set_axis(names), by="commuter")
    figure = pc.plot(shares.assign_coords(commuter=names[1:]))
    with plt.rc_context({"svg.fonttype": "none"}):
        figure.savefig(svg := io.StringIO(), format="svg")
    assert [svg.getvalue().count(f">{name}<") for name in names] == [1, 2, 2]
