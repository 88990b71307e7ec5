"""The absolute value of a Student-t variable, as a PyMC distribution."""

import math
from typing import Any, Self

import pytensor.tensor as pt
from pymc.distributions.continuous import PositiveContinuous
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.distributions.shape_utils import implicit_size_from_params, rv_size_is_none
from pymc.pytensorf import floatX, normalize_rng_param
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.utils import normalize_size_param

_LOG_ROOT_PI = math.log(math.pi) / 2


class _FoldedStudentTRV(SymbolicRandomVariable):
    name = "folded_student_t"
    extended_signature = "[rng],[size],(),(),()->[rng],()"
    _print_name = ("FoldedStudentT", "\\operatorname{FoldedStudentT}")

    @classmethod
    def rv_op(cls, nu: Any, mu: Any, sigma: Any, *, size: Any = None, rng: Any = None) -> Self:
        parameters = [pt.as_tensor(parameter) for parameter in (nu, mu, sigma)]
        rng = normalize_rng_param(rng)
        size = normalize_size_param(size)
        if rv_size_is_none(size):
            size = implicit_size_from_params(*parameters, ndims_params=cls.ndims_params)
        next_rng, draw = pt.random.t(*parameters, size=size, rng=rng, return_next_rng=True)
        inputs = [rng, size, *parameters]
        return cls(inputs=inputs, outputs=[next_rng, pt.abs(draw)])(*inputs)


class FoldedStudentT(PositiveContinuous):
    """A positive number near ``mu`` which, if ``sigma`` is comparable, may also be near zero."""

    rv_type = _FoldedStudentTRV
    rv_op = _FoldedStudentTRV.rv_op

    @classmethod
    def dist(cls, nu: Any, mu: Any, sigma: Any, **kwargs: Any) -> TensorVariable:
        """Return the unnamed distribution of ``abs(mu + sigma * t)``, for a positive ``mu``."""
        return super().dist([floatX(nu), mu, sigma], **kwargs)

    def support_point(rv: Any, size: Any, nu: Any, mu: Any, sigma: Any) -> TensorVariable:
        """Return a start."""
        return pt.broadcast_to(pt.sqrt(mu**2 + sigma**2), rv.shape)

    def logp(value: Any, nu: Any, mu: Any, sigma: Any) -> TensorVariable:
        """Return the log-density, which adds up the two values that fold to this one."""
        near = nu + pt.square((value - mu) / sigma)
        far = nu + pt.square((value + mu) / sigma)
        power = (nu + 1) / 2
        constant = pt.gammaln(power) - pt.gammaln(nu / 2) + nu * pt.log(nu) / 2 - _LOG_ROOT_PI
        both = pt.log1p((near / far) ** power) - power * pt.log(near)
        return pt.where(value < 0, -math.inf, floatX(constant) + both - pt.log(sigma))
