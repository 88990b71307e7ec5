"""`sample`: choosing a sampler for a model, running it, and checking what it returns."""

import inspect
import logging
import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, get_args

import pymc as pm
import xarray as xr

from pymc_conjoint.design.copies import follow_copy
from pymc_conjoint.design.counts import check_count
from pymc_conjoint.design.graph import utility_tags
from pymc_conjoint.design.limits import check_memory
from pymc_conjoint.inference.convergence import Diagnosis, diagnose, monitored_entries, report
from pymc_conjoint.inference.gibbs.driver import DRAWS, MAX_DRAWS, sample_gibbs
from pymc_conjoint.inference.gibbs.eligibility import read_targets
from pymc_conjoint.inference.gibbs.priors import NotApplicable
from pymc_conjoint.inference.labels import align_segments
from pymc_conjoint.inference.trees import chunked_by_draw, with_deterministics
from pymc_conjoint.model.record import hierarchies

Sampler = Literal["auto", "gibbs", "nutpie", "numpyro", "pymc"]

#: Options of `pm.sample` that have no bearing on the structured sampler's draws.
_IDLE_OPTIONS = {"blas_cores", "mp_ctx", "progressbar_theme", "quiet"}

_log = logging.getLogger("pymc_conjoint")


def sample(
    draws: int | None = None,
    *,
    sampler: Sampler = "auto",
    model: pm.Model | None = None,
    tune: int | None = None,
    chains: int | None = None,
    cores: int | None = None,
    random_seed: Any = None,
    progressbar: Any = True,
    max_draws: int = MAX_DRAWS,
    var_names: Sequence[str] | None = None,
    **kwargs: Any,
) -> xr.DataTree:
    """Sample a model, check convergence, and attach the model's design to the result.

    Parameters
    ----------
    draws : int, optional
        Draws for each chain. By default the structured sampler makes 1,000 and goes on until it
        has converged. NUTS makes 1,000 or, for a hierarchy, up to 8,000 over all chains.
    sampler : {"auto", "gibbs", "nutpie", "numpyro", "pymc"}
        "gibbs" is the structured sampler, and the last three are NUTS. "auto" takes the
        structured sampler where it applies, and otherwise PyMC's default.
    model : pymc.Model, optional
        By default, the model in context.
    tune : int, optional
        Warm-up draws for each chain: by default 200, or 600 for NUTS.
    chains, cores, random_seed, progressbar
        As in `pymc.sample`. The structured sampler also uses cores beyond the chains.
    max_draws : int
        Where the structured sampler gives up extending a chain.
    var_names : list of str, optional
        Which of your own deterministics to store. Free variables and the hierarchy's always are.
    **kwargs
        Passed to `pymc.sample`. The structured sampler takes ``target_accept`` and ``initvals``;
        any option of NUTS alone, such as ``backend``, makes "auto" choose NUTS.

    Returns
    -------
    DataTree
        The attrs of its posterior hold ``sampler``, ``converged``, ``max_rhat``, ``min_ess``
        and ``divergences``.

    Warns
    -----
    ConvergenceWarning
        If R-hat exceeds 1.01, bulk ESS is under 400, or there were divergences.
    """
    model = pm.modelcontext(model)
    follow_copy(model)
    if sampler == "auto":
        sampler = kwargs.pop("nuts_sampler", None) or sampler
    if sampler not in get_args(Sampler):
        raise ValueError(f"sampler= must be one of {get_args(Sampler)}, not {sampler!r}.")
    counts = {"draws": draws, "chains": chains, "cores": cores, "max_draws": max_draws}
    for name, count in (counts | {"tune": tune}).items():
        if count is not None:
            check_count(name, count, least=int(name in counts))
    cores = cores or min(4, os.cpu_count() or 1)
    common = {
        "draws": draws,
        "tune": tune,
        "chains": chains or max(2, cores),
        "cores": cores,
        "random_seed": random_seed,
        "progressbar": progressbar and not kwargs.get("quiet"),
    }
    check = kwargs.pop("compute_convergence_checks", True)
    if (given := kwargs.get("initvals")) is not None:
        is_one = isinstance(given, Mapping)
        starts = [_by_name(model, start or {}) for start in ([given] if is_one else given)]
        kwargs["initvals"] = starts[0] if is_one else starts
    names = _stored_names(model, var_names)
    idata, diagnosis = None, None
    advice = "Run longer chains, with a larger draws=."
    if sampler in ("auto", "gibbs"):
        try:
            idata, diagnosis = _sample_structured(model, max_draws, common, kwargs)
            advice = "Leave draws= out, to sample until it has." if draws else "Raise max_draws=."
        except NotApplicable as reason:
            if sampler == "gibbs":
                raise ValueError(
                    f"The structured sampler cannot take this: {reason}. Use sampler='auto'."
                ) from None
            _log.info("Using NUTS instead of the structured sampler: %s.", reason)
    if idata is None:
        from pymc_conjoint.inference.nuts.run import sample_nuts

        _check_size(model, common, in_memory=True)
        idata = sample_nuts(model, sampler, names, common | kwargs)
    posterior = idata["posterior"].to_dataset()
    for record in hierarchies(model):
        posterior = align_segments(posterior, model, record)
    idata["posterior"] = chunked_by_draw(with_deterministics(posterior, model, names))
    if check:
        if diagnosis is None:
            diagnosis = diagnose(monitored_entries(model, idata["posterior"].to_dataset()))
        report(idata, model, diagnosis, advice)
    if tags := utility_tags(model):
        tags[0].design.attach(idata, model)
    return idata


