import numpy as np
import pandas as pd
import pytest

import pymc_conjoint as pc

FORMULA = "chosen ~ job + school + sex"


def profiles(people, seed, constrained=False):
    rng = np.random.default_rng(seed)
    size = 10 * people
    job = rng.integers(0, 10, size)
    school = rng.integers(4 * constrained * (job >= 6), 7, size)
    table = pd.DataFrame({"job": job, "school": school, "sex": rng.integers(0, 2, size)}).astype(
        str
    )
    return table.assign(id=np.arange(size) // 10, chosen=np.arange(size) % 2)


def found(table, **kwargs):
    return pc.check_design(FORMULA, table, task=2, respondent="id", **kwargs).prohibited


@pytest.mark.filterwarnings("ignore:The data cannot estimate")
@pytest.mark.parametrize("people", [5, 12, 30])
def test_cells_empty_by_chance_are_no_prohibitions(people):
    tables = [profiles(people, seed) for seed in range(15)]
    assert any((pd.crosstab(t.job, t.school) == 0).any(axis=None) for t in tables)
    assert not any(found(table) for table in tables)


@pytest.mark.filterwarnings("ignore:The data cannot estimate")
def test_a_questionnaire_that_everyone_saw_counts_once():
    one = profiles(4, 0).assign(id=0)
    assert found(pd.concat([one.assign(id=person) for person in range(200)])) == []


def test_vignettes_that_repeat_by_chance_all_count():
    table = profiles(500, 1, True).assign(id=range(5000))
    with pytest.warns(UserWarning, match="never shows"):
        assert pc.marginal_means_ols(
            "chosen ~ job + school", table, respondent="id"
        ).constrained.all()


@pytest.mark.parametrize("people", [60, 500])
def test_a_prohibited_block_is_found(people):
    assert found(profiles(people, 1, True)) == [{"job": list("6789"), "school": list("0123")}]


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({"job": 1, "school": 1}, r"\d+ profiles show it"),
        ({"job": 6}, "two or more of"),
        ({"job": 6, "colour": "red"}, "two or more of"),
        ({"job": 66, "school": 0}, "'66', a level"),
    ],
)
def test_bad_declarations_are_named(rule, message):
    with pytest.raises(ValueError, match=message):
        found(profiles(60, 1, True), prohibited=[rule])
