"""Refusing the AMCEs of a model that fits each profile alone, where the rivals matter."""

import numpy as np

from pymc_conjoint.design.steps import steps_of
from pymc_conjoint.design.study import Study
from pymc_conjoint.inference.ols.grouping import consecutive_tasks
from pymc_conjoint.inference.ols.rivals import rivals_confound, unknown_rivals_confound


def check_rivals_can_be_ignored(study: Study) -> None:
    """Refuse a yes/no or rating model of answers that compete, if rivals are not independent.

    Like least squares, such a model credits a level with its rivals' effects too.
    """
    if not study.per_row or not study.asked:
        return
    response = np.ravel(study.asked["observed"]).astype(float)
    task: np.ndarray | None = study.task_of_profile
    if study.task_size.max() == 1:
        task = consecutive_tasks(study.respondent_index, response)
    variables = study.coding.variables
    levels = [steps_of(variables[name], study.profiles[name]).shown for name in study.attributes]
    if task is None:
        is_confounded = unknown_rivals_confound(response, levels, study.respondent_index)
    else:
        is_confounded = rivals_confound(response, levels, task)
    if is_confounded:
        raise ValueError(
            f"family={study.family!r} fits each profile alone, but a task's profiles compete for "
            "its answer here, and the design did not draw them independently. An AMCE would "
            "include the rivals' effects. Fit with task= and family='choice' ('rank' or "
            "'allocation' for such answers), or use pc.amce_ols."
        )
