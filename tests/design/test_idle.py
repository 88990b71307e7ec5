import pytest

import pymc_conjoint as pc


@pytest.mark.parametrize(
    "options",
    [
        {"coding": "effects"},
        {"levels": {"brand": ["Cedar", "Birch", "Aster"]}},
        {"values": {"battery": [100, 40, 70]}},
        {"attributes": {"kind": ["is_birch"]}},
    ],
)
def test_an_argument_that_cannot_act_is_refused(table, options):
    data = table.assign(is_birch=table.brand == "Birch")
    with pytest.raises(ValueError, match=f"{next(iter(options))}="):
        pc.Design("choice ~ price", data, task="task", respondent="id", **options)


def test_a_dict_may_have_entries_for_other_formulas(table):
    levels = {"brand": ["Cedar", "Birch", "Aster"], "folding": ["yes", "no"]}
    design = pc.Design("choice ~ folding", table, task="task", respondent="id", levels=levels)
    assert design.coefs == ["folding[no]"]
