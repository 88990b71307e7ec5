"""`sample`: choosing a sampler for a model, running it, and checking what it returns."""

import inspect
import math
import os
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Literal, get_args

import pymc as pm
import xarray as xr

from pymc_conjoint.design.copies import follow_copy
from pymc_conjoint.design.counts import check_count
from pymc_conjoint.design.graph import fixed_value, utility_tags
from pymc_conjoint.design.limits import check_memory
from pymc_conjoint.inference.convergence import Diagnosis, diagnose, monitored_entries, report
from pymc_conjoint.inference.gibbs.driver import DRAWS, MAX_DRAWS, sample_gibbs
from pymc_conjoint.inference.gibbs.eligibility import sort_likelihoods
from pymc_conjoint.inference.gibbs.target import Target
from pymc_conjoint.inference.labels import align_segments
from pymc_conjoint.inference.log_densities import GROUPS, LogDensities
from pymc_conjoint.inference.trees import chunked_by_draw, with_deterministics
from pymc_conjoint.model.record import hierarchies

Sampler = Literal["auto", "gibbs", "nutpie", "numpyro", "pymc"]

#: Fixed, so that a seed gives the same draws on any number of cores.
CHAINS = 2
#: The options of `pm.sample` that the structured sampler takes too.
_SHARED_OPTIONS = {"target_accept", "initvals"}
#: Options that set up PyMC's own processes and progress bar, and do not call for NUTS.
_PROCESS_OPTIONS = {"blas_cores", "mp_ctx", "progressbar_theme"}
_POOLED_WITH_OTHERS = "a pooled model with other variables is quicker to sample as one"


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
    max_draws: int | None = None,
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
    chains : int, optional
        By default 2.
    cores, random_seed, progressbar
        As in `pymc.sample`. The draws do not depend on ``cores``, and the structured sampler
        also uses cores beyond the chains.
    max_draws : int, optional
        Where the structured sampler gives up extending a chain: by default, at 32,000.
    var_names : list of str, optional
        Which of your own deterministics to store. Free variables and the hierarchy's always are.
    **kwargs
        Passed to `pymc.sample`. The structured sampler takes ``target_accept``, ``initvals``
        and ``idata_kwargs={"log_likelihood": True, "log_prior": True}``. The last stores only
        the priors that `arviz.psense_summary` should test. Any option of NUTS alone, such as
        ``backend``, makes "auto" choose NUTS.

    Returns
    -------
    DataTree
        The attrs of its posterior hold ``sampler``, ``converged``, ``max_rhat``, ``min_ess``
        and ``divergences``. If "auto" chose NUTS, ``sampler_reason`` says why.

    Warns
    -----
    ConvergenceWarning
        If R-hat exceeds 1.01, bulk ESS is under 400, or there were divergences.
    UserWarning
        If "auto" has to leave a hierarchy to NUTS, which is much slower.
    """
    model = pm.modelcontext(model)
    follow_copy(model)
    options = _without_defaults(kwargs)
    sampler = _read_sampler(sampler, options.pop("nuts_sampler", None))
    _check_counts(draws=draws, chains=chains, cores=cores, max_draws=max_draws, tune=tune)
    if "return_inferencedata" in options:
        raise ValueError(
            "return_inferencedata=False would leave nowhere to keep the design. Leave it out or, "
            "for a MultiTrace, call pm.sample(step=pc.HierarchicalGibbs())."
        )
    common = {
        "draws": draws,
        "tune": tune,
        "chains": chains or CHAINS,
        "cores": cores or min(4, os.cpu_count() or 1),
        "random_seed": random_seed,
        "progressbar": not options.get("quiet") and progressbar,
    }
    check = options.pop("compute_convergence_checks", True)
    densities = _take_log_densities(model, options)
    if (given := options.get("initvals")) is not None:
        is_one = isinstance(given, Mapping)
        starts = [_by_name(model, start or {}) for start in ([given] if is_one else given)]
        options["initvals"] = starts[0] if is_one else starts
    names = _stored_names(model, var_names)

    targets, reason = _choose_targets(model, sampler, options)
    _check_size(model, common, densities, on_disk=bool(targets) and targets[0].is_whole)
    if targets:
        idata, diagnosis = _sample_structured(targets, max_draws, common, options)
        advice = "Leave draws= out, to sample until it has." if draws else "Raise max_draws=."
    else:
        idata = _sample_nuts(model, sampler, reason, max_draws, names, common | options)
        diagnosis = None
        advice = "Run longer chains, with a larger draws=."

    posterior = idata["posterior"].to_dataset()
    for record in hierarchies(model):
        posterior = align_segments(posterior, model, record)
    idata["posterior"] = chunked_by_draw(with_deterministics(posterior, model, names))
    if reason:
        idata["posterior"].attrs["sampler_reason"] = reason
    if check:
        if diagnosis is None:
            diagnosis = diagnose(monitored_entries(model, idata["posterior"].to_dataset()))
        report(idata, model, diagnosis, advice)
    densities.add_to(idata, model)
    if tags := utility_tags(model):
        tags[0].design.attach(idata, model)
    return idata


def _without_defaults(kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """Leave out the options that only repeat the defaults of `pymc.sample`."""
    parameters = inspect.signature(pm.sample).parameters
    options = {}
    for name, value in kwargs.items():
        default = parameters[name].default if name in parameters else None
        is_plain = value is None or isinstance(value, str | int | float)
        is_empty = isinstance(value, Mapping) and not value
        if not is_empty and not (is_plain and value == default):
            options[name] = value
    return options


def _read_sampler(sampler: Sampler, nuts_sampler: Sampler | None) -> Sampler:
    """Merge ``sampler=`` with PyMC's own name for it."""
    if nuts_sampler and sampler not in ("auto", nuts_sampler):
        raise ValueError(f"sampler={sampler!r} and nuts_sampler={nuts_sampler!r} differ. Give one.")
    sampler = nuts_sampler or sampler
    if sampler not in get_args(Sampler):
        raise ValueError(f"sampler= must be one of {get_args(Sampler)}, not {sampler!r}.")
    return sampler


