"""AMCEs on designs whose rivals are not independent, against a simulator's own counterfactuals."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from scipy import special

import pymc_conjoint as pc

FORMULA = "choice ~ brand + eco"
KEYS = {"task": "task", "respondent": "id"}
BRANDS = np.array([0, 0.9, -0.4])


@dataclass
class Study:
    """Tasks as arrays (person, task, option), answered by a mixed logit."""

    brand: np.ndarray
    eco: np.ndarray
    slopes: np.ndarray
    none: float

    @classmethod
    def draw(cls, rng, people=1500, options=3, balanced=True, none=-np.inf, sd=0.4, eco=0.6):
        shape = (people, 8, options)

        def levels(count):
            if not balanced:
                return rng.integers(count, size=shape)
            start = rng.integers(count, size=(*shape[:2], 1))
            return rng.permuted((start + np.arange(options)) % count, axis=2)

        slopes = np.append(BRANDS, eco) + sd * rng.normal(size=(people, 4))
        return cls(levels(3), levels(2), slopes, none)

    def utility(self, brand, eco):
        person = np.arange(len(brand))[:, None, None]
        return self.slopes[person, brand] + self.slopes[person, 3] * eco

    def chance(self, brand=None, eco=None):
        """Each profile's probability if it alone took these levels."""
        shown = np.exp(self.utility(self.brand, self.eco))
        rivals = shown.sum(axis=2, keepdims=True) - shown + np.exp(self.none)
        brand = self.brand if brand is None else np.full_like(self.brand, brand)
        return special.expit(self.utility(brand, self.eco if eco is None else eco) - np.log(rivals))

    def effects(self):
        return {
            "brand[B]": self.chance(brand=1) - self.chance(brand=0),
            "brand[C]": self.chance(brand=2) - self.chance(brand=0),
            "eco[yes]": self.chance(eco=1) - self.chance(eco=0),
        }

    def table(self, rng):
        liking = self.utility(self.brand, self.eco) + rng.gumbel(size=self.brand.shape)
        outside = self.none + rng.gumbel(size=(*liking.shape[:2], 1))
        chosen = (liking == liking.max(axis=2, keepdims=True)) & (liking > outside)
        person, task, option = np.indices(liking.shape).reshape(3, -1)
        columns = {
            "id": person,
            "task": task,
            "option": option,
            "brand": np.array(list("ABC"))[self.brand.ravel()],
            "eco": np.array(["no", "yes"])[self.eco.ravel()],
            "choice": chosen.ravel().astype(int),
        }
        return pd.DataFrame(columns)


def assert_near(table, effects, weights=None):
    for level, effect in effects.items():
        error = table.estimate[level] - np.average(effect, weights=weights)
        assert abs(error) < 3 * table.std_error[level], level
        assert table.std_error[level] < 0.025


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="module")
def pairs():
    rng = np.random.default_rng(1)
    return Study.draw(rng, 300, options=2).table(rng)


@pytest.mark.parametrize("balanced", [True, False])
@pytest.mark.parametrize(("options", "none"), [(2, -np.inf), (3, -np.inf), (4, -np.inf), (3, 1)])
def test_the_amce_holds_rivals_fixed_on_any_design(rng, balanced, options, none):
    study = Study.draw(rng, options=options, balanced=balanced, none=none)
    table = pc.amce_ols(FORMULA, study.table(rng), **KEYS)
    assert table.attrs["adjusted_for_rivals"] == balanced
    assert_near(table, study.effects())


def test_one_attribute_that_never_ties_has_a_closed_form(pairs):
    wins = pairs[pairs.eco == "yes"].groupby("id").choice.mean()
    row = pc.amce_ols("choice ~ eco", pairs, **KEYS).loc["eco[yes]"]
    # A tie is a coin flip, so the AMCE is the margin over one half.
    assert row.estimate == pytest.approx(wins.mean() - 0.5, abs=1e-5)
    assert row.std_error == pytest.approx(wins.sem(), rel=1e-4)


def test_intervals_cover_and_independent_designs_are_left_alone(rng):
    truth = Study.draw(rng, 20_000).effects()
    covered = []
    for _ in range(60):
        table = pc.amce_ols(FORMULA, Study.draw(rng, 100).table(rng), ci_prob=0.9, **KEYS)
        covered += [table.lower[k] < effect.mean() < table.upper[k] for k, effect in truth.items()]
        independent = Study.draw(rng, 30, balanced=False).table(rng)
        assert not pc.amce_ols(FORMULA, independent, **KEYS).attrs["adjusted_for_rivals"]
    assert 0.82 < np.mean(covered) < 0.97


