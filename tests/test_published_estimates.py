"""Maximum-likelihood and design-based estimates, against the values in ../shared/data."""

import numpy as np
import pymc as pm
import pytest

import pymc_conjoint as pc
from tests.samples import QUIET
from tests.studies import CAMERA_TERMS
from tests.test_public_studies import MINIVANS, assert_mean

FOUR_DIGITS = 5.1e-5
#: The published values have wide, fixed priors, or none.
UNSHRUNK = {"mean": pm.Normal.dist(0, 3)}


def assert_estimates(fit, expected, variable="estimate"):
    found = fit["mle"][variable].sel(coef=list(expected))
    np.testing.assert_allclose(found, list(expected.values()), atol=FOUR_DIGITS)


def at_estimate(fit):
    """Replace a fit's draws with its estimate."""
    fit = fit.copy()
    fit["posterior"] = fit.posterior.to_dataset().isel(draw=[0]) * 0 + fit["mle"]["estimate"]
    return fit


def pooled(study):
    terms, respondent = study["formula"].replace("~ (", "~ ").removesuffix(")").split(" | ")
    return study | {"formula": terms, "respondent": respondent, "covariates": None}


def test_candy(shared):
    data = shared.read("candy.csv")
    fit = pc.mle("choice ~ dark + soft + nuts", data, task="subj", none=False)
    assert_estimates(fit, {"dark": 1.38629, "soft": -2.19722, "nuts": 0.84730})
    assert_estimates(fit, {"dark": 0.79057, "soft": 1.05409, "nuts": 0.69007}, "std_error")
    shares = [0.054, 0.126, 0.006, 0.014, 0.216, 0.504, 0.024, 0.056]
    np.testing.assert_allclose(pc.summary(pc.shares(fit, data.head(8))).estimate, shares, atol=1e-6)
    assert_mean(pc.marginal_means(at_estimate(fit), "dark"), [0.05, 0.20], 1e-6)


def test_minivans(shared):
    study = pooled(shared.minivans())
    clustered, classical = (pc.mle(**study, cluster=cluster) for cluster in (True, False))
    for fit, variable, values in [
        (classical, "estimate", [-0.5353, -0.3058, 0.4774, -0.8113, -1.5308, -0.9137, -1.7259]),
        (classical, "std_error", [0.0624, 0.0611, 0.0509, 0.0601, 0.0675, 0.0606, 0.0696]),
        (clustered, "std_error", [0.0779, 0.0898, 0.0582, 0.0650, 0.0883, 0.0667, 0.0778]),
    ]:
        np.testing.assert_allclose(fit["mle"][variable], values, atol=FOUR_DIGITS)
    point = at_estimate(classical)
    shares = [0.11273, 0.43337, 0.31918, 0.07281, 0.01669, 0.04521]
    assert_mean(pc.shares(point, MINIVANS), shares, 1e-5)
    effects = pc.amce(point).sel(level=point.posterior["coef"].values)
    assert_mean(effects, [-0.092, -0.054, 0.082, -0.154, -0.268, -0.177, -0.304], 5.1e-4)
    assert_mean(pc.marginal_means(point, "cargo"), [0.291, 0.375], 5.1e-4)


def test_camera(shared):
    fit = pc.mle(**pooled(shared.camera()))
    values = [0.4650, 0.2384, 0.3117, 0.0227, 0.7583, 0.8194, 0.6279, 0.3671, 0.5778, -1.4856]
    assert_estimates(fit, dict(zip(CAMERA_TERMS, values, strict=True)))
    assert fit["mle"]["log_likelihood"] == pytest.approx(-6503.747, abs=1e-3)


def test_yogurt(shared):
    fit = pc.mle("choice ~ price + feat + brand", shared.read("yogurt.csv"), task="obsID")
    assert_estimates(fit, {"price": -0.366584, "feat": 0.491434})


