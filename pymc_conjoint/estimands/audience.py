"""Whom an estimand is about: the meaning of ``respondents=`` and ``by=``."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from pymc_conjoint.design.study import Study
from pymc_conjoint.design.support import MAX_TESTED_VALUES, combination_codes
from pymc_conjoint.design.variables import factorize, is_number, label_of, require_column
from pymc_conjoint.estimands.fitted import Fitted

type Respondents = Literal["population", "sample", "typical"] | pd.DataFrame
type By = str | Sequence[str] | Mapping[str, Sequence[float] | int | None] | None

#: A ``by=`` column with one of these names gets the suffix ``_group``.
RESERVED = {"chain", "draw", "product", "level", "attribute", "value", "respondent", "persona"}


@dataclass(frozen=True)
class Audience:
    """The people over whom predictions are averaged.

    Attributes
    ----------
    slopes : {"new", "own", "mean"}
        Whether they get slopes drawn from the population, their own, or the population's mean.
    z, multiplier : ndarray, (person, covariate) and (person, coef)
        Their centred covariates, and their part of X.
    group, weight : ndarray, (person,)
    stratum : ndarray or None
        People in a stratum share one Bayesian-bootstrap weight. None keeps the weights fixed.
    fitted : bool
        Whether they are the fitted respondents, in order, so that each has their own tasks.
    size : ndarray, (person,)
        How many people each stands for.
    coords : dict
        The labels of the dims that ``group`` runs over, the last one fastest.
    """

    slopes: Literal["new", "own", "mean"]
    z: np.ndarray
    multiplier: np.ndarray
    group: np.ndarray
    weight: np.ndarray
    stratum: np.ndarray | None
    fitted: bool
    size: np.ndarray
    coords: dict[str, list[Any]]

    @property
    def groups(self) -> int:
        """The number of groups."""
        return int(np.prod([len(labels) for labels in self.coords.values()]))

    def merged(self) -> Self:
        """Merge people who would predict alike if they were shown the same tasks."""
        if self.slopes == "own":
            return replace(self, fitted=False)
        kind, first = _kinds(self.group, self.z, self.multiplier)
        weight = np.bincount(kind, self.weight)
        squares = np.bincount(kind, self.weight**2 / self.size)
        return replace(
            self,
            z=self.z[first],
            multiplier=self.multiplier[first],
            group=self.group[first],
            weight=weight,
            stratum=None if self.stratum is None else self.stratum[first],
            fitted=False,
            size=np.divide(weight**2, squares, out=np.ones(len(first)), where=squares > 0),
        )


def _kinds(group: np.ndarray, *matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return combination_codes([group, *(column for matrix in matrices for column in matrix.T)])


def choose_audience(fitted: Fitted, respondents: Respondents, by: By) -> Audience:
    """Turn ``respondents=`` and ``by=`` into people, weights and groups."""
    study = fitted.study
    is_personas = isinstance(respondents, pd.DataFrame)
    mode = "personas" if is_personas else respondents
    if not is_personas and (not isinstance(mode, str) or mode not in _MODES):
        raise ValueError(f"respondents= must be one of {_MODES} or a DataFrame, not {mode!r}.")
    if mode != "sample" and "mean" not in fitted.population:
        raise ValueError(
            "These slopes do not come from pc.hierarchy with this design, so the population is "
            "unknown. Use respondents='sample'."
        )
    bins = _bins_by_column(by)
    if mode != "sample":
        _check_in_model(study, list(bins))
    z, multiplier = _code_people(study, study.people, "the fitted respondents")
    centre, people, weight = z.mean(axis=0), study.people, study.weights
    if isinstance(respondents, pd.DataFrame):
        people, weight = _checked_personas(study, respondents), np.ones(len(respondents))
        z, multiplier = _code_people(study, people, "the personas")
    group, coords = _groups(people, bins, weight)
    if is_personas and not bins:
        group, coords = np.arange(len(people)), {"persona": plain_labels(people.index, "personas")}

    slopes: Any = "new" if fitted.random.size and mode in ("population", "personas") else "mean"
    stratum = None
    if mode == "sample" and not fitted.is_pooled:
        slopes = "own"
    elif mode == "typical":
        z, multiplier = (_group_means(matrix, group, weight) for matrix in (z, multiplier))
    elif mode == "population":
        stratum, first = _kinds(group, z, multiplier)
        # Weights that the covariates do not explain can only act through people's own slopes.
        if slopes == "new" and not np.allclose(weight, weight[first][stratum]):
            slopes, stratum = "own", np.arange(len(people))
    size = np.ones(len(people))
    return Audience(
        slopes, z - centre, multiplier, group, weight, stratum, not is_personas, size, coords
    )


_MODES = ("population", "sample", "typical")


def plain_labels(index: pd.Index, what: str) -> list[Any]:
    """Return an index as distinct labels that a file can hold: all integers, or all text."""
    labels = index.tolist() if index.dtype.kind in "iu" else [label_of(label) for label in index]
    if len(set(labels)) < len(labels):
        raise ValueError(f"The {what} need distinct names. Rename them, or reset the index.")
    return labels


def _code_people(study: Study, people: pd.DataFrame, source: str) -> tuple[np.ndarray, np.ndarray]:
    coded = study.coding.read(people, source, personal=True)
    size = len(people)
    return study.coding.covariate_matrix(coded, size), study.coding.person_matrix(coded, size)


def _checked_personas(study: Study, personas: pd.DataFrame) -> pd.DataFrame:
    """Return the personas with the fit's own labels and level order."""
    if not len(personas):
        raise ValueError("respondents= has no rows. Give one row for each persona.")
    if mixed := [n for n in study.profiles if n in personas and n not in study.attributes]:
        raise ValueError(
            f"The model reads {mixed} from each task, so a persona cannot set it. Remove it from "
            "the personas."
        )
    coded = study.coding.read(personas, "the personas", personal=True)
    personas = personas.copy()
    for name, values in coded.items():
        levels = study.coding.variables[name].levels
        personas[name] = pd.Categorical.from_codes(values, levels) if levels else values
    return personas


