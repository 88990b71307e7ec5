"""The part of a design that a fit carries with it, as plain data with a format version."""

import json
from dataclasses import asdict, dataclass, field
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from pymc_conjoint.design.coding import Coding
from pymc_conjoint.design.constraints import SlopeMap
from pymc_conjoint.design.tasks import Keys
from pymc_conjoint.design.unsaved import Unsaved, name_digest
from pymc_conjoint.families import get_family
from pymc_conjoint.io.columns import factorize, is_number, label_of, require_column

FORMAT_VERSION = 3
GROUP = "design"


@dataclass(frozen=True)
class Sources:
    """Where in the posterior the design's parameters are.

    Attributes
    ----------
    slopes : str or None
        The variable that multiplies X.
    population : dict
        The variables that hold the ``mean``, ``gamma``, ``sd`` and ``corr`` of those slopes, and
        whatever describes their segments and who answers at random.
    random : list of str
        The coefficients that ``sd`` and ``corr`` cover.
    ancillary : str or None
        The variable that holds the family's own parameter.
    simplexes : list of str
        The variables that hold the monotonic coefficients' simplexes.
    unknown : str or None
        Why no estimand can work on this model.
    custom : str or None
        What the model's utility holds that estimands need a hook for.
    slope_map : SlopeMap or None
        How the population's latent slopes become slopes in utility.
    """

    slopes: str | None
    population: dict[str, str] = field(default_factory=dict)
    random: list[str] = field(default_factory=list)
    ancillary: str | None = None
    simplexes: list[str] = field(default_factory=list)
    unknown: str | None = None
    custom: str | None = None
    slope_map: SlopeMap | None = None


