"""How well a fit predicts tasks that it was not given."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from pymc_conjoint.design.arrange import arrange_tasks
from pymc_conjoint.design.people import read_weights
from pymc_conjoint.design.steps import combination_codes
from pymc_conjoint.design.study import Study
from pymc_conjoint.design.tasks import Tasks
from pymc_conjoint.estimands.custom import Custom, Utility, unchanged
from pymc_conjoint.estimands.fitted import Fitted
from pymc_conjoint.estimands.levels import tested_steps
from pymc_conjoint.estimands.predict import predicted
from pymc_conjoint.estimands.validation.first_choices import (
    FirstChoices,
    first_choices,
    require_choices,
)
from pymc_conjoint.estimands.validation.overlap import fitted_tasks
from pymc_conjoint.families import get_family
from pymc_conjoint.inference.estimate import point_values
from pymc_conjoint.inference.ols.table import normal_table
from pymc_conjoint.io.columns import is_number
from pymc_conjoint.io.frames import checked_table

_DRAWS, _RESAMPLES = 400, 400
#: A task has observed shares if at least this many people saw it.
_FIXED = 20


def validate(
    idata: xr.DataTree,
    holdout: pd.DataFrame,
    *,
    new: bool | None = None,
    ci_prob: float = 0.95,
    utility: Utility = None,
) -> pd.DataFrame:
    """Score a fit's predictions of held-out first choices, for known and for new respondents.

    Parameters
    ----------
    idata : DataTree
        A fit.
    holdout : DataFrame
        Answered tasks, laid out like the fitted ones. If the fit has survey weights, scores are
        weighted too, and new respondents need that column.
    new, utility
        As in `predict`.
    ci_prob : float
        The probability of the intervals, which come from a Bayesian bootstrap of respondents.

    Returns
    -------
    DataFrame
        Indexed by ``respondents`` ("known" or "new") and ``metric``. Tasks that were fitted
        say nothing of prediction, and are scored apart, as "in-sample". ``hit_rate`` is how often
        the likeliest option was chosen, and ``log_score`` the mean log-probability of the choice.
        ``share_error`` is the mean absolute gap between predicted and observed shares: of the
        options of tasks that 20 or more people saw or, if there are none, of each level's showings.
        The column ``chance`` has the score of equal probabilities.
    """
    return score_holdout(Fitted.open(idata, utility), holdout, new, ci_prob)


def score_holdout(
    fitted: Fitted,
    holdout: pd.DataFrame,
    new: bool | None = None,
    ci_prob: float = 0.95,
    may_overlap: bool = True,
) -> pd.DataFrame:
    """Do what `validate` does. ``may_overlap=False`` vouches that no task was fitted."""
    fitted = fitted.thinned(_DRAWS)
    study = fitted.study
    table = checked_table(holdout, "The holdout")
    tasks, first = _read_answers(study, table)
    # Where a dual response's follow-up was not asked, only the answers tell that none was absent.
    arranged = tasks if get_family(study.family).follows_up else None
    draws = predicted(fitted if first.sign > 0 else _reversed(fitted), table, new, arranged)
    known = draws["known"].values[tasks.row.max(axis=1)]
    profiles = study.read(table.iloc[tasks.row[tasks.is_profile]], "the holdout")
    seen = np.zeros(len(known), dtype=bool)
    if may_overlap:
        seen = fitted_tasks(fitted, tasks, profiles, first.shares)

    picks = first.shares
    chances = _chances(fitted, tasks, draws, known)
    even = tasks.available / tasks.available.sum(1, keepdims=True)
    if study.per_row:
        picks, chances, even = (np.hstack([p, 1 - p]) for p in (picks, chances, even / 2))
    survey_weights = _survey_weights(fitted, table, tasks)
    tables = {}
    for label, kept in {"known": known & ~seen, "new": ~known & ~seen, "in-sample": seen}.items():
        if not kept.any():
            continue
        people, person = np.unique(tasks.respondent_index[kept], return_inverse=True)
        weights = np.random.default_rng(0).exponential(size=(1 + _RESAMPLES, len(people)))
        weights[0] = 1
        weights *= survey_weights[people]
        cells = _share_cells(study, tasks, profiles, kept, picks.shape[1])
        scores = _scores(picks[kept], chances[kept], cells, person, weights)
        chance = _scores(picks[kept], even[kept], cells, person, weights[:1])
        found = normal_table(scores[:, 0], scores[:, 1:].std(axis=1), ci_prob)
        found = found.drop(columns=["z", "p_value"]).assign(chance=chance[:, 0], tasks=kept.sum())
        tables[label] = found.set_axis(["hit_rate", "log_score", "share_error"])
    result = pd.concat(tables, names=["respondents", "metric"])
    result.attrs = {"ci_prob": ci_prob, "estimand": "score"}
    return result


def _read_answers(study: Study, table: pd.DataFrame) -> tuple[Tasks, FirstChoices]:
    family = get_family(study.family)
    require_choices(family)
    keys = study.keys
    if keys.available not in table:
        keys = replace(keys, available=None)
    tasks = arrange_tasks(table, keys, family, [], "error")
    if study.per_row:
        tasks = tasks.singly()
    observed = family.observed(tasks.response)
    return tasks, first_choices(family, observed, family.picks(tasks.response), tasks.available)


def _reversed(fitted: Fitted) -> Fitted:
    """Negate the utility, so that predictions are of the worst option."""
    custom = fitted.custom or Custom(unchanged, fitted.slopes.to_dataset(name="slopes"), [])
    return replace(fitted, custom=replace(custom, exponent=-1.0))


def _survey_weights(fitted: Fitted, table: pd.DataFrame, tasks: Tasks) -> np.ndarray:
    """Return the weight of each of the holdout's respondents: its own, or else the fit's."""
    study = fitted.study
    if np.ptp(study.weights) == 0:
        return np.ones(len(tasks.respondents))
    name = study.weights_column or _find_weights(study)
    if name in table:
        first_task = np.unique(tasks.respondent_index, return_index=True)[1]
        column = table[name].iloc[tasks.row[first_task].max(axis=1)]
        return read_weights(column, tasks.respondents, "respondent")
    member = fitted.positions_of(tasks.respondents)
    if (member < 0).any():
        raise ValueError(
            "The fit has survey weights, so the holdout's new respondents need theirs. Add the "
            f"column {name!r}."
        )
    return study.weights[member]


def _find_weights(study: Study) -> str | None:
    """Find the weights' column in a fit of format 1 or 2, which does not name it."""
    for name, column in study.people.items():
        if is_number(column) and np.allclose(column, column.mean() * study.weights):
            return str(name)
    return None


