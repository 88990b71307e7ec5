"""New people: a table of personas, and the survey weights that people like them have."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from pymc_conjoint.design.people import read_weights
from pymc_conjoint.design.steps import combination_codes
from pymc_conjoint.design.study import Study
from pymc_conjoint.estimands.traits import code_people

_STRATA = 8
#: So many respondents with exactly a person's covariates are enough to go by.
_ENOUGH_MATCHES = 10
#: Otherwise this share of the respondents serves: those with the nearest covariates.
_NEAREST_SHARE = 0.25


def read_personas(study: Study, table: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray | None]:
    """Return the personas with the fit's own labels and level order, and any weights of theirs."""
    if not len(table):
        raise ValueError("respondents= has no rows. Give one row for each persona.")
    if mixed := [name for name in study.profiles if name in table and name not in study.attributes]:
        raise ValueError(
            f"The model reads {mixed} from each task, so a persona cannot set it. Remove it from "
            "the personas."
        )
    variables = study.coding.variables
    coded = study.coding.read(table, "the personas", personal=True)
    usable = {"weight", study.keys.respondent, *variables}
    usable.update(dummy for variable in variables.values() for dummy in variable.dummies)
    others = [name for name in table if name not in usable]
    # Beside covariates, a column that the respondents never had is a label, for by=.
    unknown = [n for n in others if not coded or n in study.people or study.is_withheld(n)]
    if unknown:
        raise ValueError(
            f"The model knows nothing of the personas' {unknown}. Fit again with them in "
            "covariates=, or leave them out of respondents=."
        )
    weights = None
    if "weight" in table and "weight" not in variables:
        weights = read_weights(table["weight"], table.index.tolist(), "persona")
    personas = table.copy()
    for name, values in coded.items():
        levels = variables[name].levels
        personas[name] = values
        if levels:
            personas[name] = pd.Categorical.from_codes(values, levels).remove_unused_categories()
    return personas, weights


class Strata(NamedTuple):
    """Bands of the survey weight, for each of some new people.

    Attributes
    ----------
    person : ndarray, (stratum,)
        Whom each belongs to.
    share : ndarray, (stratum,)
        Its part of the population that has this person's covariates.
    size : ndarray, (stratum,)
        The effective number of respondents in it.
    weight_covariates : ndarray, (stratum, covariate)
    """

    person: np.ndarray
    share: np.ndarray
    size: np.ndarray
    weight_covariates: np.ndarray


def weight_strata(study: Study, z: np.ndarray) -> Strata:
    """Give people with the covariates ``z`` the survey weights of the respondents like them."""
    counted = study.weights > 0
    weights = study.weights[counted]
    weight_covariates = study.weight_covariates[counted]
    fitted_z = code_people(study, study.people, "the data")[0]
    spread = fitted_z.std(axis=0)
    kind, first = combination_codes([np.zeros(len(z)), *z.T])
    tables = []
    for covariates in z[first]:
        distance = np.linalg.norm((fitted_z[counted] - covariates) / spread, axis=1)
        alike = distance < 1e-9
        if alike.sum() < _ENOUGH_MATCHES:
            alike = distance <= np.quantile(distance, _NEAREST_SHARE)
        tables.append(_bands(weights[alike], weight_covariates[alike]))
    counts = [len(tables[index]) for index in kind]
    stacked = np.vstack([tables[index] for index in kind])
    person = np.repeat(np.arange(len(z)), counts)
    return Strata(person, stacked[:, 0], stacked[:, 1], stacked[:, 2:])


def _bands(weights: np.ndarray, weight_covariates: np.ndarray) -> np.ndarray:
    """Return a row for each band of equal mass: its share, its effective size, and its mean."""
    distinct, position = np.unique(weights, return_inverse=True)
    band = position
    if len(distinct) > _STRATA:
        mass = np.bincount(position, weights)
        midpoints = (mass.cumsum() - mass / 2) / mass.sum()
        band = (midpoints * _STRATA).astype(int)[position]
    rows = []
    for members in (band == each for each in np.unique(band)):
        total = weights[members].sum()
        size = total**2 / (weights[members] ** 2).sum()
        mean = weights[members] @ weight_covariates[members] / total
        rows.append([total / weights.sum(), size, *mean])
    return np.array(rows)
