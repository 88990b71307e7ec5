import numpy as np
import pandas as pd
import pytest

import pymc_conjoint as pc
from tests.benchmarks import weights as benchmark
from tests.benchmarks.weights import MARKET, share

DRAWS = ("chain", "draw")
CELLS = pd.DataFrame({"high": ["no", "yes"]})


def test_a_weight_column_poststratifies(aware_fit):
    each = share(aware_fit, respondents=CELLS)
    expected = 0.9 * each.sel(persona=0) + 0.1 * each.sel(persona=1)
    weighted = CELLS.assign(weight=[90, 10])
    found = share(aware_fit, respondents=weighted)
    assert found.dims == DRAWS
    np.testing.assert_allclose(found, expected, atol=0.01)
    grouped = share(aware_fit, respondents=weighted.assign(everyone="x"), by="everyone")
    np.testing.assert_allclose(grouped.sel(everyone="x"), found)


def test_a_persona_is_the_weighted_population_with_its_covariates(aware_fit):
    found = share(aware_fit, respondents=CELLS)
    expected = share(aware_fit, by="high")
    np.testing.assert_allclose(found.mean(DRAWS), expected.mean(DRAWS), atol=0.003)
    np.testing.assert_allclose(found.std(DRAWS), expected.std(DRAWS), rtol=0.1)


def test_a_new_person_comes_from_the_weighted_population():
    idata = benchmark.fit(benchmark.simulate("continuous", seed=0), seed=0, weights="w")
    task = pd.DataFrame(list(MARKET.values())).assign(task=1)
    new = pd.concat([task.assign(id=1000), task[::-1].assign(id=1001)], ignore_index=True)
    green = pc.predict(idata, new).mean(DRAWS).values[[1, 2]]
    np.testing.assert_allclose(green, float(share(idata).mean()), atol=0.005)


@pytest.mark.parametrize(
    ("columns", "message"),
    [({"coin": "yes"}, r"knows nothing of the personas' \['coin'\]"), ({"weight": -1}, "negative")],
)
def test_personas_that_would_mislead_are_refused(aware_fit, columns, message):
    with pytest.raises(ValueError, match=message):
        share(aware_fit, respondents=CELLS.assign(**columns))
