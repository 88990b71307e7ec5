import numpy as np
import pandas as pd
import pytest

import pymc_conjoint as pc

KEYS = {"task": "task", "respondent": "respondent"}
MARKET = {"P": {"a": 1, "b": 1}, "R": {"a": 2, "b": 2}}


@pytest.fixture
def study():
    """Return 200 versions of two tasks, whose third concept is all zeros and gets half."""
    rng = np.random.default_rng(0)
    index = pd.MultiIndex.from_product([range(1, 201), [1, 2], [1, 2, 3]])
    design = index.to_frame(index=False, name=["Version", "Task", "Concept"])
    design[["a", "b"]] = rng.integers(1, 3, (1200, 2)) * (design[["Concept"]] < 3).to_numpy()
    answers = {f"X_Random{task}": rng.permutation([1, 2, 3, 3] * 50) for task in (1, 2)}
    people = {"sys_RespNum": range(1, 201), "sys_CBCVersion_X": range(1, 201)}
    return design, pd.DataFrame(people | answers)


def as_cho(design, responses, path, none=0):
    lines = []
    for person, tasks in design.groupby("Version"):
        lines.append(f"{person} 0 2 {tasks.Task.nunique()} {none}")
        for task, concepts in tasks.groupby("Task"):
            lines += [
                f"{len(concepts)} 1",
                *(f"{a} {b}" for a, b in concepts[["a", "b"]].to_numpy()),
            ]
            lines.append(f"{responses[f'X_Random{task}'][person - 1]} 5")
    path.write_text("\n".join(lines))
    return path


def share_of_none(data, **options):
    fit = pc.mle("choice ~ a + b", data, draws=20, random_seed=0, **KEYS, **options)
    return float(pc.shares(fit, MARKET).sel(product="none").mean())


@pytest.mark.parametrize("none", [None, "implied"])
def test_a_row_of_zeros_is_the_none_option(study, tmp_path, none):
    design, responses = study
    tables = [
        pc.read_sawtooth(design, responses),
        pc.read_sawtooth(design.replace(0, np.nan), responses),
        pc.read_sawtooth(design[design.Concept < 3], responses),
        pc.read_sawtooth(as_cho(*study, tmp_path / "a.cho"), attributes=["a", "b"]),
    ]
    for data in tables:
        assert list(data.a.cat.categories) == ["1", "2"]
        assert share_of_none(data, none=none) == pytest.approx(0.5, abs=0.03)


def test_without_the_tasks_that_went_to_none_a_fit_has_no_none(study):
    data = pc.read_sawtooth(*study)
    forced = data[data.groupby(["respondent", "task"]).choice.transform("any")]
    assert "none" not in pc.Design("choice ~ a + b", forced, **KEYS).coefs


def test_none_in_some_tasks_is_offered_in_those_alone(study):
    design, responses = study
    design = design[(design.Concept < 3) | (design.Task == 1)]
    data = pc.read_sawtooth(design, responses.assign(X_Random2=[1, 2] * 100))
    assert share_of_none(data) == pytest.approx(0.5, abs=0.03)
    means = pc.marginal_means_ols("choice ~ a", data, **KEYS)
    np.testing.assert_allclose(means.estimate, data.groupby("a").choice.mean())


@pytest.mark.parametrize("none", [None, "implied"])
@pytest.mark.parametrize("blank", [0, "not shown"])
def test_a_join_cannot_tell_zeros_from_a_product_so_results_are_refused(study, none, blank):
    design, responses = study
    on = {"Version": "sys_CBCVersion_X", "Task": "{task}"}
    if blank:
        levels = pd.CategoricalDtype([1, 2, blank])
        design = design.assign(**design[["a", "b"]].replace(0, blank).astype(levels))
    data = pc.join_design(design, responses, on=on, alternative="Concept", choice="X_Random{task}")
    with pytest.raises(ValueError, match=r"all zero|no-purchase|Separation in \['none'\]"):
        share_of_none(data, none=none)
    assert share_of_none(data, none={"alternative": 3}) == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize("lost", [-1, -2, 4])
def test_a_design_that_lost_a_row_is_refused(study, lost):
    design, responses = study
    design = design.replace(0, 3)
    with pytest.raises(ValueError, match=r"has 2 concepts for Version \d+, Task 2, and 3"):
        pc.read_sawtooth(design.drop(design.index[lost]), responses)


def test_a_chos_fixed_tasks_are_holdouts(study, tmp_path):
    design, responses = study
    random = design.replace(0, 3)
    fixed = random[random.Task == 1].assign(Task=3, a=[1, 2, 3] * 200, b=[2, 2, 1] * 200)
    path = tmp_path / "a.cho"
    # The concepts are shuffled, and the last person stopped early.
    whole = pd.concat([random, fixed[:-3].sample(frac=1, random_state=0)])
    as_cho(whole, responses.assign(X_Random3=1), path)
    with pytest.warns(UserWarning, match="199 for being fixed tasks"):
        assert pc.read_sawtooth(path).task.unique().tolist() == [1, 2]
    held_out = pc.read_sawtooth(path, kind="fixed")
    assert held_out.task.tolist() == [3] * 597
    assert held_out.respondent.tolist() == np.arange(1, 200).repeat(3).tolist()
    assert pc.read_sawtooth(path, kind="all").query("holdout").task.tolist() == [3] * 597


def test_a_cho_with_one_version_has_no_fixed_tasks(study, tmp_path):
    design = study[0].assign(a=[1, 2, 3, 1, 2, 2] * 200, b=1)
    path = as_cho(design, study[1], tmp_path / "a.cho")
    assert len(pc.read_sawtooth(path)) == 1200
    with pytest.raises(ValueError, match="no fixed tasks"):
        pc.read_sawtooth(path, kind="fixed")
