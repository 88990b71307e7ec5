import functools

import pytest

from tests.benchmarks.calibration import CASES, assess, simulate_and_fit
from tests.samples import slow_but

#: A bias of half a posterior sd is then six standard errors, against a threshold of about four.
STUDIES = 150
#: The chance that a right sampler fails a case.
FALSE_ALARM = 0.005
#: These take longer a study, and would show only a gross fault.
FEWER = {"pairs": 40, "mixed step": 12}
HIERARCHIES = ("plain", "constrained", "mixture")


@functools.cache
def fitted(case):
    return simulate_and_fit(CASES[case], FEWER.get(case, STUDIES))


def is_flagged(result):
    return result.p_value < FALSE_ALARM / len(result)


@pytest.mark.parametrize("case", slow_but(CASES, *HIERARCHIES, "pairs"))
def test_posteriors_of_data_from_the_prior_are_calibrated(case):
    result = assess(*fitted(case))
    assert not is_flagged(result).any(), result.sort_values("p_value").head()


@pytest.mark.parametrize("case", HIERARCHIES)
@pytest.mark.parametrize("bias", [-0.5, 0.5])
def test_a_planted_bias_of_half_a_posterior_sd_is_caught(case, bias):
    names, truths, draws = fitted(case)
    planted = draws + bias * draws.std(axis=-1, keepdims=True)
    # Each quantity is judged on its own draws, so this plants the bias in each in turn.
    assert is_flagged(assess(names, truths, planted)).mean() >= 0.9
