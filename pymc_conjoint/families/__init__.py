"""Each kind of response, in NumPy and numba, registered by name."""

from pymc_conjoint.families.choice import Choice

FAMILIES = {"choice": Choice()}


def get_family(name: str) -> Choice:
    """Return the family registered under ``name``."""
    if name not in FAMILIES:
        raise ValueError(f"Unknown family {name!r}. Choose from {list(FAMILIES)}.")
    return FAMILIES[name]
