import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logsumexp, ndtr

import pymc_conjoint as pc
from pymc_conjoint.estimands.survey import Survey
from tests import markets
from tests.samples import RANDOM, brief_fit, probabilities, with_none


def utilities(rows, slopes):
    """Code rows by hand, from the coefficients' labels; slopes are (chain, draw, row, coef)."""
    total = 0
    for label in slopes.coef.values:
        column = rows.option == 4 if label == "none" else rows.option < 4
        for part in label.split(":") if label != "none" else []:
            name, _, level = part.rstrip("]").partition("[")
            column = column * (rows[name] == level if level else rows[name].fillna(0))
        total = total + slopes.sel(coef=label).values * column.to_numpy(float)
    return total


def chance(idata, data, **changes):
    """Return each row's probability after changing it alone, with people's own slopes."""
    slopes = idata.posterior["beta"].sel(respondent=data.id.to_numpy())
    shown, task = utilities(data, slopes), data.groupby(["id", "task"]).ngroup().to_numpy()
    rivals = (task[:, None] == task) & ~np.eye(len(task), dtype=bool)
    against = np.stack([logsumexp(shown[..., row], axis=-1) for row in rivals], axis=-1)
    return expit(utilities(data.assign(**changes), slopes) - against)


@pytest.fixture(scope="module")
def study():
    data = with_none(pc.simulate_study(15, 5, random_seed=4))
    data = data[(data.choice == 1) | (data.index % 6 > 0)].assign(w=lambda t: t.id % 4 + 1)
    formula = "choice ~ brand:price + (brand + folding + price | id)"
    return data, brief_fit(formula, data, none={"option": 4}, weights="w")


def test_marginal_means_match_their_definition(study):
    data, idata = study
    result = pc.marginal_means(idata, respondents="sample")
    shown = chance(idata, data)
    for level, name, value in [("brand[Aster]", "brand", "Aster"), ("price[2000]", "price", 2000)]:
        rows = (data[name] == value).to_numpy()
        expected = np.average(shown[..., rows], axis=-1, weights=data.w[rows])
        np.testing.assert_allclose(result.sel(level=level), expected)
    assert set(result["attribute"].values) == {"brand", "folding", "price"}
    assert result["value"].sel(level="folding[no]") == "no"


def test_amces_match_their_definition(study):
    data, idata = study
    result, rows = pc.amce(idata, respondents="sample"), (data.option < 4).to_numpy()
    for name, reference, value in [("brand", "Aster", "Cedar"), ("price", 1200, 2400)]:
        change = chance(idata, data, **{name: value}) - chance(idata, data, **{name: reference})
        expected = np.average(change[..., rows], axis=-1, weights=data.w[rows])
        np.testing.assert_allclose(result.sel(level=f"{name}[{value}]"), expected, atol=1e-12)
        assert not result.sel(level=f"{name}[{reference}]").any()


def test_population_effects_match_brute_force(bikes, bikes_fit):
    idata = bikes_fit.isel(chain=[0], draw=slice(3), missing_dims="ignore")
    design = pc.Design(RANDOM, bikes, task="task", covariates="commuter")
    commuters = design.Z[design.respondent_index, 0] > 0
    x, rng = design.X[commuters], np.random.default_rng(0)
    means, effects = (
        f(idata, by="commuter").sel(commuter="yes") for f in (pc.marginal_means, pc.amce)
    )
    for draw in range(3):
        at = idata.posterior.to_dataset().isel(chain=0, draw=draw)
        mean = at.beta_mean + design.Z.max() * at.beta_gamma[0]
        covariance = at.beta_corr.values * np.outer(at.beta_sd, at.beta_sd)
        slopes = rng.multivariate_normal(mean, covariance, (100, len(x)))
        shown = probabilities(x, slopes)
        folding = x[..., 4] == 1
        assert means.sel(level="folding[yes]")[0, draw] == pytest.approx(
            shown[:, folding].mean(), abs=0.004
        )
        logit = np.log(shown / (1 - shown)) - slopes[..., 4:5] * folding
        effect = (expit(logit + slopes[..., 4:5]) - expit(logit)).mean()
        assert effects.sel(level="folding[yes]")[0, draw] == pytest.approx(effect, abs=0.004)


def test_personas_see_every_task(bikes):
    idata = brief_fit("choice ~ brand * commuter", bikes, respondent="id")
    personas = pc.amce(idata, respondents=pd.DataFrame({"commuter": ["yes"]}))
    subgroup = pc.amce(idata, by="commuter").sel(commuter="yes")
    np.testing.assert_allclose(personas.isel(persona=0), subgroup, atol=0.002)


