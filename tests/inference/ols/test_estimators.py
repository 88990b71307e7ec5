import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import pymc_conjoint as pc

FORMULA = "choice ~ brand + folding + price"


@pytest.fixture(scope="module")
def data():
    return pc.simulate_study(120, 6, 2, random_seed=2).eval("w = id % 4 + 1")


def reference(formula, data):
    """Weighted least squares with errors clustered as in R's survey package."""
    clustering = {"groups": data.id, "use_correction": False}
    fit = smf.wls(formula, data, weights=data.w).fit(cov_type="cluster", cov_kwds=clustering)
    people = data.id.nunique()
    return pd.DataFrame(
        {"estimate": fit.params, "std_error": fit.bse * np.sqrt(people / (people - 1))}
    )


def assert_rows(table, level, expected):
    np.testing.assert_allclose(table.loc[level, ["estimate", "std_error"]].astype(float), expected)


def estimate(function, data, formula=FORMULA, **kwargs):
    return function(formula, data, respondent="id", weights="w", **kwargs)


def test_amces_match_a_clustered_regression(data):
    expected, table = reference(FORMULA, data), estimate(pc.amce_ols, data)
    assert_rows(table, "brand[Cedar]", expected.loc["brand[T.Cedar]"])
    assert_rows(table, "price[2000]", expected.loc["price"] * [800, 800])
    assert_rows(table, "brand[Aster]", [0, 0])
    np.testing.assert_allclose(table.upper, table.estimate + 1.959964 * table.std_error)
    other = estimate(pc.amce_ols, data, reference={"brand": "Cedar"}, step={"price": 1})
    assert_rows(other, "brand[Aster]", expected.loc["brand[T.Cedar]"] * [-1, 1])
    assert_rows(other, "price[+1]", expected.loc["price"])


def test_interactions_are_averaged_with_equal_weights(data):
    expected = reference("choice ~ folding * C(brand, Sum)", data).loc["folding[T.yes]"]
    assert_rows(estimate(pc.amce_ols, data, "choice ~ folding * brand"), "folding[yes]", expected)


def test_respondents_traits_weigh_as_sampled(data):
    groups = estimate(pc.amce_ols, data, "choice ~ folding:commuter", by="commuter")
    effects = groups.estimate.xs("folding[yes]", level="level")
    table = estimate(pc.amce_ols, data, "choice ~ folding * commuter")
    assert effects.all()
    assert table.estimate["folding[yes]"] == pytest.approx(
        np.average(effects, weights=data.groupby("commuter").w.sum())
    )


def test_marginal_means_of_ratings_by_subgroup(data):
    rated = data.assign(choice=data.choice + data.price / 400)
    table = estimate(pc.marginal_means_ols, rated, by="commuter")
    expected = reference("choice ~ 0 + brand", rated[rated.commuter == "yes"])
    assert_rows(table.loc["yes"], "brand[Birch]", expected.loc["brand[Birch]"])
    assert not table.attrs["percent"]


def test_differences_between_groups_of_respondents(data):
    both = estimate(pc.amce_ols, data, by="commuter").xs("folding[yes]", level="level")
    table = estimate(pc.amce_ols, data, by="commuter", versus="no")
    expected = [both.estimate["yes"] - both.estimate["no"], np.hypot(*both.std_error)]
    assert_rows(table.loc["yes"], "folding[yes]", expected)


def test_differences_within_respondents_allow_for_their_covariance(data):
    table = estimate(pc.marginal_means_ols, data, "choice ~ brand", by="option", versus=1)
    expected = reference("choice ~ 0 + brand + brand:C(option)", data)
    assert_rows(table.loc[2], "brand[Birch]", expected.loc["brand[Birch]:C(option)[T.2]"])


def test_ties_and_reliability(data):
    untied = data[data.brand != data.brand.to_numpy()[data.index ^ 1]]
    expected = reference(FORMULA, untied).loc["brand[T.Birch]"]
    assert_rows(estimate(pc.amce_ols, data, task="task", ties=False), "brand[Birch]", expected)
    mean = reference("choice ~ 0 + brand", untied).loc["brand[Birch]"]
    swap = (1 - np.sqrt(2 * 0.8 - 1)) / 2
    known, measured = (
        estimate(pc.marginal_means_ols, data, task="task", ties=False, reliability=rate)
        for rate in (0.8, [1, 1, 1, 1, 0] * 10)
    )
    assert_rows(known, "brand[Birch]", (mean - [swap, 0]) / (1 - 2 * swap))
    np.testing.assert_allclose(measured.estimate, known.estimate)
    assert (measured.std_error > known.std_error).all()


