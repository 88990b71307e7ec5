"""The model behind `fit`."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable

from pymc_conjoint.design.design import Design
from pymc_conjoint.design.graph import hierarchy_of, model_data
from pymc_conjoint.model.ancillary import ancillary
from pymc_conjoint.model.distributions import ConditionalLogit, NestedLogit
from pymc_conjoint.model.hierarchy import hierarchy
from pymc_conjoint.model.ratings import BinaryResponse, Count, Ordinal, Rating
from pymc_conjoint.model.registered import Registered
from pymc_conjoint.model.staged import Allocation, BestWorst, DualResponse, Ranking


def build_model(
    design: Design, *, priors: Mapping[str, Any] | None = None, **options: Any
) -> pm.Model:
    """Return the ordinary PyMC model of a design: a `hierarchy` and a `likelihood`.

    Parameters
    ----------
    design : Design
        The coded study.
    priors : dict, optional
        As in `hierarchy` and `ancillary`.
    **options
        ``correlated``, ``constraints``, ``components`` and the other options of `hierarchy`.

    Returns
    -------
    pymc.Model
        Its slopes are named ``beta``, and its likelihood after the response column.
    """
    with pm.Model(coords=design.coords, model=None) as model:
        beta = hierarchy("beta", design, priors=priors, **options)
        likelihood(design.response.replace("/", "_"), design, beta, priors=priors)
    return model


def likelihood(
    name: str,
    design: Design,
    beta: Any,
    *,
    utility: Any = None,
    priors: Mapping[str, Any] | None = None,
) -> TensorVariable:
    """Add a design's observed answers, and its family's own parameter, to the model in context.

    Parameters
    ----------
    name : str
        The variable's name. It gets a trailing underscore if the model already uses it.
    design : Design
        The coded study.
    beta : tensor_like
        As in `Design.utility`.
    utility : tensor_like, optional
        Replaces ``design.utility(beta)``, for a model with terms of your own.
    priors : dict, optional
        As in `ancillary`.

    Returns
    -------
    tensor
        The observed variable.
    """
    model, family = pm.modelcontext(None), design.family
    both = (design.task_dim, design.alternative_dim)

    def data(attribute: str) -> TensorVariable:
        value = getattr(design, attribute)
        return model_data(design.prefix + attribute, value, both[: value.ndim])

    if design.unchosen:
        warnings.warn(
            f"Nobody ever chose {' or '.join(design.unchosen)}. The answers say that its share is "
            "near zero, but only the prior says how low its part-worth is, so do not rely on its "
            "importance or its worth in money. Check that the answers are coded rightly.",
            stacklevel=2,
        )
    utility = design.utility(beta) if utility is None else utility
    own = ancillary(design, priors)
    first = (f"{name}_" if name in model.named_vars or name in model.coords else name, utility)
    rest: dict[str, Any] = {"weights": _task_weights(design, beta), "observed": data("observed")}
    rest["dims"] = both[: design.observed.ndim]
    if not family.per_row:
        rest["available"] = data("available")
    match family.name:
        case "choice" if own is None:
            return ConditionalLogit(*first, **rest)
        case "choice":
            return NestedLogit(*first, data("nest"), own, **rest)
        case "dual_response":
            return DualResponse(*first, **rest)
        case "best_worst":
            return BestWorst(*first, picks=data("picks"), form=family.form, **rest)
        case "rank":
            return Ranking(*first, picks=data("picks"), **rest)
        case "allocation":
            return Allocation(*first, picks=data("picks"), **rest)
        case "binary":
            return BinaryResponse(*first, family.link, **rest)
        case "ordinal":
            return Ordinal(*first, own, family.link, design.spread(beta), design.lowest, **rest)
        case "normal":
            return Rating(*first, own, **rest)
        case "poisson" | "negative_binomial":
            return Count(*first, own, **rest)
    others = [own] if family.per_row else [rest.pop("available"), data("picks")]
    return Registered(*first, *(p for p in others if p is not None), family=family, **rest)


def _task_weights(design: Design, beta: Any) -> np.ndarray | float:
    """Return a pooled model's survey weights, which sum to Kish's effective number of tasks."""
    weights = design.weights[design.respondent_index]
    record = hierarchy_of(beta)
    is_pooled = not design.slopes if record is None else record.is_pooled
    # Random answerers alone give a model variables for each person, but no slopes to weight.
    if not (is_pooled or np.ndim(beta) == 1) or np.ptp(weights) == 0:
        return 1.0
    return weights * weights.sum() / (weights**2).sum()
