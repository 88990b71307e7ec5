"""The best product, price or line of products."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, Literal

import numpy as np
import pandas as pd
import xarray as xr

from pymc_conjoint.design.counts import check_count
from pymc_conjoint.design.study import Study
from pymc_conjoint.estimands.levels import require_grouped
from pymc_conjoint.estimands.market.costs import Costs, read_costs
from pymc_conjoint.estimands.market.feasible import ProductSpace
from pymc_conjoint.estimands.market.lines import Levels, Lines
from pymc_conjoint.estimands.market.market import Market
from pymc_conjoint.estimands.market.options import Known, open_market, with_price
from pymc_conjoint.estimands.market.products import Products, price_attribute, read_products
from pymc_conjoint.estimands.market.search import Problem, find_best, with_candidates


def optimize(
    idata: xr.DataTree,
    rivals: Products | None = None,
    *,
    objective: Literal["share", "revenue", "profit"] = "share",
    size: int | None = None,
    fixed: Levels | Sequence[Levels] | Mapping[str, Levels] | None = None,
    prohibited: Sequence[Levels] = (),
    costs: Costs | None = None,
    price: str | None = None,
    market_size: float = 1.0,
    top: int | None = 20,
    exhaustive: int = 50_000,
    **options: Any,
) -> xr.DataArray:
    """Find the product, or line of products, with the highest expected share, revenue or profit.

    Parameters
    ----------
    idata : DataTree
        A fit.
    rivals : optional
        The other products, as in `shares`. They may be left out if there is a none option.
    objective : {"share", "revenue", "profit"}
        Summed over the line.
    size : int, optional
        How many different products the line has. By default one, or one for each of ``fixed``.
    fixed : dict, list of dict, or dict of dict, optional
        For an attribute, its level, or a list of the levels or numbers to try. The rest take every
        level tested. A list or a dict of these gives each product of a line its own; a dict also
        names them, for ``calibrate`` and ``availability``.
    prohibited : list of dict
        Combinations to leave out, as in `Design`. Products that the study could not have
        shown always are: prohibited ones, those with an attribute that does not apply, and those at
        a price beyond the ones shown for them.
    costs : float, dict or DataFrame, optional
        For profit: ``{"base": 40, "battery": {"100 km": 25}, "weight": 1.5}`` has a cost of each
        unit, one of a level, and one that grows with a number. Other levels cost nothing more. A
        table has the columns ``attribute``, ``level`` and ``cost``.
    price : str, optional
        The price attribute, if it is not called price.
    market_size : float
        The number of buyers, which multiplies revenue and profit.
    top : int or None
        How many candidates to return. None returns all that were tried, which is slower.
    exhaustive : int
        The most candidates to try one by one. Beyond that, a search climbs from random starts until
        three agree, and warns if they never do.
    **options
        As in `shares`, but not ``by``.

    Returns
    -------
    DataArray, (chain, draw, candidate)
        The best first. Its coordinates have each one's levels, its probability of being the best
        (``p_best``), and how much less than the best it is expected to make (``regret``). Its attrs
        say how the ``search`` went.
    """
    if objective not in ("share", "revenue", "profit"):
        raise ValueError(f"objective= must be 'share', 'revenue' or 'profit', not {objective!r}.")
    if (objective == "profit") != (costs is not None):
        raise ValueError("objective='profit', and no other, needs costs=.")
    if options.get("by") is not None or not 0 < market_size < np.inf:
        raise ValueError("optimize takes a positive market_size=, and no by=: use personas.")
    if objective == "share" and market_size != 1:
        raise ValueError("market_size= multiplies revenue or profit, and not a share.")
    options = options | {"price": price} if objective == "share" else with_price(options, price)
    study, line = Study.from_fit(idata)[0], _read_line(fixed, size)
    market = _open_with(idata, study, rivals, line, options)
    if market.audience.groups > 1:
        raise ValueError("optimize needs one persona at a time.")
    space = Lines(market, list(line.values()), prohibited)
    name = "" if objective == "share" else price_attribute(study, price)
    cost, thinned = read_costs(study, 0.0 if costs is None else costs), cache(market.thinned)

    def score(candidates: np.ndarray, draws: int) -> np.ndarray:
        values = space.values(candidates)
        if len(line) == 1:
            own = thinned(draws).variants(0, {n: v[:, 0] for n, v in values.items()})[..., None]
        else:
            whole = market.spliced(slice(len(line)), values)
            own = thinned(draws).shares(whole)[..., : len(line)]
        margin = market_size * (values[name] - cost(values)) if name else 1.0
        return (own[:, :, 0] * margin).sum(axis=-1)

    problem = Problem(space, score, market.fitted)
    best, values, coords, attrs = find_best(problem, top, exhaustive)
    table, labels = space.describe(best, list(line))
    result = market.fitted.label(objective, values, {"candidate": labels}, objective == "share")
    result.encoding["estimand"] = f"optimal_{objective}"
    return with_candidates(result, table, coords, attrs)


def _read_line(fixed: Any, size: int | None) -> dict[str, Levels]:
    """Return what is fixed for each product of the line, by its name."""
    if size is not None:
        check_count("size", size)
    if isinstance(fixed, Mapping) and fixed and all(isinstance(v, Mapping) for v in fixed.values()):
        line = {str(name): own for name, own in fixed.items()}
    else:
        each = [fixed or {}] * (size or 1) if isinstance(fixed, Mapping | None) else list(fixed)
        line = {f"new {number}": own for number, own in enumerate(each, 1)}
    if (
        not line
        or size not in (None, len(line))
        or not all(isinstance(v, Mapping) for v in line.values())
    ):
        raise ValueError("fixed= is a dict by attribute, or one for each of size= products.")
    return line


def _open_with(
    idata: xr.DataTree,
    study: Study,
    rivals: Products | None,
    line: dict[str, Levels],
    options: dict[str, Any],
) -> Market:
    """Open the market of the rivals, after stand-ins for the line's products."""
    require_grouped(study, study.attributes)
    read = {*study.profiles, *study.columns}
    if unknown := [name for own in line.values() for name in own if name not in read]:
        raise ValueError(f"fixed= names {unknown}. The attributes are {study.attributes}.")
    others = ProductSpace.of(study).examples(1) if rivals is None else _rivals(study, rivals, line)
    stand_ins = [_stand_in(study, others.iloc[0].to_dict(), own) for own in line.values()]
    table = pd.DataFrame(stand_ins, index=list(line))
    if rivals is not None:
        table = pd.concat([table, others])
    if not isinstance(options.get("calibrate"), tuple | None):
        options = options | {"calibrate": _today(study, table, line, options)}
    market = open_market(idata, table, **options)
    if rivals is None and not market.none:
        raise ValueError("The market is empty: give rivals, or fit a study with a none option.")
    return market


