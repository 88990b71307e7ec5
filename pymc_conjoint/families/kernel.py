"""The likelihood and its gradient, for many respondents at once.

`WIDTH` respondents form a block and share every instruction. Each option that was not chosen is
stored as its difference from the chosen one, in float32; log-likelihoods are summed in float64.
The PyMC distributions are the readable reference.
"""

from typing import NamedTuple

import numpy as np

from pymc_conjoint.families import responses
from pymc_conjoint.families.base import Choices, Kind
from pymc_conjoint.families.compiling import inner
from pymc_conjoint.families.lanes import WIDTH, aligned_zeros, load, store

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
    kind : int
    mark, code : ndarray, (row, lane)
        Each row's rating, count or nest, and its position in ``marks``.
    marks : ndarray
    coefs : int
        The number of coefficients. Further rows of slopes are the family's own parameters, then
        the logits of the simplexes; further columns of ``x`` are the monotonic terms' steps.
    steps : ndarray, (step, 3)
        For each of those steps, its coefficient and the range of steps in its simplex.
    spread : int
        The coefficient that is the logarithm of an ordinal spread, or -1.
    """

    x: np.ndarray
    absent: np.ndarray
    weight: np.ndarray
    task_rows: np.ndarray
    block_tasks: np.ndarray
    block_rows: np.ndarray
    longest: int
    kind: int
    mark: np.ndarray
    code: np.ndarray
    marks: np.ndarray
    coefs: int
    steps: np.ndarray
    spread: int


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
    choices: Choices, person: np.ndarray, kind: Kind = Kind.CHOICE, points: int = 0
) -> tuple[Panel, np.ndarray]:
    """Lay out padded tasks for the kernel; also return the lane that each person got.

    People, and each person's tasks, are sorted by size, so that neighbours need little padding.
    ``points`` is the length of an ordinal scale, or the number of nests.
    """
    x, available, observed = choices[:3]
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

    marked = 0 if choices.marks is None else block_rows[-1]
    panel = Panel(
        x=aligned_zeros((block_rows[-1], x.shape[2], WIDTH), np.float32),
        absent=aligned_zeros((block_rows[-1], WIDTH), np.float32),
        weight=aligned_zeros((block_tasks[-1], WIDTH), np.float32),
        task_rows=np.column_stack([first_row, first_row + shared_size]),
        block_tasks=block_tasks,
        block_rows=block_rows,
        longest=int(rows_in_block.max()),
        kind=kind.value,
        mark=aligned_zeros((marked, WIDTH), np.float32),
        code=np.zeros((marked, WIDTH), np.int32),
        marks=np.arange(points, dtype=float),
        coefs=x.shape[2],
        steps=np.zeros((0, 3), np.int64),
        spread=-1,
    )
    panel.x[row, :, lane[task]] = differences
    panel.absent[:] = -1e30
    panel.absent[row, lane[task]] = 0
    panel.weight[shared_task, lane] = choices.weight
    if choices.marks is not None:
        codes = marks = choices.marks[task, slot]
        if kind is Kind.NEGATIVE_BINOMIAL:
            distinct, codes = np.unique(marks, return_inverse=True)
            panel = panel._replace(marks=distinct)
        panel.mark[row, lane[task]] = marks
        panel.code[row, lane[task]] = 0 if kind is Kind.NORMAL else codes
    return panel, lane_of


@inner
def log_likelihood(
    panel: Panel, slopes: np.ndarray, value: np.ndarray, gradient: np.ndarray
) -> None:
    """Fill ``value`` (lane,) and ``gradient`` (coef, lane) at ``slopes`` (coef, lane)."""
    steps, lanes = panel.steps, slopes.shape[1]
    if not len(steps):
        return _linear(panel, slopes, slopes, value, gradient, gradient)
    # A step's slope is its coefficient's, times how much its share exceeds an equal one.
    logits, shares = len(slopes) - len(steps), np.empty(len(steps))
    full = np.empty((panel.coefs + len(steps), lanes), np.float32)
    for coef in range(panel.coefs):
        for lane in range(lanes):
            full[coef, lane] = slopes[coef, lane]
    for step in range(len(steps)):
        coef, first, last = steps[step, 0], steps[step, 1], steps[step, 2]
        total = 0.0
        for other in range(first, last):
            total += np.exp(np.float64(slopes[logits + other, 0]) - slopes[logits + step, 0])
        shares[step] = 1 / total
        for lane in range(lanes):
            full[panel.coefs + step, lane] = slopes[coef, lane] * (
                (last - first) * shares[step] - 1
            )
    pull = np.empty(full.shape, np.float32)
    _linear(panel, slopes, full, value, gradient, pull)
    for coef in range(panel.coefs):
        for lane in range(lanes):
            gradient[coef, lane] += pull[coef, lane]
    for step in range(len(steps)):
        coef, first, last = steps[step, 0], steps[step, 1], steps[step, 2]
        for lane in range(lanes):
            force = pull[panel.coefs + step, lane]
            gradient[coef, lane] += force * ((last - first) * shares[step] - 1)
            force *= slopes[coef, lane] * (last - first) * shares[step]
            gradient[logits + step, lane] += force
            for other in range(first, last):
                gradient[logits + other, lane] -= force * shares[other]


@inner
def _linear(
    panel: Panel,
    parameters: np.ndarray,
    slopes: np.ndarray,
    value: np.ndarray,
    gradient: np.ndarray,
    pulls: np.ndarray,
) -> None:
    """Handle utilities that are linear in ``slopes``, whose derivatives go to ``pulls``.

    The family's own ``parameters`` have theirs in ``gradient``; the pairs may be the same arrays.
    """
    x, absent, columns = panel.x, panel.absent, panel.x.shape[1]
    table = responses.own_parameters(panel, parameters)
    # Holds a block's utilities, then minus the derivatives with respect to them.
    work = np.zeros((panel.longest, WIDTH), np.float32)
    for block in range(len(panel.block_rows) - 1):
        lane, start, stop = block * WIDTH, panel.block_rows[block], panel.block_rows[block + 1]

        for row in range(start, stop, _UNROLL):
            u0, u1 = load(absent, (row, 0)), load(absent, (row + 1, 0))
            u2, u3 = load(absent, (row + 2, 0)), load(absent, (row + 3, 0))
            for coef in range(columns):
                slope = load(slopes, (coef, lane))
                u0 += slope * load(x, (row, coef, 0))
                u1 += slope * load(x, (row + 1, coef, 0))
                u2 += slope * load(x, (row + 2, coef, 0))
                u3 += slope * load(x, (row + 3, coef, 0))
            store(work, (row - start, 0), u0)
            store(work, (row - start + 1, 0), u1)
            store(work, (row - start + 2, 0), u2)
            store(work, (row - start + 3, 0), u3)

        for coef in range(len(gradient)):
            store(gradient, (coef, lane), 0.0)
        for coef in range(columns):
            store(pulls, (coef, lane), 0.0)
        if panel.kind == Kind.NESTED.value:
            total = responses.nested(panel, block, work, value, table[0, -1], gradient)
        elif panel.kind >= Kind.NORMAL.value:
            total = responses.ratings(panel, block, work, value, table, parameters, gradient)
        else:
            total = responses.choices(panel, block, work, value)
        store(value, (lane,), total)

        for row in range(start, stop, _UNROLL):
            p0, p1 = load(work, (row - start, 0)), load(work, (row - start + 1, 0))
            p2, p3 = load(work, (row - start + 2, 0)), load(work, (row - start + 3, 0))
            for coef in range(columns):
                pull = p0 * load(x, (row, coef, 0)) + p1 * load(x, (row + 1, coef, 0))
                pull += p2 * load(x, (row + 2, coef, 0))
                pull += p3 * load(x, (row + 3, coef, 0))
                store(pulls, (coef, lane), load(pulls, (coef, lane)) - pull)
