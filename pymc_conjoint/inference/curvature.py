"""Scores and information for `mle`, for the families that have parameters of their own."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from pymc_conjoint.design.design import Design
from pymc_conjoint.families.parametric import ARRAYS

_STEP = 2e-4


def by_differences(
    design: Design, x: np.ndarray, weight: np.ndarray, observed: np.ndarray
) -> Callable[[np.ndarray], tuple[float, np.ndarray, np.ndarray]]:
    """Return a function from slopes and unbounded ancillaries to the likelihood's derivatives.

    A task's density depends on its few utilities and on the ancillaries, so differences along
    those are cheap, and the chain rule does the rest exactly.
    """
    family: Any = design.family
    tasks, options, coefs = x.shape
    data = {
        "available": design.available,
        "nest": design.nest,
        "lowest": design.lowest,
        "spread": 1,
    }

    def derivatives(point: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        utility, free = x @ point[:coefs], point[coefs:]
        steps = _STEP * np.eye(options + len(free))

        def at(shift: np.ndarray) -> np.ndarray:
            moved, own = utility + shift[:options], family.constrain(free + shift[options:])
            with np.errstate(all="ignore"):
                logp = family.log_density(
                    ARRAYS, observed, moved[:, 0] if family.per_row else moved, own, **data
                )
            return weight * logp

        def loadings(index: int) -> np.ndarray:
            rows = np.zeros((tasks, len(point)))
            if index < options:
                rows[:, :coefs] = x[:, index]
            else:
                rows[:, coefs + index - options] = 1
            return rows

        centre, sides = at(0 * steps[0]), [(at(step), at(-step)) for step in steps]
        scores = sum(
            loadings(i) * ((up - down) / (2 * _STEP))[:, None] for i, (up, down) in enumerate(sides)
        )
        bends, information = (
            [up + down - 2 * centre for up, down in sides],
            np.zeros((len(point),) * 2),
        )
        for i, j in itertools.combinations_with_replacement(range(len(steps)), 2):
            bend = bends[i]
            if i != j:
                bend = (
                    at(steps[i] + steps[j])
                    + at(-steps[i] - steps[j])
                    - 2 * centre
                    - bends[i]
                    - bends[j]
                )
            part = (loadings(i).T * (bend / (2 * _STEP**2))) @ loadings(j)
            information -= part + part.T
        return float(np.nan_to_num(centre.sum(), nan=-np.inf)), np.asarray(scores), information

    return derivatives
