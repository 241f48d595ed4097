"""A rule as a Sonnet module, which holds its weights."""

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np
import optree
import sonnet as snt
import tensorflow as tf

from l2l._support.signatures import parameters
from l2l._tensorflow.graphs import Tensors
from l2l.nets.arrays import Shape
from l2l.nets.initializers import Initializers, drawn_weights
from l2l.nets.layers import StackRule
from l2l.nets.modules.arrays import TENSORFLOW, name_of
from l2l.nets.modules.net import Net
from l2l.nets.rule import Context, Rule, State, WholeModelRule, initial_weight_arrays
from l2l.nets.stepper import (
    Chosen,
    Group,
    StackedStates,
    States,
    Stepper,
    StepSettings,
    VariableInputs,
    with_validation,
)

Feedback = tuple[tf.Tensor, Tensors] | tuple[()]  # a validation loss and its gradients, if there is validation data

_NET_ID = "net"
_LIVE_OPTIONS = ("scale", "kernel_shape", "learning_rate", "beta1", "beta2", "epsilon")  # They are attributes too.
SONNET_INITIALIZERS = Initializers(
    named={
        "zeros": snt.initializers.Zeros(),
        "ones": snt.initializers.Ones(),
        "random_normal": snt.initializers.RandomNormal(),
        "random_uniform": snt.initializers.RandomUniform(),
        "truncated_normal": snt.initializers.TruncatedNormal(),
        "glorot_uniform": snt.initializers.VarianceScaling(1.0, "fan_avg", "uniform"),
        "glorot_normal": snt.initializers.VarianceScaling(1.0, "fan_avg", "truncated_normal"),
        "variance_scaling": snt.initializers.VarianceScaling(),
    },
    truncated_normal=lambda stddev: snt.initializers.TruncatedNormal(stddev=stddev),
    dtype=tf.float32,
)


