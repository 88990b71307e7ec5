import numpy as np
import pandas as pd
import pytest

import pymc_conjoint as pc
from pymc_conjoint.design.applicability import conditions_of
from pymc_conjoint.design.ranges import find_ranges
from pymc_conjoint.design.steps import steps_of
from tests.markets import answered, cruises, partial_profiles, profiles, trips

LEVELS = {"a": list("pqrstuvw"), "b": list("xyz"), "size": [0, 1, 2, 3]}


def study_of(terms, table):
    return pc.Design(f"choice ~ {terms}", table, task="task", respondent="id").study


def ranges_of(study):
    variables = study.coding.variables
    steps = {name: steps_of(variables[name], study.profiles[name]) for name in study.attributes}
    return find_ranges(study, steps)


@pytest.mark.parametrize("people", [4, 12, 60])
@pytest.mark.parametrize("prices", [[10, 15, 20, 25, 30], np.arange(100, 900)])
def test_a_randomised_design_has_no_limits_and_no_conditions(people, prices):
    for seed in range(8):
        table = answered(profiles(people, seed=seed, price=prices, **LEVELS), 0)
        study = study_of("a + b + size + price", table)
        assert not ranges_of(study)
        assert not conditions_of(study)


def test_tasks_that_many_people_share_count_once():
    catalogue = profiles(1, 14, price=[10, 15, 20, 25, 30], **LEVELS).drop(columns="id")
    rng = np.random.default_rng(0)
    seen = [catalogue[catalogue.task.isin(rng.permutation(14)[:7])] for _ in range(300)]
    table = pd.concat([own.assign(id=person) for person, own in enumerate(seen)], ignore_index=True)
    assert (table.groupby("a").price.max() < 30).any()
    assert not ranges_of(study_of("a + b + size + price", answered(table, 0)))


def test_a_conditional_price_depends_only_on_what_sets_it():
    ranges = ranges_of(study_of("days + line + price", cruises()))
    (table,) = ranges.pop("price")
    assert not ranges
    assert table.given == ("days",)
    assert table.low.tolist() == [-np.inf, 1000]
    assert table.high.tolist() == [1400, np.inf]


def test_attributes_that_do_not_apply_are_told_from_partial_profiles():
    study = study_of("mode + cost + wait + seat", trips())
    modes = np.array(study.coding.variables["mode"].levels)
    excluded = {n: modes[c.excluded["mode"]].tolist() for n, c in conditions_of(study).items()}
    assert excluded == {"wait": ["car"], "seat": ["bus", "car"]}
    assert not conditions_of(study_of("a + b + c", partial_profiles()))
