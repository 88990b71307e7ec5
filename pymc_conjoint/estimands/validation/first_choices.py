"""The first choice that an answer holds, whatever its family."""

from typing import NamedTuple

import numpy as np

from pymc_conjoint.families.base import Family
from pymc_conjoint.families.staged import StagedFamily


class FirstChoices(NamedTuple):
    """What each task's first stage picked.

    Attributes
    ----------
    picked : ndarray, (task, option)
        How many times each option was picked.
    sign : int
        -1 if that stage asks for the worst option, else 1.
    """

    picked: np.ndarray
    sign: int = 1

    @property
    def shares(self) -> np.ndarray:
        """How much of each task's choice went to each option. A no has none."""
        totals = self.picked.sum(axis=1, keepdims=True)
        return self.picked / np.where(totals > 0, totals, 1)


def require_choices(family: Family) -> None:
    """Refuse ratings and counts."""
    if family.per_row and family.is_rated:
        raise ValueError(
            f"This needs a first choice or a yes/no, and {family.name!r} has neither. Compare "
            "models of ratings with pc.loo."
        )


def first_choices(
    family: Family, observed: np.ndarray, picks: np.ndarray, available: np.ndarray
) -> FirstChoices:
    """Read the first choices from answers in the form of ``design.observed``."""
    require_choices(family)
    if family.per_row:
        return FirstChoices(1.0 * (observed.reshape(-1, 1) == 1))
    if not isinstance(family, StagedFamily):
        return FirstChoices(np.eye(available.shape[1])[observed.astype(int)])
    if family.follows_up:
        # The last option is none, which is the choice of whoever would not buy.
        picked = 1.0 * observed
        picked[observed[:, -1] > 0, :-1] = 0
        return FirstChoices(picked)
    stages = family.stages(np, observed, available, picks)
    picked = 1.0 * stages.picked[:, 0]
    if (stages.offered[:, 0] != available).any() or not picked.any(axis=1).all():
        raise ValueError(
            f"This needs the first stage of {family.name!r} to pick from all of a task's options. "
            "Put such a stage first, or compare models with pc.loo."
        )
    return FirstChoices(picked, int(stages.sign[0]))