def _rivals(study: Study, rivals: Products, line: dict[str, Levels]) -> pd.DataFrame:
    """Return the rivals as a table that has their names as its index, and a column an attribute."""
    table, names = read_products(study, rivals)
    table = table.drop(columns=list({"product"} - set(study.coding.variables)), errors="ignore")
    for name, variable in study.coding.variables.items():
        if variable.dummies and name in study.attributes and name not in table:
            table[name] = np.array(variable.levels)[variable.read(table, "the products")]
    if both := sorted(line.keys() & set(map(str, names))):
        raise ValueError(f"{both} are in fixed= and among the rivals. Remove them from those.")
    return table.set_axis(list(map(str, names)))


def _is_settled(study: Study, fixed: Levels) -> bool:
    """Tell whether ``fixed`` gives every attribute of a product one value."""
    return all(name in fixed and np.size(fixed[name]) == 1 for name in study.attributes)


def _stand_in(study: Study, example: Levels, fixed: Levels) -> dict[str, Any]:
    """Return a product of the line if it is settled, and otherwise a copy of ``example``."""
    # Whatever is not an attribute may be fixed for a hook.
    row = {**example, **{n: value for n, value in fixed.items() if n not in study.attributes}}
    if _is_settled(study, fixed):
        row |= {name: np.ravel(fixed[name]).tolist()[0] for name in study.attributes}
    return row


def _today(
    study: Study, table: pd.DataFrame, line: dict[str, Levels], options: Mapping[str, Any]
) -> tuple[pd.DataFrame, Known, dict[Any, float]]:
    """Return the market whose shares ``calibrate=`` gives: the rivals, and any product it names."""
    known = options["calibrate"]
    named = set(map(str, known.keys())) if isinstance(known, Mapping | pd.Series) else set()
    if open_ended := [n for n, own in line.items() if n in named and not _is_settled(study, own)]:
        raise ValueError(
            f"calibrate= has a share for {open_ended}, whose present levels fixed= does not give. "
            "Pass calibrate=(today's products, their shares)."
        )
    new = line.keys() - named
    if len(new) == len(table):
        raise ValueError("With no rivals, pass calibrate=(today's products, their shares).")
    availability = {} if options.get("availability") is None else dict(options["availability"])
    stocked = {name: chance for name, chance in availability.items() if name not in new}
    return table.drop(index=list(new)), known, stocked
