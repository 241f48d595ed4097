"""Which nets step each of a Keras optimizer's variables."""

import warnings
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import tensorflow as tf

from l2l._support.naming import unique_name
from l2l.errors import inside, listing
from l2l.frameworks.keras.stepper import Stepper
from l2l.meta.optimizer import MetaOptimizer
from l2l.nets.assignments import Assignments, assign, patterns_of


class _Model(NamedTuple):
    variables: dict[str, Any]
    data_variables: dict[str, Any]


class Plan:
    """It is an object of its own so that Keras leaves its lists and nets untracked."""

    def __init__(self, optimizer: MetaOptimizer, assignments: Assignments | None) -> None:
        self.optimizer = optimizer
        with inside("net_assignments"):
            given = optimizer.net_assignments if assignments is None else assignments
            self.patterns = patterns_of(given, list(optimizer.nets))
        self.layout: list[Any] = []  # each variable's shape and net ids
        self.steppers: list[Stepper | None] = []

    def build(self, variables: Sequence[Any]) -> None:
        shapes = [list(variable.shape) for variable in variables]
        # Keras may name a model's variables otherwise once it is loaded, so a saved layout comes first.
        if not variables:  # as when every layer is frozen
            self.layout = []
        elif [shape for shape, _ in self.layout] != shapes:
            self.layout = [list(pair) for pair in zip(shapes, self._net_ids(variables), strict=True)]
        stepper = cache(lambda net_ids, *rest: Stepper([self.optimizer.nets[key] for key in net_ids], *rest))
        self.steppers = [
            stepper(tuple(net_ids), tuple(shape), tf.as_dtype(variable.dtype)) if net_ids else None
            for variable, (shape, net_ids) in zip(variables, self.layout, strict=True)
        ]

    def _net_ids(self, variables: Sequence[Any]) -> list[list[str]]:
        named: dict[str, Any] = {}
        for variable in variables:
            named[unique_name(getattr(variable, "path", variable.name).removesuffix(":0"), named)] = variable
        with inside("net_assignments"):
            assigned = assign(self.patterns, self.optimizer.nets, [_Model(named, {})])
        net_ids = {name: [net_id for net_id, own in assigned.items() if name in own] for name in named}
        if left := [name for name, own in net_ids.items() if not own]:
            warnings.warn(f"These variables have no net, so they keep their values: {listing(left)}", stacklevel=2)
        return list(net_ids.values())
