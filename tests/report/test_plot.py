import io

import matplotlib.pyplot as plt
import numpy as np
import pytest

import pymc_conjoint as pc
from tests.samples import PRODUCTS, TESTED


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def tick_labels(ax):
    return [text.get_text() for text in ax.get_yticklabels()]


def test_a_forest_shows_the_summary_in_percentage_points(bikes_fit):
    effects = pc.amce(bikes_fit, ["brand", "folding"], by="commuter")
    (ax,) = pc.plot(effects, ci_prob=0.5).axes
    assert tick_labels(ax) == [
        "brand",
        "Aster (reference)",
        "Birch",
        "Cedar",
        "folding",
        "no (reference)",
        "yes",
    ]
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["no", "yes"]
    table = 100 * pc.summary(effects, ci_prob=0.5).loc["yes"]
    np.testing.assert_allclose(ax.lines[2].get_xdata(), table["mean"][table["sd"] > 0])
    np.testing.assert_allclose(ax.lines[2].get_ydata(), ax.get_yticks()[[2, 3, 6]], atol=0.3)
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


def test_arithmetic_gives_up_the_percent_axis(bikes_fit):
    shares = pc.shares(bikes_fit, PRODUCTS)
    (ax,) = pc.plot(shares / shares.sel(product="city")).axes
    assert "%)" not in ax.get_xlabel()
    assert ax.lines[0].get_xdata()[1] == 1


def test_an_overlay_has_a_panel_for_each_subgroup(bikes, bikes_fit):
    table = pc.marginal_means_ols("choice ~ folding + brand", bikes, respondent="id", by="commuter")
    draws = pc.marginal_means(bikes_fit, ["brand", "folding"], by="commuter")
    labels = {"folding": "Folds", "folding[yes]": "It does", "yes": "Commuters"}
    left, right = pc.plot({"OLS": table, "Bayes": draws}, labels=labels, threshold=0.4).axes
    assert [left.get_title(), right.get_title()] == ["no", "Commuters"]
    assert tick_labels(left)[:4] == ["Folds", "no", "It does", "brand"]
    assert [text.get_text() for text in right.get_legend().get_texts()] == ["OLS", "Bayes"]
    ols, bayes = (np.array(lines.get_segments()) for lines in right.collections)
    np.testing.assert_allclose(ols[..., 0], 100 * table.loc["yes", ["lower", "upper"]])
    expected = pc.summary(draws, ci_prob=0.95).loc["yes", ["eti95_lb", "eti95_ub"]]
    np.testing.assert_allclose(bayes[..., 0], 100 * expected)
    np.testing.assert_allclose(bayes[:3, 0, 1], left.get_yticks()[4:], atol=0.3)
    assert right.patches[0].get_x() == 40
    with pytest.raises(ValueError, match="one estimand"):
        pc.plot({"OLS": table, "Bayes": pc.amce(bikes_fit, by="commuter")})


def test_what_would_mislead_is_refused(bikes, bikes_fit):
    table = pc.amce_ols("choice ~ brand", bikes, respondent="id", by="commuter")
    other = pc.amce(bikes_fit, "brand", by="commuter", reference={"brand": "Cedar"})
    with pytest.raises(ValueError, match="different reference levels"):
        pc.plot({"OLS": table, "Bayes": other})
    with pytest.raises(ValueError, match="share a row"):
        pc.plot(table.reset_index())


def test_densities_span_the_draws(bikes_fit):
    effects = pc.amce(bikes_fit, "folding")
    (ax,) = pc.plot(effects, kind="density", point_estimate="mode", threshold=(-0.01, 0.01)).axes
    (outline,) = ax.collections[1].get_paths()
    expected = 100 * effects.sel(level="folding[yes]").quantile([0.001, 0.999])
    np.testing.assert_allclose(outline.get_extents().intervalx, expected)
    assert (ax.patches[0].get_x(), ax.patches[0].get_width()) == (-1, 2)


def test_constrained_attributes_are_marked(bikes):
    data = bikes.assign(folding=bikes.folding.mask(bikes.brand == "Cedar", "no"))
    rule = {"brand": "Cedar", "folding": "yes"}
    table = pc.marginal_means_ols(
        "choice ~ folding + brand + battery", data, respondent="id", prohibited=rule
    )
    (ax,) = pc.plot(table).axes
    assert {"folding †", "brand †", "battery"} < set(tick_labels(ax))
    assert "†" in ax.get_xlabel()


def test_labels_stay_text(bikes_fit):
    names = ["$1 to $2", r"$\nonsense{$", "_hidden"]
    shares = pc.shares(bikes_fit, PRODUCTS.set_axis(names), by="commuter")
    figure = pc.plot(shares.assign_coords(commuter=names[1:]))
    with plt.rc_context({"svg.fonttype": "none"}):
        figure.savefig(svg := io.StringIO(), format="svg")
    assert [svg.getvalue().count(f">{name}<") for name in names] == [1, 2, 2]


@pytest.mark.filterwarnings("ignore:In up to")
@pytest.mark.parametrize(
    ("estimand", "label"),
    [
        (lambda fit: pc.partworths(fit, by="commuter"), "Part-worth"),
        (lambda fit: pc.importance(fit), "Importance"),
        (lambda fit: pc.sensitivity(fit, TESTED, "city"), "Share at each level"),
        (lambda fit: pc.demand_curve(fit, TESTED, "city"), "price"),
        (lambda fit: pc.elasticities(fit, TESTED), "elasticity"),
        (lambda fit: pc.source_of_volume(fit, TESTED, "city"), "Source"),
        (lambda fit: pc.wtp(fit, quantiles=[0.25, 0.75]), "Willingness"),
        (lambda fit: pc.wtp(fit, TESTED, "budget"), "Willingness"),
        (lambda fit: pc.consumer_surplus(fit, TESTED[:2], TESTED), "Willingness"),
        (lambda fit: pc.optimize(fit, TESTED, objective="revenue", top=4), "Revenue"),
        (lambda fit: pc.turf(fit, 2, "brand"), "Reach"),
        (lambda fit: pc.rlh(fit), "Root likelihood"),
        (lambda fit: pc.predictive_check(fit), "real count"),
    ],
)
def test_the_simulators_results_have_a_plot_and_a_table(shop, tmp_path, estimand, label):
    result = estimand(shop)
    figure = pc.plot(result)
    figure.savefig(tmp_path / "plot.png", dpi=60)
    assert label in figure.axes[0].get_xlabel()
    lines = pc.export_table(result, format="csv").splitlines()
    assert len(lines) == 1 + result[0, 0].size


@pytest.mark.parametrize(
    ("result", "options"),
    [
        (lambda fit: pc.shares(fit, TESTED), {"panels": True}),
        (lambda fit: pc.shares(fit, TESTED), {"labels": {"brnad": "Make"}}),
        (lambda fit: pc.shares(fit, TESTED), {"threshold": (0.1, 0.2, 0.3)}),
        (lambda fit: pc.demand_curve(fit, TESTED, "city"), {"threshold": 0.5}),
        (pc.summary, {"ci_kind": "hdi"}),
        (pc.summary, {"point_estimate": "median"}),
        (pc.summary, {"var_names": "beta_mean"}),
        (pc.loo, {"kind": "bar"}),
    ],
)
def test_arguments_that_cannot_act_are_refused(pooled, result, options):
    with pytest.raises(ValueError, match=f"{next(iter(options))}="):
        pc.plot(result(pooled), **options)