@dataclass(frozen=True)
class Study:
    """What was shown to whom, and how it was coded: all that an estimand needs beside the draws.

    Attributes
    ----------
    formula : str
    coding : Coding
    attributes : list of str
        The variables that vary between the profiles of a task.
    profiles : dict
        Level positions or numbers, by variable, for each profile on offer, in task order.
    task_size, has_none, respondent_index : ndarray, (task,)
        The number of profiles in each task, whether it had a none option, and who saw it.
    people : DataFrame
        One row a respondent, with the columns that are constant within respondent. A reopened fit
        lacks those that are ``withheld``.
    respondents : list
    weights : ndarray, (respondent,)
    keys : Keys
        The columns that place a row, and the ``none`` argument with its values as text.
    family, link : str
    prohibited : list of dict
        The combinations that the user declared impossible, as lists of labels by attribute.
    scale, scores : list
        The labels of an ordinal scale's points, and the numbers that they stand for.
    nests : dict
        For a nested logit's variable, the nest of each of its levels.
    columns : dict
        What a custom utility may read beside the attributes: a value for each profile of each
        task, and then for its none option.
    unused : list of str
        The table's other columns, without those that describe the respondents.
    form : str
    asked : dict
        The questions as the model has them: ``observed``, ``picks``, ``person``, and ``option``,
        which says where each cell is among those of ``columns``. -1 is not on offer, -2 an anchor.
    weight_covariates : ndarray, (respondent, covariate)
        The last columns of Z, which are functions of the survey weights that were fitted.
    withheld : list of str
        Digests of the names of the respondents' columns that are not saved.
    weights_column : str or None
        The name of the survey weights' column. Formats 1 and 2 lack it.
    """

    formula: str
    coding: Coding
    attributes: list[str]
    profiles: dict[str, np.ndarray]
    task_size: np.ndarray
    has_none: np.ndarray
    respondent_index: np.ndarray
    people: pd.DataFrame
    respondents: list[Any]
    weights: np.ndarray
    keys: Keys
    family: str
    link: str
    prohibited: list[dict[str, list[str]]]
    scale: list[str]
    scores: list[float]
    nests: dict[str, list[int]] = field(default_factory=dict)
    columns: dict[str, np.ndarray] = field(default_factory=dict)
    unused: list[str] = field(default_factory=list)
    form: str = ""
    asked: dict[str, np.ndarray] = field(default_factory=dict)
    weight_covariates: np.ndarray = field(default_factory=lambda: np.zeros((0, 0)))
    withheld: list[str] = field(default_factory=list)
    weights_column: str | None = None

    def is_withheld(self, name: object) -> bool:
        """Tell whether a name is that of a respondents' column that is not saved."""
        return name_digest(name) in self.withheld

    def respondent_column(self, name: str) -> pd.Series:
        """Return a column with one value for each respondent, or say how to get it."""
        if name not in self.people and self.is_withheld(name):
            raise ValueError(
                f"Column {name!r} was not saved with this fit, as the model does not use it. Give "
                f"it as a Series indexed by respondent id, or fit with keep=[{name!r}]."
            )
        return require_column(self.people, name, "the columns constant within respondent")

    def read(self, table: pd.DataFrame, source: str) -> dict[str, np.ndarray]:
        """Read `profiles` from a new table named ``source``."""
        return {name: self.coding.variables[name].read(table, source) for name in self.profiles}

    @property
    def cutpoint_labels(self) -> list[str]:
        """The labels of an ordinal scale's cutpoints, such as ``3|4``."""
        return [f"{below}|{above}" for below, above in pairwise(self.scale)]

    @property
    def per_row(self) -> bool:
        """Whether each profile has an answer of its own."""
        return get_family(self.family).per_row

    @property
    def task_of_profile(self) -> np.ndarray:
        """The task in which each profile was shown."""
        return np.repeat(np.arange(len(self.task_size)), self.task_size)

    def to_dataset(self, sources: Sources) -> xr.Dataset:
        """Store the study as numeric arrays and one JSON attribute.

        Arrays are numbered, not named after the user's columns, which file formats may reject.
        The respondents' columns that are withheld are in neither, and last only in memory.
        """
        arrays: dict[str, Any] = {
            name: ("shown_task", getattr(self, name).astype(int)) for name in _TASK_ARRAYS
        }
        arrays["weights"] = ("person", self.weights)
        for index, values in enumerate(self.profiles.values()):
            arrays[f"profile_{index}"] = ("profile", values)
        for name, values in self.asked.items():
            arrays[f"asked_{name}"] = (("question", "cell")[: values.ndim], values)
        columns: dict[str, list[str] | None] = {}
        for index, (name, values) in enumerate(self.columns.items()):
            columns[name] = None
            if values.dtype == object:
                values, distinct = pd.factorize(values)
                columns[name] = list(map(label_of, distinct))
            arrays[f"column_{index}"] = ("option", values * 1)
        people: dict[str, list[str] | None] = {}
        in_memory = {}
        for name, column in self.people.items():
            values, levels = _store(column)
            in_memory[name] = _restore(values, levels)
            if not self.is_withheld(name):
                arrays[f"person_{len(people)}"] = ("person", values)
                people[name] = levels
        if self.weight_covariates.size:
            arrays["weight_covariates"] = (("person", "weight_covariate"), self.weight_covariates)
        description = {
            "formula": self.formula,
            "coding": asdict(self.coding),
            "attributes": self.attributes,
            "profiles": list(self.profiles),
            "people": people,
            "columns": columns,
            "asked": list(self.asked),
            "respondents": self.respondents if self.keys.respondent else [],
            "keys": asdict(self.keys),
            "family": [self.family, self.link],
            **{name: getattr(self, name) for name in _PLAIN},
            "sources": asdict(sources),
        }
        attrs = {"format_version": FORMAT_VERSION, "description": json.dumps(description)}
        stored = xr.Dataset(arrays, attrs=attrs)
        if self.withheld:
            stored["weights"].encoding[_UNSAVED] = Unsaved(pd.DataFrame(in_memory))
        return stored

    @classmethod
    def from_fit(cls, idata: xr.DataTree) -> tuple[Self, Sources]:
        """Read back the study that a fit carries."""
        if not isinstance(idata, xr.DataTree):
            raise TypeError(f"Expected a fit (an xarray.DataTree), got {type(idata).__name__}.")
        if GROUP not in idata.children:
            raise ValueError(
                "This fit carries no design. Sample with pc.fit or pc.sample, or call "
                "design.attach(idata) inside the model's `with` block."
            )
        stored = idata.children[GROUP].to_dataset()
        if (version := stored.attrs["format_version"]) > FORMAT_VERSION:
            raise ValueError(
                f"This fit is in format {version}, and this pymc_conjoint reads format "
                f"{FORMAT_VERSION}. Upgrade pymc_conjoint."
            )
        plain = json.loads(stored.attrs["description"])
        weights = stored["weights"].values
        people = {
            name: _restore(stored[f"person_{index}"].values, levels)
            for index, (name, levels) in enumerate(plain["people"].items())
        }
        if unsaved := stored["weights"].encoding.get(_UNSAVED):
            people = dict(unsaved.people.items())
        rest: dict[str, Any] = {name: plain[name] for name in _PLAIN if name in plain}
        if "weight_covariates" in stored:
            rest["weight_covariates"] = stored["weight_covariates"].values
        rest["asked"] = {name: stored[f"asked_{name}"].values for name in plain.get("asked", [])}
        rest |= {name: stored[name].values for name in _TASK_ARRAYS}
        rest["columns"] = {
            name: np.asarray(_restore(stored[f"column_{index}"].values, levels))
            for index, (name, levels) in enumerate(plain.get("columns", {}).items())
        }
        study = cls(
            formula=plain["formula"],
            coding=Coding.from_dict(plain["coding"]),
            attributes=plain["attributes"],
            profiles={n: stored[f"profile_{i}"].values for i, n in enumerate(plain["profiles"])},
            people=pd.DataFrame(people, index=range(len(weights))),
            respondents=plain["respondents"],
            weights=weights,
            keys=Keys(**plain["keys"]),
            family=plain["family"][0],
            link=plain["family"][1],
            **rest,
        )
        sources = plain["sources"]
        if sources.get("slope_map"):
            sources["slope_map"] = SlopeMap(**sources["slope_map"])
        return study, Sources(**sources)


_TASK_ARRAYS = ("task_size", "has_none", "respondent_index")
_PLAIN = ("prohibited", "scale", "scores", "nests", "unused", "form", "withheld", "weights_column")
_UNSAVED = "unsaved_columns"
_FLAG_LEVELS = ["False", "True"]


def _store(column: pd.Series) -> tuple[np.ndarray, list[str] | None]:
    """Return a column as numbers and, if those are codes, the levels that `_restore` needs."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.cat.codes.to_numpy(int), list(map(label_of, column.cat.categories))
    if not is_number(column):
        codes, distinct = factorize(column)
        return codes, list(map(label_of, distinct))
    if column.hasnans or column.infer_objects().dtype.kind not in "biu":
        return column.to_numpy(float, na_value=np.nan), None
    is_flag = pd.api.types.infer_dtype(column) == "boolean"
    return column.to_numpy(int), _FLAG_LEVELS if is_flag else None


def _restore(values: np.ndarray, levels: list[str] | None) -> Any:
    if levels is None:
        return values
    if levels == _FLAG_LEVELS and values.min() >= 0:
        return values.astype(bool)
    return pd.Categorical.from_codes(values, levels)