class RuleNet(Net):
    """Runs a rule in TensorFlow.

    Args:
        rule: The net's definition.
        start: The weights' first values, in place of the rule's.
        name: The module's name.
    """

    def __init__(self, rule: Rule, start: Mapping[str, np.ndarray] | None = None, name: str | None = None) -> None:
        super().__init__(name=name)
        self.rule = rule
        self.has_reviews = rule.has_reviews
        start = start or initial_weight_arrays(rule)
        self.weight_names = tuple(start)
        self.weights = [tf.Variable(value, name=weight_name) for weight_name, value in start.items()]

    def initial_state(self, value: tf.Tensor) -> State:
        return self.rule.initial_state(TENSORFLOW, tf.convert_to_tensor(value))

    def __call__(self, gradient: tf.Tensor, state: State, context: Context | None = None) -> tuple[tf.Tensor, State]:
        gradient = tf.convert_to_tensor(gradient)
        context = context or Context(tf.zeros_like(gradient), tf.constant(0))
        weights = {name: tf.cast(weight, gradient.dtype) for name, weight in self._named_weights().items()}
        return self.rule.step(TENSORFLOW, weights, gradient, state, context)

    def check_shape(self, shape: Shape) -> None:
        self.rule.check_shape(shape)

    def example_shape(self) -> Shape:
        return self.rule.example_shape()

    def initial_model_state(self, values: Tensors) -> State:
        if not self._is_stacked():
            return super().initial_model_state(values)
        stepper = self._stepper()
        states = [stepper.first_states([_NET_ID], value) for value in values]
        return stepper.stacked(stepper.groups(values, states), states)

    def step_model(self, gradients: Tensors, state: State, contexts: list[Context]) -> tuple[Tensors, State]:
        if not self._is_stacked():
            total = self._total(state)
            return super().step_model(gradients, state, [context._replace(total=total) for context in contexts])
        arguments = self._arguments(gradients, state, contexts)
        steps, state = self._stepper().step_stacked(*arguments)
        return [TENSORFLOW.cast(step, context.value) for step, context in zip(steps, contexts, strict=True)], state

    def review_model(self, gradients: Tensors, state: State, contexts: list[Context], feedback: Feedback) -> State:
        """Computes the model state after the rule's review."""
        settings, inputs, groups, stacked = self._arguments(gradients, state, contexts)
        loss, validation_gradients = feedback or (None, None)
        informed = settings._replace(validation_loss=loss), with_validation(inputs, validation_gradients)
        reviewed = self._stepper().review_stacked(*informed, groups, stacked)
        if self._is_stacked():
            return reviewed
        separate = self._stepper().unstacked(groups, reviewed, old=_flattened(state))
        return optree.tree_structure(state).unflatten(optree.tree_leaves(separate))

    def model_hyperparameters(self, names: list[str], state: State, contexts: list[Context]) -> Chosen:
        """Collects the rule's `hyperparameters` for its variables in a model, under these names."""
        settings, inputs, groups, stacked = self._arguments([None] * len(names), state, contexts)
        separate = self._stepper().unstacked(groups, stacked, old=[{}] * len(names))
        return self._stepper().hyperparameters(settings, dict(zip(names, inputs, strict=True)), separate)

    def _arguments(
        self, gradients: Tensors, state: State, contexts: list[Context]
    ) -> tuple[StepSettings, list[VariableInputs], list[Group], StackedStates]:
        """Gives the arguments of `Stepper.step_stacked`."""
        stepper = self._stepper()
        _, step, horizon, *_ = contexts[0]
        values = [context.value for context in contexts]
        groups = stepper.groups(values, [[_NET_ID]] * len(values))
        stacked = state if self._is_stacked() else stepper.stacked(groups, _flattened(state))
        steps_left = None if horizon is None else horizon - step
        totals = stepper.stacked_totals(values, groups, stacked)
        inputs = [VariableInputs(gradient, value, step) for gradient, value in zip(gradients, values, strict=True)]
        return StepSettings({_NET_ID: self._named_weights()}, steps_left, totals), inputs, groups, stacked

    def _named_weights(self) -> dict[str, tf.Variable]:
        return dict(zip(self.weight_names, self.weights, strict=True))

    def _is_stacked(self) -> bool:
        """Whether the rule takes the whole model at once. A user's subclass must get each variable's call."""
        return type(self).__module__.startswith("l2l.") and isinstance(self.rule, WholeModelRule)

    def _stepper(self) -> Stepper:
        return Stepper(TENSORFLOW, {_NET_ID: self.rule}, batch_limit=0)

    def _total(self, states: list[State]) -> tf.Tensor | None:
        """Sums what the rule's variables share, in the first one's type."""
        parts = list(map(self.rule.shared, states))
        return None if parts[0] is None else tf.add_n([TENSORFLOW.cast(part, parts[0]) for part in parts])


def _flattened(states: list[State]) -> list[States]:
    return [{_NET_ID: optree.tree_leaves(state)} for state in states]


def module_class(rule_class: type[Rule]) -> type[RuleNet]:
    """Makes the Sonnet class that `l2l.nets` exports for a built-in rule, with its name, options and docstring."""
    options = parameters(rule_class)
    signature = inspect.Signature(
        [inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD), *options.values()]
    )

    def __init__(self: RuleNet, *arguments: Any, **named: Any) -> None:
        _, *given = signature.bind(self, *arguments, **named).arguments.items()
        values = {option: name_of(value) or value for option, value in given}
        rule = rule_class(**values)
        start = drawn_weights(rule, SONNET_INITIALIZERS) if isinstance(rule, StackRule) else None
        RuleNet.__init__(self, rule, start, values.get("name"))

    __init__.__signature__ = signature  # type: ignore[attr-defined]
    members: dict[str, object] = {"__init__": __init__, "__doc__": rule_class.__doc__, "__module__": "l2l.nets"}
    members |= {option: _rule_attribute(option) for option in _LIVE_OPTIONS if option in options}
    return type(rule_class.__name__, (RuleNet,), members)


def _rule_attribute(name: str) -> property:
    return property(lambda net: getattr(net.rule, name), lambda net, value: setattr(net.rule, name, value))
