"""The small problems that `general` was trained on, besides the built-in ones. Their data is MNIST or random."""

from collections.abc import Iterable
from functools import cache

import numpy as np
import sonnet as snt
import tensorflow as tf

import problems
from problems.data.mnist import MNIST
from problems.data.sources import load
from problems.models import ACTIVATIONS
from problems.seeds import Problem

FLOOR = 0.01  # added to losses that can vanish, or the log objective would pay for overfitting without end
VARIANCE_EPSILON = 1e-3
GLOROT = snt.initializers.VarianceScaling(1.0, "fan_avg", "uniform")


@cache
def _mnist(side: int) -> tuple[tf.Tensor, tf.Tensor]:
    images, labels = load(MNIST)["train"]
    patch = images.shape[1] // side
    pooled = images.reshape(-1, side, patch, side, patch).mean(axis=(2, 4), dtype=np.float32) / 255
    with tf.init_scope():
        return tf.constant(pooled), tf.constant(labels)


def _batch(side: int, size: int, seed: tf.Tensor) -> list[tf.Tensor]:
    images, labels = _mnist(side)
    chosen = tf.random.stateless_uniform([size], seed, 0, len(images), tf.int32)
    return [tf.gather(images, chosen), tf.gather(labels, chosen)]


def _dense(inputs: tf.Tensor, size: int) -> tf.Tensor:
    return snt.Linear(size, w_init=GLOROT)(inputs)


def _random_matrix(rows: int, columns: int) -> tf.Variable:
    """Makes a matrix that is drawn for each episode, and never stepped."""
    return tf.Variable(tf.random.normal([rows, columns]) / rows**0.5, trainable=False)


def _normalized(inputs: tf.Tensor, axes: Iterable[int] = (-1,)) -> tf.Tensor:
    mean, variance = tf.nn.moments(inputs, list(axes), keepdims=True)
    gain = tf.Variable(tf.ones(inputs.shape[-1:]))
    offset = tf.Variable(tf.zeros(inputs.shape[-1:]))
    return (inputs - mean) * (tf.math.rsqrt(variance + VARIANCE_EPSILON) * gain) + offset


def _hidden(inputs: tf.Tensor, sizes: Iterable[int], activation: str, norm: str | None = None) -> tf.Tensor:
    for size in sizes:
        inputs = _dense(inputs, size)
        if norm:
            inputs = _normalized(inputs, axes=[0 if norm == "batch" else 1])
        inputs = ACTIVATIONS[activation](inputs)
    return inputs


def _cross_entropy(inputs: tf.Tensor, labels: tf.Tensor, classes: int = 10) -> tf.Tensor:
    return tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, _dense(inputs, classes))) + FLOOR


def perceptron(
    side: int, width: int, depth: int, activation: str, norm: str | None, gain: float, batch_size: int
) -> Problem:
    """An MLP on pooled MNIST. `gain` multiplies the inputs, as when they aren't scaled with care."""

    def loss(seed: tf.Tensor) -> tf.Tensor:
        images, labels = _batch(side, batch_size, seed)
        return _cross_entropy(_hidden(snt.flatten(images) * gain, [width] * depth, activation, norm), labels)

    return loss


def autoencoder(width: int, code: int, activation: str, batch_size: int) -> Problem:
    """An autoencoder of pooled MNIST."""

    def loss(seed: tf.Tensor) -> tf.Tensor:
        images = snt.flatten(_batch(7, batch_size, seed)[0])
        outputs = _dense(_hidden(images, [width, code, width], activation), images.shape[1])
        if activation != "tanh":
            outputs = tf.sigmoid(outputs)
        return tf.reduce_mean(tf.square(outputs - images))

    return loss


def regression(inputs: int, width: int, depth: int, activation: str, gain: float, noise: float) -> Problem:
    """An MLP that fits a random function of correlated inputs, whose values are about `gain`."""

    def loss(seed: tf.Tensor) -> tf.Tensor:
        outputs = 1 + inputs % 3
        mixing = _random_matrix(inputs, inputs)
        teacher = _random_matrix(inputs, 8)
        head = _random_matrix(8, outputs)
        x = tf.random.normal([64, inputs]) @ mixing
        features = tf.sin(2 * x @ teacher) if depth else x @ teacher
        targets = 1 + features @ head
        targets = gain * (targets + noise * tf.random.normal(targets.shape))
        predictions = _dense(_hidden(x, [width] * depth, activation), outputs)
        return tf.reduce_mean(tf.square(predictions - targets))

    return loss


def convolutions(channels: int, norm: bool, batch_size: int) -> Problem:
    """Two strided convolutions on pooled MNIST."""

    def loss(seed: tf.Tensor) -> tf.Tensor:
        images, labels = _batch(14, batch_size, seed)
        images = images[..., None]
        for size in (channels, 2 * channels):
            images = snt.Conv2D(size, 3, stride=2, padding="VALID", w_init=GLOROT)(images)
            images = tf.nn.relu(_normalized(images, [0, 1, 2]) if norm else images)
        return _cross_entropy(snt.flatten(images), labels)

    return loss


def recurrent(width: int, gated: bool, batch_size: int) -> Problem:
    """A recurrent net that reads pooled MNIST a row at a time."""

    def loss(seed: tf.Tensor) -> tf.Tensor:
        images, labels = _batch(7, batch_size, seed)
        hidden = tf.zeros([batch_size, width])
        size = 2 * width if gated else width
        feedback = snt.Linear(size, with_bias=False, w_init=GLOROT)
        for row in tf.unstack(_dense(images, size), axis=1):
            if gated:
                keep, candidate = tf.split(row + feedback(hidden), 2, axis=1)
                hidden += tf.sigmoid(keep) * (tf.tanh(candidate) - hidden)
            else:
                hidden = tf.tanh(row + feedback(hidden))
        return _cross_entropy(hidden, labels)

    return loss


def _embedded(ids: tf.Tensor, count: int, width: int) -> tf.Tensor:
    return tf.gather(tf.Variable(tf.random.uniform([count, width], -0.05, 0.05)), ids)


def attention(width: int, batch_size: int) -> Problem:
    """One block of self-attention over an image's rows."""

    def loss(seed: tf.Tensor) -> tf.Tensor:
        images, labels = _batch(7, batch_size, seed)
        rows = _dense(images, width) + _embedded(tf.range(7), 7, width)
        queries, keys, values = tf.split(_dense(_normalized(rows), 3 * width), 3, axis=2)
        rows += tf.nn.softmax(tf.matmul(queries, keys, transpose_b=True) / width**0.5) @ values
        return _cross_entropy(tf.reduce_mean(tf.nn.relu(_dense(rows, 2 * width)), axis=1), labels)

    return loss


def embeddings(symbols: int, width: int, batch_size: int) -> Problem:
    """An MLP that predicts a random function of two symbols, of which some are far more common than others."""

    def loss(seed: tf.Tensor) -> tf.Tensor:
        meanings = tf.Variable(tf.random.normal([symbols, 16]), trainable=False)
        pairs = tf.cast(symbols ** tf.random.uniform([batch_size, 2]), tf.int32) - 1
        labels = tf.random.categorical(3 * tf.reduce_prod(tf.gather(meanings, pairs), axis=1), 1)[:, 0]
        embedded = snt.flatten(_embedded(pairs, symbols, width))
        return _cross_entropy(_hidden(embedded, [2 * width], "relu"), labels, classes=16)

    return loss


def built_in(name: str, **options: object) -> Problem:
    """One of the built-in problems, with the floor added to its loss."""
    problem = getattr(problems, name)(**options)
    return lambda seed: problem(seed) + FLOOR
