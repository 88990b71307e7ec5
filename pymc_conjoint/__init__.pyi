from .design.design import Design
from .design.limits import limits
from .design.reliability import repeat_agreement
from .estimands.average import average
from .estimands.contrast import contrast
from .estimands.effects import amce, marginal_means
from .estimands.importance import importance
from .estimands.market.optimize import optimize
from .estimands.market.scenarios import (
    demand_curve,
    elasticities,
    sensitivity,
    source_of_volume,
)
from .estimands.market.shares import shares
from .estimands.market.surplus import consumer_surplus
from .estimands.market.turf import turf
from .estimands.market.wtp import wtp
from .estimands.maxdiff import maxdiff_scores
from .estimands.partworths import partworths
from .estimands.predict import predict
from .estimands.preference import preference_share
from .estimands.segments import (
    membership,
    segment_profiles,
    segment_sizes,
)
from .estimands.validation.goodness import percent_certainty, rlh
from .estimands.validation.holdout import validate
from .estimands.validation.loo import loo, random_answerers
from .estimands.validation.replicates import predictive_check
from .experiments.answers import simulate_choices
from .experiments.checks import check_design
from .experiments.folds import cross_validate
from .experiments.plans.export import export_design
from .experiments.plans.generate import generate_design
from .experiments.plans.report import design_report
from .experiments.power import power
from .experiments.simulate import simulate_study
from .families import register_family
from .families.parametric import RatedFamily
from .families.staged import StagedFamily, Stages
from .inference.convergence import ConvergenceWarning
from .inference.fit import fit
from .inference.gibbs.step import HierarchicalGibbs
from .inference.mle import likelihood_ratio_test, mle
from .inference.ols.amce import amce_ols
from .inference.ols.estimators import marginal_means_ols, subgroup_test
from .inference.sample import sample
from .io.bayesm import read_bayesm
from .io.datasets import load_dataset
from .io.join import join_design
from .io.qualtrics import read_qualtrics
from .io.sawtooth import read_sawtooth
from .io.tables import read_table
from .io.wide import from_wide
from .model.ancillary import ancillary
from .model.build import build_model, likelihood
from .model.distributions import ConditionalLogit, NestedLogit
from .model.hierarchy import hierarchy
from .model.ratings import BinaryResponse, Count, Ordinal, Rating
from .model.staged import Allocation, BestWorst, DualResponse, Ranking
from .report.export import export_table, export_utilities
from .report.heterogeneity import plot_heterogeneity
from .report.plot import plot
from .report.simulator.page import simulator
from .report.summary import summary

__version__: str

__all__ = [
    "Allocation",
    "BestWorst",
    "BinaryResponse",
    "ConditionalLogit",
    "ConvergenceWarning",
    "Count",
    "Design",
    "DualResponse",
    "HierarchicalGibbs",
    "NestedLogit",
    "Ordinal",
    "Ranking",
    "RatedFamily",
    "Rating",
    "StagedFamily",
    "Stages",
    "amce",
    "amce_ols",
    "ancillary",
    "average",
    "build_model",
    "check_design",
    "consumer_surplus",
    "contrast",
    "cross_validate",
    "demand_curve",
    "design_report",
    "elasticities",
    "export_design",
    "export_table",
    "export_utilities",
    "fit",
    "from_wide",
    "generate_design",
    "hierarchy",
    "importance",
    "join_design",
    "likelihood",
    "likelihood_ratio_test",
    "limits",
    "load_dataset",
    "loo",
    "marginal_means",
    "marginal_means_ols",
    "maxdiff_scores",
    "membership",
    "mle",
    "optimize",
    "partworths",
    "percent_certainty",
    "plot",
    "plot_heterogeneity",
    "power",
    "predict",
    "predictive_check",
    "preference_share",
    "random_answerers",
    "read_bayesm",
    "read_qualtrics",
    "read_sawtooth",
    "read_table",
    "register_family",
    "repeat_agreement",
    "rlh",
    "sample",
    "segment_profiles",
    "segment_sizes",
    "sensitivity",
    "shares",
    "simulate_choices",
    "simulate_study",
    "simulator",
    "source_of_volume",
    "subgroup_test",
    "summary",
    "turf",
    "validate",
    "wtp",
]
