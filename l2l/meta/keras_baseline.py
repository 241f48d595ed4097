"""A user's Keras optimizer as a net, so that it can be a baseline on a TensorFlow task."""

import reprlib
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from l2l._tensorflow import graphs
from l2l._tensorflow.graphs import Tensors
from l2l._tensorflow.private import plain_variable
from l2l.errors import UserError
from l2l.nets.modules.building import as_net
from l2l.nets.modules.net import Net
from l2l.nets.rule import Context, Rule, State


def baseline_net(make: Callable[[], object], names: list[str]) -> Net:
    """Turns the Keras optimizer, net or rule that `make` returns into a net for the variables of these names."""
    made = make()
    if isinstance(made, keras.optimizers.Optimizer):
        if made.built:
            raise UserError("should return a new optimizer each time, but this one has been used")
        return _KerasNet(make, names)
    if not isinstance(made, Net | Rule):
        raise UserError(f"given a rate, it should return a Keras optimizer or a net; got {reprlib.repr(made)}")
    return as_net(made)


class _Built(NamedTuple):
    """A Keras optimizer, with variables that stand in for a problem's."""

    optimizer: keras.optimizers.Optimizer
    stand_ins: list[keras.Variable]


class _KerasNet(Net):
    """Steps a whole model with a Keras optimizer. Its state is the values of that optimizer's variables."""

    def __init__(self, new_optimizer: Callable[[], keras.optimizers.Optimizer], names: list[str]) -> None:
        super().__init__()
        self._new_optimizer = new_optimizer
        self._names = names
        self._in_graphs: deque[_Built] = deque()  # A graph doesn't keep its variables alive. Sonnet skips a deque.

    def initial_model_state(self, values: Tensors) -> State:
        def first_state(*arrays: np.ndarray) -> list[np.ndarray]:
            """Builds an optimizer for this episode, since one may copy the variables when it is built."""
            return [variable.numpy() for variable in self._build(arrays).optimizer.variables]

        examples = self._build_for_graph(values).optimizer.variables
        state = tf.numpy_function(first_state, values, [example.dtype for example in examples])
        pairs = zip(tf.nest.flatten(state), examples, strict=True)
        return [tf.ensure_shape(tensor, example.shape) for tensor, example in pairs]

    def step_model(self, gradients: Tensors, state: State, contexts: list[Context]) -> tuple[Tensors, State]:
        values = [context.value for context in contexts]
        optimizer, stand_ins = self._build_for_graph(values)
        graphs.assign(_plain(stand_ins + optimizer.variables), [*values, *state])
        optimizer.apply(gradients, stand_ins)
        steps = list(map(tf.subtract, graphs.values_of(_plain(stand_ins)), values))
        return steps, graphs.values_of(_plain(optimizer.variables))

    def initial_state(self, value: tf.Tensor) -> State:
        return self.initial_model_state([value])

    def __call__(self, gradient: tf.Tensor, state: State, context: Context | None = None) -> tuple[tf.Tensor, State]:
        (step,), state = self.step_model([gradient], state, [context or Context(tf.zeros_like(gradient), 0)])
        return step, state

    def _build_for_graph(self, values: Tensors) -> _Built:
        zeros = [np.zeros(value.shape, value.dtype.as_numpy_dtype) for value in values]
        with tf.init_scope(), tf.variable_creator_scope(lambda _, **options: plain_variable(**options)):
            built = self._build(zeros)
        self._in_graphs.append(built)
        return built

    def _build(self, arrays: Sequence[np.ndarray]) -> _Built:
        stand_ins = list(map(_stand_in, self._names, arrays))
        optimizer = self._new_optimizer()
        optimizer.build(stand_ins)
        return _Built(optimizer, stand_ins)


def _stand_in(name: str, array: np.ndarray) -> keras.Variable:
    """Makes a Keras variable with this name, by which Keras's optimizers choose what to decay."""
    *scopes, last_name = name.split("/")
    with ExitStack() as stack:
        for scope in scopes:
            stack.enter_context(keras.name_scope(scope))
        return keras.Variable(array, dtype=array.dtype.name, name=last_name)


def _plain(variables: list[keras.Variable]) -> list[tf.Variable]:
    return [variable.value for variable in variables]
