"""Slice sampling of one number (Neal 2003), for targets that need no likelihood."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pymc_conjoint.families.compiling import inlined


def slice_step(density: Callable[..., float]) -> Any:
    """Compile a draw of a step away from zero, for the log-density ``density(step, context)``."""

    @inlined
    def transition(context: Any, width: float, rng: np.random.Generator) -> float:
        level = density(0.0, context) - rng.standard_exponential()
        lower = -width * rng.random()
        upper = lower + width
        while upper - lower > 1e-12:
            step = lower + (upper - lower) * rng.random()
            if density(step, context) > level:
                return step
            if step < 0:
                lower = step
            else:
                upper = step
        return 0.0

    return transition