def test_dependence_on_a_rivals_other_attribute_is_found(rng):
    study = Study.draw(rng, options=2, balanced=False, eco=1.5)
    study.eco[:] = rng.random(study.eco.shape) < np.where(study.brand[..., ::-1] == 1, 0.2, 0.7)
    table = pc.amce_ols(FORMULA, study.table(rng), **KEYS)
    assert table.attrs["adjusted_for_rivals"]
    assert_near(table, study.effects())


def test_weights_and_subgroups(rng):
    study = Study.draw(rng, 3000)
    keen = np.arange(3000) % 4 == 0
    study.slopes[keen, 3] += 1
    data = study.table(rng)
    data = data.assign(keen=keen[data.id], w=np.where(keen, 5, 1)[data.id])
    weights = data.w.to_numpy().reshape(study.eco.shape)
    assert_near(pc.amce_ols(FORMULA, data, weights="w", **KEYS), study.effects(), weights)
    groups = pc.amce_ols(FORMULA, data, by="keen", **KEYS)
    assert_near(groups.loc[True], {k: effect[keen] for k, effect in study.effects().items()})
    with_trait = pc.amce_ols("choice ~ (brand + eco) * keen", data, **KEYS)
    assert_near(with_trait, study.effects())
    with pytest.raises(ValueError, match="need one weight"):
        pc.amce_ols(FORMULA, data.assign(w=data.option + 1), weights="w", **KEYS)


def test_effects_conditional_on_another_attribute(rng):
    study = Study.draw(rng, 3000)
    table = pc.amce_ols(FORMULA, study.table(rng), by="brand", **KEYS)
    for code, brand in enumerate("ABC"):
        effect = study.effects()["eco[yes]"][study.brand == code]
        assert_near(table.loc[brand], {"eco[yes]": effect})


def test_without_ties_both_designs_give_the_contrast_between_unlike_rivals(rng):
    for balanced in (True, False):
        study = Study.draw(rng, options=2, balanced=balanced)
        untied = study.eco != study.eco[..., ::-1]
        effect = 2 * study.chance()[untied & (study.eco == 1)] - 1
        table = pc.amce_ols(FORMULA, study.table(rng), ties=False, **KEYS)
        assert_near(table, {"eco[yes]": effect})


def test_an_allocation_is_regressed_on_differences_from_its_rivals(rng):
    data = Study.draw(rng, 200, options=4).table(rng)
    pull = 8.0 * (data.eco == "yes") + rng.normal(size=len(data))
    rivals = (pull.groupby([data.id, data.task]).transform("sum") - pull) / 3
    table = pc.amce_ols(FORMULA, data.assign(choice=25 + pull - rivals), **KEYS)
    assert table.estimate["eco[yes]"] == pytest.approx(8, abs=0.1)


def test_ratings_do_not_compete(pairs, rng):
    rated = pairs.assign(choice=2.0 * (pairs.eco == "yes") + rng.normal(size=len(pairs)))
    table = pc.amce_ols(FORMULA, rated, **KEYS)
    assert table.estimate["eco[yes]"] == pytest.approx(2, abs=0.1)


@pytest.mark.parametrize(
    "layout",
    [
        lambda t: t.drop(columns="task"),
        lambda t: t.rename(columns={"task": "screen"}).sample(frac=1, random_state=0),
    ],
)
@pytest.mark.parametrize("none", [-np.inf, 0.5])
def test_tasks_are_recognised_without_being_named(rng, layout, none):
    data = Study.draw(rng, 100, options=4, none=none).table(rng)
    unnamed = pc.amce_ols(FORMULA, layout(data), respondent="id")
    pd.testing.assert_frame_equal(unnamed, pc.amce_ols(FORMULA, data, **KEYS))


def test_a_level_that_always_wins_has_a_finite_effect(pairs):
    table = pc.amce_ols(FORMULA, pairs.assign(choice=pairs.eco == "yes"), **KEYS)
    assert table.estimate["eco[yes]"] == pytest.approx(0.5, abs=1e-3)


def test_partial_profiles_count_where_the_attribute_is_shown(pairs):
    hidden = pairs.task < 4
    brand = pd.Categorical(pairs.brand.mask(hidden, "not shown"), [*"ABC", "not shown"])
    table = pc.amce_ols("choice ~ brand", pairs.assign(brand=brand), **KEYS)
    expected = pc.amce_ols("choice ~ brand", pairs[~hidden], **KEYS)
    np.testing.assert_allclose(table.estimate, expected.estimate, atol=1e-5)


