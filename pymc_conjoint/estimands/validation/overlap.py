"""Which tasks of a holdout the fit has already seen."""

import numpy as np
import pandas as pd
from scipy import stats

from pymc_conjoint.design.task_ids import task_codes
from pymc_conjoint.design.tasks import Tasks
from pymc_conjoint.estimands.fitted import Fitted
from pymc_conjoint.estimands.validation.first_choices import first_choices
from pymc_conjoint.families import get_family

#: People who are asked a task again agree with themselves less often than this.
_RETEST_AGREEMENT = 0.9


def fitted_tasks(
    fitted: Fitted, tasks: Tasks, profiles: dict[str, np.ndarray], picked: np.ndarray
) -> np.ndarray:
    """Flag the holdout's tasks that were fitted, given their profiles and `FirstChoices.shares`.

    A task is a suspect if the same person was shown the same options. That also happens when a
    task is repeated, or by chance in a small design, but then some of the answers differ.
    """
    study = fitted.study
    is_fitted = np.zeros(len(picked), dtype=bool)
    if not study.asked:
        return is_fitted
    seen = _seen(fitted)
    options = np.zeros(picked.shape, np.uint64)
    options[tasks.is_profile] = _profile_hashes(profiles, tasks.is_profile.sum())
    held = _fingerprints(options, picked).assign(task=task_codes(tasks), person=0)
    if study.keys.respondent:
        held["person"] = fitted.positions_of(tasks.respondents)[tasks.respondent_index]

    if "task" in seen:
        is_suspect, agrees = _matches(held, seen, ["person", "task", "options"])
        if agrees[is_suspect].all():
            is_fitted |= agrees
    # The tasks may have been renumbered. One that was fitted twice could match either answer.
    once = seen.drop_duplicates(["person", "options"], keep=False)
    is_suspect, agrees = _matches(held, once, ["person", "options"])
    if stats.binom.sf(agrees.sum() - 1, is_suspect.sum(), _RETEST_AGREEMENT) < 0.05:
        is_fitted |= _matches(held, seen, ["person", "options"])[1]
    return is_fitted


def _seen(fitted: Fitted) -> pd.DataFrame:
    """Describe each question of the fit."""
    study = fitted.study
    asked = study.asked
    hashes = _profile_hashes(study.profiles, study.task_size.sum())
    nones = np.cumsum(study.task_size)[study.has_none > 0]
    is_option = asked["option"] >= 0
    options = np.insert(hashes, nones, 0)[asked["option"] * is_option] * is_option
    family = get_family(study.family)
    first = first_choices(family, asked["observed"], asked["picks"], asked["option"] != -1)
    table = _fingerprints(options, first.shares)
    table["person"] = asked["person"] if study.keys.respondent else 0
    return table.assign(task=asked["task"]) if "task" in asked else table


def _profile_hashes(profiles: dict[str, np.ndarray], count: int) -> np.ndarray:
    table = pd.DataFrame(profiles, index=range(count)).astype(float)
    return pd.util.hash_pandas_object(table, index=False).to_numpy()


def _fingerprints(options: np.ndarray, picked: np.ndarray) -> pd.DataFrame:
    """Sum the hashes of each task's options, and of those picked, so that order is ignored."""
    amounts = np.rint(1000 * picked).astype(np.uint64)
    answer = (options * amounts).sum(axis=1)
    return pd.DataFrame({"options": options.sum(axis=1), "answer": answer})


def _matches(
    held: pd.DataFrame, seen: pd.DataFrame, keys: list[str]
) -> tuple[np.ndarray, np.ndarray]:
    """Flag the held tasks that were seen, going by ``keys``; and those with the same answer too."""

    def is_among(columns: list[str]) -> np.ndarray:
        return pd.MultiIndex.from_frame(held[columns]).isin(pd.MultiIndex.from_frame(seen[columns]))

    return is_among(keys), is_among([*keys, "answer"])
