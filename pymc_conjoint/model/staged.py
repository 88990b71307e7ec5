"""Ranks, best and worst, dual response and allocations as PyMC distributions."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.distribution import (
    Distribution,
    SymbolicRandomVariable,
    _support_point,
)
from pymc.distributions.shape_utils import implicit_size_from_params, rv_size_is_none
from pymc.logprob.abstract import _logprob
from pymc.pytensorf import normalize_rng_param
from pytensor import config
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.utils import normalize_size_param

from pymc_conjoint.families import get_family
from pymc_conjoint.model.distributions import availability, on_offer


class _Tensors:
    """The NumPy functions that `Staged.stages` uses, for tensors."""

    arange, equal, ones_like, stack = map(staticmethod, (pt.arange, pt.eq, pt.ones_like, pt.stack))


def _top(score: TensorVariable) -> TensorVariable:
    """Flag the option with the highest score."""
    return pt.eq(pt.arange(score.shape[-1]), pt.argmax(score, axis=-1)[..., None])


def _is_last(utility: TensorVariable) -> TensorVariable:
    return pt.eq(pt.arange(utility.shape[-1]), utility.shape[-1] - 1)


class StagedRV(SymbolicRandomVariable):
    """An answer with a number for each option, given utility, availability, picks and weights."""

    extended_signature = "[rng],[size],(a),(a),(),()->[rng],(a)"
    family: Any

    @classmethod
    def rv_op(cls, *params: Any, size: Any = None, rng: Any = None) -> TensorVariable:
        """Build the graph that draws an answer to each task."""
        inputs = [pt.as_tensor(param) for param in params]
        rng, size = normalize_rng_param(rng), normalize_size_param(size)
        if rv_size_is_none(size):
            size = implicit_size_from_params(*inputs, ndims_params=cls.ndims_params)
        next_rng, draws = cls.draw(rng, size, *inputs[:3])
        return cls(inputs=[rng, size, *inputs], outputs=[next_rng, draws])(rng, size, *inputs)

    @classmethod
    def draw(cls, rng: Any, size: Any, utility: Any, available: Any, picks: Any) -> tuple[Any, Any]:
        """Add Gumbel noise to the utilities, and to their negatives, and answer by those."""
        next_rng, noise = pt.random.gumbel(
            0.0, 1.0, size=(2, *size, utility.shape[-1]), rng=rng, return_next_rng=True
        )
        liking, dislike = (
            on_offer(utility + noise[0], available),
            on_offer(noise[1] - utility, available),
        )
        return next_rng, cls.answer(liking, dislike, picks).astype("int64")

    @staticmethod
    def answer(liking: Any, dislike: Any, picks: Any) -> Any:
        """Return the answer of someone who likes, and dislikes, each option this much."""
        raise NotImplementedError

    @staticmethod
    def is_valid(value: Any, picks: Any) -> Any:
        """Flag the answers that have the family's form."""
        raise NotImplementedError


@_support_point.register(StagedRV)
def _likeliest(
    op: StagedRV,
    rv: Any,
    rng: Any,
    size: Any,
    utility: Any,
    available: Any,
    picks: Any,
    weights: Any,
) -> Any:
    # Breaking ties by position keeps the answer valid.
    utility = utility - 1e-9 * pt.arange(utility.shape[-1])
    answer = op.answer(on_offer(utility, available), on_offer(-utility, available), picks)
    return pt.full(rv.shape, answer, dtype=rv.dtype)


@_logprob.register(StagedRV)
def _logp(
    op: StagedRV,
    values: Any,
    rng: Any,
    size: Any,
    utility: Any,
    available: Any,
    picks: Any,
    weights: Any,
    **kwargs: Any,
) -> Any:
    (value,) = values
    available = pt.neq(available, 0)
    sign, offered, picked = op.family.stages(_Tensors, value, available, picks)
    # A stage that picks nothing may have no options left; giving it all keeps the gradient finite.
    offered = offered | (available[..., None, :] & pt.eq(picked.sum(axis=-1, keepdims=True), 0))
    scores = (
        pt.as_tensor(sign).astype(utility.dtype)[:, None]
        * pt.where(available, utility, 0)[..., None, :]
    )
    logp = (
        picked * (scores - pt.logsumexp(on_offer(scores, offered), axis=-1, keepdims=True))
    ).sum(axis=(-2, -1))
    valid = op.is_valid(value, picks) & pt.all(available | pt.eq(value, 0), axis=-1)
    return check_parameters(
        pt.where(valid, weights * logp, -np.inf), weights >= 0, msg="weights >= 0"
    )


class _RankingRV(StagedRV):
    family = get_family("rank")
    name, _print_name = family.likelihood, ("Ranking", "\\operatorname{Ranking}")

    @staticmethod
    def answer(liking: Any, dislike: Any, picks: Any) -> Any:
        rank = (liking[..., None, :] > liking[..., None]).sum(axis=-1) + 1
        return rank * ((rank <= picks[..., None]) & (liking > -np.inf))

    @staticmethod
    def is_valid(value: Any, picks: Any) -> Any:
        place, ranked = pt.arange(value.shape[-1]) + 1, pt.neq(value, 0).sum(axis=-1)
        times = pt.eq(value[..., None, :], place[:, None]).sum(axis=-1)
        return pt.eq(times, place <= ranked[..., None]).all(axis=-1) & pt.eq(ranked, picks)


