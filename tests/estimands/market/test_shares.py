import numpy as np
import pandas as pd
import pytest
import xarray as xr

import pymc_conjoint as pc
from tests.samples import PRODUCTS, PRODUCTS_X, RANDOM, brief_fit, probabilities, with_none


@pytest.fixture(scope="module")
def fit(bikes_fit):
    return bikes_fit.isel(draw=slice(21), missing_dims="ignore")


@pytest.fixture(scope="module")
def people(bikes):
    return bikes.groupby("id").first()


def centre(fit, people, commuter):
    z = commuter - (people.commuter == "yes").mean()
    return (fit.posterior["beta_mean"] + z * fit.posterior["beta_gamma"][:, :, 0]).values


def test_sample_shares_average_peoples_own_probabilities(fit, people):
    each = probabilities(PRODUCTS_X, fit.posterior["beta"].values)
    result = pc.shares(fit, PRODUCTS, respondents="sample")
    assert result.dims == ("chain", "draw", "product")
    assert list(result["product"]) == ["budget", "city", "tourer"]
    np.testing.assert_allclose(result, each.mean(2), rtol=1e-12)
    split = pc.shares(fit, PRODUCTS, respondents="sample", by="commuter")
    members = (people.commuter == "yes").to_numpy()
    # Each draw resamples a subgroup's respondents, so only the means agree.
    found = split.sel(commuter="yes").mean(("chain", "draw"))
    np.testing.assert_allclose(found, each[:, :, members].mean((0, 1, 2)), atol=0.02)


def test_typical_shares_are_those_at_the_mean_slopes(fit, people):
    overall = probabilities(PRODUCTS_X, fit.posterior["beta_mean"].values)
    np.testing.assert_allclose(pc.shares(fit, PRODUCTS, respondents="typical"), overall)
    split = pc.shares(fit, PRODUCTS, respondents="typical", by="commuter")
    np.testing.assert_allclose(
        split.sel(commuter="yes"), probabilities(PRODUCTS_X, centre(fit, people, 1))
    )


def test_population_and_persona_shares_match_brute_force(fit, people):
    posterior = fit.posterior
    root = posterior["beta_sd"].values[..., None] * np.linalg.cholesky(
        posterior["beta_corr"].values
    )
    noise = np.random.default_rng(0).normal(size=(50_000, 6)) @ root.swapaxes(-1, -2)
    expected = probabilities(PRODUCTS_X, centre(fit, people, 1)[:, :, None] + noise).mean(2)
    personas = pd.DataFrame({"commuter": ["no", "yes"]}, index=["Home", "Office"])
    for result in (
        pc.shares(fit, PRODUCTS, by="commuter").sel(commuter="yes"),
        pc.shares(fit, PRODUCTS, respondents=personas).sel(persona="Office"),
        pc.shares(fit, PRODUCTS, respondents=personas, by="commuter").sel(commuter="yes"),
    ):
        np.testing.assert_allclose(result, expected, atol=0.01)
        np.testing.assert_allclose(result.sum("product"), 1)


def test_population_intervals_include_doubt_about_the_mix_of_people(bikes_fit, people):
    parts = pc.shares(bikes_fit, PRODUCTS, by="commuter").sel(product="city")
    no, yes, mix = (
        parts.sel(commuter="no"),
        parts.sel(commuter="yes"),
        (people.commuter == "yes").mean(),
    )
    error = pc.shares(bikes_fit, PRODUCTS).sel(product="city") - (no + mix * (yes - no))
    binomial = np.sqrt(mix * (1 - mix) / len(people) * ((yes - no) ** 2).mean())
    assert abs(error.mean()) < 0.002
    assert float(error.std()) == pytest.approx(float(binomial), rel=0.15)


def test_the_same_call_gives_the_same_numbers(fit):
    xr.testing.assert_identical(pc.shares(fit, PRODUCTS), pc.shares(fit, PRODUCTS))


def test_products_in_other_forms(fit):
    expected = pc.shares(fit, PRODUCTS)
    records = PRODUCTS.rename_axis("product").reset_index().to_dict("records")
    for products in (PRODUCTS.to_dict("index"), records, PRODUCTS.astype({"brand": "category"})):
        xr.testing.assert_equal(pc.shares(fit, products), expected)


