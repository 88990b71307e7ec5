import pytest

import pymc_conjoint as pc
from tests.samples import POOLED, with_none

KEYS = {"task": "task", "respondent": "id"}


def test_a_level_that_nobody_chose_is_named(bikes):
    assert pc.Design(POOLED, bikes, **KEYS).unchosen == []
    chose_aster = bikes.choice * (bikes.brand == "Aster")
    data = bikes[chose_aster.groupby([bikes.id, bikes.task]).transform("sum") == 0]
    with pytest.warns(UserWarning, match=r"Nobody ever chose brand\[Aster\]\."):
        pc.build_model(pc.Design(POOLED, data, **KEYS))


def test_a_none_option_that_nobody_chose_is_named(bikes):
    data = with_none(bikes)
    chose_none = data.choice * (data.option == 4)
    data = data[chose_none.groupby([data.id, data.task]).transform("sum") == 0]
    assert pc.Design(POOLED, data, none={"option": 4}, **KEYS).unchosen == ["the none option"]
