import numpy as np
import pytest

import pymc_conjoint as pc
from tests.inference.ols.test_amce import FORMULA, KEYS, Study


@pytest.mark.parametrize("family", ["binary", "normal"])
@pytest.mark.parametrize("keys", [KEYS, {"respondent": "id"}])
def test_a_model_of_single_profiles_has_an_amce_only_if_rivals_are_independent(family, keys):
    rng = np.random.default_rng(0)

    def effect(study):
        fit = pc.mle(FORMULA, study.table(rng), family=family, draws=20, random_seed=0, **keys)
        return float(pc.amce(fit).sel(level="eco[yes]").mean())

    independent = Study.draw(rng, 500, options=2, balanced=False)
    assert effect(independent) == pytest.approx(independent.effects()["eco[yes]"].mean(), abs=0.035)
    with pytest.raises(ValueError, match="fits each profile alone"):
        effect(Study.draw(rng, 100, options=2))


def test_answers_that_do_not_compete_have_an_amce_on_a_balanced_design():
    rng = np.random.default_rng(0)
    table = Study.draw(rng, 500, options=2).table(rng)
    table["choice"] = rng.random(len(table)) < np.where(table.eco == "yes", 0.5, 0.3)
    fit = pc.mle(FORMULA, table, family="binary", draws=20, random_seed=0, **KEYS)
    assert float(pc.amce(fit).sel(level="eco[yes]").mean()) == pytest.approx(0.2, abs=0.035)
