"""Marginal means and average marginal component effects."""

import warnings
from collections.abc import Sequence

import numpy as np
import xarray as xr
from scipy import sparse

from pymc_conjoint.design.study import Study
from pymc_conjoint.design.support import (
    Steps,
    check_dummies_grouped,
    combination_codes,
    prohibited_cells,
    steps_of,
)
from pymc_conjoint.estimands.audience import Audience, By, Respondents, choose_audience
from pymc_conjoint.estimands.fitted import Fitted
from pymc_conjoint.estimands.prediction import Questions, make_menu, predict_totals


def marginal_means(
    idata: xr.DataTree,
    attributes: str | Sequence[str] | None = None,
    *,
    by: By = None,
    respondents: Respondents = "population",
) -> xr.DataArray:
    """Compute the mean probability of being chosen, over the profiles shown with each level.

    Parameters
    ----------
    idata : DataTree
        A fit.
    attributes : str or list of str, optional
        By default, all. A number is reported at each value tested or, past 12, in five bins.
    by, respondents
        As in `shares`.

    Returns
    -------
    DataArray, (chain, draw, [groups,] level)
        ``level`` has labels such as ``eng[hyb]``, and the coordinates ``attribute`` and ``value``.
    """
    fitted = Fitted.open(idata)
    steps = _all_steps(fitted.study)
    chosen = {name: steps[name] for name in _chosen(fitted.study, attributes)}
    questions = [Questions(s.shown, *[np.arange(len(s.labels))] * 2) for s in chosen.values()]
    audience = choose_audience(fitted, respondents, by)
    # A level is on few of the profiles, so it needs more simulated people than an AMCE does.
    totals = _totals(fitted, audience, questions, min_repeats=4)
    labels = {name: s.ranges or s.labels for name, s in chosen.items()}
    return _by_level(fitted, "marginal_mean", totals, audience, labels)


def amce(
    idata: xr.DataTree,
    attributes: str | Sequence[str] | None = None,
    *,
    by: By = None,
    respondents: Respondents = "population",
) -> xr.DataArray:
    """Compute average marginal component effects.

    An AMCE is the mean change in a profile's probability of being chosen when one attribute
    moves from its reference level, with its other attributes and its rivals held fixed. The mean
    is over the profiles shown that the design allows with both levels.

    Parameters
    ----------
    idata : DataTree
        A fit.
    attributes : str or list of str, optional
        By default, all. A number is reported at each value tested or, past 12, at the medians of
        five bins; the lowest is the reference.
    by, respondents
        As in `shares`.

    Returns
    -------
    DataArray, (chain, draw, [groups,] level)
        Laid out like `marginal_means`. Reference levels are zero.
    """
    fitted = Fitted.open(idata)
    study, steps = fitted.study, _all_steps(fitted.study)
    names = _chosen(study, attributes)
    check_dummies_grouped(study, names)
    prohibited = prohibited_cells(study, steps)
    questions, supports = zip(*(_swaps(study, n, steps, prohibited) for n in names), strict=True)
    audience = choose_audience(fitted, respondents, by)
    totals = _totals(fitted, audience, list(questions), min_repeats=1)
    parts = np.split(totals, np.cumsum([family.slots for family in questions])[:-1], axis=-1)
    effects = [_contrast(part, allowed) for part, allowed in zip(parts, supports, strict=True)]
    labels = {name: steps[name].labels for name in names}
    return _by_level(fitted, "amce", np.concatenate(effects, axis=-1), audience, labels)


def _all_steps(study: Study) -> dict[str, Steps]:
    return {n: steps_of(study.coding.variables[n], study.profiles[n]) for n in study.attributes}


def _chosen(study: Study, attributes: str | Sequence[str] | None) -> list[str]:
    given = study.attributes if attributes is None else attributes
    names = [given] if isinstance(given, str) else list(dict.fromkeys(given))
    if not names or not set(names) <= set(study.attributes):
        raise ValueError(f"attributes= must name some of {study.attributes}; got {names}.")
    return names


def _totals(
    fitted: Fitted, audience: Audience, questions: list[Questions], min_repeats: int
) -> np.ndarray:
    study = fitted.study
    x = study.coding.profile_matrix(study.profiles, int(study.task_size.sum()))
    menu = make_menu(x, study.task_size, study.has_none, study.coding.none_row, questions)
    return predict_totals(fitted, audience, menu, min_repeats)


def _swaps(
    study: Study, name: str, steps: dict[str, Steps], prohibited: dict[tuple[str, str], np.ndarray]
) -> tuple[Questions, np.ndarray]:
    """Ask for each profile's probability at each level of an attribute that it may take.

    Also returns the distinct sets of allowed levels (set, level); each true entry has a slot.
    """
    coding, own = study.coding, steps[name]
    allowed = np.ones((len(own.shown), len(own.labels)), dtype=bool)
    for (other, constrained), cells in prohibited.items():
        if constrained == name:
            allowed &= ~cells[steps[other].shown]
    support, first = combination_codes(list(allowed.T))
    allowed = allowed[first]
    slot_of = np.cumsum(allowed).reshape(allowed.shape) - 1

    columns = [c for c in coding.coefs if name in coding.names(personal=False, columns=[c])]
    involved = [study.profiles[n] for n in coding.names(personal=False, columns=columns)]
    context, example = combination_codes([support, *involved])
    asked_in, level = np.nonzero(allowed[support[example]])
    before = {n: values[example[asked_in]] for n, values in study.profiles.items()}
    changes = coding.profile_matrix(before | {name: own.values[level]}, len(level))
    changes -= coding.profile_matrix(before, len(level))
    slot = slot_of[support[example[asked_in]], level]
    return Questions(context, asked_in, slot, sparse.csr_array(changes)), allowed


def _contrast(totals: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """Subtract the reference level's answers, over the profiles that may take both levels."""
    spread = np.zeros((*totals.shape[:-1], *allowed.shape))
    spread[..., allowed] = totals
    spread[0] -= spread[0][..., :1].copy()
    return (spread * (allowed & allowed[:, :1])).sum(axis=-2)


def _by_level(
    fitted: Fitted, name: str, totals: np.ndarray, audience: Audience, labels: dict[str, list[str]]
) -> xr.DataArray:
    attribute = [name for name, values in labels.items() for _ in values]
    value = [value for values in labels.values() for value in values]
    level = [f"{a}[{v}]" for a, v in zip(attribute, value, strict=True)]
    answers, weights = totals
    if (unseen := (weights == 0).any(axis=(0, 1, 2))).any():
        warnings.warn(
            f"No profile shown to these people supports {np.array(level)[unseen].tolist()}, so "
            "the result is NaN there.",
            stacklevel=3,
        )
    means = np.divide(answers, weights, out=np.full(answers.shape, np.nan), where=weights > 0)
    result = fitted.label(name, means, audience.coords | {"level": level})
    return result.assign_coords(attribute=("level", attribute), value=("level", value))
