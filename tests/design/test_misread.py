import numpy as np
import pandas as pd
import pytest

import pymc_conjoint as pc
from tests.samples import with_none

KEYS = {"task": "task", "respondent": "id"}


def changed(table, name, value):
    column = table[name].astype(str)
    return table.assign(**{name: column.mask(table.index == 5, value)})


@pytest.mark.parametrize(
    "value", ["birch", "Birch ", " Birch", "Bir ch", "Birch.", "Birch\xa0", "BIRCH", '"Birch"']
)
def test_levels_that_differ_in_case_or_spaces_are_refused(table, value):
    table = changed(table, "brand", value)
    with pytest.raises(ValueError, match=r"'brand' holds both .* differ only"):
        pc.Design("choice ~ brand", table, **KEYS)
    merged = {"Aster": "Aster", "Birch": "Birch", value: "Birch", "Cedar": "Cedar"}
    design = pc.Design("choice ~ brand", table, levels={"brand": merged}, **KEYS)
    assert design.coefs == ["brand[Birch]", "brand[Cedar]"]


@pytest.mark.parametrize("value", ["n/a", "#DIV/0!", "about 1200", "12OO"])
def test_a_stray_cell_does_not_make_a_number_a_factor(table, value):
    with pytest.raises(
        ValueError, match=f"'price' holds numbers, but also the text '{value}' in row 5"
    ):
        pc.Design("choice ~ price", changed(table, "price", value), **KEYS)


@pytest.mark.parametrize(
    "form", ["${:,}", "{},00", "{},00 €", "EUR {}", "US${}", "{},00 kr", "{:.2f}"]
)
def test_prices_as_text_must_be_declared_a_slope_or_levels(table, form):
    text = table.assign(price=table.price.map(form.format))
    expect, kind = (pytest.raises, ValueError) if form == "{},00" else (pytest.warns, UserWarning)
    with expect(kind, match=r"numbers as text.*I\(price\).*C\(price\)"):
        pc.Design("choice ~ price", text, **KEYS)
    for ours, clean in [("I(price)", "price"), ("C(price)", "C(price)")]:
        x = pc.Design(f"choice ~ {ours}", text, **KEYS).X
        np.testing.assert_array_equal(x, pc.Design(f"choice ~ {clean}", table, **KEYS).X)


def test_many_prices_as_text_are_refused(table):
    with pytest.raises(ValueError, match="numbers as text"):
        pc.Design(
            "choice ~ price", table.assign(price="$" + (table.index % 41).astype(str)), **KEYS
        )


def test_one_price_in_two_notations_is_refused(table):
    with pytest.raises(ValueError, match="differ only"):
        pc.Design("choice ~ C(price)", changed(table, "price", "$1200.00"), **KEYS)


def test_text_in_the_none_rows_does_not_make_a_number_a_factor(table):
    table = with_none(table)
    table["price"] = table.price.astype(str).str.removesuffix(".0").mask(table.option == 4, "-")
    with pytest.raises(ValueError, match="the text '-'"):
        pc.Design("choice ~ price", table, none={"option": 4}, **KEYS)


def test_real_levels_among_numbers_stay_levels(table):
    sizes = table.price.map({1200: "5", 1600: "10", 2000: "20", 2400: "Unlimited"})
    design = pc.Design("choice ~ data", table.assign(data=sizes), **KEYS)
    assert design.coefs == ["data[10]", "data[20]", "data[Unlimited]"]


def test_a_labelled_code_does_not_make_a_measurement_a_factor(table):
    age = pd.Categorical((table.id + 20).astype(str).mask(table.id == 1, "Refused"))
    with pytest.raises(ValueError, match="the text 'Refused'"):
        pc.Design("choice ~ (price | id)", table.assign(age=age), task="task", covariates="age")


def test_the_advised_term_parses_when_a_name_has_a_space(table):
    table = table.assign(**{"unit price": "$" + table.price.astype(str)})
    with pytest.warns(UserWarning, match=r"Write I\(`unit price`\)"):
        pc.Design("choice ~ `unit price`", table, **KEYS)
    assert len(pc.Design("choice ~ I(`unit price`)", table, **KEYS).coefs) == 1


@pytest.mark.parametrize("codes", [False, True])
def test_prices_as_text_are_read_when_levels_lists_them(table, codes):
    labels = {code: f"${price}" for code, price in enumerate(sorted(table.price.unique()), 1)}
    written = "$" + table.price.astype(str)
    column = written.map({label: code for code, label in labels.items()}) if codes else written
    levels = {"price": labels if codes else list(labels.values())}
    design = pc.Design("choice ~ I(price)", table.assign(price=column), levels=levels, **KEYS)
    np.testing.assert_array_equal(design.X, pc.Design("choice ~ price", table, **KEYS).X)


@pytest.mark.parametrize(("top", "code"), [(7, -99), (7, 99), (100, -99), (100, 999)])
def test_a_missing_code_is_not_taken_for_a_rating(table, top, code):
    rated = table.assign(rating=np.where(table.index == 5, code, table.index % top))
    with pytest.raises(ValueError, match=f"'{code}' among answers from 0 to"):
        pc.Design("rating ~ brand", rated, family="normal")
    with pytest.raises(ValueError, match="marks a missing answer"):
        pc.marginal_means_ols("rating ~ brand", rated, respondent="id")


def test_a_large_count_and_a_rating_on_its_scale_are_answers(table):
    counts = table.assign(y=np.where(table.index == 5, 99, table.index % 7))
    assert pc.Design("y ~ brand", counts, family="poisson").observed.max() == 99
    slider = table.assign(y=table.index % 201 - 100)
    assert -99 in pc.Design("y ~ brand", slider, family="normal").observed


@pytest.mark.parametrize(("values", "code"), [(40, -99), (40, 999), (5, 99), (2, -9)])
def test_a_missing_code_is_not_taken_for_a_covariate(table, values, code):
    table = table.assign(z=np.where(table.id == 1, code, table.id % values))
    with pytest.raises(ValueError, match=rf"holds {code} among values from .* I\(z\)"):
        pc.Design("choice ~ (price | id)", table, task="task", covariates="z")
    design = pc.Design("choice ~ (price | id)", table, task="task", covariates="I(z)")
    assert np.ptp(design.Z) == np.ptp(table.z)


def test_a_price_of_99_is_a_price(table):
    prices = np.array([9, 14, 19, 99])[table.index % 4]
    assert pc.Design("choice ~ price", table.assign(price=prices), **KEYS).X.max() == 99


@pytest.mark.parametrize("kind", [str, "category"])
def test_not_shown_is_the_reference_only_if_it_is_asked_for(table, kind):
    seat = pd.Series(np.array(["wide", "not shown", "slim", "slim"])[table.index % 4], dtype=kind)
    table = table.assign(seat=seat)
    assert pc.Design("choice ~ seat", table, **KEYS).coefs == ["seat[wide]", "seat[not shown]"]
    assert pc.amce_ols("choice ~ seat", table, **KEYS).estimate["seat[slim]"] == 0
    levels = {"seat": ["not shown", "slim", "wide"]}
    asked = pc.Design("choice ~ seat", table, levels=levels, **KEYS)
    assert asked.coefs == ["seat[slim]", "seat[wide]"]
