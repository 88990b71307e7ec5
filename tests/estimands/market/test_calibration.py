import numpy as np
import pandas as pd
import pytest

import pymc_conjoint as pc
from tests.samples import TESTED

KNOWN = {"budget": 0.1, "city": 0.7, "tourer": 0.2}
TODAY = (TESTED, KNOWN)
CITY = TESTED.loc["city"].to_dict()
RIVALS = TESTED.drop("city")


def test_a_renamed_product_keeps_its_calibration(pooled):
    shares = pc.shares(pooled, TESTED.rename({"city": "city v2"}), calibrate=TODAY)
    np.testing.assert_allclose(shares - [0.1, 0.7, 0.2], 0, atol=3e-5)


def test_a_product_that_is_renamed_and_changed_is_refused_with_ways_out(pooled):
    market = TESTED.rename({"city": "city v2"}).assign(price=[1200, 2000, 2400])
    for call in (pc.shares, pc.elasticities):
        with pytest.raises(ValueError, match=r"\['city'\].*\['city v2'\].*availability="):
            call(pooled, market, calibrate=TODAY)
    both = pd.concat([market, TESTED.loc[["city"]]])
    shares = pc.shares(pooled, both, calibrate=TODAY, availability={"city": 0})
    assert (shares.sel(product="city") == 0).all()


def test_unnamed_products_in_another_order_are_refused(pooled):
    today = TESTED.to_dict("records")
    with pytest.raises(ValueError, match="Name them"):
        pc.shares(pooled, today[::-1], calibrate=(today, dict(enumerate(KNOWN.values()))))


def test_optimize_keeps_the_calibration_of_a_product_already_sold(pooled):
    named = pc.optimize(pooled, RIVALS, fixed={"city": CITY, "new": {}}, calibrate=TODAY)
    listed = pc.optimize(pooled, RIVALS, fixed=[CITY, {}], calibrate=TODAY)
    by_shares = pc.optimize(pooled, RIVALS, fixed={"city": CITY, "new": {}}, calibrate=KNOWN)
    assert named.min() > 0.7
    np.testing.assert_allclose(listed, named)
    np.testing.assert_allclose(by_shares, named, atol=1e-4)
    with pytest.raises(ValueError, match=r"fixed=.'city'"):
        pc.optimize(pooled, RIVALS, fixed=CITY | {"price": [1600, 2000]}, calibrate=TODAY)


def test_calibrated_products_of_a_line_are_not_interchangeable(pooled):
    free = {"brand": "Aster", "battery": "70 km", "folding": "no"}
    line = {"budget": free, "city": free}
    best = pc.optimize(pooled, TESTED[2:], fixed=line, calibrate=TODAY, top=None)
    assert best.sizes["candidate"] == 4 * 3


def test_surplus_follows_a_calibration(pooled):
    found = pc.consumer_surplus(pooled, TESTED, RIVALS, calibrate=KNOWN)
    slope = pooled.posterior["beta_mean"].values[..., -1]
    np.testing.assert_allclose(found, np.log(1 - 0.7) / -slope, rtol=1e-3)
    withdrawn = pc.consumer_surplus(
        pooled, TESTED, TESTED, calibrate=KNOWN, availability={"city": 0}
    )
    np.testing.assert_allclose(withdrawn, found)