def _bins_by_column(by: By) -> dict[str, Any]:
    if isinstance(by, Mapping):
        return dict(by)
    return dict.fromkeys([by] if isinstance(by, str) else [] if by is None else by)


def _check_in_model(study: Study, names: list[str]) -> None:
    variables = study.coding.variables
    known = {*variables, *(dummy for variable in variables.values() for dummy in variable.dummies)}
    for name in names:
        if name in study.people and name not in known:
            raise ValueError(
                f"The model knows nothing of {name!r}, so by={name!r} would shrink real "
                f"differences towards zero. Fit again with covariates={name!r}, or pass "
                "respondents='sample'."
            )


def _groups(
    people: pd.DataFrame, bins: dict[str, Any], weight: np.ndarray
) -> tuple[np.ndarray, dict[str, list[Any]]]:
    group, coords = np.zeros(len(people), dtype=int), {}
    for name, edges in bins.items():
        column = require_column(people, name, "the columns that are constant within respondent")
        codes, labels = _group_codes(column, edges)
        group = group * len(labels) + codes
        coords[f"{name}_group" if name in RESERVED else name] = labels
    cells = list(itertools.product(*coords.values()))
    if (empty := np.bincount(group, weight, len(cells)) == 0).any():
        raise ValueError(
            f"The subgroup {dict(zip(bins, cells[empty.argmax()], strict=True))} has no "
            "respondents, or none with any weight. Use fewer by= columns or wider bins."
        )
    return group, coords


def _group_codes(column: pd.Series, edges: Any) -> tuple[np.ndarray, list[Any]]:
    codes, values = factorize(column)
    if (codes < 0).any():
        raise ValueError(
            f"Column {column.name!r} is missing for {(codes < 0).sum()} respondents, who would "
            "belong to no subgroup. Give them a level of their own before fitting."
        )
    if edges is None:
        if is_number(column) and len(values) > MAX_TESTED_VALUES:
            raise ValueError(
                f"Column {column.name!r} takes {len(values)} values. Give bins, as in "
                f"by={{{column.name!r}: [edges]}}, or a number of equal-sized groups."
            )
        return codes, np.array(values).tolist() if is_number(column) else list(
            map(label_of, values)
        )
    if not is_number(column):
        raise ValueError(f"Column {column.name!r} is not numeric, so it takes no bins.")
    if isinstance(edges, int):
        edges = np.unique(np.quantile(column, np.linspace(0, 1, edges + 1)))
    codes = pd.cut(column, edges, include_lowest=True, labels=False)
    if codes.hasnans:
        raise ValueError(
            f"Column {column.name!r} runs from {column.min():g} to {column.max():g}, beyond the "
            f"bins {list(edges)}. Widen them, so that every respondent is in one."
        )
    labels = [f"({low:g}, {high:g}]" for low, high in itertools.pairwise(edges)]
    return codes.to_numpy(int), ["[" + labels[0][1:], *labels[1:]]


def _group_means(matrix: np.ndarray, group: np.ndarray, weight: np.ndarray) -> np.ndarray:
    totals = np.zeros((group.max() + 1, matrix.shape[1]))
    np.add.at(totals, group, weight[:, None] * matrix)
    return (totals / np.bincount(group, weight)[:, None])[group]
