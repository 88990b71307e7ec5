"""`design_report`: a plan's balance, overlap and statistical efficiency."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pymc_conjoint.design.checks import dependent_columns
from pymc_conjoint.design.counts import check_count
from pymc_conjoint.experiments.arguments import ByLabel, by_label
from pymc_conjoint.experiments.information import covariance_of
from pymc_conjoint.experiments.plans.efficient import weighted_deviations
from pymc_conjoint.experiments.plans.table import ITEM, Plan
from pymc_conjoint.experiments.survey import Survey, split_arguments
from pymc_conjoint.io.columns import label_of


@dataclass(frozen=True, repr=False)
class DesignReport:
    """What `design_report` found. Printing it shows all but ``pairs`` and each version's D-error.

    Attributes
    ----------
    frequencies : DataFrame
        Each level's ``count``, and the ``fewest`` and ``most`` times that a version shows it.
    pairs : DataFrame
        How often each two levels are in one product or, for MaxDiff, two items in one set.
    balance : DataFrame
        For each two attributes, the ``fewest`` and ``most`` showings of a pair of their levels,
        and ``cramers_v``, which is 0 if they are independent and 1 if one determines the other.
    overlap : Series
        For each attribute, the share of tasks that repeat one of its levels.
    d_error : float
        The geometric mean of the eigenvalues of the coefficients' covariance, from the information
        in one average version. Lower is better.
    version_d_errors : Series
        The same for each version alone; infinite if it does not identify the coefficients.
    std_errors : Series
        Each coefficient's, in a pooled logit of ``respondents`` people.
    respondents : int
    """

    frequencies: pd.DataFrame
    pairs: pd.DataFrame
    balance: pd.DataFrame
    overlap: pd.Series
    d_error: float
    version_d_errors: pd.Series
    std_errors: pd.Series
    respondents: int

    def __repr__(self) -> str:
        tables = {
            "Level frequencies": self.frequencies,
            "Two-way balance": self.balance,
            "Share of tasks that repeat a level": self.overlap,
            f"Standard errors with {self.respondents} respondents": self.std_errors,
        }
        worst = self.version_d_errors.max()
        parts = [f"{title}\n{table.to_string()}" for title, table in tables.items()]
        return "\n\n".join([f"D-error {self.d_error:.4g}; worst version {worst:.4g}", *parts])


def design_report(
    plan: pd.DataFrame,
    formula: str | None = None,
    *,
    respondents: int | None = None,
    mean: ByLabel = None,
    **kwargs: Any,
) -> DesignReport:
    """Report on a plan's balance and overlap, and on its efficiency for a pooled logit of choices.

    Parameters
    ----------
    plan : DataFrame
        From `generate_design`, or any table with ``version``, ``task`` and ``alternative``.
    formula : str, optional
        The model to be fitted. By default, a part-worth for each level of each attribute.
    respondents : int, optional
        For the standard errors. By default, one for each version.
    mean : dict, optional
        The coefficients expected, by label. The rest are zero.
    **kwargs
        The arguments of `Design`, such as ``coding``. For other families, use `power`.

    Returns
    -------
    DesignReport
        With ``frequencies``, ``pairs``, ``balance``, ``overlap``, ``d_error``,
        ``version_d_errors`` and ``std_errors``. Printing it shows the main tables.

    Raises
    ------
    ValueError
        Naming a coefficient, if the plan does not identify it.
    """
    if refused := sorted(kwargs.keys() & {"family", "nests", "weights"}):
        raise TypeError(f"design_report is about single choices, so it takes no {refused[0]}=.")
    options, others = split_arguments(kwargs)
    if others:
        raise TypeError(f"design_report() has no argument {next(iter(others))!r}.")
    read = Plan(plan)
    people = read.versions if respondents is None else check_count("respondents", respondents)
    task = read.table.groupby(["version", "task"], sort=False).ngroup().to_numpy()
    flags = {name: _indicators(read, name) for name in read.names}
    in_task = {name: own.groupby(task).sum() for name, own in flags.items()}
    shown = pd.concat(flags.values(), axis=1)
    by_version = shown.groupby(read.version).sum()
    together = (in_task[ITEM] if read.names == [ITEM] else shown).astype(float)
    pairs = (together.T @ together).astype(int)
    coefs, information = _information(read, formula, mean, options)
    covariance = covariance_of(np.tensordot(read.shares(people), information, 1), coefs, people)
    return DesignReport(
        frequencies=pd.DataFrame(
            {"count": by_version.sum(), "fewest": by_version.min(), "most": by_version.max()}
        ),
        pairs=pairs,
        balance=_balance(pairs, {name: own.columns for name, own in flags.items()}),
        overlap=pd.Series({name: (own.max(axis=1) > 1).mean() for name, own in in_task.items()}),
        d_error=_d_error(information.mean(axis=0)),
        version_d_errors=pd.Series(map(_d_error, information), read.table["version"].unique()),
        std_errors=pd.Series(np.sqrt(np.diag(covariance)), coefs),
        respondents=people,
    )


def _indicators(plan: Plan, name: str) -> pd.DataFrame:
    codes, levels = plan.codes(name)
    labels = pd.Index([f"{name}[{label_of(level)}]" for level in levels], name="level")
    return pd.DataFrame(codes[:, None] == np.arange(len(levels)), columns=labels)


def _balance(pairs: pd.DataFrame, levels: dict[str, pd.Index]) -> pd.DataFrame:
    rows = []
    if list(levels) == [ITEM]:
        counts = pairs.to_numpy()[np.triu_indices(len(pairs), 1)]
        rows.append((ITEM, ITEM, counts.min(), counts.max(), np.nan))
    for first, second in itertools.combinations(levels, 2):
        counts = pairs.loc[levels[first], levels[second]].to_numpy()
        seen = counts[counts.any(axis=1)][:, counts.any(axis=0)]
        excess = (seen**2 / np.outer(seen.sum(axis=1), seen.sum(axis=0))).sum() - 1
        association = np.sqrt(max(excess, 0) / max(min(seen.shape) - 1, 1))
        rows.append((first, second, counts.min(), counts.max(), association))
    columns = ["first", "second", "fewest", "most", "cramers_v"]
    return pd.DataFrame(rows, columns=columns).set_index(columns[:2])


def _information(
    plan: Plan, formula: str | None, mean: ByLabel, options: dict[str, Any]
) -> tuple[list[str], np.ndarray]:
    """Return the coefficients, and each version's information about them."""
    if formula is None:
        # An attribute that is not shown adds nothing to utility, like its first level.
        formula = "`the choice` ~ " + " + ".join(f"C(`{name}`)" for name in plan.names)
        coded = {name: plan.codes(name) for name in plan.names}
        factors = {
            name: pd.Categorical.from_codes(np.where(plan.is_none, -1, codes.clip(0)), levels)
            for name, (codes, levels) in coded.items()
        }
        plan = Plan(plan.table.assign(**factors))
    design = Survey(formula, plan, plan.versions, options).design
    utility = design.X @ by_label("mean", mean, design.coefs)
    rows = weighted_deviations(design.X, np.where(design.available, utility, -np.inf))
    # Rounding keeps a level that never varies within a task at exactly no information.
    versions = np.split(rows.round(12), np.flatnonzero(np.diff(design.respondent_index)) + 1)
    return design.coefs, np.array([np.tensordot(own, own, ((0, 1), (0, 1))) for own in versions])


def _d_error(information: np.ndarray) -> float:
    if dependent_columns(information):
        return np.inf
    return float(np.exp(-np.linalg.slogdet(information)[1] / len(information)))