def test_extreme_utilities_stay_exact(fit):
    result = pc.shares(
        fit, PRODUCTS.assign(price=[1e7, 1e9, 1e9]), respondents="typical", extrapolate=True
    )
    np.testing.assert_allclose(result, np.broadcast_to([1, 0, 0], result.shape), atol=1e-15)


def test_weights_act_on_respondents(bikes):
    data = bikes.assign(w=np.where(bikes.commuter == "yes", 900, 100))
    idata = brief_fit(RANDOM, data, weights="w", draws=300)
    each = probabilities(PRODUCTS_X, idata.posterior["beta"].values)
    expected = np.average(each, axis=2, weights=data.groupby("id").w.first())
    np.testing.assert_allclose(pc.shares(idata, PRODUCTS, respondents="sample"), expected)
    population = pc.shares(idata, PRODUCTS).values
    assert abs(expected - each.mean(2)).mean((0, 1)).max() > 0.03
    np.testing.assert_allclose(population.mean((0, 1)), expected.mean((0, 1)), atol=0.01)
    assert (population.std((0, 1)) > expected.std((0, 1))).all()


def test_none_is_in_the_market_by_default(table):
    idata = brief_fit(RANDOM, with_none(table), none={"option": 4})
    x = np.block([[PRODUCTS_X, np.zeros((3, 1))], [np.zeros(6), 1]])
    slopes = idata.posterior["beta_mean"].values
    result = pc.shares(idata, PRODUCTS, respondents="typical")
    assert result["product"].values[-1] == "none"
    np.testing.assert_allclose(result, probabilities(x, slopes))
    without = pc.shares(idata, PRODUCTS, respondents="typical", none=False)
    np.testing.assert_allclose(without, probabilities(x[:3], slopes))
    with pytest.raises(ValueError, match="Remove it"):
        pc.shares(idata, PRODUCTS.assign(option=[1, 2, 4]))


def test_an_undeclared_all_zero_option_is_refused(table):
    data = with_none(table.assign(folding=table.folding.eq("yes") * 1)).fillna(
        {"folding": 0, "price": 0}
    )
    products = {"folding": [0, 1], "price": [1200, 1600]}
    for estimand in (pc.amce, pc.marginal_means, lambda idata: pc.shares(idata, products)):
        with pytest.raises(ValueError, match="none="):
            estimand(brief_fit("choice ~ (folding + price | id)", data))
    with pytest.raises(ValueError, match="none="):
        pc.amce(brief_fit("choice ~ C(option) + (folding + price | id)", data))
    declared = brief_fit("choice ~ (folding + price | id)", data, none=False)
    assert pc.shares(declared, products).sizes["product"] == 2


def test_a_pooled_model_uses_each_persons_own_variables(table):
    data = table.assign(income=table.id % 4)
    idata = brief_fit("choice ~ brand + income:brand", data, respondent="id")
    slopes, products = idata.posterior["beta_mean"].values, {"brand": ["Aster", "Birch", "Cedar"]}

    def at(income):
        return probabilities(np.eye(3)[:, 1:], slopes[..., :2] + income * slopes[..., 2:])

    np.testing.assert_allclose(pc.shares(idata, products, by="income").sel(income=3), at(3))
    np.testing.assert_allclose(pc.shares(idata, products, respondents="typical"), at(1.5))
    everyone = np.mean([at(income) for income in range(4)], axis=0)
    np.testing.assert_allclose(pc.shares(idata, products, respondents="sample"), everyone)
    with pytest.warns(UserWarning, match=r"income.*describe respondents"):
        pc.shares(idata, products | {"income": 2})


