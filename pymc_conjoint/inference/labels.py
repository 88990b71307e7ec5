"""Numbering the segments the same way in every draw of every chain."""

from collections.abc import Mapping

import numpy as np
import pymc as pm
import xarray as xr
from pytensor.graph.traversal import ancestors
from scipy.optimize import linear_sum_assignment

from pymc_conjoint.model.record import Hierarchy

_ROUNDS = 10


def aligning_order(member: np.ndarray, segments: int) -> np.ndarray:
    """Return, for each draw, the old number of each new segment; the largest comes first.

    ``member`` has axes (chain, draw, respondent). Each draw is matched to the average membership
    of them all, until that stops changing.
    """
    flat, each = member.reshape(-1, member.shape[-1]), np.arange(segments)
    order, average = np.tile(each, (len(flat), 1)), np.eye(segments)[flat[-1]]
    for _ in range(_ROUNDS):
        total, before = np.zeros(average.shape), order.copy()
        for draw, labels in enumerate(flat):
            flags = 1.0 * (labels[:, None] == each)
            # The nudge breaks ties, as between empty segments, in favour of no change.
            overlap = average.T @ flags + 1e-9 * np.eye(segments)
            order[draw] = linear_sum_assignment(overlap, maximize=True)[1]
            total += flags[:, order[draw]]
        average = total / len(flat)
        if (order != before).any(axis=1).mean() < 0.002:
            break
    return order[:, np.argsort(-average.sum(axis=0), kind="stable")].reshape(*member.shape[:2], -1)


def renumbered(posterior: xr.Dataset, population: Mapping[str, str], *others: str) -> xr.Dataset:
    """Align the members, and the population's variables that have the segments' dim.

    ``others`` are further variables whose third axis runs over the segments.
    """
    member, dim = posterior[population["member"]], posterior[population["weight"]].dims[-1]
    if f"{member.name}_aligned" in posterior.attrs:
        return posterior
    order = aligning_order(member.values, posterior.sizes[dim])
    renamed = np.take_along_axis(order.argsort(axis=-1), member.values, axis=-1)
    changed = {member.name: member.copy(data=renamed.astype(member.dtype))}
    for name, draws in posterior.data_vars.items():
        if (dim in draws.dims and name in population.values()) or name in others:
            axis = draws.dims.index(dim) if dim in draws.dims else 2
            index = np.expand_dims(order, tuple(a for a in range(2, draws.ndim) if a != axis))
            changed[name] = draws.copy(data=np.take_along_axis(draws.values, index, axis=axis))
    return posterior.assign(changed).assign_attrs({f"{member.name}_aligned": 1})


def align_segments(posterior: xr.Dataset, model: pm.Model, record: Hierarchy) -> xr.Dataset:
    """Renumber a hierarchy's variables, and drop the user's deterministics that this outdates.

    If another term of the model uses the numbers, they mean something, and are left alone.
    """
    if record.segments is None:
        return posterior
    keys = ["segment_mean", *["segment_sd"] * record.segments.is_separate]
    others = [piece.variable.name for key in keys for piece in record.pieces[key]]
    others += [record.wholes[key] for key in keys]
    others += [variable.name for variable in record.auxiliary[1:] if record.segments.is_separate]
    others += [record.mixing["membership"].name] if "membership" in record.mixing else []
    own = {*record.names, *(variable.name for variable in record.variables), record.slopes_name}
    unlabelled = {
        record.population.get(key) for key in ("mean", "common_mean", "gamma", "sd", "corr")
    }
    unlabelled |= {
        record.slopes_name,
        *(scale.name for scale in [*record.scales, *record.strength]),
        *(record.population.get(k) for k in ("is_random", "random_share")),
    }
    stops = [model[name] for name in unlabelled if name in model.named_vars]
    labelled = {model[name] for name in own - unlabelled if name in model.named_vars}

    def users(variables: list) -> list[str]:
        outside = (variable for variable in variables if variable.name not in own)
        return [v.name for v in outside if labelled & set(ancestors([v], blockers=stops))]

    if users([*model.basic_RVs, *model.potentials]) or record.population["weight"] not in posterior:
        return posterior
    outdated = posterior.drop_vars(users(model.deterministics), errors="ignore")
    return renumbered(outdated, record.population, *others)