class _SequentialRV(StagedRV):
    family = get_family("best_worst", form="sequential")
    name, _print_name = family.likelihood, ("BestWorst", "\\operatorname{BestWorst}")

    @staticmethod
    def answer(liking: Any, dislike: Any, picks: Any) -> Any:
        best = _top(liking)
        return 1 * best - 1 * (_top(on_offer(dislike, ~best)) & (picks[..., None] > 1))

    @staticmethod
    def is_valid(value: Any, picks: Any) -> Any:
        best, worst = (pt.eq(value, mark).sum(axis=-1) for mark in (1, -1))
        return pt.eq(best, 1) & pt.eq(worst, picks - 1) & pt.eq(abs(value).sum(axis=-1), picks)


class _WholeRV(_SequentialRV):
    family = get_family("best_worst", form="whole")
    name = family.likelihood


class _DualResponseRV(StagedRV):
    family = get_family("dual_response")
    name, _print_name = family.likelihood, ("DualResponse", "\\operatorname{DualResponse}")

    @staticmethod
    def answer(liking: Any, dislike: Any, picks: Any) -> Any:
        return _top(on_offer(liking, ~_is_last(liking))) | _top(liking)

    @staticmethod
    def is_valid(value: Any, picks: Any) -> Any:
        return pt.eq(value[..., :-1].sum(axis=-1), 1) & pt.eq(value, value**2).all(axis=-1)


class _AllocationRV(StagedRV):
    family = get_family("allocation")
    name, _print_name = family.likelihood, ("Allocation", "\\operatorname{Allocation}")

    @classmethod
    def draw(cls, rng: Any, size: Any, utility: Any, available: Any, picks: Any) -> tuple[Any, Any]:
        chance = pt.special.softmax(on_offer(utility, available), axis=-1)
        next_rng, counts = pt.random.multinomial(
            picks, chance, size=size, rng=rng, return_next_rng=True
        )
        return next_rng, (counts / picks[..., None]).astype(config.floatX)

    @staticmethod
    def answer(liking: Any, dislike: Any, picks: Any) -> Any:
        return _top(liking)

    @staticmethod
    def is_valid(value: Any, picks: Any) -> Any:
        return (value >= 0).all(axis=-1) & (abs(value.sum(axis=-1) - 1) < 1e-5)


def _params(utility: Any, available: Any, picks: Any, weights: Any) -> list[Any]:
    utility = pt.as_tensor(utility)
    return [utility, availability(utility, available), picks, weights]


class Ranking(Distribution):
    """A full or top-k ranking, as repeated conditional-logit choices from the options left.

    The value has each option's rank, 1 for the best, and 0 if it is unranked or unavailable.

    Parameters
    ----------
    name : str
    utility, available, weights
        As in `ConditionalLogit`.
    picks : tensor_like of int, optional
        How many options are ranked in each task. By default, all that are on offer.
    """

    rv_op = _RankingRV.rv_op

    @classmethod
    def dist(
        cls,
        utility: Any,
        available: Any = None,
        picks: Any = None,
        weights: Any = 1.0,
        **kwargs: Any,
    ) -> TensorVariable:
        """Return the distribution as a tensor that belongs to no model."""
        params = _params(utility, available, picks, weights)
        if picks is None:
            params[2] = (pt.neq(params[1], 0) & (pt.arange(params[0].shape[-1]) >= 0)).sum(axis=-1)
        return super().dist(params, **kwargs)


class BestWorst(Distribution):
    """The best option (1) and the worst (-1); the value is 0 for the others.

    Parameters
    ----------
    name : str
    utility, available, weights
        As in `ConditionalLogit`.
    picks : tensor_like of int
        2, or 1 for a task that asks only for the best.
    form : {"sequential", "whole"}
        Whether the worst comes from the options left after the best, or from them all. The second
        is a pseudo-likelihood, and its random draws are sequential too.
    """

    rv_op = _SequentialRV.rv_op

    @classmethod
    def dist(
        cls,
        utility: Any,
        available: Any = None,
        picks: Any = 2,
        weights: Any = 1.0,
        form: str = "sequential",
        **kwargs: Any,
    ) -> TensorVariable:
        """Return the distribution as a tensor that belongs to no model."""
        kind = _WholeSet if get_family("best_worst", form=form).form == "whole" else cls
        return super(BestWorst, kind).dist(_params(utility, available, picks, weights), **kwargs)


class _WholeSet(BestWorst):
    rv_op = _WholeRV.rv_op


class DualResponse(Distribution):
    """A forced choice, then whether they would really buy it.

    The last option is none. The value is 1 for the chosen profile, and for none too if they would
    not buy.

    Parameters
    ----------
    name : str
    utility, available, weights
        As in `ConditionalLogit`.
    """

    rv_op = _DualResponseRV.rv_op

    @classmethod
    def dist(
        cls, utility: Any, available: Any = None, weights: Any = 1.0, **kwargs: Any
    ) -> TensorVariable:
        """Return the distribution as a tensor that belongs to no model."""
        return super().dist(_params(utility, available, 1, weights), **kwargs)


class Allocation(Distribution):
    """Shares of a constant sum, counted as ``picks`` independent choices.

    Its log-density, ``picks`` times the shares' mean log-probability, is a pseudo-likelihood.
    Random draws are multinomial counts of ``picks`` choices, divided by ``picks``.

    Parameters
    ----------
    name : str
    utility, available, weights
        As in `ConditionalLogit`.
    picks : tensor_like of int
    """

    rv_op = _AllocationRV.rv_op

    @classmethod
    def dist(
        cls, utility: Any, available: Any = None, picks: Any = 1, weights: Any = 1.0, **kwargs: Any
    ) -> TensorVariable:
        """Return the distribution as a tensor that belongs to no model."""
        return super().dist(_params(utility, available, picks, weights), **kwargs)
