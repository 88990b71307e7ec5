"""Running NUTS, with defaults that suit a hierarchy."""

from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

import pymc as pm
import xarray as xr
from pymc.util import get_random_generator

from pymc_conjoint.inference.nuts.surrogate import Surrogate
from pymc_conjoint.inference.trees import data_groups
from pymc_conjoint.model.record import hierarchies

#: The fewest draws a chain; and for a hierarchy, the draws of all chains, if they fit in the bytes.
DRAWS, HIERARCHY_DRAWS, HIERARCHY_BYTES = 1000, 8000, 1e9
TUNE, TARGET_ACCEPT = 600, 0.85
#: Options of `pm.sample` that need the user's own model.
_LITERAL = ("step", "trace", "callback", "idata_kwargs")


def sample_nuts(
    model: pm.Model, sampler: str, names: list[str], options: dict[str, Any]
) -> xr.DataTree:
    """Call `pymc.sample` with ``options``, and store the variables ``names``."""
    if sampler == "numpyro" and find_spec("numpyro") is None:
        raise ImportError("sampler='numpyro' needs JAX and numpyro: install the 'jax' extra.")
    options = {key: value for key, value in options.items() if value is not None}
    defaults: dict[str, Any] = {"draws": _default_draws(model, options["chains"]), "tune": TUNE}
    if "step" not in options and "target_accept" not in options.get("nuts", {}):
        defaults["target_accept"] = TARGET_ACCEPT
    if sampler == "numpyro":
        options["nuts"] = {"chain_method": _chain_method(options["chains"])} | options.get(
            "nuts", {}
        )
    options = defaults | options | {"compute_convergence_checks": False}
    options["nuts_sampler"] = None if sampler == "auto" else sampler
    if options.keys() & set(_LITERAL):
        idata = pm.sample(model=model, var_names=names, **options)
    else:
        idata = _sample_surrogate(model, names, options)
    attrs = idata["posterior"].attrs
    attrs["sampler"] = attrs.get("inference_library", sampler) if sampler == "auto" else sampler
    # PyMC answers Ctrl-C by returning what it has.
    if any(idata["posterior"].sizes[dim] < options[f"{dim}s"] for dim in ("chain", "draw")):
        attrs["interrupted"] = 1
    return idata


def _chain_method(chains: int) -> str:
    """Run chains side by side: on a device each if there are enough, and else as one program."""
    # This asks JAX for several CPU devices, which it grants only before it is first used.
    import pymc.sampling.jax  # noqa: F401, I001
    import jax

    return "parallel" if jax.local_device_count() >= chains else "vectorized"


def _default_draws(model: pm.Model, chains: int) -> int:
    layouts = [record.effects.layout for record in hierarchies(model) if record.auxiliary]
    if not layouts:
        return DRAWS
    bytes_per_draw = sum(24 * len(layout.z) * len(layout.coefs) for layout in layouts)
    return max(DRAWS, int(min(HIERARCHY_DRAWS, HIERARCHY_BYTES / bytes_per_draw)) // chains)


def _sample_surrogate(model: pm.Model, names: list[str], options: dict[str, Any]) -> xr.DataTree:
    given = options.pop("initvals", {})
    starts = [given] if isinstance(given, Mapping) else given
    on_jax = options["nuts_sampler"] == "numpyro" or options.get("backend") == "jax"
    fused = not on_jax and "compile_kwargs" not in options
    rng = get_random_generator(options.get("random_seed"))
    surrogate = Surrogate(model, fused, {name for start in starts for name in start}, rng)
    starts = [{**surrogate.start, **start} for start in starts]
    idata = pm.sample(
        model=surrogate.model,
        var_names=surrogate.stored(names),
        initvals=(starts[0] or None) if isinstance(given, Mapping) else starts,
        **options,
    )
    for group in {"posterior", "warmup_posterior"} & set(idata.children):
        idata[group] = surrogate.restore(idata[group].to_dataset(), names)
    for group, data in data_groups(model).items():
        idata[group] = data
    return idata
