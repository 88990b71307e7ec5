"""What the page needs of a fit: how products are coded, and draws of the people who choose."""

import base64
from typing import Any

import numpy as np

from pymc_conjoint.design.groups import By
from pymc_conjoint.design.steps import MAX_TESTED_VALUES
from pymc_conjoint.estimands.audience import Audience, choose_audience
from pymc_conjoint.estimands.fitted import Fitted
from pymc_conjoint.estimands.market.market import Market
from pymc_conjoint.estimands.market.products import has_numbers, tested_numbers
from pymc_conjoint.estimands.population import normal_points, parts_of, varying
from pymc_conjoint.estimands.worths import spanning_steps
from pymc_conjoint.inference.estimate import estimate_flags
from pymc_conjoint.report.simulator.disclosure import offered_segments, safe_filters, stand_ins

#: The arrays may take this many bytes, before base64 adds a third.
_BYTES = 3_200_000
_MOST_DRAWS, _FEWEST_DRAWS, _POINTS, _GRID = 400, 40, 1024, 201


def attributes_of(market: Market) -> list[dict[str, Any]]:
    """Describe each attribute: its levels, and what each level multiplies each column by."""
    study, coding, found = market.study, market.study.coding, []
    parts = [part for column in coding.coefs for part in column.parts if not part.personal]
    if mixed := [
        p.label for p in parts if len({coding.variable_of(n).name for n in p.columns}) > 1
    ]:
        raise ValueError(f"The page cannot compute {mixed}, which mix attributes. Use a column.")
    for name in study.profiles:
        variable, steps = coding.variables[name], spanning_steps(study, name)
        entry: dict[str, Any] = {"name": name, "labels": steps.labels}
        grid = steps.values
        if has_numbers(variable):
            tested = tested_numbers(study, name)
            curved = any(part.expression and name in part.columns for part in parts)
            grid = (
                tested if len(tested) <= MAX_TESTED_VALUES or variable.levels else tested[[0, -1]]
            )
            grid = np.union1d(grid, np.linspace(tested[0], tested[-1], _GRID * curved))
            entry |= {
                "grid": grid.tolist(),
                "numbers": variable.as_numbers(steps.values, name).tolist(),
            }
            entry["is_flag"] = len(tested) == 2 and tested.tolist() == [0, 1]
        table = np.ones((len(grid), len(coding.columns)))
        for values, column in zip(table.T, coding.columns, strict=True):
            for part in column.parts:
                if (
                    part.columns
                    and not part.personal
                    and coding.variable_of(part.columns[0]) is variable
                ):
                    values *= coding.evaluate(part, {name: grid})
        found.append(entry | {"table": (table * (1 - coding.none_row)).tolist()})
    return found


def people_of(fitted: Fitted, by: By) -> dict[str, Any]:
    """Describe the kinds of people, the filters that they are in, and their slopes."""
    everyone = choose_audience(fitted, "population", None, by_segment=fitted.segments > 1)
    if everyone.slopes == "own":
        raise ValueError(
            "The model does not have these weights, so the page would need respondents' own "
            "part-worths, and could single them out. Fit again with them as weights=."
        )
    subgroups = safe_filters(fitted, by)
    audience = stand_ins(fitted, everyone, subgroups)
    segments = audience.split
    kinds = len(audience.group)
    # A cell is one kind in one segment.
    group = np.tile(audience.group, segments)
    segment = np.repeat(np.arange(segments), kinds)
    flags = [(each.label, group == index) for index, each in enumerate(subgroups)]
    for index in offered_segments(fitted):
        flags.append((f"Segment {index}", (group == 0) & (segment == index)))
    filters: list[dict[str, Any]] = [
        {"label": label, "cells": np.flatnonzero(cells).tolist()} for label, cells in flags
    ]

    random, coefs = varying(fitted, audience), fitted.slopes.shape[-1]
    per_draw = 2 * segments * (kinds * (coefs + 1) + len(random) ** 2)
    # Only simulating new people in each draw takes the page long.
    most = _MOST_DRAWS if len(random) else 10 * _MOST_DRAWS
    thinned = fitted.thinned(int(np.clip(_BYTES // per_draw, _FEWEST_DRAWS, most)))
    arrays, every = _draws(fitted, thinned, audience)
    for each in filters:
        each["scale"] = _matching(arrays["weights"][:, each["cells"]], every[:, each["cells"]])
    arrays["points"] = normal_points(len(random))[:_POINTS]
    arrays["multiplier"] = audience.multiplier
    return {name: _packed(values) for name, values in arrays.items()} | {
        "filters": filters,
        "estimate": np.flatnonzero(estimate_flags(thinned.slopes)).tolist(),
        "random": random.tolist(),
        "sources": fitted.study.coding.sources.tolist(),
        "map": fitted.slope_map and vars(fitted.slope_map),
    }


def _draws(
    fitted: Fitted, thinned: Fitted, audience: Audience
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Return cells' weights and centres, and transposed factors, in the draws of ``thinned``.

    Also returns the weights in all the draws.
    """

    def read(fitted: Fitted) -> Any:
        chains, draws = fitted.slopes.shape[:2]
        for chain in range(chains):
            for run in np.array_split(np.arange(draws), -(-draws // 20)):
                parts = list(parts_of(fitted, audience, chain, run))
                weights = np.hstack([part.weight for part in parts])
                yield (
                    weights / weights.sum(axis=1, keepdims=True),
                    np.hstack([part.centres for part in parts]),
                    np.stack([part.factor.mT for part in parts], axis=1),
                    fitted.stretch[chain, run],
                )

    weights, centres, factors, stretch = map(np.concatenate, zip(*read(thinned), strict=True))
    # Matching the whole posterior's means removes most of the error of keeping few draws.
    every, moment = [], 0
    for weight, centre, *_ in read(fitted):
        every.append(weight)
        moment += np.einsum("dc,dck->ck", weight, centre)
    seen, mass = np.maximum(weights.sum(axis=0), 1e-300), np.vstack(every).sum(axis=0)
    kept = np.einsum("dc,dck->ck", weights, centres) / seen[:, None]
    is_drawn = ~np.tile(estimate_flags(thinned.slopes), thinned.slopes.shape[0])
    centres[is_drawn] += moment / np.maximum(mass, 1e-300)[:, None] - kept
    arrays = {"weights": weights, "centres": centres, "factors": factors, "stretch": stretch}
    return arrays, np.vstack(every)


def _matching(kept: np.ndarray, every: np.ndarray) -> list[float]:
    """Return what gives a filter's cells the same mean shares of its weight as in all the draws."""

    def shares(weights: np.ndarray) -> np.ndarray:
        return (weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-300)).mean(axis=0)

    wanted, scale = shares(every), np.ones(kept.shape[1])
    for _ in range(5):
        scale *= (wanted + 1e-12) / (shares(kept * scale) + 1e-12)
    return scale.round(3).tolist()


def _packed(values: np.ndarray) -> dict[str, Any]:
    """Store an array as 16-bit integers, with a unit for each entry of its last axis."""
    flat = values.reshape(int(np.prod(values.shape[:-1])), values.shape[-1])
    unit = np.maximum(np.abs(flat).max(axis=0, initial=0), 1e-300) / 32767
    data = base64.b64encode(np.round(flat / unit).astype("<i2").tobytes()).decode()
    return {"shape": values.shape, "unit": unit.tolist(), "data": data}
