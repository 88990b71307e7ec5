"""Each kind of response, in NumPy and numba, registered by name."""

from pymc_conjoint.families.base import Family
from pymc_conjoint.families.binary import Binary
from pymc_conjoint.families.choice import Choice

#: For each family its links, the default first.
FAMILIES: dict[str, dict[str, Family]] = {
    "choice": {"logit": Choice()},
    "binary": {"logit": Binary("logit"), "probit": Binary("probit")},
}


def get_family(name: str, link: str | None = None) -> Family:
    """Return the family registered under ``name``, with its default link or the one given."""
    if name not in FAMILIES:
        raise ValueError(f"Unknown family {name!r}. Choose from {list(FAMILIES)}.")
    links = FAMILIES[name]
    if link is not None and link not in links:
        raise ValueError(f"The family {name!r} has no link {link!r}. Choose from {list(links)}.")
    return links[link or next(iter(links))]
