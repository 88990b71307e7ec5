"""Checks that the data can tell the coefficients apart."""

import numpy as np
from scipy.linalg import solve_triangular

from pymc_conjoint.design.coding import Column

_TOLERANCE = 1e-9


def within_task_gram(x: np.ndarray, available: np.ndarray) -> np.ndarray:
    """Return the cross-products of the differences between a task's options."""
    first = x[np.arange(len(x)), available.argmax(axis=1)]
    differences = x[available]
    differences -= np.repeat(first, available.sum(axis=1), axis=0)
    return differences.T @ differences


def first_dependence(gram: np.ndarray) -> tuple[int, list[int]] | None:
    """Find the first column that earlier ones determine, and those earlier columns."""
    size = np.sqrt(np.diag(gram))
    if (size == 0).any():
        return int(size.argmin()), []
    correlation = gram / np.outer(size, size)
    root = np.eye(len(gram))
    for index in range(1, len(gram)):
        earlier = root[:index, :index]
        row = solve_triangular(earlier, correlation[:index, index], lower=True)
        if (left := 1 - row @ row) < _TOLERANCE:
            weights = solve_triangular(earlier, row, lower=True, trans="T")
            return index, np.flatnonzero(np.abs(weights) > 1e-4).tolist()
        root[index, : index + 1] = *row, np.sqrt(left)
    return None


def unidentified_coef(coefs: list[Column], index: int, earlier: list[int]) -> ValueError:
    """Explain a dependence that `first_dependence` found among the columns of X."""
    column, others = coefs[index], [coefs[other].label for other in earlier]
    if not others:
        return ValueError(
            f"{column.label!r} is constant within every task, or never shown, so choices say "
            f"nothing about it. Remove the term {column.term!r} or merge that level with another."
        )
    return ValueError(
        f"{column.label!r} is collinear with {others} within tasks, so their effects cannot be "
        "told apart. Remove one of these terms, or merge levels that only appear together. If "
        "the cause is a no-purchase option, declare it with none=."
    )


def check_covariates(z: np.ndarray, covariates: list[Column]) -> None:
    """Refuse columns of Z that are the same for everyone, or collinear."""
    differences = z - z[:1]
    if (found := first_dependence(differences.T @ differences)) is None:
        return
    others = [covariates[index].label for index in found[1]]
    fault = f"collinear with {others}" if others else "the same for every respondent"
    raise ValueError(f"The covariate {covariates[found[0]].label!r} is {fault}. Remove it.")
