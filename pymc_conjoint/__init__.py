"""Bayesian conjoint and discrete-choice analysis for PyMC."""

import lazy_loader

__version__ = "0.2.0"

# Each name in __init__.pyi is imported on first use, since numba and ArviZ take seconds to load.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
