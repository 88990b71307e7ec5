"""Following a model through `copy`, freezing, `pymc.do` and `pymc.observe`.

Each of those clones the graph, and the clones' tags still point at the original's variables. Here
the two graphs are compared. Where they compute the same, the tags are pointed at the copy's own
variables; where they do not, the tags say what was altered.
"""

import copy
from collections.abc import Iterable
from dataclasses import fields, is_dataclass, replace
from typing import Any

import pymc as pm
from pymc.logprob.abstract import MeasurableOp
from pytensor.compile.ops import ViewOp
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors
from pytensor.tensor.shape import SpecifyShape

from pymc_conjoint.design.tags import UtilityTag, hierarchy_of, slopes_of_spread, utility_tag_of


class _Altered(Exception):
    """The copy computes something else than the original; the message names the variable."""


def follow_copy(model: pm.Model) -> None:
    """Point the tags of a copied model at its own variables. An original is left as it is."""
    model = model.root
    tensors = list(ancestors([*model.basic_RVs, *model.potentials, *model.deterministics]))
    twins = _Twins(model)
    for tensor in tensors:
        tag = utility_tag_of(tensor)
        if tag is not None and tag.utility is not tensor:
            tensor.owner.tag.conjoint_utility = twins.utility_tag(tag, tensor)
    for tensor in tensors:
        slopes = twins.pairs.get(slopes_of_spread(tensor))
        if slopes is not None and slopes in ancestors([tensor]):
            tensor.owner.tag.conjoint_spread = slopes
    for variable in model.unobserved_RVs:
        record = hierarchy_of(variable)
        # A record that could not be followed still describes the original.
        if record is not None and twins.any_replaced(record.variables):
            del variable.tag.conjoint_hierarchy


class _Twins:
    """Pairs the tensors of an original model with those of its copy, ``model``."""

    def __init__(self, model: pm.Model) -> None:
        self.model = model
        self.pairs: dict[Variable | None, Variable] = {}
        self._records: set[int] = set()

    def any_replaced(self, variables: Iterable[Variable]) -> bool:
        """Tell whether the model has another variable under the name of any of these."""
        return any(self.model.named_vars.get(old.name, old) is not old for old in variables)

    def utility_tag(self, tag: UtilityTag, utility: Variable) -> UtilityTag:
        """Return the tag for ``utility``, a clone of the tensor that ``tag`` was made for."""
        if tag.altered:
            return replace(tag, utility=utility)
        try:
            self._compare(tag.utility, utility, inputs=tag.slopes)
            for slopes in filter(hierarchy_of, ancestors([tag.slopes])):
                self._follow_hierarchy(slopes)
            return self._rebound(tag)
        except _Altered as name:
            return replace(tag, utility=utility, altered=f"{name} fixed, observed or replaced")

    def _follow_hierarchy(self, slopes: Variable) -> None:
        record = hierarchy_of(slopes)
        twin = self._stored(slopes.name)
        if twin is slopes or id(record) in self._records:
            return
        for name in record.names:
            self._stored(name)
        if _bare(self.pairs.get(slopes, twin)) is not _bare(twin):
            raise _Altered(slopes.name)
        self.pairs.pop(slopes, None)
        self._compare(slopes, twin)
        twin.tag.conjoint_hierarchy = self._rebound(record)
        self._records.add(id(record))

    def _stored(self, name: str) -> Variable:
        """Return the copy's variable of this name, which a posterior must have draws of."""
        twin = self.model.named_vars.get(name)
        if twin not in self.model.unobserved_RVs:
            raise _Altered(name)
        return twin

    def _free(self, name: str) -> Variable:
        if (twin := self._stored(name)) not in self.model.free_RVs:
            raise _Altered(name)
        return twin

    def _compare(
        self, old: Variable, new: Variable, inputs: Variable | None = None, within: str = "utility"
    ) -> None:
        """Pair two graphs, down to their random variables, their data and ``inputs``.

        Data may differ, since their values are checked wherever a tag is used.
        """
        if old in self.pairs:
            return
        if old.name in self.model.named_vars:
            within = old.name
        bare_old = _bare(old)
        bare_new = _bare(new)
        if old is inputs or _is_data(bare_old):
            is_same = True
        elif isinstance(bare_old, Constant):
            is_same = bare_old.equals(bare_new)
        elif _is_random(bare_old):
            is_same = bare_new is self._free(bare_old.name)
        else:
            is_same = _is_same_step(bare_old, bare_new)
            if is_same:
                for pair in zip(bare_old.owner.inputs, bare_new.owner.inputs, strict=True):
                    self._compare(*pair, inputs, within)
        if not is_same:
            raise _Altered(within)
        named = self.model.named_vars.get(old.name)
        self.pairs[old] = named if named is not None and _bare(named) is bare_new else new

    def _twin(self, old: Variable) -> Variable:
        """Return the copy's counterpart of any tensor, building it if the copy has none."""
        if old in self.pairs:
            return self.pairs[old]
        if old.name in self.model.named_vars:
            return self._free(old.name) if _is_random(old) else self.model.named_vars[old.name]
        known = [v for v in ancestors([old]) if v in self.pairs or v.name in self.model.named_vars]
        nearest = set(ancestors([old], blockers=known)).intersection(known)
        twins = {v: self._twin(v) for v in nearest if not isinstance(v, Constant)}
        return graph_replace(old, twins, strict=False)

    def _rebound(self, value: Any) -> Any:
        """Return a value with the copy's tensors, however deep in its fields and collections."""
        if isinstance(value, Variable):
            return self._twin(value)
        if type(value) in (list, tuple):
            return type(value)(map(self._rebound, value))
        if type(value) is dict:
            return {key: self._rebound(entry) for key, entry in value.items()}
        if not is_dataclass(value):
            return value
        rebound = copy.copy(value)
        for field in fields(value):
            # Some of these classes are frozen.
            object.__setattr__(rebound, field.name, self._rebound(getattr(value, field.name)))
        return rebound


def _bare(tensor: Variable) -> Variable:
    """Look through the views and shape assertions that copying adds and removes."""
    while tensor.owner and isinstance(tensor.owner.op, ViewOp | SpecifyShape):
        tensor = tensor.owner.inputs[0]
    return tensor


def _is_data(tensor: Variable) -> bool:
    # Freezing turns data into constants, which keep their names.
    return tensor.owner is None and (tensor.name is not None or not isinstance(tensor, Constant))


def _is_random(tensor: Variable) -> bool:
    return tensor.owner is not None and isinstance(tensor.owner.op, MeasurableOp)


def _is_same_step(old: Variable, new: Variable) -> bool:
    return (
        new.owner is not None
        and old.owner.op == new.owner.op
        and len(old.owner.inputs) == len(new.owner.inputs)
        and old.index == new.index
    )
