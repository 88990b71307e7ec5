"""Answers that amount to several choices: ranks, best and worst, dual response, allocations.

Each family says once, in its `stages`, which choices an answer stands for. That runs on NumPy
arrays for the structured sampler and `mle`, and on PyTensor tensors for the PyMC distributions.
"""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pymc_conjoint.families.base import Choices, read_numbers, refuse
from pymc_conjoint.families.choice import Choice

type Describe = Callable[[int], str]


class Stages(NamedTuple):
    """The choices that make up an answer.

    Attributes
    ----------
    sign : array, (stage,)
        -1 where the worst option is picked, else 1.
    offered, picked : array, (..., stage, alternative)
        The options at each stage, and how many times each was picked.
    """

    sign: Any
    offered: Any
    picked: Any


class StagedFamily(Choice):
    """A family whose answer has a number for each option of a task.

    A subclass sets ``name``, says in `stages` which weighted choices an answer amounts to, and is
    passed to `register_family`. It then has every sampler, `mle` and every estimand.
    """

    allows_implied_none = False

    def __init__(self) -> None:
        self.likelihood = f"staged_{self.name}"

    @abstractmethod
    def stages(self, xp: Any, answer: Any, available: Any, picks: Any) -> Stages:
        """Expand answers (..., alternative), with the array library ``xp``."""

    def observed(self, response: np.ndarray) -> np.ndarray:
        """Return the answers as they are, one for each option."""
        return response.astype(int)

    def picks(self, response: np.ndarray) -> np.ndarray:
        """Return how many options each task asked for."""
        return (response != 0).sum(axis=1)

    def as_choices(
        self, x: np.ndarray, available: np.ndarray, observed: np.ndarray, picks: np.ndarray
    ) -> Choices:
        """Expand each answer into weighted choices, leaving out those with a single option."""
        sign, offered, picked = self.stages(np, observed, available, picks)
        task, stage, option = np.nonzero(picked * (offered.sum(axis=-1, keepdims=True) > 1))
        signed = x[task] * sign[stage, None, None]
        return Choices(
            signed, offered[task, stage], option, task, picked[task, stage, option] * 1.0
        )


class Rank(StagedFamily):
    """A full or top-k ranking: 1 is best, and 0 or a blank is unranked."""

    name = "rank"
    unanswered = ("no ranks", "Rank at least one option.")

    def read(self, column: pd.Series) -> np.ndarray:
        """Return each row's rank, or 0."""
        return np.nan_to_num(read_numbers(column))

    def check_answers(self, response: np.ndarray, task: np.ndarray, describe: Describe) -> None:
        """Refuse ranks that are not 1, 2, 3 and so on, once each."""
        ranked = response != 0
        expected = pd.Series(response).where(ranked).groupby(task).rank(method="first").to_numpy()
        refuse(
            ranked & (response != expected),
            describe,
            "Ranks are tied or skipped",
            "They run 1, 2, 3 and so on, once each; leave unranked options blank.",
        )

    def stages(self, xp: Any, answer: Any, available: Any, picks: Any) -> Stages:
        """Pick each rank in turn from the options that are left."""
        place, rank = xp.arange(answer.shape[-1])[:, None] + 1, answer[..., None, :]
        left = xp.equal(rank, 0) | (rank >= place)
        return Stages(
            xp.ones_like(place[:, 0]), available[..., None, :] & left, xp.equal(rank, place)
        )


class BestWorst(StagedFamily):
    """The best (1) and the worst (-1) option of each task.

    The worst comes from the options left after the best ("sequential"), or from them all
    ("whole"). The second is a pseudo-likelihood, since it lets one option be both.
    """

    name = "best_worst"
    unanswered = (
        "no best",
        "Mark the best 1 and, if there is one, the worst -1. One option cannot be both.",
    )

    def __init__(self, form: str) -> None:
        self.form, self.is_pseudo, self.likelihood = form, form == "whole", f"best_worst_{form}"

    def read(self, column: pd.Series) -> np.ndarray:
        """Return 1, -1 or 0 for each row."""
        return read_numbers(column)

    def check_answers(self, response: np.ndarray, task: np.ndarray, describe: Describe) -> None:
        """Refuse several bests or worsts. A best without a worst is still an answer."""
        best, worst = (np.bincount(task, response == mark)[task] for mark in (1, -1))
        stray = ~np.isin(np.nan_to_num(response), (1, 0, -1))
        refuse(
            stray | (best > 1) | (worst > 1),
            describe,
            "The marks are not one best and one worst",
            "Mark the best 1, another option -1, and the rest 0.",
        )

    def is_answer(self, response: np.ndarray) -> np.ndarray:
        """Flag the best options."""
        return response == 1

    def stages(self, xp: Any, answer: Any, available: Any, picks: Any) -> Stages:
        """Pick the best by utility, and the worst by its negative."""
        best, worst = xp.equal(answer, 1), xp.equal(answer, -1)
        second = available & ~(best & np.array(self.form == "sequential"))
        offered = xp.stack([available | second, second], axis=-2)
        return Stages(np.array([1, -1]), offered, xp.stack([best, worst], axis=-2))


class DualResponse(StagedFamily):
    """A forced choice, then whether they would really buy it.

    The last option is none. The answer marks the chosen profile, and none too if they would not.
    Where the second question was not asked, none is not on offer.
    """

    name, follows_up = "dual_response", True
    unanswered = ("no choice", "Mark the chosen row, even if they would not buy it.")

    def picks(self, response: np.ndarray) -> np.ndarray:
        """Return one for each task."""
        return np.ones(len(response), dtype=int)

    def stages(self, xp: Any, answer: Any, available: Any, picks: Any) -> Stages:
        """Let a buyer pick from all options, and anyone else a profile and then none."""
        is_none = xp.equal(xp.arange(answer.shape[-1]), answer.shape[-1] - 1)
        marked = answer > 0
        first = available & ~(marked & is_none)
        offered = xp.stack([first, available | first], axis=-2)
        return Stages(
            np.array([1, 1]), offered, xp.stack([marked & ~is_none, marked & is_none], axis=-2)
        )


class Allocation(StagedFamily):
    """A constant sum split over the options, counted as ``picks`` independent choices."""

    name, is_pseudo = "allocation", True
    unanswered = ("an allocation that sums to nothing", "Give some option a positive amount.")

    def read(self, column: pd.Series) -> np.ndarray:
        """Return each row's amount."""
        return read_numbers(column)

    def check_answers(self, response: np.ndarray, task: np.ndarray, describe: Describe) -> None:
        """Refuse negative amounts."""
        refuse(response < 0, describe, "An allocation is negative", "Correct it.")

    def observed(self, response: np.ndarray) -> np.ndarray:
        """Return each option's share of its task's total."""
        return response / response.sum(axis=1, keepdims=True)

    def stages(self, xp: Any, answer: Any, available: Any, picks: Any) -> Stages:
        """Pick each option its share of the times."""
        picked = (answer * picks[..., None])[..., None, :]
        return Stages(np.array([1]), available[..., None, :] & (picked >= 0), picked)
