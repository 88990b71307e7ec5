"""Judging whether chains have converged, and saying so."""

import logging
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from pymc_conjoint.inference.contradictions import contradictions
from pymc_conjoint.inference.mixing import rhat_and_ess
from pymc_conjoint.model.record import Hierarchy, hierarchies

MAX_RHAT, MIN_ESS = 1.01, 400
_AT_ONCE = 16

#: R-hat and bulk ESS, one row a scalar parameter.
type Diagnosis = pd.DataFrame

_log = logging.getLogger("pymc_conjoint")


class ConvergenceWarning(UserWarning):
    """The draws of a fit cannot be trusted yet."""


def free_entries(record: Hierarchy, parameters: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Split a hierarchy's population draws into labelled scalars, without the constant ones.

    Nothing that depends on how segments are numbered is among them.
    """
    layout, is_split = record.layout, record.segments is not None
    coefs = np.array([label for label, _ in layout.coefs])
    blocks = layout.blocks[layout.random] * (not is_split)
    slopes, covariates = coefs[layout.random], [label for label, _ in layout.covariates]
    layouts: dict[str, tuple[np.ndarray, list[Any]]] = {
        "mean": (~layout.pinned | ((layout.blocks >= 0) & is_split), [coefs]),
        "gamma": (layout.shifts, [covariates, coefs]),
        "sd": (np.ones(len(slopes)), [slopes]),
        "corr": (np.tril(blocks[:, None] == blocks, -1), [slopes, slopes]),
    }
    entries = {}
    for key in (key for key in layouts if key in parameters):
        draws, (free, axes) = parameters[key], layouts[key]
        for index in np.argwhere(free):
            label = ", ".join(str(axis[i]) for axis, i in zip(axes, index, strict=True))
            entries[f"{record.population[key]}[{label}]"] = draws[:, :, *index]
    return entries


def monitored_entries(model: pm.Model, posterior: Mapping[Any, Any]) -> dict[str, np.ndarray]:
    """Return the scalars to judge: population parameters, and all the user's own variables."""
    entries: dict[str, np.ndarray] = {}
    covered = set()
    for record in hierarchies(model):
        parameters = {key: np.asarray(posterior[name]) for key, name in record.population.items()}
        entries |= free_entries(record, parameters)
        covered |= {variable.name for variable in record.variables}
        covered -= {record.population.get("random_share")}
    for name in (variable.name for variable in model.free_RVs if variable.name not in covered):
        entries |= scalar_entries(name, np.asarray(posterior[name]))
    return entries


def scalar_entries(name: str, draws: np.ndarray) -> dict[str, np.ndarray]:
    """Split a variable's draws into scalars, without those that are constant by construction."""
    varies = np.ptp(draws.astype(float), axis=(0, 1)) > 1e-12 * np.abs(draws).max(axis=(0, 1))
    return {
        f"{name}{i.tolist() or ''}": draws[:, :, *i] for i in np.argwhere(varies | ~varies.any())
    }


def diagnose(entries: Mapping[str, np.ndarray]) -> Diagnosis:
    """Compute rank-normalised split R-hat and bulk ESS; NaN where there are too few draws."""
    scalars, found = list(entries.values()), np.full((len(entries), 2), np.nan)
    usable = [i for i, own in enumerate(scalars) if own.shape[1] >= 8 and np.isfinite(own).all()]
    for start in range(0, len(usable), _AT_ONCE):
        some = usable[start : start + _AT_ONCE]
        found[some] = np.transpose(rhat_and_ess(np.array([scalars[i] for i in some], float)))
    return pd.DataFrame(found, list(entries), ["rhat", "ess"])


def failing(diagnosis: Diagnosis) -> list[str]:
    """List the entries that miss either threshold, those with the lowest ESS first."""
    passed = (diagnosis["rhat"] <= MAX_RHAT) & (diagnosis["ess"] >= MIN_ESS)
    return list(diagnosis[~passed].sort_values("ess").index)


def report(idata: xr.DataTree, model: pm.Model, diagnosis: Diagnosis, advice: str) -> None:
    """Record the verdict in the posterior's attrs, and warn if the fit cannot be trusted."""
    stats = idata["sample_stats"].data_vars if "sample_stats" in idata.children else {}
    divergences = int(stats["diverging"].sum()) if "diverging" in stats else 0
    rhat, ess = diagnosis["rhat"].fillna(np.inf), diagnosis["ess"].fillna(0)
    faults = []
    if rhat.max() > MAX_RHAT:
        faults.append(f"R-hat is {rhat.max():.3f} for {rhat.idxmax()} (limit {MAX_RHAT})")
    if ess.min() < MIN_ESS:
        faults.append(f"ESS is {int(ess.min())} for {ess.idxmin()} (at least {MIN_ESS} needed)")
    remedies = [advice] if faults else []
    if divergences:
        faults.append(f"there were {divergences} divergences")
        remedies.append("Raise target_accept, or tighten the priors.")
    contradicted = "; ".join(contradictions(model, idata["posterior"].to_dataset()))
    idata["posterior"].attrs.update(
        converged=int(not faults and not contradicted),
        max_rhat=float(rhat.max()),
        min_ess=float(ess.min()),
        divergences=divergences,
    )
    messages = []
    if contradicted:
        idata["posterior"].attrs["contradicted"] = contradicted
        messages.append(
            f"The fit cannot be trusted, because the answers contradict {contradicted}. Check "
            "how that column is coded and ordered, or fit again without the restriction."
        )
    if faults:
        messages.append(f"The fit has not converged: {'; '.join(faults)}. {' '.join(remedies)}")
    if messages:
        warnings.warn(" ".join(messages), ConvergenceWarning, stacklevel=3)
    else:
        _log.info("Converged: R-hat at most %.3f, ESS at least %d.", rhat.max(), ess.min())
