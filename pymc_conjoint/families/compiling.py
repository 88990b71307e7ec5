"""How this package compiles with numba: without the GIL, and cached against all its source."""

import hashlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def inner(function: Callable[..., Any]) -> Any:
    """Compile a function that only other compiled functions call."""
    return numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """Paste a function into its callers. Each other layer has all below it optimised again."""
    return numba.njit(inline="always", **_OPTIONS)(function)


def entry_point(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, and cache it on disk.

    numba only notices edits to the function's own file, and would go on running old versions of
    what it calls. So the cache is named after the source of its package and of this one.
    """
    folders = {Path(__file__).parent, Path(str(sys.modules[function.__module__].__file__)).parent}
    source = b"".join(path.read_bytes() for f in sorted(folders) for path in sorted(f.glob("*.py")))
    function.__qualname__ += "_" + hashlib.sha256(source).hexdigest()[:10]
    return numba.njit(cache=True, **_OPTIONS)(function)
