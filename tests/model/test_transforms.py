import numpy as np
import pytensor.tensor as pt
import pytest

from pymc_conjoint.model.transforms import Rescaled, SoftPositive, StandardisedLog

SCALE, RESOLUTION = np.array([2.0, 400.0]), np.array([0.3, 0.1])
CENTRE_AND_SIGMA = (pt.constant([0.4, 0.001]), pt.constant([0.2, 0.0005]))


@pytest.mark.parametrize(
    "transform",
    [
        Rescaled(SCALE),
        Rescaled(SCALE, RESOLUTION),
        SoftPositive(SCALE),
        SoftPositive(SCALE, RESOLUTION),
        StandardisedLog(),
    ],
)
def test_a_transform_has_an_inverse_and_keeps_the_density(transform):
    def evaluated(method, value):
        return method(pt.constant(value), *CENTRE_AND_SIGMA).eval(mode="FAST_COMPILE")

    free = np.array([-0.3, 0.1])
    value = evaluated(transform.backward, free)
    rise = evaluated(transform.backward, free + 1e-6) - evaluated(transform.backward, free - 1e-6)
    np.testing.assert_allclose(evaluated(transform.forward, value), free, rtol=1e-6)
    np.testing.assert_allclose(evaluated(transform.log_jac_det, free), np.log(rise / 2e-6), 1e-5)
