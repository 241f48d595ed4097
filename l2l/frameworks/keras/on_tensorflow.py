"""Keras's TensorFlow backend, which also runs nets that are written in TensorFlow."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import tensorflow as tf

from l2l._tensorflow import graphs
from l2l._tensorflow.private import plain_variable
from l2l.errors import UserError
from l2l.frameworks.keras.backend import Backend
from l2l.frameworks.nets import LoadedNet
from l2l.nets.arrays import Array, Arrays, Nest, Shape
from l2l.nets.modules.arrays import TENSORFLOW
from l2l.nets.rule import Context, NamedWeights, Rule, State

if TYPE_CHECKING:
    from l2l.checkpoint.net_set import NetSet
    from l2l.nets.modules.net import Net

_MOST_SMALL_ELEMENTS = 4096


class TensorFlowRule(Rule):
    """A net in a rule's place. It reads its own variables, which the optimizer shares, and its state is a flat list."""

    can_batch = False

    def __init__(self, net: "Net", variables: dict[str, tf.Variable]) -> None:
        self.tensorflow_variables = variables
        self._net = net
        self._step = graphs.compiled(self._flat_step)  # so that variables of one shape share a trace

    def initial_state(self, xp: Arrays, value: Array) -> State:
        return [tf.convert_to_tensor(leaf) for leaf in tf.nest.flatten(self._net.initial_state(value))]

    def step(
        self, xp: Arrays, weights: NamedWeights, gradient: Array, state: State, context: Context
    ) -> tuple[Array, State]:
        return self._step(gradient, state, context)

    def check_shape(self, shape: Shape) -> None:
        self._net.check_shape(shape)

    def _flat_step(self, gradient: tf.Tensor, leaves: Sequence[tf.Tensor], context: Context) -> tuple[Array, State]:
        state = tf.nest.pack_sequence_as(self._net.initial_state(context.value), leaves)
        step, state = self._net(gradient, state, context)
        return step, tf.nest.flatten(state)


@contextmanager
def _unmirrored() -> Iterator[None]:
    """Makes variables within that all replicas share, since a net's weights are only read."""
    with tf.init_scope(), tf.variable_creator_scope(lambda _, **given: plain_variable(**given)):
        yield


def _adapt(net_id: str, source: "NetSet | Path") -> LoadedNet:
    from l2l.checkpoint.net_set import NetSet  # Only such a net needs Sonnet.
    from l2l.nets.modules.weights import named_variables

    with _unmirrored():
        net_set = NetSet(**{net_id: {"net_path": source}}) if isinstance(source, Path) else copy.deepcopy(source)
    net = net_set.nets[net_id]
    if net.has_reviews:
        raise UserError(
            "a net with reviews runs in Keras only as a subclass of l2l.nets.Rule, or as it is built in", net_id
        )
    variables = named_variables(net)
    weights = {name: variable.numpy() for name, variable in variables.items()}
    return LoadedNet(TensorFlowRule(net, variables), weights, net_set.describe(net_id))


def _value_and_gradients(function: Callable[..., Array]) -> Callable[..., Nest]:
    def differentiated(values: list[Array], *others: Nest) -> Nest:
        values = list(map(tf.convert_to_tensor, values))  # A tape can't watch a mirrored variable outside a replica.
        with tf.GradientTape() as tape:
            tape.watch(values)
            loss = function(values, *others)
        return loss, graphs.gradient(tape, loss, values)

    return differentiated


def _matmul(a: tf.Tensor, b: tf.Tensor, transpose_a: bool = False) -> tf.Tensor:
    """Keeps stacks of small matrices from oneDNN, whose set-up takes longer than their product."""
    if _is_small_stack(a) and _is_small_stack(b):
        return tf.raw_ops.BatchMatMulV3(x=a, y=b, Tout=a.dtype, adj_x=transpose_a)
    return tf.matmul(a, b, transpose_a)


def _is_small_stack(tensor: tf.Tensor) -> bool:
    shape = tensor.shape
    return shape.is_fully_defined() and shape.rank > 2 and shape.num_elements() <= _MOST_SMALL_ELEMENTS


BACKEND = Backend(
    xp=replace(TENSORFLOW, matmul=_matmul),
    compiled=graphs.compiled,
    rounded=lambda array, like: tf.cast(tf.cast(array, like.dtype), array.dtype),
    value_and_gradients=_value_and_gradients,
    adapt=_adapt,
    dense=tf.convert_to_tensor,
    outside_graphs=tf.init_scope,
    is_distributed=tf.distribute.has_strategy,
    replicas=lambda: tf.distribute.get_strategy().num_replicas_in_sync,
)
