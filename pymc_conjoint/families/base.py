"""What every kind of response provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from enum import Enum
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from pymc_conjoint.io.columns import unlabelled

_FLAGS = {"1": 1.0, "1.0": 1.0, "true": 1.0, "yes": 1.0}
_FLAGS |= {"0": 0.0, "0.0": 0.0, "false": 0.0, "no": 0.0, "": np.nan}


class Kind(Enum):
    """The likelihoods that the compiled kernels know."""

    CHOICE, NESTED, PROBIT, NORMAL, POISSON, NEGATIVE_BINOMIAL, ORDINAL_LOGIT, ORDINAL_PROBIT = (
        range(8)
    )


def refuse(rows: np.ndarray, describe: Callable[[int], str], fault: str, advice: str) -> None:
    """Raise an error that names the task of the first flagged row, if there is one."""
    if rows.any():
        raise ValueError(f"{fault} in {describe(int(rows.argmax()))}. {advice}")


def read_flags(column: pd.Series) -> np.ndarray:
    """Read a 0/1, boolean or yes/no column as floats, with NaN where it is missing."""
    codes, distinct = pd.factorize(column)
    words = [str(value).strip().lower() for value in distinct]
    if not set(words) <= _FLAGS.keys() and (own := unlabelled(column)).dropna().isin([0, 1]).all():
        return own.to_numpy(float)
    for value, word in zip(distinct.tolist(), words, strict=True):
        if word not in _FLAGS:
            raise ValueError(
                f"Column {column.name!r} holds {value!r}, but must be 0/1, True/False or yes/no "
                "on every row. If it numbers an option, compare it with each row's own number."
            )
    return np.array([*(_FLAGS[word] for word in words), np.nan])[codes]


def read_numbers(column: pd.Series) -> np.ndarray:
    """Read a column of finite numbers, with NaN where it is missing."""
    column = unlabelled(column)
    plain = column if column.dtype.kind in "biuf" else column.astype(object)
    values = pd.to_numeric(plain, errors="coerce").to_numpy(float, na_value=np.nan)
    blank = (
        column.isna() | (column.astype(str).str.strip() == "") if np.isnan(values).any() else False
    )
    if (bad := ~np.isfinite(values) & ~np.asarray(blank)).any():
        raise ValueError(
            f"Column {column.name!r} must hold numbers, but row {column.index[bad].tolist()[0]!r} "
            f"has {column[bad].tolist()[0]!r}. Correct it."
        )
    return values


class Choices(NamedTuple):
    """Answers as weighted conditional-logit choices; ``task`` says which each came from.

    ``marks`` has what else the kernel needs of each option: its rating, count or nest.
    """

    x: np.ndarray
    available: np.ndarray
    observed: np.ndarray
    task: np.ndarray
    weight: np.ndarray
    marks: np.ndarray | None = None


def task_chunks(x: np.ndarray) -> list[slice]:
    """Split tasks into runs whose arrays fit in the processor's cache."""
    size = max(1, 2**16 // max(1, x[0].size))
    return [slice(start, start + size) for start in range(0, len(x), size)]


def rivals_of(
    x: np.ndarray, available: np.ndarray, observed: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the other options' differences from the chosen one, and which are on offer.

    Their axes are (coef, rival, task) and (rival, task), since NumPy is slow along short last
    axes. Differences avoid cancellation in columns far from zero.
    """
    tasks, width = np.arange(len(x)), x.shape[1]
    others = np.arange(width - 1)[:, None]
    rows, chosen = tasks * width + others + (others >= observed), tasks * width + observed
    options, offered = x.reshape(available.size, x.shape[2]), available.ravel()[rows]
    differences = options.take(np.where(offered, rows, chosen), axis=0) - options.take(
        chosen, axis=0
    )
    return np.ascontiguousarray(np.moveaxis(differences, -1, 0)), offered


class Response:
    """How answers are read and checked. On its own: any number, or a yes/no, for each profile."""

    #: Whether each row has an answer of its own, rather than one answer a task.
    per_row = True
    #: Whether none is a follow-up question, and whether a task with no answer may stand for it.
    follows_up = allows_implied_none = False
    #: Whether a profile's answer means something without its rivals'.
    is_rated = False
    #: What to call a task with no answer, and what to do about it.
    unanswered = ("no answer", "Correct it.")

    def read(self, column: pd.Series) -> np.ndarray:
        """Return each row's answer as a number, or NaN where it is missing."""
        is_numeric = pd.api.types.is_numeric_dtype(column.infer_objects())
        return read_numbers(column) if is_numeric else read_flags(column)

    @property
    def is_count(self) -> bool:
        """Whether answers are counts, which no scale bounds."""
        return False

    def is_answer(self, response: np.ndarray) -> np.ndarray:
        """Flag the rows that make their task count as answered."""
        return np.abs(response) > 0

    def check(
        self,
        response: np.ndarray,
        available: np.ndarray,
        task: np.ndarray,
        describe: Callable[[int], str],
    ) -> None:
        """Refuse answers that no respondent could have given.

        Parameters
        ----------
        response, available, task : ndarray
            For each row: what `read` returned, whether it was on offer, and its task's number.
        describe : callable
            Names the task of a row, for messages.
        """
        if (impossible := (np.nan_to_num(response) != 0) & ~available).any():
            raise ValueError(
                f"The option chosen in {describe(int(impossible.argmax()))} is marked "
                "unavailable. Correct the availability column or the choice."
            )
        self.check_answers(np.where(available, response, 0), task, describe)

    def check_answers(
        self, response: np.ndarray, task: np.ndarray, describe: Callable[[int], str]
    ) -> None:
        """Refuse answers that do not have the family's form."""


class Family(Response, ABC):
    """A response with a likelihood.

    Attributes
    ----------
    name, link, form : str
    kind : Kind or None
        None if the kernel cannot compute its likelihood.
    ancillary : str or None
        The name of its own parameter.
    is_pseudo : bool
        Whether its likelihood is not a true density of the answers.
    likelihood : str
        The name of the Op behind its PyMC distribution.
    """

    name: str
    link: str
    likelihood: str
    form = ""
    kind: Kind | None = Kind.CHOICE
    ancillary: str | None = None
    is_pseudo = False

    @property
    def is_count(self) -> bool:
        """Whether answers are counts, which no scale bounds."""
        return self.link == "log"

    def with_scale(self, column: pd.Series, levels: Any) -> Self:
        """Return this family, set up for a response column and its entry in ``levels=``."""
        return self

    def unit(self, observed: np.ndarray) -> float:
        """Return the size of a utility of one, for default priors."""
        return 1.0

    def intercept(self, observed: np.ndarray) -> float:
        """Return the centre of the intercept's default prior."""
        return 0.0

    def read(self, column: pd.Series) -> np.ndarray:
        """Return 1 for a chosen row, 0 for the others and NaN for a missing answer."""
        return read_flags(column)

    @abstractmethod
    def observed(self, response: np.ndarray) -> np.ndarray:
        """Turn padded answers (task, alternative) into the value of the family's distribution."""

    def picks(self, response: np.ndarray) -> np.ndarray:
        """Return how many options each task asked for."""
        return np.ones(len(response), dtype=int)

    @abstractmethod
    def as_choices(
        self, x: np.ndarray, available: np.ndarray, observed: np.ndarray, picks: np.ndarray
    ) -> Choices:
        """Return the choices that the answers amount to."""
