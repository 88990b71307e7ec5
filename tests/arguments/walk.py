"""Showing, argument by argument, that a call's result changes or that the call is refused."""

import inspect
import re
import warnings

import pymc as pm

import pymc_conjoint as pc
from tests.arguments.results import comparable

#: For each public name, the function that tries its arguments.
CASES = {}
#: For a name with ``**kwargs``, the arguments that those stand for.
FORWARDED = {}


def signatures():
    """Return what a user calls, by name: functions, classes, distributions and design methods."""
    found = {}
    for name in pc.__all__:
        public = getattr(pc, name)
        if not inspect.isclass(public):
            if callable(public):
                found[name] = public
        elif issubclass(public, pm.Distribution):
            found[name] = public.dist
        elif not issubclass(public, Warning) and not inspect.isabstract(public):
            found[name] = public
    for name, method in inspect.getmembers(pc.Design, inspect.isfunction):
        if not name.startswith("_"):
            found[f"Design.{name}"] = method
    return found


def parameters(function, kinds=None):
    """Name a function's parameters of some kinds; by default, all but ``self`` and ``**kwargs``."""
    called = function.__init__ if function is pc.HierarchicalGibbs else function
    listed = inspect.signature(called).parameters.values()
    if kinds is not None:
        return {each.name for each in listed if each.kind in kinds}
    return {each.name for each in listed if each.kind != each.VAR_KEYWORD} - {"self"}


def keywords(function):
    """Name the keyword-only parameters, which are those that other functions pass on."""
    return parameters(function, [inspect.Parameter.KEYWORD_ONLY])


def cases(*names, forwards=None):
    """Register a function of a `Walk` as the cases of some public names."""

    def register(function):
        for name in names:
            CASES[name] = function
            if forwards is not None:
                FORWARDED[name] = set(forwards)
        return function

    return register


class Walk:
    """Calls one public function, and records what its arguments were shown to do.

    Attributes
    ----------
    function : callable
        What is called. Cases may wrap it, to turn its effects into a result.
    shown : set of str
        The arguments that have had a case.
    faults : list of str
    """

    def __init__(self, name, function, folder, monkeypatch):
        self.name = name
        self.public = function
        self.function = function
        self.folder = folder
        self.monkeypatch = monkeypatch
        self.shown = set()
        self.faults = []
        self.first_call = None

    def report(self, forwarded=()):
        """List the arguments that did not do as their cases say, and those that have no case."""
        expected = parameters(self.public) | set(forwarded)
        return self.faults + [f"{name}= has no case" for name in sorted(expected - self.shown)]

    def given(self, /, **arguments):
        """Return a valid call, from which the cases depart."""
        call = Call(self, arguments)
        self.first_call = self.first_call or call
        return call


class Call:
    """A valid call. Each method tries its arguments one at a time, in place of the call's own."""

    def __init__(self, walk, arguments):
        self.walk = walk
        self.arguments = arguments
        self._result = None

    def given(self, /, **arguments):
        """Return this call with further or other arguments."""
        return Call(self.walk, self.arguments | arguments)

    def changes(self, **arguments):
        """Show that each argument changes the result."""
        return self._expect({"changes"}, arguments)

    def refuses(self, **arguments):
        """Show that each argument is refused, by a message that names it."""
        return self._expect({"is refused"}, arguments)

    def heeds(self, **arguments):
        """Show that each argument does one or the other, for options that many functions share."""
        return self._expect({"changes", "is refused"}, arguments)

    def reaches(self, observe, **arguments):
        """Show that each argument changes the run, as ``observe(call)`` reports it."""
        without = observe(self.run)
        for name, value in arguments.items():
            self.walk.shown.add(name)
            if without == observe(self.given(**{name: value}).run):
                self._fault(name, "does not reach what it controls")
        return self

    def run(self):
        """Make the call. Tiny fits give warnings that are beside the point here."""
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return self.walk.function(**self.arguments)

    def _expect(self, outcomes, arguments):
        if self._result is None:
            self._result = comparable(self.run())
            if self is self.walk.first_call:
                # Otherwise chance alone would pass for an argument's effect.
                assert comparable(self.run()) == self._result, "the call needs a seed"
        for name, value in arguments.items():
            self.walk.shown.add(name)
            if (outcome := self._outcome(name, value)) not in outcomes:
                self._fault(name, outcome)
        return self

    def _outcome(self, name, value):
        try:
            result = self.given(**{name: value}).run()
        except (TypeError, ValueError) as error:
            if re.search(rf"\b{name}\b", str(error), re.IGNORECASE):
                return "is refused"
            return f"fails without being named: {error}"
        return "is ignored" if comparable(result) == self._result else "changes"

    def _fault(self, name, outcome):
        beside = ", ".join(self.arguments)
        self.walk.faults.append(f"{self.walk.name}({beside}): {name}= {outcome}")
