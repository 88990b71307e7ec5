"""The model behind `fit`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm

from pymc_conjoint.design.design import Design
from pymc_conjoint.model.binary import BinaryResponse
from pymc_conjoint.model.distributions import ConditionalLogit
from pymc_conjoint.model.hierarchy import hierarchy
from pymc_conjoint.model.staged import Allocation, BestWorst, DualResponse, Ranking

_DISTRIBUTIONS: dict[str, Any] = {
    "choice": ConditionalLogit,
    "binary": BinaryResponse,
    "dual_response": DualResponse,
    "best_worst": BestWorst,
    "rank": Ranking,
    "allocation": Allocation,
}


def build_model(
    design: Design, *, priors: Mapping[str, Any] | None = None, correlated: bool = True
) -> pm.Model:
    """Return the ordinary PyMC model of a design: a `hierarchy` and its family's distribution.

    Parameters
    ----------
    design : Design
    priors, correlated
        As in `hierarchy`.

    Returns
    -------
    pymc.Model
        Its slopes are named ``beta``, and its likelihood after the response column.
    """
    task, prefix = design.task_dim, design.prefix
    with pm.Model(coords=design.coords, model=None) as model:
        utility = design.utility(hierarchy("beta", design, priors=priors, correlated=correlated))
        name = design.response.replace("/", "_")
        name = f"{name}_" if name in model.named_vars or name in model.coords else name
        both, family = (task, design.alternative_dim), design.family
        dims = both[: design.observed.ndim]
        options: dict[str, Any] = {"weights": _task_weights(design), "dims": dims}
        options["observed"] = pm.Data(f"{prefix}observed", design.observed, dims=dims)
        if family.per_row:
            options["link"] = family.link
        else:
            options["available"] = pm.Data(f"{prefix}available", design.available, dims=both)
        if family.name in ("rank", "best_worst", "allocation"):
            options["picks"] = pm.Data(f"{prefix}picks", design.picks, dims=task)
        if family.form:
            options["form"] = family.form
        _DISTRIBUTIONS[family.name](name, utility, **options)
    return model


def _task_weights(design: Design) -> np.ndarray | float:
    """Return a pooled model's survey weights, which sum to Kish's effective number of tasks."""
    weights = design.weights[design.respondent_index]
    if design.slopes or np.ptp(weights) == 0:
        return 1.0
    return weights * weights.sum() / (weights**2).sum()
