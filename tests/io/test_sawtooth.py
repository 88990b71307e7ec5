import numpy as np
import pandas as pd
import pytest

import pymc_conjoint as pc

CHO = """11 1 3 2 1
40
2 1
1 2 1
2 1 1
2 9
2 1
3 0 1
1 0 2
3 8
12 1 3 2 1
55
2 1
2 2 2
3 1 1
0 4
2 1
1 1 2
2 2 1
1 7
"""


@pytest.fixture
def read_cho(tmp_path):
    def saved(text, **options):
        (tmp_path / "a.cho").write_text(text)
        return pc.read_sawtooth(tmp_path / "a.cho", **options)

    return saved


def test_cho(read_cho):
    with pytest.warns(UserWarning, match="Left out 1 of 4 tasks and 0 of 2 respondents"):
        long = read_cho(CHO, attributes={"brand": ["x", "y", "z"], "size": ["S", "L"], "c": None})
    assert long.respondent.tolist() == [11, 11, 11, 11, 12, 12]
    assert long.task.tolist() == [1, 1, 2, 2, 2, 2]
    assert long.choice.tolist() == [0, 1, 0, 0, 1, 0]
    assert long.brand.tolist() == list("xyzxxy")
    assert long["size"].tolist() == ["L", "S", "not shown", "not shown", "S", "L"]
    assert long.extra1.tolist() == [40] * 4 + [55] * 2


def test_cho_with_dual_response_and_no_extra_variables(read_cho):
    long = read_cho("1 0 1 2 2\n2 1\n1\n2\n2 5 1 3\n2 1\n2\n1\n1 5 2 3\n")
    assert long.would_buy.tolist() == ["Yes", "Yes", "No", "No"]


@pytest.mark.parametrize("kept", [*range(1, 10), *range(11, 20)])
def test_a_cho_cut_short_names_its_last_line(read_cho, kept):
    with pytest.raises(ValueError, match=rf"Line {kept} of a\.cho.*cut short"):
        read_cho("\n".join(CHO.splitlines()[:kept]))


@pytest.mark.parametrize("line", range(1, 21))
@pytest.mark.parametrize("damage", ["{} 1", "{}x", "nan {}"])
def test_a_corrupted_cho_names_the_line(read_cho, line, damage):
    lines = CHO.splitlines()
    lines[line - 1] = damage.format(lines[line - 1])
    with pytest.raises(ValueError, match=f"Line {line} of"):
        read_cho("\n".join(lines))


@pytest.mark.parametrize("line", range(20))
def test_a_cho_with_a_line_lost_is_never_read_in_part(read_cho, line):
    with pytest.raises(ValueError, match=r"Line \d+ of"):
        read_cho("\n".join(np.delete(CHO.splitlines(), line)))


@pytest.fixture
def export():
    rows = [(0, 1, 1, 1), (0, 1, 2, 3), (1, 1, 1, 2), (1, 1, 2, 1), (1, 2, 1, 3), (1, 2, 2, 2)]
    rows += [(2, 1, 1, 1), (2, 1, 2, 2), (2, 2, 1, 3), (2, 2, 2, 1)]
    design = pd.DataFrame(
        rows, columns=["Version (0 = Fixed Task)", "Task", "Concept", "Att 1 - My brand"]
    )
    answers = {"X_Random1": [1, 2, None], "X_Fixed1": [2, 1, None], "X_Random2": [3, 1, None]}
    people = {"sys_RespNum": [7, 5, 9], "sys_IPAddress": "here", "age": [30, 40, 50]}
    return design, pd.DataFrame(people | answers | {"sys_CBCVersion_X": [2, 1, None]})


def test_design_with_responses(export):
    with pytest.warns(UserWarning, match="2 of 6 tasks and 1 of 3 respondents"):
        long = pc.read_sawtooth(*export)
    assert long.respondent.tolist() == [7] * 4 + [5] * 4
    assert long["My brand"].tolist() == list("12312132")
    assert long.choice.tolist() == [1, 0, 0, 0, 0, 1, 1, 0]
    assert long.attrs["terms"] == "`My brand`"
    assert "sys_IPAddress" not in long
    assert long.age.tolist() == [30] * 4 + [40] * 4
    fixed = pc.read_sawtooth(export[0], export[1][:2], kind="fixed")
    assert fixed[["task", "My brand", "choice"]].values.tolist() == [
        [3, "1", 0],
        [3, "3", 1],
        [3, "1", 1],
        [3, "3", 0],
    ]


