import numpy as np
import pytest

import pymc_conjoint as pc


@pytest.fixture(scope="module")
def means(bikes_fit):
    return pc.marginal_means(bikes_fit, "brand", by="commuter")


def test_pairs_references_and_differences_of_differences(means):
    values = means.values
    groups = pc.contrast(means, commuter=("yes", "no"))
    np.testing.assert_array_equal(groups, values[:, :, 1] - values[:, :, 0])
    assert list(groups["value"]) == ["Aster", "Birch", "Cedar"]
    levels = pc.contrast(means, {"level": "brand[Birch]"})
    np.testing.assert_array_equal(levels, values[..., ::2] - values[..., [1]])
    both = pc.contrast(means, commuter=("yes", "no"), level=("brand[Cedar]", "brand[Aster]"))
    np.testing.assert_allclose(both, groups[..., 2] - groups[..., 0])


@pytest.mark.parametrize("dims", [{}, {"party": "left"}, {"commuter": ("yes", "maybe")}])
def test_unknown_dims_and_labels_are_named(means, dims):
    with pytest.raises(ValueError, match="commuter"):
        pc.contrast(means, **dims)