def test_swissmetro(shared):
    wide = shared.read("swissmetro.csv").query("PURPOSE in (1, 3) and CHOICE > 0")
    long = pc.from_wide(
        wide,
        {"time": "TT", "cost": "CO"},
        choice="CHOICE",
        alternatives=["TRAIN", "SM", "CAR"],
        available="AV",
    ).rename(columns={"alternative": "mode"})
    long = long.eval("time = time / 100\ncost = cost / 100 * (GA == 0 or mode == 'CAR')")
    levels = {"mode": ["SM", "TRAIN", "CAR"]}
    fit = pc.mle(
        "choice ~ mode + time + cost", long, task="task", available="available", levels=levels
    )
    expected = {
        "mode[TRAIN]": -0.701187,
        "mode[CAR]": -0.154633,
        "time": -1.277859,
        "cost": -1.08379,
    }
    assert_estimates(fit, expected)
    assert fit["mle"]["log_likelihood"] == pytest.approx(-5331.252, abs=1e-3)


def test_mode_canada(shared):
    data = shared.read("mode_canada.csv").query("noalt == 4 and alt != 'bus'")
    with pytest.warns(UserWarning, match="10 for no choice"):
        fit = pc.mle(
            "choice ~ alt + cost + freq + income:alt + I(ivt + ovt):alt",
            data,
            task="case",
            levels={"alt": ["car", "train", "air"]},
            missing="drop_tasks",
        )
    assert_estimates(fit, {"cost": -0.028497, "freq": 0.074029})
    assert fit["mle"]["log_likelihood"] == pytest.approx(-1951.344, abs=1e-3)


@pytest.mark.parametrize(("weights", "expected"), [(None, 2.34408), ("weights", 8.18771)])
def test_cars_us(shared, weights, expected):
    data = shared.read("cars_us.csv")
    formula = f"choice ~ {' + '.join(data.loc[:, 'hev':'skorean'])}"
    estimate = pc.mle(formula, data, task="obsnum", weights=weights)["mle"]["estimate"].to_series()
    assert -estimate["american"] / estimate["price"] == pytest.approx(expected, abs=5e-4)


def design_based(function, study, **kwargs):
    arguments = pooled(study)
    del arguments["covariates"]
    return function(**arguments, **kwargs)[["estimate", "std_error"]]


def assert_table(table, expected):
    np.testing.assert_allclose(table.loc[list(expected)], list(expected.values()), atol=2e-6)


def test_candidate(shared):
    served, mormon = "atmilitary[Served]", "atreligion[Mormon]"
    effects, means = (
        design_based(f, shared.candidate()) for f in (pc.amce_ols, pc.marginal_means_ols)
    )
    assert_table(effects, {served: (0.087309, 0.017656), mormon: (-0.136951, 0.030739)})
    assert_table(means, {served: (0.542510, 0.009138), mormon: (0.417241, 0.019376)})
    assert_estimates(pc.mle(**pooled(shared.candidate())), {served: 0.424723, mormon: -0.716239})


def test_candidate_with_a_bayesian_logit(shared):
    study = pooled(shared.candidate())
    study["formula"] += " + (1 | resID)"
    idata = pc.fit(**study, family="binary", priors=UNSHRUNK, **QUIET)
    means = pc.marginal_means(idata, "atreligion")
    mormon = means.sel(level="atreligion[Mormon]")
    gap = pc.contrast(means, level=("atreligion[Mormon]", "atreligion[Catholic]"))
    for draws, expected in [(mormon, [0.418, 0.381, 0.456]), (gap, [-0.107, -0.160, -0.054])]:
        row = pc.summary(draws, ci_prob=0.95)[["mean", "eti95_lb", "eti95_ub"]].iloc[0]
        np.testing.assert_allclose(row, expected, atol=0.01)


def test_taxes(shared):
    levels = {"taxrate1": shared.listed_levels("taxes.csv")["taxrate1"]}
    options = {"respondent": "ID", "weights": "weight", "levels": levels}
    table = pc.marginal_means_ols("chose_plan ~ taxrate1", shared.read("taxes.csv"), **options)
    np.testing.assert_allclose(table.estimate, [0.574151, 0.563489, 0.491021, 0.374672], atol=2e-6)
    np.testing.assert_allclose(table.std_error.iloc[[0, 3]], [0.007505, 0.007283], atol=2e-6)