def test_dual_response(export):
    design, responses = (
        export[0],
        export[1][:2].assign(X_Random1_none=[1, 2], X_Random2_none=[2, 1]),
    )
    with pytest.raises(ValueError, match=r"answer '3' \(respondent 7, task 2\)"):
        pc.read_sawtooth(design, responses)
    long = pc.read_sawtooth(design, responses.assign(X_Random2=1))
    assert long.would_buy[::2].tolist() == ["Yes", "No", "No", "Yes"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sys_CBCVersion_X": 3}, "no task with Version.* 3"),
        ({"X_Random1": 4}, "answer '4'"),
        ({"sys_RespNum": 7}, "must name each person once"),
        ({"sys_CBCVersion_Y": 1}, r"exercises \['X', 'Y'\]"),
    ],
)
def test_bad_responses(export, change, message):
    with pytest.raises(ValueError, match=message):
        pc.read_sawtooth(export[0], export[1][:2].assign(**change))


def test_an_attribute_that_is_not_shown_needs_no_coefficient():
    table = pc.simulate_study(60, 6, random_seed=2)
    hidden = {"partial": table.task <= 2, "conditional": table.brand == "Cedar"}
    for rows in hidden.values():
        levels = ["40 km", "70 km", "100 km", "not shown"]
        ours, plain = (
            table.assign(battery=pd.Categorical(table.battery.mask(rows, level), levels))
            for level in ("not shown", "40 km")
        )
        designs = [
            pc.Design("choice ~ (battery + brand | id)", one, task="task") for one in (ours, plain)
        ]
        assert designs[0].coefs == designs[1].coefs
        np.testing.assert_array_equal(designs[0].X, designs[1].X)


@pytest.mark.parametrize("code", ["-2", "2.2"])
def test_a_code_that_is_no_code_names_its_line(read_cho, code):
    with pytest.raises(ValueError, match="Line 5 of"):
        read_cho(CHO.replace("2 1 1", f"{code} 1 1"))


def test_attributes_go_by_name_where_the_design_has_it(export):
    design = export[0].assign(**{"Att 2 - size": 1})
    levels = pd.DataFrame({"size": ["S", None, None], "brand": list("xyz")})
    long = pc.read_sawtooth(design, export[1][:2], attributes=levels)
    assert (long.brand[:2].tolist(), long["size"][0]) == (["x", "y"], "S")


def test_dual_response_on_some_tasks_keeps_every_forced_choice(export, read_cho):
    responses = export[1][:2].assign(X_Random2=1, X_Random2_none=[2, None])
    from_tables = pc.read_sawtooth(export[0], responses)
    assert from_tables.would_buy[::2].isna().tolist() == [True, False, True, True]
    from_cho = read_cho("1 0 1 2 2\n2 1\n1\n2\n2 5 0 0\n2 1\n2\n1\n1 5 2 3\n")
    assert from_cho.would_buy.isna().tolist() == [True, True, False, False]
    assert from_cho.choice.tolist() == [0, 1, 1, 0]


@pytest.mark.parametrize("option", [{"exercise": "X"}, {"respondent": "id"}, {"sheet": 1}])
def test_a_cho_refuses_the_arguments_of_tables(read_cho, option):
    with pytest.raises(ValueError, match=r"does not apply to a \.cho"):
        read_cho(CHO, **option)


def test_keep_picks_a_chos_columns(read_cho):
    assert "seconds" not in read_cho(CHO.replace("0 4", "1 4"), keep=["extra1"])


def test_each_file_takes_the_options_of_its_kind(export, tmp_path):
    design, responses = export[0], export[1][:2]
    with pytest.raises(ValueError, match="separator= applies to reading"):
        pc.read_sawtooth(design, responses, separator=":")
    design.to_parquet(tmp_path / "design.parquet")
    responses.to_csv(tmp_path / "responses.csv", sep=":", index=False)
    long = pc.read_sawtooth(tmp_path / "design.parquet", tmp_path / "responses.csv", separator=":")
    assert long.choice.equals(pc.read_sawtooth(design, responses).choice)


@pytest.mark.parametrize("case", [str.lower, str.upper])
def test_sawtooths_own_names_are_known_in_any_case(export, case):
    design, responses = export[0], export[1][:2]
    long = pc.read_sawtooth(design, responses.rename(columns=case), kind="all", keep=[])
    assert long.equals(pc.read_sawtooth(design, responses, kind="all", keep=[]))


def test_a_damaged_id_in_the_design_is_named(export):
    design = export[0].astype({"Task": str})
    design.loc[2, "Task"] = "#REF!"
    with pytest.raises(ValueError, match="Row 3 of the design has #REF! for 'Task'"):
        pc.read_sawtooth(design, export[1])
