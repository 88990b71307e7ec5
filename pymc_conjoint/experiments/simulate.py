"""A made-up study with known preferences, for examples and tests."""

from typing import Any

import numpy as np
import pandas as pd

from pymc_conjoint.design.counts import check_count
from pymc_conjoint.families.choice import Choice

_ATTRIBUTES = {
    "brand": ["Aster", "Birch", "Cedar"],
    "battery": ["40 km", "70 km", "100 km"],
    "folding": ["no", "yes"],
    "price": [1200, 1600, 2000, 2400],
}
# For each coefficient: its mean among non-commuters, what commuting adds, and its sd.
_TRUTH = pd.DataFrame.from_dict(
    {
        "brand[Birch]": (0.5, 0.0, 1.0),
        "brand[Cedar]": (-0.3, 0.0, 1.0),
        "battery[70 km]": (0.7, 0.3, 0.5),
        "battery[100 km]": (1.1, 0.6, 0.8),
        "folding[yes]": (-0.4, 1.3, 0.9),
        "price": (-0.0016, 0.0004, 0.0007),
    },
    orient="index",
    columns=["mean", "commuter", "sd"],
)
_COMMUTERS, _BATTERY_CORRELATION = 0.4, 0.6


def simulate_study(
    respondents: int = 300, tasks: int = 12, options: int = 3, *, random_seed: Any = None
) -> pd.DataFrame:
    """Simulate a conjoint study of electric bicycles.

    Parameters
    ----------
    respondents, tasks, options : int
        How many people there are, how many tasks each answers, and how many bicycles each shows.
    random_seed : int or Generator, optional
        By default, each call gives a new sample.

    Returns
    -------
    DataFrame
        One row a bicycle shown: ``id``, ``commuter``, ``task``, ``option``, ``brand``,
        ``battery``, ``folding``, ``price`` and ``choice``. ``attrs["truth"]`` has each
        coefficient's ``mean`` among non-commuters, ``commuter`` effect and ``sd``.
    """
    check_count("respondents", respondents)
    check_count("tasks", tasks)
    check_count("options", options, least=2)
    rng = np.random.default_rng(random_seed)
    shape = (respondents, tasks, options)
    person, task, option = np.indices(shape).reshape(3, -1)
    commuter = rng.random(respondents) < _COMMUTERS
    table = pd.DataFrame(
        {
            "id": person + 1,
            "commuter": np.where(commuter, "yes", "no")[person],
            "task": task + 1,
            "option": option + 1,
        }
        | {name: rng.choice(np.array(levels), len(task)) for name, levels in _ATTRIBUTES.items()}
    )
    dummies = pd.get_dummies(table[list(_ATTRIBUTES)], prefix_sep="[")
    x = dummies[[label.removesuffix("]") for label in _TRUTH.index]].to_numpy(float)
    correlation = np.eye(len(_TRUTH))
    correlation[2, 3] = correlation[3, 2] = _BATTERY_CORRELATION
    offsets = rng.standard_normal((respondents, len(_TRUTH))) @ np.linalg.cholesky(correlation).T
    mean, shift, sd = _TRUTH.to_numpy().T
    slopes = mean + np.outer(commuter, shift) + sd * offsets
    chosen = Choice().draw((x * slopes[person]).sum(axis=1).reshape(shape), rng)
    table["choice"] = (chosen[person, task] == option).astype(int)
    table.attrs["truth"] = _TRUTH.to_dict()
    return table
