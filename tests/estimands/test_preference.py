import numpy as np
import pytest
from scipy.special import ndtr

import pymc_conjoint as pc
from tests.samples import brief_fit


def test_the_share_who_prefer_a_level(bikes, bikes_fit):
    posterior, reference = bikes_fit.posterior, {"brand": "Birch"}
    own = posterior["beta"].values
    sample = pc.preference_share(bikes_fit, "brand", respondents="sample", reference=reference)
    assert list(sample.level) == ["brand[Aster]", "brand[Cedar]"]
    np.testing.assert_allclose(sample[..., 1], (own[..., 1] > own[..., 0]).mean(-1))

    z = 1 - (bikes.commuter == "yes").mean()
    mean = (posterior["beta_mean"] + z * posterior["beta_gamma"][:, :, 0]).values
    sd, corr = posterior["beta_sd"].values, posterior["beta_corr"].values[..., 0, 1]
    spread = np.sqrt(sd[..., 0] ** 2 + sd[..., 1] ** 2 - 2 * corr * sd[..., 0] * sd[..., 1])
    population = pc.preference_share(bikes_fit, by="commuter", reference=reference)
    selected = population.sel(commuter="yes", level="brand[Cedar]")
    np.testing.assert_allclose(selected, ndtr((mean[..., 1] - mean[..., 0]) / spread))


def test_fixed_slopes_cannot_count_heads(table):
    idata = brief_fit("choice ~ brand + (folding | id)", table)
    assert list(pc.preference_share(idata).level) == ["folding[yes]"]
    with pytest.raises(ValueError, match=r"same slopes on \['brand'\]"):
        pc.preference_share(idata, "brand")
