"""A yes or no to each profile, as a PyMC distribution that is stable in the tails."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters, normal_lcdf
from pymc.distributions.distribution import Discrete, SymbolicRandomVariable
from pymc.distributions.shape_utils import implicit_size_from_params, rv_size_is_none
from pymc.pytensorf import normalize_rng_param
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.utils import normalize_size_param

from pymc_conjoint.families import get_family


class BinaryRV(SymbolicRandomVariable):
    """Whether utility plus noise is positive. Its name says which link it has."""

    extended_signature = "[rng],[size],(),()->[rng],()"
    _print_name = ("BinaryResponse", "\\operatorname{BinaryResponse}")

    @classmethod
    def rv_op(cls, utility: Any, weights: Any, *, size: Any = None, rng: Any = None) -> Any:
        """Build the graph that draws an answer for each profile."""
        params = [pt.as_tensor(utility), pt.as_tensor(weights)]
        rng, size = normalize_rng_param(rng), normalize_size_param(size)
        if rv_size_is_none(size):
            size = implicit_size_from_params(*params, ndims_params=cls.ndims_params)
        next_rng, noise = cls.noise(0.0, 1.0, size=size, rng=rng, return_next_rng=True)
        draws = (params[0] + noise > 0).astype("int64")
        return cls(inputs=[rng, size, *params], outputs=[next_rng, draws])(rng, size, *params)


class _LogitRV(BinaryRV):
    name = get_family("binary", "logit").likelihood
    noise = pt.random.logistic


class _ProbitRV(BinaryRV):
    name = get_family("binary", "probit").likelihood
    noise = pt.random.normal


def _support_point(rv: Any, size: Any, utility: Any, weights: Any) -> Any:
    return pt.full(rv.shape, utility > 0)


def _logp(value: Any, logp: Any, weights: Any) -> Any:
    valid = pt.eq(value, 0) | pt.eq(value, 1)
    return check_parameters(
        pt.where(valid, weights * logp, -np.inf), weights >= 0, msg="weights >= 0"
    )


class _Logit(Discrete):
    rv_type, rv_op, support_point = _LogitRV, _LogitRV.rv_op, _support_point

    def logp(value: Any, utility: Any, weights: Any) -> Any:
        return _logp(value, -pt.softplus((1 - 2 * value) * utility), weights)


class _Probit(Discrete):
    rv_type, rv_op, support_point = _ProbitRV, _ProbitRV.rv_op, _support_point

    def logp(value: Any, utility: Any, weights: Any) -> Any:
        return _logp(value, normal_lcdf(0, 1, (2 * value - 1) * utility), weights)


class BinaryResponse:
    """A 0/1 answer with probability ``logistic(utility)`` or ``Phi(utility)``.

    Parameters
    ----------
    name : str
    utility : tensor_like
    link : {"logit", "probit"}
    weights : tensor_like, optional
        Multiplies each answer's log-probability, as in `ConditionalLogit`.
    """

    def __new__(
        cls, name: str, utility: Any, link: str = "logit", weights: Any = 1.0, **kwargs: Any
    ) -> TensorVariable:
        """Add the distribution to the model in context."""
        return _with_link(link)(name, [utility, weights], **kwargs)

    @classmethod
    def dist(
        cls, utility: Any, link: str = "logit", weights: Any = 1.0, **kwargs: Any
    ) -> TensorVariable:
        """Return the distribution as a tensor that belongs to no model."""
        return _with_link(link).dist([utility, weights], **kwargs)


def _with_link(link: str) -> Any:
    return _Logit if get_family("binary", link).link == "logit" else _Probit
