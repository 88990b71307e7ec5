"""What a product costs to make, from the costs of its levels."""

from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from pymc_conjoint.design.steps import has_numbers
from pymc_conjoint.design.study import Study
from pymc_conjoint.estimands.market.products import read_choices
from pymc_conjoint.io.columns import label_of, require_column
from pymc_conjoint.io.frames import as_pandas

type Costs = float | Mapping[str, float | Mapping[Any, float]] | pd.DataFrame


def read_costs(study: Study, costs: Costs) -> Callable[[Mapping[str, np.ndarray]], Any]:
    """Return a function from products' values, by attribute, to the cost of one unit of each."""
    given: dict[Any, Any] = (
        dict(costs) if isinstance(costs, Mapping | pd.Series) else {"base": costs}
    )
    if isinstance(costs := as_pandas(costs), pd.DataFrame):
        columns = (require_column(costs, n, "costs=") for n in ("attribute", "level", "cost"))
        given = {}
        for name, level, cost in zip(*columns, strict=True):
            if level in given.setdefault(name, {}):
                raise ValueError(f"costs= lists {name!r} at {level!r} twice. Keep one.")
            given[name][level] = cost
        given["base"] = sum(given.get("base", {}).values())
    base = _number(given.pop("base", 0.0), "base")
    parts = {name: _attribute_cost(study, name, own) for name, own in given.items()}
    return lambda values: base + sum(cost(values[name]) for name, cost in parts.items())


def _number(value: Any, name: Any) -> float:
    if not isinstance(value, Real) or not np.isfinite(float(value)):
        raise ValueError(f"costs= has {value!r} for {name!r}, which is not a number.")
    return float(value)


def _attribute_cost(study: Study, name: str, given: Any) -> Callable[[np.ndarray], np.ndarray]:
    if not isinstance(given, Mapping | pd.Series):
        if name not in study.attributes or not has_numbers(study.coding.variables[name]):
            raise ValueError(
                f"costs= has one number for {name!r}. That is a cost a unit, for a numeric "
                f"one of {study.attributes}; otherwise give a dict by level."
            )
        rate = _number(given, name)
        return lambda values: rate * values
    levels = read_choices(study, name, list(given.keys()), "costs=", extrapolate=False)
    amounts = np.array([_number(cost, f"{name}[{label_of(k)}]") for k, cost in given.items()])
    if levels.dtype.kind != "f":
        return lambda values: (values[..., None] == levels) @ amounts
    tested = np.unique(study.coding.variables[name].as_numbers(study.profiles[name], name))
    if (untested := ~np.isclose(levels[:, None], tested).any(axis=1)).any():
        raise ValueError(
            f"costs= has {name!r} at {levels[untested][0]:g}, a level that the fit never saw. For "
            "a cost a unit, give one number."
        )
    at_tested = np.isclose(tested[:, None], levels) @ amounts
    return lambda values: np.interp(values, tested, at_tested)
