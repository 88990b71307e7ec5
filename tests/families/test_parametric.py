import numpy as np
import pandas as pd
import pymc as pm
import pytest
import statsmodels.api as sm
from scipy.special import expit
from statsmodels.miscmodels.ordinal_model import OrderedModel

import pymc_conjoint as pc
from tests.samples import QUIET, brief_fit

WORDS = ["never", "maybe", "likely", "surely"]


@pytest.fixture(scope="module")
def data():
    data, rng = pc.simulate_study(60, 4, random_seed=1), np.random.default_rng(0)
    latent = (data.brand == "Birch") - data.price / 1500 + rng.logistic(size=len(data))
    return data.assign(y=np.digitize(latent, [-2, -1, 0.5]) + 1, price=data.price / 1000)


@pytest.mark.parametrize(
    ("options", "reference"),
    [
        ({"family": "ordinal"}, lambda y, x: OrderedModel(y, x, distr="logit")),
        ({"family": "ordinal", "link": "probit"}, lambda y, x: OrderedModel(y, x, distr="probit")),
        ({"family": "poisson"}, sm.Poisson),
    ],
)
def test_maximum_likelihood_matches_statsmodels(data, options, reference):
    x = pc.Design("y ~ brand + price", data, **options).X[:, 0]
    expected = reference(data.y.to_numpy(), x).fit(method="newton", disp=False)
    result = pc.mle("y ~ brand + price", data, **options)["mle"]
    np.testing.assert_allclose(result["estimate"], expected.params[: x.shape[1]], atol=1e-5)
    np.testing.assert_allclose(result["std_error"], expected.bse[: x.shape[1]], rtol=1e-3)
    assert [result["aic"], result["lr_statistic"]] == pytest.approx(
        [expected.aic, expected.llr], abs=1e-3
    )


def test_a_normal_response_in_any_units(data):
    large = data.eval("y = 5000 + 1000 * y")
    x = pc.Design("y ~ brand + price", data, family="normal").X[:, 0]
    expected = sm.OLS(large.y, x).fit()
    result = pc.mle("y ~ brand + price", large, family="normal")["mle"]
    np.testing.assert_allclose(result["estimate"], expected.params, rtol=1e-5)
    assert result["log_likelihood"] == pytest.approx(expected.llf)
    assert result["sigma"] == pytest.approx(np.sqrt(expected.ssr / len(data)), rel=1e-5)
    small, big = (
        pc.amce(pc.fit("y ~ price + (brand | id)", t, family="normal", **QUIET))
        for t in (data, large)
    )
    np.testing.assert_allclose(
        big.mean(("chain", "draw")) / 1000, small.mean(("chain", "draw")), atol=0.01
    )


def test_category_probabilities_and_expected_ratings(data):
    words = data.assign(y=np.array(WORDS)[data.y - 1])
    idata = brief_fit(
        "y ~ brand + (1 | id)", words, family="ordinal", levels={"y": WORDS}, spread=True
    )
    beta = idata.posterior["beta"].sel(respondent=7)
    assert not idata.posterior["beta_mean"].sel(coef=["Intercept", "log_spread"]).any()
    utility = beta.sel(coef="Intercept") + beta.sel(coef="brand[Birch]")
    below = expit((idata.posterior["cutpoints"] - utility) / np.exp(beta.sel(coef="log_spread")))
    expected = np.diff(below, prepend=0, append=1)
    new = pd.DataFrame({"id": [7], "brand": "Birch"})
    each = pc.predict(idata, new, category=True)
    np.testing.assert_allclose(each.sel(row=0, category=WORDS), expected)
    np.testing.assert_allclose(pc.predict(idata, new)[..., 0], expected @ [1, 2, 3, 4])
    top = pc.amce(idata, category=WORDS[2:])
    np.testing.assert_allclose(
        top, pc.amce(idata, category=True).sel(category=WORDS[2:]).sum("category"), atol=1e-12
    )
    bars = pc.plot(each).axes[0].patches
    np.testing.assert_allclose([bar.get_width() for bar in bars], 100 * expected.mean(axis=(0, 1)))
    assert (
        pc.plot(pc.amce(idata, category=True)).axes[0].get_legend().get_title().get_text()
        == "category"
    )
    with pytest.raises(ValueError, match="points of the scale"):
        pc.amce(idata, category="perhaps")


def test_scale_points_that_nobody_used(data):
    gappy, options = (
        data.assign(y=data.y.replace({3: 4, 4: 5})),
        {"family": "ordinal", "levels": {"y": range(1, 7)}},
    )
    idata = pc.fit("y ~ brand", gappy, **options, **QUIET)
    observed = np.bincount(gappy.y, minlength=7)[1:] / len(gappy)
    for fit in (idata, pc.mle("y ~ brand", gappy, **options)):
        shares = pc.predict(fit, gappy, category=True).mean(("chain", "draw", "row"))
        np.testing.assert_allclose(shares, observed, atol=0.005)
    assert set(
        pm.draw(pc.build_model(pc.Design("y ~ brand", gappy, **options))["y"], 30, 1).ravel()
    ) == set(range(1, 7))