def test_constraints_use_the_common_support(data):
    limited = data.assign(folding=data.folding.mask(data.brand == "Cedar", "no"))
    formula, rule = "choice ~ brand + folding", {"brand": "Cedar", "folding": "yes"}
    with pytest.warns(UserWarning, match="never shows"):
        table = estimate(pc.amce_ols, limited, formula)
    pd.testing.assert_frame_equal(table, estimate(pc.amce_ols, limited, formula, prohibited=rule))
    cells = limited.groupby(["brand", "folding"]).apply(lambda t: np.average(t.choice, weights=t.w))
    expected = {
        "brand[Cedar]": cells["Cedar", "no"] - cells["Aster", "no"],
        "brand[Birch]": (cells["Birch"] - cells["Aster"]).mean(),
        "folding[yes]": (cells[:, "yes"] - cells[:, "no"]).dropna().mean(),
    }
    assert table.estimate[list(expected)].to_dict() == pytest.approx(expected)
    means = estimate(pc.marginal_means_ols, limited, formula, prohibited=rule, common_support=True)
    assert means.estimate["brand[Birch]"] == pytest.approx(cells["Birch", "no"])
    assert means.constrained.all()


def test_a_level_that_a_subgroup_never_saw_is_nan_not_zero(data):
    rare = data.assign(
        brand=data.brand.mask((data.commuter == "yes") & (data.index % 9 == 0), "Dahlia")
    )
    for function in (pc.amce_ols, pc.marginal_means_ols):
        with pytest.warns(UserWarning, match=r"cannot estimate \[\('no', 'brand\[Dahlia\]'\)\]"):
            assert estimate(function, rare, by="commuter").estimate.isna().sum() == 1


def test_the_omnibus_test_has_the_right_size_and_some_power(data, bikes):
    rng = np.random.default_rng(0)
    p_values = [
        estimate(pc.subgroup_test, data.assign(g=(rng.random(121) < 0.3)[data.id]), by="g").p_value
        for _ in range(200)
    ]
    assert 0.05 < np.mean(np.less(p_values, 0.1)) < 0.15
    real = estimate(pc.subgroup_test, bikes.assign(w=1), by="commuter")
    assert real.df == 4
    assert real.p_value < 0.01


@pytest.mark.parametrize("function", [pc.amce_ols, pc.marginal_means_ols])
@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t, {"by": {"id": [0, 200, 300]}}, r"subgroup .*300.* has no respondents.*wider"),
        (
            lambda t: t.assign(z=t.id.where(t.id > 1)),
            {"by": {"z": 2}},
            "column 'z' in row 0 .*missing=",
        ),
        (lambda t: t.drop(5), {"task": "task"}, "task 3 of respondent 1.*unpaired profile"),
        (lambda t: t.assign(w=t.id - 2), {}, "respondent 1 a weight of -1.*correct it"),
        (lambda t: t.drop([0, 11]), {"task": 2}, "Is a profile before it unpaired"),
        (
            lambda t: t.assign(z=pd.Categorical(t.commuter, ["no", "yes", "maybe"])),
            {"by": "z"},
            "'maybe'} has no respondents",
        ),
        (lambda t: t.assign(z=t.id // 110), {"by": {"z": 3}}, "too many ties"),
        (lambda t: t, {"by": ["brand", "folding", "price"]}, "also in by="),
        (
            lambda t: t.assign(choice=t.index % 20 == 0),
            {"reliability": 0.7},
            "between two profiles",
        ),
        (lambda t: t, {"ties": False}, "Pass task="),
        (lambda t: t, {"by": "commuter", "versus": "maybe"}, "versus='maybe'"),
    ],
)
def test_bad_input_is_named(data, function, change, options, message):
    with pytest.raises(ValueError, match=message):
        estimate(function, change(data), **options)


def test_respondent_is_required(data):
    with pytest.raises(ValueError, match="Pass respondent="):
        pc.amce_ols(FORMULA, data)


@pytest.mark.parametrize("function", [pc.amce_ols, pc.marginal_means_ols])
@pytest.mark.parametrize(
    "option",
    [
        {"levels": {"commuter": ["yes", "no"]}},
        {"values": {"battery": [1, 2, 3]}},
        {"respondent_data": pd.DataFrame({"id": range(121), "age": 40})},
    ],
)
def test_an_argument_about_unused_columns_is_refused(data, function, option):
    with pytest.raises(ValueError, match=f"{next(iter(option))}= describes"):
        estimate(function, data, **option)


def test_the_omnibus_test_takes_no_prohibitions(data):
    with pytest.raises(TypeError, match="takes no prohibited="):
        estimate(pc.subgroup_test, data, by="commuter", prohibited=[])