def _chances(fitted: Fitted, tasks: Tasks, draws: xr.DataArray, known: np.ndarray) -> np.ndarray:
    """Return each option's posterior predictive probability, with any guessing in it."""
    values, guessing = draws.values, np.zeros(len(known))
    if "is_random" in fitted.personal:
        member = fitted.positions_of(tasks.respondents)[tasks.respondent_index]
        share = fitted.population["random_share"][..., None]
        flags = np.where(known, fitted.personal["is_random"].values[..., member], share)
        task_of_row = np.zeros(values.shape[-1], dtype=int)
        task_of_row[tasks.row[tasks.is_profile]] = np.nonzero(tasks.is_profile)[0]
        values, guessing = values * (1 - flags[..., task_of_row]), flags.mean(axis=(0, 1))
    options = 2 if fitted.study.per_row else tasks.available.sum(axis=1)
    chances = tasks.is_profile * (
        point_values(values, draws)[tasks.row] + (guessing / options)[:, None]
    )
    is_none = tasks.none & tasks.available
    return chances + is_none * np.maximum(1 - chances.sum(axis=1, keepdims=True), 0)


def _share_cells(study: Study, tasks: Tasks, profiles: Any, kept: np.ndarray, width: int) -> Any:
    """Return which options of the kept tasks count towards each share, as (option, share)."""
    columns, on_offer = {}, tasks.available[kept]
    for name in study.attributes:
        columns[name] = np.full(tasks.row.shape, np.inf)
        columns[name][tasks.is_profile] = profiles[name]
    kind = combination_codes([c for values in columns.values() for c in values[kept].T])[0]
    task, slot = np.nonzero(on_offer & (np.bincount(kind)[kind] >= _FIXED)[:, None])
    share = kind[task] * width + slot
    if not len(task):
        (task, slot), shares = np.nonzero(tasks.is_profile[kept]), []
        for number, (name, steps) in enumerate(tested_steps(study).items()):
            shares.append(steps.locate(columns[name][kept][task, slot]) * len(columns) + number)
        task = np.tile(task, len(shares))
        slot = np.tile(slot, len(shares))
        share = np.hstack(shares)
    share = np.unique(share, return_inverse=True)[1]
    shape = (len(on_offer) * width, share.max() + 1)
    return sparse.csr_array((np.ones(len(task)), (task * width + slot, share)), shape)


def _scores(
    picks: np.ndarray, chances: np.ndarray, cells: Any, person: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return the three metrics under each row of people's ``weights``."""
    likeliest = np.isclose(chances, chances.max(axis=1, keepdims=True), rtol=1e-9)
    hits = (picks * likeliest).sum(axis=1) / likeliest.sum(axis=1)
    logs = (picks * np.log(np.maximum(chances, 1e-300))).sum(axis=1)
    means = [
        weights @ np.bincount(person, v) / (weights @ np.bincount(person)) for v in (hits, logs)
    ]
    owner = (person.repeat(picks.shape[1]), np.arange(picks.size))
    gap, shown = (
        weights @ (sparse.csr_array((v, owner)) @ cells)
        for v in ((picks - chances).ravel(), np.ones(picks.size))
    )
    # A level may have been shown only to people whose weight is zero.
    is_shown = shown[0] > 0
    return np.array([*means, np.abs(gap[:, is_shown] / shown[:, is_shown]).mean(axis=1)])
