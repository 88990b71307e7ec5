import csv
import shutil

import numpy as np
import pytest
from scipy.special import softmax

import pymc_conjoint as pc
from pymc_conjoint.design.study import Study
from pymc_conjoint.estimands.market.feasible import ProductSpace
from tests import markets
from tests.samples import POOLED, PRODUCTS, PRODUCTS_X, RANDOM, TESTED, brief_fit

DRAWS = ("chain", "draw")
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]


@pytest.fixture(scope="module")
def browser():
    if (chromium := shutil.which("chromium")) is None:
        pytest.skip("there is no chromium on the PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS)


@pytest.fixture
def open_page(browser, tmp_path):
    context, faults = browser.new_context(offline=True), []

    def open_page(idata, *args, **options):
        path = pc.simulator(idata, tmp_path / "page.html", *args, **options)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda r: r.url.startswith(("file:", "blob:")) or faults.append(r.url))
        page.goto(path.as_uri())
        return page

    yield open_page
    context.close()
    assert not faults


def shown(page, table="shares"):
    return page.eval_on_selector_all(
        f"#{table} tbody tr", "rows => rows.map(r => +r.dataset.share)"
    )


def test_shares_intervals_and_sensitivity_match_python(open_page, bikes_fit):
    page = open_page(bikes_fit, PRODUCTS)
    expected = pc.summary(pc.shares(bikes_fit, PRODUCTS))
    np.testing.assert_allclose(shown(page), expected["mean"], atol=0.005)
    ends = page.evaluate("table.map(row => [row.low, row.high])")
    np.testing.assert_allclose(ends, expected[["eti89_lb", "eti89_ub"]], atol=0.008)
    page.select_option("#filter", label="commuter: yes")
    page.select_option("#focus", label="city")
    page.click("#draw")
    for table, result in {
        "shares": pc.shares(bikes_fit, PRODUCTS, by="commuter"),
        "sensitivity": pc.sensitivity(bikes_fit, PRODUCTS, "city", by="commuter"),
    }.items():
        np.testing.assert_allclose(
            shown(page, table), result.sel(commuter="yes").mean(DRAWS), atol=0.005
        )


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("choice ~ brand * folding + log(price) + mo(battery) + folding:age", {}),
        ("choice ~ battery + (brand + folding + price | id)", {"classes": 2, "covariates": "age"}),
        ("choice ~ battery + (brand + folding + price | id)", {"components": 2, "wtp": "price"}),
    ],
)
def test_other_models_match_python(open_page, bikes, formula, options):
    levels = {"battery": ["40 km", "70 km", "100 km"]}
    idata = brief_fit(formula, bikes, respondent="id", levels=levels, draws=600, **options)
    page = open_page(idata, PRODUCTS)
    np.testing.assert_allclose(shown(page), pc.shares(idata, PRODUCTS).mean(DRAWS), atol=0.005)
    if options:
        page.select_option("#filter", label="Segment 1")
        expected = pc.shares(idata, PRODUCTS, by="segment").sel(segment=1).mean(DRAWS)
        np.testing.assert_allclose(shown(page), expected, atol=0.005)


def test_it_works_by_keyboard_alone(open_page, shop):
    page = open_page(shop, TESTED)
    for key in ["Tab", "Tab", "ArrowUp", "Tab", "Tab", "Tab", "Control+a", *"1333"]:
        page.keyboard.press(key)
    edited = TESTED.assign(brand=["Birch", "Aster", "Birch"], price=[1333, 1600, 2400])
    np.testing.assert_allclose(shown(page), pc.shares(shop, edited).mean(DRAWS), atol=0.005)
    page.keyboard.press("3")
    assert "from 1200 to 2400" in page.inner_text("#problem")
    assert not shown(page)
    for key in ["Backspace", "Tab", "Enter", "Tab", "Space"]:
        page.keyboard.press(key)
    np.testing.assert_allclose(
        shown(page), pc.shares(shop, TESTED[1:], none=False).mean(DRAWS), atol=0.005
    )


def test_labels_stay_text_and_ids_stay_out(open_page, table, tmp_path):
    attack = "</script><script>window.hit=1</script><!--<img src=x onerror=hit=1>$data"
    data = table.assign(
        id="person-" + table.id.astype(str),
        brand=table.brand.replace({"Aster": attack, "Birch": "=1+1"}),
        commuter=table.commuter.replace({"yes": attack}),
    ).rename(columns={"folding": "=f"})
    idata = brief_fit("choice ~ (brand + `=f` | id)", data, covariates="commuter")
    products = {attack: {"brand": "=1+1", "=f": "no"}, '=A1,"x"': {"brand": attack, "=f": "no"}}
    page = open_page(idata, products, title=attack)
    page.click("#draw")
    assert page.evaluate("window.hit") is None
    assert page.title() == page.inner_text("#shares tbody th >> nth=0") == attack
    assert "person-" not in (tmp_path / "page.html").read_text()
    with page.expect_download() as saved:
        page.click("#download")
    with open(saved.value.path(), encoding="utf-8-sig", newline="") as file:
        rows = list(csv.reader(file))
    assert [row[:3] for row in rows] == [
        ["Product", "brand", "'=f"],
        [attack, "'=1+1", "no"],
        ['\'=A1,"x"', attack, "no"],
    ]


