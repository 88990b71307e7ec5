"""`read_bayesm`: bayesm's list of respondents, from R's own files."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from pymc_conjoint.io import long
from pymc_conjoint.io.cells import whole_if_possible
from pymc_conjoint.io.files import File, existing_file, naming


def read_bayesm(path: File, name: str | None = None) -> pd.DataFrame:
    """Read ``lgtdata``, a list with ``y`` and ``X`` for each respondent, as a long table.

    Parameters
    ----------
    path : str or path
        An .rda, .RData or .rds file. It may also hold the whole ``Data`` list, with its ``Z``.
    name : str, optional
        The object to read, if the file holds several.

    Returns
    -------
    DataFrame
        ``respondent``, ``task``, ``alternative``, ``choice`` and the columns of X and Z; unnamed
        ones are ``x1``, ``z1`` and so on. Tasks whose ``y`` is NA are left out, with a warning,
        and counted in ``attrs["left_out"]``.
    """
    content = _read_object(path, name)
    whole = content if isinstance(content, Mapping) and "lgtdata" in content else {}
    people = whole.get("lgtdata", content)
    if not isinstance(people, Mapping | list) or not len(people):
        raise ValueError("Expected a list with one element a respondent, each a list of y and X.")
    people = people if isinstance(people, Mapping) else dict(enumerate(people, 1))
    answers, matrices = zip(*(_person(own, id_) for id_, own in people.items()), strict=True)
    names = next((m.columns for m in matrices if len(m)), pd.Index([]))
    width = next((len(x) // len(y) for y, x in zip(answers, matrices, strict=True) if len(y)), 0)
    for person, y, x in zip(people, answers, matrices, strict=True):
        if len(x) != width * len(y) or (len(x) and not x.columns.equals(names)):
            raise ValueError(
                f"Respondent {person!r} has {len(y)} answers and an X of {len(x)} rows with the "
                f"columns {list(x)}; the first has {width} rows a task, and {list(names)}."
            )
    counts = np.array([len(y) for y in answers])
    person = np.repeat(np.arange(len(people)), counts)
    turn = np.arange(len(person)) - (counts.cumsum() - counts)[person]
    ids = pd.DataFrame({"respondent": np.array(list(people))[person], "task": turn + 1})
    owner, place = np.divmod(np.arange(len(ids) * width), max(width, 1))
    picked = long.as_text(pd.Series(np.concatenate(answers)))
    chosen = long.mark_choices(picked, pd.Series(place + 1), owner, np.zeros(len(ids), bool), ids)
    x = pd.concat([m for m in matrices if len(m)] or matrices)
    shown = {"alternative": place + 1, "choice": chosen}
    attributes = {name: whole_if_possible(column.to_numpy()) for name, column in x.items()}
    z = whole.get("Z")
    about = _matrix(np.zeros((len(people), 0)) if z is None else z, "z")
    if len(about) != len(people):
        raise ValueError(f"Z has {len(about)} rows, but there are {len(people)} respondents.")
    idle = [id_ for id_, count in zip(people, counts, strict=True) if not count]
    left_out = {long.NO_ANSWER: picked.isna().to_numpy()}
    return long.long_table(ids, shown, attributes, owner, about.iloc[person], left_out, idle)


def _read_object(path: File, name: str | None) -> Any:
    import rdata

    path = existing_file(path)
    is_single = path.suffix.lower() == ".rds"
    if is_single and name is not None:
        raise ValueError(f"{path.name} holds one object, which has no name. Leave name= out.")
    with naming(path, Exception), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Unknown encoding|Wrong extension")
        parsed = rdata.parser.parse_file(path)
        content = rdata.conversion.convert(parsed)
    _refuse_repeated_names(parsed.object)
    if is_single:
        return content
    if name in content or (name is None and len(content) == 1):
        return content[name or next(iter(content))]
    raise ValueError(f"{path.name} holds {list(map(str, content))}. Name one of them as name=.")


def _refuse_repeated_names(parsed: Any) -> None:
    """Refuse a list that would lose elements on becoming a dict."""
    pending = [parsed]
    while pending:
        node = pending.pop()
        children = list(node.value) if node.info.type.name in ("LIST", "VEC") else []
        symbol = node.tag and (node.tag.referenced_object or node.tag)
        if symbol and getattr(symbol.value, "value", None) == b"names":
            names = [name.value for name in children[0].value]
            if len(set(names)) < len(names):
                raise ValueError(
                    "A list's names are repeated or partly blank. Remove them: unname()."
                )
        pending += [*children, *filter(None, [node.attributes])]


def _person(own: Any, person: Any) -> tuple[np.ndarray, pd.DataFrame]:
    if not isinstance(own, Mapping) or not {"y", "X"} <= own.keys():
        raise ValueError(f"Element {person!r} is not a list of y and X, as lgtdata's must be.")
    return _floats(own["y"]).ravel(), _matrix(own["X"], "x")


def _floats(values: Any) -> np.ndarray:
    return np.ma.filled(np.ma.asarray(values).astype(float), np.nan)


def _matrix(matrix: Any, letter: str) -> pd.DataFrame:
    """Return an R matrix with its own column names, where it has them."""
    values = _floats(matrix)
    values = values[:, None] if values.ndim == 1 else values
    labels = matrix.columns if isinstance(matrix, pd.DataFrame) else [""] * values.shape[1]
    if hasattr(matrix, "dims") and matrix.dims[-1] in matrix.coords:
        labels = matrix.coords[matrix.dims[-1]].values
    names = pd.Index([str(label) or f"{letter}{i}" for i, label in enumerate(labels, 1)])
    if names.has_duplicates:
        raise ValueError(
            f"Several columns are named {names[names.duplicated()][0]!r}. Rename them."
        )
    return pd.DataFrame(values, columns=names)
