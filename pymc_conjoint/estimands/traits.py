"""What a model knows about people, and whether that covers a subgroup or a set of weights."""

import itertools
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from pymc_conjoint.design.steps import combination_codes
from pymc_conjoint.design.study import Study
from pymc_conjoint.design.weights import NEGLIGIBLE, orthonormal_basis, residuals
from pymc_conjoint.estimands.fitted import Fitted
from pymc_conjoint.io.columns import is_number, label_of


def code_people(study: Study, people: pd.DataFrame, source: str) -> tuple[np.ndarray, np.ndarray]:
    """Return people's covariates, centred like the fitted respondents', and their part of X.

    The covariates lack the last columns of Z, which stand for the survey weights.
    """
    coding = study.coding
    coded = coding.read(people, source, personal=True)
    fitted = coding.read(study.people, source, personal=True)
    centre = coding.covariate_matrix(fitted, len(study.people)).mean(axis=0)
    z = coding.covariate_matrix(coded, len(people)) - centre
    count = z.shape[1] - study.weight_covariates.shape[1]
    return z[:, :count], coding.person_matrix(coded, len(people))


@dataclass(frozen=True)
class Traits:
    """The fitted respondents, as the model sees them.

    Attributes
    ----------
    z, multiplier : ndarray, (respondent, covariate) and (respondent, column)
        Their rows of Z, and their part of X.
    variables : DataFrame
        Their columns that the model reads.
    """

    z: np.ndarray
    multiplier: np.ndarray
    variables: pd.DataFrame

    @classmethod
    def of(cls, fitted: Fitted) -> Self:
        """Read the traits of a fit's respondents."""
        study = fitted.study
        z, multiplier = code_people(study, study.people, "the data")
        if study.weight_covariates.size:
            z = np.hstack([z, study.weight_covariates])
        names = {*study.coding.variables, *(fitted.custom.names if fitted.custom else [])}
        return cls(z, multiplier, study.people[[name for name in study.people if name in names]])

    def of_attribute(self, study: Study, name: str) -> Self:
        """Keep the traits that a pooled model interacts with one attribute."""
        coding = study.coding
        is_own = [name in coding.names(personal=False, columns=[c]) for c in coding.columns]
        own = list(itertools.compress(coding.columns, is_own))
        return replace(
            self,
            multiplier=self.multiplier[:, is_own],
            variables=self.variables[coding.names(personal=True, columns=own)],
        )

    @property
    def matrix(self) -> np.ndarray:
        """Every number by which the model tells people apart."""
        return np.hstack([self.z, self.multiplier])

    def explain_column(self, column: pd.Series) -> bool:
        """Tell whether the model can give each value of a column slopes of its own.

        That holds for one of its variables under any name, for bands or merged levels of one, and
        for groups that its covariates single out, such as those that the weights came from.
        """
        codes = pd.factorize(column.astype(object).map(label_of))[0]
        count = codes.max() + 1
        for name, variable in self.variables.items():
            levels = pd.factorize(variable)[0]
            if not _is_constant_within(codes, levels):
                continue
            if name == column.name or not is_number(variable):
                return True
            changes = np.count_nonzero(np.diff(codes[np.argsort(variable.to_numpy())]))
            # Ids are "bands" of any number without ties, and the model knows nothing of them.
            is_copy = is_number(column) and np.array_equal(column, variable)
            if is_copy or (changes == count - 1 and count <= len(codes) / 2):
                return True
        basis = orthonormal_basis(self.matrix)
        if count > basis.shape[1]:
            return False
        indicators = np.eye(count)[codes]
        return np.allclose(basis @ (basis.T @ indicators), indicators, atol=1e-6)

    def explain_weights(self, weights: np.ndarray) -> bool:
        """Tell whether weights say nothing about a person that the model does not know."""
        return self._explain(weights, np.ones(len(weights), dtype=bool))

    def explain_reweighting(self, fitted: np.ndarray, wanted: np.ndarray) -> bool:
        """Tell whether other weights than a pooled fit's only change the mix of known groups."""
        counted = fitted > 0
        if wanted[~counted].any():
            return False
        ratios = wanted[counted] / fitted[counted]
        return self._explain(ratios / ratios.mean(), counted)

    def _explain(self, weights: np.ndarray, rows: np.ndarray) -> bool:
        if not np.ptp(weights) or residuals(weights, self.matrix[rows]).std() <= NEGLIGIBLE:
            return True
        if self.variables.columns.empty:
            return False
        cell = combination_codes([column[rows] for _, column in self.variables.items()])[0]
        # Where few people share a cell, as with a continuous covariate, any weights would pass.
        is_shared = cell.max() < len(cell) / 2
        return bool(is_shared) and _is_constant_within(weights.round(9), cell)


def _is_constant_within(values: np.ndarray, group: np.ndarray) -> bool:
    _, first, position = np.unique(group, return_index=True, return_inverse=True)
    return np.array_equal(values, values[first][position])