def test_amces_keep_to_profiles_that_the_design_allows():
    data = pc.simulate_study(30, 6, random_seed=5)
    data["folding"] = data.folding.mask(data.brand == "Cedar", "no")
    idata = brief_fit("choice ~ (brand + folding | id)", data, draws=4)
    with pytest.warns(UserWarning, match=r"never shows .*'Cedar'.*'yes'"):
        result = pc.amce(idata, respondents="sample")
    for name, reference, value, rows in [
        ("brand", "Aster", "Cedar", data.folding == "no"),
        ("brand", "Aster", "Birch", data.option > 0),
        ("folding", "no", "yes", data.brand != "Cedar"),
    ]:
        change = chance(idata, data, **{name: value}) - chance(idata, data, **{name: reference})
        np.testing.assert_allclose(result.sel(level=f"{name}[{value}]"), change[..., rows].mean(-1))


def test_two_attributes_may_share_level_names(table):
    table["rack"] = np.where(table.price > 1700, "yes", "no")
    renamed = table.assign(rack=table.rack.map({"no": "bare", "yes": "fitted"}))
    first, second = (
        pc.amce(brief_fit("choice ~ (folding + rack | id)", t)) for t in (table, renamed)
    )
    assert list(first.level) == ["folding[no]", "folding[yes]", "rack[no]", "rack[yes]"]
    np.testing.assert_array_equal(first, second)


def test_dummies_that_exclude_one_another_must_be_grouped(table):
    wide = pd.concat([table.drop(columns="brand"), pd.get_dummies(table.brand, dtype=int)], axis=1)
    formula = "choice ~ (Birch + Cedar + folding | id)"
    ungrouped = brief_fit(formula, wide)
    with pytest.raises(ValueError, match=r"Birch.*Cedar.*attributes="):
        pc.amce(ungrouped)
    assert pc.amce(ungrouped, "folding").level.values.tolist() == ["folding[no]", "folding[yes]"]
    expected = pc.amce(brief_fit("choice ~ (brand + folding | id)", table))
    for dummies, reference in [
        (["Aster", "Birch", "Cedar"], "Aster"),
        (["Birch", "Cedar"], "other"),
    ]:
        grouped = pc.amce(brief_fit(formula, wide, attributes={"brand": dummies}))
        assert grouped.level.values[0] == f"brand[{reference}]"
        np.testing.assert_allclose(grouped, expected)


def test_a_continuous_attribute_is_reported_in_bins(table):
    data = table.assign(price=np.random.default_rng(0).permutation(240) + 1)
    idata = brief_fit("choice ~ (price | id)", data)
    means, effects = (f(idata, respondents="sample") for f in (pc.marginal_means, pc.amce))
    lowest = chance(idata, data)[..., data.price <= 48].mean(-1)
    np.testing.assert_allclose(means.sel(level="price[1 to 48]"), lowest)
    change = chance(idata, data, price=216) - chance(idata, data, price=24)
    np.testing.assert_allclose(effects.sel(level="price[216]"), change.mean(-1))


def test_effects_coding_gives_the_same_effects(bikes):
    dummy, effects = (
        pc.amce(
            brief_fit("choice ~ brand * folding", bikes, respondent="id", coding=coding, draws=1000)
        )
        for coding in ("dummy", "effects")
    )
    np.testing.assert_allclose(
        dummy.mean(("chain", "draw")), effects.mean(("chain", "draw")), atol=0.002
    )


def test_declared_prohibitions_and_the_common_support(table):
    data = table.assign(folding=table.folding.mask(table.brand == "Cedar", "no"))
    rule = {"brand": "Cedar", "folding": "yes"}
    idata = brief_fit(
        "choice ~ brand:folding + (brand + folding + price | id)", data, prohibited=rule
    )
    assert "brand[Cedar]:folding[yes]" not in idata.posterior["coef"]
    means = pc.marginal_means(idata, respondents="sample", common_support=True)
    rows = (data.brand == "Aster") & (data.folding == "no")
    np.testing.assert_allclose(
        means.sel(level="brand[Aster]"), chance(idata, data)[..., rows].mean(-1)
    )
    assert pc.summary(means).constrained.tolist() == [True] * 5 + [False] * 4
    additive = brief_fit("choice ~ (brand + folding + price | id)", data, prohibited=rule)
    everywhere = pc.amce(additive, respondents="sample", common_support=False)
    change = chance(additive, data, folding="yes") - chance(additive, data, folding="no")
    np.testing.assert_allclose(everywhere.sel(level="folding[yes]"), change.mean(-1))


@pytest.fixture(scope="module")
def pairs():
    data = pc.simulate_study(15, 8, 2, random_seed=6)
    return data, brief_fit("choice ~ brand:price + (brand + folding + price | id)", data)


