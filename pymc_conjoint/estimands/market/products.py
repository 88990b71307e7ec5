"""Reading products, prices and other values of attributes."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import astuple
from typing import Any

import numpy as np
import pandas as pd

from pymc_conjoint.design.applicability import real_values
from pymc_conjoint.design.arrange import matches
from pymc_conjoint.design.steps import has_numbers, is_named_price
from pymc_conjoint.design.study import Study
from pymc_conjoint.design.variables import Variable
from pymc_conjoint.estimands.audience import plain_labels
from pymc_conjoint.io.columns import is_missing, label_of
from pymc_conjoint.io.frames import as_pandas

type Products = pd.DataFrame | Sequence[Mapping[str, Any]] | Mapping[str, Any]


def read_products(study: Study, products: Products) -> tuple[pd.DataFrame, list[Any]]:
    """Return products as a table, and their names."""
    if isinstance(products, Mapping) and all(isinstance(p, Mapping) for p in products.values()):
        table = pd.DataFrame(list(products.values()), index=list(products))
    elif isinstance(products, Mapping) and not any(
        map(pd.api.types.is_list_like, products.values())
    ):
        table = pd.DataFrame([products])
    else:
        table = pd.DataFrame(as_pandas(products))
    if not len(table):
        raise ValueError("The market is empty. Give at least one product.")
    rule = study.keys.none
    if isinstance(rule, dict) and set(rule) <= set(table) and matches(table, rule, "").any():
        raise ValueError(f"A product matches none={rule}. Remove it: the none option is added.")
    is_named = "product" in table and "product" not in study.coding.variables
    return table, plain_labels(pd.Index(table["product"]) if is_named else table.index, "products")


def check_columns(study: Study, table: pd.DataFrame, others: Sequence[str]) -> None:
    """Refuse a column that the study never had, and warn of one that has no effect."""
    variables, personal = study.coding.variables, study.coding.names(personal=True)
    if ignored := [name for name in personal if name in table and name not in study.profiles]:
        warnings.warn(
            f"The products' columns {ignored} describe respondents, and have no effect here. Use "
            "by= or respondents= to say whom the shares are for.",
            stacklevel=4,
        )
    known = {*variables, *(dummy for v in variables.values() for dummy in v.dummies), *others}
    known |= {
        "product",
        *study.people,
        *(key for key in astuple(study.keys) if isinstance(key, str)),
    }
    known |= {name for name in table if study.is_withheld(name)}
    if idle := [name for name in table if name in study.unused and name not in known]:
        warnings.warn(f"The model does not use {idle}, so they have no effect here.", stacklevel=4)
    if unknown := [name for name in table if name not in {*known, *study.unused}]:
        raise ValueError(
            f"The products have {unknown}, which the study does not. Its attributes are "
            f"{study.attributes}: correct the spelling, or remove those columns."
        )


def tested_numbers(study: Study, name: str) -> np.ndarray:
    """Return the distinct numbers at which an attribute was shown, in order."""
    variable = study.coding.variables[name]
    return np.unique(list(variable.numbers.values()) if variable.levels else study.profiles[name])


def real_numbers(study: Study, name: str) -> np.ndarray:
    """Return `tested_numbers` without the one that says that the attribute does not apply."""
    return np.unique(study.coding.variables[name].as_numbers(real_values(study, name), name))


def read_attribute(
    study: Study, name: str, table: pd.DataFrame, source: str, extrapolate: bool
) -> np.ndarray:
    """Read an attribute as numbers, if it has them and they may be blended, or else as levels."""
    variable = study.coding.variables[name]
    if not has_numbers(variable) or name in study.nests:
        return variable.read(table, source)
    if extrapolate and name in table and variable.numbers:
        _refuse_codes(variable, table[name], source)
    if not variable.levels or name not in table or is_missing(table[name]).any():
        values = variable.as_numbers(variable.read(table, source), name)
    else:
        values = _between_levels(variable, table[name], source)
    if not np.isfinite(values).all():
        raise ValueError(f"Column {name!r} of {source} is infinite. Correct it.")
    return values if extrapolate else within_tested(study, name, values, source)


def within_tested(study: Study, name: str, values: np.ndarray, source: str) -> np.ndarray:
    """Return an attribute's numbers, unless some are beyond those tested."""
    if name in study.attributes:
        low, high = tested_numbers(study, name)[[0, -1]]
        if (beyond := np.abs(values - np.clip(values, low, high)) > 1e-9 * (high - low)).any():
            raise ValueError(
                f"{name!r} is {values[beyond][0]:g} in {source}, but was only tested from {low:g} "
                f"to {high:g}. Stay within that, or pass extrapolate=True."
            )
    return values


def _numbers_and_codes(variable: Variable, column: pd.Series) -> tuple[np.ndarray, bool]:
    """Return a column's numbers, with NaN for labels, and whether they could all be codes."""
    labels = [label_of(value) for value in column]
    numbers = pd.to_numeric(pd.Series(labels), errors="coerce").to_numpy(float, copy=True)
    coded = np.array([variable.numbers.get(variable.aliases.get(x, x), np.nan) for x in labels])
    return numbers, bool(
        (np.isfinite(numbers) & (coded != numbers)).any() and np.isfinite(coded).all()
    )


def _refuse_codes(variable: Variable, column: pd.Series, source: str) -> None:
    if _numbers_and_codes(variable, column)[1]:
        raise ValueError(
            f"Column {variable.name!r} of {source} could hold codes or the numbers behind the "
            f"levels, {variable.numbers}. Use labels, or have a number among them that is no code."
        )


def _between_levels(variable: Variable, column: pd.Series, source: str) -> np.ndarray:
    """Read labels, codes or any numbers, for a factor whose levels stand for numbers."""
    (numbers, are_codes), tested = _numbers_and_codes(variable, column), variable.numbers.values()
    if not ((numbers < min(tested)) | (numbers > max(tested))).any():
        _refuse_codes(variable, column, source)
    if (is_named := np.isnan(numbers) | are_codes).any():
        named = variable.read(pd.DataFrame({variable.name: column[is_named]}), source)
        numbers[is_named] = variable.as_numbers(named, variable.name)
    return numbers


def read_choices(study: Study, name: Any, given: Any, source: str, extrapolate: bool) -> np.ndarray:
    """Read one or several values of an attribute from the argument ``source``."""
    if name not in study.attributes:
        raise ValueError(f"{source} names {name!r}. The attributes are {study.attributes}.")
    column = pd.Series(list(given) if pd.api.types.is_list_like(given) else [given], dtype=object)
    if not len(column):
        raise ValueError(f"{source} gives {name!r} no value.")
    return read_attribute(study, name, pd.DataFrame({name: column}), source, extrapolate)


def named_prices(study: Study, price: str | None) -> list[str]:
    """List the attribute that ``price`` names or, by default, any called price."""
    if price is None:
        return [name for name in study.attributes if is_named_price(name)]
    if price not in study.attributes:
        raise ValueError(f"price= must name one of {study.attributes}; got {price!r}.")
    return [price]


def price_attribute(study: Study, price: str | None) -> str:
    """Return the one price attribute, which must have numbers."""
    named = named_prices(study, price)
    if len(named) != 1:
        raise ValueError(f"price= must name one of {study.attributes}; got {price!r}.")
    if not has_numbers(variable := study.coding.variables[named[0]]):
        raise ValueError(
            f"The price attribute {named[0]!r} has no numeric values, only the levels "
            f"{variable.levels}. Fit again with values={{{named[0]!r}: [one number a level]}}."
        )
    return named[0]
