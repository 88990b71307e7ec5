"""Bayesian conjoint and discrete-choice analysis for PyMC."""

from pymc_conjoint.design.design import Design
from pymc_conjoint.estimands.effects import amce, marginal_means
from pymc_conjoint.estimands.shares import shares
from pymc_conjoint.experiments.simulate import simulate_study
from pymc_conjoint.inference.convergence import ConvergenceWarning
from pymc_conjoint.inference.fit import fit
from pymc_conjoint.inference.sample import sample
from pymc_conjoint.model.build import build_model
from pymc_conjoint.model.distributions import ConditionalLogit
from pymc_conjoint.model.hierarchy import hierarchy
from pymc_conjoint.report.plot import plot
from pymc_conjoint.report.summary import summary

__version__ = "0.1.0"

__all__ = [
    "ConditionalLogit",
    "ConvergenceWarning",
    "Design",
    "amce",
    "build_model",
    "fit",
    "hierarchy",
    "marginal_means",
    "plot",
    "sample",
    "shares",
    "simulate_study",
    "summary",
]
