"""A design's utility as a PyTensor graph, and finding that graph again in a model."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.compile.ops import ViewOp
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from pymc_conjoint.design.study import Sources


@dataclass(frozen=True)
class UtilityTag:
    """Marks a tensor as ``design.utility(slopes)``; ``data`` pairs its inputs with their values."""

    design: Any
    slopes: TensorVariable
    data: list[tuple[TensorVariable, np.ndarray]]


def model_data(name: str, value: np.ndarray, dims: tuple[str, ...]) -> TensorVariable:
    """Return ``value`` as `pm.Data` of the model in context, or as a constant without one.

    Unlike constants, data do not enter the key under which compiled graphs are cached.
    """
    model = pm.Model.get_context(error_if_none=False)
    if model is None:
        return pt.as_tensor(value)
    if (known := model.named_vars.get(model.name_for(name))) is None:
        fits = all(
            len(model.coords.get(d) or ()) == n for d, n in zip(dims, value.shape, strict=True)
        )
        return pm.Data(name, value, dims=dims if fits else None)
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


def _untied(design: Any) -> np.ndarray:
    """Return X, with the options moved a trace apart in each task where they are all alike.

    Such a task has the same likelihood in every draw, which makes `arviz.loo` raise an error.
    """
    x = design.X_with_steps
    if design.family.per_row:
        return x
    tasks, first = np.arange(len(x)), design.available.argmax(axis=1)
    tied = ((x == x[tasks, first][:, None]).all(axis=2) | ~design.available).all(axis=1)
    if tied.any():
        x = x.copy()
        # An even allocation feels the move only at second order.
        size = 1e-6 if design.family.name == "allocation" else 1e-9
        x[tied, :, 0] += size * design.structure.coding.coefs[0].scale * np.sqrt(range(x.shape[1]))
    return x


def _rows_of(design: Any, slopes: TensorVariable) -> np.ndarray:
    """Return the row of the slopes that each task uses."""
    hierarchy = getattr(slopes.tag, "conjoint_hierarchy", None)
    return design.respondent_index if hierarchy is None else hierarchy.rows_for(design)


def _as_index(design: Any, rows: np.ndarray) -> TensorVariable:
    return model_data(f"{design.prefix}respondent_index", rows, (design.task_dim,))


def utility_graph(design: Any, slopes: Any) -> TensorVariable:
    """Build X times the slopes, and tag it."""
    slopes = pt.as_tensor(slopes)
    hierarchy = getattr(slopes.tag, "conjoint_hierarchy", None)
    rows = _rows_of(design, slopes)
    people = len(hierarchy.respondents if hierarchy and hierarchy.design else design.respondents)
    sizes = (people, len(design.coefs))[-slopes.ndim :]
    if slopes.ndim not in (1, 2) or any(
        known not in (None, size) for known, size in zip(slopes.type.shape, sizes, strict=True)
    ):
        raise ValueError(
            f"Slopes must have shape (coef,) or (respondent, coef), here {len(design.coefs)} "
            f"coefficients and {len(design.respondents)} respondents; got {slopes.type.shape}."
        )
    dims = (design.task_dim, design.alternative_dim, "coef")
    x, coding, full = _untied(design), design.structure.coding, slopes
    matrix = model_data(f"{design.prefix}X", x, dims)
    data = [(matrix, x)]
    if hierarchy is not None and hierarchy.z is not None:
        data.append((hierarchy.z, hierarchy.layout.z))
    if coding.monotonic:
        if hierarchy is None or hierarchy.design is None:
            raise ValueError(
                "mo() needs slopes from pc.hierarchy(name, design), for its simplexes."
            )
        stretch = [simplex.shape[0] * simplex - 1 for simplex in hierarchy.simplexes]
        full = slopes[..., coding.sources] * pt.concatenate([pt.ones(len(design.coefs)), *stretch])
    if slopes.ndim == 2:
        index = _as_index(design, rows)
        data.append((index, rows))
        full = full[index][:, None, :]
    utility = (matrix * full).sum(axis=-1)
    if design.family.per_row:
        utility = utility[:, 0]
    utility.tag.conjoint_utility = UtilityTag(design, slopes, data)
    return utility


def spread_graph(design: Any, slopes: Any) -> TensorVariable | float:
    """Build each rating's spread, and tag it with the slopes that it came from."""
    if (index := design.structure.coding.spread) < 0:
        return 1.0
    spread = pt.exp(slopes[_as_index(design, _rows_of(design, slopes)), index])
    spread.tag.conjoint_spread = slopes
    return spread


