"""A reader's none option reaches the model without being named again."""

import numpy as np
import pandas as pd
import pytest

import pymc_conjoint as pc

ANSWERS = pd.DataFrame({"choice": [1, 2, 3, 3, 1, 2], "block": [1, 1, 1, 2, 2, 2]})
PLAN = pd.DataFrame({"block": [1, 1, 2, 2], "option": [1, 2, 1, 2], "price": [1, 2, 4, 3]})
WIDE = ANSWERS.assign(price1=[1, 1, 1, 4, 4, 4], price2=[2, 2, 2, 3, 3, 3])
FIELDS = {"F-1-1": "price", "F-1-1-1": WIDE.price1 % 2, "F-1-2-1": WIDE.price2 % 2}


@pytest.mark.parametrize(
    "read",
    [
        lambda: pc.from_wide(WIDE, "price", none=3),
        lambda: pc.join_design(PLAN, ANSWERS, on="block", alternative="option", none=3),
        lambda: pc.read_qualtrics(ANSWERS.assign(**FIELDS), ["choice"], none=3),
    ],
)
@pytest.mark.parametrize("missing", ["error", "drop_tasks"])
def test_every_reader_passes_its_none_on(read, missing):
    data = read()
    keys = {"task": "task", "respondent": "respondent" if "respondent" in data else None}
    design = pc.Design("choice ~ price", data, missing=missing, **keys)
    np.testing.assert_array_equal(design.observed, [0, 1, 2, 2, 0, 1])
    with pytest.warns(UserWarning, match="Dropped 2 of 6"):
        forced = pc.Design("choice ~ price", data, none=False, missing="drop_tasks", **keys)
    assert "none" not in forced.coefs
