"""`Design`: a formula and a long table as checked arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pymc as pm
import xarray as xr
from pytensor.tensor import TensorVariable

from pymc_conjoint.design import graph
from pymc_conjoint.design.arguments import Arguments, read_arguments
from pymc_conjoint.design.arrange import arrange_tasks
from pymc_conjoint.design.encode import encode
from pymc_conjoint.design.idle import check_arguments_act
from pymc_conjoint.design.nests import Nests, nest_of_options, with_nests
from pymc_conjoint.design.prohibitions import Prohibited
from pymc_conjoint.design.questions import (
    option_numbers,
    picks_asked,
    questions_asked,
    with_none_as_read,
)
from pymc_conjoint.design.recognition import read_fit
from pymc_conjoint.design.study import GROUP
from pymc_conjoint.design.task_ids import task_codes
from pymc_conjoint.design.tasks import Missing, NoneOption, Tasks
from pymc_conjoint.design.unchosen import find_unchosen
from pymc_conjoint.design.variables import Levels, Values
from pymc_conjoint.families import get_family
from pymc_conjoint.io.columns import is_number, require_column
from pymc_conjoint.io.frames import Table


class Design:
    """A choice study, checked and coded for a model.

    Tasks are sorted by respondent and task id, and padded to a common number of options.

    Parameters
    ----------
    formula : str
        In lme4 and brms notation, such as ``"choice ~ price + (brand + C(size) | id)"``.
    data : DataFrame
        In pandas or polars, one row for each option of each task. It is never changed.
    task : str or int
        The column that numbers the tasks, or the number of consecutive rows in each. Families
        with an answer for each profile can do without, and have one "task" a profile below.
    respondent : str, optional
        The column that names the person, if the formula has no random slopes to name it.
    alternative : str, optional
        The column that names or numbers the options of a task.
    available : str, optional
        A 0/1 column; options marked 0 were not on offer.
    covariates : str or list of str, optional
        Columns that describe the respondent and shift the mean of every random slope or, in a
        pooled model, every slope.
    respondent_data : DataFrame, optional
        One row a respondent, joined on the respondent column.
    levels : dict or DataFrame, optional
        For an attribute, its levels in order, or a dict from its codes to labels.
    values : dict, optional
        For an attribute, the number behind each level, as a dict or in level order.
    attributes : dict, optional
        Ready-made dummies that form one attribute: ``{"brand": ["canon", "sony"]}``.
    none : dict, "implied" or False, optional
        The no-purchase option: the rows that match ``{"alt": 5}``, or a task with no chosen
        row. False says that an all-zero option is an ordinary product. For dual response, the
        follow-up answer that means no purchase: ``{"would_buy": "No"}``. By default, the none
        option that the table's reader found, if any.
    weights : str, optional
        A column of survey weights, one value a respondent. Their scale never matters. In a
        hierarchy, what the covariates do not explain of them becomes further covariates.
    keep : str or list of str, optional
        Respondents' columns to save with a fit, beside those that the model uses.
    missing : {"error", "drop_tasks", "drop_respondents"}
        What to do with a task that has a missing value, no answer or a single option.
    coding : {"dummy", "effects"}
        How the levels of attributes are coded against the first.
    family : str
        "choice", "binary", "dual_response", "best_worst", "rank", "allocation", "ordinal",
        "normal", "poisson" or "negative_binomial".
    link : {"logit", "probit"}, optional
        For the binary and ordinal families.
    form : {"sequential", "whole"}, optional
        For best-worst: whether the worst comes from the options left after the best, or from all.
    anchor : str, optional
        For best-worst: a column that says whether an option is above the anchor, such as "is it
        important at all?". It is blank where that was not asked.
    picks : int, optional
        For allocations: how many independent choices one of them is worth.
    nests : dict or list, optional
        Lists of labels in ``alternative`` that are close substitutes, for a nested logit.
    spread : bool
        For ordinal ratings: whether each respondent has their own spread on the scale.
    prohibited : list of dict, optional
        Combinations that the design never shows: ``[{"job": "doctor", "school": ["none", "4"]}]``.
        Those that the data reveal beyond doubt are found without this.
    prefix : str, optional
        Renames the task and alternative dims to ``prefix_task`` and ``prefix_alternative``.

    Attributes
    ----------
    X : ndarray, (task, alternative, coef)
        The coded options, in the user's units; zero where an option is unavailable.
    available : ndarray of bool, (task, alternative)
        Which options were on offer; False for padding.
    observed : ndarray of int, (task,)
        The position of the chosen option, or the binary answer. The other families have an
        answer for each option.
    picks : ndarray of int, (task,)
        How many options each task asked for.
    nest : ndarray of int, (task, alternative)
        For a nested logit, each option's nest.
    lowest : int
        For ordinal ratings, what ``observed`` calls the first point of the scale.
    respondent_index : ndarray of int, (task,)
        The position in ``respondents`` of each task's respondent.
    Z : ndarray, (respondent, covariate)
        The respondents' covariates, centred, and then any that stand for the survey weights.
    weights : ndarray, (respondent,)
        The survey weights, with mean one.
    respondents, coefs, slopes, covariates : list
        The labels of respondents, coefficients, random coefficients and columns of Z.
    unchosen : list of str
        The levels, and the none option, that were often on offer and that nobody chose.
    tasks, dropped : DataFrame
        The ids of each task kept, and of each task left out, with the reason.
    """

    def __init__(
        self,
        formula: str,
        data: Table,
        *,
        task: str | int | None = None,
        respondent: str | None = None,
        alternative: str | None = None,
        available: str | None = None,
        covariates: str | Sequence[str] | None = None,
        respondent_data: Table | None = None,
        levels: Mapping[str, Levels] | None = None,
        values: Mapping[str, Values] | None = None,
        attributes: Mapping[str, Sequence[str]] | None = None,
        none: NoneOption = None,
        weights: str | None = None,
        keep: str | Sequence[str] | None = None,
        missing: Missing = "error",
        coding: Literal["dummy", "effects"] = "dummy",
        family: str = "choice",
        link: str | None = None,
        form: str | None = None,
        anchor: str | None = None,
        picks: int | None = None,
        nests: Nests | None = None,
        spread: bool = False,
        prohibited: Prohibited = (),
        prefix: str = "",
    ) -> None:
        if coding not in ("dummy", "effects"):
            raise ValueError(f"coding= must be 'dummy' or 'effects', not {coding!r}.")
        given = read_arguments(
            formula,
            data,
            task=task,
            respondent=respondent,
            alternative=alternative,
            available=available,
            covariates=covariates,
            respondent_data=respondent_data,
            levels=levels,
            values=values,
            attributes=attributes,
            none=none,
            weights=weights,
            keep=keep,
        )
        if nests is not None:
            if family != "choice" or not alternative:
                raise ValueError("nests= groups the labels in alternative=, for family='choice'.")
            given, form = replace(given, nest_column=alternative), "nested"
        elif form == "nested" or (spread and family != "ordinal"):
            raise ValueError("A nested logit needs nests=, and spread= needs family='ordinal'.")
        answers = require_column(given.table, given.formula.response, "the data")
        self.family = get_family(family, link, form).with_scale(
            answers, given.levels.get(answers.name)
        )
        given = with_none_as_read(given, self.family)
        shown = arrange_tasks(given.table, given.keys, self.family, given.needed, missing)
        asked = questions_asked(shown, given, self.family, anchor)
        self.study, self.structure, self.X_with_steps, self.Z = encode(
            given, shown, asked, self.family, coding == "effects", prohibited, spread
        )
        self.X = self.X_with_steps[..., : len(self.structure.blocks)]
        self.nest = np.zeros(0, dtype=int)
        if nests is not None and alternative:
            self.study = with_nests(self.study, alternative, nests)
            self.nest = nest_of_options(self.study, asked)
        self._table, self._tasks = given.table, asked
        self._arrays: dict[str, np.ndarray] = {}
        self._set_answers(shown, asked, picks)
        self._set_labels(given, asked, prefix)
        self.unchosen = find_unchosen(self.study, shown)
        check_arguments_act(given, self.study, coding == "effects")

    def _set_answers(self, shown: Tasks, asked: Tasks, picks: int | None) -> None:
        """Set who answered what, here and in the study."""
        self.available, self.respondent_index = asked.available, asked.respondent_index
        self.observed = self.family.observed(asked.response)
        self.picks = picks_asked(asked, self.family, picks)
        self.lowest, self.weights = getattr(self.family, "lowest", 0), self.study.weights
        answers = {
            "option": option_numbers(shown, asked),
            "observed": self.observed - self.lowest,
            "picks": self.picks,
            "person": self.respondent_index,
            "task": task_codes(asked),
        }
        self.study = replace(self.study, asked=answers)

    def _set_labels(self, given: Arguments, asked: Tasks, prefix: str) -> None:
        """Set the names of columns and dims, and the labels along those."""
        self.formula, self.response = given.text, given.formula.response
        self.prefix = f"{prefix.removesuffix('_')}_" if prefix else ""
        self.task_dim, self.alternative_dim = f"{self.prefix}task", f"{self.prefix}alternative"
        self.respondent, self.respondents = given.keys.respondent, asked.respondents
        self.tasks, self.dropped = asked.ids, asked.dropped
        self.coefs = [column.label for column in self.study.coding.coefs]
        self.slopes = [c for c, b in zip(self.coefs, self.structure.blocks, strict=True) if b >= 0]
        self.covariates = [column.label for column in self.study.coding.covariates]

    @property
    def coords(self) -> dict[str, Any]:
        """The labels of the model's dims, for ``pm.Model(coords=...)``."""
        coords: dict[str, Any] = {
            self.task_dim: range(len(self.observed)),
            self.alternative_dim: self._tasks.alternatives,
            "respondent": self.respondents if self.respondent else [],
            "coef": self.coefs,
            "slope": self.slopes,
            "slope2": self.slopes,
            "covariate": self.covariates,
        }
        return {dim: labels for dim, labels in coords.items() if len(labels)}

    def array(self, column: str, fill: Any = None) -> np.ndarray:
        """Line up a column of the data with the sorted, padded tasks.

        Parameters
        ----------
        column : str
            Any column of the data, whether or not the formula uses it.
        fill : optional
            The value for padding, and for gaps in options that are not profiles on offer.
            By default 0 for numbers and "" for text.

        Returns
        -------
        ndarray, (task, alternative)
            The value of each option, in the shape of `utility`. So in a family with an answer for
            each profile, it has one value a profile.
        """
        series = require_column(self._table, column, "the data")
        row, numeric = self._tasks.row, is_number(series)
        gaps = (row < 0) | series.isna().to_numpy()[row]
        if (lacking := (gaps & self._tasks.is_profile).any(axis=1)).any():
            raise ValueError(
                f"Column {column!r} is missing in {self.tasks[lacking].to_dict('records')[0]}. "
                "Fill it in before building the design."
            )
        values = series.to_numpy(object)
        if numeric:
            values = np.array(np.where(series.isna(), 0, values).tolist())
        lined_up = np.where(gaps, (0 if numeric else "") if fill is None else fill, values[row])
        self._arrays[column] = lined_up.copy()
        return lined_up[:, 0] if self.family.per_row else lined_up

    def utility(self, beta: Any) -> TensorVariable:
        """Return the utility of each option, with dims (task, alternative), or one a profile.

        Parameters
        ----------
        beta : tensor_like
            Slopes in the user's units, with dims (respondent, coef) or (coef,).

        Returns
        -------
        tensor
            X times the slopes, tagged so that samplers and `attach` recognise it.
        """
        return graph.utility_graph(self, beta)

    def spread(self, beta: Any) -> TensorVariable | float:
        """Return the spread of each rating's respondent, for `Ordinal`.

        Parameters
        ----------
        beta : tensor
            As in `utility`, with dims (respondent, coef).

        Returns
        -------
        tensor or float
            One value a rating, or 1 for a design without ``spread=True``.
        """
        return graph.spread_graph(self, beta)

    def attach(self, idata: xr.DataTree, model: pm.Model | None = None) -> xr.DataTree:
        """Store this design in a fit, in place, so that estimands work on it.

        If the model's utility holds a term that the design does not know, that is noted, and
        estimands ask for it as ``utility=``. A fit carries one design; attaching replaces it.

        Parameters
        ----------
        idata : DataTree
            The draws of the model.
        model : pymc.Model, optional
            By default, the model in context.

        Returns
        -------
        DataTree
            The same ``idata``.
        """
        study, sources = read_fit(pm.modelcontext(model), self, idata)
        if sources.custom:
            study = replace(study, columns=self._hook_columns())
        idata[GROUP] = xr.DataTree(study.to_dataset(sources))
        return idata

    def _hook_columns(self) -> dict[str, np.ndarray]:
        """Return positions and whatever `array` lined up, for each option shown."""
        option = self.study.asked["option"]
        position, person = np.indices(option.shape)[1], self.respondent_index[:, None]
        arrays = {"position": position, "respondent_index": person + 0 * position} | self._arrays
        numbers, cells = np.unique(option, return_index=True)
        return {name: values.ravel()[cells[numbers >= 0]] for name, values in arrays.items()}

    def __repr__(self) -> str:
        people = f"{len(self.respondents)} respondents, " if self.respondent else ""
        return (
            f"Design({self.formula!r}: {people}{len(self.observed)} tasks, "
            f"{len(self.coefs)} coefficients, {len(self.slopes)} of them random)"
        )
