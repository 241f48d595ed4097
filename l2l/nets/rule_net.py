"""A rule as a Sonnet module, which holds its weights."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from l2l.nets.arrays import TENSORFLOW
from l2l.nets.base import Context, Net, Shape, State
from l2l.nets.rules.base import Rule, start_of


class RuleNet(Net):
    """Runs a rule in TensorFlow.

    Args:
        rule: The maths.
        start: The weights' first values, in place of the rule's.
        name: The module's name.
    """

    def __init__(self, rule: Rule, start: Mapping[str, np.ndarray] | None = None, name: str | None = None) -> None:
        super().__init__(name=name)
        self.rule = rule
        start = start or start_of(rule)
        self.weight_names = tuple(start)
        self.weights = [tf.Variable(value, name=own_name) for own_name, value in start.items()]

    def initial_state(self, value: tf.Tensor) -> State:
        return self.rule.initial_state(TENSORFLOW, tf.convert_to_tensor(value))

    def weights_as(self, dtype: tf.DType) -> dict[str, tf.Tensor]:
        """As the rule takes them."""
        return {name: tf.cast(weight, dtype) for name, weight in zip(self.weight_names, self.weights, strict=True)}

    def __call__(self, gradient: tf.Tensor, state: State, context: Context | None = None) -> tuple[tf.Tensor, State]:
        gradient = tf.convert_to_tensor(gradient)
        context = context or Context(tf.zeros_like(gradient), tf.constant(0))
        return self.rule.step(TENSORFLOW, self.weights_as(gradient.dtype), gradient, state, context)

    def check_shape(self, shape: Shape) -> None:
        self.rule.check_shape(shape)

    def example_shape(self) -> Shape:
        return self.rule.example_shape()


class RuleOption:
    """An attribute of a net's that is its rule's of the same name."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, net: RuleNet | None, owner: type) -> Any:
        return self if net is None else getattr(net.rule, self._name)

    def __set__(self, net: RuleNet, value: object) -> None:
        setattr(net.rule, self._name, value)
