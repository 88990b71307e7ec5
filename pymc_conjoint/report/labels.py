"""The check that ``labels=`` renames something."""

import re
from collections.abc import Iterable, Mapping


def check_labels(labels: Mapping[str, str], keys: Iterable[object]) -> None:
    """Refuse display names of which none has a use.

    Some may be idle, so that one dict can serve all the tables and plots of a report.
    """
    if not labels:
        return
    known = dict.fromkeys(str(key) for key in keys if key not in (None, ""))
    for key in list(known):
        if parts := re.fullmatch(r"(.+?)\[(.*)\]", key):
            known.update(dict.fromkeys(parts.groups()))
    if labels.keys().isdisjoint(known):
        raise ValueError(
            f"labels= renames {list(labels)}, and none of those is shown. Its keys are names "
            f"such as {list(known)[:8]}."
        )
