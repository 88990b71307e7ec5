import pandas as pd
import pytest

import pymc_conjoint as pc


@pytest.fixture
def repeated():
    """Task 1 again as task 9, swapped for even ids; the first five people change their minds."""
    data = pc.simulate_study(20, 3, 2, random_seed=1)
    again = data[data.task == 1].assign(task=9)
    again["choice"] = again.choice.mask(again.id <= 5, 1 - again.choice)
    again["option"] = again.option.mask(again.id % 2 == 0, 3 - again.option)
    return pd.concat([data, again]).sort_values(["id", "task", "option"])


def agreement(data, **kwargs):
    options = {"task": "task", "respondent": "id", "repeat": (1, 9)} | kwargs
    return pc.repeat_agreement("choice ~ brand + battery + folding + price", data, **options)


def test_profiles_are_matched_wherever_they_stand(repeated):
    assert agreement(repeated).to_dict() == {person: person > 5 for person in range(1, 21)}


def test_people_who_lack_a_task_are_not_dropped_silently(repeated):
    data = repeated[(repeated.id > 1) | (repeated.task < 9)]
    with pytest.raises(ValueError, match="such as 1, have only one"):
        agreement(data)
    with pytest.warns(UserWarning, match="Left out 1"):
        assert len(agreement(data, missing="drop_respondents")) == 19


def test_profiles_that_look_the_same_cannot_agree(repeated):
    with pytest.warns(UserWarning, match="look the same"):
        agrees = pc.repeat_agreement(
            "choice ~ folding", repeated, task="task", respondent="id", repeat=(1, 9)
        )
    assert agrees.tolist() == list(agrees.index > 5)


def test_a_task_that_is_no_repeat_is_refused(repeated):
    with pytest.raises(ValueError, match="does not show the profiles of task 1"):
        agreement(repeated, repeat=(1, 2))
