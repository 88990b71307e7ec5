"""From the sampler's draws back to the model's variables, and from ``initvals`` to a start."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import log_expit, softmax

from pymc_conjoint.inference.gibbs.priors import NotApplicable
from pymc_conjoint.inference.gibbs.records import Draws, Posterior
from pymc_conjoint.inference.gibbs.target import Target
from pymc_conjoint.inference.storage import Map, Span, by_runs, loaded
from pymc_conjoint.model.segments import overall_moments, segment_chances

_CHUNK = 2**17


def starting_values(target: Target, initvals: Mapping[Any, Any]) -> tuple[np.ndarray, np.ndarray]:
    """Return the internal means and scales that ``initvals`` sets, with NaN for the rest."""
    record, layout = target.hierarchy, target.hierarchy.effects.layout
    given = dict(initvals)
    scale, random = target.scale[: 1 + len(layout.covariates)], layout.random
    random = random if record.auxiliary else random[:0]
    means, sd = np.full(scale.shape, np.nan), np.full(len(random), np.nan)
    for key, into in {"mean": means[0], "gamma": means[1:], "sd": sd}.items():
        if (name := record.wholes.get(key)) in given and not isinstance(given[name], str):
            into[...] = given.pop(name)
            if not np.isfinite(into).all() or (key == "sd" and (into <= 0).any()):
                raise ValueError(f"initvals for {name} is outside its support.")
    if given:
        raise NotApplicable(f"it takes starting values for means and scales, not {list(given)}")
    means[~np.vstack([~layout.pinned, layout.shifts])] = np.nan
    return (means * scale)[:, target.order], sd * scale[0, random]


def effect_draws(target: Target, draws: Draws) -> dict[str, np.ndarray]:
    """Return the parameters that carry the priors, by their keys, in the model's units."""
    layout = target.hierarchy.effects.layout
    means = draws.means[..., np.argsort(target.order)] / target.scale
    base = 1 + len(layout.covariates)
    sd = draws.sd / target.scale[0, layout.random[: draws.sd.shape[-1]]]
    found = dict.fromkeys(("mean", "common_mean"), means[..., 0, :])
    found |= dict.fromkeys(("sd", "segment_sd"), sd if target.covariances > 1 else sd[..., 0, :])
    return found | {
        "gamma": means[..., 1:base, :],
        "segment_mean": means[..., base:, layout.random],
    }


def population_draws(target: Target, draws: Draws) -> dict[str, np.ndarray]:
    """Return the population's parameters by their keys, in the model's units."""
    record, layout, own = target.hierarchy, target.hierarchy.layout, effect_draws(target, draws)
    by_covariate = record.effects.covariate_contrasts
    found = {
        "mean": own["mean"] @ record.effects.between_means.T,
        "gamma": by_covariate @ own["gamma"] @ record.effects.contrasts.T,
    }
    between = record.effects.between_slopes
    roots, prefix = None, "segment_" * (record.segments is not None)
    if record.auxiliary:
        roots = between @ (own["sd"].reshape(draws.sd.shape)[..., None] * draws.cholesky)
        spread = roots if target.covariances > 1 else roots[:, :, 0]
        sd = np.linalg.norm(spread, axis=-1)
        corr = (spread / sd[..., None]) @ (spread / sd[..., None]).mT
        np.einsum("...ii->...i", corr)[...] = 1.0
        found |= {f"{prefix}sd": sd, f"{prefix}corr": corr}
    if record.segments is not None:
        # A weight of exactly zero would be outside its prior's support.
        share = weight = np.maximum(softmax(draws.logits[..., 0, :], axis=-1), 1e-300)
        if "membership" in record.mixing:
            found["membership"] = by_covariate @ _membership_effects(target, draws)
            pairs = zip(weight, found["membership"], strict=True)
            share = np.array([_mean_chances(layout.z, *pair) for pair in pairs])
        means, to_coefs = own["segment_mean"] @ between.T, np.eye(len(layout.coefs))[layout.random]
        found |= {"common_mean": found["mean"], "weight": weight, "segment_mean": means}
        found |= overall_moments(np, share, means, roots)
        found["mean"] = found["common_mean"] + found["mean"] @ to_coefs
    return {key: value for key, value in found.items() if key in record.population}


def _membership_effects(target: Target, draws: Draws) -> np.ndarray:
    effects = draws.logits[..., 1:, :] / target.hierarchy.layout.covariate_scale[:, None]
    return effects - effects.mean(axis=-1, keepdims=True)


