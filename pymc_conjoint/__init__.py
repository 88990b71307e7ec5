from pymc_conjoint.design.design import Design
from pymc_conjoint.model.build import build_model
