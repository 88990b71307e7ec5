"""The pick-one response: its checks, likelihood and draws."""

from collections.abc import Callable

import numpy as np

from pymc_conjoint.families.base import Choices, Family


class Choice(Family):
    """One option picked from each task."""

    name, link, likelihood, per_row = "choice", "logit", "conditional_logit", False
    allows_implied_none = True
    unanswered = (
        "no choice",
        "Mark the chosen row or, if no choice means no purchase, pass none='implied'.",
    )

    def check_answers(
        self, response: np.ndarray, task: np.ndarray, describe: Callable[[int], str]
    ) -> None:
        """Refuse several choices in one task."""
        picks = np.bincount(task, response == 1)[task]
        if (picks > 1).any():
            row = int((picks > 1).argmax())
            raise ValueError(
                f"{picks[row]:.0f} options are chosen in {describe(row)}; a task has exactly one "
                "choice. Correct the rows or, if task numbers restart for each person, name the "
                "person's column with respondent=."
            )

    def observed(self, response: np.ndarray) -> np.ndarray:
        """Return the position of each task's chosen option."""
        return response.argmax(axis=1)

    def as_choices(
        self, x: np.ndarray, available: np.ndarray, observed: np.ndarray, picks: np.ndarray
    ) -> Choices:
        """Return the tasks as they are."""
        return Choices(x, available, observed, np.arange(len(x)), np.ones(len(x)))

    def derivatives(
        self, rivals: np.ndarray, offered: np.ndarray, weight: np.ndarray, slopes: np.ndarray
    ) -> tuple[float, np.ndarray, np.ndarray]:
        """Return the weighted log-likelihood, scores (coef, task) and information matrix."""
        rows = rivals.reshape(len(slopes), -1)
        utility = np.where(offered, (slopes @ rows).reshape(offered.shape), -np.inf)
        largest = utility.max(axis=0, initial=0)
        odds = np.exp(utility - largest)
        total = odds.sum(axis=0) + np.exp(-largest)
        pulls = rivals * (odds * (weight / total))
        score = -pulls.sum(axis=1)
        information = pulls.reshape(rows.shape) @ rows.T
        information -= (score / np.where(weight > 0, weight, 1)) @ score.T
        return -weight @ (largest + np.log(total)), score, information

    def draw(self, utility: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw the position of the chosen option along the last axis of ``utility``."""
        return np.argmax(utility + rng.gumbel(size=utility.shape), axis=-1)
