"""A design's utility as a PyTensor graph, tagged so that it can be found again."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.compile.mode import Mode
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from pymc_conjoint.design.copies import follow_copy
from pymc_conjoint.design.tags import UtilityTag, hierarchy_of, utility_tag_of

#: Runs a small graph in NumPy. "FAST_COMPILE" would first load, or build, a C extension.
IN_NUMPY = Mode(linker="py", optimizer="fast_compile")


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
        is_count = value.dtype.kind == "i" and value.min() >= 0
        if is_count and (pm.pytensorf.intX(value) != value).any():
            # In single precision, PyMC would wrap signed integers around to 16 bits.
            value = value.astype(np.uint32 if value.max() < 2**32 else np.uint64)
        return pm.Data(name, value, dims=dims if fits else None)
    if not holds(known, value):
        raise ValueError(
            f"The model already has other data named {name!r}. Give each further design its own "
            "prefix=."
        )
    return known


def holds(tensor: TensorVariable, value: Any) -> bool:
    """Tell whether a tensor is fixed data equal, in its precision, to ``value`` broadcast."""
    if (found := fixed_value(tensor)) is None:
        return False
    if tensor.dtype == "float32":
        value = np.asarray(value, np.float32)
    try:
        return bool(np.all(found == value))
    except ValueError:
        return False


def fixed_value(tensor: TensorVariable) -> np.ndarray | None:
    """Return a tensor's value, or None if it depends on a random variable."""
    if tensor.owner is None:
        is_shared = hasattr(tensor, "get_value")
        return tensor.get_value(borrow=True) if is_shared else getattr(tensor, "data", None)
    return None if pm.pytensorf.rvs_in_graph(tensor) else tensor.eval(mode=IN_NUMPY)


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
    hierarchy = hierarchy_of(slopes)
    return design.respondent_index if hierarchy is None else hierarchy.rows_for(design)


def _as_index(design: Any, rows: np.ndarray) -> TensorVariable:
    return model_data(f"{design.prefix}respondent_index", rows, (design.task_dim,))


def utility_graph(design: Any, slopes: Any) -> TensorVariable:
    """Build X times the slopes, and tag it."""
    if (model := pm.Model.get_context(error_if_none=False)) is not None:
        follow_copy(model)
    slopes = pt.as_tensor(slopes)
    hierarchy = hierarchy_of(slopes)
    if hierarchy is None and any(
        getattr(hierarchy_of(v), "is_random", None) is not None for v in ancestors([slopes])
    ):
        raise ValueError(
            "With random_answers=True, design.utility needs the hierarchy's own slopes, to know "
            "who guesses. Scale the utility instead of the slopes."
        )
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
    if hierarchy is not None and hierarchy.is_random is not None:
        full = full * (1 - hierarchy.is_random[:, None]).astype(full.dtype)
    acting = full
    if full.ndim == 2:
        index = _as_index(design, rows)
        data.append((index, rows))
        full = full[index][:, None, :]
    utility = (matrix * full).sum(axis=-1)
    if design.family.per_row:
        utility = utility[:, 0]
    utility.owner.tag.conjoint_utility = UtilityTag(design, utility, slopes, data, acting, rows)
    return utility


def spread_graph(design: Any, slopes: Any) -> TensorVariable | float:
    """Build each rating's spread, and tag it with the slopes that it came from."""
    if (index := design.structure.coding.spread) < 0:
        return 1.0
    spread = pt.exp(slopes[_as_index(design, _rows_of(design, slopes)), index])
    spread.owner.tag.conjoint_spread = slopes
    return spread


def utility_tags(source: pm.Model | TensorVariable) -> list[UtilityTag]:
    """List the design utilities that a tensor, or a model's variables in order, depend on."""
    outputs = [source]
    if not isinstance(source, TensorVariable):
        follow_copy(source)
        outputs = [*source.basic_RVs, *source.potentials]
    found = (utility_tag_of(tensor) for output in outputs for tensor in ancestors([output]))
    return [tag for tag in found if tag is not None]
