import pickle

import numpy as np
import pandas as pd
import pytest

import pymc_conjoint as pc
from pymc_conjoint.design.graph import IN_NUMPY
from tests.samples import POOLED, RANDOM, with_none


def design(table, formula=RANDOM, **kwargs):
    return pc.Design(formula, table, **{"task": "task", "alternative": "option"} | kwargs)


def assert_same(first, second):
    assert first.coefs == second.coefs
    for name in ("X", "Z", "available", "observed", "respondent_index"):
        np.testing.assert_array_equal(getattr(first, name), getattr(second, name))


def test_arrays_match_the_table(table):
    built = design(table, covariates="commuter")
    x = np.column_stack(
        [
            *(table.brand == level for level in ("Birch", "Cedar")),
            *(table.battery == level for level in ("70 km", "100 km")),
            table.folding == "yes",
            table.price,
        ]
    )
    np.testing.assert_array_equal(built.X, x.reshape(80, 3, 6))
    np.testing.assert_array_equal(built.observed, table.option[table.choice == 1] - 1)
    np.testing.assert_array_equal(built.respondent_index, np.repeat(range(20), 4))
    z = (table.groupby("id").commuter.first() == "yes").to_numpy()
    np.testing.assert_allclose(built.Z[:, 0], z - z.mean())
    assert built.coords["alternative"] == [1, 2, 3]
    assert_same(built, pickle.loads(pickle.dumps(built)))


@pytest.mark.parametrize(
    "change",
    [
        lambda t: t.sample(frac=1, random_state=0),
        lambda t: t.set_axis([0] * len(t)),
        lambda t: t.assign(id="person " + t.id.astype(str)),
        lambda t: t.assign(id=t.id * 37.0, task=t.task + 100 * t.id),
        lambda t: t.assign(choice=t.choice == 1),
        lambda t: t.assign(choice=t.choice.map({1: "Yes", 0: "no"})),
        lambda t: t.astype({"choice": "category", "brand": "category", "id": "category"}),
        lambda t: t.convert_dtypes(),
        lambda t: t.astype(object),
        lambda t: t.assign(notes=np.nan, tags=["a", *[[1]] * (len(t) - 1)]),
    ],
)
def test_the_form_of_the_table_never_matters_and_is_never_changed(table, change):
    changed = change(table)
    before = changed.copy(deep=True)
    assert_same(design(changed, covariates="commuter"), design(table, covariates="commuter"))
    pd.testing.assert_frame_equal(changed, before)


def test_later_changes_to_the_table_do_not_reach_the_design(table):
    built = design(table)
    table.loc[0, "price"] = -1
    assert built.array("price").min() == 1200


def test_task_as_a_count_of_rows(table):
    assert_same(design(table.drop(columns="task"), task=3), design(table))


@pytest.mark.parametrize("seed", range(5))
def test_an_unavailable_option_is_the_same_as_an_absent_row(table, seed):
    rng = np.random.default_rng(seed)
    hide = (table.choice == 0) & (table.option == np.repeat(rng.integers(1, 5, 80), 3))
    table = table[(table.task < 3) | (table.id % 3 > 0)]
    hide = hide[table.index]
    marked = table.assign(shown=~hide, price=table.price.mask(hide), brand=table.brand.mask(hide))
    built = design(marked, available="shown")
    assert_same(built, design(table[~hide]))
    assert built.available.sum() == (~hide).sum()
    assert not built.X[~built.available].any()
    np.testing.assert_array_equal(built.array("price"), built.X[..., -1])


def test_a_large_catalogue_of_alternatives_is_not_padded_out(table):
    assert design(table.assign(option=np.arange(len(table)))).X.shape[1] == 3


@pytest.mark.parametrize(
    ("column", "kwargs", "expected"),
    [
        (["b", "a", "c"], {}, ["b", "c"]),
        (["10", "5", "-1.5"], {}, ["5", "10"]),
        (["$1,200", "$900", "$80.50"], {}, ["$900", "$1,200"]),
        (pd.Categorical(["b", "a", "c"], ["c", "x", "b", "a"]), {}, ["b", "a"]),
        (["b", "a", "c"], {"levels": {"x": ["c", "b", "a"]}}, ["b", "a"]),
        ([1, 2, 3], {"levels": {"x": {3: "low", 1: "mid", 2: "top"}}}, ["mid", "top"]),
        ([1.0, 2.0, 3.0], {"levels": {"x": ["3", "2", "1"]}}, ["2", "1"]),
        (["None", "NA", "c"], {}, ["NA", "None"]),
    ],
)
def test_level_order(table, column, kwargs, expected):
    table["x"] = pd.Series(column).take(table.option - 1).array
    assert design(table, "choice ~ (x | id)", **kwargs).coefs == [f"x[{v}]" for v in expected]


def test_a_listed_level_that_never_occurs_is_reported(table):
    with pytest.warns(UserWarning, match="Dahlia"):
        built = design(table, levels={"brand": ["Dahlia", "Cedar", "Birch", "Aster"]})
    assert built.coefs[:2] == ["brand[Birch]", "brand[Aster]"]


