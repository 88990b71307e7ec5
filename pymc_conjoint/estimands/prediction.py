"""The prediction core: mean choice probabilities over an audience, a few draws at a time."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import sparse
from scipy.special import ndtri
from scipy.stats import qmc

from pymc_conjoint.design.nests import nest_of_profiles
from pymc_conjoint.design.study import Study
from pymc_conjoint.estimands.audience import Audience
from pymc_conjoint.estimands.fitted import Fitted
from pymc_conjoint.estimands.kernel import (
    CHOICE,
    IDENTITY,
    LOG,
    LOGIT,
    NESTED,
    PROBIT,
    Crowd,
    Menu,
    Sparse,
    accumulate,
)
from pymc_conjoint.families.lanes import WIDTH

#: Each draw simulates this many pairs of people for each respondent, and at least so many a group.
PAIRS_PER_RESPONDENT, PAIRS_PER_GROUP = 4, 1024
_POINTS_LOG2 = 14
_LINKS = {"logit": LOGIT, "probit": PROBIT, "identity": IDENTITY, "log": LOG}


@dataclass(frozen=True)
class Questions:
    """One family of questions about the profiles, such as those on one attribute.

    Attributes
    ----------
    context : ndarray, (profile,)
        Profiles with the same context get the same questions.
    asked_in, slot : ndarray, (question,)
        The context of each question, and where its answer goes.
    slots : int
    changes : sparse array, (question, coef), optional
        What each question adds to the profile's coded row.
    """

    context: np.ndarray
    asked_in: np.ndarray
    slot: np.ndarray
    slots: int
    changes: sparse.csr_array | None = None


def _compressed(matrix: sparse.csr_array) -> Sparse:
    return Sparse(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64), matrix.data)


def make_menu(study: Study, questions: list[Questions]) -> Menu:
    """Lay out a study's profiles, with a none option in the tasks that have one.

    Questions may have a context for the none option, after those of the profiles.
    """
    task_size, has_none, none_row = study.task_size, study.has_none, study.coding.none_row
    x = study.coding.profile_matrix(study.profiles, int(task_size.sum()))
    task_start = np.concatenate([[0], np.cumsum(task_size + has_none)])
    source = np.insert(np.arange(len(x)), np.cumsum(task_size)[has_none > 0], len(x))
    options = sparse.vstack([sparse.csr_array(x), sparse.csr_array(none_row[None])], format="csr")
    contexts = np.full((len(x) + 1, len(questions)), -1, dtype=np.int32)
    asked_in, slot, changes = [], [], []
    first_context = first_slot = 0
    for column, family in enumerate(questions):
        contexts[: len(family.context), column] = family.context + first_context
        asked_in.append(family.asked_in + first_context)
        slot.append(family.slot + first_slot)
        unchanged = sparse.csr_array((len(family.slot), x.shape[1]))
        changes.append(unchanged if family.changes is None else family.changes)
        first_context += int(max(family.context.max(), family.asked_in.max(initial=0))) + 1
        first_slot += family.slots
    context_of = np.concatenate(asked_in)
    order = np.argsort(context_of, kind="stable")
    return Menu(
        task_start=task_start,
        options=_compressed(options[source]),
        contexts=contexts[source],
        context_start=np.searchsorted(context_of[order], np.arange(first_context + 1)),
        changes=_compressed(sparse.vstack(changes, format="csr")[order]),
        slot=np.concatenate(slot)[order],
        slots=first_slot,
        link=_LINKS[study.link] if study.per_row else NESTED if study.nests else CHOICE,
        nest=np.append(*nest_of_profiles(study))[source],
        scores=np.zeros(0),
        sources=study.coding.sources,
        spread=study.coding.spread,
    )


def predict_totals(fitted: Fitted, audience: Audience, menu: Menu, min_repeats: int) -> np.ndarray:
    """Sum the menu's answers over the audience, in every posterior draw.

    Parameters
    ----------
    fitted : Fitted
    audience : Audience
    menu : Menu
    min_repeats : int
        The fewest pairs of simulated people who answer each task.

    Returns
    -------
    ndarray, (2, chain, draw, group, slot)
        The weighted sums of the answers, and of the weights.
    """
    crowd = _crowd(audience, len(menu.task_start) - 1, min_repeats)
    chains, draws = fitted.slopes.shape[:2]
    result = np.empty((2, chains, draws, audience.groups, menu.slots))
    random = fitted.random if audience.slopes == "new" else fitted.random[:0]
    used = min(2**_POINTS_LOG2, int((crowd.stride * crowd.repeats).sum()) + 1)
    points = normal_points(len(random))[:used]

    def fill(chain: int, start: int) -> None:
        # Seeding on the position makes a result independent of threads and of earlier calls.
        rng = np.random.default_rng([chain, start])
        count = min(WIDTH, draws - start)
        lanes = np.minimum(np.arange(WIDTH), count - 1)
        span = (chain, slice(start, start + count))
        population = fitted.population_in(chain, start + lanes)
        totals = np.zeros((2, audience.groups, menu.slots, WIDTH))
        accumulate(
            menu._replace(scores=fitted.scores),
            crowd,
            np.ascontiguousarray(audience.centres(fitted, chain, start + lanes), dtype=float),
            audience.draw_weights(WIDTH, rng),
            random,
            covariance_factor(population, len(random), rng),
            np.ascontiguousarray(points[:, rng.permutation(len(random))]),
            *(
                np.array(part[chain, start + lanes].T, float, order="C")
                for part in (fitted.stretch, fitted.ancillary)
            ),
            totals,
        )
        result[:, *span] = np.moveaxis(totals[..., :count], -1, 1)

    chunks = [(chain, start) for chain in range(chains) for start in range(0, draws, WIDTH)]
    with ThreadPoolExecutor(min(4, os.cpu_count() or 1)) as pool:
        list(pool.map(fill, *zip(*chunks, strict=True)))
    return result


def simulated_pairs(audience: Audience) -> np.ndarray:
    """Return how many mirrored pairs of new people stand for each member of an audience."""
    in_group = np.bincount(audience.group, audience.size)[audience.group]
    each = np.maximum(PAIRS_PER_RESPONDENT, PAIRS_PER_GROUP / in_group)
    return np.ceil(audience.size * each).astype(np.int64)


def _crowd(audience: Audience, tasks: int, min_repeats: int) -> Crowd:
    people = len(audience.group)
    seen, first = np.full(people, tasks), np.zeros(people, dtype=np.int64)
    if audience.tasks is not None:
        seen = audience.tasks
        first = np.cumsum(seen) - seen
    stride = repeats = np.ones(people, dtype=np.int64)
    if audience.slopes == "new":
        pairs = simulated_pairs(audience)
        stride = np.clip(pairs // min_repeats, 1, seen).astype(np.int64)
        repeats = np.maximum(min_repeats, np.ceil(pairs / stride)).astype(np.int64)
    multiplier = np.ascontiguousarray(audience.multiplier)
    return Crowd(audience.group, multiplier, first, first + seen - 1, stride, repeats)


@lru_cache(maxsize=2)
def normal_points(size: int) -> np.ndarray:
    """Return standard normal points that are spread more evenly than random ones."""
    if not size:
        return np.zeros((1, 0))
    return ndtri(qmc.Sobol(size, rng=0).random_base2(_POINTS_LOG2) + 2.0**-32)


def covariance_factor(
    population: dict[str, np.ndarray], size: int, rng: np.random.Generator
) -> np.ndarray:
    """Return a factor of the slopes' covariance, with `WIDTH` draws along the last axis."""
    if not size:
        return np.zeros((0, 0, WIDTH))
    root = np.eye(size)
    if "corr" in population:
        # The nudge lets through a matrix that is singular to rounding error.
        root = np.linalg.cholesky(
            population["corr"] + 100 * np.finfo(population["corr"].dtype).eps * root
        )
    # Random signs keep draws from sharing their simulation error.
    factor = population["sd"][:, :, None] * root * rng.choice([-1.0, 1.0], (WIDTH, 1, size))
    return np.ascontiguousarray(np.moveaxis(factor, 0, -1))
