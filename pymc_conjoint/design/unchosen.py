"""Finding the levels, or the none option, that nobody chose."""

import numpy as np

from pymc_conjoint.design.study import Study
from pymc_conjoint.design.tasks import Tasks

#: With fewer choices than this to expect by chance, having none is no surprise.
_FEWEST_EXPECTED = 10


def find_unchosen(study: Study, tasks: Tasks) -> list[str]:
    """List what was often on offer and never chosen, in the families that ask for choices."""
    if study.family not in ("choice", "dual_response", "allocation"):
        return []
    is_chosen = tasks.response > 0
    chance = tasks.available / tasks.available.sum(axis=1, keepdims=True)
    unchosen = []
    if chance[tasks.none].sum() >= _FEWEST_EXPECTED and not is_chosen[tasks.none].any():
        unchosen.append("the none option")
    for name in study.attributes:
        shown = study.profiles[name]
        levels = study.coding.variables[name].levels
        if not levels and np.isin(shown, (0, 1)).all():
            levels = ["0", "1"]
        if not levels:
            continue
        expected = np.bincount(shown.astype(int), chance[tasks.is_profile], len(levels))
        choices = np.bincount(shown.astype(int), is_chosen[tasks.is_profile], len(levels))
        shunned = np.flatnonzero((expected >= _FEWEST_EXPECTED) & (choices == 0))
        unchosen += [f"{name}[{levels[level]}]" for level in shunned]
    return unchosen
