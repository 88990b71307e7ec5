"""The respondent hierarchy: its arguments, and what they may be combined with."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable

from pymc_conjoint.design.coding import INTERCEPT, Coding
from pymc_conjoint.design.constraints import Signs, read_constraints
from pymc_conjoint.design.design import Design
from pymc_conjoint.families.base import Kind
from pymc_conjoint.model.layout import Layout, plain_layout
from pymc_conjoint.model.learned import DefaultPriors
from pymc_conjoint.model.population import Builder, add_dim
from pymc_conjoint.model.priors import ETA, check_priors
from pymc_conjoint.model.record import Hierarchy
from pymc_conjoint.model.segments import Components, Segments
from pymc_conjoint.model.symmetry import Symmetric, choose_effects


def hierarchy(
    name: str,
    design: Design | None = None,
    *,
    correlated: bool = True,
    constraints: Signs = None,
    wtp: str | None = None,
    components: Components = None,
    covariance: Literal["shared", "separate"] = "shared",
    classes: int | None = None,
    random_answers: bool = False,
    symmetric: Symmetric = None,
    priors: Mapping[str, Any] | None = None,
    dims: tuple[str, str] = ("respondent", "coef"),
    Z: Any = None,
    random: Sequence[str] | None = None,
    shifts: Mapping[str, Sequence[str]] | None = None,
) -> TensorVariable:
    """Add respondents' slopes, and the population they come from, to the model in context.

    ::

        beta_i ~ MvNormal(mean + gamma' z_i, diag(sd) corr diag(sd))

    The model gains ``name``, ``name_mean``, ``name_gamma``, ``name_sd`` and ``name_corr``, as far
    as it has those parameters. With segments, the last ones describe the population as a whole.

    Parameters
    ----------
    name : str
        The slopes' name, and the prefix of the population's variables.
    design : Design, optional
        Says which slopes are random and what shifts them. Without one, use the last four
        arguments.
    correlated : bool
        False makes all slopes independent.
    constraints : dict, optional
        For a term or coefficient, "negative" or "positive"; for an attribute, "increasing" or
        "decreasing" over its levels. The population's parameters then describe the logarithm of
        the slope's size, or of each step from one level to the next.
    wtp : str, optional
        The price term, for a model in willingness-to-pay space. The population's parameters then
        describe what the other terms are worth in money, and the logarithm of the price slope.
    components : int or "dp", optional
        Makes the population a mixture of this many normals, or a truncated Dirichlet process.
    covariance : {"shared", "separate"}
        Whether those normals differ only in their means, or in their covariances too.
    classes : int, optional
        Makes it this many latent classes instead, whose members share their slopes. Covariates
        then explain membership.
    random_answers : bool
        Whether some share of the respondents answers at random, whatever their slopes.
    symmetric : bool or list of str, optional
        The default priors treat all the levels of a factor alike, so that the choice of a
        reference does not matter. False puts them on the coefficients instead. True, or a list of
        terms, makes your own priors those of an effect of every level, for factors with three or
        more levels and correlated random slopes.
    priors : dict, optional
        Replaces the priors of ``"mean"``, ``"gamma"`` and ``"sd"``, or fixes the LKJ shape
        ``"eta"``; by default, they learn their scale from the data. Give a distribution such as
        ``pm.Normal.dist(0, 1)``, or a dict of them by coefficient or term, in the user's units.
        ``"intercept"`` replaces the prior of an intercept's mean alone, and ``"simplex"`` the
        Dirichlet concentration (2) of monotonic terms. ``"concentration"`` is that of the
        segments' weights (4, or 1 for "dp"), ``"membership"`` fixes the scale of covariates'
        effects on them, and ``"random_share"`` a distribution (Beta(1, 9)).
    dims : (str, str)
        The model's dims for respondents and coefficients.
    Z : array_like or DataFrame, (respondent, covariate), optional
        Covariates of the respondents. They are centred for you.
    random : list of str, optional
        The coefficients that vary between respondents. By default, all.
    shifts : dict, optional
        For a covariate, the coefficients that it shifts. By default, the random ones.

    Returns
    -------
    tensor
        The slopes in the user's units, with dims (respondent, coef); or (coef,) if none varies.
    """
    model, priors = pm.modelcontext(None), priors or {}
    if design is None:
        layout = plain_layout(model, dims, Z, random, shifts or {})
    elif not isinstance(design, Design):
        raise TypeError(f"design must be a Design, not {type(design).__name__}. Pass Z by name.")
    elif Z is not None or random is not None or shifts is not None:
        raise ValueError("A design's formula and covariates= replace Z=, random= and shifts=.")
    else:
        layout = Layout.of(design)
    _check_options(layout, design, (components, classes) != (None, None), wtp, random_answers)
    if design is not None:
        is_personal = design.slopes or random_answers
        respondents = add_dim(model, name, dims[0], design.respondents) if is_personal else ""
        dims = (respondents, add_dim(model, name, dims[1], design.coefs))
    coding = design.structure.coding if design else None
    layout = layout.mapped(read_constraints(layout.coefs, coding, constraints, wtp))
    if not correlated:
        layout = _with_independent_slopes(layout, classes)
    segments = Segments.of(components, classes, covariance, len(layout.z), priors)
    if classes is not None:
        # Covariates explain who is in which class, instead of shifting the classes' slopes.
        layout = replace(layout, shifts=layout.shifts & (layout.blocks < 0))
        layout = layout if segments else replace(layout, blocks=np.full(len(layout.coefs), -1))
    check_priors(priors, _parameters(layout, coding, segments, random_answers))
    effects = choose_effects(layout, coding, symmetric, priors, segments is not None)
    has_classes = segments is not None and not segments.is_normal
    is_sparse = _is_sparse(effects.layout, design)
    record = Hierarchy(
        layout,
        effects,
        DefaultPriors.of(effects.layout, coding, priors, has_classes, is_sparse),
        design,
        respondents=list(model.coords.get(dims[0], ())),
        eta=float(priors.get("eta", ETA)),
        learns_strength="eta" not in priors and is_sparse,
        segments=segments,
        correlated=correlated,
        random_answers=random_answers,
    )
    return Builder(model, name, dims, record, priors).build()


def _is_sparse(layout: Layout, design: Design | None) -> bool:
    """Tell whether more effects vary between people than a person's answers make comparisons.

    How much people differ is then read from the pattern of scales and correlations, so a fixed
    prior on how uneven that pattern is would decide it.
    """
    if design is None or not layout.random.size:
        return False
    rivals = design.available.sum(axis=1) - 1
    comparisons = np.maximum(rivals, 1).sum() / len(design.respondents)
    return bool(layout.random.size > comparisons)


def _has_correlations(layout: Layout) -> bool:
    blocks = layout.blocks[layout.random]
    return len(set(blocks)) < len(blocks)


def _with_independent_slopes(layout: Layout, classes: int | None) -> Layout:
    if classes is not None or not _has_correlations(layout):
        raise ValueError(
            "correlated=False changes nothing here: it needs two or more random slopes in one "
            "bracket, without classes=. Leave it out."
        )
    return replace(layout, blocks=np.where(layout.blocks >= 0, np.arange(len(layout.blocks)), -1))


def _parameters(
    layout: Layout, coding: Coding | None, segments: Segments | None, random_answers: bool
) -> list[str]:
    """List the keys of ``priors`` that the model has a use for."""
    has_classes = segments is not None and not segments.is_normal
    has = {
        "mean": not layout.pinned.all(),
        "gamma": layout.shifts.any(),
        "sd": layout.random.size and not has_classes,
        "eta": _has_correlations(layout) and not has_classes,
        "intercept": INTERCEPT in dict(layout.coefs) and not layout.pinned.any(),
        "simplex": coding and coding.monotonic,
        "concentration": segments,
        "membership": has_classes and layout.covariates,
        "random_share": random_answers,
    }
    return [key for key, present in has.items() if present]


def _check_options(
    layout: Layout, design: Design | None, is_split: bool, wtp: str | None, random_answers: bool
) -> None:
    if is_split and not layout.random.size:
        raise ValueError(
            "components= and classes= need slopes that vary between respondents. Put those in a "
            "bracket, as in 'choice ~ (brand + price | id)'."
        )
    if not isinstance(random_answers, bool | np.bool_):
        raise TypeError("random_answers= is True or False. Its prior is priors['random_share'].")
    if random_answers and (design is None or not design.respondent):
        raise ValueError("random_answers=True needs a design that names its respondents.")
    if design is None:
        return
    if random_answers and design.family.kind not in (Kind.CHOICE, Kind.PROBIT):
        raise ValueError(
            "random_answers=True needs answers that are pure chance when all slopes are zero: "
            "choices without nests, ranks, best-worst, dual response, allocations or yes/no."
        )
    if wtp is not None and design.family.is_rated:
        raise ValueError("wtp= needs choices or yes/no answers, not ratings or counts.")
    if is_split and design.structure.coding.spread >= 0:
        raise ValueError("With spread=True, segments would leave the scale unidentified. Drop one.")
