"""Checking the arguments of `Design` against the table, before any row is arranged."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pymc_conjoint.design.arrange import matches
from pymc_conjoint.design.formula import Factor, Formula, Term, parse_formula, parse_terms
from pymc_conjoint.design.limits import check_levels
from pymc_conjoint.design.people import join_respondent_data
from pymc_conjoint.design.tasks import Keys, NoneOption
from pymc_conjoint.design.variables import Levels, Values
from pymc_conjoint.io.columns import is_number, require_column
from pymc_conjoint.io.frames import Table, checked_table, level_lists


@dataclass(frozen=True)
class Arguments:
    """The arguments of `Design`, parsed; ``table`` is a private copy of the data."""

    text: str
    formula: Formula
    covariates: list[Term]
    table: pd.DataFrame
    keys: Keys
    levels: Mapping[str, Levels]
    values: Mapping[str, Values]
    attributes: dict[str, list[str]]
    weights: str | None
    nest_column: str | None = None
    keep: Sequence[str] = ()

    @property
    def factors(self) -> list[Factor]:
        """Every factor of the formula and the covariates."""
        return [factor for term in [*self.formula.terms, *self.covariates] for factor in term]

    @property
    def sources(self) -> dict[str, list[str]]:
        """The variables that the model reads, each with its columns in the table."""
        group_of = {dummy: name for name, dummies in self.attributes.items() for dummy in dummies}
        names = (group_of.get(name, name) for factor in self.factors for name in factor.columns)
        extra = [self.nest_column] if self.nest_column else []
        return {name: self.attributes.get(name, [name]) for name in [*names, *extra]}

    @property
    def needed(self) -> list[str]:
        """The columns that must have a value for every profile."""
        columns = [column for columns in self.sources.values() for column in columns]
        return [*columns, self.weights] if self.weights else columns


def read_arguments(
    text: str,
    data: Table,
    *,
    task: str | int | None = None,
    respondent: str | None = None,
    alternative: str | None = None,
    available: str | None = None,
    covariates: str | Sequence[str] | None = None,
    respondent_data: pd.DataFrame | None = None,
    levels: Mapping[str, Levels] | None = None,
    values: Mapping[str, Values] | None = None,
    attributes: Mapping[str, Sequence[str]] | None = None,
    none: NoneOption = None,
    weights: str | None = None,
    keep: str | Sequence[str] | None = None,
) -> Arguments:
    """Parse the formula, join the tables, and check that every column named is there."""
    levels = level_lists(levels)
    for name, argument in {"levels": levels, "values": values, "attributes": attributes}.items():
        if argument is not None and not isinstance(argument, Mapping):
            raise TypeError(f"{name}= must be a dict, keyed on the attribute's name.")
    columns = {"respondent": respondent, "alternative": alternative, "available": available}
    for name, column in (columns | {"weights": weights}).items():
        if column is not None and not isinstance(column, str):
            raise TypeError(f"{name}= must be the name of a column, not {type(column).__name__}.")
    levels, values, attributes = levels or {}, values or {}, attributes or {}
    table = checked_table(data, "The data").copy()
    formula = parse_formula(text, lambda name: _indicates_none(name, table, none))
    if respondent and formula.respondent not in (None, respondent):
        raise ValueError(
            f"respondent={respondent!r} disagrees with {formula.respondent!r} in the formula. "
            "Leave respondent= out."
        )
    respondent = respondent or formula.respondent
    if respondent_data is not None:
        people = checked_table(respondent_data, "respondent_data")
        table = join_respondent_data(table, people, respondent)
    names = (
        [covariates] if isinstance(covariates, str) else [] if covariates is None else covariates
    )
    terms = [t for name in names for t in parse_terms(f"`{name}`" if name in table else name)]
    if any(factor.monotonic for term in terms for factor in term):
        raise ValueError("covariates= takes no mo(). Write its interactions in the formula.")
    given = Arguments(
        text=text,
        formula=formula,
        covariates=terms,
        table=table,
        keys=Keys(formula.response, task, respondent, alternative, available, none),
        levels=levels,
        values=values,
        attributes=_checked_groups(attributes, table),
        weights=weights,
        keep=[keep] if isinstance(keep, str) else [] if keep is None else list(keep),
    )
    for name in given.keep:
        require_column(table, name, "the data")
    for name in [*given.needed, *(name for name in [*levels, *values] if name not in attributes)]:
        require_column(table, name, "the data")
    if formula.response in given.sources:
        raise ValueError(f"The response {formula.response!r} is also a predictor. Remove it.")
    wrapped = {name for factor in given.factors if factor.categorical for name in factor.columns}
    for name in given.sources.keys() - attributes.keys():
        if name in wrapped or not is_number(table[name]):
            check_levels(table[name])
    return given


def _indicates_none(name: str, table: pd.DataFrame, none: NoneOption) -> bool:
    """Tell whether a name is ``none`` itself, or the user's own dummy for the none option."""
    if name not in table:
        return name == "none" and bool(none)
    if not isinstance(none, Mapping) or not is_number(table[name]):
        return False
    values = table[name].to_numpy(float, na_value=np.nan)
    return np.array_equal(values, matches(table, none, "the data"))


def _checked_groups(
    attributes: Mapping[str, Sequence[str]], table: pd.DataFrame
) -> dict[str, list[str]]:
    taken: set[str] = set()
    for name, dummies in attributes.items():
        if isinstance(dummies, str):
            raise TypeError(f"attributes[{name!r}] must be a list of dummy columns.")
        if name in table:
            raise ValueError(f"attributes= defines {name!r}, which is already a column. Rename it.")
        for dummy in dummies:
            require_column(table, dummy, "the data")
            if dummy in taken:
                raise ValueError(f"attributes= lists the dummy {dummy!r} twice. List it once.")
            taken.add(dummy)
    return {name: list(dummies) for name, dummies in attributes.items()}
