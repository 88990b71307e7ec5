"""The variables of a hierarchy, as a PyMC graph."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_conjoint.model.correlation import LEAST_STRENGTH
from pymc_conjoint.model.learned import KINDS
from pymc_conjoint.model.own_priors import mean_prior, shift_names
from pymc_conjoint.model.priors import Parameter, add_simplex, is_bounded, resized
from pymc_conjoint.model.record import Hierarchy
from pymc_conjoint.model.segments import Segments, overall_moments, segment_chances
from pymc_conjoint.model.symmetry import is_identity

#: The default Beta prior of the share of people who answer at random, whose mean is a tenth.
RANDOM_SHARE = (1.0, 9.0)
#: Rough standard errors, which only guide NUTS: of a mean from one answer, and of a small scale.
_NOISE, _SD_RESOLUTION = 3.0, 0.2


def add_dim(model: pm.Model, name: str, dim: str, labels: Sequence[Any]) -> str:
    """Add a dim, prefixed with ``name`` if the model already uses it for other labels."""
    if dim in model.coords and tuple(model.coords[dim] or ()) != tuple(labels):
        dim = f"{name}_{dim}"
    model.add_coord(dim, labels)
    return dim


def per_person(matrices: TensorVariable, vectors: TensorVariable, segment: Any) -> TensorVariable:
    """Multiply each person's vector by the one matrix, or by their segment's."""
    if matrices.ndim == 2:
        return vectors @ matrices.T
    return (matrices[segment] * vectors[:, None, :]).sum(axis=-1)


class Builder:
    """Adds a hierarchy's variables to a model, and notes them in its record."""

    def __init__(
        self,
        model: pm.Model,
        name: str,
        dims: tuple[str, str],
        record: Hierarchy,
        priors: Mapping[str, Any],
    ) -> None:
        self.model, self.name, self.dims = model, name, dims
        self.record, self.layout, self.priors = record, record.layout, priors
        self.effects = record.effects.layout
        self._effect_dims: set[str] = set()
        self.to_coefs = pt.eye(len(self.layout.coefs))[self.layout.random]

    def build(self) -> TensorVariable:
        """Add all the variables, and return the slopes, tagged with their record."""
        record = self.record
        self._learned_scales()
        slopes = self._slopes()
        self._simplexes(record.design.structure.coding.monotonic if record.design else {})
        if record.random_answers:
            self._random_answers()
        slopes.tag.conjoint_hierarchy = record
        record.slopes_name = slopes.name
        return slopes

    def _learned_scales(self) -> None:
        defaults = self.record.defaults
        for kind, labels in enumerate(defaults.labels):
            if labels:
                name = f"{self.name}_{KINDS[kind]}_scale"
                dim = self._dim(f"scaled_{KINDS[kind]}", labels)
                prior = defaults.distribution(kind, self.record.scales)
                self.record.scales.append(self.model.register_rv(prior, name, dims=(dim,)))

    def _slopes(self) -> TensorVariable:
        """Add the population and its members' slopes, and return those."""
        layout, record = self.layout, self.record
        if record.segments is None:
            latent = self._means("mean", ~self.effects.pinned)
        else:
            latent = self._segments(record.segments)
        if layout.shifts.any():
            latent = latent + self._shift()
        if record.segments is None and layout.random.size:
            self._covariance("", ())
        if record.root is not None:
            offset = pm.Normal(f"{self.name}_offset", dims=(self.dims[0], self._effect_dim(True)))
            record.auxiliary.insert(0, offset)
            record.centre = latent[..., layout.random]
            deviation = per_person(record.root, offset, record.mixing.get("member"))
            is_everything = layout.random.size == len(layout.coefs)
            latent = latent + (deviation if is_everything else deviation @ self.to_coefs)
        if layout.slope_map is not None:
            latent = layout.slope_map.slopes(pt, latent)
        elif latent.ndim == 1:
            return latent
        return pm.Deterministic(self.name, latent, dims=self.dims[-latent.ndim :])

    def _random_answers(self) -> None:
        """Add the share of people who answer at random, and who they are."""
        prior = self.priors.get("random_share", pm.Beta.dist(*RANDOM_SHARE))
        if not is_bounded(prior := resized("random_share", prior, (), self.model)):
            raise ValueError("priors['random_share'] must be a share, such as pm.Beta.dist(1, 9).")
        share = self.model.register_rv(prior, f"{self.name}_random_share")
        self._note("random_share", share, self.record.mixing)
        is_random = pm.Bernoulli(f"{self.name}_is_random", share, dims=self.dims[0])
        self._note("is_random", is_random, self.record.mixing)

    def _simplexes(self, monotonic: Mapping[int, list[str]]) -> None:
        """Add a simplex for each monotonic coefficient, given its levels."""
        coefs, prior = self.layout.coefs, self.priors.get("simplex")
        known = [label for index in monotonic for label in coefs[index]]
        if isinstance(prior, Mapping) and not prior.keys() <= set(known):
            raise ValueError(f"priors['simplex'] names {list(prior)}; the model has {known}.")
        for number, (index, levels) in enumerate(monotonic.items()):
            label = f"{self.name}_simplex{number + 1 if number else ''}"
            dim = self._dim(f"{label}_step", [f"{coefs[index][0]}: {v}" for v in levels[1:]])
            self.record.simplexes.append(
                add_simplex(label, prior, coefs[index], dim, len(levels) - 1)
            )

    def _dim(self, dim: str, labels: Sequence[Any]) -> str:
        return add_dim(self.model, self.name, dim, labels)

    def _slope_dim(self, dim: str = "slope") -> str:
        return self._dim(dim, [self.layout.coefs[index][0] for index in self.layout.random])

    def _contrasts(self, random: bool) -> np.ndarray:
        effects = self.record.effects
        return effects.between_slopes if random else effects.contrasts

    def _coef_dim(self, random: bool) -> str:
        return self._slope_dim() if random else self.dims[1]

    def _effect_dim(self, random: bool) -> str:
        """Return the dim of the effects, or of the random ones."""
        if is_identity(self._contrasts(random)):
            return self._coef_dim(random)
        labels = self.record.effects.labels
        if random:
            labels = [labels[index] for index in self.effects.random]
        return self._dim_of_effects("random_effect" if random else "effect", labels)

    def _dim_of_effects(self, dim: str, labels: Sequence[str]) -> str:
        dim = self._dim(dim, labels)
        self._effect_dims.add(dim)
        return dim

    def _note(self, key: str, variable: TensorVariable, free: Any = None) -> TensorVariable:
        self.record.population[key] = variable.name
        if free is not None:
            free[key] = variable
        return variable

    def _derived(self, key: str, value: Any, dims: tuple[str, ...]) -> TensorVariable:
        return self._note(key, pm.Deterministic(f"{self.name}_{key}", value, dims=dims))

    def _parameter(self, key: str, parameter: Parameter, dims: tuple[str, ...]) -> TensorVariable:
        """Add a parameter of the effects, named after them unless they are the coefficients."""
        is_plain = self._effect_dims.isdisjoint(dims)
        name = f"{self.name}_{key}" if is_plain else f"{self.name}_effect_{key}"
        variable, self.record.pieces[key] = parameter.add_to_model(name, dims, self.record.scales)
        self.record.wholes[key] = variable.name
        return self._note(key, variable) if is_plain else variable

    def _of_coefs(self, key: str, value: TensorVariable, dims: tuple[str, ...]) -> TensorVariable:
        """Store a parameter in terms of the coefficients, unless that is what it already is."""
        if key in self.record.population:
            return self.model.named_vars[self.record.population[key]]
        return self._derived(key, value, dims)

    def _resolution(self) -> np.ndarray:
        """Guess the standard error of each effect's mean, from the number of answers a level."""
        design = self.record.design
        answers = len(design.observed) if design else len(self.layout.z)
        terms = [term for _, term in self.effects.coefs]
        _, term, levels = np.unique(terms, return_inverse=True, return_counts=True)
        return _NOISE * np.sqrt(levels[term] / answers)

    def _means(self, key: str, free: Any = None, segment: str | None = None) -> TensorVariable:
        """Add the means that are ``free``, or those of the random slopes in each ``segment``."""
        effects, prior = self.effects, mean_prior(self.priors)
        kept = effects.random if segment else np.arange(len(effects.coefs))
        if self.record.segments is not None and isinstance(prior, Mapping):
            # The common means and the segments' each take their own part of one dict.
            own = {name for i in (kept if segment else kept[free]) for name in effects.coefs[i]}
            others = {name for pair in effects.coefs for name in pair} - own
            prior = {name: value for name, value in prior.items() if name not in others}
        parameter = Parameter(
            "mean",
            prior,
            self.record.defaults.mean.take(kept),
            names=[effects.coefs[index] for index in kept],
            resolution=self._resolution()[kept],
            free=free,
            copies=(len(self.model.coords[segment]),) if segment else (),
        )
        lead = (segment,) if segment else ()
        random = segment is not None
        means = self._parameter(key, parameter, (*lead, self._effect_dim(random)))
        contrasts = self._contrasts(True) if random else self.record.effects.between_means
        by_coef = means @ contrasts.T.astype(means.dtype)
        return self._of_coefs(key, by_coef, (*lead, self._coef_dim(random)))

    def _covariates(self) -> tuple[str, str, TensorVariable]:
        """Return the dims of the covariates and of their effects, and the covariates as data."""
        effects = self.record.effects
        dim = self._dim("covariate", [label for label, _ in self.layout.covariates])
        if self.record.z is None:
            self.record.z = pm.Data(f"{self.name}_Z", self.layout.z, dims=(self.dims[0], dim))
        if is_identity(effects.covariate_contrasts):
            return dim, dim, self.record.z
        effect_dim = self._dim_of_effects("covariate_effect", effects.covariate_labels)
        return dim, effect_dim, self.record.z

    def _shift(self) -> TensorVariable:
        effects = self.record.effects
        dim, effect_dim, z = self._covariates()
        spread = self.effects.z.std(axis=0) / self.effects.covariate_scale
        parameter = Parameter(
            "gamma",
            self.priors.get("gamma"),
            self.record.defaults.gamma,
            names=shift_names(self.effects),
            resolution=self._resolution() / np.where(spread > 0, spread, 1)[:, None],
            free=self.effects.shifts,
        )
        gamma = self._parameter("gamma", parameter, (effect_dim, self._effect_dim(False)))
        by_covariate = effects.covariate_contrasts.astype(gamma.dtype) @ gamma
        by_coef = by_covariate @ effects.contrasts.T.astype(gamma.dtype)
        return z @ self._of_coefs("gamma", by_coef, (dim, self.dims[1]))

    def _membership(self, segment: str) -> TensorVariable:
        """Add the covariates' effects on the segments' log-odds."""
        record = self.record
        dim, effect_dim, _ = self._covariates()
        _, sigma = record.defaults.membership.parameters(record.scales)
        name = f"{self.name}_membership" if dim == effect_dim else f"{self.name}_effect_membership"
        effects = pm.ZeroSumNormal(name, sigma[:, None], dims=(effect_dim, segment))
        record.mixing["membership"] = effects
        if dim == effect_dim:
            return self._note("membership", effects)
        contrasts = record.effects.covariate_contrasts.astype(effects.dtype)
        return self._derived("membership", contrasts @ effects, (dim, segment))

    def _covariance(self, prefix: str, lead: tuple[str, ...]) -> None:
        """Add scales and correlations, of everyone or along the dim of segments."""
        record, dims = self.record, (*lead, self._slope_dim())
        copies = tuple(len(self.model.coords[dim]) for dim in lead)
        random = self.effects.random
        parameter = Parameter(
            "sd",
            self.priors.get("sd"),
            record.defaults.sd.take(random),
            names=[self.effects.coefs[index] for index in random],
            resolution=np.array(_SD_RESOLUTION),
            copies=copies,
        )
        sd = self._parameter(f"{prefix}sd", parameter, (*lead, self._effect_dim(True)))
        if record.learns_strength and record.bartlett.rows.size:
            record.strength.append(pm.Uniform(f"{self.name}_corr_scale", LEAST_STRENGTH, 1))
        cholesky, record.auxiliary = record.bartlett.add_to_model(
            f"{self.name}_{prefix}corr", copies, *record.strength
        )
        if not is_identity(record.effects.between_slopes):
            root = record.effects.between_slopes.astype(sd.dtype) @ (sd[..., None] * cholesky)
            norms = pt.sqrt((root**2).sum(axis=-1))
            sd, cholesky = self._derived(f"{prefix}sd", norms, dims), root / norms[..., None]
        if record.auxiliary or (record.correlated and len(self.layout.random) == 1):
            corr = cholesky @ cholesky.mT
            self._derived(f"{prefix}corr", corr, (*dims, self._slope_dim("slope2")))
        record.root = sd[..., None] * cholesky

    def _segments(self, segments: Segments) -> TensorVariable:
        """Add the segments, and return the mean slopes of each person's."""
        layout, record, name = self.layout, self.record, self.name
        # Segments are renumbered after sampling, so nothing else may share their dim.
        dim = f"{name}_segment" if "segment" in self.model.coords else "segment"
        mixing = record.mixing
        self.model.add_coord(dim, range(segments.count))
        share = chances = self._note("weight", segments.add_weights(f"{name}_weight", dim), mixing)
        if layout.covariates and not segments.is_normal:
            membership = self._membership(dim)
            chances = segment_chances(pt, share, record.z, membership)
            share = chances.mean(axis=0)
        member = pm.Categorical(f"{name}_member", chances, dims=self.dims[0])
        self._note("member", member, mixing)

        common = pt.zeros(len(layout.coefs))
        is_common = (self.effects.blocks < 0) & ~self.effects.pinned
        if is_common.any():
            common = self._means("common_mean", is_common)
        dims = (dim, self._slope_dim())
        means = self._means("segment_mean", segment=dim)
        if segments.is_normal:
            self._covariance("segment_", (dim,) * segments.is_separate)
        overall = overall_moments(pt, share, means, record.root)
        self._derived("mean", common + overall["mean"] @ self.to_coefs, self.dims[1:])
        self._derived("sd", overall["sd"], dims[1:])
        if "corr" in overall:
            self._derived("corr", overall["corr"], (dims[1], self._slope_dim("slope2")))
        return common + (means @ self.to_coefs)[member]
