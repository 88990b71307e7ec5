"""A fit, opened for estimands."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from pymc_conjoint.design.constraints import SlopeMap
from pymc_conjoint.design.study import Sources, Study
from pymc_conjoint.design.undeclared import check_none_declared
from pymc_conjoint.estimands.custom import Custom, Utility, unchanged
from pymc_conjoint.estimands.threads import for_each
from pymc_conjoint.inference.estimate import IS_ESTIMATE, marked_like, with_estimate_first
from pymc_conjoint.inference.labels import renumbered
from pymc_conjoint.io.columns import label_of

#: A chain, and some consecutive draws of it.
type Run = tuple[int, np.ndarray]


@dataclass(frozen=True)
class Fitted:
    """A fit's study and draws. Respondents' own slopes are only ever read in slices.

    Attributes
    ----------
    study : Study
    slopes : DataArray, (chain, draw, [respondent,] coef)
    population : dict of ndarray, (chain, draw, ...)
        The ``mean``, ``gamma``, ``sd``, ``corr``, ``weight`` and so on that the model has.
    personal : dict of DataArray, (chain, draw, respondent)
        Each respondent's segment (``member``), and whether they guess (``is_random``).
    slope_map : SlopeMap or None
    custom : Custom or None
    random : ndarray
        The positions of the random coefficients.
    ancillary : ndarray, (chain, draw, entry)
        The family's own parameter.
    stretch : ndarray, (chain, draw, column)
        What each of the coding's columns multiplies its coefficient by.
    scores : ndarray
        What each point of an ordinal scale, or a no and a yes, counts for in a mean response.
    """

    study: Study
    slopes: xr.DataArray
    population: dict[str, np.ndarray]
    personal: dict[str, xr.DataArray]
    slope_map: SlopeMap | None
    custom: Custom | None
    random: np.ndarray
    ancillary: np.ndarray
    stretch: np.ndarray
    scores: np.ndarray

    @classmethod
    def open(cls, idata: xr.DataTree, utility: Utility = None) -> Self:
        """Read a fit, and refuse one on which predictions would be wrong."""
        study, sources = Study.from_fit(idata)
        if sources.unknown:
            raise ValueError(
                f"This fit's model has {sources.unknown}, so a result from the design alone would "
                "be wrong. Compute it from idata.posterior with your own utility."
            )
        if sources.custom and utility is None:
            raise ValueError(
                f"This fit's model has {sources.custom}, so a result from the design alone would "
                "be wrong. Pass utility=, a function of (utility, options, posterior) that adds it."
            )
        check_none_declared(study)
        stored = _posterior(idata, sources)
        variables = (
            renumbered(stored, sources.population) if "member" in sources.population else stored
        )
        coefs = [column.label for column in study.coding.coefs]
        covariates = [column.label for column in study.coding.covariates]
        slopes = variables[sources.slopes]
        population = {key: variables[name] for key, name in sources.population.items()}
        random = sources.random
        personal = {
            key: _in_order(population.pop(key), [study.respondents])
            for key in {"member", "is_random"} & population.keys()
        }
        axes = {"mean": [coefs], "gamma": [covariates, coefs], "sd": [random], "corr": [random] * 2}
        axes |= {"common_mean": [coefs], **{f"segment_{key}": axes[key] for key in ("sd", "corr")}}
        axes["segment_mean"] = [random]
        lead = slopes.shape[:2]
        own = variables[sources.ancillary].values if sources.ancillary else np.zeros(lead)
        steps = [
            variables[name].shape[-1] * variables[name].values - 1 for name in sources.simplexes
        ]
        return cls(
            study,
            _in_order(slopes, [study.respondents, coefs][4 - slopes.ndim :]),
            {key: _in_order(draws, axes.get(key, [])).values for key, draws in population.items()},
            personal,
            sources.slope_map,
            None if utility is None else Custom.of(utility, study, stored),
            np.array([coefs.index(label) for label in random], dtype=int),
            own.reshape(*lead, -1),
            np.concatenate([np.ones((*lead, len(coefs))), *steps], axis=-1),
            np.array(study.scores or [0.0, 1.0], dtype=float),
        )

    @classmethod
    def for_slopes(cls, idata: xr.DataTree) -> Self:
        """Read a fit for its slopes alone, which no other utility term changes."""
        return cls.open(idata, unchanged)

    def thinned(self, draws: int) -> Self:
        """Keep evenly spaced draws, about so many over all chains."""
        chains, count = self.slopes.shape[:2]
        kept = np.unique(np.linspace(0, count - 1, min(count, -(-draws // chains))).astype(int))
        if len(kept) == count:
            return self
        custom = self.custom
        if custom is not None:
            constants = None if custom.constants is None else custom.constants[:, kept]
            custom = replace(
                custom, posterior=custom.posterior.isel(draw=kept), constants=constants
            )
        return replace(
            self,
            slopes=self.slopes[:, kept],
            population={key: values[:, kept] for key, values in self.population.items()},
            personal={key: values[:, kept] for key, values in self.personal.items()},
            custom=custom,
            ancillary=self.ancillary[:, kept],
            stretch=self.stretch[:, kept],
        )

    def runs(self, length: int) -> list[Run]:
        """Split each chain's draws into runs of at most ``length``, and at least one."""
        (chains, draws), step = self.slopes.shape[:2], max(1, length)
        starts = range(0, draws, step)
        return [(c, np.arange(s, min(s + step, draws))) for c in range(chains) for s in starts]

    def collect(self, work: Callable[[int, np.ndarray], np.ndarray], runs: list[Run]) -> np.ndarray:
        """Join ``work(chain, draws)`` of all the runs along the axes (chain, draw)."""
        found = np.concatenate(for_each(work, runs))
        return found.reshape(*self.slopes.shape[:2], *found.shape[1:])

    @property
    def coefs(self) -> list[str]:
        """The labels of the coefficients."""
        return [column.label for column in self.study.coding.coefs]

    @property
    def draws(self) -> int:
        """The number of draws over all chains."""
        return self.slopes.shape[0] * self.slopes.shape[1]

    @property
    def is_pooled(self) -> bool:
        """Whether everyone has the same slopes."""
        return self.slopes.ndim == 3

    @property
    def fixed_terms(self) -> list[str]:
        """The terms whose slopes do not vary between people, in a model where others do."""
        if not self.random.size:
            return []
        columns = enumerate(self.study.coding.coefs)
        return list(dict.fromkeys(c.term for index, c in columns if index not in self.random))

    @property
    def segments(self) -> int:
        """The number of segments."""
        return self.population["weight"].shape[-1] if "weight" in self.population else 1

    @property
    def normal(self) -> np.ndarray:
        """The positions of the coefficients that vary within a segment."""
        is_classes = self.segments > 1 and "segment_sd" not in self.population
        return self.random[:0] if is_classes else self.random

    def require_plain_attributes(self) -> None:
        """Refuse a hook that changes what a level is worth, for an estimand of slopes alone."""
        if self.custom and (names := sorted(self.custom.attributes(self.study))):
            raise ValueError(
                f"utility= reads {names}, so the slopes alone do not say what their levels are "
                "worth. Use pc.amce, pc.shares or pc.average."
            )

    @property
    def predicts_probabilities(self) -> bool:
        """Whether a mean response is a probability."""
        is_number = self.study.link in ("identity", "log")
        return not is_number and bool(np.isin(self.scores, (0, 1)).all())

    def for_categories(
        self, category: Any, estimand: Callable[[Self], xr.DataArray]
    ) -> xr.DataArray:
        """Compute an estimand of the mean response, or of the chance of some points of a scale."""
        if category is None:
            return estimand(self)
        scale = self.study.scale
        if not scale:
            raise ValueError("category= needs a fit with family='ordinal'.")
        if category is True:
            parts = [estimand(replace(self, scores=one)) for one in np.eye(len(scale))]
            result = xr.concat(parts, xr.DataArray(scale, dims="category")).transpose(
                *parts[0].dims[:-1], "category", ...
            )
            result.encoding = parts[0].encoding
            return result
        labels = [
            label_of(c) for c in (category if isinstance(category, list | tuple) else [category])
        ]
        if not labels or not set(labels) <= set(scale):
            raise ValueError(
                f"category= takes True, or points of the scale {scale}; got {category}."
            )
        return estimand(replace(self, scores=1.0 * np.isin(scale, labels)))

    def per_coef(self, rows: np.ndarray) -> np.ndarray:
        """Fold the monotonic steps of coded rows into their coefficients, at the mean simplex."""
        to_coefs = np.eye(len(self.coefs))[self.study.coding.sources]
        return (rows * self.stretch.mean(axis=(0, 1))) @ to_coefs

    def positions_of(self, ids: list[Any]) -> np.ndarray:
        """Return which fitted respondent has each id, or -1 for an id that the fit lacks."""
        return pd.Index(map(label_of, self.study.respondents)).get_indexer([*map(label_of, ids)])

    def named_respondents(self) -> dict[str, list[Any]]:
        """Return the coords of a result for each respondent, or refuse a fit that has none."""
        if not self.study.keys.respondent:
            raise ValueError(
                "This fit names no respondents. Fit random slopes, or pass respondent=."
            )
        return {"respondent": self.study.respondents}

    def require_population(self) -> None:
        """Refuse a fit that cannot say what a new person's slopes would be."""
        if "mean" not in self.population:
            raise ValueError(
                "These slopes do not come from pc.hierarchy with this design, so the population "
                "is unknown. Use the fitted respondents, with respondents='sample'."
            )

    def population_in(self, chain: int, draws: np.ndarray) -> dict[str, np.ndarray]:
        """Return the population parameters in some draws of a chain."""
        return {key: values[chain, draws] for key, values in self.population.items()}

    def label(
        self, name: str, values: np.ndarray, coords: dict[str, Any], percent: bool | None = None
    ) -> xr.DataArray:
        """Wrap an estimand's draws; ``coords`` has one entry for each axis after the first two.

        ``percent`` says whether they are probabilities. By default, if the mean response is one.
        """
        samples = {dim: self.slopes[dim].values for dim in ("chain", "draw")}
        shape = [len(labels) for labels in (samples | coords).values()]
        result = xr.DataArray(values.reshape(shape), samples | coords, [*samples, *coords], name)
        result = marked_like(result, self.slopes)
        # Unlike the name, this survives selection but not arithmetic, which may change the units.
        percent = self.predicts_probabilities if percent is None else percent
        result.encoding = {"estimand": name, "percent": percent}
        return result


