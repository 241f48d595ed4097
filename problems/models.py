"""The networks that the supervised problems train."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import sonnet as snt
import tensorflow as tf

from problems import checks

ACTIVATIONS = {"sigmoid": tf.sigmoid, "relu": tf.nn.relu, "tanh": tf.tanh, "elu": tf.nn.elu, "silu": tf.nn.silu}


def sizes(name: str, layers: Sequence[int], width: int | None, depth: int | None) -> tuple[int, ...]:
    """`layers`, unless a width or a depth is given to take the place of theirs."""
    layers = checks.counts(name, layers)
    if width is None and depth is None:
        return layers
    width = (layers or (20,))[0] if width is None else checks.count("width", width)
    return (width,) * (len(layers) if depth is None else checks.count("depth", depth, 0))


class Network(NamedTuple):
    """Convolutions and then dense layers. Each call makes its variables."""

    channels: tuple[int, ...]
    layers: tuple[int, ...]
    activation: Callable[[tf.Tensor], tf.Tensor]
    batch_norm: bool
    stddev: float | None

    def __call__(self, inputs: tf.Tensor, outputs: int) -> tf.Tensor:
        start = None if self.stddev is None else snt.initializers.RandomNormal(stddev=self.stddev)
        with tf.name_scope("conv_net_2d"):
            for index, channels in enumerate(self.channels):
                inputs = snt.Conv2D(channels, 5, w_init=start, b_init=start, name=f"conv_2d_{index}")(inputs)
                inputs = tf.nn.max_pool2d(self._activate(inputs, index, start), 2, 2, "SAME")
        inputs = snt.flatten(inputs)
        with tf.name_scope("mlp"):
            for index, size in enumerate([*self.layers, outputs]):
                inputs = snt.Linear(size, w_init=start, b_init=start, name=f"linear_{index}")(inputs)
                if index < len(self.layers):
                    inputs = self._activate(inputs, index, start)
        return inputs

    def _activate(self, inputs: tf.Tensor, index: int, start: Any) -> tf.Tensor:
        if self.batch_norm:  # Always by the batch's own statistics, and with an offset but no scale.
            size = inputs.shape[-1]
            with tf.name_scope(f"batch_norm_{index}"):
                beta = tf.Variable((start or tf.zeros)([size], tf.float32), name="beta")
            images = inputs if inputs.shape.rank == 4 else inputs[:, None, None]
            inputs = tf.reshape(tf.compat.v1.nn.fused_batch_norm(images, tf.ones([size]), beta)[0], inputs.shape)
        return self.activation(inputs)


def network(
    layers: tuple[int, ...],
    activation: Any,
    stddev: float | None,
    channels: tuple[int, ...] = (),
    batch_norm: bool = False,
) -> Network:
    function = activation if callable(activation) else ACTIVATIONS[checks.one_of("activation", activation, ACTIVATIONS)]
    stddev = stddev if stddev is None else checks.number("stddev", stddev, 0)
    return Network(channels, layers, function, batch_norm, stddev)