def _check_size(model: pm.Model, common: dict[str, Any], in_memory: bool) -> None:
    """Refuse draws that would not fit in memory; the respondents' count if they are kept there."""
    draws = (common["draws"] or DRAWS) * common["chains"]
    for record in hierarchies(model):
        people, coefs = len(record.layout.z), len(record.layout.coefs)
        check_memory(
            8.0 * draws * coefs * 2 * (coefs + people * in_memory)
            if len(record.layout.random)
            else 0,
            f"{draws:,} draws of {coefs:,} coefficients for {people:,} respondents",
            "Does the formula name the respondents' column? If so, ask for fewer draws=.",
        )


def _by_name(model: pm.Model, initvals: Mapping[Any, Any]) -> dict[str, Any]:
    """Return starting values under the names of the variables that are free."""
    start = {str(getattr(key, "name", key)): value for key, value in initvals.items()}
    for record in hierarchies(model):
        start = record.as_effects(start)
    return start


def _stored_names(model: pm.Model, var_names: Sequence[str] | None) -> list[str]:
    """List the variables to store. Predictive sampling would draw a missing one from its prior."""
    everything = [variable.name for variable in model.unobserved_RVs]
    if var_names is None:
        return everything
    if unknown := set(var_names) - set(everything):
        raise ValueError(f"var_names= lists {sorted(unknown)}, which the model does not have.")
    wanted = {*var_names, *(variable.name for variable in model.free_RVs)}
    wanted |= {name for record in hierarchies(model) for name in record.names}
    wanted |= {tag.slopes.name for tag in utility_tags(model)}
    return [name for name in everything if name in wanted]


def _sample_structured(
    model: pm.Model,
    max_draws: int,
    common: dict[str, Any],
    kwargs: dict[str, Any],
) -> tuple[xr.DataTree, Diagnosis | None]:
    defaults = {name: p.default for name, p in inspect.signature(pm.sample).parameters.items()}
    options = {
        k: v for k, v in kwargs.items() if k not in _IDLE_OPTIONS and v is not defaults.get(k)
    }
    if others := sorted(options.keys() - {"target_accept", "initvals"}):
        raise NotApplicable(f"{others} are options of NUTS")
    targets = read_targets(model)
    if not targets[0].is_whole and all(target.hierarchy.is_pooled for target in targets):
        raise NotApplicable("a pooled model with other variables is quicker to sample as one")
    _check_size(model, common, in_memory=not targets[0].is_whole)
    return sample_gibbs(targets, max_draws=max_draws, **common, **options)
