"""A hierarchy and its likelihood, translated into the sampler's terms."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from pymc.pytensorf import rvs_in_graph
from pytensor.tensor import TensorVariable
from scipy.linalg import null_space

from pymc_conjoint.design.affine import Affine
from pymc_conjoint.design.graph import fixed_value
from pymc_conjoint.design.recognition import Likelihood
from pymc_conjoint.families.kernel import evaluate
from pymc_conjoint.families.panel import Panel
from pymc_conjoint.inference.gibbs.blocks import row_blocks
from pymc_conjoint.inference.gibbs.densities import FLAT, NORMAL, SCALE
from pymc_conjoint.inference.gibbs.extras import read_extras
from pymc_conjoint.inference.gibbs.learned import read_learned, scale_priors
from pymc_conjoint.inference.gibbs.pairs import no_pairs, read_pairs
from pymc_conjoint.inference.gibbs.priors import (
    MEAN_PRIORS,
    SD_PRIORS,
    NotApplicable,
    prior_parameters,
    prior_table,
)
from pymc_conjoint.inference.gibbs.records import Learned, Pairs, Posterior
from pymc_conjoint.inference.packing import pack
from pymc_conjoint.model.learned import KINDS
from pymc_conjoint.model.record import Hierarchy

#: The most columns that V gets beyond the square; a determinant supplies the rest of a large eta.
_EXTRA_COLUMNS = 8


class Target:
    """The variables that the structured sampler moves, given the rest of their model.

    Attributes
    ----------
    model : pymc.Model
    hierarchy : Hierarchy
    variables : list of tensor
    inputs : list of tensor
        The utility terms and priors' parameters that depend on the model's other variables.
    segments, covariances : int
    order : ndarray, (coef,)
        The position, among the hierarchy's `Effects`, of each internal coefficient.
    scale : ndarray, (row, coef)
        Internal means are the model's times this, in the model's order.
    z, start : ndarray
        `State.z` with nobody in any segment, and where the search for the pooled mode begins.
    spread : ndarray, (coef, coef)
        The Cholesky factor of the mean cross-products of rivals' differences from the choice.
    extras : Extras
    packed : Packed
    """

    def __init__(
        self,
        likelihood: Likelihood,
        affine: Affine,
        weight: np.ndarray,
        variables: list[TensorVariable],
    ) -> None:
        design, record = likelihood.tag.design, likelihood.tag.hierarchy
        self.model, self.variables, self._affine = likelihood.model, variables, affine
        self.hierarchy: Hierarchy = record
        self._is_weighted = bool((weight != 1).any())
        layout = record.effects.layout
        self._read_inputs()
        self.extras = read_extras(design, record, likelihood.ancillary)
        self.segments = record.segments.count if record.segments else 1
        self.covariances = self.segments if record.segments and record.segments.is_separate else 1
        self.order = np.concatenate([layout.random, np.flatnonzero(layout.blocks < 0)])
        own_rows = np.ones(self.segments if record.segments else 0)
        self.scale = np.outer([1.0, *layout.covariate_scale, *own_rows], layout.coef_scale)

        x, self._loadings = design.X_with_steps, _loadings(record, self.order)
        self.packed = pack(design, x, self._loadings, weight, record.is_pooled, affine != Affine())
        lanes = self.packed.lanes
        self.z = np.zeros((len(self.scale), self.packed.width), np.float32)
        self.z[0, lanes] = 1
        if not record.is_pooled:
            self.z[1 : 1 + len(layout.covariates), lanes] = (layout.z / layout.covariate_scale).T

        is_split = (layout.blocks >= 0) & (record.segments is not None)
        is_free = np.vstack(
            [~layout.pinned & ~is_split, layout.shifts, np.outer(own_rows, is_split)]
        )
        self._lay_out_free_means(is_free)
        start = is_free * layout.centre * layout.coef_scale
        start[1 : 1 + len(layout.covariates)] = 0
        self.start = np.pad(start[:, self.order], ((0, 0), (0, len(self.extras.start))))
        self.start[0, len(self.order) :] = self.extras.start
        self.spread = np.linalg.cholesky(self._gram())
        self._fixed_parts = self._posterior_without_priors()
        if self._has_fixed_priors:
            self._fixed_parts = self._add_priors(self._values)

    @property
    def is_whole(self) -> bool:
        """Whether the model has no other free variables."""
        return len(self.variables) == len(self.model.free_RVs)

    def _lay_out_free_means(self, is_free: np.ndarray) -> None:
        """Order the means' entries by block, and within one by coefficient."""
        coefs, rows = np.nonzero(is_free[:, self.order].T)
        block_of_row = row_blocks(self.hierarchy.effects.layout.z, is_free.sum(axis=1))
        order = np.argsort(block_of_row[rows], kind="stable")
        self._coef = coefs[order]
        self._row = rows[order]
        sizes = np.bincount(block_of_row[rows], minlength=block_of_row[0] + 1)
        sizes[-1] += len(self.extras.start)
        self._blocks = np.append(0, np.cumsum(sizes))

    def _read_inputs(self) -> None:
        terms = [part for part in (self._affine.shift, self._affine.scale) if part is not None]
        tensors = []
        for key, pieces in self.hierarchy.pieces.items():
            known = SD_PRIORS if key.endswith("sd") else MEAN_PRIORS
            given = [piece.variable for piece in pieces if piece.default is None]
            tensors += [p for variable in given for p in prior_parameters(variable, known)]
        self._values = {tensor: fixed_value(tensor) for tensor in [*terms, *tensors]}
        self._has_fixed_priors = all(self._values[tensor] is not None for tensor in tensors)
        self.inputs = [tensor for tensor, value in self._values.items() if value is None]
        if self.inputs and rvs_in_graph(self.model.replace_rvs_by_values(self.inputs)):
            raise NotApplicable("a prior or utility term has a random input outside the model")

    def _gram(self) -> np.ndarray:
        """Return the latent slopes' cross-products at the start, with the extras appended."""
        layout, design, size = self.hierarchy.effects.layout, self.extras.design, len(self.order)
        rate = np.where(layout.is_log, np.exp(layout.centre * layout.is_log), 1.0)
        if layout.slope_map and (price := layout.slope_map.price) >= 0:
            rate[np.arange(size) != price] *= rate[price]
        gram = self.packed.gram[:size, :size] * np.outer(rate[self.order], rate[self.order])
        # No answer depends on what all the levels of an attribute share.
        shared = null_space(self.hierarchy.effects.scaled_contrasts)[self.order]
        gram = _block_diagonal(gram + shared @ shared.T, np.eye(len(self.extras.start)))
        if design.study.scale and not layout.pinned.any():
            # The first cutpoint is an intercept, nearly collinear with any number far from zero.
            means = design.X_with_steps[:, 0].mean(axis=0) @ self._loadings[:, :size]
            gram[size, :size] = gram[:size, size] = -means * rate[self.order]
        return gram

    def _posterior_without_priors(self) -> Posterior:
        record, extras = self.hierarchy, self.extras
        layout, segments = record.effects.layout, record.segments
        blocks = layout.blocks[layout.random] if record.auxiliary else np.zeros(0, dtype=int)
        appended = len(self.order) + np.arange(len(extras.start))
        return Posterior(
            panel=self._panel(),
            pairs=self._pairs(),
            people=len(self.packed.lanes),
            free=np.column_stack([[*self._row, *0 * appended], [*self._coef, *appended]]),
            blocks=self._blocks,
            priors=np.zeros((0, 4)),
            learned=self._learned(),
            extra_prior=extras.table,
            cutpoint_shift=self._cutpoint_shift(),
            together=(blocks[:, None] == blocks).astype(float),
            frame=_frame(blocks, record.eta),
            eta=record.eta,
            learns_strength=bool(record.strength),
            origins=np.flatnonzero(layout.pinned[layout.random] & (segments is None)),
            concentration=segments.concentration if segments else 1.0,
            is_process=bool(segments and segments.is_process),
        )

    @property
    def to_cutpoints(self) -> np.ndarray:
        """`Effects.to_cutpoints`, in the sampler's order and units."""
        effects = self.hierarchy.effects
        return (effects.to_cutpoints / self.scale[0])[self.order]

    def _cutpoint_shift(self) -> np.ndarray:
        shift = self.to_cutpoints[self._coef] * (self._row == 0)
        return shift if shift.any() else np.zeros(0)

    def _pairs(self) -> Pairs:
        """Return the answers for the collapsed move, if utilities are linear in normal slopes."""
        record = self.hierarchy
        is_linear = self._affine == Affine() and record.layout.slope_map is None
        is_plain = self.covariances == 1 and not len(self.extras.start) and not self._is_weighted
        if not (record.auxiliary and is_linear and is_plain):
            return no_pairs()
        slopes = len(record.effects.layout.random)
        return read_pairs(self.extras.design, self._loadings, self.packed.lanes, slopes)

    def _panel(self) -> Panel:
        coding, layout = self.extras.design.structure.coding, self.hierarchy.effects.layout
        parents, position = coding.sources[len(coding.coefs) :], np.argsort(self.order)
        ranges = (np.searchsorted(parents, parents, side) for side in ("left", "right"))
        price = layout.slope_map.price if layout.slope_map else -1
        return self.packed.panel._replace(
            coefs=len(self.order),
            steps=np.column_stack([position[parents], *ranges]),
            spread=int(position[coding.spread]) if coding.spread >= 0 else -1,
            logs=position[layout.is_log],
            price=int(position[price]) if price >= 0 else -1,
        )

    def posterior(self, inputs: Mapping[TensorVariable, np.ndarray] | None = None) -> Posterior:
        """Return the data and the priors, given the values of `inputs`."""
        values: dict[Any, Any] = {**self._values, **(inputs or {})}
        posterior = self._fixed_parts if self._has_fixed_priors else self._add_priors(values)
        panel = posterior.panel
        if self._affine != Affine():
            shift, scale = map(values.get, (self._affine.shift, self._affine.scale))
            panel = panel._replace(terms=self.packed.terms(np, shift, scale))
        if self.hierarchy.is_random is not None:
            panel = panel._replace(guessed=_without_slopes(panel, self.start.shape[1], self.z))
        return posterior._replace(panel=panel)

    def _by_entry(
        self,
        of_pieces: Callable[[str, np.ndarray], np.ndarray],
        extras: np.ndarray,
        membership: np.ndarray,
    ) -> np.ndarray:
        """Line something up with the rows of `Posterior.priors`.

        ``of_pieces(key, scale)`` gives it for each flat entry of a parameter with that internal
        scale. ``membership`` has it for each covariate.
        """
        record = self.hierarchy
        scale = self.scale
        random = record.effects.layout.random
        base = 1 + len(record.layout.covariates)

        def of(key: str, scale: np.ndarray) -> np.ndarray:
            return of_pieces(key, scale.ravel()).reshape(*scale.shape, *extras.shape[1:])

        means = np.zeros((*scale.shape, *extras.shape[1:]), extras.dtype)
        means[0] = of("common_mean" if record.segments else "mean", scale[0])
        means[1:base] = of("gamma", scale[1:base])
        means[base:, random] = of("segment_mean", scale[base:, random])
        sd_scale = np.tile(scale[0, random], self.covariances * bool(record.auxiliary))
        return np.concatenate(
            [
                means[self._row, self.order[self._coef]],
                extras,
                of("segment_sd" if record.segments else "sd", sd_scale),
                membership.repeat(self.segments * ("membership" in record.mixing), axis=0),
            ]
        )

    def _learned(self) -> Learned:
        record, extras = self.hierarchy, len(self.extras.start)

        def by_entry(name: str, blank: np.ndarray) -> np.ndarray:
            def of_pieces(key: str, scale: np.ndarray) -> np.ndarray:
                values = np.full((len(scale), *blank.shape), blank)
                for piece in record.pieces.get(key, []):
                    if piece.default is not None:
                        given = getattr(piece.default, name)
                        filled = np.broadcast_to(given, piece.shape + blank.shape)
                        values[piece.positions] = filled.reshape(-1, *blank.shape)
                return values

            membership = getattr(record.defaults.membership, name)
            return self._by_entry(of_pieces, np.full((extras, *blank.shape), blank), membership)

        scales = self.covariances * len(record.effects.layout.random) * bool(record.auxiliary)
        return read_learned(
            record.defaults,
            factors=by_entry("factors", np.full(len(KINDS), -1)),
            is_logarithm=by_entry("is_logarithm", np.array(False)),
            packed=self._blocks[-1] + scales,
        )

    def _add_priors(self, values: Mapping[Any, Any]) -> Posterior:
        record, extras = self.hierarchy, self.extras

        def table(key: str, scale: np.ndarray) -> np.ndarray:
            known = SD_PRIORS if key.endswith("sd") else MEAN_PRIORS
            return prior_table(record.pieces.get(key, []), scale, known, values.get)

        # The extras' true priors are in their own table; these rows only steady the masses.
        zero = 0 * extras.start
        stand_ins = np.column_stack([zero + FLAT, extras.start, zero + 1, zero])
        if extras.design.study.scale:
            stand_ins[0, SCALE] = extras.table[0, SCALE]
        default = record.defaults.membership
        membership = np.tile([NORMAL, 0.0, 0.0, 0.0], (len(default.sigma), 1))
        membership[:, SCALE] = default.sigma * default.column_scale
        priors = [self._by_entry(table, stand_ins, membership), scale_priors(record.defaults)]
        return self._fixed_parts._replace(priors=np.vstack(priors))


