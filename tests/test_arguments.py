"""Every public argument changes the result, or is refused where it cannot.

The cases are in the folder `arguments`. A new function or argument fails here until it has one.

An argument may also be honoured and leave the right answer as it was: the sample of a pooled fit
has the population's slopes, and ``extrapolate=True`` allows what a call may not need. Such an
argument has its case where it makes a difference.
"""

import inspect

import pytest

# Importing a table of cases registers them.
from tests.arguments import (  # noqa: F401
    designs,
    estimands,
    market,
    models,
    planning,
    readers,
    reports,
    sampling,
)
from tests.arguments.walk import CASES, FORWARDED, Walk, parameters, signatures

PUBLIC = signatures()


@pytest.mark.parametrize("name", PUBLIC)
def test_each_argument_changes_the_result_or_is_refused(name, tmp_path, monkeypatch):
    takes_others = bool(parameters(PUBLIC[name], [inspect.Parameter.VAR_KEYWORD]))
    assert name in CASES, f"{name} has no cases"
    assert takes_others == (name in FORWARDED), "forwards= must say what **kwargs stands for"

    walk = Walk(name, PUBLIC[name], tmp_path, monkeypatch)
    CASES[name](walk)
    if takes_others:
        walk.first_call.refuses(misspelt=1)
    faults = walk.report(FORWARDED.get(name, ()))
    assert not faults, "\n".join(faults)


def test_the_walk_finds_what_is_ignored_unnamed_or_untried(tmp_path, monkeypatch):
    def double(x, *, idle=False, fragile=False, refused=False, new=False):
        if fragile:
            raise ValueError("Something else went wrong.")
        if refused:
            raise ValueError("Leave refused= out.")
        return 2 * x

    walk = Walk("double", double, tmp_path, monkeypatch)
    walk.given(x=1).heeds(x=2, idle=True, fragile=True, refused=True)
    assert walk.report() == [
        "double(x): idle= is ignored",
        "double(x): fragile= fails without being named: Something else went wrong.",
        "new= has no case",
    ]
