"""What a predictive check counts, in the real choices and in simulated ones."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from pymc_conjoint.estimands.levels import tested_steps
from pymc_conjoint.estimands.validation.answers import Answers
from pymc_conjoint.io.columns import is_number

SPREAD = "between respondents"
SUBGROUPS = "between subgroups"
#: A number with more values than this is cut into thirds, and text is no subgroup past the second.
_MAX_VALUES = 6
_MAX_LABELS = 20


@dataclass(frozen=True)
class Counts:
    """How often each level, or position, is chosen, under the survey weights.

    Attributes
    ----------
    labels : dict
        The levels of each attribute, or the positions.
    cells : sparse array, (level, task * option)
        The weight with which each option counts towards each level.
    """

    labels: dict[str, list[str]]
    cells: sparse.csr_array

    @classmethod
    def of_positions(cls, answers: Answers) -> Self:
        """Count the first option of each task, the second, and so on."""
        position = np.indices(answers.option.shape)[1]
        labels = [str(place + 1) for place in range(position.shape[1])]
        return cls._of(answers, {"position": labels}, {"position": position})

    @classmethod
    def of_levels(cls, answers: Answers) -> Self:
        """Count each level of each attribute, and the none option."""
        study = answers.study
        steps = tested_steps(study)
        labels = {name: step.ranges or step.labels for name, step in steps.items()}
        codes = {name: answers.by_cell(step.shown, -1) for name, step in steps.items()}
        if study.has_none.any():
            labels["none"] = ["none"]
            codes["none"] = answers.by_cell(-np.ones(study.task_size.sum()), 0)
        return cls._of(answers, labels, codes)

    @classmethod
    def _of(
        cls, answers: Answers, labels: dict[str, list[str]], codes: dict[str, np.ndarray]
    ) -> Self:
        weight = answers.study.weights[answers.respondent_index, None] * answers.available
        rows = [
            sparse.csr_array((weight * (codes[name] == level)).reshape(1, -1))
            for name, levels in labels.items()
            for level in range(len(levels))
        ]
        return cls(labels, sparse.vstack(rows, format="csr"))

    def __call__(self, picked: np.ndarray) -> np.ndarray:
        """Count the choices ``picked``, (task, option)."""
        return self.cells @ picked.ravel()


class Differences:
    """The counts of levels, and how far respondents and subgroups stray from them.

    A level's share of its showings is the same for everyone, but for chance, unless people differ.
    Each further statistic adds up the choices above or below that share: of all respondents, for
    an attribute, or of a column's subgroups, over all attributes.
    """

    def __init__(self, answers: Answers) -> None:
        counts = Counts.of_levels(answers)
        cells = counts.cells.tocoo()
        levels = cells.shape[0]
        person = answers.respondent_index[cells.col // answers.option.shape[1]]
        shape = (answers.people * levels, cells.shape[1])
        self._by_person = sparse.csr_array(
            (cells.data, (person * levels + cells.row, cells.col)), shape
        )
        shown = self._by_person.sum(axis=1).reshape(-1, levels)
        self._share_of_showings = shown / np.maximum(shown.sum(axis=0), 1e-300)
        sizes = [len(names) for names in counts.labels.values()]
        self._first_levels = np.cumsum(sizes) - sizes

        self.labels = dict(counts.labels)
        self._has_spread = answers.people < len(answers.picks)
        if self._has_spread:
            self.labels[SPREAD] = list(counts.labels)
        # With one answer to a person, any column of the table would pass for a trait of theirs.
        is_traits = self._has_spread or not answers.study.per_row
        self._subgroups = _subgroups(answers) if is_traits else {}
        if self._subgroups:
            self.labels[SUBGROUPS] = list(self._subgroups)

    def __call__(self, picked: np.ndarray) -> np.ndarray:
        """Compute the statistics of the choices ``picked``, (task, option)."""
        chosen = (self._by_person @ picked.ravel()).reshape(self._share_of_showings.shape)
        totals = chosen.sum(axis=0)
        excess = chosen - self._share_of_showings * totals
        statistics = [totals]
        # Each choice above its share is matched by one below, so the sums are halved.
        if self._has_spread:
            statistics.append(np.add.reduceat(np.abs(excess).sum(axis=0), self._first_levels) / 2)
        gaps = [np.abs(members @ excess).sum() / 2 for members in self._subgroups.values()]
        return np.concatenate([*statistics, gaps])


def _subgroups(answers: Answers) -> dict[str, sparse.csr_array]:
    """Return who is in each subgroup, (subgroup, person), for the columns that describe people."""
    study = answers.study
    others = {study.keys.respondent, study.keys.response, study.keys.task, *study.attributes}
    found = {}
    for name, column in study.people.items():
        if name in others:
            continue
        if is_number(column) and column.nunique() > _MAX_VALUES:
            column = pd.qcut(column, 3, duplicates="drop")
        group, labels = pd.factorize(column, use_na_sentinel=False)
        if 1 < len(labels) <= _MAX_LABELS:
            everyone = np.arange(answers.people)
            found[str(name)] = sparse.csr_array((np.ones(answers.people), (group, everyone)))
    return found
