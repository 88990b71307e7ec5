"""`cross_validate`: refitting a model without some answers, and scoring it on those."""

from collections.abc import Mapping
from concurrent.futures import Executor
from typing import Any, Literal

import numpy as np
import pandas as pd

from pymc_conjoint.design.counts import check_count
from pymc_conjoint.design.design import Design
from pymc_conjoint.design.people import join_respondent_data
from pymc_conjoint.estimands.fitted import Fitted
from pymc_conjoint.estimands.validation.first_choices import first_choices
from pymc_conjoint.estimands.validation.holdout import score_holdout
from pymc_conjoint.experiments.repeats import quiet_fit, run_jobs, seeds
from pymc_conjoint.experiments.survey import design_with_rows, split_arguments
from pymc_conjoint.inference.fit import check_fit_arguments
from pymc_conjoint.io.frames import Table, checked_table


def cross_validate(
    formula: str,
    data: Table,
    *,
    folds: int = 5,
    leave_out: Literal["tasks", "respondents"] = "tasks",
    executor: Executor | None = None,
    random_seed: Any = 0,
    progressbar: bool = True,
    **kwargs: Any,
) -> pd.DataFrame:
    """Hold out each part of the data in turn, fit the rest, and score it with `validate`.

    Parameters
    ----------
    formula, data, **kwargs
        As in `fit`.
    folds : int
        How many parts there are. Their sizes differ by at most one.
    leave_out : {"tasks", "respondents"}
        Whether to hold out some of each person's tasks, or whole people.
    executor : concurrent.futures.Executor, optional
        As in `power`.
    random_seed : int or Generator, optional
        The same seed, 0 by default, gives every model of the same tasks the same folds.
    progressbar : bool
        Whether to show the progress of the fits, in a terminal or a notebook.

    Returns
    -------
    DataFrame
        With the rows of `validate`. ``estimate`` and ``chance`` are means over the folds, weighted
        by their tasks, and ``std_error`` comes from the folds' spread. ``fold_1`` and so on have
        each fold's score, for comparing models in pairs.
    """
    if leave_out not in ("tasks", "respondents"):
        raise ValueError(f"leave_out= must be 'tasks' or 'respondents', not {leave_out!r}.")
    options, for_fit = split_arguments(kwargs)
    check_fit_arguments(for_fit)
    table = checked_table(data, "The data")
    design, rows = design_with_rows(formula, table, options)
    # A family that cannot be scored is refused now, rather than after the first fit.
    first_choices(design.family, design.observed, design.picks, design.available)
    if (people := options.pop("respondent_data", None)) is not None:
        people = checked_table(people, "respondent_data")
        table = join_respondent_data(table, people, design.respondent)
    rng = np.random.default_rng(random_seed)
    of_task = _deal(design, check_count("folds", folds, least=2), leave_out, rng)
    # Rows that missing= drops are in no fold.
    of_row = np.full(len(table), -1)
    of_row[rows[rows >= 0]] = of_task[np.nonzero(rows >= 0)[0]]
    table, of_row = table[of_row >= 0], of_row[of_row >= 0]
    jobs = [
        (formula, table, of_row == fold, options | for_fit, seed)
        for fold, seed in enumerate(seeds(rng, folds))
    ]
    return _pool(run_jobs(_fit_and_score, jobs, design.family.name, executor, progressbar))


def _deal(design: Design, folds: int, leave_out: str, rng: np.random.Generator) -> np.ndarray:
    """Return the fold of each of a design's questions. Those of one task stay together."""
    if leave_out == "respondents" and not design.respondent:
        raise ValueError("leave_out='respondents' needs respondent=, the column that names them.")
    unit = design.respondent_index
    if leave_out == "tasks":
        unit = design.tasks.groupby(list(design.tasks), sort=False).ngroup().to_numpy()
    if folds > (count := unit.max() + 1):
        raise ValueError(f"folds={folds} is more than the {count} {leave_out}. Lower it.")
    # Dealing out one person's tasks before the next's spreads each person's over the folds.
    turn = np.empty(count, dtype=int)
    turn[unit] = rng.permutation(len(design.respondents))[design.respondent_index]
    return np.lexsort([rng.random(count), turn]).argsort()[unit] % folds


def _fit_and_score(
    formula: str, data: pd.DataFrame, held: np.ndarray, options: Mapping[str, Any], seed: int
) -> pd.DataFrame:
    fitted = Fitted.open(quiet_fit(formula, data[~held], options, seed))
    return score_holdout(fitted, data[held], may_overlap=False)


def _pool(tables: list[pd.DataFrame]) -> pd.DataFrame:
    scores, chances, tasks = (
        pd.concat({f"fold_{n}": table[name] for n, table in enumerate(tables, 1)}, axis=1)
        for name in ("estimate", "chance", "tasks")
    )
    weights = tasks.div(tasks.sum(axis=1), axis=0)
    pooled = {
        "estimate": (scores * weights).sum(axis=1),
        "std_error": scores.sem(axis=1),
        "chance": (chances * weights).sum(axis=1),
        "tasks": tasks.sum(axis=1).astype(int),
    }
    return pd.DataFrame(pooled).join(scores)
