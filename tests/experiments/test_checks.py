import numpy as np
import pytest

import pymc_conjoint as pc


def check(data):
    formula = "choice ~ brand + folding"
    return pc.check_design(
        formula, data, task="task", respondent="id", covariates=["age", "region"]
    )


def test_a_sound_design_passes(bikes):
    result = check(bikes)
    assert result.frequencies["count"]["brand[Birch]"] == (bikes.brand == "Birch").sum()
    birch = bikes[bikes.brand == "Birch"]
    assert result.balance["age"].estimate["brand[Birch]"] == pytest.approx(birch.age.mean())
    assert result.position.estimate[3, "brand[Birch]"] == pytest.approx(
        birch.query("option == 3").choice.mean()
    )
    assert result.task_order.estimate[7, "brand[Birch]"] == pytest.approx(
        birch.query("task == 7").choice.mean()
    )
    assert len(result.tests) == 7
    assert result.tests.p_value.min() > 0.01


def reversed_late(data):
    """From the sixth task on, the best and the worst brand trade places."""
    traded = data.brand.replace({"Birch": "Cedar", "Cedar": "Birch"})
    return data.assign(brand=data.brand.mask(data.task > 5, traded))


@pytest.mark.parametrize(
    ("change", "test"),
    [
        (
            lambda t: t.assign(folding=t.folding.mask((t.age > 50) & (t.task < 4), "no")),
            "balance of age",
        ),
        (lambda t: t.assign(choice=t.choice.mask(t.id % 4 == 0, 1 * (t.option == 1))), "position"),
        (reversed_late, "task order x attributes"),
    ],
)
def test_each_planted_fault_is_caught(bikes, change, test):
    p_values = check(change(bikes)).tests.p_value
    assert p_values.index[np.argmin(p_values)] == test
    assert p_values[test] < 0.01