def _loadings(record: Hierarchy, order: np.ndarray) -> np.ndarray:
    """Return what takes X to the sampler's order and units, with constraints' signs and sums."""
    design: Any = record.design
    effects, size = record.effects, len(design.coefs)
    matrix = np.array(record.layout.slope_map.matrix) if record.layout.slope_map else np.eye(size)
    parents = design.structure.coding.sources[size:]
    loadings = _block_diagonal(matrix @ effects.contrasts, np.diag(np.diag(matrix)[parents]))
    scale = np.append(effects.layout.coef_scale, effects.layout.coef_scale[parents])
    loadings /= scale * design.family.unit(design.observed)
    return loadings[:, np.append(order, np.arange(len(order), len(scale)))]


def _block_diagonal(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    # SciPy's own would take a second to import JAX, just to rule out its arrays.
    both = np.zeros(np.add(first.shape, second.shape))
    both[: len(first), : first.shape[1]], both[len(first) :, first.shape[1] :] = first, second
    return both


def _without_slopes(panel: Panel, rows: int, z: np.ndarray) -> np.ndarray:
    """Return each lane's log-likelihood when all its slopes are zero."""
    slopes, value = np.zeros((rows, z.shape[1]), np.float32), np.zeros(z.shape[1])
    evaluate(panel._replace(logs=panel.logs[:0]), slopes, value, slopes.copy())
    return value


def _frame(blocks: np.ndarray, eta: float) -> np.ndarray:
    labels, sizes = np.unique(blocks, return_counts=True)
    correlated = labels[sizes > 1]
    extra = np.repeat(correlated, int(np.clip(2 * eta - 1, 0, _EXTRA_COLUMNS)))
    columns = np.concatenate([blocks, extra])
    return ((blocks[:, None] == columns) & np.isin(columns, correlated)).astype(float)
