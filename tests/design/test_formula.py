import numpy as np
import pytest

import pymc_conjoint as pc

BRANDS = ["brand[Birch]", "brand[Cedar]"]


def design(formula, table, **kwargs):
    return pc.Design(f"choice ~ {formula}", table, **{"task": "task", "respondent": "id"} | kwargs)


@pytest.mark.parametrize(
    ("formula", "coefs", "blocks"),
    [
        ("brand + price", [*BRANDS, "price"], [-1, -1, -1]),
        ("0 + brand", BRANDS, [-1, -1]),
        ("brand - 1", BRANDS, [-1, -1]),
        ("(brand + price | id)", [*BRANDS, "price"], [0, 0, 0]),
        ("(1 + brand | id)", BRANDS, [0, 0]),
        ("(0 + brand | id)", BRANDS, [0, 0]),
        ("brand + (price | id)", [*BRANDS, "price"], [-1, -1, 0]),
        ("price + brand + (price | id)", ["price", *BRANDS], [0, -1, -1]),
        ("(brand + price || id)", [*BRANDS, "price"], [0, 1, 2]),
        ("(brand + price | ID | id)", [*BRANDS, "price"], [0, 0, 0]),
        ("(brand | p | id) + (price | p | id)", [*BRANDS, "price"], [0, 0, 0]),
        ("(brand | id) + (price | id)", [*BRANDS, "price"], [0, 0, 1]),
        ("C(price)", ["price[1600]", "price[2000]", "price[2400]"], [-1] * 3),
        ("battery", ["battery[70 km]", "battery[100 km]"], [-1] * 2),
        ("folding * price", ["folding[yes]", "price", "folding[yes]:price"], [-1] * 3),
        ("(folding + price)**2", ["folding[yes]", "price", "folding[yes]:price"], [-1] * 3),
        ("folding:price", ["folding[no]:price", "folding[yes]:price"], [-1] * 2),
        ("folding * price - folding:price", ["folding[yes]", "price"], [-1] * 2),
        (
            "folding:brand + folding:option",
            [
                *(
                    f"folding[{f}]:brand[{b}]"
                    for f in ("no", "yes")
                    for b in ("Aster", "Birch", "Cedar")
                ),
                "folding[no]:option",
                "folding[yes]:option",
            ][1:],
            [-1] * 7,
        ),
        ("price * commuter", ["price", "price:commuter[yes]"], [-1] * 2),
        ("brand + id:brand", [*BRANDS, "id:brand[Birch]", "id:brand[Cedar]"], [-1] * 4),
        ("`price` + np.log(price)", ["price", "np.log(price)"], [-1] * 2),
        ("price + I((price / 1000)**2)", ["price", "I((price / 1000) ** 2)"], [-1] * 2),
    ],
)
def test_formula_forms(table, formula, coefs, blocks):
    built = design(formula, table)
    assert built.coefs == coefs
    assert built.structure.blocks.tolist() == blocks


def test_crossing_with_a_person_variable_is_the_same_as_covariates(table):
    crossed = design("(brand + price) * commuter + (brand + price | id)", table)
    named = design("(brand + price | id)", table, covariates="commuter")
    assert crossed.coefs == named.coefs
    assert crossed.covariates == named.covariates == ["commuter[yes]"]
    np.testing.assert_array_equal(crossed.X, named.X)
    np.testing.assert_array_equal(crossed.Z, named.Z)
    assert crossed.structure.shifts.all()
    assert named.structure.shifts.all()


@pytest.mark.parametrize(
    ("formula", "kwargs", "shifts"),
    [
        ("price * commuter + brand + (price + brand | id)", {}, [True, False, False]),
        ("price * commuter + (brand | id)", {}, [True, False, False]),
        ("price + (brand | id)", {"covariates": "commuter"}, [False, True, True]),
    ],
)
def test_covariates_on_some_slopes(table, formula, kwargs, shifts):
    assert design(formula, table, **kwargs).structure.shifts.tolist() == [shifts]


def test_pooled_interactions_are_not_centred(table):
    built = design("price", table, covariates="commuter")
    assert built.coefs == ["price", "price:commuter[yes]"]
    expected = built.array("price") * (built.array("commuter") == "yes")
    np.testing.assert_array_equal(built.X[..., 1], expected)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("log(price / 100 + 1)", lambda p: np.log(p / 100 + 1)),
        ("I(-price**2)", lambda p: -(p**2)),
        ("I(2**(price / 1000)**2)", lambda p: 2 ** ((p / 1000) ** 2)),
        ("I((price > 1500) + (price > 1900))", lambda p: 1 * (p > 1500) + 1 * (p > 1900)),
        ("I(1500 < price <= 2000)", lambda p: np.isin(p, [1600, 2000])),
        ("maximum(price - 1600, 0.5)", lambda p: np.maximum(p - 1600, 0.5)),
    ],
)
def test_an_expression_is_computed(table, expression, expected):
    built = design(expression, table)
    np.testing.assert_allclose(built.X[..., 0], expected(built.array("price")))


@pytest.mark.parametrize(
    ("formula", "coefs", "slopes"),
    [
        ("brand", ["Intercept", *BRANDS], []),
        ("0 + brand + folding", ["brand[Aster]", *BRANDS, "folding[yes]"], []),
        ("price - 1", ["price"], []),
        ("price + commuter + (1 | id)", ["Intercept", "price", "commuter[yes]"], ["Intercept"]),
        ("(price | id)", ["Intercept", "price"], ["Intercept", "price"]),
        ("(0 + price | id)", ["Intercept", "price"], ["price"]),
    ],
)
def test_the_binary_family_has_intercepts(table, formula, coefs, slopes):
    built = design(formula, table, family="binary")
    assert (built.coefs, built.slopes) == (coefs, slopes)
    np.testing.assert_array_equal(built.observed, table.choice)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("brand + price | id", r"left over.*\| id"),
        ("brand price", "left over.*price"),
        ("brand) + price", r"left over.*\) \+ price"),
        ("(brand + price", "Cannot read"),
        ("brand +", "Cannot read"),
        ("1", "no attributes"),
        ("brand + (1 | id)", "random intercept.*cancels"),
        ("(brand | id) + (price | task)", "one grouping column"),
        ("(brand | id) + (brand || id)", "'brand' is in two groups"),
        ("brand + commuter", "'commuter' is constant within every task.*covariates="),
        ("brand * commuter + commuter", "'commuter' is constant within every task"),
        ("brand + colour", "no column 'colour'"),
        ("mo(brand)", "needs the order of its levels"),
        ("mo(price):mo(option)", r"two mo\(\) factors"),
        ("brand + open(price)", r"open\(\) is not available"),
        ("C(brand, Sum)", "levels="),
        ("price**2", r"I\(x\*\*2\)"),
        ("log(price - 1200)", "not finite where price is 1200"),
        ("log(brand)", "values="),
        ("brand + choice", "also a predictor"),
        ("brand + 2", "not a term"),
    ],
)
def test_bad_formulas_are_explained(table, formula, message):
    with pytest.raises(ValueError, match=message):
        design(formula, table)
