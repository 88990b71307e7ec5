import numpy as np
import pandas as pd
import pymc as pm
import pytest

import pymc_conjoint as pc
from pymc_conjoint.experiments import folds
from pymc_conjoint.inference.gibbs import driver

FORMULA = "choice ~ (brand + price | id)"
DATA = pc.simulate_study(30, 6, random_seed=0)
BRIEF = {"task": "task", "draws": 40, "tune": 40, "compute_convergence_checks": False}


@pytest.fixture
def fitted(monkeypatch):
    """The tables that were fitted, each with its fit."""
    calls, fit = [], folds.quiet_fit

    def record(formula, data, *rest):
        calls.append((data, fit(formula, data, *rest)))
        return calls[-1][1]

    monkeypatch.setattr(folds, "quiet_fit", record)
    return calls


@pytest.mark.parametrize(
    ("leave_out", "who", "people", "tasks"),
    [("tasks", "known", 30, 4), ("respondents", "new", 20, 6)],
)
def test_each_answer_is_scored_once_by_a_fit_that_never_saw_it(
    fitted, leave_out, who, people, tasks
):
    data = DATA.sample(frac=1, random_state=0)
    table = pc.cross_validate(FORMULA, data, folds=3, leave_out=leave_out, **BRIEF).loc[who]
    held = [data.drop(seen.index) for seen, _ in fitted]
    assert sorted(pd.concat(held).index) == DATA.index.tolist()
    for seen, _ in fitted:
        assert seen.groupby("id").task.nunique().tolist() == [tasks] * people
    scores = [pc.validate(fit, own).estimate for (_, fit), own in zip(fitted, held, strict=True)]
    np.testing.assert_allclose(table.filter(like="fold_").T, scores)
    np.testing.assert_allclose(table.estimate, np.mean(scores, axis=0))
    assert (table.tasks == 180).all()


def test_dropped_tasks_are_reported_once_and_are_in_no_fold():
    data = DATA.assign(price=DATA.price.mask(DATA.index == 0))
    with pytest.warns(UserWarning, match="Dropped 1 of 180") as caught:
        table = pc.cross_validate(FORMULA, data, folds=2, missing="drop_tasks", **BRIEF)
    assert len(caught) == 1
    assert (table.tasks == 179).all()


def test_polars_frames_give_the_same_scores():
    polars = pytest.importorskip("polars")
    tables = DATA.drop(columns="commuter"), DATA[["id", "commuter"]].drop_duplicates()

    def scores(data, people):
        options = {"respondent_data": people, "covariates": "commuter", "folds": 2}
        return pc.cross_validate(FORMULA, data, **options, **BRIEF)

    pd.testing.assert_frame_equal(scores(*map(polars.from_pandas, tables)), scores(*tables))


def test_a_local_dask_cluster_gives_the_same_results_with_priors_and_a_new_family(register):
    class Picked(pc.StagedFamily):
        name = "picked"

        def stages(self, xp, answer, available, picks):
            return pc.Stages(np.array([1]), available[..., None, :], answer[..., None, :])

        def answer(self, xp, liking, dislike, picks):
            return xp.equal(liking, liking.max(axis=-1, keepdims=True))

    register(Picked())
    distributed = pytest.importorskip("distributed")
    options = BRIEF | {"priors": {"mean": {"brand[Birch]": pm.Normal.dist(5, 0.1)}}}
    plan = pc.generate_design(
        {"brand": ["Aster", "Birch"]}, versions=1, tasks=4, options=2, random_seed=0
    )
    study = {"respondents": 10, "mean": {}, "sd": 1, "repeats": 2, "family": "picked"}

    def results(executor):
        return (
            pc.cross_validate(FORMULA, DATA, folds=2, executor=executor, **options),
            pc.power("choice ~ (brand | id)", plan, executor=executor, **study, **options),
        )

    local = {"host": "127.0.0.1", "dashboard_address": None}
    with (
        distributed.LocalCluster(n_workers=1, threads_per_worker=2, **local) as cluster,
        distributed.Client(cluster) as client,
    ):
        remote = results(client.get_executor())
    for found, expected in zip(remote, results(None), strict=True):
        pd.testing.assert_frame_equal(found, expected, check_exact=True)
    # Only so absurd a prior would miss by this much, so it reached the fits.
    assert remote[1].rmse.iloc[0] > 4


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"folds": 1}, "at least 2"),
        ({"folds": 31, "leave_out": "respondents"}, "30 respondents"),
        ({"leave_out": "rows"}, "leave_out="),
        ({"family": "normal"}, "first choice"),
    ],
)
def test_bad_requests_are_refused_before_any_fit(fitted, change, message):
    with pytest.raises(ValueError, match=message):
        pc.cross_validate(FORMULA, DATA, **BRIEF | change)
    assert not fitted


def test_arguments_about_the_stored_fit_are_refused():
    with pytest.raises(TypeError, match="keep="):
        pc.cross_validate(FORMULA, DATA, keep=["commuter"], **BRIEF)


def test_ctrl_c_stops_all_the_fits(monkeypatch):
    extend = driver._Run.extend
    calls = []

    def interrupted(run, count):
        calls.append(count)
        extend(run, 5)
        raise KeyboardInterrupt

    monkeypatch.setattr(driver._Run, "extend", interrupted)
    with pytest.raises(KeyboardInterrupt):
        pc.cross_validate(FORMULA, DATA, **BRIEF)
    assert len(calls) == 1
