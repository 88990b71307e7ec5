"""A fit's answers, and their likelihood at any slopes."""

from functools import cached_property
from typing import Any

import numpy as np

from pymc_conjoint.design.nests import nest_of_profiles
from pymc_conjoint.estimands.custom import option_column
from pymc_conjoint.estimands.fitted import Fitted
from pymc_conjoint.families import get_family
from pymc_conjoint.families.kernel import evaluate
from pymc_conjoint.families.parametric import ARRAYS, Ordinal
from pymc_conjoint.inference.packing import Packed, pack, unfit_for_kernel


class Answers:
    """The questions of a fit, with the attributes of its `Design` that describe them."""

    def __init__(self, fitted: Fitted) -> None:
        study, coding = fitted.study, fitted.study.coding
        if not study.asked:
            raise ValueError("This fit was saved in format 1, without its answers. Fit it again.")
        self.fitted, self.study, self.option = fitted, study, study.asked["option"]
        self.observed, self.picks = study.asked["observed"], study.asked["picks"]
        self.respondent_index, self.available = study.asked["person"], self.option != -1
        self.family: Any = get_family(study.family, study.link, study.form or None)
        if study.scale:
            self.family = Ordinal(study.link, dict(enumerate(study.scale)))
        if fitted.ancillary.shape[-1] != max(1, len(study.scale) - 1):
            raise ValueError(f"This needs one {self.family.ancillary} for all the answers.")
        self.people = len(study.weights)
        personal = coding.read(study.people, "the data", personal=True)
        rows = coding.profile_matrix(study.profiles, study.task_size.sum())
        self.x = self.by_cell(rows, coding.none_row) * self.available[..., None]
        self.x *= coding.person_matrix(personal, self.people)[self.respondent_index, None]
        self.nest = self.by_cell(*nest_of_profiles(study)) if study.nests else np.zeros(0, int)

    def by_cell(self, of_profiles: np.ndarray, of_none: Any) -> np.ndarray:
        """Lay out a value for each profile, and one for none or the anchor, by (task, option)."""
        ends = np.cumsum(self.study.task_size)[self.study.has_none > 0]
        places = np.append(ends, [len(of_profiles)] * 2)
        return np.insert(of_profiles, places, of_none, axis=0)[self.option]

    @cached_property
    def _hook_rows(self) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        custom: Any = self.fitted.custom
        if (self.option == -2).any():
            raise ValueError(
                "utility= is not given an anchor's questions, so they cannot be judged."
            )
        columns = {name: option_column(self.study, name) for name in custom.names}
        codes, rows = custom.distinct(columns, self.option.max() + 1)
        return codes[self.option], rows

    def terms(self, chain: int, draws: np.ndarray) -> np.ndarray | None:
        """Return a hook's shifts and scales, with axes (draw, 2, task, option)."""
        if self.fitted.custom is None:
            return None
        codes, rows = self._hook_rows
        return np.moveaxis(self.fitted.custom.terms(rows, chain, draws)[:, codes], -1, 0)

    def acting(self, slopes: np.ndarray, chain: int, draw: int) -> np.ndarray:
        """Return what multiplies each column, from slopes along the last axis."""
        sources = self.study.coding.sources
        if len(sources) == slopes.shape[-1]:
            return slopes
        return slopes[..., sources] * self.fitted.stretch[chain, draw]

    @cached_property
    def _scale(self) -> np.ndarray:
        return np.array([column.scale for column in self.study.coding.columns])

    @cached_property
    def packed(self) -> Packed:
        """The answers in the kernel's layout."""
        if reason := unfit_for_kernel(self):
            raise ValueError(f"This needs the compiled likelihood, but {reason}.")
        weight, has_terms = np.ones(len(self.picks)), self.fitted.custom is not None
        return pack(self, self.x, np.diag(1 / self._scale), weight, False, has_terms)

    @cached_property
    def chance(self) -> tuple[np.ndarray, np.ndarray]:
        """Each person's log-likelihood if all options were alike, and their number of choices."""
        if self.family.is_rated:
            raise ValueError("This needs choices or yes/no answers, not ratings or counts.")
        choices = self.family.as_choices(self.x[..., :1], self.available, self.observed, self.picks)
        person, logp = self.respondent_index[choices.task], -np.log(choices.available.sum(axis=1))
        return np.bincount(person, choices.weight * logp), np.bincount(person, choices.weight)

    @cached_property
    def _constants(self) -> np.ndarray | float:
        """What the kernel leaves out of each person's log-likelihood."""
        if self.family.name == "normal":
            each = -np.log(np.sqrt(2 * np.pi) * self.family.unit(self.observed)) + 0 * self.observed
        elif self.family.name == "poisson":
            best = np.log(np.maximum(self.observed, 1))
            # The kernel measures from the best fit of each count, or of 1 for a zero.
            each = self.family.log_density(ARRAYS, self.observed, best, None) + (self.observed == 0)
        else:
            return 0.0
        return np.bincount(self.respondent_index, each)

    def log_likelihood(
        self, slopes: np.ndarray, chain: int, draw: int, terms: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return log-likelihoods (try, person) at slopes (try, person, coef) in a draw.

        Also returns the gradient (person, coef) at the last try.
        """
        packed, coding, fitted = self.packed, self.study.coding, self.fitted
        panel = packed.panel._replace(spread=coding.spread)
        units = self._scale / self.family.unit(self.observed)
        if terms is not None:
            first = terms[1, np.arange(len(self.picks)), self.available.argmax(axis=1), None]
            # The scale is found as a difference, so it has the shift's rounding error.
            if not np.isclose(terms[1], first, atol=1e-6)[self.available].all():
                raise ValueError(
                    "This needs utility= to have one scale for all of a task's options."
                )
            panel = panel._replace(
                terms=packed.terms(np, *terms[..., 0] if self.study.per_row else terms)
            )
        own = (
            packed.unbounded(np, fitted.ancillary[chain, draw])
            if self.family.ancillary
            else np.zeros(0)
        )
        lanes = np.zeros((len(slopes), len(units) + len(own), packed.width), np.float32)
        lanes[:, : len(units), packed.lanes] = (self.acting(slopes, chain, draw) * units).mT
        lanes[:, len(units) :] = own[:, None]
        values, gradient = np.empty((len(slopes), packed.width)), np.empty_like(lanes[0])
        for tried, value in zip(lanes, values, strict=True):
            evaluate(panel, tried, value, gradient)
        pulls = gradient[: len(units), packed.lanes].T * units * fitted.stretch[chain, draw]
        to_coefs = np.eye(slopes.shape[-1])[coding.sources]
        return values[:, packed.lanes] + self._constants, pulls @ to_coefs

    def own_slopes(self, chain: int, draws: np.ndarray, guessing: bool) -> np.ndarray:
        """Return everyone's slopes in some draws; with ``guessing``, zero if they guess."""
        slopes = self.fitted.slopes[chain, draws].values.reshape(
            len(draws), -1, len(self.study.coding.coefs)
        )
        if guessing and "is_random" in self.fitted.personal:
            slopes = slopes * (
                1 - self.fitted.personal["is_random"][chain, draws].values[..., None]
            )
        return np.broadcast_to(slopes, (len(draws), self.people, slopes.shape[-1]))

    def by_draw(self, work: Any, guessing: bool = True) -> np.ndarray:
        """Stack ``work(slopes, chain, draw, terms)`` along the axes (chain, draw)."""

        def run(chain: int, draws: np.ndarray) -> np.ndarray:
            slopes, terms = self.own_slopes(chain, draws, guessing), self.terms(chain, draws)
            each = [None] * len(draws) if terms is None else terms
            return np.array(
                [work(s, chain, d, t) for s, d, t in zip(slopes, draws, each, strict=True)]
            )

        return self.fitted.collect(run, self.fitted.runs(25))
