"""`fit`: a design, its model and a sampler in one call."""

import inspect
from collections.abc import Mapping
from typing import Any

import pandas as pd
import pymc as pm
import xarray as xr

from pymc_conjoint.design.design import Design
from pymc_conjoint.inference.sample import sample
from pymc_conjoint.model.build import build_model


def fit(
    formula: str,
    data: pd.DataFrame,
    *,
    priors: Mapping[str, Any] | None = None,
    correlated: bool = True,
    **kwargs: Any,
) -> xr.DataTree:
    """Fit a pooled or hierarchical conditional logit.

    This is ``sample(model=build_model(Design(formula, data)))``, and nothing more.

    Parameters
    ----------
    formula : str
        Such as ``"choice ~ (brand + C(size) + price | id)"``.
    data : DataFrame
        One row for each option of each task.
    priors, correlated
        As in `hierarchy`.
    **kwargs
        The arguments of `Design` (``task``, ``covariates``, ``levels``, ``none``, ...) and of
        `sample` (``sampler``, ``draws``, ``chains``, ``random_seed``, ...).

    Returns
    -------
    DataTree
        The posterior, with the design attached.

    Examples
    --------
    >>> idata = pc.fit("choice ~ (brand + price | id)", data, task="task", covariates="age")
    >>> pc.summary(pc.amce(idata))
    """
    for_design = inspect.signature(Design).parameters.keys()
    known = {*for_design, "target_accept", "nuts"}
    known.update(*(inspect.signature(function).parameters for function in (sample, pm.sample)))
    if unknown := sorted(kwargs.keys() - known):
        raise TypeError(
            f"fit() has no argument {unknown[0]!r}. See Design and sample for the list."
        )
    design = Design(
        formula, data, **{name: kwargs.pop(name) for name in kwargs.keys() & for_design}
    )
    return sample(model=build_model(design, priors=priors, correlated=correlated), **kwargs)
