"""Which levels of an attribute its effects compare."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pymc_conjoint.design.steps import Steps, read_values
from pymc_conjoint.design.variables import Variable
from pymc_conjoint.io.columns import label_of


@dataclass(frozen=True)
class Comparison:
    """What an attribute's effects compare.

    Attributes
    ----------
    labels : list of str
    values : ndarray, (level,)
        What each level sets a profile's value to or, if ``relative``, adds to it.
    reference : int
    relative : bool
    """

    labels: list[str]
    values: np.ndarray
    reference: int
    relative: bool = False

    @property
    def reported(self) -> np.ndarray:
        """The levels that get a row: all but the zero step of a relative comparison."""
        return np.arange(int(self.relative), len(self.labels))


def comparisons(
    variables: Mapping[str, Variable],
    steps: Mapping[str, Steps],
    reference: Mapping[str, Any] | None,
    at: Mapping[str, Sequence[float]] | None = None,
    step: Mapping[str, float] | None = None,
) -> dict[str, Comparison]:
    """Turn the arguments ``reference``, ``at`` and ``step`` into each attribute's comparison."""
    if not all(given is None or isinstance(given, Mapping) for given in (reference, at, step)):
        raise TypeError("reference=, at= and step= are dicts, as in {'attribute': value}.")
    reference, at, step = reference or {}, at or {}, step or {}
    if unknown := {*reference, *at, *step} - steps.keys():
        raise ValueError(
            f"reference=, at= or step= names {sorted(unknown)}, which are not attributes that the "
            f"result reports. Use {list(steps)}."
        )
    if factors := [name for name in [*at, *step] if variables[name].levels]:
        raise ValueError(f"at= and step= are for numeric attributes, and {factors} have levels.")
    if several := [
        n for n, v in [*reference.items(), *step.items()] if pd.api.types.is_list_like(v)
    ]:
        raise ValueError(f"reference= and step= take one value for {several[0]!r}.")
    if both := step.keys() & {*at, *reference}:
        raise ValueError(
            f"step= starts from the values shown, so {sorted(both)} take no others in at= or "
            "reference=."
        )
    found = {}
    for name, own in steps.items():
        variable, labels, values = variables[name], own.labels, own.values
        if name in step:
            size = read_values(variable, step[name], "step=")[0]
            found[name] = Comparison(["", f"{size:+g}"], np.array([0, size]), 0, relative=True)
            continue
        if name in at:
            values = pd.unique(read_values(variable, at[name], "at="))
            labels = list(map(label_of, values))
        base = (
            read_values(variable, reference[name], "reference=")[0]
            if name in reference
            else values[0]
        )
        if base not in values:
            labels, values = [label_of(base), *labels], np.append(base, values)
        found[name] = Comparison(labels, values, int(np.flatnonzero(values == base)[0]))
    return found