def _in_order(draws: xr.DataArray, axes: list[list[Any]]) -> xr.DataArray:
    """Put the last axes of a variable in the design's order, by their labels if they have any."""
    for dim, wanted in zip(draws.dims[draws.ndim - len(axes) :], axes, strict=True):
        found = draws[dim].values.tolist()
        if found == wanted:
            continue
        if set(wanted) <= set(found) and found != list(range(len(wanted))):
            draws = draws.sel({dim: wanted})
        elif len(found) != len(wanted):
            raise ValueError(
                f"{draws.name} has lost entries of {dim!r} since the fit. Select only chains and "
                "draws; use by= for subgroups."
            )
    return draws


def _posterior(idata: xr.DataTree, sources: Sources) -> xr.Dataset:
    if "posterior" not in idata.children:
        raise ValueError("This tree has no posterior group. Sample the model first.")
    posterior = idata["posterior"].to_dataset()
    names = [sources.slopes, *sources.population.values(), *sources.simplexes]
    names += [sources.ancillary] if sources.ancillary else []
    if lacking := [name for name in names if name not in posterior]:
        raise ValueError(f"The posterior lacks {lacking}. Sample without leaving them out.")
    if not {"chain", "draw"} <= set(posterior.dims):
        raise ValueError(
            "The posterior needs its chain and draw dims. Select with lists or slices."
        )
    posterior = posterior.transpose("chain", "draw", ...)
    if "mle" in idata.children and IS_ESTIMATE not in posterior.coords:
        # Fits saved in formats 1 and 2 have no draw for the estimate.
        posterior = with_estimate_first(posterior, idata["mle"].to_dataset())
    if "member" not in sources.population:
        return posterior
    member, weight = (posterior[sources.population[key]] for key in ("member", "weight"))
    if member.max() >= weight.shape[-1]:
        raise ValueError("The posterior has lost segments. Select only chains and draws.")
    return posterior