def test_levels_can_be_given_as_label_code_or_number(table):
    idata = brief_fit(
        "choice ~ (price | id)",
        table.assign(price=table.price // 400 - 2),
        levels={"price": {1: "$12", 2: "$16", 3: "$20", 4: "$24"}},
        values={"price": [12, 16, 20, 24]},
    )
    label, code, number = (
        pc.shares(idata, {"price": p}) for p in (["$16", "$24"], [2, 4], [16.0, 24])
    )
    xr.testing.assert_equal(label, code)
    xr.testing.assert_equal(label, number)


def test_numbers_behind_codes(table):
    coded = table.assign(price=table.price // 400 - 2)
    idata = brief_fit("choice ~ (price | id)", coded, values={"price": [12, 16, 20, 24]})
    xr.testing.assert_equal(*(pc.shares(idata, {"price": p}) for p in ([1, 4], [12, 24])))
    with pytest.raises(ValueError, match="both a level and the number behind another"):
        brief_fit("choice ~ (C(price) | id)", coded, values={"price": [2, 3, 4, 5]})


def test_a_reordered_fit_gives_the_same_answers_and_a_cut_one_is_refused(fit):
    turned = fit.isel(dict.fromkeys(["coef", "slope", "respondent"], slice(None, None, -1)))
    for respondents in ("population", "sample"):
        first, second = (
            pc.shares(f, PRODUCTS, by="commuter", respondents=respondents) for f in (fit, turned)
        )
        xr.testing.assert_allclose(first, second)
    with pytest.raises(ValueError, match="lost entries of 'respondent'"):
        pc.shares(fit.isel(respondent=slice(5)), PRODUCTS)


def test_each_respondent_can_be_a_group(fit):
    result = pc.shares(fit, PRODUCTS, by="id", respondents="sample")
    np.testing.assert_allclose(result, probabilities(PRODUCTS_X, fit.posterior["beta"].values))


def test_what_the_model_cannot_know_of_people_is_refused(table):
    idata = brief_fit("choice ~ I(price / income)", table.assign(income=table.id), respondent="id")
    with pytest.raises(ValueError, match=r"reads .'income'. from the products"):
        pc.shares(idata, {"price": [1, 2], "income": 3}, by={"income": 2})
    with pytest.raises(ValueError, match=r"knows nothing of the personas' .'commuter'"):
        pc.amce(idata, respondents=pd.DataFrame({"commuter": ["no", "yes"]}))


def test_a_by_column_named_like_a_dim_gets_a_suffix(table):
    idata = brief_fit(RANDOM, table.rename(columns={"commuter": "product"}), covariates="product")
    assert pc.shares(idata, PRODUCTS, by="product").dims[2:] == ("product_group", "product")


@pytest.mark.parametrize(
    ("products", "kwargs", "message"),
    [
        (PRODUCTS.assign(brand="Dahlia"), {}, "'brand'.*'Dahlia', a level that the fit never saw"),
        (PRODUCTS.drop(columns="price"), {}, "no column 'price' in the products"),
        (PRODUCTS.assign(price=[1, np.nan, 2]), {}, "'price'.*no value in row 'city'"),
        (PRODUCTS.assign(price="$12"), {}, "takes it as a number"),
        (PRODUCTS.iloc[:0], {}, "market is empty"),
        (PRODUCTS.set_axis(["a", "a", "b"]), {}, "distinct names"),
        (PRODUCTS, {"none": True}, "had a none option"),
        (PRODUCTS, {"by": "region"}, "covariates='region'.*respondents='sample'"),
        (PRODUCTS, {"by": "brand"}, "reads .'brand'. from the products"),
        (PRODUCTS, {"by": "task"}, "no column 'task' in the columns constant within respondent"),
        (PRODUCTS, {"by": "age", "respondents": "sample"}, "Give bins"),
        (PRODUCTS, {"by": {"age": [30, 70]}, "respondents": "sample"}, "beyond the bins"),
        (PRODUCTS, {"by": {"age": [0, 5, 70]}, "respondents": "sample"}, "has no respondents"),
        (PRODUCTS, {"respondents": "everyone"}, "respondents= must be"),
        (PRODUCTS, {"respondents": pd.DataFrame({"age": [1]})}, "'commuter' in the personas"),
    ],
)
def test_bad_requests_are_named(fit, products, kwargs, message):
    with pytest.raises(ValueError, match=message):
        pc.shares(fit, products, **kwargs)
