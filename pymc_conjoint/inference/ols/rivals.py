"""Whether a design drew each profile's rivals independently of it, as least squares assumes."""

import itertools

import numpy as np
import pandas as pd
from scipy import sparse, stats

from pymc_conjoint.inference.ols.regression import cluster_totals

#: The chance, over all attributes together, of taking independent rivals for dependent ones.
_FALSE_ALARM = 1e-4
#: Totals may differ by this fraction, as those of rounded percentages do.
_ROUNDING = 0.02


def varies_within_tasks(values: np.ndarray, task: np.ndarray) -> np.ndarray:
    """Tell, for each column, whether two profiles of a task differ. The rows are in task order."""
    follows_rival = task[1:] == task[:-1]
    return (values[1:] != values[:-1])[follows_rival].any(axis=0)


def is_single_choice(response: np.ndarray, task: np.ndarray) -> bool:
    """Tell whether at most one profile of each task is chosen."""
    return bool(np.isin(response, (0, 1)).all() and np.bincount(task, response).max() <= 1)


def is_constant_sum(response: np.ndarray, task: np.ndarray) -> bool:
    """Tell whether all tasks of a size have the same total, as ranks and allocations do."""
    totals = pd.Series(np.bincount(task, response)).groupby(np.bincount(task))
    return bool(np.allclose(totals.min(), totals.max(), rtol=_ROUNDING))


def relative_to_rivals(x: np.ndarray, task: np.ndarray) -> np.ndarray:
    """Subtract the rivals' mean from each column that varies within tasks.

    What one profile gains in a constant sum, its rivals lose between them. So the coefficients of
    these columns are the effects of a profile's own levels, with its rivals held fixed.
    """
    rivals_total = cluster_totals(x, task, task.max() + 1)[task] - x
    rivals = np.bincount(task)[task] - 1
    return np.where(varies_within_tasks(x, task), x - rivals_total / rivals[:, None], x)


def rivals_confound(response: np.ndarray, levels: list[np.ndarray], task: np.ndarray) -> bool:
    """Tell whether a task's profiles compete for its answer, and were not drawn independently."""
    if not (is_single_choice(response, task) or is_constant_sum(response, task)):
        return False
    order = np.argsort(task, kind="stable")
    ordered = [shown[order] for shown in levels]
    attributes = [shown for shown in ordered if varies_within_tasks(shown, task[order])]
    return _levels_depend_on_rivals(attributes, task[order])


def unknown_rivals_confound(
    response: np.ndarray, levels: list[np.ndarray], person: np.ndarray
) -> bool:
    """Tell the same where the tasks are unknown, by taking each person's rows as one task.

    Only people with the usual number of rows count, so that a few lost rows hide nothing.
    """
    sizes = np.bincount(person)
    usual = np.bincount(sizes[sizes > 0]).argmax()
    kept = sizes[person] == usual
    if usual < 2 or not np.ptp(response[kept]):
        return False
    task = pd.factorize(person[kept])[0]
    return rivals_confound(response[kept], [shown[kept] for shown in levels], task)


def _levels_depend_on_rivals(attributes: list[np.ndarray], task: np.ndarray) -> bool:
    """Test whether a profile's levels say anything about those of its rivals.

    ``attributes`` has each profile's level of each attribute, counted from 0.
    """
    in_profile = [_indicators(levels) for levels in attributes]
    in_task = [_indicators(task).T @ indicators for indicators in in_profile]
    p_values = []
    for first, second in itertools.combinations_with_replacement(range(len(attributes)), 2):
        same_task = in_task[first].T @ in_task[second]
        same_profile = in_profile[first].T @ in_profile[second]
        pairs = (same_task - same_profile).toarray()
        p_values.append(_table_p_value(pairs, is_symmetric=first == second))
        if first == second:
            p_values.append(_ties_p_value(pairs))
    return any(p_value < _FALSE_ALARM / len(p_values) for p_value in p_values)


def _indicators(codes: np.ndarray) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(codes)), (np.arange(len(codes)), codes)))


def _table_p_value(pairs: np.ndarray, is_symmetric: bool) -> float:
    """Test a table of profiles' levels by their rivals' for independence, as Pearson did."""
    expected = stats.contingency.expected_freq(pairs)
    # Adding to the variance keeps one showing of two rare levels from counting as evidence.
    statistic = ((pairs - expected) ** 2 / (expected + 2)).sum()
    rows, columns = pairs.shape
    if is_symmetric:
        # Each two profiles are in the table twice, once from either side.
        return stats.chi2.sf(statistic / 2, rows * (rows - 1) / 2)
    return stats.chi2.sf(statistic, (rows - 1) * (columns - 1))


def _ties_p_value(pairs: np.ndarray) -> float:
    """Test the number of rivals that share a level, which is what most designs control."""
    count = pairs.sum() / 2
    share = pairs.sum(axis=0) / pairs.sum()
    chance = share @ share
    # The variance given the levels' frequencies, which were estimated from the same profiles.
    variance = count * (chance - 2 * (share**3).sum() + chance**2)
    excess = np.trace(pairs) / 2 - count * chance
    return stats.chi2.sf(excess**2 / (variance + 2), 1)
