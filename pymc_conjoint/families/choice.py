"""The pick-one response: its checks, likelihood and draws."""

from collections.abc import Callable

import numpy as np

from pymc_conjoint.families.base import Family


class Choice(Family):
    """One option picked from each task."""

    name, link, likelihood, per_row = "choice", "logit", "conditional_logit", False

    def check(
        self,
        response: np.ndarray,
        available: np.ndarray,
        task: np.ndarray,
        describe: Callable[[int], str],
    ) -> None:
        """Refuse an unavailable choice, or several in one task."""
        super().check(response, available, task, describe)
        picks = np.bincount(task, response == 1)[task]
        if (picks > 1).any():
            row = int((picks > 1).argmax())
            raise ValueError(
                f"{picks[row]:.0f} options are chosen in {describe(row)}; a task has exactly one "
                "choice. Correct the rows or, if task numbers restart for each person, name the "
                "person's column with respondent=."
            )

    def as_choices(self, x: np.ndarray, available: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return X and availability as they are."""
        return x, available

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