def test_effects_coding(table):
    built = design(table, coding="effects")
    codes = {"Aster": [-1, -1], "Birch": [1, 0], "Cedar": [0, 1]}
    np.testing.assert_array_equal(built.X[..., :2].reshape(-1, 2), [codes[b] for b in table.brand])


def test_values_give_the_number_behind_each_level(table):
    text = table.assign(price="$" + table.price.astype(str))
    values = {"price": {f"${p}": p for p in (1200, 1600, 2000, 2400)}}
    assert design(text, "choice ~ (price | id)", values=values).coefs[0] == "price[$1600]"
    for data, formula, given in [
        (text, "I(price)", values),
        (table.assign(price=table.price // 400), "price", {"price": [1200, 1600, 2000, 2400]}),
    ]:
        built = design(data, f"choice ~ ({formula} | id)", values=given)
        np.testing.assert_array_equal(built.X.ravel(), table.price)


def test_grouped_dummies_can_be_named_singly_or_together(table):
    wide = pd.concat([table.drop(columns="brand"), pd.get_dummies(table.brand, dtype=int)], axis=1)
    attributes = {"brand": ["Aster", "Birch", "Cedar"]}
    assert_same(design(wide, attributes=attributes), design(table))
    singly = design(wide, "choice ~ (Birch + Cedar | id)", attributes=attributes)
    assert singly.coefs == ["Birch", "Cedar"]
    np.testing.assert_array_equal(singly.X, design(table).X[..., :2])


def test_covariates_from_a_second_table(table):
    people = table.groupby("id", as_index=False).commuter.first().iloc[::-1]
    for second in (people, people.set_index("id"), people.astype({"id": str})):
        joined = design(
            table.drop(columns="commuter"), respondent_data=second, covariates="commuter"
        )
        assert_same(joined, design(table, covariates="commuter"))


def test_none_gets_a_random_constant_that_covariates_shift(table):
    built = design(with_none(table), none={"option": 4}, covariates="commuter")
    assert built.slopes[-1] == "none"
    assert built.structure.shifts.all()
    np.testing.assert_array_equal(built.X[:, 3], np.tile([0, 0, 0, 0, 0, 0, 1], (80, 1)))
    crossed = "choice ~ (brand + price) * commuter + (brand + price | id)"
    assert design(with_none(table), crossed, none={"option": 4}).structure.shifts.all()


def test_none_is_shifted_by_a_covariate_of_every_term_and_no_other(table):
    def build(formula, **kwargs):
        return design(
            with_none(table), f"choice ~ {formula}", none={"option": 4}, respondent="id", **kwargs
        )

    shifts = build("brand + price * commuter + (price | id)").structure.shifts
    assert shifts.tolist() == [[False, False, True, False]]
    assert set(build("price * commuter").coefs) == set(build("price", covariates="commuter").coefs)


def test_float32_numbers_keep_their_decimals(table):
    built = design(table.assign(price=(table.price / 1000 + 0.09).astype("float32")))
    assert built.X[..., -1].min() == 1.29


def test_implied_none_is_the_same_as_a_row_for_it(table):
    data = with_none(table)
    assert_same(design(data[data.option < 4], none="implied"), design(data, none={"option": 4}))


def test_none_gets_no_constant_where_none_is_identified(table):
    data = with_none(pd.concat([table, pd.get_dummies(table.brand, dtype=int)], axis=1))
    built = design(data, "choice ~ (Aster + Birch + Cedar | id)", none={"option": 4})
    assert built.coefs == ["Aster", "Birch", "Cedar"]


def test_the_formula_can_name_the_none_constant(table):
    data = with_none(table).assign(skip=lambda t: t.option // 4)
    for name in ("none", "skip"):
        built = design(data, f"choice ~ {name} + (price | id)", none={"option": 4})
        assert (built.coefs, built.slopes) == ([name, "price"], ["price"])
        np.testing.assert_array_equal(built.X[..., 0], np.tile([0, 0, 0, 1], (80, 1)))


def test_a_column_of_flags_may_be_blank_for_the_none_option(table):
    data = with_none(table)
    data["first"] = (data.option == 1).astype("boolean").mask(data.option == 4)
    lined_up = design(data, none={"option": 4}).array("first")
    np.testing.assert_array_equal(lined_up, np.tile([1, 0, 0, 0], (80, 1)))


def test_one_profile_against_none(table):
    built = design(table[table.option == 1], none="implied", covariates="commuter")
    assert built.X.shape == (80, 2, 7)


def test_the_scale_of_weights_never_matters(table):
    first, second = (design(table.assign(w=k * table.id), weights="w") for k in (1, 1000))
    np.testing.assert_allclose(first.weights, np.arange(1, 21) / 10.5)
    np.testing.assert_allclose(first.weights, second.weights)


@pytest.mark.parametrize(("missing", "tasks"), [("drop_tasks", 78), ("drop_respondents", 72)])
def test_dropping_reports_what_went(table, missing, tasks):
    table.loc[0, "brand"] = None
    table.loc[(table.id == 5) & (table.task == 2), "choice"] = 0
    with pytest.warns(UserWarning, match=f"Dropped {80 - tasks} of 80 tasks"):
        built = design(table, missing=missing)
    assert len(built.observed) == tasks
    reasons = built.dropped.set_index(["respondent", "task"]).reason
    assert reasons[1, 1] == "a missing value in column 'brand'"
    assert reasons[5, 2] == "no choice"
    assert_same(built, design(table.merge(built.tasks.rename(columns={"respondent": "id"}))))


def at(table, **values):
    """Change every row of task 2 of respondent 7."""
    rows = (table.id == 7) & (table.task == 2)
    return table.assign(**{name: table[name].mask(rows, value) for name, value in values.items()})


WHERE = "task 2 of respondent 7"


@pytest.mark.parametrize(
    ("change", "kwargs", "message"),
    [
        (lambda t: at(t, choice=0), {}, f"no choice in {WHERE}.*none='implied'"),
        (lambda t: at(t, choice=1), {}, f"3 options are chosen in {WHERE}"),
        (lambda t: at(t, choice=1), {"missing": "drop_tasks"}, "3 options are chosen"),
        (lambda t: at(t, choice=2), {}, "'choice' holds 2"),
        (lambda t: at(t, choice=np.nan), {}, f"missing value in column 'choice' in {WHERE}"),
        (lambda t: at(t.assign(ok=1), ok=0), {"available": "ok"}, f"{WHERE} is marked unavailable"),
        (lambda t: at(t, option=1), {}, f"Alternative 1 .* repeated in {WHERE}"),
        (lambda t: at(t, brand=None), {}, f"'brand' in {WHERE}.*'None'.*keep_default_na"),
        (lambda t: at(t, brand=" "), {}, f"missing value in column 'brand' in {WHERE}"),
        (lambda t: at(t, price=np.inf), {}, "'price' .* is infinite"),
        (lambda t: at(t, id=np.nan), {}, "'id' is missing in row 75"),
        (lambda t: t[(t.choice == 1) | (t.index // 3 != 25)], {}, f"fewer than two .* {WHERE}"),
        (lambda t: t.drop(75), {"task": 3}, "respondent 7 do not divide"),
        (lambda t: at(t, commuter="?"), {"covariates": "commuter"}, "varies within respondent 7"),
        (lambda t: t.assign(z=1), {"covariates": "z"}, "'z' is the same for every respondent"),
        (lambda t: t.assign(z=-t.id), {"covariates": ["id", "z"]}, "'z' is collinear with"),
        (lambda t: t.assign(w=t.id - 2), {"weights": "w"}, "respondent 1 a weight of -1"),
        (lambda t: t.assign(w=t.task), {"weights": "w"}, "weight 'w' varies within respondent 1"),
        (lambda t: t.assign(price=t.brand.eq("Birch") * 3), {}, r"'price' is collinear.*Birch"),
        (lambda t: t.assign(price=t.task), {}, "'price' is constant within every task"),
        (lambda t: at(t, brand="Dahlia"), {}, r"'brand\[Dahlia\]' is constant within"),
        (lambda t: t, {"levels": {"brand": ["Aster", "Birch"]}}, r"holds \['Cedar'\]"),
        (lambda t: t, {"levels": {"colour": ["red"]}}, "no column 'colour'"),
        (lambda t: t, {"values": {"brand": {"Aster": 1}}}, "no number for.*Birch"),
        (lambda t: t, {"none": {"option": 9}}, "No row matches"),
        (lambda t: t, {"none": {"task": 1}}, "matches several rows"),
        (lambda t: t, {"task": None}, "Pass task="),
        (lambda t: t, {"respondent": "task"}, "disagrees"),
        (lambda t: t, {"coding": "sum"}, "coding="),
        (lambda t: t, {"family": "probit"}, "Unknown family"),
        (lambda t: t, {"formula": POOLED}, "name the person's column with respondent="),
        (
            lambda t: t,
            {"respondent_data": pd.DataFrame({"id": [1, 1]})},
            "Respondent 1 has several",
        ),
        (lambda t: t, {"respondent_data": pd.DataFrame({"id": [1]})}, "no row for 19 respondents"),
        (lambda t: t, {"none": {"option": [4]}}, "one value for 'option'"),
        (lambda t: t, {"family": "binary", "none": "implied"}, "none= belongs"),
        (lambda t: t, {"link": "probit"}, "has no link 'probit'"),
        (lambda t: t.iloc[:0], {}, "no rows"),
        (with_none, {}, "missing value in column 'brand'.*none="),
    ],
)
def test_bad_input_is_named(table, change, kwargs, message):
    with pytest.raises(ValueError, match=message):
        design(change(table), **kwargs)


def test_an_array_of_ratings_has_the_shape_of_their_utility(table):
    data = table.assign(rating=1 + table.index % 5)
    design = pc.Design("rating ~ price", data, respondent="id", family="ordinal")
    utility = design.utility(np.array([2.0]))
    np.testing.assert_array_equal(utility.eval(mode=IN_NUMPY), 2 * design.array("price"))
