"""The marks by which a design's utility, and a hierarchy's slopes, are found in a graph."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from pytensor.graph.basic import Variable
from pytensor.tensor import TensorVariable


@dataclass(frozen=True)
class UtilityTag:
    """Marks a tensor as ``design.utility(slopes)``.

    Attributes
    ----------
    design : Design
    utility : tensor
        The tensor itself. A clone of it carries the same tag, and so knows what it came from.
    slopes : tensor
    data : list of (tensor, ndarray)
        The inputs, with the values that they must have.
    acting : tensor, ([row,] column)
        What multiplies each column: with monotonic steps, and zero for whoever answers at random.
    rows : ndarray, (task,)
        The row of ``acting`` that each task uses.
    altered : str or None
        What a copy of the model has changed, if the rest of the tag no longer describes it.
    """

    design: Any
    utility: TensorVariable
    slopes: TensorVariable
    data: list[tuple[TensorVariable, np.ndarray]]
    acting: TensorVariable
    rows: np.ndarray
    altered: str | None = None

    @property
    def hierarchy(self) -> Any:
        """The record of the hierarchy that made the slopes, or None."""
        return None if self.altered else hierarchy_of(self.slopes)


def hierarchy_of(slopes: Any) -> Any:
    """Return the record that `hierarchy` left on its slopes, or None for anything else."""
    return getattr(getattr(slopes, "tag", None), "conjoint_hierarchy", None)


# These two marks are on the node that makes the tensor. Freezing a model makes every tensor anew,
# and keeps only the nodes' tags.


def utility_tag_of(tensor: Variable) -> UtilityTag | None:
    """Return the tag of a design's utility, or None for any other tensor."""
    return getattr(tensor.owner.tag, "conjoint_utility", None) if tensor.owner else None


def slopes_of_spread(tensor: Variable) -> TensorVariable | None:
    """Return the slopes that ``design.spread`` made a tensor from, or None for any other."""
    return getattr(tensor.owner.tag, "conjoint_spread", None) if tensor.owner else None
