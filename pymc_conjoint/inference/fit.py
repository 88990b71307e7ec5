"""`fit`: a design, its model and a sampler in one call."""

import inspect
from collections.abc import Collection, Mapping
from typing import Any, Literal

import pymc as pm
import xarray as xr

from pymc_conjoint.design.constraints import Signs
from pymc_conjoint.design.design import Design
from pymc_conjoint.inference.sample import sample
from pymc_conjoint.io.frames import Table
from pymc_conjoint.model.build import build_model
from pymc_conjoint.model.segments import Components
from pymc_conjoint.model.symmetry import Symmetric


def fit(
    formula: str,
    data: Table,
    *,
    priors: Mapping[str, Any] | None = None,
    correlated: bool = True,
    constraints: Signs = None,
    wtp: str | None = None,
    components: Components = None,
    covariance: Literal["shared", "separate"] = "shared",
    classes: int | None = None,
    random_answers: bool = False,
    symmetric: Symmetric = None,
    **kwargs: Any,
) -> xr.DataTree:
    """Fit a pooled or hierarchical model of choices, rankings, ratings or counts.

    This is ``sample(model=build_model(Design(formula, data)))``, and nothing more.

    Parameters
    ----------
    formula : str
        Such as ``"choice ~ (brand + C(size) + price | id)"``.
    data : DataFrame
        One row for each option of each task.
    priors, correlated, constraints, wtp, components, covariance, classes, random_answers, symmetric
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
    check_fit_arguments(kwargs)
    for_design = inspect.signature(Design).parameters.keys()
    design = Design(
        formula, data, **{name: kwargs.pop(name) for name in kwargs.keys() & for_design}
    )
    model = build_model(
        design,
        priors=priors,
        correlated=correlated,
        constraints=constraints,
        wtp=wtp,
        components=components,
        covariance=covariance,
        classes=classes,
        random_answers=random_answers,
        symmetric=symmetric,
    )
    return sample(model=model, **kwargs)


def check_fit_arguments(names: Collection[str]) -> None:
    """Refuse a keyword that `fit` can neither use nor pass on."""
    if "model" in names:
        raise TypeError("fit() builds its own model, so it takes no model=. Use pc.sample.")
    known = {"target_accept", "nuts"}
    for function in (fit, Design, sample, pm.sample):
        known.update(inspect.signature(function).parameters)
    if unknown := sorted(set(names) - known):
        raise TypeError(
            f"fit() has no argument {unknown[0]!r}. See Design and sample for the list."
        )
