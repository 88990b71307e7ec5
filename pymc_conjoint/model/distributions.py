"""The conditional logit as a PyMC distribution."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.distribution import Discrete, SymbolicRandomVariable
from pymc.distributions.shape_utils import implicit_size_from_params, rv_size_is_none
from pymc.pytensorf import normalize_rng_param
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.utils import normalize_size_param

from pymc_conjoint.design.graph import fixed_value, utility_tags
from pymc_conjoint.families import get_family


def on_offer(utility: TensorVariable, available: TensorVariable) -> TensorVariable:
    """Return the utilities, with -inf for the options that are not on offer."""
    return pt.where(available, utility, -np.inf)


def availability(utility: TensorVariable, available: Any) -> Any:
    """Check a distribution's utility, and return its availability or the default."""
    if utility.ndim == 0:
        raise ValueError("utility needs a last axis with one entry for each option.")
    if available is None and not all(tag.design.available.all() for tag in utility_tags(utility)):
        raise ValueError(
            "This design's tasks are padded or have unavailable options, which would count as "
            "real ones. Pass available=design.available."
        )
    return np.ones(1, dtype=bool) if available is None else available


class ConditionalLogitRV(SymbolicRandomVariable):
    """The random variable behind `ConditionalLogit`."""

    name = get_family("choice").likelihood
    extended_signature = "[rng],[size],(a),(a),()->[rng],()"
    _print_name = ("ConditionalLogit", "\\operatorname{ConditionalLogit}")

    @classmethod
    def rv_op(
        cls, utility: Any, available: Any, weights: Any, *, size: Any = None, rng: Any = None
    ) -> TensorVariable:
        """Build the graph that draws one option from each task."""
        params = [pt.as_tensor(param) for param in (utility, available, weights)]
        rng, size = normalize_rng_param(rng), normalize_size_param(size)
        if rv_size_is_none(size):
            size = implicit_size_from_params(*params, ndims_params=cls.ndims_params)
        offered = on_offer(*params[:2])
        # PyTensor's categorical draws from the wrong distribution under JAX.
        next_rng, noise = pt.random.gumbel(
            0.0, 1.0, size=(*size, offered.shape[-1]), rng=rng, return_next_rng=True
        )
        draws = pt.argmax(offered + noise, axis=-1)
        return cls(inputs=[rng, size, *params], outputs=[next_rng, draws])(rng, size, *params)


class ConditionalLogit(Discrete):
    r"""The choice of one option from those on offer.

    .. math::

        P(y = j) = \frac{a_j \exp u_j}{\sum_k a_k \exp u_k}

    The value is the position of the chosen option, counted from 0.

    Parameters
    ----------
    name : str
    utility : tensor_like, (..., alternative)
        The utility :math:`u` of each option.
    available : tensor_like of bool, (..., alternative), optional
        Which options are on offer (:math:`a`). By default, all.
    weights : tensor_like, (...), optional
        Multiplies each task's log-probability, which makes it a pseudo-likelihood. Random draws
        ignore it.

    Examples
    --------
    >>> with pm.Model():
    ...     beta = pm.Normal("beta", shape=X.shape[-1])
    ...     ConditionalLogit("choice", X @ beta, observed=chosen)
    """

    rv_type = ConditionalLogitRV
    rv_op = ConditionalLogitRV.rv_op

    def __new__(cls, name: str, *args: Any, observed: Any = None, **kwargs: Any) -> TensorVariable:
        """Check fixed data first: JAX skips parameter checks, and the others only say -inf."""
        if observed is not None:
            params = dict(zip(("utility", "available"), args, strict=False)) | kwargs
            _check_choices(observed, params.get("utility"), params.get("available"))
        return super().__new__(cls, name, *args, observed=observed, **kwargs)

    @classmethod
    def dist(
        cls, utility: Any, available: Any = None, weights: Any = 1.0, **kwargs: Any
    ) -> TensorVariable:
        """Return the distribution as a tensor that belongs to no model."""
        utility = pt.as_tensor(utility)
        return super().dist([utility, availability(utility, available), weights], **kwargs)

    def support_point(rv: Any, size: Any, utility: Any, available: Any, weights: Any) -> Any:
        """Return the most likely option."""
        best = pt.argmax(on_offer(utility, available), axis=-1)
        return best if rv_size_is_none(size) else pt.full(size, best)

    def logp(value: Any, utility: Any, available: Any, weights: Any) -> Any:
        """Return the log-probability of each choice."""
        offered = on_offer(utility, available)
        # A comparison, unlike an index, broadcasts and is safe for any value.
        chosen = pt.eq(pt.arange(offered.shape[-1]), value[..., None]) & pt.neq(available, 0)
        logp = pt.where(chosen, utility, 0).sum(axis=-1) - pt.logsumexp(offered, axis=-1)
        return check_parameters(
            pt.where(chosen.any(axis=-1), weights * logp, -np.inf),
            pt.any(available, axis=-1),
            weights >= 0,
            msg="an option is available in every task, weights >= 0",
        )


def _check_choices(observed: Any, utility: Any, available: Any) -> None:
    chosen = fixed_value(observed) if hasattr(observed, "owner") else np.asanyarray(observed)
    if chosen is None or utility is None:
        return
    if available is None:
        width = pt.as_tensor(utility).type.shape[-1:]
        offered = np.ones(width) if all(width) else None
    else:
        offered = fixed_value(pt.as_tensor(available))
    if offered is None or offered.ndim == 0:
        return
    chosen = np.ma.filled(chosen.astype(float), np.nan)
    try:
        valid = ((np.arange(offered.shape[-1]) == chosen[..., None]) & (offered != 0)).any(axis=-1)
    except ValueError:
        raise ValueError(
            f"observed has shape {chosen.shape} and available {offered.shape}. Give one position "
            "for each task, not a 0/1 column."
        ) from None
    if (invalid := ~valid & ~np.isnan(chosen)).any():
        raise ValueError(
            f"The choice in task {invalid.argmax()} is unavailable or out of range. observed "
            "holds the position of the chosen option, counted from 0."
        )
