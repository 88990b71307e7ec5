import numpy as np
import pandas as pd
import pyreadstat
import pytest

import pymc_conjoint as pc

ATTRIBUTES = ["brand", "battery", "price"]


def study(seed):
    rng = np.random.default_rng(seed)
    size = (rng.integers(5, 9), rng.integers(2, 12), rng.integers(2, 5))
    return pc.simulate_study(*size, random_seed=seed).drop(columns="folding"), rng


def widened(table, rows, name):
    wide = table.pivot(
        index=rows, columns=[c for c in ("task", "option") if c not in rows], values=ATTRIBUTES
    )
    wide = wide.set_axis([name(*key) for key in wide], axis=1).infer_objects()
    answers = table[table.choice == 1].set_index(["id", "task"]).option
    answers = answers.rename("choice") if "task" in rows else answers.unstack().add_prefix("q")
    return wide.join(answers).reset_index().merge(table[["id", "commuter"]].drop_duplicates())


def shuffled(table, rng):
    return table.iloc[rng.permutation(len(table)), rng.permutation(table.shape[1])]


def assert_same(long, table):
    long = long.rename(columns={"alternative": "option"}).sort_values(["id", "task", "option"])
    pd.testing.assert_frame_equal(
        long[table.columns].reset_index(drop=True), table, check_dtype=False
    )
    assert long.shape == table.shape


@pytest.mark.parametrize("seed", range(10))
def test_one_row_a_task_round_trips_in_any_order(seed):
    table, rng = study(seed)
    form = ["{0}{1}", "{0}_{1}", "{0}.{1}", "{1}_{0}", "{0} {1}"][seed % 5]
    wide = shuffled(widened(table, ["id", "task"], form.format), rng)
    assert_same(pc.from_wide(wide, ATTRIBUTES, respondent="id"), table)


@pytest.mark.parametrize("seed", range(10))
def test_one_row_a_respondent_round_trips_in_any_order(seed):
    table, rng = study(seed)
    wide = shuffled(widened(table, ["id"], "t{1}_{0}_{2}".format), rng)
    templates = {name: f"t{{task}}_{name}_{{alt}}" for name in ATTRIBUTES}
    assert_same(pc.from_wide(wide, templates, choice="q{task}", respondent="id"), table)


@pytest.mark.parametrize("seed", range(10))
def test_a_design_and_its_answers_round_trip_in_any_order(seed):
    table, rng = study(seed)
    design = shuffled(
        table[["id", "task", "option", *ATTRIBUTES]].rename(columns={"id": "version"}), rng
    )
    answers = widened(table, ["id"], "{0}{1}_{2}".format).filter(regex="^(id|commuter|q)")
    answers = shuffled(answers.assign(v=answers.id.astype(str)), rng)
    keys = {"alternative": "option", "respondent": "id"}
    long = pc.join_design(
        design, answers, on={"version": "v", "task": "{task}"}, choice="q{task}", **keys
    )
    assert_same(long.drop(columns="version"), table)
    by_task = table[table.choice == 1].assign(choice=table.option, version=table.id)
    by_task = shuffled(by_task[["id", "task", "version", "commuter", "choice"]], rng)
    assert_same(
        pc.join_design(design, by_task, on=["version", "task"], **keys).drop(columns="version"),
        table,
    )


@pytest.fixture
def trips():
    return pd.DataFrame(
        {"cost.bus": [1, 2, 3], "cost.car": [4, 5, 6], "wait.bus": [7, 8, 9], "car_av": [1, 0, 1]}
        | {"choice": ["car", "bus", "car"], "income": [10, 20, 30]}
    )


def test_named_alternatives_availability_and_absent_columns(trips):
    with pytest.raises(ValueError, match=r"'wait' has columns for \['bus'\]"):
        pc.from_wide(trips, ["cost", "wait"])
    long = pc.from_wide(trips, ["cost", "wait"], alternatives=["bus", "car"], available="av")
    assert long.alternative.tolist() == ["bus", "car"] * 3
    assert long.choice.tolist() == [0, 1, 1, 0, 0, 1]
    assert long.available.tolist() == [1, 1, 1, 0, 1, 1]
    np.testing.assert_array_equal(long.wait, [7, np.nan, 8, np.nan, 9, np.nan])
    assert long.income.tolist() == [10, 10, 20, 20, 30, 30]


def test_numbers_for_named_alternatives_need_their_order(trips):
    trips["choice"] = [1, 2, 1]
    with pytest.raises(ValueError, match="list them in that order"):
        pc.from_wide(trips, "cost")
    for alternatives in (["car", "bus"], {2: "bus", 1: "car"}):
        long = pc.from_wide(trips, "cost", alternatives=alternatives)
        assert long.cost[long.choice == 1].tolist() == [4, 2, 6]
    with pytest.raises(ValueError, match=r"answer '0' \(task 1\)"):
        pc.from_wide(trips.assign(choice=[0, 1, 0]), "cost", alternatives=["bus", "car"])


def test_none_is_kept_and_a_blank_answer_is_reported(trips):
    trips["choice"] = ["car", "neither", None]
    with pytest.raises(ValueError, match=r"'neither'.*none="):
        pc.from_wide(trips, "cost")
    with pytest.warns(UserWarning, match="Left out 1 of 3 tasks: 1 for no answer"):
        long = pc.from_wide(trips, "cost", none="neither")
    assert long.choice.tolist() == [0, 1, 0, 0]
    assert long.attrs["left_out"]["reasons"] == {"no answer": 1}


