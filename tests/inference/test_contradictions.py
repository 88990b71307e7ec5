import pytest

import pymc_conjoint as pc
from tests.samples import POOLED, QUIET, RANDOM

SHORT = QUIET | {"task": "task", "respondent": "id", "draws": 200}


@pytest.mark.parametrize(
    ("formula", "options", "named"),
    [
        (POOLED, {"wtp": "price"}, "wtp='price'"),
        (POOLED, {"constraints": {"price": "negative"}}, "the constraint on 'price'"),
        (RANDOM, {"constraints": {"battery": "decreasing"}}, "the constraint on 'battery'"),
    ],
)
def test_a_constraint_against_the_data_fails_the_verdict(bikes, formula, options, named):
    subsidy = bikes.assign(price=4000 - bikes.price)
    with pytest.warns(pc.ConvergenceWarning, match=named):
        attrs = pc.fit(formula, subsidy, **SHORT, **options).posterior.attrs
    assert not attrs["converged"]
    assert named in attrs["contradicted"]


def test_true_constraints_and_those_on_an_idle_attribute_pass(bikes):
    data = bikes.assign(idle=(bikes.index * 7 // 5 % 2).astype(float))
    constraints = {"battery": "increasing", "idle": "positive"}
    idata = pc.fit(
        f"{POOLED} + idle", data, **SHORT | {"draws": None}, constraints=constraints, wtp="price"
    )
    assert idata.posterior.attrs["converged"]
