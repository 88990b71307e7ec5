"""The recipe that turns variables into model columns, for the fitted data and for new data."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from pymc_conjoint.design.expressions import evaluate
from pymc_conjoint.design.variables import Variable
from pymc_conjoint.io.columns import NOT_SHOWN

#: Level positions or numbers, by variable name. Floats for a factor are numbers between its levels.
type Coded = Mapping[str, np.ndarray]
INTERCEPT, SPREAD = "Intercept", "log_spread"


@dataclass(frozen=True)
class Part:
    """One factor of a model column: a level's contrast, a number or the none indicator.

    Attributes
    ----------
    label : str
        Such as ``eng[hyb]`` or ``log(price)``.
    columns : list of str
        The user's columns that it reads. Empty for the none indicator.
    personal : bool
        Whether it describes the respondent, not the option.
    level : int or None
        The position of the level that it indicates.
    effects : bool
        Whether the reference level counts -1.
    expression : str or None
        How to compute it from the columns.
    step : int or None
        For a monotonic factor: 0 for the level's position, or k for whether that is at least k.
    centre : float
        A number's mean, where the default priors of the terms that it interacts with apply.
    """

    label: str
    columns: list[str]
    personal: bool = False
    level: int | None = None
    effects: bool = False
    expression: str | None = None
    step: int | None = None
    centre: float = 0.0


@dataclass(frozen=True)
class Column:
    """One column of X or Z: the product of its parts.

    ``scale`` is its typical spread. ``reach`` is how much wider its default prior must be, because
    it is the effect where some number that it interacts with is zero, far from the data.
    ``pinned`` fixes its population mean at zero.
    """

    parts: list[Part]
    term: str
    scale: float = 1.0
    reach: float = 1.0
    pinned: bool = False

    @property
    def label(self) -> str:
        """The coefficient's name, such as ``seat[7]:price``."""
        return ":".join(part.label for part in self.parts) or self.term

    @property
    def is_not_shown(self) -> bool:
        """Whether it is the effect of a profile's lacking some attribute."""
        return any(part.label.endswith(f"[{NOT_SHOWN}]") for part in self.parts)

    @property
    def is_none(self) -> bool:
        """Whether it belongs to the none option rather than to the profiles."""
        return any(not part.columns for part in self.parts)


@dataclass(frozen=True)
class Coding:
    """The variables of a model, and the columns of X (``coefs``) and Z (``covariates``).

    A column of X is a profile's part times a respondent's part. Keeping the two apart lets an
    estimand show any profile to any person.
    """

    variables: dict[str, Variable]
    coefs: list[Column]
    covariates: list[Column]

    @property
    def monotonic(self) -> dict[int, list[str]]:
        """For each monotonic coefficient, the levels of its ordered variable."""
        return {
            index: self.variables[part.columns[0]].levels
            for index, column in enumerate(self.coefs)
            for part in column.parts
            if part.step is not None
        }

    @property
    def sources(self) -> np.ndarray:
        """The coefficient behind each of `columns`."""
        steps = [index for index, levels in self.monotonic.items() for _ in levels[1:]]
        return np.array([*range(len(self.coefs)), *steps], dtype=int)

    @property
    def columns(self) -> list[Column]:
        """The columns of X, then one for each step of each monotonic coefficient.

        A coefficient's own column has equal steps. The slope on a step's column is that
        coefficient times ``steps * share - 1``.
        """
        return self.coefs + [
            replace(
                column, parts=[p if p.step is None else replace(p, step=step) for p in column.parts]
            )
            for index, levels in self.monotonic.items()
            for column in [self.coefs[index]]
            for step in range(1, len(levels))
        ]

    @property
    def spread(self) -> int:
        """The coefficient that is the logarithm of an ordinal spread, or -1."""
        return next((i for i, c in enumerate(self.coefs) if c.pinned and c.term == SPREAD), -1)

    def variable_of(self, column: str) -> Variable:
        """Return the variable that a column of the user's table belongs to."""
        if column in self.variables:
            return self.variables[column]
        return next(v for v in self.variables.values() if column in v.dummies)

    def names(self, *, personal: bool, columns: Iterable[Column] | None = None) -> list[str]:
        """List the variables read from respondents, or from profiles, by some or all columns."""
        columns = [*self.coefs, *self.covariates] if columns is None else columns
        parts = [part for column in columns for part in column.parts if part.personal == personal]
        used = {self.variable_of(name).name for part in parts for name in part.columns}
        return [name for name in self.variables if name in used]

    def read(self, table: pd.DataFrame, source: str, *, personal: bool) -> dict[str, np.ndarray]:
        """Read the respondents' or the profiles' variables from a table named ``source``."""
        names = self.names(personal=personal)
        return {name: self.variables[name].read(table, source) for name in names}

    def profile_matrix(self, profiles: Coded, size: int) -> np.ndarray:
        """Return the profiles' part of X, one row a profile."""
        matrix = self._product(self.columns, profiles, size, personal=False)
        matrix[:, (self.none_row > 0) | (self.sources == self.spread)] = 0
        return matrix

    @property
    def none_row(self) -> np.ndarray:
        """The none option's counterpart of a row of `profile_matrix`."""
        return np.array([column.is_none for column in self.columns], dtype=float)

    def person_matrix(self, people: Coded, size: int) -> np.ndarray:
        """Return the respondents' part of X, one row a person; 1 where a column has none."""
        return self._product(self.columns, people, size, personal=True)

    def covariate_matrix(self, people: Coded, size: int) -> np.ndarray:
        """Return Z, uncentred, one row a person."""
        return self._product(self.covariates, people, size, personal=True)

    def evaluate(self, part: Part, coded: Coded) -> np.ndarray:
        """Compute one part for each row of ``coded``."""
        if part.step is not None or part.level is not None:
            name, codes = part.columns[0], coded[part.columns[0]]
            if codes.dtype.kind == "f":
                variable = self.variables[name]
                at_levels = self.evaluate(part, {name: np.arange(len(variable.levels))})
                return variable.level_weights(codes) @ at_levels
            if part.step is not None:
                return 1.0 * (codes >= part.step if part.step else codes)
            return (codes == part.level) - part.effects * (codes == 0).astype(float)
        variables = {name: self.variable_of(name) for name in part.columns}
        numbers = {name: v.as_numbers(coded[v.name], name) for name, v in variables.items()}
        return evaluate(part.expression, numbers) if part.expression else numbers[part.columns[0]]

    def _product(
        self, columns: list[Column], coded: Coded, size: int, *, personal: bool
    ) -> np.ndarray:
        matrix = np.ones((len(columns), size))
        for values, column in zip(matrix, columns, strict=True):
            for part in column.parts:
                if part.columns and part.personal == personal:
                    values *= self.evaluate(part, coded)
        return matrix.T

    @classmethod
    def from_dict(cls, plain: dict[str, Any]) -> Self:
        """Rebuild a coding from what `dataclasses.asdict` made of it."""
        coefs, covariates = (
            [Column(**{**c, "parts": [Part(**part) for part in c["parts"]]}) for c in plain[key]]
            for key in ("coefs", "covariates")
        )
        variables = {name: Variable(**fields) for name, fields in plain["variables"].items()}
        return cls(variables, coefs, covariates)
