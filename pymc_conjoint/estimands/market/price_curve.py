"""How the columns of the model move with price, and the prices at which to look for an answer."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pymc_conjoint.design.coding import Coding
from pymc_conjoint.design.study import Study
from pymc_conjoint.estimands.audience import Audience
from pymc_conjoint.estimands.fitted import Fitted
from pymc_conjoint.estimands.level_rows import LevelRows
from pymc_conjoint.estimands.market.products import real_numbers
from pymc_conjoint.estimands.population import People, average_over, column_slopes

type Profiles = Mapping[str, np.ndarray]

#: A search goes this many doublings beyond the prices tested, ever faster.
_DOUBLINGS = np.array([0, 1, 2, 3, 4, 6, 8, 10, 13, 16, 20])
#: A smooth curve is bracketed in at least so many equal steps across the prices tested.
_STEPS = 4
_PROFILES_TO_PROBE = 50
_DRAWS_TO_PROBE = 64
#: An answer is far out if it lies more than this fraction of the tested span beyond it.
_FAR = 0.1
#: Levels bend if one is off their straight line by this fraction of the line's whole fall.
_BEND = 0.05
#: What holds in this share of the draws is plain.
_PLAIN = 0.975


@dataclass(frozen=True)
class PriceCurve:
    """The part of a model that reads price.

    Attributes
    ----------
    name : str
    tested : ndarray
        The prices shown, in order.
    columns : ndarray
        The positions of the model's columns that read price.
    coding : Coding
        Has only those columns.
    is_linear : bool
        Whether each product's utility is a straight line in its price.
    has_levels : bool
        Whether it is instead a straight line from each price tested to the next.
    follows_trend : bool
        Whether, beyond its levels, it continues at the slope of the least-squares line through
        their part-worths. The last step alone is too noisy for that.
    """

    name: str
    tested: np.ndarray
    columns: np.ndarray
    coding: Coding
    is_linear: bool
    has_levels: bool
    follows_trend: bool

    @classmethod
    def of(cls, study: Study, name: str, as_in_shares: bool = False) -> Self:
        """Read a study's price. With ``as_in_shares``, levels are extended as `shares` does it."""
        coding = study.coding
        reads = [name in coding.names(personal=False, columns=[c]) for c in coding.coefs]
        coefs = [column for column, is_read in zip(coding.coefs, reads, strict=True) if is_read]
        parts = [part for column in coefs for part in column.parts if name in part.columns]
        has_levels = bool(coding.variables[name].levels) and not any(p.expression for p in parts)
        curve = cls(
            name=name,
            tested=real_numbers(study, name),
            columns=np.flatnonzero(np.array(reads)[coding.sources]),
            coding=replace(coding, coefs=coefs),
            is_linear=False,
            has_levels=has_levels,
            follows_trend=has_levels and not as_in_shares,
        )
        return replace(curve, is_linear=curve._is_straight(study))

    @property
    def span(self) -> float:
        """The width of the range tested."""
        return float(np.ptp(self.tested))

    def rows(self, profiles: Profiles, prices: np.ndarray) -> np.ndarray:
        """Code profiles at some prices, which broadcast with them, along a new last axis."""
        shape = np.broadcast_shapes(prices.shape, *(own.shape for own in profiles.values()))
        given = {**profiles, self.name: prices.astype(float)}
        names = self.coding.names(personal=False)
        flat = {name: np.broadcast_to(given[name], shape).ravel() for name in names}
        return self.coding.profile_matrix(flat, len(flat[self.name])).reshape(*shape, -1)

    def trend(self, profiles: Profiles) -> np.ndarray:
        """Return the rows that give the slope of a straight line through the prices tested."""
        prices = self.tested if self.has_levels else self.tested[[0, -1]]
        gaps = prices - prices.mean()
        rows = np.stack([self.rows(profiles, price) for price in prices], axis=-1)
        return (rows - rows[..., :1]) @ gaps / (gaps @ gaps)

    def extended_rows(
        self, profiles: Profiles, prices: np.ndarray, trend: np.ndarray
    ) -> np.ndarray:
        """Do as `rows`, at prices that may lie beyond those tested, given the profiles' `trend`."""
        if not self.follows_trend:
            return self.rows(profiles, prices)
        inside = prices.clip(self.tested[0], self.tested[-1])
        return self.rows(profiles, inside) + (prices - inside)[..., None] * trend

    def marginal_rows(self, profiles: Profiles) -> np.ndarray:
        """Return the rows that give each profile's price slope where it stands.

        At a level that is the mean of the slopes on either side, or the inner one at an end.
        """
        if self.is_linear:
            return self.trend(profiles)
        prices = profiles[self.name]
        step = 1e-6 * np.where(prices == 0, self.span, np.abs(prices))
        below = np.where(prices == self.tested[0], prices, prices - step)
        above = np.where(prices == self.tested[-1], prices, prices + step)
        return (self.rows(profiles, above) - self.rows(profiles, below)) / (above - below)[
            ..., None
        ]

    def prices_to_search(self) -> np.ndarray:
        """Return a grid of prices that reaches far beyond those tested."""
        low, high = self.tested[[0, -1]]
        reach = self.span * 2.0 ** np.append(-2, _DOUBLINGS)
        if self.has_levels or self.is_linear:
            within = self.tested if self.has_levels else [low, high]
            return np.unique([*within, *(low - reach), *(high + reach)])
        # Logarithms and powers bend according to the ratio of two prices.
        lowest = self.tested[self.tested > 0].min(initial=self.span)
        doublings = int(np.log2(max(high, lowest) / lowest))
        ratios = [*(lowest / 2.0**_DOUBLINGS), *(lowest * 2.0 ** np.arange(doublings + 1))]
        within = np.linspace(low, high, _STEPS + 1)
        return np.unique([*ratios, *within, *(low - reach), *(high + reach)])

    def is_defined(self, profiles: Profiles, prices: np.ndarray) -> bool:
        """Tell whether the formula can be computed at these prices, unlike the log of zero."""
        try:
            self.rows(profiles, prices)
        except ValueError:
            return False
        return True

    @property
    def is_flexible(self) -> bool:
        """Whether it has levels or several shapes, and so no form beyond the prices tested."""
        shapes = {p.label for c in self.coding.coefs for p in c.parts if self.name in p.columns}
        return not self.is_linear and (self.has_levels or len(shapes) > 1)

    def _is_straight(self, study: Study) -> bool:
        some = {name: own[:_PROFILES_TO_PROBE] for name, own in study.profiles.items()}
        probes = np.quantile(self.tested, np.linspace(0, 1, 9))
        rows = self.rows(some, probes[:, None])
        line = rows[0] + (probes - probes[0])[:, None, None] * self.trend(some)
        can_bend = self.has_levels and len(self.tested) > 2
        return not can_bend and bool((np.abs(rows - line) <= 1e-9 * np.abs(rows).max((0, 1))).all())


