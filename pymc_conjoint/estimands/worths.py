"""Each level of each attribute as a row of the coding, to multiply people's slopes by."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pymc_conjoint.design.applicability import real_steps, real_values
from pymc_conjoint.design.steps import Steps, steps_of
from pymc_conjoint.design.study import Study
from pymc_conjoint.estimands.level_rows import LevelRows, reported_steps
from pymc_conjoint.io.columns import label_of


@dataclass(frozen=True)
class Worths:
    """The levels of some attributes, in turn.

    Attributes
    ----------
    labels : dict
        Each attribute's levels. A number with many values has five across the span tested.
    rows : ndarray, (level, column)
        The mean profile with each level.
    starts : ndarray, (attribute,)
        Where each attribute's levels begin.
    """

    labels: dict[str, list[str]]
    rows: np.ndarray
    starts: np.ndarray

    @classmethod
    def of(cls, study: Study, names: Sequence[str], centred: bool = True) -> Self:
        """Code the levels of the attributes ``names``, as `LevelRows` does.

        "Not shown" is no level. Unless ``centred``, a number that does not apply to some profiles
        keeps its zero, as the origin of its part-worths.
        """
        level_rows = LevelRows(study, centred)
        steps = {}
        for name in names:
            if centred:
                steps[name] = _spanning(real_steps(study, name), real_values(study, name))
            else:
                steps[name] = _spanning(reported_steps(study, name), study.profiles[name])
        rows = [level_rows.at(name, own.values) for name, own in steps.items()]
        starts = np.cumsum([0, *map(len, rows[:-1])])
        return cls({name: own.labels for name, own in steps.items()}, np.vstack(rows), starts)

    @property
    def attribute(self) -> np.ndarray:
        """The position of each level's attribute."""
        return np.searchsorted(self.starts, np.arange(len(self.rows)), side="right") - 1

    @property
    def against_first(self) -> np.ndarray:
        """The rows, less that of each attribute's first level."""
        return self.rows - self.rows[self.starts[self.attribute]]

    @property
    def centred(self) -> np.ndarray:
        """The rows, less the mean of each attribute's."""
        means = np.add.reduceat(self.rows, self.starts) / np.bincount(self.attribute)[:, None]
        return self.rows - means[self.attribute]

    def ranges(self, worths: np.ndarray) -> np.ndarray:
        """Return each attribute's range, given part-worths along the second axis from the end."""
        parts = np.split(worths[..., : len(self.rows), :], self.starts[1:], axis=-2)
        return np.stack([np.ptp(part, axis=-2) for part in parts], axis=-2)


def spanning_steps(study: Study, name: str) -> Steps:
    """Return an attribute's levels, or numbers that reach both ends of those tested."""
    shown = study.profiles[name]
    return _spanning(steps_of(study.coding.variables[name], shown), shown)


def _spanning(steps: Steps, shown: np.ndarray) -> Steps:
    if steps.ranges is None:
        return steps
    values = np.linspace(shown.min(), shown.max(), len(steps.values))
    return replace(steps, labels=[label_of(float(f"{v:.7g}")) for v in values], values=values)
