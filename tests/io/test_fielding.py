import numpy as np
import pandas as pd
import pyreadstat
import pytest

import pymc_conjoint as pc

STATUS = {
    "IP Address": 0,
    "Survey Preview": 1,
    "Survey Test": 2,
    "Imported": 4,
    "Spam": 8,
    "Preview Spam": 9,
    "Offline": 16,
    "Offline Survey Preview": 17,
}
REAL = ["R_0", "R_3", "R_6"]
LEFT_OUT = {
    "respondents": 5,
    "tasks": 5,
    "reasons": {"previews": 3, "test responses": 1, "spam": 1},
}


@pytest.fixture
def export():
    people = {"ResponseId": [f"R_{row}" for row in range(8)], "Status": list(STATUS)}
    fields = {"F-1-1": "Job", "F-1-1-1": "Vet", "F-1-2-1": "Cook"}
    return pd.DataFrame(people | fields | {"Q1": 1, "a": 3, "b": 5, "age": 40})


def read(export, **options):
    with pytest.warns(UserWarning, match="Left out 5 of 8 tasks and 5 of 8 respondents"):
        return pc.read_qualtrics(export, ["Q1"], **options)


@pytest.mark.parametrize(
    "form",
    [
        lambda t: t,
        lambda t: t.assign(Status=t.Status.map(STATUS)),
        lambda t: t.assign(Status=t.Status.map(STATUS).astype(str)),
        lambda t: t.replace({"Status": STATUS}).rename(
            columns={"Status": "V7", "ResponseId": "V1"}
        ),
    ],
)
def test_previews_tests_and_spam_are_left_out_and_counted(export, form):
    long = read(form(export))
    assert long.respondent.unique().tolist() == REAL
    assert long.attrs["left_out"] == LEFT_OUT


def test_a_labelled_status_goes_by_its_codes(export, tmp_path):
    coded = export.assign(Status=export.Status.map(STATUS))
    coded.columns = coded.columns.str.replace("-", "_")
    labels = {"Status": {code: f"Typ {code}" for code in STATUS.values()}}
    pyreadstat.write_sav(coded, str(tmp_path / "a.sav"), variable_value_labels=labels)
    assert read(tmp_path / "a.sav").respondent.unique().tolist() == REAL


def test_what_a_preview_holds_cannot_spoil_the_rest(export):
    export = export.assign(panel=["a", None, None, "b", "b", None, "c", None])
    export.loc[1, ["Q1", "F-1-1-1"]] = [7, "draft"]
    long = read(export, respondent="panel")
    assert list(long.Job.cat.categories) == ["Cook", "Vet"]
    assert read(export.drop(columns="ResponseId")).respondent.unique().tolist() == [1, 4, 7]


def test_the_channel_marks_previews_too(export):
    export = export.drop(columns="Status").assign(DistributionChannel=["preview", "anonymous"] * 4)
    with pytest.warns(UserWarning, match="4 for previews"):
        assert pc.read_qualtrics(export, ["Q1"]).respondent.nunique() == 4
    with pytest.raises(ValueError, match="no real responses"):
        pc.read_qualtrics(export[:1], ["Q1"])


def test_the_general_readers_know_an_export_by_its_response_ids(export):
    wide = export.assign(price1=1, price2=2, block=1).rename(columns={"Q1": "choice"})
    design = pd.DataFrame({"block": 1, "option": [1, 2], "price": [1, 2]})
    readers = [
        lambda t: pc.from_wide(t, "price"),
        lambda t: pc.join_design(design, t, on="block", alternative="option"),
    ]
    for reader in readers:
        with pytest.warns(UserWarning, match="Left out 5 of 8 tasks"):
            assert reader(wide).ResponseId.unique().tolist() == REAL
        assert len(reader(wide.drop(columns="ResponseId"))) == 16


@pytest.mark.parametrize("kind", [int, str, "category"])
def test_seen_but_unanswered_is_missing(export, kind):
    columns = {"Q1": [1, -99, -99], "a": [-99, 2, -99], "b": [4, 3, -99], "age": [-99, 30, 31]}
    export = export[:3].drop(columns="Status").assign(**pd.DataFrame(columns).astype(kind))
    with pytest.warns(UserWarning, match="1 for no answer|Read 6 cells as missing") as caught:
        long = pc.read_qualtrics(export, ["Q1"], rating=[["a", "b"]])
    assert len(caught) == 2
    np.testing.assert_array_equal(long.rating.astype(float), [np.nan, 4, 2, 3])
    np.testing.assert_array_equal(long.choice, [1, 0, np.nan, np.nan])
    assert long.age.isna().tolist() == [True, True, False, False]
    assert long.attrs["missing_codes"] == {"Q1": 2, "a": 2, "b": 1, "age": 1}


def test_minus_99_stays_where_it_has_a_meaning(export):
    export = export[:2].drop(columns="Status").assign(Q1=[1, -99], a=[-99, -60])
    long = pc.read_qualtrics(export, ["Q1"], rating=[["a", "b"]], none=-99)
    assert long.rating.tolist() == [-99, 5, -60, 5]
    assert long.choice.tolist() == [1, 0, 0, 0]


def test_an_export_that_r_respelled_is_known_too(export):
    respelled = export.rename(columns={"ResponseId": "response_id", "Status": "status"})
    assert read(respelled).response_id.unique().tolist() == REAL


def test_a_question_named_status_marks_nobody(export):
    long = pc.read_qualtrics(export.assign(Status=range(1, 9)), ["Q1"])
    assert long.respondent.nunique() == 8
