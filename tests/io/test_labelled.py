import numpy as np
import pandas as pd
import pyreadstat
import pytest

import pymc_conjoint as pc

AGES = np.arange(20.0, 43)


def saved(tmp_path, values, labels, **options):
    path = str(tmp_path / "a.sav")
    table = pd.DataFrame({"x": values})
    pyreadstat.write_sav(table, path, variable_value_labels={"x": labels}, **options)
    return path


@pytest.mark.parametrize("values", [AGES, AGES[:4]])
@pytest.mark.parametrize("missing", [[999], [{"lo": 990, "hi": 999}]])
def test_a_label_on_a_declared_missing_code_leaves_numbers(tmp_path, values, missing):
    path = saved(tmp_path, [*values, 999], {999: "Refused"}, missing_ranges={"x": missing})
    np.testing.assert_array_equal(pc.read_table(path).x.to_numpy(), [*values, np.nan])


@pytest.mark.parametrize(("code", "label"), [(999, "Refused"), (-1, "Don't know"), (999, "k. A.")])
def test_an_undeclared_missing_code_is_blanked_and_counted(tmp_path, code, label):
    with pytest.warns(UserWarning, match="Read 1 cells as missing"):
        table = pc.read_table(saved(tmp_path, [*AGES, code], {code: label}))
    np.testing.assert_array_equal(table.x.to_numpy(), [*AGES, np.nan])
    assert table.attrs["missing_codes"] == {"x": 1}
    assert pc.read_table(saved(tmp_path, AGES, {code: label})).x.dtype == int


def test_a_top_code_is_a_number(tmp_path):
    table = pc.read_table(saved(tmp_path, [*AGES, 43], {43: "43 or older"}))
    assert table.x.sum() == AGES.sum() + 43


def test_statas_lettered_missing_codes_leave_numbers(tmp_path):
    path = str(tmp_path / "a.dta")
    options = {
        "variable_value_labels": {"x": {"a": "Refused"}},
        "missing_user_values": {"x": ["a"]},
    }
    pyreadstat.write_dta(pd.DataFrame({"x": [20, 31, "a"]}), path, **options)
    np.testing.assert_array_equal(pc.read_table(path).x.to_numpy(), [20, 31, np.nan])


@pytest.mark.parametrize("na_values", [8, "Don't know"])
def test_a_labelled_rating_that_is_no_answer_is_refused_until_blanked(tmp_path, na_values):
    labels = {1: "Bad", 2: "Fair", 3: "Good", 8: "Don't know"}
    path = saved(tmp_path, [1, 2, 3, 3, 8, 2], labels)
    eco = [0, 0, 1, 1, 1, 0]
    with pytest.raises(ValueError, match=r"Don't know.* marks a missing answer"):
        pc.Design("x ~ eco", pc.read_table(path).assign(eco=eco), family="normal")
    table = pc.read_table(path, na_values=na_values).assign(eco=eco)
    with pytest.warns(UserWarning, match="Dropped 1 of 6"):
        design = pc.Design("x ~ eco", table, family="normal", missing="drop_tasks")
    assert design.observed.tolist() == [1, 2, 3, 3, 2]