def test_continuous_weights_and_covariates_match_python(open_page, bikes, tmp_path):
    liking = (bikes.choice * (bikes.brand == "Birch")).groupby(bikes.id).transform("sum")
    data = bikes.assign(w=np.exp(liking / 4 + np.sin(bikes.id) / 2))
    idata = brief_fit(RANDOM, data, covariates=["commuter", "age"], weights="w", draws=400, tune=80)
    page = open_page(idata, PRODUCTS)
    assert (tmp_path / "page.html").stat().st_size < 5e6
    expected = pc.summary(pc.shares(idata, PRODUCTS))
    np.testing.assert_allclose(shown(page), expected["mean"], atol=0.005)
    ends = page.evaluate("table.map(row => [row.low, row.high])")
    np.testing.assert_allclose(ends, expected[["eti89_lb", "eti89_ub"]], atol=0.012)
    page.select_option("#filter", label="commuter: yes")
    expected = pc.shares(idata, PRODUCTS, by="commuter").sel(commuter="yes").mean(DRAWS)
    np.testing.assert_allclose(shown(page), expected, atol=0.005)


def test_the_page_of_a_maximum_likelihood_fit_shows_the_plug_in_shares(open_page):
    idata = pc.mle(POOLED, pc.simulate_study(10, 4, random_seed=0), task="task", respondent="id")
    expected = softmax(PRODUCTS_X @ idata["mle"]["estimate"].values)
    np.testing.assert_allclose(shown(open_page(idata, PRODUCTS)), expected, atol=5e-4)


def test_a_failed_write_leaves_the_old_page(pooled, tmp_path):
    path = pc.simulator(pooled, tmp_path / "page.html", PRODUCTS)
    before = path.read_bytes()
    with pytest.raises(UnicodeEncodeError):
        pc.simulator(pooled, path, PRODUCTS, title="half a character: \ud83d")
    assert path.read_bytes() == before


def test_an_attribute_that_does_not_apply_is_not_offered(open_page):
    idata = markets.pooled_fit("mode + cost + wait + seat", markets.trips())
    products = {
        "car": {"mode": "car", "cost": 4, "wait": 0, "seat": "not shown"},
        "train": {"mode": "train", "cost": 4, "wait": 10, "seat": "first"},
    }
    page = open_page(idata, products)
    page.click("#draw")
    offered = page.locator("#sensitivity tbody th").all_inner_texts()
    assert [row for row in offered if row.startswith(("seat", "wait"))] == [
        "wait: 0 (now)",
        "seat: not shown (now)",
    ]
    page.get_by_label("seat of product 1").select_option(label="first")
    assert "car cannot exist. With this mode, seat does not apply" in page.inner_text("#problem")
    assert not shown(page)
    assert len(shown(open_page(idata))) == 3


def summed_prices():
    table = markets.profiles(line=list("ABC"), days=[7, 10], cabin=["inside", "suite"])
    total = 100 * table.days + 600 * (table.cabin == "suite") + 300 * (table.line == "C")
    table["price"] = total * np.random.default_rng(1).uniform(0.9, 1.1, len(table))
    return markets.answered(table, 0.2 * table.days - 0.001 * table.price)


@pytest.mark.parametrize(
    ("terms", "study"),
    [
        ("days + line + price", markets.cruises),
        ("days + line + cabin + price", summed_prices),
        ("a + b + c", markets.partial_profiles),
    ],
)
def test_the_page_allows_the_products_that_python_does(open_page, terms, study):
    idata = markets.pooled_fit(terms, study())
    page = open_page(idata)
    assert len(shown(page)) == 3
    coded = Study.from_fit(idata)[0]
    rng = np.random.default_rng(0)
    profiles = {name: rng.choice(values, 300) for name, values in coded.profiles.items()}
    expected = ProductSpace.of(coded).possible(profiles, stated=list(profiles))
    rows = np.column_stack(list(profiles.values())).tolist()
    found = page.evaluate("rows => rows.map(row => !impossibility(row))", rows)
    assert 0.1 < expected.mean() < 0.9
    np.testing.assert_array_equal(found, expected)
