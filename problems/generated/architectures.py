"""The generated tasks' models, as functions of their inputs that ask for their weights as they go."""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple

import tensorflow as tf

from problems.models import ACTIVATIONS

Role = Literal["matrix", "last", "table", "bias", "gain"]
Weights = Callable[[Role, list[int]], tf.Tensor]  # gives the next one, of this shape

VARIANCE_EPSILON = 1e-5


class Layers(NamedTuple):
    """A model's choices, and the layers that follow from them."""

    weights: Weights
    width: int
    depth: int
    activation: str
    norm: str | None  # "layer" or "batch"
    is_residual: bool
    has_biases: bool

    def dense(self, x: tf.Tensor, size: int, role: Role = "matrix") -> tf.Tensor:
        """Applies a dense layer."""
        return self._biased(_times(x, self.weights(role, [x.shape[-1], size])))

    def embedded(self, ids: tf.Tensor, symbols: int) -> tf.Tensor:
        """Embeds ids by a product, whose gradient XLA batches."""
        return _times(tf.one_hot(ids, symbols), self.weights("table", [symbols, self.width]))

    def convolved(self, images: tf.Tensor, size: int, stride: int, padding: int = 0) -> tf.Tensor:
        """Applies a 3×3 convolution as a product with patches, since XLA's convolutions are slow."""
        images = tf.pad(images, [[0, 0], [padding, padding], [padding, padding], [0, 0]])
        _, side, _, channels = images.shape
        starts = range(0, side - 2, stride)
        places = [
            (row + i) * side + column + j for row in starts for column in starts for i in range(3) for j in range(3)
        ]
        pixels = tf.reshape(tf.transpose(images, [0, 3, 1, 2]), [-1, channels, side * side])
        patches = tf.transpose(_times(pixels, tf.one_hot(places, side * side, axis=0)), [0, 2, 1])
        patches = tf.reshape(patches, [-1, len(starts), len(starts), 9 * channels])
        return self._biased(_times(patches, tf.reshape(self.weights("matrix", [3, 3, channels, size]), [-1, size])))

    def normalized(self, x: tf.Tensor) -> tf.Tensor:
        """Applies the model's normalization, if it has one."""
        if not self.norm:
            return x
        axes = [-1] if self.norm == "layer" else list(range(x.shape.rank - 1))
        mean, variance = tf.nn.moments(x, axes, keepdims=True)
        return self._biased(
            (x - mean) * tf.math.rsqrt(variance + VARIANCE_EPSILON) * self.weights("gain", [x.shape[-1]])
        )

    def activated(self, x: tf.Tensor) -> tf.Tensor:
        """Applies the model's activation."""
        return ACTIVATIONS[self.activation](x)

    def feed_forward(self, x: tf.Tensor) -> tf.Tensor:
        """Applies a residual block of two dense layers."""
        return x + self.dense(self.activated(self.dense(self.normalized(x), 2 * self.width)), self.width)

    def _biased(self, x: tf.Tensor) -> tf.Tensor:
        return x + self.weights("bias", [x.shape[-1]]) if self.has_biases else x


def perceptron(layers: Layers, x: tf.Tensor) -> tf.Tensor:
    """Computes an MLP's last hidden layer."""
    x = tf.reshape(x, [x.shape[0], -1])
    for depth in range(layers.depth):
        if layers.is_residual:
            x = layers.feed_forward(x) if depth else layers.dense(x, layers.width)
        else:
            x = layers.activated(layers.normalized(layers.dense(x, layers.width)))
    return x


def convolutional(layers: Layers, images: tf.Tensor) -> tf.Tensor:
    """Computes the features of up to three convolutions."""
    x = layers.activated(layers.normalized(layers.convolved(images[..., None], layers.width // 2, stride=2)))
    if layers.is_residual:
        x += layers.activated(layers.normalized(layers.convolved(x, layers.width // 2, stride=1, padding=1)))
    if layers.depth > 1:
        x = layers.activated(layers.normalized(layers.convolved(x, layers.width, stride=1)))
    return tf.reshape(x, [x.shape[0], -1])


def gru(layers: Layers, x: tf.Tensor) -> tf.Tensor:
    """Computes a GRU's output at each position."""
    feedback = layers.weights("matrix", [layers.width, 3 * layers.width])
    hidden = [tf.zeros([x.shape[0], layers.width])]
    for row in tf.unstack(layers.dense(x, 3 * layers.width), axis=1):
        reset, keep, candidate = tf.split(row, 3, axis=1)
        more_reset, more_keep, recalled = tf.split(hidden[-1] @ feedback, 3, axis=1)
        candidate = tf.tanh(candidate + tf.sigmoid(reset + more_reset) * recalled)
        hidden.append(candidate + tf.sigmoid(keep + more_keep) * (hidden[-1] - candidate))
    return tf.stack(hidden[1:], axis=1)


def lstm(layers: Layers, x: tf.Tensor) -> tf.Tensor:
    """Computes an LSTM's output at each position."""
    feedback = layers.weights("matrix", [layers.width, 4 * layers.width])
    hidden = [tf.zeros([x.shape[0], layers.width])]
    cell = hidden[0]
    for row in tf.unstack(layers.dense(x, 4 * layers.width), axis=1):
        write, keep, read, candidate = tf.split(row + hidden[-1] @ feedback, 4, axis=1)
        cell = tf.sigmoid(keep) * cell + tf.sigmoid(write) * tf.tanh(candidate)
        hidden.append(tf.sigmoid(read) * tf.tanh(cell))
    return tf.stack(hidden[1:], axis=1)


def transformer(layers: Layers, x: tf.Tensor) -> tf.Tensor:
    """Computes a causal transformer's output at each position."""
    length = x.shape[1]
    future = 1e4 * (1 - tf.linalg.band_part(tf.ones([length, length]), -1, 0))
    x += layers.weights("table", [length, layers.width])
    for _ in range(layers.depth):
        queries, keys, values = tf.split(layers.dense(layers.normalized(x), 3 * layers.width), 3, axis=2)
        attention = tf.nn.softmax(tf.matmul(queries, keys, transpose_b=True) / math.sqrt(layers.width) - future)
        x += layers.dense(attention @ values, layers.width)
        x = layers.feed_forward(x)
    return layers.normalized(x)


def _times(x: tf.Tensor, matrix: tf.Tensor) -> tf.Tensor:
    """Multiplies the last axis by a matrix, as one product."""
    product = tf.reshape(x, [-1, x.shape[-1]]) @ matrix
    return tf.reshape(product, [*x.shape[:-1], matrix.shape[1]])
