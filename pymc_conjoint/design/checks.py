"""Checks that the data can tell the coefficients apart."""

import numpy as np
from scipy.linalg import solve_triangular

from pymc_conjoint.design.coding import Column
from pymc_conjoint.families.base import rivals_of, task_chunks

_TOLERANCE = 1e-9


def within_task_gram(x: np.ndarray, available: np.ndarray, base: np.ndarray) -> np.ndarray:
    """Return the cross-products of the differences from each task's option ``base``."""
    gram = np.zeros((x.shape[2], x.shape[2]))
    for span in task_chunks(x) if len(gram) else []:
        rows = rivals_of(x[span], available[span], base[span])[0].reshape(len(gram), -1)
        gram += rows @ rows.T
    return gram


def dependent_columns(gram: np.ndarray) -> list[tuple[int, list[int]]]:
    """Find each column that earlier ones determine, and those earlier columns."""
    size = np.sqrt(np.diag(gram))
    size[size == 0] = 1
    correlation = gram / np.outer(size, size)
    root, found = np.zeros_like(gram), []
    kept: list[int] = []
    for index in range(len(gram)):
        earlier = root[: len(kept), : len(kept)]
        row = solve_triangular(earlier, correlation[kept, index], lower=True)
        if (left := correlation[index, index] - row @ row) < _TOLERANCE:
            weights = solve_triangular(earlier, row, lower=True, trans="T")
            found.append((index, [k for k, w in zip(kept, weights, strict=True) if abs(w) > 1e-4]))
        else:
            root[len(kept), : len(kept) + 1] = *row, np.sqrt(left)
            kept.append(index)
    return found


def unidentified_coef(coefs: list[Column], index: int, earlier: list[int]) -> ValueError:
    """Explain a dependence that `dependent_columns` found among the columns of X."""
    column, others = coefs[index], [coefs[other].label for other in earlier]
    if not others:
        return ValueError(
            f"{column.label!r} is constant within every task, or never shown, so choices say "
            f"nothing about it. Remove the term {column.term!r} or merge that level with another."
        )
    return ValueError(
        f"{column.label!r} is collinear with {others}, so their effects cannot be "
        "told apart. Remove one of these terms, or merge levels that only appear together. If "
        "the cause is a no-purchase option, declare it with none=."
    )


def check_covariates(z: np.ndarray, covariates: list[Column]) -> None:
    """Refuse columns of Z that are the same for everyone, or collinear."""
    differences = z - z[:1]
    if not (dependent := dependent_columns(differences.T @ differences)):
        return
    column, earlier = dependent[0]
    others = [covariates[index].label for index in earlier]
    fault = f"collinear with {others}" if others else "the same for every respondent"
    raise ValueError(f"The covariate {covariates[column].label!r} is {fault}. Remove it.")