@pytest.mark.parametrize(
    ("options", "level", "new", "old"),
    [
        ({"reference": {"brand": "Cedar"}}, "brand[Aster]", {"brand": "Aster"}, {"brand": "Cedar"}),
        ({"reference": {"price": 1750}}, "price[1200]", {"price": 1200}, {"price": 1750}),
        ({"at": {"price": [1300, 1900]}}, "price[1900]", {"price": 1900}, {"price": 1300}),
        ({"step": {"price": 100}}, "price[+100]", {"price": lambda t: t.price + 100}, {}),
    ],
)
def test_other_comparisons(pairs, options, level, new, old):
    data, idata = pairs
    change = chance(idata, data, **new) - chance(idata, data, **old)
    result = pc.amce(idata, respondents="sample", **options)
    np.testing.assert_allclose(result.sel(level=level), change.mean(-1), atol=1e-12)


def test_effects_conditional_on_another_attribute(pairs):
    data, idata = pairs
    result = pc.amce(idata, by=["id", "brand"], respondents="sample")
    change = chance(idata, data, price=2000) - chance(idata, data, price=1200)
    rows = (data.brand == "Birch") & (data.id == 2)
    selected = result.sel(level="price[2000]", brand="Birch", id=2)
    np.testing.assert_allclose(selected, change[..., rows].mean(-1))
    with pytest.warns(UserWarning, match="no interaction with 'folding'"):
        pc.amce(idata, by="folding")


def test_leaving_out_ties(pairs):
    data, idata = pairs
    rival = data.brand.to_numpy()[data.index ^ 1]
    means, effects = (
        f(idata, respondents="sample", ties=False) for f in (pc.marginal_means, pc.amce)
    )
    rows = (data.brand == "Birch") & (rival != "Birch")
    np.testing.assert_allclose(
        means.sel(level="brand[Birch]"), chance(idata, data)[..., rows].mean(-1)
    )
    cedar, aster = (
        chance(idata, data, brand=b)[..., rival != b].mean(-1) for b in ("Cedar", "Aster")
    )
    np.testing.assert_allclose(effects.sel(level="brand[Cedar]"), cedar - aster)


def test_the_reliability_correction(pairs, bikes_fit):
    _, idata = pairs
    swap = (1 - np.sqrt(2 * 0.75 - 1)) / 2
    expected = (pc.marginal_means(idata) - swap) / (1 - 2 * swap)
    np.testing.assert_allclose(pc.marginal_means(idata, reliability=0.75), expected)
    plain = pc.amce(idata, "folding")[..., 1]
    np.testing.assert_allclose(
        pc.amce(idata, "folding", reliability=0.75)[..., 1], plain / (1 - 2 * swap)
    )
    rates = (
        (plain / pc.amce(idata, "folding", reliability=[1, 1, 1, 0] * 100)[..., 1]) ** 2 + 1
    ) / 2
    assert float(rates.mean()) == pytest.approx(0.75, abs=0.015)
    assert float(rates.std()) == pytest.approx(np.sqrt(0.75 * 0.25 / 400), rel=0.35)
    with pytest.raises(ValueError, match="between two profiles"):
        pc.amce(bikes_fit, reliability=0.8)
    with pytest.raises(ValueError, match=r"more than the 0.5"):
        pc.amce(idata, reliability=0.45)


@pytest.mark.parametrize(
    "target",
    [
        {"brand": {"Aster": 9, "Cedar": 1}, "folding": {"no": 0.25, "yes": 0.75}},
        pd.DataFrame(
            {
                "brand": ["Aster", "Cedar"] * 2,
                "folding": ["no", "no", "yes", "yes"],
                "weight": [9, 1, 27, 3],
            }
        ),
    ],
)
def test_a_target_distribution_matches_enumeration(target):
    data = pc.simulate_study(100, 8, 2, random_seed=7)
    idata = brief_fit("choice ~ brand * folding", data, respondent="id", draws=2)
    x = {"Aster": [0, 0], "Cedar": [0, 1]}
    slopes = idata.posterior["beta_mean"].values
    utility = {(b, f): slopes @ [*x[b], f, *np.multiply(x[b], f)] for b in x for f in (0, 1)}
    brand, folding = {"Aster": 0.9, "Cedar": 0.1}, [0.25, 0.75]
    expected = sum(
        brand[own] * brand[b] * folding[f] * sign * expit(utility[own, level] - utility[b, f])
        for own in x
        for b, f in utility
        for level, sign in enumerate((-1, 1))
    )
    result = pc.amce(idata, "folding", profiles=target).sel(level="folding[yes]")
    np.testing.assert_allclose(result, expected, atol=5e-4)
    assert abs(pc.amce(idata, "folding").sel(level="folding[yes]") - expected).max() > 5e-3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reference": {"brand": "Dahlia"}}, "'Dahlia', a level that the fit never saw"),
        ({"reference": {"colour": "red"}}, "not attributes that the result reports"),
        ({"step": {"brand": 1}}, "for numeric attributes"),
        ({"profiles": {"colour": {"red": 1}}}, "profiles= must describe"),
        ({"profiles": {"brand": {"Aster": -1, "Birch": 2}}}, "cannot be negative"),
    ],
)
def test_bad_options_are_named(pairs, options, message):
    with pytest.raises(ValueError, match=message):
        pc.amce(pairs[1], **options)


