"""Weighted least squares, with each respondent's influence on the estimates."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg, sparse, stats

from pymc_conjoint.design.checks import dependent_columns


@dataclass(frozen=True)
class Estimates:
    """Estimates (estimate,) and each cluster's influence on them (cluster, estimate).

    The influences' cross-products are the clustered covariance, so differences between
    estimates get theirs by subtraction, whatever respondents they share.
    """

    value: np.ndarray
    influence: np.ndarray

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        """Put several sets of estimates side by side."""
        values = np.hstack([part.value for part in parts])
        return cls(values, np.hstack([part.influence for part in parts]))


def cluster_totals(values: np.ndarray, cluster: np.ndarray, clusters: int) -> np.ndarray:
    """Sum rows by cluster."""
    members = (np.ones(len(cluster)), (cluster, np.arange(len(cluster))))
    return sparse.csr_array(members, shape=(clusters, len(cluster))) @ values


def small_sample_factor(cluster: np.ndarray) -> float:
    """Return the square root of G / (G - 1), as R's survey package uses; NaN for one cluster."""
    count = np.unique(cluster).size
    return np.sqrt(count / (count - 1)) if count > 1 else np.nan


def independent_columns(gram: np.ndarray) -> np.ndarray:
    """Find the columns that earlier ones do not determine, from their cross-products."""
    dependent = [index for index, _ in dependent_columns(gram)]
    return np.setdiff1d(np.arange(len(gram)), dependent)


def is_identified(contrasts: np.ndarray, gram: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Flag the contrasts that treat each dropped column as the mix of kept ones that it is."""
    mixes = np.linalg.solve(gram[np.ix_(kept, kept)], gram[kept])
    return np.abs(contrasts[:, kept] @ mixes - contrasts).max(axis=1) < 1e-5


def regress(
    y: np.ndarray,
    x: np.ndarray,
    weight: np.ndarray,
    cluster: np.ndarray,
    clusters: int,
    contrasts: np.ndarray,
) -> Estimates:
    """Estimate ``contrasts`` (estimate, column) of the coefficients; NaN if not identified."""
    # statsmodels takes a second to import, so it waits until it is needed.
    from statsmodels.regression.linear_model import WLS

    size = np.abs(x).max(axis=0)
    x, contrasts = x / np.where(size, size, 1), contrasts / np.where(size, size, 1)
    gram = (x.T * weight) @ x
    kept = independent_columns(gram)
    fit = WLS(y, x[:, kept], weight).fit(method="qr")
    bread, weighted = fit.normalized_cov_params, x[:, kept] * weight[:, None]
    is_known = is_identified(contrasts, gram, kept)
    contrasts = np.where(is_known[:, None], contrasts[:, kept], np.nan)
    scores = cluster_totals(weighted * fit.resid[:, None], cluster, clusters)
    influence = small_sample_factor(cluster) * scores @ bread @ contrasts.T
    return Estimates(contrasts @ fit.params, influence)


def score_test(
    y: np.ndarray, null: np.ndarray, extra: np.ndarray, weight: np.ndarray, cluster: np.ndarray
) -> dict[str, float]:
    """Test whether ``extra`` columns add to a regression on ``null``, clustered by respondent.

    Residuals come from the null model. A Wald test with dozens of levels and a few hundred
    respondents rejects far too often.
    """
    both = np.hstack([null, extra]) * np.sqrt(weight)[:, None]
    kept = independent_columns(both.T @ both)
    basis = linalg.qr(both[:, kept], mode="economic")[0]
    base, tested = np.split(basis, [int((kept < null.shape[1]).sum())], axis=1)
    y = y * np.sqrt(weight)
    residual = y - base @ (base.T @ y)
    scores = cluster_totals(tested * residual[:, None], cluster, cluster.max() + 1)
    # The statistic is the explained sum of squares of ones on the clusters' scores.
    fit, _, rank, _ = linalg.lstsq(scores, np.ones(len(scores)), cond=1e-8)
    statistic = float(scores.sum(axis=0) @ fit)
    is_testable = 0 < rank < np.unique(cluster).size
    p_value = stats.chi2.sf(statistic, rank) if is_testable else np.nan
    return {"statistic": statistic, "df": rank, "p_value": p_value}


def interactions(x: np.ndarray, z: np.ndarray) -> np.ndarray:
    """Return every product of a column of ``x`` and one of ``z``."""
    return (z[:, :, None] * x[:, None]).reshape(len(x), -1)
