"""Which nets step each of a Keras optimizer's variables."""

import warnings
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple, TypeAlias

import keras
import tensorflow as tf

from l2l._support.naming import unique_name
from l2l._support.readable import Json
from l2l.checkpoint.net_set import NetSet
from l2l.errors import UserError, inside
from l2l.frameworks.keras.stepper import Stepper
from l2l.nets.assignments import Assignments, Model, assign, patterns_of, unassigned, unassigned_warning
from l2l.nets.base import Shape
from l2l.nets.weights import set_weights

ModelVariable: TypeAlias = keras.Variable | tf.Variable


class Slot(NamedTuple):
    """One of a model's variables."""

    shape: Shape
    net_ids: tuple[str, ...]


class Plan:
    """It is an object of its own so that Keras leaves its lists and nets untracked."""

    def __init__(self, net_set: NetSet, assignments: Assignments | None) -> None:
        self.net_set = net_set
        if assignments is None:
            assignments = net_set.net_assignments
        with inside("net_assignments"):
            self.patterns = patterns_of(assignments, list(net_set.nets))
        self.layout: list[Slot] = []
        self.steppers: list[Stepper | None] = []
        self.is_untrained = net_set.is_untrained()
        self._kept_weights = net_set.save()

    def keep_weights(self) -> None:
        """Takes the nets' present weights as the ones that the user chose."""
        self.is_untrained = self.is_untrained and self.net_set.is_untrained()
        self._kept_weights = self.net_set.save()

    def restore_weights(self) -> None:
        """Goes back to those."""
        for net_id, net in self.net_set.nets.items():
            set_weights(net, self._kept_weights[net_id])

    def set_layout(self, saved: Json) -> None:
        """Keras may name a model's variables otherwise once it is loaded, so a saved layout comes before patterns."""
        self.layout = [Slot(tuple(shape), tuple(net_ids)) for shape, net_ids in saved]

    def build(self, variables: Sequence[ModelVariable]) -> None:
        """Gives each variable its stepper, or None if it has no net."""
        named = _by_name(variables)
        shapes = {name: tuple(variable.shape) for name, variable in named.items()}
        if [slot.shape for slot in self.layout] != list(shapes.values()):
            self.layout = self._new_layout(Model(shapes)) if shapes else []  # Every layer may be frozen.

        @cache
        def shared_stepper(slot: Slot, dtype: tf.DType) -> Stepper:
            return Stepper([self.net_set.nets[net_id] for net_id in slot.net_ids], slot.shape, dtype)

        self.steppers = [
            shared_stepper(slot, _real_dtype(name, variable)) if slot.net_ids else None
            for slot, (name, variable) in zip(self.layout, named.items(), strict=True)
        ]

    def _new_layout(self, model: Model) -> list[Slot]:
        with inside("net_assignments"):
            assigned = assign(self.patterns, self.net_set.nets, [model])
        left_out = unassigned(assigned, [model])
        if left_out:
            warnings.warn(unassigned_warning(left_out), stacklevel=2)
        return [
            Slot(shape, tuple(net_id for net_id, names in assigned.items() if name in names))
            for name, shape in model.shapes.items()
        ]


def _by_name(variables: Sequence[ModelVariable]) -> dict[str, ModelVariable]:
    named: dict[str, ModelVariable] = {}
    for variable in variables:
        name = variable.path if isinstance(variable, keras.Variable) else variable.name.removesuffix(":0")
        named[unique_name(name, named)] = variable
    return named


def _real_dtype(name: str, variable: ModelVariable) -> tf.DType:
    dtype = tf.as_dtype(variable.dtype)
    if not dtype.is_floating:
        raise UserError(
            f'the variable "{name}" is {dtype.name}, but nets step real floating-point ones. '
            "Keep a complex one as two variables and join them with tf.complex, or leave it out with net_assignments"
        )
    return dtype
