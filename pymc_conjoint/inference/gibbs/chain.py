"""One chain of the structured sampler: its start, its warm-up and its sweeps."""

from concurrent.futures import Executor

import numpy as np

from pymc_conjoint.families.kernel import evaluate
from pymc_conjoint.families.lanes import aligned_zeros
from pymc_conjoint.inference.gibbs.densities import CENTRE, SCALE
from pymc_conjoint.inference.gibbs.kernel import Team
from pymc_conjoint.inference.gibbs.modes import find_best_mode
from pymc_conjoint.inference.gibbs.records import MOVES, Draws, Fit, Posterior, State, Tuning
from pymc_conjoint.inference.gibbs.sweep import compile_moves, run
from pymc_conjoint.inference.gibbs.target import Target

#: A sweep costs less than storing and using its draw. An odd number keeps overshoots antithetic.
SWEEPS_PER_DRAW = 3
#: The curvature is measured at these fractions of warm-up, and blended in with these weights.
_CURVATURE = {0.03: 1, 0.1: 1, 0.2: 1, 0.3: 1, 0.4: 1 / 2, 0.5: 1 / 3, 0.6: 1 / 4, 0.7: 1 / 5}
#: The draws of each short run in the search for latent classes.
_CLASS_DRAWS = 20
_ONCE = np.zeros((1, 1))


def check_acceptance(target_accept: float) -> None:
    """Refuse a rate that step sizes cannot be tuned to."""
    if not 0 < target_accept < 1:
        raise ValueError(f"target_accept must be between 0 and 1, not {target_accept}.")


