import json

import numpy as np
import pandas as pd
import pytest

import pymc_conjoint as pc


@pytest.fixture
def export():
    fields = [f"F-{t}-{part}" for t in (1, 2) for part in ("1", "2", "1-1", "1-2", "2-1", "2-2")]
    rows = [
        ["Age", "Job ", "40", "None", "50", "Vet", "Job ", "Age", "Vet", "50", "Cook", "40"],
        ["Job ", "Age", "Cook", "50", "Vet", "40", "Job ", "Age", "None", "40", "Vet", "50"],
        [""] * 12,
    ]
    answers = {"Q1": [1, 2, 1], "Q2": [2, "", 1], "Q3": [2, 2, ""], "Age": [21, 22, 23]}
    people = {"ResponseId": ["R_a", "R_b", "R_c"], "IPAddress": "here"}
    return pd.DataFrame(rows, columns=fields).assign(**people, **answers)


@pytest.mark.parametrize("headers", [1, 2, 3])
@pytest.mark.parametrize("words", [{}, {1: "Candidate A", 2: "Candidate B"}])
def test_attributes_are_found_in_any_row(export, tmp_path, headers, words):
    export = export.replace(dict.fromkeys(("Q1", "Q2", "Q3"), words))
    texts = [name if name[0] == "F" else f"About\n{name}, then?" for name in export]
    extra = [texts, [json.dumps({"ImportId": name}) for name in export]][: headers - 1]
    pd.concat([pd.DataFrame(extra, columns=export.columns), export]).to_csv(
        tmp_path / "a.csv", index=False
    )
    with pytest.warns(
        UserWarning, match="1 of 3 respondents: 1 for no answer, 2 for missing profiles"
    ):
        long = pc.read_qualtrics(tmp_path / "a.csv", ["Q1", "Q2"], repeated={"Q3": "swapped"})
    assert long.respondent.tolist() == ["R_a"] * 4 + ["R_b"] * 2
    assert long.Job.tolist() == ["None", "Vet", "Vet", "Cook", "Cook", "Vet"]
    assert long.Age.tolist() == ["40", "50", "50", "40", "50", "40"]
    assert long.Age_row.tolist() == [1, 1, 2, 2, 2, 2]
    assert long.choice.tolist() == [1, 0, 0, 1, 0, 1]
    assert long.agrees.tolist() == [1] * 4 + [0] * 2
    assert long.Age_respondent.tolist() == [21] * 4 + [22] * 2
    assert "IPAddress" not in long


def test_ratings_and_none(export):
    export = export[:2].assign(a=[1, 2], b=[3, 4], c=[5, 6], d=[7, None], Q2=[3, None])
    long = pc.read_qualtrics(export, ["Q1", "Q2"], rating=[["a", "b"], ["c", "d"]], none=3)
    np.testing.assert_array_equal(long.rating, [1, 3, 5, 7, 2, 4, 6, np.nan])
    np.testing.assert_array_equal(long.choice, [1, 0, 0, 0, 0, 1, np.nan, np.nan])


def test_answers_that_do_not_say_their_place_must_be_listed(export):
    export = export[:2].assign(Q1=["Left", "Right"], Q2="Right")
    with pytest.raises(ValueError, match=r"'Left', 'Right'.*alternatives="):
        pc.read_qualtrics(export, ["Q1", "Q2"])
    long = pc.read_qualtrics(export, ["Q1", "Q2"], alternatives=["Left", "Right"])
    assert long.choice.tolist() == [1, 0, 0, 1, 0, 1, 0, 1]
    with pytest.raises(ValueError, match="has 2 tasks, but choice= has 1"):
        pc.read_qualtrics(export, ["Q1"])


def test_neither_is_not_taken_for_a_profile(export):
    export = export[:2].assign(Q1=["Candidate A", "Candidate B"], Q2="Neither A nor B")
    with pytest.raises(ValueError, match="Neither A nor B"):
        pc.read_qualtrics(export, ["Q1", "Q2"])
    long = pc.read_qualtrics(export, ["Q1", "Q2"], none="Neither A nor B")
    assert long.choice.tolist() == [1, 0, 0, 0, 0, 1, 0, 0]


@pytest.mark.parametrize(
    ("names", "message"),
    [({"Age": "choice"}, "needs the name 'choice'"), ({"Job ": "age"}, "differ only")],
)
def test_attributes_whose_names_clash_are_refused(export, names, message):
    with pytest.raises(ValueError, match=message):
        pc.read_qualtrics(export[:2].assign(Q2=1).replace(names), ["Q1", "Q2"])


@pytest.mark.parametrize("option", [{"none": 3}, {"alternatives": [1, 2]}])
def test_arguments_about_choices_need_choices(export, option):
    with pytest.raises(ValueError, match="needs choice="):
        pc.read_qualtrics(export, rating=[["Q1", "Q2"], ["Q3", "Age"]], **option)


def test_a_decimal_mark_needs_text_to_act_on(export):
    with pytest.raises(ValueError, match="decimal= applies"):
        pc.read_qualtrics(export, ["Q1", "Q2"], decimal=",")