def run_around_zero(rises: np.ndarray, is_usable: np.ndarray) -> np.ndarray:
    """Return the sorted ``rises`` from zero up to the first unusable one on each side."""
    lowest = rises[~is_usable & (rises < 0)].max(initial=-np.inf)
    highest = rises[~is_usable & (rises > 0)].min(initial=np.inf)
    return rises[(lowest < rises) & (rises < highest)]


def require_price_deters(fitted: Fitted, audience: Audience, curve: PriceCurve) -> None:
    """Refuse to value anything in a money that most people plainly want more of."""
    cheap, dear = LevelRows(fitted.study).at(curve.name, curve.tested[[0, -1]])
    some = fitted.thinned(_DRAWS_TO_PROBE)

    def prefers_dear(people: People) -> np.ndarray:
        return 1.0 * (column_slopes(some, audience, people) @ (dear - cheap)[:, None] > 0)

    if (average_over(some, audience, prefers_dear) > 0.5).mean() > _PLAIN:
        raise ValueError(
            f"Most people prefer more {curve.name!r} to less, so no rise in it offsets anything. "
            "If it is money that they receive, negate the column and fit again."
        )


def require_known_curve(
    fitted: Fitted, audience: Audience, curve: PriceCurve, prices: np.ndarray
) -> None:
    """Refuse answers that take ``prices`` (chain, draw, ...) where the curve is anyone's guess.

    Levels that lie on a straight line are followed beyond those tested, as one slope would be.
    """
    if not curve.is_flexible:
        return
    low, high = curve.tested[[0, -1]]
    medians = np.quantile(prices, 0.5, axis=(0, 1), method="lower")
    is_far = np.abs(medians - medians.clip(low, high)) > _FAR * curve.span
    if is_far.any() and (not curve.has_levels or _levels_bend(fitted, audience, curve)):
        raise ValueError(
            f"Some of these amounts would take {curve.name!r} well beyond the range tested, "
            f"{low:g} to {high:g}, and nothing says how its curve goes on there. Ask about smaller "
            f"changes, fit a curve with one slope, such as log({curve.name}), or pass "
            "extrapolate=True."
        )


def _levels_bend(fitted: Fitted, audience: Audience, curve: PriceCurve) -> bool:
    """Tell whether the mean part-worths of the prices plainly depart from a straight line."""
    rows = LevelRows(fitted.study).at(curve.name, curve.tested)
    some = fitted.thinned(_DRAWS_TO_PROBE)

    def partworths(people: People) -> np.ndarray:
        return column_slopes(some, audience, people) @ (rows - rows.mean(axis=0)).T

    worths = average_over(some, audience, partworths, len(rows))
    gaps = curve.tested - curve.tested.mean()
    slope = (worths @ gaps / (gaps @ gaps))[..., None]
    departures = worths - slope * gaps
    allowed = _BEND * np.abs(slope) * curve.span
    is_off = np.stack([departures > allowed, departures < -allowed], axis=-1)
    return bool((is_off.mean(axis=(0, 1)) > _PLAIN).any())
