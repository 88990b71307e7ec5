"""One chain of the structured sampler: its start, its warm-up and its sweeps."""

import numpy as np
from scipy.linalg import solve_triangular

from pymc_conjoint.families.lanes import aligned_zeros
from pymc_conjoint.inference.gibbs.densities import CENTRE, SCALE
from pymc_conjoint.inference.gibbs.records import MOVES, Draws, Fit, State, Tuning
from pymc_conjoint.inference.gibbs.sweep import evaluate, run, run_pooled
from pymc_conjoint.inference.gibbs.target import Target

#: A sweep costs less than storing and using its draw. An odd number keeps overshoots antithetic.
SWEEPS_PER_DRAW = 3
#: The curvature is measured at these fractions of warm-up, and blended in with these weights.
_CURVATURE = {0.03: 1, 0.1: 1, 0.2: 1, 0.3: 1, 0.4: 1 / 2, 0.5: 1 / 3, 0.6: 1 / 4, 0.7: 1 / 5}


class Chain:
    """The state, tuning and random stream of one chain."""

    def __init__(self, target: Target, target_accept: float, rng: np.random.Generator) -> None:
        posterior = self.posterior = target.posterior
        self.rng, self._spread = rng, target.spread
        (rows, lanes), slopes = posterior.z.shape, len(posterior.sd_prior)
        coefs, entries = len(target.start), len(posterior.free)
        current, trial = (
            Fit(
                aligned_zeros((coefs, lanes), np.float32),
                aligned_zeros((lanes,), np.float64),
                aligned_zeros((coefs, lanes), np.float32),
            )
            for _ in range(2)
        )
        offsets = aligned_zeros((slopes, lanes), np.float32)
        self.state = State(
            np.zeros((rows, coefs)), np.zeros(slopes), np.eye(slopes), offsets, current, trial
        )
        self.tuning = Tuning(
            hessian=np.eye(slopes),
            mean_root=np.eye(entries),
            steps=np.full(len(MOVES), 0.4),
            person_steps=np.full(lanes, 0.4),
            target_accept=target_accept,
        )
        self.state.means[0] = target.start
        self._hessian = np.zeros((coefs, coefs))

    def start(self, means: np.ndarray, sd: np.ndarray) -> None:
        """Start around the pooled model's mode, or at the ``means`` and ``sd`` that are not NaN."""
        state, posterior = self.state, self.posterior
        entries = tuple(posterior.free.T)
        centre, scale = posterior.mean_prior[:, CENTRE], posterior.mean_prior[:, SCALE]
        for _ in range(4):
            self.refresh()
            self.measure_curvature(1.0)
            force = (posterior.z @ state.current.gradient.T)[entries]
            force = force - (state.means[entries] - centre) / scale**2
            newton = self.tuning.mean_root.T @ (self.tuning.mean_root @ force)
            self._shift_means(newton, limit=3)
        self._shift_means(3 * self.rng.standard_normal(len(scale)) @ self.tuning.mean_root, limit=1)
        spread = np.minimum(posterior.sd_prior[:, SCALE], 0.7)
        state.sd[:] = spread * np.exp(0.5 * self.rng.standard_normal(len(spread)))
        np.copyto(state.means[:, : means.shape[1]], means, where=~np.isnan(means))
        np.copyto(state.sd, sd, where=~np.isnan(sd))
        state.offsets[:, : posterior.people] = self.rng.standard_normal(
            (len(spread), posterior.people)
        )
        self.refresh()

    def _shift_means(self, step: np.ndarray, limit: float) -> None:
        """Move the means, but not so far in utility as to overshoot a flat likelihood."""
        change = np.zeros_like(self.state.means)
        change[tuple(self.posterior.free.T)] = step
        self.state.means[...] += change / max(1.0, np.abs(change @ self._spread).max() / limit)

    def refresh(self) -> None:
        """Recompute the cached slopes and likelihood from the parameters."""
        state = self.state
        slopes = state.means.T @ self.posterior.z
        slopes[: len(state.sd)] += (state.sd[:, None] * state.cholesky) @ state.offsets
        state.current.slopes[:] = slopes
        evaluate(self.posterior.panel, state.current)

    def measure_curvature(self, weight: float) -> None:
        """Blend the average Hessian at the current slopes into the masses."""
        posterior, trial, step = self.posterior, self.state.trial, 0.02
        hessian = np.zeros_like(self._hessian)
        # Differencing along whitened directions keeps nearly collinear columns apart.
        directions = np.linalg.inv(self._spread)
        for direction, row in zip(directions, hessian, strict=True):
            for sign in (1, -1):
                shift = (sign * step * direction[:, None]).astype(np.float32)
                np.add(self.state.current.slopes, shift, out=trial.slopes)
                evaluate(posterior.panel, trial)
                row -= sign * directions @ trial.gradient.sum(axis=1, dtype=float)
        values, vectors = np.linalg.eigh((hessian + hessian.T) / (4 * step * posterior.people))
        vectors = self._spread @ vectors
        hessian = (vectors * np.abs(values)) @ vectors.T
        self._hessian += weight * (hessian - self._hessian)

        slopes, (row, coef) = len(self.state.sd), posterior.free.T
        self.tuning.hessian[:] = self._hessian[:slopes, :slopes]
        mass = posterior.z_gram[np.ix_(row, row)] * self._hessian[np.ix_(coef, coef)]
        mass += np.diag(posterior.mean_prior[:, SCALE] ** -2.0)
        self.tuning.mean_root[:] = solve_triangular(
            np.linalg.cholesky(mass), np.eye(len(mass)), lower=True
        )

    def warm_up(self, start: int, stop: int, tune: int) -> None:
        """Make warm-up draws ``start`` to ``stop`` of ``tune``."""
        pauses = {int(fraction * tune): weight for fraction, weight in _CURVATURE.items()}
        for end in [*(pause for pause in pauses if start < pause < stop), stop]:
            sweeps = np.arange(start * SWEEPS_PER_DRAW, end * SWEEPS_PER_DRAW)
            self._run(((sweeps + 1.0) ** -0.5).reshape(-1, SWEEPS_PER_DRAW))
            if end in pauses:
                self.measure_curvature(pauses[end])
            start = end

    def draw(self, count: int, thin: int) -> Draws:
        """Return ``count`` draws, each ``thin`` draws after the last, with the tuning frozen."""
        return self._run(np.zeros((count, thin * SWEEPS_PER_DRAW)))

    def _run(self, gains: np.ndarray) -> Draws:
        count = len(gains)
        states = (np.empty((count, *part.shape), part.dtype) for part in self.state[:4])
        draws = Draws._make([*states, np.zeros(count), np.zeros(count, dtype=bool)])
        sweeps = run if self.state.sd.size else run_pooled
        sweeps(self.posterior, self.state, self.tuning, gains, draws, self.rng)
        return draws