def test_a_target_keeps_its_shares_under_constraints(bikes):
    data = bikes.assign(folding=bikes.folding.mask(bikes.brand == "Cedar", "no"))
    rule = {"brand": "Cedar", "folding": "yes"}
    study = pc.Design(RANDOM, data, task="task", prohibited=rule).study
    drawn = Survey.of(study, None, None, {"folding": {"no": 1, "yes": 1}}).study.profiles
    assert drawn["folding"].mean() == pytest.approx(0.5, abs=1e-3)
    assert not (drawn["folding"] & (drawn["brand"] == 2)).any()
    with pytest.warns(UserWarning, match="prohibits 25% of profiles="):
        Survey.of(
            study, None, None, {"folding": {"no": 1, "yes": 1}, "brand": {"Aster": 1, "Cedar": 1}}
        )
    with pytest.raises(ValueError, match=r"profiles= has .'weights'"):
        Survey.of(study, None, None, pd.DataFrame({"folding": ["no"], "weights": 1}))


def test_subgroups_that_the_model_holds_equal_or_lacks_are_pointed_out(table):
    data = table.assign(commuter=pd.Categorical(table.commuter, ["no", "yes", "maybe"]))
    formula = "choice ~ brand * commuter + (brand + folding | id)"
    with pytest.warns(
        UserWarning, match=r"gives \['folding'\] the same slopes whatever 'commuter'"
    ):
        pc.marginal_means(brief_fit(formula, table), by="commuter")
    with pytest.raises(ValueError, match="'maybe'} has no respondents"):
        pc.marginal_means(brief_fit(formula, data), by="commuter")


def test_ties_need_a_model_of_paired_choices(table, bikes_fit):
    with pytest.raises(ValueError, match="pairs only"):
        pc.amce(bikes_fit, ties=False)
    with pytest.raises(ValueError, match="ignores a profile's rivals"):
        pc.marginal_means(pc.mle("choice ~ brand", table, family="binary"), ties=False)


@pytest.mark.parametrize(("link", "cdf"), [("logit", expit), ("probit", ndtr)])
def test_effects_of_the_binary_family(table, link, cdf):
    idata = brief_fit("choice ~ brand + (folding | id)", table, family="binary", link=link)
    slopes = idata.posterior["beta"].sel(respondent=table.id.to_numpy())

    def accepted(**changes):
        rest = utilities(table.assign(**changes), slopes.drop_sel(coef="Intercept"))
        return cdf(slopes.sel(coef="Intercept").values + rest)

    means, effects = (f(idata, respondents="sample") for f in (pc.marginal_means, pc.amce))
    np.testing.assert_allclose(
        means.sel(level="brand[Birch]"), accepted()[..., table.brand == "Birch"].mean(-1)
    )
    change = accepted(folding="yes") - accepted(folding="no")
    np.testing.assert_allclose(effects.sel(level="folding[yes]"), change.mean(-1))
    np.testing.assert_allclose(pc.predict(idata, table), accepted(), atol=1e-12)
    with pytest.raises(ValueError, match=r"use pc.predict"):
        pc.shares(idata, table.head(2))


def test_an_unknown_attribute_is_refused(bikes_fit):
    with pytest.raises(ValueError, match="attributes= must name"):
        pc.amce(bikes_fit, "colour")


def test_an_amce_of_partial_profiles_is_over_those_that_show_the_attribute():
    data = markets.partial_profiles()
    idata = markets.pooled_fit("a + b + c", data)
    result = pc.amce(idata, "b")
    assert result["level"].values.tolist() == ["b[s]", "b[t]"]
    slopes = idata["mle"]["estimate"].to_series()
    shown = data[data.b != "not shown"]
    utility = sum((shown[coef[0]] == coef[2]) * slope for coef, slope in slopes.items())
    rivals = np.exp(utility).groupby([shown.id, shown.task]).transform("sum") - np.exp(utility)
    at_s = utility - (shown.b == "t") * slopes["b[t]"]
    at_t = at_s + slopes["b[t]"]
    change = 1 / (1 + rivals * np.exp(-at_t)) - 1 / (1 + rivals * np.exp(-at_s))
    # The first draw is the estimate.
    assert float(result[0, 0, 1]) == pytest.approx(change.mean())