def test_a_none_option_with_rows_of_its_own_is_no_profile(rng):
    data = Study.draw(rng, 100, none=1).table(rng)
    declined = 1 - data.groupby(["id", "task"]).choice.sum()
    blanks = declined.reset_index().assign(option=3, brand="0", eco="0")
    with_rows = pd.concat([data, blanks], ignore_index=True)
    for function in (pc.amce_ols, pc.marginal_means_ols):
        with pytest.raises(ValueError, match="all zero"):
            function(FORMULA, with_rows, **KEYS)
        declared = function(FORMULA, with_rows, none={"option": 3}, **KEYS)
        pd.testing.assert_frame_equal(declared, function(FORMULA, data, **KEYS))


def test_marginal_means_are_the_models_on_a_balanced_design(pairs):
    modelled = pc.marginal_means(pc.mle(FORMULA, pairs, **KEYS)).mean(("chain", "draw"))
    table = pc.marginal_means_ols(FORMULA, pairs, **KEYS)
    np.testing.assert_allclose(table.estimate, modelled, atol=0.003)


def test_groups_that_differ_only_in_their_design_do_not_differ(rng):
    arms = [Study.draw(rng, 800, 2, balanced).table(rng) for balanced in (True, False)]
    data = pd.concat([arms[0].assign(arm="a"), arms[1].assign(arm="b", id=arms[1].id + 800)])
    assert pc.subgroup_test(FORMULA, data, by="arm", **KEYS).p_value > 0.01
    gaps = pc.amce_ols(FORMULA, data, by="arm", versus="a", **KEYS)
    assert gaps.p_value.min() > 0.01


def test_a_design_that_changes_half_way_is_no_order_effect(rng):
    arms = [Study.draw(rng, 800, 2, balanced).table(rng) for balanced in (True, False)]
    data = pd.concat([arms[0], arms[1].assign(task=arms[1].task + 8)])
    assert pc.check_design(FORMULA, data, **KEYS).tests.p_value.min() > 0.01


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "brand", "reference": {"brand": "B"}}, "are in by="),
        ({"alternative": "option"}, "needs task="),
        ({"none": "implied"}, "already counts as none"),
        ({"none": {"eco": "yes", "brand": "D"}, "task": "task"}, "No row matches"),
    ],
)
def test_arguments_that_cannot_act_are_refused(pairs, options, message):
    with pytest.raises(ValueError, match=message):
        pc.amce_ols(FORMULA, pairs, respondent="id", **options)


def test_reliability_is_refused_with_a_none_option(rng):
    data = Study.draw(rng, 50, options=2, none=-1).table(rng)
    with pytest.raises(ValueError, match="without none"):
        pc.amce_ols(FORMULA, data, reliability=0.9, **KEYS)


def test_on_the_camera_study_the_amce_is_the_models(shared):
    study = shared.camera()
    formula = f"choice ~ {' + '.join(shared.CAMERA_TERMS)}"
    options = study | {"formula": formula, "respondent": "resp"}
    table = pc.amce_ols(**options)
    modelled = pc.amce(pc.mle(**options, draws=50, random_seed=0)).mean(("chain", "draw"))
    # Least squares gives -0.405 for the highest price.
    np.testing.assert_allclose(table.estimate, modelled, atol=0.005)
    assert table.estimate["price[2.79]"] == pytest.approx(-0.344, abs=0.001)


def test_dependent_rivals_are_refused_where_their_tasks_cannot_be_found():
    attributes = {"eco": ["no", "yes"], "size": list("sml")}
    plan = pc.generate_design(attributes, versions=50, tasks=8, options=2, random_seed=1)
    formula = "choice ~ eco + size"
    data = pc.simulate_choices(
        formula, plan, respondents=400, mean={"eco[yes]": 0.5}, random_seed=1
    )
    stacked = data.iloc[np.lexsort([data.index % 2, data.id])][["id", "eco", "size", "choice"]]
    for table in (stacked, data.assign(choice=2 - data.choice)):
        with pytest.raises(ValueError, match="column in task="):
            pc.amce_ols(formula, table, respondent="id")
    per_profile = pc.mle(formula, data.drop(index=5), family="binary", respondent="id")
    with pytest.raises(ValueError, match="rivals' effects"):
        pc.amce(per_profile)
