"""The answers of a sparse paired design, laid out for the collapsed move."""

import numpy as np
from scipy import stats

from pymc_conjoint.design.design import Design
from pymc_conjoint.families.base import Kind
from pymc_conjoint.inference.gibbs.records import Pairs

#: The move's cost is cubic in a person's number of answers.
_MOST_ANSWERS = 16
#: A logistic error is normal, with a variance of (2 K)**2 for a Kolmogorov variable K. On this grid
#: the mixture has the logistic density to a relative 2e-6 within 12 of zero, and to 2e-4 within 16.
_VARIANCES = np.geomspace(0.25, 80, 16)


def no_pairs() -> Pairs:
    """Return what stands for a model that does not get the move."""
    return Pairs(np.zeros((0, 0), np.float32), np.zeros(0, dtype=int), np.zeros(0), np.zeros(0))


def read_pairs(design: Design, loadings: np.ndarray, lanes: np.ndarray, slopes: int) -> Pairs:
    """Lay out logit answers between two options, if everyone has fewer than there are ``slopes``.

    ``loadings`` takes X to the sampler's coefficients, and ``lanes`` has each respondent's lane.
    """
    if design.family.kind != Kind.CHOICE:
        return no_pairs()
    counts = np.bincount(design.respondent_index)
    if counts.max() > min(_MOST_ANSWERS, slopes - 1):
        return no_pairs()
    choices = design.family.as_choices(design.X, design.available, design.observed, design.picks)
    is_paired = (choices.available.sum(axis=1) == 2).all() and (choices.weight == 1).all()
    if not is_paired or len(choices.task) != len(design.respondent_index):
        return no_pairs()

    signs = -1.0 * choices.available
    signs[np.arange(len(signs)), choices.observed] = 1
    differences = np.einsum("to,toc->tc", signs, choices.x) @ loadings
    lane = lanes[design.respondent_index[choices.task]]
    # The trapezoid rule, in the logarithm of the variance.
    kolmogorov = np.sqrt(_VARIANCES) / 2
    weights = kolmogorov * stats.kstwobign.pdf(kolmogorov)
    return Pairs(
        differences=differences[np.argsort(lane, kind="stable")].astype(np.float32),
        starts=np.append(0, np.bincount(lane).cumsum()),
        variances=_VARIANCES,
        heights=weights / np.sqrt(_VARIANCES),
    )
