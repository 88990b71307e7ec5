"""A family's own parameter: cutpoints, sigma, a count's shape, or the nests' scale."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
from pymc.pytensorf import floatX
from pytensor.tensor import TensorVariable

from pymc_conjoint.design.design import Design
from pymc_conjoint.model.priors import ANCILLARIES, is_bounded, resized
from pymc_conjoint.model.transforms import Spaced

#: The scale of the cutpoints' joint Cauchy prior, which leaves their overall size to the data.
CUTPOINT_SCALE = 2.0
#: That of the prior of ``sigma``, in standard deviations of the ratings.
SIGMA_SCALE = 2.0


def ancillary(design: Design, priors: Mapping[str, Any] | None = None) -> TensorVariable | None:
    """Add a design's ``cutpoints``, ``sigma``, ``shape`` or ``nest_scale`` to the model in context.

    Parameters
    ----------
    design : Design
        Its prefix, if it has one, goes before the variable's name.
    priors : dict, optional
        May have a distribution under that name, without the prefix.

    Returns
    -------
    tensor or None
        None if the family has no such parameter.
    """
    key = design.family.ancillary
    if others := sorted((priors or {}).keys() & set(ANCILLARIES) - {key}):
        raise ValueError(f"priors= has {others}, but this family's own parameter is {key!r}.")
    if key is None:
        return None
    model, name, prior = pm.modelcontext(None), design.prefix + key, (priors or {}).get(key)
    if key == "cutpoints":
        labels, dim = design.study.cutpoint_labels, f"{design.prefix}cutpoint"
        model.add_coord(dim, labels)
        if prior is None:
            scale = CUTPOINT_SCALE * design.structure.origin_reach
            shape = scale**2 * np.eye(len(labels))
            centre = np.zeros(len(labels))
            prior = pm.MvStudentT.dist(nu=floatX(1), mu=floatX(centre), scale=floatX(shape))
        variable = resized(key, prior, (len(labels),), model)
        return model.register_rv(variable, name, dims=(dim,), transform=Spaced())
    if prior is None and key == "sigma":
        prior = pm.HalfNormal.dist(SIGMA_SCALE * design.family.unit(design.observed))
    elif prior is None:
        prior = pm.LogNormal.dist(0.0, 2.0 if key == "shape" else 0.5)
    if not is_bounded(variable := resized(key, prior, (), model)):
        raise ValueError(f"priors[{key!r}] must be positive, such as pm.HalfNormal.dist(1).")
    return model.register_rv(variable, name)
