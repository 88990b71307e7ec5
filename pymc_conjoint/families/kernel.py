"""The conditional-logit likelihood and its gradient, for many respondents at once.

`WIDTH` respondents form a block and share every instruction. Each option that was not chosen is
stored as its difference from the chosen one, in float32; log-likelihoods are summed in float64.
`ConditionalLogit.logp` is the readable reference.
"""

from typing import NamedTuple

import numpy as np

from pymc_conjoint.families.compiling import inner
from pymc_conjoint.families.lanes import WIDTH, aligned_zeros, exp, load, log, maximum, store, zeros
from pymc_conjoint.families.normal import log_normal_cdf

#: Rows are handled this many at a time, to reuse what is loaded.
_UNROLL = 4


class Panel(NamedTuple):
    """Tasks in the kernel's layout.

    Attributes
    ----------
    x : ndarray, (row, coef, lane)
    absent : ndarray, (row, lane)
        Added to utilities: 0, or hugely negative for padding.
    weight : ndarray, (task, lane)
        Zero for padding.
    task_rows : ndarray, (task, 2)
        The range of rows of each task.
    block_tasks, block_rows : ndarray, (block + 1,)
        Where each block's tasks and rows start.
    longest : int
        The most rows in a block.
    probit : bool
        Whether tasks are pairs whose difference in utility has normal, not logistic, noise.
    """

    x: np.ndarray
    absent: np.ndarray
    weight: np.ndarray
    task_rows: np.ndarray
    block_tasks: np.ndarray
    block_rows: np.ndarray
    longest: int
    probit: bool


def _starts(sizes: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(sizes)]).astype(np.int64)


def _rank_within(group: np.ndarray, key: np.ndarray) -> np.ndarray:
    order = np.lexsort((key, group))
    rank = np.empty_like(order)
    rank[order] = np.arange(len(order)) - _starts(np.bincount(group))[group[order]]
    return rank


def _group_maximum(group: np.ndarray, values: np.ndarray) -> np.ndarray:
    largest = np.zeros(group.max() + 1, dtype=np.int64)
    np.maximum.at(largest, group, values)
    return largest


def pack_panel(
    x: np.ndarray,
    available: np.ndarray,
    observed: np.ndarray,
    person: np.ndarray,
    weight: np.ndarray,
    probit: bool = False,
) -> tuple[Panel, np.ndarray]:
    """Lay out padded tasks for the kernel; also return the lane that each person got.

    People, and each person's tasks, are sorted by size, so that neighbours need little padding.
    """
    rivals = available & (np.arange(x.shape[1]) != observed[:, None])
    task, slot = np.nonzero(rivals)
    differences = (x[task, slot] - x[task, observed[task]]).astype(np.float32)
    size = rivals.sum(axis=1)
    lane_of = np.argsort(np.argsort(-np.bincount(person, size), kind="stable"))
    block, lane = np.divmod(lane_of[person], WIDTH)
    turn = _rank_within(person, -size)
    block_tasks = _starts(_group_maximum(block, turn + 1))
    shared_task = block_tasks[block] + turn
    shared_size = _group_maximum(shared_task, size)
    unpadded = _starts(shared_size)
    rows_in_block = -(-np.diff(unpadded[block_tasks]) // _UNROLL) * _UNROLL
    block_rows = _starts(rows_in_block)
    first_row = unpadded[:-1] + np.repeat(
        (block_rows - unpadded[block_tasks])[:-1], np.diff(block_tasks)
    )
    # Ordering rivals by content makes the draws independent of the table's row order.
    fingerprint = (differences * np.sqrt(np.arange(2.0, x.shape[2] + 2) + np.pi)).sum(axis=1)
    row = first_row[shared_task[task]] + _rank_within(task, fingerprint)

    panel = Panel(
        x=aligned_zeros((block_rows[-1], x.shape[2], WIDTH), np.float32),
        absent=aligned_zeros((block_rows[-1], WIDTH), np.float32),
        weight=aligned_zeros((block_tasks[-1], WIDTH), np.float32),
        task_rows=np.column_stack([first_row, first_row + shared_size]),
        block_tasks=block_tasks,
        block_rows=block_rows,
        longest=int(rows_in_block.max()),
        probit=probit,
    )
    panel.x[row, :, lane[task]] = differences
    panel.absent[:] = -1e30
    panel.absent[row, lane[task]] = 0
    panel.weight[shared_task, lane] = weight
    return panel, lane_of


@inner
def log_likelihood(
    panel: Panel, slopes: np.ndarray, value: np.ndarray, gradient: np.ndarray
) -> None:
    """Fill ``value`` (lane,) and ``gradient`` (coef, lane) at ``slopes`` (coef, lane)."""
    x, absent, weights, task_rows = panel.x, panel.absent, panel.weight, panel.task_rows
    # Holds a block's utilities, then its weighted probabilities.
    work = np.zeros((panel.longest, WIDTH), np.float32)
    for block in range(len(panel.block_rows) - 1):
        lane, start, stop = block * WIDTH, panel.block_rows[block], panel.block_rows[block + 1]

        for row in range(start, stop, _UNROLL):
            u0, u1 = load(absent, (row, 0)), load(absent, (row + 1, 0))
            u2, u3 = load(absent, (row + 2, 0)), load(absent, (row + 3, 0))
            for coef in range(len(slopes)):
                slope = load(slopes, (coef, lane))
                u0 += slope * load(x, (row, coef, 0))
                u1 += slope * load(x, (row + 1, coef, 0))
                u2 += slope * load(x, (row + 2, coef, 0))
                u3 += slope * load(x, (row + 3, coef, 0))
            store(work, (row - start, 0), u0)
            store(work, (row - start + 1, 0), u1)
            store(work, (row - start + 2, 0), u2)
            store(work, (row - start + 3, 0), u3)

        total = zeros(value)
        for task in range(panel.block_tasks[block], panel.block_tasks[block + 1]):
            rows = range(task_rows[task, 0] - start, task_rows[task, 1] - start)
            weight = load(weights, (task, 0))
            if panel.probit:
                first = task_rows[task, 0] - start
                # The bound keeps the square of a padded row finite.
                logp, slope = log_normal_cdf(0.0 - maximum(load(work, (first, 0)), -1e6))
                total += weight * logp
                store(work, (first, 0), weight * slope)
                continue
            # Subtracting the largest utility keeps this exact however extreme they are.
            largest = zeros(work)
            for row in rows:
                largest = maximum(largest, load(work, (row, 0)))
            normaliser = exp(0.0 - largest)
            for row in rows:
                odds = exp(load(work, (row, 0)) - largest)
                store(work, (row, 0), odds)
                normaliser += odds
            total -= weight * (largest + log(normaliser))
            weight /= normaliser
            for row in rows:
                store(work, (row, 0), weight * load(work, (row, 0)))
        store(value, (lane,), total)

        for coef in range(len(slopes)):
            store(gradient, (coef, lane), 0.0)
        for row in range(start, stop, _UNROLL):
            p0, p1 = load(work, (row - start, 0)), load(work, (row - start + 1, 0))
            p2, p3 = load(work, (row - start + 2, 0)), load(work, (row - start + 3, 0))
            for coef in range(len(slopes)):
                pull = p0 * load(x, (row, coef, 0)) + p1 * load(x, (row + 1, coef, 0))
                pull += p2 * load(x, (row + 2, coef, 0))
                pull += p3 * load(x, (row + 3, coef, 0))
                store(gradient, (coef, lane), load(gradient, (coef, lane)) - pull)
