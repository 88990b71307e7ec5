"""A plan handed out to respondents, as a `Design` that awaits its answers."""

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from pymc_conjoint.design.counts import check_count
from pymc_conjoint.design.design import Design
from pymc_conjoint.design.formula import parse_formula
from pymc_conjoint.design.people import join_respondent_data
from pymc_conjoint.experiments.arguments import MAX_ROWS, check_size
from pymc_conjoint.experiments.plans.table import Plan
from pymc_conjoint.families import get_family
from pymc_conjoint.families.base import read_flags
from pymc_conjoint.io.columns import require_column
from pymc_conjoint.io.frames import checked_table

_ROW = "row of the table"
_ABOUT_A_FIT = ("keep", "prefix", "idata_kwargs", "var_names")


def split_arguments(kwargs: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the arguments that belong to `Design`, and the others."""
    if idle := [name for name in _ABOUT_A_FIT if kwargs.get(name)]:
        raise TypeError(f"{idle[0]}= says what a fit holds, and this returns no fit. Remove it.")
    known = inspect.signature(Design).parameters
    ours = {name: value for name, value in kwargs.items() if name in known}
    return ours, {name: value for name, value in kwargs.items() if name not in known}


def design_with_rows(
    formula: str, table: pd.DataFrame, options: Mapping[str, Any]
) -> tuple[Design, np.ndarray]:
    """Return a design, and the table's row behind each of its options, or -1 if there is none."""
    design = Design(formula, table.assign(**{_ROW: np.arange(len(table))}), **options)
    return design, design.array(_ROW, fill=-1)


class Survey:
    """Respondents, numbered from 1, who get a plan's versions in turn.

    Attributes
    ----------
    design : Design
        Its answers are placeholders, valid for the family and otherwise meaningless.
    options : dict
        The arguments with which `Design` takes `answered` tables.
    """

    def __init__(
        self,
        formula: str,
        plan: Plan,
        respondents: int,
        options: Mapping[str, Any],
        ranks: int | None = None,
        cutpoints: Any = None,
    ) -> None:
        if options.get("task", "task") != "task":
            raise ValueError("A plan's tasks are those of its column 'task'. Leave task= out.")
        if options.get("missing", "error") != "error":
            raise ValueError(
                "Everyone answers every task of a plan, so missing= has nothing to drop. Leave it "
                "out, and fill any gaps in respondent_data=."
            )
        parsed = parse_formula(formula)
        self.options = {"task": "task", **options}
        self.response, self.family = parsed.response, get_family(options.get("family", "choice"))
        person = self.options["respondent"] = options.get("respondent") or parsed.respondent or "id"
        self.table = _hand_out(plan, check_count("respondents", respondents), person)
        if (people := self.options.pop("respondent_data", None)) is not None:
            people = checked_table(people, "respondent_data")
            self.table = join_respondent_data(self.table, people, person)
        self._settle_none(plan)
        if self.family.name == "ordinal":
            if cutpoints is None:
                raise ValueError("An ordinal family needs cutpoints=, one fewer than its points.")
            scale = {self.response: range(1, np.size(cutpoints) + 2)}
            self.options["levels"] = scale | dict(options.get("levels") or {})
        if ranks is not None and self.family.name != "rank":
            raise ValueError("ranks= belongs to family='rank'.")
        placeholders = self._placeholders(
            plan, None if ranks is None else check_count("ranks", ranks)
        )
        if taken := [name for name in placeholders if name in self.table]:
            raise ValueError(f"The answers would overwrite the column {taken[0]!r}. Rename it.")
        self.design, self.rows = design_with_rows(
            formula, self.table.assign(**placeholders), self.options
        )
        # The placeholders always pick the first option, which says nothing about the others.
        self.design.unchosen = []

    def _settle_none(self, plan: Plan) -> None:
        if plan.is_none.any() and (self.family.follows_up or self.family.per_row):
            raise ValueError(
                f"The family {self.family.name!r} shows no none option. Leave it out of the plan."
            )
        if self.options.get("none") is None:
            self.options["none"] = {"would_buy": "No"} if self.family.follows_up else plan.none
        none = self.options["none"]
        if self.family.follows_up and not (isinstance(none, Mapping) and len(none) == 1):
            raise ValueError("Name one follow-up answer, as in none={'would_buy': 'No'}.")

    def _placeholders(self, plan: Plan, ranks: int | None) -> dict[str, Any]:
        table, person = self.table, self.options["respondent"]
        offered = pd.Series(True, table.index)
        if name := self.options.get("available"):
            offered &= read_flags(require_column(table, name, "the plan")) == 1
        place = (offered.groupby([table[person], table["task"]]).cumsum() * offered).to_numpy()
        columns = {self.response: 1 * (place == 1)}
        if self.family.name == "best_worst":
            columns[self.response] -= place == 2
        elif self.family.name == "rank":
            columns[self.response] = place * (place <= (ranks or place))
        elif self.family.name == "ordinal":
            columns[self.response] = self._scale_points(np.zeros(len(table), dtype=int))
        elif self.family.is_rated:
            columns[self.response] = offered.cumsum() % 2 * offered
        if self.family.follows_up:
            columns |= self._follow_up(np.ones(len(table), dtype=bool))
        if anchor := self.options.get("anchor"):
            # Each person is asked about each item once.
            is_first = ~table.assign(**{_ROW: offered}).duplicated([person, _ROW, *plan.names])
            columns[anchor] = np.where(is_first & offered, 1, np.nan)
        return columns

    def _scale_points(self, positions: np.ndarray) -> np.ndarray:
        return pd.Index(list(self.options["levels"][self.response])).to_numpy()[positions]

    def _follow_up(self, declined: np.ndarray) -> dict[str, np.ndarray]:
        ((name, no),) = self.options["none"].items()
        if isinstance(no, str):
            return {name: np.where(declined, no, "No" if no.lower() == "yes" else "Yes")}
        return {name: np.where(declined, no, type(no)(no != 1))}

    def answered(self, answers: np.ndarray) -> pd.DataFrame:
        """Return the table with answers, given in the form of ``design.observed``."""
        design, rows, extra = self.design, self.rows, {}
        if answers.ndim == 1 and not self.family.per_row:
            answers = 1 * (answers[:, None] == np.arange(rows.shape[1]))
        answers = answers.reshape(rows.shape) - design.lowest
        if self.family.name == "allocation":
            answers = np.rint(answers * design.picks[:, None]).astype(int)
        if anchor := self.options.get("anchor"):
            against_anchor = design.available[:, -1:]
            extra[anchor] = self._by_row(1.0 * answers, against_anchor, np.nan)
            response = self._by_row(answers, ~against_anchor, 0)
        else:
            response = self._by_row(answers, True, 0)
        if self.family.follows_up:
            extra |= self._follow_up(self._by_row(answers[:, -1:] == 1, True, False))
        if self.family.name == "ordinal":
            response = self._scale_points(response)
        return self.table.assign(**{self.response: response}, **extra)

    def _by_row(self, values: np.ndarray, kept: np.ndarray | bool, fill: Any) -> np.ndarray:
        column, cells = np.full(len(self.table), fill, values.dtype), (self.rows >= 0) & kept
        column[self.rows[cells]] = np.broadcast_to(values, cells.shape)[cells]
        return column


def _hand_out(plan: Plan, respondents: int, person: str) -> pd.DataFrame:
    """Repeat the plan, which is sorted by version, until everyone has a version."""
    if person in plan.table:
        raise ValueError(f"The respondent column {person!r} is already in the plan. Rename it.")
    rounds, rest = divmod(respondents, plan.versions)
    size = rounds * len(plan.table) + int((plan.version < rest).sum())
    check_size(size, MAX_ROWS, "rows of answers", "Use fewer respondents.")
    turn, row = np.divmod(np.arange(size), len(plan.table))
    table = plan.table.iloc[row].reset_index(drop=True)
    table.insert(0, person, turn * plan.versions + plan.version[row] + 1)
    return table
