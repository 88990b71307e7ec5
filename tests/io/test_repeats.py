import pandas as pd
import pytest

import pymc_conjoint as pc


@pytest.fixture
def export():
    """Task 3 shows task 1's profiles swapped, and its attributes in the other order."""
    tasks = {
        1: {"size": (["s", "l"], ["l", "s"]), "hue": ("red", "tan")},
        2: {"size": ("s", "s"), "hue": ("tan", "red")},
        3: {"hue": ("tan", "red"), "size": (["l", "s"], ["s", "l"])},
    }
    fields = {}
    for task, attributes in tasks.items():
        for row, (name, levels) in enumerate(attributes.items(), 1):
            fields[f"F-{task}-{row}"] = name
            fields |= {f"F-{task}-{place}-{row}": level for place, level in enumerate(levels, 1)}
    return pd.DataFrame(fields | {"Q1": [1, 2], "Q2": [1, 1], "Q3": [2, 2]})


@pytest.mark.parametrize("choice", [["Q1", "Q2"], ["Q1", "Q2", "Q3"]])
def test_a_repeat_with_its_own_fields_gets_no_rows(export, choice):
    long = pc.read_qualtrics(export, choice, repeated={"Q3": "swapped"})
    assert long.task.tolist() == [1, 1, 2, 2] * 2
    assert long.choice.tolist() == [1, 0, 1, 0, 0, 1, 1, 0]
    assert long.agrees.tolist() == [1] * 4 + [0] * 4
    assert not long.columns.str.startswith("F-").any()


def test_the_repeat_may_come_first(export):
    long = pc.read_qualtrics(export, ["Q2", "Q3"], repeated={"Q1": "swapped"}, repeat_of=3)
    assert long.task.unique().tolist() == [2, 3]
    assert long.agrees.tolist() == [1] * 4 + [0] * 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"repeated": {"Q3": "same"}}, "show the other order to 2 people"),
        ({"repeated": {"Q3": "same"}, "repeat_of": 2}, "0 tasks show the profiles of task 2"),
        ({"repeat_of": 2}, "needs repeated="),
    ],
)
def test_a_repeat_that_the_fields_contradict_is_refused(export, options, message):
    with pytest.raises(ValueError, match=message):
        pc.read_qualtrics(export, ["Q1", "Q2"], **options)
