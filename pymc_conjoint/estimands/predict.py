"""Choice probabilities for new tasks."""

import difflib
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pymc_conjoint.design.arrange import arrange_tasks
from pymc_conjoint.design.estimability import Estimability
from pymc_conjoint.design.people import constant_columns
from pymc_conjoint.design.study import Study
from pymc_conjoint.design.tasks import Tasks
from pymc_conjoint.estimands.audience import Audience
from pymc_conjoint.estimands.custom import Utility
from pymc_conjoint.estimands.fitted import Fitted
from pymc_conjoint.estimands.menu import Questions
from pymc_conjoint.estimands.prediction import predict_totals
from pymc_conjoint.estimands.traits import code_people
from pymc_conjoint.families import get_family
from pymc_conjoint.io.frames import checked_table

#: How many pairs of simulated people stand for each new respondent.
_PAIRS = 64


def predict(
    idata: xr.DataTree,
    data: pd.DataFrame,
    *,
    new: bool | None = None,
    category: Any = None,
    utility: Utility = None,
) -> xr.DataArray:
    """Compute the probability that each row of a long table is chosen, or its mean rating.

    Parameters
    ----------
    idata : DataTree
        A fit.
    data : DataFrame
        Tasks laid out like the fitted ones. The response is not needed, nor are the covariates of
        known respondents.
    new : bool, optional
        By default, an id that the fit knows gets that person's slopes, and anyone else is a new
        person from the population. True makes everyone new; False refuses unknown ids. A table
        without the respondents' column needs True.
    category : optional
        As in `marginal_means`.
    utility : callable, optional
        As in `shares`.

    Returns
    -------
    DataArray, (chain, draw, [category,] row)
        In the table's order. Unavailable rows are zero, and an implied none has what is left.
        The coordinate ``known`` says which rows used a fitted respondent's own slopes.
    """
    return Fitted.open(idata, utility).for_categories(
        category, lambda fitted: predicted(fitted, data, new)
    )


def predicted(
    fitted: Fitted, data: pd.DataFrame, new: bool | None, tasks: Tasks | None = None
) -> xr.DataArray:
    """Do what `predict` does, on a fit that is open, and on ``tasks`` if they are arranged."""
    study, table = fitted.study, checked_table(data, "The new data")
    _check_columns(fitted, table, new)
    tasks = tasks or _arrange(study, table)
    name = study.keys.respondent
    if name and name not in table and tasks.is_profile.sum(axis=1).max() > study.task_size.max():
        raise ValueError(f"The new data need the column {name!r}, to tell whose tasks they are.")
    member = np.full(len(tasks.respondents), -1)
    if name in table and not new:
        member = fitted.positions_of(tasks.respondents)
    if new is False and (member < 0).any():
        raise ValueError(
            f"The fit has no respondent {tasks.respondents[member.argmin()]!r}. Correct the id, "
            "or leave new= out to treat them as a new person."
        )
    result = np.zeros((*fitted.slopes.shape[:2], len(table)))
    known = np.zeros(len(table), dtype=bool)
    for is_known in np.unique(member >= 0):
        chosen = (member >= 0) == is_known
        keep = chosen[tasks.respondent_index]
        rows, values = _probabilities(fitted, table, tasks, keep, member[chosen])
        result[..., rows], known[rows] = values, is_known and not fitted.is_pooled
    labels = (
        table.index if table.index.is_unique and table.index.nlevels == 1 else range(len(table))
    )
    labelled = fitted.label("prediction", result, {"row": list(labels)})
    return labelled.assign_coords(known=("row", known))


def _check_columns(fitted: Fitted, table: pd.DataFrame, new: bool | None) -> None:
    """Refuse a table whose missing column would change the predictions without a word."""
    keys = fitted.study.keys
    has_own_slopes = not fitted.is_pooled or bool(fitted.personal)
    needs_ids = new is False or (new is None and has_own_slopes)
    if keys.respondent and keys.respondent not in table and needs_ids:
        raise ValueError(
            f"The new data need the column {keys.respondent!r}, to tell whose tasks they are. If "
            "these are all new people, pass new=True."
        )
    if keys.available and keys.available not in table:
        columns = {str(name).casefold(): name for name in table}
        if alike := difflib.get_close_matches(keys.available.casefold(), columns, 1, cutoff=0.7):
            raise ValueError(
                f"The new data have {columns[alike[0]]!r} but not {keys.available!r}, which says "
                f"what is on offer. Rename it or, if everything is, add {keys.available!r} as 1."
            )