def _mean_chances(z: np.ndarray, weight: np.ndarray, membership: np.ndarray) -> np.ndarray:
    """Return the segments' shares in one chain's draws, without holding draws times people."""
    kinds, counts = np.unique(z, axis=0, return_counts=True)
    runs = np.array_split(np.arange(len(weight)), 1 + weight.size * len(kinds) // _CHUNK)
    chances = (segment_chances(np, weight[run], kinds, membership[run]) for run in runs)
    return np.concatenate([counts @ part for part in chances]) / len(z)


def extra_draws(target: Target, draws: Draws) -> dict[str, np.ndarray]:
    """Return the family's own parameter, the random share and the simplexes, by name."""
    means, extras = np.split(draws.means[..., 0, :].copy(), [len(target.order)], axis=-1)
    extras[..., :1] -= means @ target.to_cutpoints[:, None]
    return target.extras.in_model_units(extras)


def free_draws(
    target: Target, posterior: Posterior, draws: Draws, rng: np.random.Generator, each: Map = map
) -> dict[str, np.ndarray]:
    """Return every free variable by name, from draws with axes (chain, draw)."""
    record, values = target.hierarchy, extra_draws(target, draws)
    leading, lanes = draws.sd.shape[:2], target.packed.lanes
    counts = [len(labels) for labels in record.defaults.labels if labels]
    scales = np.split(draws.scales, np.cumsum(counts), axis=-1)
    values |= {variable.name: scale for variable, scale in zip(record.scales, scales, strict=False)}
    values |= {variable.name: draws.strength[..., 0] for variable in record.strength}
    effects = effect_draws(target, draws)
    for key, pieces in record.pieces.items():
        values[record.wholes[key]] = effects[key]
        flat = effects[key].reshape(*leading, effects[key][0, 0].size)
        for piece in pieces:
            values[piece.variable.name] = flat[..., piece.positions].reshape(*leading, *piece.shape)
    if record.auxiliary:
        cholesky = draws.cholesky if target.covariances > 1 else draws.cholesky[:, :, 0]
        shape = (*leading, len(lanes), draws.sd.shape[-1])
        offsets = by_runs(lambda span: loaded(draws.offsets[span]).mT[:, lanes], shape, each)
        strength = draws.strength[..., None] if target.covariances > 1 else draws.strength
        auxiliary = [offsets, *record.bartlett.free_values(cholesky, strength, rng)]
        values |= {v.name: value for v, value in zip(record.auxiliary, auxiliary, strict=True)}
    if record.segments:
        values[record.population["weight"]] = population_draws(target, draws)["weight"]
        if "membership" in record.mixing:
            values[record.mixing["membership"].name] = _membership_effects(target, draws)
        values[record.population["member"]] = draws.mask.argmax(axis=-2)[..., lanes]
    if record.is_random is not None:
        # The sampler sums over who guesses, so they are drawn from their exact chances here.
        log_share = log_expit(draws.means[..., 0, len(target.order), None])
        chance = np.exp(log_share + posterior.panel.guessed - draws.value)[..., lanes]
        values[record.is_random.name] = (rng.random(chance.shape) < chance).astype(int)
    return values


def slope_draws(
    target: Target, draws: Draws, values: Mapping[str, np.ndarray], each: Map
) -> np.ndarray:
    """Return the hierarchy's slopes in utility, given what `free_draws` returned."""
    record, layout = target.hierarchy, target.hierarchy.layout
    means = draws.means[..., np.argsort(target.order)] / target.scale @ record.effects.contrasts.T
    means[..., 0, layout.pinned] = 0

    def mapped(latent: np.ndarray) -> np.ndarray:
        return layout.slope_map.slopes(np, latent) if layout.slope_map else latent

    if not layout.random.size and not layout.shifts.any():
        return mapped(means[..., 0, :])
    z = np.column_stack([np.ones(len(layout.z)), record.effects.layout.z])
    to_coefs = (record.effects.contrasts / target.scale[0]).T[record.effects.layout.random]

    def compute(span: Span) -> np.ndarray:
        latent = z @ means[span][:, : z.shape[1]]
        own = np.zeros((len(latent), target.segments, 1, 1))
        if record.auxiliary:
            loadings = (draws.sd[span][..., None] * draws.cholesky[span]).mT @ to_coefs
            own = (loaded(draws.offsets[span]).mT[:, None] @ loadings)[:, :, target.packed.lanes]
        if record.segments:
            own, member = own + means[span][:, z.shape[1] :, None], record.population["member"]
            own = np.take_along_axis(own, values[member][span][:, None, :, None], axis=1)
        return mapped(latent + own[:, 0])

    return by_runs(compute, (*means.shape[:2], len(z), len(layout.coefs)), each)
