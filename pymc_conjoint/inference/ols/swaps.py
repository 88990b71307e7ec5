"""The changes of level that an AMCE averages over."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pymc_conjoint.design.coding import Coding
from pymc_conjoint.design.comparisons import Comparison
from pymc_conjoint.design.steps import combination_codes
from pymc_conjoint.inference.ols.rows import Rows


@dataclass(frozen=True)
class Swaps:
    """What giving a subgroup's profiles each level of one attribute does to their coded rows.

    Profiles whose coded rows change alike are of one kind.

    Attributes
    ----------
    compared : Comparison
    kind, weight : ndarray, (profile,)
    changes : list of ndarray, (kind, column)
        For each level, the change from the row as it was shown.
    allowed : ndarray, (kind, level)
        Whether the design allows both the level and the reference.
    """

    compared: Comparison
    kind: np.ndarray
    weight: np.ndarray
    changes: list[np.ndarray]
    allowed: np.ndarray

    @classmethod
    def of(
        cls,
        rows: Rows,
        coding: Coding,
        name: str,
        compared: Comparison,
        group: np.ndarray,
        common_support: bool,
    ) -> Self:
        """Work out the swaps of the attribute ``name``, for the rows flagged in ``group``."""
        coded = {other: column[group] for other, column in rows.resolver.coded.items()}
        columns = [c for c in coding.coefs if name in coding.names(personal=False, columns=[c])]
        others = [other for other in coding.names(personal=False, columns=columns) if other != name]

        # Cells of the interacting factors weigh equally. Numbers and traits weigh as sampled.
        factors = [
            steps.shown[group]
            for other, steps in rows.constraints.steps.items()
            if other in others and steps.ranges is None
        ]
        cell = combination_codes([np.zeros(group.sum()), *factors])[0]
        weight = rows.weight[group] / np.bincount(cell, rows.weight[group])[cell]

        partners = [rows.steps[other].shown[group] for other in rows.constraints.partners(name)]
        kind, first = combination_codes([coded[name], *(coded[n] for n in others), *partners])
        examples = {other: column[first] for other, column in coded.items()}
        values = compared.values + compared.relative * examples[name][:, None]
        shown = coding.profile_matrix(examples, len(first))
        changes = [
            coding.profile_matrix(examples | {name: column}, len(first)) - shown
            for column in values.T
        ]

        levels = {other: rows.steps[other].locate(column) for other, column in examples.items()}
        allowed = rows.allowed(name, levels) | (not common_support)
        allowed = np.take_along_axis(allowed, rows.steps[name].locate(values), axis=1)
        return cls(compared, kind, weight, changes, allowed & allowed[:, [compared.reference]])

    def shares(self, level: int) -> np.ndarray:
        """Return each profile's share in a level's effect; NaN if no profile may take it."""
        weight = self.weight * self.allowed[self.kind, level]
        return weight / (weight.sum() or np.nan)

    def contrasts(self) -> np.ndarray:
        """Return, for each reported level, the mean change in a coded row from the reference."""
        reference = self.compared.reference
        contrasts = np.zeros((len(self.changes), self.changes[0].shape[1]))
        for level in set(self.compared.reported) - {reference}:
            share = np.bincount(self.kind, self.shares(level))
            contrasts[level] = share @ (self.changes[level] - self.changes[reference])
        return contrasts[self.compared.reported]