def _arrange(study: Study, table: pd.DataFrame) -> Tasks:
    keys = study.keys
    optional = {"respondent": keys.respondent, "available": keys.available}
    absent: dict[str, Any] = {key: None for key, name in optional.items() if name not in table}
    family = get_family(study.family)
    if family.follows_up:
        # New tasks have a none option, but no answers about it.
        family, absent["none"] = get_family("choice"), "implied"
    if study.per_row:
        absent["task"] = None
    keys = replace(keys, response=None, alternative=None, **absent)
    return arrange_tasks(table, keys, family, [], "error")


def _require_identified(study: Study, shown: Study, rows: pd.Index) -> None:
    """Refuse a task whose predictions would depend on the order of the levels."""
    if (estimability := Estimability.of(study)) is None:
        return
    if not (is_identified := estimability.identifies(shown)).all():
        raise ValueError(
            f"The study cannot compare the options of the task that has row "
            f"{rows[is_identified.argmin()]} of the new data. One has a prohibited combination "
            "with an effect of its own, an attribute that does not apply to it, or other "
            "attributes shown than its rivals have. Remove that task."
        )


def _probabilities(
    fitted: Fitted, table: pd.DataFrame, tasks: Tasks, keep: np.ndarray, member: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Predict the tasks flagged in ``keep``, of people who are all known or all new."""
    study, is_profile = fitted.study, tasks.is_profile[keep]
    if not is_profile.any(axis=1).all():
        raise ValueError("A task of the new data has no profile on offer. Remove it.")
    profile_rows = tasks.row[keep][is_profile]
    profiles = table.iloc[profile_rows]
    person = np.unique(tasks.respondent_index[keep], return_inverse=True)[1]
    people = constant_columns(profiles, person[np.nonzero(is_profile)[0]])
    if varying := [n for n in study.coding.names(personal=True) if n in table and n not in people]:
        raise ValueError(f"{varying} must not vary within a respondent of the new data.")
    known = member[0] >= 0
    if known:
        people = study.people.iloc[member].reset_index(drop=True).assign(**people)
    else:
        fitted.require_population()
    slopes: Any = "mean" if fitted.is_pooled else "own" if known else "new"
    z, multiplier = code_people(study, people, "the new data")
    ones, group = np.ones(len(people)), np.zeros(len(people), dtype=int)
    audience = Audience(
        slopes, z, multiplier, group, ones, ones, {}, np.bincount(person), None, member
    )

    is_none = (tasks.none & tasks.available)[keep]
    shown = replace(
        study,
        profiles=study.read(profiles, "the new data"),
        task_size=is_profile.sum(axis=1),
        has_none=is_none.any(axis=1),
    )
    _require_identified(study, shown, profiles.index)
    if fitted.custom:
        if known:
            profiles = profiles.assign(respondent_index=member[person][np.nonzero(is_profile)[0]])
        columns = fitted.custom.columns_from(study, profiles, shown.task_size, shown.has_none)
        shown = replace(shown, columns=columns)
    each = np.arange(len(profiles))
    questions = [Questions(each, each, each, len(each))]
    answers, weights = predict_totals(fitted, audience, shown, questions, _PAIRS)[:, :, :, 0]
    values = answers / weights
    none_task, none_slot = np.nonzero(is_none & (tasks.row[keep] >= 0))
    bought = np.add.reduceat(values, np.cumsum(shown.task_size) - shown.task_size, axis=-1)
    rows = np.concatenate([profile_rows, tasks.row[keep][none_task, none_slot]])
    return rows, np.concatenate([values, np.maximum(1 - bought[..., none_task], 0)], axis=-1)