def test_a_stem_leaves_a_longer_one_its_columns():
    wide = pd.DataFrame(
        [[1, 2, 3, 4, "a"]], columns=["p_a", "p_b", "p_ship_a", "p_ship_b", "choice"]
    )
    assert pc.from_wide(wide, ["p", "p_ship"])[["p", "p_ship"]].values.tolist() == [[1, 3], [2, 4]]


def test_a_join_refuses_what_the_design_lacks_or_repeats():
    design = pd.DataFrame({"set": [1, 1, 2, 2], "option": [1, 2, 1, 2], "price": [1, 2, 3, 4]})
    answers = pd.DataFrame({"set": [1, 3], "choice": [1, 2]})
    with pytest.raises(ValueError, match="no task with set 3"):
        pc.join_design(design, answers, on="set", alternative="option")
    with pytest.raises(ValueError, match=r"Row 2 of the design .* repeated"):
        pc.join_design(design.assign(option=1), answers, on="set", alternative="option")


def test_a_join_takes_no_blank_column_for_an_attribute():
    design = pd.DataFrame({"set": [1, 1, 2, 2], "option": [1, 2, 1, 2], "price": [1, 2, 3, 4]})
    design = design.assign(note=["a", "a", None, None], fee=[5, np.nan, 5, np.nan])
    answers = pd.DataFrame({"set": [1, 2], "choice": [1, 2]})
    long = pc.join_design(design, answers, on="set", alternative="option")
    assert long.attrs["terms"] == "price + fee"


@pytest.mark.parametrize("name", ["block", "choice", "alternative"])
def test_a_join_overwrites_no_column_with_an_extra_question(name):
    design = pd.DataFrame({"set": 1, "block": 7, "option": [1, 2], "price": [1, 2]})
    answers = pd.DataFrame({"set": [1], "choice": 1, "sure": 0})
    with pytest.raises(ValueError, match=f"needs the name '{name}'"):
        pc.join_design(design, answers, on="set", alternative="option", extra={name: "sure"})


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ("p1 p2 p3 choice", {"none": 1}, "has a row of its own"),
        ("p1 p2 P3 choice", {}, "'P3' is spelled unlike"),
        ("p1 p2 av1 av_2 choice", {"available": "av"}, "'av_2' is spelled unlike"),
        ("p1 p2 q1 q2", {"choice": "q{task}"}, "need templates with"),
    ],
)
def test_what_would_build_the_wrong_tasks_is_refused(columns, options, message):
    with pytest.raises(ValueError, match=message):
        pc.from_wide(pd.DataFrame(1, index=[0], columns=columns.split()), "p", **options)


def test_value_labels_decide_and_never_contradict_their_codes(tmp_path):
    wide, path = (
        pd.DataFrame({"p_bus": 1, "p_car": 2, "choice": [1, 2, 3]}),
        str(tmp_path / "a.sav"),
    )
    pyreadstat.write_sav(
        wide, path, variable_value_labels={"choice": {1: "car", 2: "bus", 3: "No"}}
    )
    for none in (3, "No"):
        long = pc.from_wide(path, "p", alternatives=["bus", "car"], none=none)
        assert long.choice.tolist() == [0, 1, 1, 0, 0, 0]
    pyreadstat.write_sav(
        wide, path, variable_value_labels={"choice": {1: "Car", 2: "Bus", 3: "No"}}
    )
    with pytest.raises(ValueError, match="that code picks another"):
        pc.from_wide(path, "p", alternatives=["bus", "car"], none="No")
    long = pc.from_wide(path, "p", alternatives=["car", "bus"], none="No")
    assert long.p[long.choice == 1].tolist() == [2, 1]


@pytest.mark.parametrize(
    ("columns", "prices"),
    [
        (["price_1", "price_2"], [5, 6, 5, 6]),
        (["price1_1", "price1_2", "price2_1", "price2_2"], [5, 6, 7, 8]),
        (["price_1_1", "price_1_2", "price_2_1", "price_2_2"], [5, 6, 7, 8]),
    ],
)
def test_answers_by_task_and_alternative_need_no_template_for_a_stem(columns, prices):
    answers = {"q1_1": [1], "q1_2": 0, "q2_1": 0, "q2_2": 1}
    wide = pd.DataFrame(answers | {name: 5 + place for place, name in enumerate(columns)})
    long = pc.from_wide(wide, ["price"], choice="q{task}_{alt}")
    assert long.choice.tolist() == [1, 0, 0, 1]
    assert long.price.tolist() == prices


@pytest.mark.parametrize("choice", [None, "cost.{alt}"])
def test_none_is_refused_where_no_answer_names_an_option(trips, choice):
    with pytest.raises(ValueError, match="none= is one of the answers"):
        pc.from_wide(trips, "wait", choice=choice, none="neither")


def test_codes_of_answers_are_refused_where_no_answer_names_an_option(trips):
    with pytest.raises(ValueError, match="keys of alternatives="):
        pc.from_wide(trips, "wait", choice=None, alternatives={1: "bus", 2: "car"})