@pytest.mark.parametrize(
    ("answer", "options", "message"),
    [
        (9, {"family": "ordinal", "levels": {"y": [1, 2, 3, 4]}}, "outside the scale"),
        (-1, {"family": "poisson"}, "negative or fractional"),
        (0.5, {"family": "negative_binomial"}, "negative or fractional"),
        (np.nan, {"family": "normal"}, "missing value in column 'y'"),
    ],
)
def test_impossible_ratings_name_the_respondent_and_task(data, answer, options, message):
    with pytest.raises(ValueError, match=f"{message}.* in task 2 of respondent 7"):
        pc.Design(
            "y ~ (brand | id)",
            data.assign(y=data.y.mask(data.index == 76, answer)),
            task="task",
            **options,
        )


def test_what_would_pass_unnoticed_is_refused(data):
    with pytest.raises(ValueError, match=r"99\] of 'y' are unused"):
        pc.mle("y ~ brand", data.assign(y=data.y.mask(data.index == 3, 99)), family="ordinal")
    with pytest.raises(ValueError, match="Every count is zero"):
        pc.mle("y ~ brand", data.assign(y=0), family="poisson")
    with pytest.raises(ValueError, match="own parameter is 'shape'"):
        pc.fit(
            "y ~ brand", data, family="negative_binomial", priors={"sigma": pm.HalfNormal.dist()}
        )
    with pytest.raises(ValueError, match="single precision"):
        pc.fit("y ~ brand", data.eval("y = 5000 * y"), family="poisson", sampler="gibbs")


def test_cutpoints_have_errors_and_follow_a_number_far_from_zero(data):
    table = pc.summary(pc.mle("y ~ price", data, family="ordinal"))
    expected = OrderedModel(data.y, data[["price"]], distr="logit").fit(method="newton", disp=False)
    assert table.std_error["cutpoints[1|2]"] == pytest.approx(expected.bse.iloc[1], rel=0.05)
    slope = pc.fit(
        "y ~ year", data.eval("year = price + 2020"), family="ordinal", **QUIET
    ).posterior["beta_mean"]
    assert slope.mean() == pytest.approx(table.estimate["price"], abs=0.03)


def test_text_ratings_need_an_order(data):
    words = data.assign(y=np.array(WORDS)[data.y - 1])
    with pytest.raises(ValueError, match=r"no stated order in task 1 of respondent 1.*levels="):
        pc.Design("y ~ (brand | id)", words, task="task", family="ordinal")
    ordered = words.astype({"y": pd.CategoricalDtype(WORDS, ordered=True)})
    np.testing.assert_array_equal(
        pc.Design("y ~ brand", ordered, family="ordinal").observed, data.y
    )


def test_nested_shares_match_the_formula(table):
    idata = brief_fit(
        "choice ~ (brand + price | id)", table, alternative="option", nests={"pair": [1, 2]}
    )
    products = {"brand": ["Aster", "Birch", "Cedar"], "price": 1500, "option": [1, 3, 2]}
    slopes, scale = idata.posterior["beta_mean"].values, idata.posterior["nest_scale"].values
    pair = 1 + np.exp(slopes[..., 1] / scale)
    result = pc.shares(idata, products, respondents="typical")
    np.testing.assert_allclose(
        result[..., 0], pair ** (scale - 1) / (pair**scale + np.exp(slopes[..., 0]))
    )
    np.testing.assert_allclose(result.sum("product"), 1)


def test_monotonic_effects_in_a_choice_and_its_interactions(table):
    data = table.assign(wealth=table.id % 3)
    idata = brief_fit("choice ~ folding * mo(wealth) + (mo(price) + folding | id)", data)
    posterior = idata.posterior
    assert list(posterior["coef"]) == ["folding[yes]", "folding[yes]:mo(wealth)", "mo(price)"]
    slopes, wealth, price = (
        posterior[n].values for n in ("beta_mean", "beta_simplex", "beta_simplex2")
    )
    lead = (
        slopes[..., 0]
        + slopes[..., 1] * 2 * wealth[..., 0]
        + slopes[..., 2] * 3 * price[..., :2].sum(-1)
    )
    products = {"folding": ["yes", "no"], "price": [2000, 1200]}
    result = pc.shares(idata, products, respondents="typical", by="wealth").sel(wealth=1)
    np.testing.assert_allclose(result[..., 0], expit(lead))


def test_cutpoints_and_simplexes_add_one_labelled_dim_each(data):
    design = pc.Design("y ~ mo(price)", data, family="ordinal")
    model = pc.build_model(design)
    assert model.coords.keys() - design.coords.keys() == {
        "cutpoint",
        "beta_simplex_step",
        "scaled_size",
    }
    assert model.coords["cutpoint"] == ("1|2", "2|3", "3|4")
