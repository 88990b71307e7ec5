import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats

import pymc_conjoint as pc
from tests.samples import POOLED, PRODUCTS, QUIET, RANDOM, brief_fit

BOTH = {"price": "negative", "battery": "increasing"}


@pytest.mark.parametrize("coding", ["dummy", "effects"])
@pytest.mark.parametrize(
    "formula", [RANDOM, POOLED, "choice ~ battery + price * commuter + (brand | id)"]
)
def test_constraints_hold_against_the_data_for_everyone_in_every_draw(table, formula, coding):
    against = {"price": "positive", "battery": "decreasing"}
    idata = brief_fit(formula, table, respondent="id", constraints=against, coding=coding)
    beta = idata.posterior["beta"]
    middle, top = (beta.sel(coef=f"battery[{km} km]") for km in (70, 100))
    first = 0 if coding == "dummy" else -middle - top
    assert (beta.sel(coef="price") > 0).all()
    assert ((first > middle) & (middle > top)).all()
    for respondents in ("population", "sample", "typical"):
        effects = pc.amce(idata, ["battery", "price"], respondents=respondents)
        assert (effects[..., :3].diff("level") < 0).all()
        assert (effects[..., 3:].diff("level") > 0).all()
        assert (
            pc.average(idata, lambda b: b.sel(coef="price") > 0, respondents=respondents)
            > 1 - 1e-12
        ).all()


def test_a_lognormal_slope_has_its_own_priors_and_leaves_the_others():
    design = pc.Design(RANDOM, pc.simulate_study(20, 8, random_seed=0), task="task")
    spread = design.array("price").std()
    model = pc.build_model(design, constraints={"price": "negative"}, symmetric=False)
    learned = {
        "beta_size_scale": np.array([2.0, 0.6, 0.3]),
        "beta_term_scale": np.full(4, 1.5),
        "beta_relevance_scale": np.ones(3),
    }
    assert model.coords["scaled_size"] == ("mean", "sd", "log_sd")
    model = pm.do(model, learned)
    value = np.full(6, 0.7)
    typical_sd = np.array([0.6] * 5 + [0.3])
    unfolded = stats.t(7, typical_sd, typical_sd / 2)
    expected = {
        "beta_mean": stats.norm([0] * 5 + [np.log(3 / spread)], [3] * 5 + [1]).pdf(value),
        "beta_sd": unfolded.pdf(value) + unfolded.pdf(-value),
    }
    for name, density in expected.items():
        found = pm.logp(model[name], value).eval(mode="FAST_COMPILE")
        np.testing.assert_allclose(found, np.log(density), rtol=1e-6)


@pytest.mark.parametrize("options", [{"constraints": BOTH}, {"wtp": "price", "constraints": BOTH}])
def test_the_units_of_price_do_not_matter(bikes, options):
    shares = [
        pc.shares(
            pc.fit(RANDOM, bikes.assign(price=bikes.price * unit), task="task", **options, **QUIET),
            PRODUCTS.assign(price=PRODUCTS.price * unit),
        ).mean(("chain", "draw"))
        for unit in (1, 1e-3)
    ]
    np.testing.assert_allclose(*shares, atol=0.005)


def test_wtp_space_recovers_what_levels_are_worth():
    data, rng = pc.simulate_study(300, 12, random_seed=0), np.random.default_rng(0)
    scale, worth = np.exp(rng.normal(-6.2, 0.4, 300)), rng.normal(500, 300, 300)
    utility = scale[data.id - 1] * (worth[data.id - 1] * (data.folding == "yes") - data.price)
    utility += rng.gumbel(size=len(data))
    data["choice"] = utility == utility.groupby([data.id, data.task]).transform("max")
    idata = pc.fit("choice ~ (folding + price | id)", data, task="task", wtp="price", **QUIET)
    table = pc.summary(idata, var_names=["beta_mean", "beta_sd"])
    assert (abs(table["mean"] - [500, -6.2, 300, 0.4]) < 3 * table["sd"]).all()
    ratio = pc.average(idata, lambda b: -b[..., 0] / b[..., 1])
    np.testing.assert_allclose(ratio, idata.posterior["beta_mean"][..., 0])


def test_dummies_monotonic_terms_and_plain_coords(table):
    table = table.join(pd.get_dummies(table.brand)[["Birch", "Cedar"]].astype(int))
    design = pc.Design(
        "choice ~ (Cedar + Birch + mo(battery) + C(price) | id)",
        table,
        task="task",
        attributes={"make": ["Birch", "Cedar"]},
        levels={"battery": ["40 km", "70 km", "100 km"]},
    )
    constraints = {"make": "increasing", "battery": "decreasing", "C(price)": "negative"}
    beta = pm.draw(pc.build_model(design, constraints=constraints)["beta"], 20, 1)
    assert ((beta[..., 0] > beta[..., 1]) & (beta[..., 1] > 0)).all()
    assert (beta[..., 2:] < 0).all()
    with pm.Model(coords={"respondent": range(5), "coef": ["a[1]", "a[2]", "b"]}):
        beta = pm.draw(pc.hierarchy("beta", constraints={"a": "decreasing"}), 20, 1)
    assert ((beta[..., 1] < beta[..., 0]) & (beta[..., 0] < 0)).all()
    assert (beta[..., 2] > 0).any()


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        (RANDOM, {"constraints": {"cost": "negative"}}, "'cost', which is not in the model"),
        (RANDOM, {"constraints": {"price": "down"}}, "'down'. Use one of"),
        (RANDOM, {"constraints": {"price": ["negative", "positive"]}}, "contradict"),
        (RANDOM, {"constraints": BOTH | {"battery[70 km]": "negative"}}, "contradict.*70 km"),
        (RANDOM, {"constraints": {"price": "positive"}, "wtp": "price"}, "contradict"),
        (RANDOM, {"constraints": {"battery[70 km]": "increasing"}}, "one slope for each level"),
        (RANDOM, {"constraints": {"brand": "positive"}, "coding": "effects"}, "no reference"),
        (RANDOM, {"wtp": "brand"}, "one numeric slope"),
        ("choice ~ price * brand", {"constraints": {"price": "negative"}}, "would not hold"),
        ("choice ~ price + log(price)", {"wtp": "price"}, "would not hold"),
        ("choice ~ battery * commuter", {"constraints": {"battery": "increasing"}}, "not hold"),
    ],
)
def test_bad_constraints_are_refused(table, formula, options, message):
    with pytest.raises(ValueError, match=message):
        brief_fit(formula, table, respondent="id", **options)
