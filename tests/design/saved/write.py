"""Write the fits in this folder, with a release of pymc_conjoint on the path.

PYTHONPATH=RELEASE python tests/design/saved/write.py

Format 1 was written by commit 5004660, and format 2 by commit 45d5f7d.
"""

from pathlib import Path

import numpy as np
import pandas as pd

import pymc_conjoint as pc

PEOPLE = 150
TASKS = 8
MARKET = {"plain": {"eco": 0, "large": 0}, "green": {"eco": 1, "large": 0}}


def study():
    """One person in five has the weight 4 and a mean slope of 2 on eco. The others' is -1."""
    rng = np.random.default_rng(0)
    person, task, _ = np.indices((PEOPLE, TASKS, 2)).reshape(3, -1)
    is_old = np.arange(PEOPLE) % 5 == 0
    slopes = 0.5 * rng.normal(size=(PEOPLE, 2))
    slopes[:, 0] += np.where(is_old, 2, -1)
    profiles = rng.integers(2, size=(len(person), 2))
    utility = (profiles * slopes[person]).sum(axis=1) + rng.gumbel(size=len(person))
    is_best = utility == utility.reshape(-1, 2).max(axis=1).repeat(2)
    columns = {
        "id": person,
        "task": task,
        "eco": profiles[:, 0],
        "large": profiles[:, 1],
        "choice": 1 * is_best,
        "w": np.where(is_old, 4.0, 1.0)[person],
        "region": np.array(["north", "south"])[person % 2],
    }
    return pd.DataFrame(columns)


def main():
    options = {"task": "task", "respondent": "id", "weights": "w", "random_seed": 1}
    sampling = {"draws": 25, "chains": 2, "cores": 1, "progressbar": False}
    fits = {
        "pooled": pc.mle("choice ~ eco + large", study(), draws=50, **options),
        "hierarchy": pc.fit("choice ~ (eco + large | id)", study(), **options, **sampling),
    }
    for name, idata in fits.items():
        version = idata["design"].attrs["format_version"]
        compressed = {
            node.path: {
                variable: {"zlib": True} for variable in node.data_vars if node[variable].size > 99
            }
            for node in idata.leaves
        }
        idata.to_netcdf(Path(__file__).with_name(f"{name}_{version}.nc"), encoding=compressed)


if __name__ == "__main__":
    main()