class Chain:
    """The state, tuning and random stream of one chain."""

    def __init__(
        self,
        target: Target,
        posterior: Posterior,
        target_accept: float,
        rng: np.random.Generator,
        sweeps: int = SWEEPS_PER_DRAW,
    ) -> None:
        self.target, self.posterior, self.rng, self.sweeps = target, posterior, rng, sweeps
        (rows, lanes), slopes, segments = target.z.shape, len(posterior.together), target.segments
        coefs, entries = target.start.shape[1], len(posterior.free)
        current, trial = (
            Fit(
                aligned_zeros((coefs, lanes), np.float32),
                aligned_zeros((lanes,), np.float64),
                aligned_zeros((coefs, lanes), np.float32),
            )
            for _ in range(2)
        )
        explained = "membership" in target.hierarchy.mixing
        self.state = State(
            means=target.start.copy(),
            sd=np.zeros((target.covariances, slopes)),
            cholesky=np.tile(np.eye(slopes), (target.covariances, 1, 1)),
            offsets=aligned_zeros((slopes, lanes), np.float32),
            logits=np.zeros((rows - segments if explained else 1, segments)),
            scales=np.ones(len(target.hierarchy.defaults.kinds)),
            strength=np.ones(1),
            mask=np.zeros((segments, lanes), dtype=bool),
            z=target.z.copy(),
            z_gram=np.zeros((target.covariances, rows, rows)),
            priors=posterior.priors.copy(),
            current=current,
            trial=trial,
            kernel=0,
            team=0,
        )
        self._team: Team | None = None
        self.tuning = Tuning(
            hessian=np.zeros((coefs, coefs)),
            slope_hessian=np.eye(slopes),
            pulls=np.zeros((slopes, lanes), np.float32),
            mean_root=np.eye(entries),
            mass_diagonal=np.ones(entries),
            steps=np.full(len(MOVES), 0.4),
            person_steps=np.full(lanes, 0.4),
            rescaling_chances=np.full(len(posterior.learned.groups), 0.5),
            target_accept=target_accept,
            gain=np.zeros(1),
            outcome=np.zeros(2),
        )
        kernel, self._moves, self._prepare = compile_moves(posterior, self.state, self.tuning, rng)
        self.state = self.state._replace(kernel=kernel)

    def start(self, means: np.ndarray, sd: np.ndarray) -> None:
        """Start around the pooled model's mode, or at the ``means`` and ``sd`` that are not NaN."""
        state, posterior = self.state, self.posterior
        self._deal_segments()
        entries = tuple(posterior.free.T)
        mean_priors, sd_priors = np.split(posterior.priors, [len(posterior.free)])
        centre, scale = mean_priors[:, CENTRE], mean_priors[:, SCALE]
        for _ in range(4):
            self.refresh()
            self.measure_curvature(1.0)
            force = (state.z @ state.current.gradient.T)[entries]
            force = force - (state.means[entries] - centre) / scale**2
            newton = self.tuning.mean_root.T @ (self.tuning.mean_root @ force)
            self._shift_means(newton, limit=3)
        self._shift_means(3 * self.rng.standard_normal(len(scale)) @ self.tuning.mean_root, limit=1)
        spread = np.minimum(sd_priors[: len(state.offsets), SCALE], 0.7)
        state.sd[:] = spread * np.exp(0.5 * self.rng.standard_normal(state.sd.shape))
        np.copyto(state.means[: len(means), : means.shape[1]], means, where=~np.isnan(means))
        if posterior.learns_strength:
            # Starting without correlations would pull their strength to its least.
            state.strength[:] = self.rng.uniform(0.6, 1)
            for factor in state.cholesky:
                factor[:] = self.target.hierarchy.bartlett.draw(state.strength[0], self.rng)
        np.copyto(state.sd, sd, where=~np.isnan(sd))
        state.offsets[:, : posterior.people] = self.rng.standard_normal(
            (len(spread), posterior.people)
        )
        self.refresh()
        if len(state.mask) > 1 and not len(spread):
            self._find_classes()

    def share_out(self, pool: Executor, threads: int) -> None:
        """Let so many threads work on the likelihood, for as long as the panel stays the same."""
        self._team = Team(self.posterior.panel, self.state.trial, pool, threads)
        self.state = self.state._replace(team=self._team.address)

    def _deal_segments(self) -> None:
        segments, people = len(self.state.mask), self.posterior.people
        dealt = self.rng.permutation(people) % segments if segments > 1 else 0
        self.state.mask[:, :people] = dealt == np.arange(segments)[:, None]

    def _find_classes(self) -> None:
        state = self.state
        pooled = state.means.copy()

        def scatter() -> None:
            state.means[:] = pooled
            state.logits[:] = 0
            state.scales[:] = 1
            self._deal_segments()
            self._shift_means(self.rng.standard_normal(len(self.posterior.free)), limit=1)

        def settle() -> Draws:
            self.refresh()
            return self._run(np.full((_CLASS_DRAWS, SWEEPS_PER_DRAW), 0.2))

        find_best_mode(self.posterior, state, scatter, settle, self.rng)
        self.refresh()

    def _shift_means(self, step: np.ndarray, limit: float) -> None:
        """Move the means, but not so far in utility as to overshoot a flat likelihood."""
        change = np.zeros_like(self.state.means)
        change[tuple(self.posterior.free.T)] = step
        size = np.abs(change @ self.target.spread).max()
        self.state.means[...] += change / max(1.0, size / limit)

    def condition(self, posterior: Posterior) -> None:
        """Carry on with other priors or utility terms."""
        self.posterior = posterior
        self._run(_ONCE, self._prepare)
        evaluate(posterior.panel, *self.state.current)

    def refresh(self) -> None:
        """Recompute the cached slopes and likelihood from the parameters."""
        state = self.state
        self._run(_ONCE, self._prepare)
        slopes = state.means.T @ state.z
        deviations = (state.sd[..., None] * state.cholesky) @ state.offsets
        slopes[: len(state.offsets)] += (deviations * state.mask[:, None]).sum(axis=0)
        state.current.slopes[:] = slopes
        evaluate(self.posterior.panel, *state.current)

    def measure_curvature(self, weight: float) -> None:
        """Blend the average Hessian at the current slopes into the masses."""
        posterior, trial, tuning, step = self.posterior, self.state.trial, self.tuning, 0.02
        hessian = np.zeros_like(tuning.hessian)
        # Differencing along whitened directions keeps nearly collinear columns apart.
        directions = np.linalg.inv(self.target.spread)
        for direction, row in zip(directions, hessian, strict=True):
            for sign in (1, -1):
                shift = (sign * step * direction[:, None]).astype(np.float32)
                np.add(self.state.current.slopes, shift, out=trial.slopes)
                evaluate(posterior.panel, *trial)
                row -= sign * directions @ trial.gradient.sum(axis=1, dtype=float)
        values, vectors = np.linalg.eigh((hessian + hessian.T) / (4 * step * posterior.people))
        vectors = self.target.spread @ vectors
        tuning.hessian[...] += weight * ((vectors * np.abs(values)) @ vectors.T - tuning.hessian)
        slopes = len(self.state.offsets)
        tuning.slope_hessian[:] = tuning.hessian[:slopes, :slopes]
        current = self.state.current
        pulls = tuning.slope_hessian @ current.slopes[:slopes] + current.gradient[:slopes]
        tuning.pulls[...] += weight * (pulls - tuning.pulls)
        self._run(_ONCE, self._prepare)

    def warm_up(self, start: int, stop: int, tune: int) -> Draws:
        """Make warm-up draws ``start`` to ``stop`` of ``tune``, and return the last few."""
        pauses = {int(fraction * tune): weight for fraction, weight in _CURVATURE.items()}
        for end in [*(pause for pause in pauses if start < pause < stop), stop]:
            sweeps = np.arange(start * self.sweeps, end * self.sweeps)
            draws = self._run(((sweeps + 1.0) ** -0.5).reshape(-1, self.sweeps))
            if end in pauses:
                self.measure_curvature(pauses[end])
            start = end
        return draws

    def draw(self, count: int, thin: int) -> Draws:
        """Return ``count`` draws, each ``thin`` draws after the last, with the tuning frozen."""
        return self._run(np.zeros((count, thin * self.sweeps)))

    def _run(self, gains: np.ndarray, moves: np.ndarray | None = None) -> Draws:
        count, state = len(gains), self.state
        mask = state.mask if len(state.mask) > 1 else state.mask[:, :0]
        parts = (*state[:7], mask, self.posterior.panel.guessed)
        states = (np.empty((count, *part.shape), part.dtype) for part in parts)
        draws = Draws._make([*states, np.zeros(count), np.zeros(count, dtype=bool)])
        moves = self._moves if moves is None else moves
        run(moves, self.posterior, state, self.tuning, gains, draws, self.rng)
        return draws