def test_teele(shared):
    data = shared.read("teele.csv")
    formula, female = "winner ~ orig_cand_gender_string", "orig_cand_gender_string[Female]"
    voters = data[data["sample"] == "usa voter"]
    for party, expected in {"democrat_respondent": 0.5371, "republican_respondent": 0.4924}.items():
        table = pc.marginal_means_ols(formula, voters, respondent="responseid", by=party)
        assert table.estimate[1, female] == pytest.approx(expected, abs=FOUR_DIGITS)
    with pytest.raises(ValueError, match=r"respondent 3957.*unpaired"):
        pc.mle(formula, data, task="contest", respondent="responseid")


def test_immigration(shared):
    expected = {
        "Job[Doctor]": (0.157302, 0.028700),
        "Job[Nurse]": (0.084737, 0.016394),
        "Education[Graduate Degree]": (0.176068, 0.016691),
        "ReasonForApplication[Escape Persecution]": (0.055635, 0.016850),
        "CountryOfOrigin[Iraq]": (-0.112661, 0.020292),
        "Gender[Male]": (-0.026023, 0.008012),
    }
    with pytest.warns(UserWarning, match=r"never shows.*Escape Persecution.*Doctor"):
        assert_table(design_based(pc.amce_ols, shared.immigration()), expected)
    with pytest.warns(UserWarning, match="never shows"):
        additive = design_based(pc.amce_ols, shared.immigration(), common_support=False)
    assert additive.estimate["Job[Doctor]"] == pytest.approx(0.1367, abs=FOUR_DIGITS)


@pytest.mark.filterwarnings("ignore:The design never shows")
@pytest.mark.parametrize("extra", ["", " + Education:Job"])
def test_immigration_with_a_model(shared, extra):
    study = pooled(shared.immigration())
    study["formula"] += extra
    unshrunk, default = (
        pc.amce(pc.fit(**study, priors=priors, **QUIET), "Job").sel(level="Job[Doctor]")
        for priors in (UNSHRUNK, None)
    )
    assert_mean(unshrunk, 0.157, 0.035)
    # The default shrinks the largest of eleven jobs, by less than its own uncertainty allows.
    assert default.quantile(0.025) < 0.157 < default.quantile(0.975)


@pytest.mark.parametrize(
    ("form", "healthcare", "biasmedia"),
    [("whole", 1.26196, -1.22212), ("sequential", 1.17177, -1.12478)],
)
def test_issues_maxdiff(shared, form, healthcare, biasmedia):
    fit = pc.mle(**pooled(shared.issues_maxdiff()), form=form)
    assert_estimates(fit, {"issue[healthcare]": healthcare, "issue[biasmedia]": biasmedia})


def test_game_ranks(shared):
    long = pc.from_wide(shared.read("game_ranks.csv"), ["own"], choice="ch.{alt}")
    order = ["PC", "Xbox", "PlayStation", "PSPortable", "GameCube", "GameBoy"]
    formula = "choice ~ own + alternative + (hours + age):alternative"
    fit = pc.mle(formula, long, task="task", family="rank", levels={"alternative": order})
    assert_estimates(fit, {"own": 0.96337})
    assert_estimates(fit, {"own": 0.19040}, "std_error")


def test_electricity(shared):
    long = pc.from_wide(
        shared.read("electricity.csv"), ["pf", "cl", "loc", "wk", "tod", "seas"], respondent="id"
    )
    fit = pc.mle(f"choice ~ {long.attrs['terms']}", long, task="task", respondent="id")
    assert fit["mle"]["log_likelihood"] == pytest.approx(-4958.649, abs=1e-3)


def test_margarine(shared):
    wide = shared.read("margarine.csv")
    long = pc.from_wide(wide, {"price": wide.columns[2:]}, respondent="hhid")
    households = shared.read("margarine_households.csv")
    formula = "choice ~ C(alternative) + price + (Income + Fam_Size):C(alternative)"
    fit = pc.mle(
        formula, long, task="task", respondent="hhid", respondent_data=households, cluster=False
    )
    assert_estimates(fit, {"price": -6.684488})
    assert_estimates(fit, {"price": 0.175472}, "std_error")
