"""Any result of the package, reduced to something that `==` can compare."""

import dataclasses
from collections.abc import Mapping
from functools import singledispatch
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import xarray as xr
from matplotlib.figure import Figure
from pytensor.graph.traversal import ancestors

import pymc_conjoint as pc


@singledispatch
def comparable(result):
    if dataclasses.is_dataclass(result):
        return comparable(vars(result))
    assert result is None or isinstance(result, str | bytes | int | float), type(result)
    return repr(result)


@comparable.register
def _(result: list | tuple):
    return [comparable(part) for part in result]


@comparable.register
def _(result: Mapping):
    return {key: comparable(part) for key, part in result.items()}


@comparable.register
def _(result: np.ndarray | np.generic):
    # Single precision keeps rounding error from passing for an effect.
    values = result.astype("f") if result.dtype.kind == "f" else result
    return repr(values.tolist())


@comparable.register
def _(result: xr.DataArray):
    # Only the distinct numbers count, so that the same ones for every group are no change.
    return comparable(np.unique(result.values.astype("f")))


@comparable.register
def _(result: xr.DataTree):
    return {
        f"{node.path}/{name}": [draws.dims, comparable(draws.values)]
        for node in result.subtree
        for name, draws in node.data_vars.items()
    }


@comparable.register
def _(result: pd.DataFrame | pd.Series):
    return [result.to_csv(float_format="%.7g"), repr(result.dtypes)]


@comparable.register
def _(result: Path):
    return result.read_bytes()


@comparable.register
def _(result: Figure):
    result.set_dpi(30)
    result.set_layout_engine("none")
    result.canvas.draw()
    pixels = bytes(result.canvas.buffer_rgba())
    plt.close(result)
    return pixels


@comparable.register
def _(result: pc.Design):
    arrays = [result.X, result.Z, result.available, result.observed, result.picks, result.nest]
    labels = [repr(result.coords), result.family.name, result.family.link, result.family.form]
    study = result.study
    known = [study.prohibited, study.withheld, study.weights, repr(study.coding), study.people]
    return comparable([*arrays, *labels, *known])


@comparable.register
def _(result: pm.Model):
    """Describe a model by its graph and the numbers in it, without compiling anything."""
    variables = [*result.basic_RVs, *result.deterministics]
    variables += [result.rvs_to_values[answer] for answer in result.observed_RVs]
    numbers = [
        node.data if hasattr(node, "data") else node.get_value()
        for node in ancestors(variables)
        if node.owner is None and hasattr(node.type, "dtype")
    ]
    graph = [str(node.owner.op) for node in ancestors(variables) if node.owner is not None]
    return [graph, repr(result.named_vars_to_dims), comparable(numbers)]


@comparable.register
def _(result: pytensor.tensor.TensorVariable):
    return comparable(result.eval(mode="FAST_COMPILE"))