def utility_tags(source: pm.Model | TensorVariable) -> list[UtilityTag]:
    """List the design utilities that a tensor, or a model's variables in order, depend on."""
    outputs = [*source.basic_RVs, *source.potentials] if isinstance(source, pm.Model) else [source]
    found = (getattr(v.tag, "conjoint_utility", None) for o in outputs for v in ancestors([o]))
    return [tag for tag in found if tag is not None]


def plain_likelihoods(model: pm.Model) -> list[tuple[TensorVariable, UtilityTag]]:
    """List the variables that have a design's likelihood, its utility and nothing more."""
    found = []
    for variable in model.basic_RVs:
        op = variable.owner.op
        if not hasattr(op, "dist_params") or not (params := op.dist_params(variable.owner)):
            continue
        utility = params[0]
        while not hasattr(utility.tag, "conjoint_utility") and _is_renaming(utility):
            utility = utility.owner.inputs[0]
        tag = getattr(utility.tag, "conjoint_utility", None)
        if tag is not None and op.name == tag.design.family.likelihood:
            found.append((variable, tag))
    return found


def has_own_data(likelihood: TensorVariable, tag: UtilityTag) -> bool:
    """Tell whether a plain likelihood still has the design's options, people and covariates."""
    given = parameters(likelihood)
    spread = given.pop("spread", None)
    expected = [
        *tag.data,
        *((v, getattr(tag.design, k)) for k, v in given.items() if k != "ancillary"),
    ]
    if tag.design.structure.coding.spread >= 0:
        if getattr(getattr(spread, "tag", None), "conjoint_spread", None) is not tag.slopes:
            return False
    elif spread is not None:
        expected.append((spread, 1))
    return all(holds(tensor, value) for tensor, value in expected)


def parameters(likelihood: TensorVariable) -> dict[str, TensorVariable]:
    """Return a likelihood's parameters between its utility and its weights, by their roles."""
    op = likelihood.owner.op
    return dict(zip(op.roles, op.dist_params(likelihood.owner)[1:-1], strict=True))


def _is_renaming(tensor: TensorVariable) -> bool:
    """Tell whether a tensor only names its input, as `pm.Deterministic` does."""
    op = tensor.owner.op if tensor.owner else None
    return isinstance(op, ViewOp) or type(getattr(op, "scalar_op", None)).__name__ == "Identity"


def read_sources(model: pm.Model, design: Any) -> Sources:
    """Work out which of a model's variables are the design's slopes."""
    plain = [found for found in plain_likelihoods(model) if found[1].design is design]
    if not plain:
        return Sources(None, unknown=_unknown_terms(model, design))
    if not has_own_data(*plain[0]):
        return Sources(None, unknown="other data, or other availability, than the design's")
    slopes = plain[0][1].slopes
    own = parameters(plain[0][0]).get("ancillary")
    if any(v.name not in model.named_vars for v in (slopes, own) if v is not None):
        return Sources(
            None, unknown="parameters that are not stored (wrap them in pm.Deterministic)"
        )
    sources = Sources(slopes.name, ancillary=None if own is None else own.name)
    hierarchy = getattr(slopes.tag, "conjoint_hierarchy", None)
    if hierarchy is not None:
        sources = replace(sources, simplexes=[simplex.name for simplex in hierarchy.simplexes])
    if hierarchy is not None and hierarchy.describes(design):
        random = [design.coefs[index] for index in hierarchy.layout.random]
        return replace(sources, population=hierarchy.population, random=random)
    return replace(sources, population={"mean": slopes.name} if slopes.ndim == 1 else {})


def _unknown_terms(model: pm.Model, design: Any) -> str:
    tags = [tag for tag in utility_tags(model) if tag.design is design]
    if not tags:
        return "a utility that was not built with design.utility"
    known = set(ancestors([tag.slopes for tag in tags]))
    extra = [variable.name for variable in model.free_RVs if variable not in known]
    involving = f" (involving {', '.join(extra)})" if extra else ""
    return f"a utility term or likelihood that the design does not know{involving}"