def _check_counts(**counts: int | None) -> None:
    for name, count in counts.items():
        if count is not None:
            check_count(name, count, least=0 if name == "tune" else 1)
    if counts["draws"] and counts["max_draws"]:
        raise ValueError("draws= fixes the chains' length, so max_draws= cannot act. Give one.")


def _take_log_densities(model: pm.Model, options: dict[str, Any]) -> LogDensities:
    """Remove from ``idata_kwargs`` what is computed after sampling, by whichever sampler."""
    requests = options.pop("idata_kwargs", {})
    if rest := {key: value for key, value in requests.items() if key not in GROUPS}:
        options["idata_kwargs"] = rest
    return LogDensities.read(model, requests)


def _choose_targets(
    model: pm.Model, sampler: Sampler, options: Mapping[str, Any]
) -> tuple[list[Target], str | None]:
    """Return the hierarchies for the structured sampler, and why NUTS gets any other."""
    if sampler not in ("auto", "gibbs"):
        return [], None
    targets: list[Target] = []
    reason: str | None
    if others := sorted(options.keys() - _SHARED_OPTIONS - _PROCESS_OPTIONS - {"quiet"}):
        reason = f"{others} are options of NUTS"
    else:
        targets, reason = sort_likelihoods(model)
    if targets and not targets[0].is_whole and all(t.hierarchy.is_pooled for t in targets):
        targets = []
        reason = _POOLED_WITH_OTHERS
    if sampler == "gibbs" and not targets:
        raise ValueError(f"The structured sampler cannot take this: {reason}. Use sampler='auto'.")
    return targets, reason


def _check_size(
    model: pm.Model, common: Mapping[str, Any], densities: LogDensities, on_disk: bool
) -> None:
    """Refuse draws that would not fit in memory. Respondents' draws may go to disk instead."""
    draws = (common["draws"] or DRAWS) * common["chains"]
    # Every draw also has the sampler's statistics.
    numbers = len(model.unobserved_RVs) + 2
    for record in hierarchies(model):
        coefs = len(record.layout.coefs)
        numbers += coefs
        if len(record.layout.random):
            people = len(record.layout.z)
            check_memory(
                8.0 * draws * coefs * 2 * (coefs + (0 if on_disk else people)),
                f"{draws:,} draws of {coefs:,} coefficients for {people:,} respondents",
                "Does the formula name the respondents' column? If so, ask for fewer draws=.",
            )
    for name in densities.observed:
        answers = fixed_value(model.rvs_to_values[model[name]])
        numbers += 1 if answers is None else math.prod(answers.shape[:1])
    check_memory(
        8.0 * draws * numbers, f"{draws:,} draws of {numbers:,} numbers", "Ask for fewer draws=."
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
    var_names = [var_names] if isinstance(var_names, str) else var_names
    if unknown := set(var_names) - set(everything):
        raise ValueError(f"var_names= lists {sorted(unknown)}, which the model does not have.")
    always = {variable.name for variable in model.free_RVs}
    always |= {name for record in hierarchies(model) for name in record.names}
    always |= {tag.slopes.name for tag in utility_tags(model)}
    if var_names and always >= set(everything):
        raise ValueError(
            "var_names= chooses among your own deterministics, and this model has none. Estimands "
            "need all of its variables, so leave var_names= out."
        )
    return [name for name in everything if name in always or name in var_names]


def _sample_structured(
    targets: list[Target], max_draws: int | None, common: dict[str, Any], options: dict[str, Any]
) -> tuple[xr.DataTree, Diagnosis | None]:
    if idle := sorted(options.keys() & _PROCESS_OPTIONS):
        raise ValueError(
            f"{idle} set up PyMC's own samplers. The structured sampler runs on threads, with a "
            "bar of its own: leave them out, or pass sampler='pymc'."
        )
    shared = {name: options[name] for name in options.keys() & _SHARED_OPTIONS}
    return sample_gibbs(targets, max_draws=max_draws or MAX_DRAWS, **common, **shared)


def _sample_nuts(
    model: pm.Model,
    sampler: Sampler,
    reason: str | None,
    max_draws: int | None,
    names: list[str],
    options: dict[str, Any],
) -> xr.DataTree:
    from pymc_conjoint.inference.nuts.run import sample_nuts

    if max_draws is not None:
        why = f", and NUTS takes this model since {reason}" if reason else ""
        raise ValueError(f"Only the structured sampler has max_draws={why}. Use draws= instead.")
    has_own_slopes = any(tag.slopes.ndim == 2 for tag in utility_tags(model))
    if reason and reason != _POOLED_WITH_OTHERS and (hierarchies(model) or has_own_slopes):
        warnings.warn(
            f"Using NUTS, which is slower than the structured sampler, since {reason}. "
            "sampler='nutpie' chooses NUTS without this warning.",
            stacklevel=3,
        )
    return sample_nuts(model, sampler, names, options)
