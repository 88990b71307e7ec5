"""Each kind of response, in NumPy and numba, registered by name."""

from pymc_conjoint.families.base import Family
from pymc_conjoint.families.binary import Binary
from pymc_conjoint.families.choice import Choice
from pymc_conjoint.families.parametric import NegativeBinomial, Nested, Normal, Ordinal, Poisson
from pymc_conjoint.families.staged import Allocation, BestWorst, DualResponse, Rank

#: The first of each name is its default.
FAMILIES: list[Family] = [
    Choice(),
    Binary("logit"),
    Binary("probit"),
    DualResponse(),
    BestWorst("sequential"),
    BestWorst("whole"),
    Rank(),
    Allocation(),
    Nested(),
    Ordinal("logit"),
    Ordinal("probit"),
    Normal(),
    Poisson(),
    NegativeBinomial(),
]


def get_family(name: str, link: str | None = None, form: str | None = None) -> Family:
    """Return the family registered under ``name``, with its defaults or the options given."""
    found = [family for family in FAMILIES if family.name == name]
    if not found:
        known = list(dict.fromkeys(family.name for family in FAMILIES))
        raise ValueError(f"Unknown family {name!r}. Choose from {known}.")
    for option, value in {"link": link, "form": form}.items():
        known = list(dict.fromkeys(filter(None, (getattr(family, option) for family in found))))
        if value not in (None, *known):
            raise ValueError(f"The family {name!r} has no {option} {value!r}. It has {known}.")
        found = [family for family in found if value in (None, getattr(family, option))]
    return found[0]
