"""A design's utility as a PyTensor graph, and finding that graph again in a model."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.compile.ops import ViewOp
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from pymc_conjoint.design.study import Link

#: The name of ConditionalLogit's Op, which this package cannot import.
LIKELIHOOD = "conditional_logit"


@dataclass(frozen=True)
class UtilityTag:
    """Marks a tensor as ``design.utility(slopes)``; ``x`` and ``index`` are its data."""

    design: Any
    slopes: TensorVariable
    x: TensorVariable
    index: TensorVariable | None


def model_data(name: str, value: np.ndarray, dims: tuple[str, ...]) -> TensorVariable:
    """Return ``value`` as `pm.Data` of the model in context, or as a constant without one.

    Unlike constants, data do not enter the key under which compiled graphs are cached.
    """
    model = pm.Model.get_context(error_if_none=False)
    if model is None:
        return pt.as_tensor(value)
    if (known := model.named_vars.get(model.name_for(name))) is None:
        return pm.Data(name, value, dims=dims if set(dims) <= set(model.coords) else None)
    if not holds(known, value):
        raise ValueError(
            f"The model already has other data named {name!r}. Give each further design its own "
            "prefix=."
        )
    return known


def holds(tensor: TensorVariable, value: Any) -> bool:
    """Tell whether a tensor is fixed data equal to ``value``, which may broadcast to it."""
    found = fixed_value(tensor)
    try:
        return found is not None and bool(np.all(found == value))
    except ValueError:
        return False


def fixed_value(tensor: TensorVariable) -> np.ndarray | None:
    """Return a tensor's value, or None if it depends on a random variable."""
    if tensor.owner is None:
        return tensor.get_value() if hasattr(tensor, "get_value") else getattr(tensor, "data", None)
    return None if pm.pytensorf.rvs_in_graph(tensor) else tensor.eval(mode="FAST_COMPILE")


def untied(design: Any) -> np.ndarray:
    """Return X, with one option moved by a billionth in each task whose options are all alike.

    Such a task has the same likelihood in every draw, which makes `arviz.loo` raise an error.
    """
    x, tasks, first = design.X, np.arange(len(design.X)), design.available.argmax(axis=1)
    tied = ((x == x[tasks, first][:, None]).all(axis=2) | ~design.available).all(axis=1)
    if tied.any():
        x = x.copy()
        x[tasks[tied], first[tied], 0] += 1e-9 * design.structure.coding.coefs[0].scale
    return x


def utility_graph(design: Any, slopes: Any) -> TensorVariable:
    """Build X times the slopes, and tag it."""
    slopes = pt.as_tensor(slopes)
    sizes = (len(design.respondents), len(design.coefs))[-slopes.ndim :]
    if slopes.ndim not in (1, 2) or any(
        known not in (None, size) for known, size in zip(slopes.type.shape, sizes, strict=True)
    ):
        raise ValueError(
            f"Slopes must have shape (coef,) or (respondent, coef), here {len(design.coefs)} "
            f"coefficients and {len(design.respondents)} respondents; got {slopes.type.shape}."
        )
    dims = (design.task_dim, design.alternative_dim, "coef")
    x, index = model_data(f"{design.prefix}X", untied(design), dims), None
    if slopes.ndim == 1:
        utility = (x * slopes).sum(axis=-1)
    else:
        index = model_data(f"{design.prefix}respondent_index", design.respondent_index, dims[:1])
        utility = (x * slopes[index][:, None, :]).sum(axis=-1)
    utility.tag.conjoint_utility = UtilityTag(design, slopes, x, index)
    return utility


def utility_tags(model: pm.Model) -> list[UtilityTag]:
    """List the design utilities that a model's variables depend on, in the model's order."""
    outputs = [*model.basic_RVs, *model.potentials]
    found = (getattr(v.tag, "conjoint_utility", None) for o in outputs for v in ancestors([o]))
    return [tag for tag in found if tag is not None]


def plain_likelihoods(model: pm.Model) -> list[tuple[TensorVariable, UtilityTag]]:
    """List the ConditionalLogit variables whose utility is a design's and nothing more."""
    found = []
    for variable in model.basic_RVs:
        if getattr(variable.owner.op, "name", None) == LIKELIHOOD:
            utility = variable.owner.op.dist_params(variable.owner)[0]
            while not hasattr(utility.tag, "conjoint_utility") and _is_renaming(utility):
                utility = utility.owner.inputs[0]
            if hasattr(utility.tag, "conjoint_utility"):
                found.append((variable, utility.tag.conjoint_utility))
    return found


def _is_renaming(tensor: TensorVariable) -> bool:
    """Tell whether a tensor only names its input, as `pm.Deterministic` does."""
    op = tensor.owner.op if tensor.owner else None
    return isinstance(op, ViewOp) or type(getattr(op, "scalar_op", None)).__name__ == "Identity"


def read_link(model: pm.Model, design: Any) -> Link:
    """Work out which of a model's variables are the design's slopes."""
    plain = [tag for _, tag in plain_likelihoods(model) if tag.design is design]
    if not plain:
        return Link(None, {}, _unknown_terms(model, design))
    slopes = plain[0].slopes
    if slopes.name not in model.named_vars:
        return Link(None, {}, "slopes that are not stored (wrap them in pm.Deterministic)")
    hierarchy = getattr(slopes.tag, "conjoint_hierarchy", None)
    if hierarchy is not None and hierarchy.describes(design):
        return Link(slopes.name, hierarchy.population)
    return Link(slopes.name, {"mean": slopes.name} if slopes.ndim == 1 else {})


def _unknown_terms(model: pm.Model, design: Any) -> str:
    tags = [tag for tag in utility_tags(model) if tag.design is design]
    if not tags:
        return "a utility that was not built with design.utility"
    known = set(ancestors([tag.slopes for tag in tags]))
    extra = [variable.name for variable in model.free_RVs if variable not in known]
    involving = f" (involving {', '.join(extra)})" if extra else ""
    return f"a utility term or likelihood that the design does not know{involving}"
