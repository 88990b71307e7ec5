"""What a fit remembers of its tasks' ids, so that it can tell them from held-out ones."""

import zlib

import numpy as np
import pandas as pd

from pymc_conjoint.design.tasks import Tasks
from pymc_conjoint.io.columns import label_of

#: Enough to tell ids apart beside a task's options, and too few to give an id away.
_CODES = 2**15


def task_codes(tasks: Tasks) -> np.ndarray:
    """Return a short checksum of each task's id, which is the same in any table."""
    positions, ids = pd.factorize(tasks.ids.iloc[:, -1])
    checksums = [zlib.crc32(label_of(task_id).encode()) % _CODES for task_id in ids]
    return np.array(checksums, dtype=np.int16)[positions]
