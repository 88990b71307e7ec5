"""Survey weights as covariates of a hierarchy.

A hierarchy shrinks each person towards the mean of people like them. Unless that mean may depend on
the weight, heavily weighted people are shrunk towards everyone else, and weighting them afterwards
removes only part of the sample's bias.
"""

from dataclasses import replace

import numpy as np
from scipy import linalg

from pymc_conjoint.design.coding import Column, Part
from pymc_conjoint.design.terms import Structure

WEIGHT_TERM = "survey weight"

#: Weights have a mean of one. A part of them with this standard deviation moves a weighted mean
#: by at most as many of the slopes' standard deviations, so it is not worth a column.
NEGLIGIBLE = 0.02


def residuals(values: np.ndarray, covariates: np.ndarray) -> np.ndarray:
    """Return what a constant and the covariates leave unexplained of values with a row a person."""
    basis = orthonormal_basis(covariates)
    return values - basis @ (basis.T @ values)


def orthonormal_basis(covariates: np.ndarray) -> np.ndarray:
    """Return orthonormal columns that span a constant and the covariates, whatever their units."""
    varying = covariates[:, np.ptp(covariates, axis=0) > 0]
    standardised = (varying - varying.mean(axis=0)) / varying.std(axis=0)
    return linalg.orth(np.column_stack([np.ones(len(covariates)), standardised]), rcond=1e-8)


def weight_columns(weights: np.ndarray, covariates: np.ndarray) -> dict[str, np.ndarray]:
    """Return the functions of the weights that the covariates do not explain, by name.

    They have mean zero and variance one, and are orthogonal to each other and to the covariates,
    whose effects therefore keep their meaning.
    """
    is_zero = weights == 0
    candidates = {
        # A regression on the weight itself has the right weighted mean, even if its shape is wrong.
        "linear": weights,
        "log": np.log(np.where(is_zero, 1.0, weights)),
        # People without weight are outside the population, and may be unlike anyone in it.
        "zero": is_zero.astype(float),
    }
    columns: dict[str, np.ndarray] = {}
    for name, values in candidates.items():
        left = residuals(values, np.column_stack([covariates, *columns.values()]))
        if left.std() > NEGLIGIBLE:
            # Rounding gives people who are alike the same number, so that estimands merge them.
            columns[name] = (left / left.std()).round(9)
    return columns


def with_weight_covariates(
    structure: Structure, z: np.ndarray, weights: np.ndarray
) -> tuple[Structure, np.ndarray]:
    """Let the weights shift every coefficient of a hierarchy; also return the new columns of Z.

    Fixed coefficients are shifted too, as they would otherwise be the sample's and not the
    population's. Coefficients that have different covariates get different columns, since those
    covariates explain different parts of the weights.
    """
    coding = structure.coding
    if not (structure.blocks >= 0).any() or not np.ptp(weights):
        return structure, z[:, :0]
    shiftable = [index for index in range(len(coding.coefs)) if index != coding.spread]
    coefs_by_covariates: dict[tuple[int, ...], list[int]] = {}
    for index in shiftable:
        covariates = tuple(np.flatnonzero(structure.shifts[:, index]).tolist())
        coefs_by_covariates.setdefault(covariates, []).append(index)

    columns: list[Column] = []
    values = []
    shifts = []
    for covariates, coefs in coefs_by_covariates.items():
        suffix = f", as for {coding.coefs[coefs[0]].label}" if columns else ""
        for name, column in weight_columns(weights, z[:, list(covariates)]).items():
            part = Part(f"{WEIGHT_TERM}[{name}{suffix}]", [], personal=True)
            columns.append(Column([part], WEIGHT_TERM))
            values.append(column)
            shifts.append(np.isin(np.arange(len(coding.coefs)), coefs))
    extended = replace(
        structure,
        coding=replace(coding, covariates=[*coding.covariates, *columns]),
        shifts=np.vstack([structure.shifts, *shifts]),
    )
    return extended, np.column_stack([z[:, :0], *values])
