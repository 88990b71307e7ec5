"""Finding the constraints that the answers plainly contradict.

A constrained slope cannot take the wrong sign, so its posterior just huddles near zero, and looks
well determined. A pooled model without constraints shows what the answers say instead.
"""

import itertools
from collections.abc import Iterator

import numpy as np
import pymc as pm
import xarray as xr

from pymc_conjoint.design.constraints import SlopeMap
from pymc_conjoint.design.design import Design
from pymc_conjoint.design.recognition import find_likelihoods
from pymc_conjoint.inference.penalised import penalised_estimate
from pymc_conjoint.model.record import Hierarchy

#: How many standard errors on the wrong side of zero leave no doubt, among dozens of comparisons.
_PLAIN = 4.0


def contradictions(model: pm.Model, posterior: xr.Dataset) -> list[str]:
    """Describe each term whose constraint, or willingness-to-pay space, the answers contradict."""
    found: list[str] = []
    for likelihood in find_likelihoods(model):
        record, design = likelihood.tag.hierarchy, likelihood.tag.design
        if record is None or record.layout.slope_map is None:
            continue
        if likelihood.task_weights() is not None and record.population["mean"] in posterior:
            latent = posterior[record.population["mean"]].median(("chain", "draw")).values
            found += _contradicted(record, record.layout.slope_map, design, latent)
    return list(dict.fromkeys(found))


def _contradicted(
    record: Hierarchy, slope_map: SlopeMap, design: Design, latent: np.ndarray
) -> Iterator[str]:
    estimate, covariance = penalised_estimate(design)
    typical = slope_map.slopes(np, latent)
    terms = [term for _, term in record.layout.coefs]
    to_sizes = np.linalg.inv(slope_map.matrix)
    for term, members in itertools.groupby(slope_map.logs, terms.__getitem__):
        # Every run of steps must be positive too: many small reversals add up to a plain one.
        totals = np.cumsum([0 * estimate, *to_sizes[list(members)]], axis=0)
        first, last = np.triu_indices(len(totals), 1)
        runs = totals[last] - totals[first]
        pooled = runs @ estimate
        z = pooled / np.sqrt(((runs @ covariance) * runs).sum(axis=1))
        # Where the full model finds a clear effect, it is the pooled one that is confounded.
        is_held_at_zero = runs @ typical < -pooled / 2
        worst = np.min(z, where=is_held_at_zero, initial=0)
        if worst < -_PLAIN:
            is_price = slope_map.price >= 0 and term == terms[slope_map.price]
            what = f"wtp={term!r}, a negative slope" if is_price else f"the constraint on {term!r}"
            yield f"{what} (they show the opposite, by {-worst:.0f} standard errors)"
