"""The networks that the supervised problems train."""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import sonnet as snt
import tensorflow as tf

from problems import checks

Activation = str | Callable[[tf.Tensor], tf.Tensor]

ACTIVATIONS = {"sigmoid": tf.sigmoid, "relu": tf.nn.relu, "tanh": tf.tanh, "elu": tf.nn.elu, "silu": tf.nn.silu}
_DEFAULT_WIDTH = 20
_KERNEL_SIZE = 5
_POOL_SIZE = 2


class Network(NamedTuple):
    """Convolutions and then dense layers. Each call makes its variables."""

    channels: tuple[int, ...]
    layers: tuple[int, ...]
    activation: Callable[[tf.Tensor], tf.Tensor]
    batch_norm: bool
    stddev: float | None

    def __call__(self, inputs: tf.Tensor, outputs: int, statistics_rows: int | None = None) -> tf.Tensor:
        """Computes the outputs.

        Batch normalization's statistics come from the first `statistics_rows` inputs, or from all.
        """
        start = None if self.stddev is None else snt.initializers.RandomNormal(stddev=self.stddev)
        hidden = inputs
        with tf.name_scope("conv_net_2d"):
            for index, channels in enumerate(self.channels):
                convolution = snt.Conv2D(channels, _KERNEL_SIZE, w_init=start, b_init=start, name=f"conv_2d_{index}")
                hidden = self._activate(convolution(hidden), index, start, statistics_rows)
                hidden = tf.nn.max_pool2d(hidden, _POOL_SIZE, _POOL_SIZE, "SAME")
        hidden = snt.flatten(hidden)
        with tf.name_scope("mlp"):
            for index, size in enumerate(self.layers):
                linear = snt.Linear(size, w_init=start, b_init=start, name=f"linear_{index}")
                hidden = self._activate(linear(hidden), index, start, statistics_rows)
            return snt.Linear(outputs, w_init=start, b_init=start, name=f"linear_{len(self.layers)}")(hidden)

    def check_size(self, example_shape: tf.TensorShape, batch_size: int) -> None:
        """Refuses a network whose weights or activations would be too large."""
        options = "width, the layers' sizes or batch_size"
        features = example_shape.num_elements()
        for inputs, outputs in itertools.pairwise([features, *self.layers]):
            checks.tensor_size(options, max(inputs, batch_size), outputs)
        for inputs, outputs in itertools.pairwise([example_shape[-1], *self.channels]):
            checks.tensor_size(options, _KERNEL_SIZE, _KERNEL_SIZE, inputs, outputs)
        checks.tensor_size(options, batch_size, features)

    def _activate(
        self, inputs: tf.Tensor, index: int, start: snt.initializers.Initializer | None, statistics_rows: int | None
    ) -> tf.Tensor:
        if self.batch_norm:
            with tf.name_scope(f"batch_norm_{index}"):
                offset = tf.Variable((start or tf.zeros)([inputs.shape[-1]], tf.float32), name="beta")
            inputs = _normalized(inputs, offset, statistics_rows)
        return self.activation(inputs)


def network(
    layers: tuple[int, ...],
    activation: Activation,
    stddev: float | None,
    channels: tuple[int, ...] = (),
    batch_norm: bool = False,
) -> Network:
    """Makes a network, from a problem's options."""
    if not callable(activation):
        activation = ACTIVATIONS[checks.one_of("activation", activation, ACTIVATIONS)]
    if stddev is not None:
        stddev = checks.number("stddev", stddev, least=0)
    return Network(channels, layers, activation, batch_norm, stddev)  # type: ignore[arg-type]


def sizes(name: str, layers: Sequence[int], width: int | None, depth: int | None) -> tuple[int, ...]:
    """Gives `layers`, unless a width or a depth is given to take the place of theirs."""
    layers = checks.counts(name, layers)
    if width is None and depth is None:
        return layers
    if width is None:
        width = layers[0] if layers else _DEFAULT_WIDTH
    if depth is None:
        depth = len(layers)
    return (checks.count("width", width),) * checks.count("depth", depth, least=0, most=checks.MAX_PARTS)


def _normalized(inputs: tf.Tensor, offset: tf.Variable, statistics_rows: int | None) -> tf.Tensor:
    """Applies batch normalization with an offset and no scale."""
    images = inputs if inputs.shape.rank == 4 else inputs[:, None, None]
    statistics = {}
    if statistics_rows:
        mean, variance = tf.nn.moments(images[:statistics_rows], [0, 1, 2])
        statistics = {"mean": mean, "variance": variance, "is_training": False}
    normalized, _, _ = tf.compat.v1.nn.fused_batch_norm(images, tf.ones(offset.shape), offset, **statistics)
    return tf.reshape(normalized, inputs.shape)
