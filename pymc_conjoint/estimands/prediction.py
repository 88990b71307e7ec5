"""The prediction core: mean choice probabilities over an audience, a few draws at a time."""

import math
from functools import lru_cache

import numpy as np
from scipy import sparse

from pymc_conjoint.design.study import Study
from pymc_conjoint.estimands.audience import Audience
from pymc_conjoint.estimands.fitted import Fitted
from pymc_conjoint.estimands.kernel import Constrained, Crowd, accumulate
from pymc_conjoint.estimands.menu import Questions, Rule, compressed, make_menu
from pymc_conjoint.estimands.personas import weight_strata
from pymc_conjoint.estimands.population import (
    POINTS_LOG2,
    generator_at,
    normal_points,
    parts_of,
    simulated_pairs,
    varying,
)
from pymc_conjoint.estimands.threads import for_each
from pymc_conjoint.families.lanes import WIDTH

#: Pairs of people for each respondent in a market. First choices are all or nothing, and need more.
PAIRS_PER_BUYER, PAIRS_PER_CHOOSER = 2, 8
#: A hook is called for as many draws as make about this many numbers.
_HOOK_CHUNK = 2**19


def predict_totals(
    fitted: Fitted,
    audience: Audience,
    shown: Study,
    questions: list[Questions],
    min_repeats: int,
    rule: Rule | None = None,
) -> np.ndarray:
    """Sum the answers to questions over the audience, in every posterior draw.

    Parameters
    ----------
    fitted : Fitted
    audience : Audience
    shown : Study
        The tasks.
    questions : list of Questions
    min_repeats : int
        The fewest pairs of simulated people who answer each task.
    rule : Rule, optional
        For markets. The same simulated people then answer every task, so that small differences
        between tasks are not lost in the simulation's error.

    Returns
    -------
    ndarray, (2, chain, draw, group, slot)
        The weighted sums of the answers, and of the weights.
    """
    menu, rows = make_menu(shown, questions, fitted.custom, rule)
    random = varying(fitted, audience)
    # A rule's errors act as further slopes, with mean zero and variance one.
    errors = 0 if rule is None else rule.noise.shape[1]
    random = np.append(random, fitted.slopes.shape[-1] + np.arange(errors))
    menu, constrained = menu._replace(scores=fitted.scores), _constrained(fitted, audience)
    first, seen = _tasks_answered(audience, len(shown.task_size))
    if audience.slopes != "own" and audience.z.shape[1] < len(fitted.study.coding.covariates):
        # New people have no survey weight, so they are averaged over the population's.
        strata = weight_strata(fitted.study, audience.z)
        min_repeats = math.ceil(min_repeats * len(audience.group) / len(strata.person))
        audience = audience.over(strata)
        first = first[strata.person]
        seen = seen[strata.person]
    crowd = _crowd(audience, first, seen, min_repeats if random.size else 0, rule)
    stretch = np.pad(fitted.stretch, ((0, 0), (0, 0), (0, errors)), constant_values=1)
    chains, draws = fitted.slopes.shape[:2]
    result = np.empty((2, chains, draws, audience.groups, menu.slots))
    used = min(2**POINTS_LOG2, int((crowd.stride * crowd.repeats).sum()) + 1)
    points = normal_points(len(random))[:used]
    # Any other family with a logit or probit link has one cutpoint, at zero.
    ancillary = fitted.ancillary * bool(shown.scale or shown.nests)
    block = WIDTH * max(1, _HOOK_CHUNK // (WIDTH * (1 + menu.custom.max(initial=0))))

    @lru_cache(maxsize=2)
    def hook_terms(chain: int, first: int) -> np.ndarray:
        if fitted.custom is None:
            return np.zeros((2, 0, block))
        return fitted.custom.terms(rows, chain, np.arange(first, min(first + block, draws)))

    def fill(chain: int, start: int) -> None:
        rng = generator_at(chain, start)
        run = np.minimum(np.arange(start, start + WIDTH), draws - 1)
        terms = hook_terms(chain, start - start % block).take(run % block, axis=-1)
        own = [_by_lane(part[chain, run]) for part in (stretch, ancillary)]
        shuffled = np.ascontiguousarray(points[:, rng.permutation(len(random))])
        totals = np.zeros((2, audience.groups, menu.slots, WIDTH))
        for part in parts_of(fitted, audience, chain, run, rng):
            centres, weight, factor = map(_by_lane, (part.centres, part.weight, part.factor))
            if errors:
                centres = np.pad(centres, ((0, 0), (0, errors), (0, 0)))
                factor = np.pad(factor, ((0, errors), (0, errors), (0, 0)))
                last = np.arange(-errors, 0)
                factor[last, last] = rng.choice([-1.0, 1.0], (errors, WIDTH))
            people = (crowd._replace(group=part.group), centres, weight)
            accumulate(menu, *people, random, factor, shuffled, constrained, *own, terms, totals)
        result[:, chain, start : start + WIDTH] = np.moveaxis(totals[..., : draws - start], -1, 1)

    for_each(fill, [(chain, start) for chain in range(chains) for start in range(0, draws, WIDTH)])
    return result


def _by_lane(values: np.ndarray) -> np.ndarray:
    """Put the axis of draws last."""
    return np.array(np.moveaxis(values, 0, -1), float, order="C")


def _constrained(fitted: Fitted, audience: Audience) -> Constrained:
    own = None if audience.slopes == "own" else fitted.slope_map
    matrix = compressed(sparse.csr_array(np.array(own.matrix if own else [[1.0]])))
    return Constrained(np.array(own.logs if own else [], int), matrix, own.price if own else -1)


def _tasks_answered(audience: Audience, tasks: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each person's first task, and how many they answer."""
    if audience.tasks is None:
        people = len(audience.group)
        return np.zeros(people, dtype=np.int64), np.full(people, tasks)
    return np.cumsum(audience.tasks) - audience.tasks, audience.tasks


def _crowd(
    audience: Audience, first: np.ndarray, seen: np.ndarray, min_repeats: int, rule: Rule | None
) -> Crowd:
    people = len(audience.group)
    stride = repeats = np.ones(people, dtype=np.int64)
    if min_repeats and rule is not None:
        repeats = simulated_pairs(audience, PAIRS_PER_CHOOSER if rule.is_first else PAIRS_PER_BUYER)
    elif min_repeats:
        pairs = simulated_pairs(audience)
        stride = np.clip(pairs // min_repeats, 1, seen).astype(np.int64)
        repeats = np.maximum(min_repeats, np.ceil(pairs / stride)).astype(np.int64)
    errors = ((0, 0), (0, 0 if rule is None else rule.noise.shape[1]))
    multiplier = np.ascontiguousarray(np.pad(audience.multiplier, errors, constant_values=1))
    return Crowd(audience.group, multiplier, first, first + seen - 1, stride, repeats)
