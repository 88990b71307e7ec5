"""The scales on which NUTS moves the population's parameters and the cutpoints."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.transforms import Ordered
from pymc.logprob.transforms import Transform
from pytensor.tensor import TensorVariable


class Rescaled(Transform):
    """Lets NUTS start and move on the scale of the coded columns, whatever the user's units.

    A prior with a learned scale forms a funnel where that scale is small. So an entry's unit
    shrinks with its prior once that is narrower than the data's ``resolution``: the entry is
    centred where the data decide it, and non-centred where the prior does.

    Parameters
    ----------
    scale : ndarray
        The spread of each entry's column.
    resolution : ndarray, optional
        Roughly each entry's standard error, for a scaled column. With it, the prior's last
        two parameters must be its centre and its sigma.
    """

    name = "rescaled"
    ndim_supp = 0

    def __init__(self, scale: np.ndarray, resolution: np.ndarray | None = None) -> None:
        self.scale = scale
        self.resolution = resolution

    def _unit(self, value: TensorVariable, inputs: tuple[Any, ...]) -> Any:
        scale = self.scale.astype(value.dtype)
        if self.resolution is None:
            return 1 / scale
        sigma = inputs[-1]
        return sigma / pt.sqrt((sigma * scale) ** 2 + self.resolution.astype(value.dtype) ** 2)

    def forward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        """Map the user's units to the sampler's."""
        return value / self._unit(value, inputs)

    def backward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        """Map the sampler's units to the user's."""
        return value * self._unit(value, inputs)

    def log_jac_det(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        """Return the log-Jacobian of `backward`."""
        return pt.zeros_like(value) + pt.log(self._unit(value, inputs))


class SoftPositive(Rescaled):
    """Keeps a scale positive, but is linear away from zero.

    On the log scale, a scale that may be near zero has a long flat tail on one side and a wall on
    the other, where NUTS mixes slowly and diverges.
    """

    name = "softplus"
    _KNEE = 0.2

    def _origin(self, value: TensorVariable, inputs: tuple[Any, ...]) -> Any:
        """Return the part of the prior's centre that an entry follows, in the entry's unit."""
        if self.resolution is None:
            return 0
        unit = self._unit(value, inputs)
        return inputs[-2] * (1 - (unit * self.scale.astype(value.dtype)) ** 2) / unit

    def forward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        """Map the user's units to the sampler's."""
        scaled = super().forward(value, *inputs)
        unbounded = scaled + self._KNEE * pt.log1mexp(-scaled / self._KNEE)
        return unbounded - self._origin(value, inputs)

    def backward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        """Map the sampler's units to the user's."""
        unbounded = value + self._origin(value, inputs)
        return super().backward(self._KNEE * pt.softplus(unbounded / self._KNEE), *inputs)

    def log_jac_det(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        """Return the log-Jacobian of `backward`."""
        unbounded = value + self._origin(value, inputs)
        return super().log_jac_det(value, *inputs) - pt.softplus(-unbounded / self._KNEE)


class StandardisedLog(Transform):
    """Makes a chi-squared variable nearly standard normal, whatever its degrees of freedom."""

    name = "standardised"
    ndim_supp = 0

    def forward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        """Map the variable to the sampler's scale. PyMC holds it as a gamma of this shape."""
        shape = inputs[-2]
        return pt.log(value / (2 * shape)) * pt.sqrt(shape)

    def backward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        """Map the sampler's scale to the variable."""
        shape = inputs[-2]
        return 2 * shape * pt.exp(value / pt.sqrt(shape))

    def log_jac_det(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        """Return the log-Jacobian of `backward`."""
        shape = inputs[-2]
        return pt.log(2 * pt.sqrt(shape)) + value / pt.sqrt(shape)


class Spaced(Ordered):
    """Keeps cutpoints in order, and pulls apart those that a shared prior starts together."""

    def forward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        """Map cutpoints to the first, and the logarithms of the gaps."""
        gaps = value[..., 1:] - value[..., :-1]
        return pt.concatenate([value[..., :1], pt.log(pt.where(gaps > 0, gaps, 0.5))], axis=-1)
