import pymc as pm
import pytest

from tests.benchmarks.calibration import calibrate

TIGHT = {"mean": pm.Normal.dist(0, 1), "gamma": pm.Normal.dist(0, 1), "sd": pm.HalfNormal.dist(1)}
OTHER = {
    "mean": pm.StudentT.dist(4, mu=0.5, sigma=0.5),
    "gamma": pm.Laplace.dist(0, 0.5),
    "sd": pm.Exponential.dist(1),
    "eta": 0.8,
}


@pytest.mark.parametrize(
    ("formula", "people", "priors"),
    [
        ("choice ~ (brand + folding | id)", 20, TIGHT),
        ("choice ~ price * commuter + (brand | id) + (folding | id)", 16, OTHER),
        ("choice ~ (brand + battery | id)", 4, TIGHT | {"eta": 7}),
        ("choice ~ brand + price", 6, {}),
    ],
)
def test_posteriors_of_data_from_the_prior_are_calibrated(formula, people, priors):
    result = calibrate(formula, people=people, priors=priors, studies=150)
    assert result.p_value.min() > 0.01 / len(result), result.sort_values("p_value").head()
