"""Writing the simulator's page."""

import html
import json
from importlib.resources import files
from os import PathLike
from pathlib import Path
from string import Template
from typing import Literal

import numpy as np
import xarray as xr

from pymc_conjoint.design.groups import By
from pymc_conjoint.design.study import Study
from pymc_conjoint.estimands.audience import Weights
from pymc_conjoint.estimands.custom import Utility
from pymc_conjoint.estimands.levels import require_grouped
from pymc_conjoint.estimands.market.feasible import ProductSpace
from pymc_conjoint.estimands.market.options import open_market
from pymc_conjoint.estimands.market.products import Products
from pymc_conjoint.io.atomic import replacing
from pymc_conjoint.report.simulator.limits import limits_of
from pymc_conjoint.report.simulator.payload import attributes_of, people_of
from pymc_conjoint.report.summary import interval_options

MAX_BYTES = 5_000_000
_SCRIPTS = ("model.js", "limits.js", "page.js")


def simulator(
    idata: xr.DataTree,
    path: str | PathLike[str],
    products: Products | None = None,
    *,
    by: By = None,
    respondents: Literal["population"] = "population",
    weights: Weights = None,
    title: str = "Market simulator",
    ci_prob: float | None = None,
    utility: Utility = None,
) -> Path:
    """Write a market simulator as one HTML file, which works offline and needs no Python.

    It is about the population, and lets nobody single out a respondent. It holds no ids, no
    answers, and nobody's own part-worths or covariates; every filter has at least ten people.

    Parameters
    ----------
    idata : DataTree
        A fit of choices without nests.
    path : path
        The file to write.
    products : optional
        The market that the page opens with, as in `shares`. By default, three that were shown.
    by : str, list or dict, optional
        Columns to filter by, each on its own. By default, the covariates with a few values. A
        model's own segments are always offered. Groups of under ten people never are.
    respondents : {"population"}
        The sample is refused, since it needs each respondent's own part-worths.
    weights
        As in `shares`, if the model's covariates explain them.
    title : str
        The page's heading.
    ci_prob : float, optional
        The probability of the equal-tailed intervals. By default, from ``arviz.rcParams``.
    utility : callable, optional
        For a model with terms of your own, a hook that leaves them out. The page cannot run one.

    Returns
    -------
    Path
        The file that was written.
    """
    study = Study.from_fit(idata)[0]
    if study.nests:
        raise ValueError("The page takes a fit without nests. Use pc.shares.")
    if not isinstance(respondents, str) or respondents != "population":
        raise ValueError(
            "The page is about the population: respondents' own part-worths would let its readers "
            "single them out. Leave respondents= out, or use pc.shares."
        )
    require_grouped(study, study.attributes)
    if products is None:
        products = ProductSpace.of(study).examples(3).rename(lambda row: f"Product {row + 1}")
    market = open_market(idata, products, weights=weights, utility=utility)
    if (custom := market.fitted.custom) and (
        custom.names or (custom.terms({}, 0, np.arange(1))[1] != 1).any()
    ):
        raise ValueError(
            "The page cannot run utility=, so the hook must return the utility as it is."
        )
    start = np.column_stack(list(market.profiles.values()))
    data = {
        "attributes": attributes_of(market),
        "limits": limits_of(market),
        "none": study.coding.none_row.tolist() if market.none else None,
        "products": [
            {"name": str(n), "values": v} for n, v in zip(market.names, start.tolist(), strict=True)
        ],
        "prob": interval_options(ci_prob, "eti")[0],
        **people_of(market.fitted, by),
    }
    assets = files(__package__)
    page = Template((assets / "page.html").read_text("utf-8")).substitute(
        title=html.escape(title),
        # Without its "<", no label can close the script or open a comment.
        data=json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c"),
        script="".join((assets / name).read_text("utf-8") for name in _SCRIPTS),
    )
    if len(page) > MAX_BYTES:
        raise ValueError(
            "The page would exceed 5 MB. Fit fewer slopes or segments, or use fewer by=."
        )
    with replacing(path) as temporary:
        temporary.write_text(page, encoding="utf-8")
    return Path(path)
