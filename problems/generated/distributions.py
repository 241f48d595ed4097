"""Random data for the generated tasks. Each episode draws its own inputs, teacher and noise."""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from problems.data.mnist import MNIST
from problems.data.sources import CLASSES, load

TEACHER_WIDTH = 24
MEANING_SIZE = 6
CLEAN_SHARE = 0.35  # of regressions


class Examples(NamedTuple):
    """Inputs and targets, with a row for each example."""

    inputs: tf.Tensor
    targets: tf.Tensor  # classes, or a vector for each example


class Distribution(NamedTuple):
    """A way to draw a data set."""

    draw: Callable[[int], Examples]  # that many, with a new teacher
    outputs: int
    symbols: int = 0  # if the inputs are ids


def log_uniform(low: float, high: float, shape: tuple[int, ...] = ()) -> tf.Tensor:
    """Draws numbers whose logarithms are uniform."""
    return tf.exp(tf.random.uniform(shape, math.log(low), math.log(high)))


def sometimes(chance: float, value: tf.Tensor | float, otherwise: tf.Tensor | float) -> tf.Tensor:
    """Gives `value` with this chance, and otherwise the other."""
    return tf.where(tf.random.uniform([]) < chance, value, otherwise)


def table(features: int, outputs: int, is_regression: bool, clean_share: float = CLEAN_SHARE) -> Distribution:
    """Makes tables of correlated columns, not always centred or scaled, whose teacher may need only some."""

    def draw(count: int) -> Examples:
        causes = tf.random.normal([count, features])
        relevance = tf.range(1.0, features + 1) ** -tf.random.uniform([], 0, 2)
        scores = _teacher(causes * tf.nn.l2_normalize(relevance), outputs, log_uniform(0.5, 1 + 12 / features))
        spectrum = tf.range(1.0, features + 1) ** -tf.random.uniform([], 0, 1)
        mixed = causes @ (tf.nn.l2_normalize(spectrum)[:, None] * tf.random.normal([features, features]))
        inputs = sometimes(0.5, mixed, causes) + sometimes(0.3, 1.5 * tf.random.normal([features]), 0.0)
        inputs *= sometimes(0.2, log_uniform(0.2, 20), 1.0)
        return Examples(inputs, _observed(scores, is_regression, clean_share))

    return Distribution(draw, outputs)


def digits(side: int, is_regression: bool) -> Distribution:
    """Makes MNIST's images with more or less noise, to classify or to reconstruct."""

    def draw(count: int) -> Examples:
        all_images, all_labels = _mnist(side)
        rows = tf.random.uniform([count], 0, len(all_images), tf.int32)
        images = tf.gather(all_images, rows)
        inputs = images + sometimes(0.6, tf.random.uniform([], 0, 0.5), 0.0) * tf.random.normal(images.shape)
        inputs = sometimes(0.4, 4 * (inputs - tf.reduce_mean(inputs)), inputs + sometimes(0.3, 0.4, 0.0))
        if is_regression:
            return Examples(inputs, tf.reshape(images, [count, -1]))
        return Examples(inputs, _mislabelled(tf.gather(all_labels, rows), CLASSES))

    return Distribution(draw, side * side if is_regression else CLASSES)


def language(symbols: int, length: int) -> Distribution:
    """Makes texts for predicting the next symbol. Each depends on the last few, and some are far more common."""

    def draw(count: int) -> Examples:
        meanings = tf.random.normal([symbols, 2 * MEANING_SIZE])
        memory = tf.random.normal([2 * MEANING_SIZE] * 2) * tf.random.uniform([], 0.1, 0.5)
        readout = tf.random.normal([2 * MEANING_SIZE, symbols]) * log_uniform(0.5, 3)
        prior = -tf.math.log(tf.range(1.0, symbols + 1))
        state = tf.zeros([count, 2 * MEANING_SIZE])
        text = []
        for _ in range(length + 1):
            text.append(_sampled(state @ readout + prior))
            state = tf.tanh(state @ memory + tf.gather(meanings, text[-1]))
        return Examples(tf.stack(text[:-1], 1), tf.stack(text[1:], 1))

    return Distribution(draw, symbols, symbols)


def puzzle(symbols: int, length: int) -> Distribution:
    """Makes sequences without noise, whose target is an earlier symbol or a function of that and the present one."""

    def draw(count: int) -> Examples:
        text = tf.random.uniform([count, length], 0, symbols, tf.int32)
        places = tf.cast(tf.random.uniform([length]) * tf.range(length, dtype=tf.float32), tf.int32)
        earlier = tf.gather(text, sometimes(0.5, places, tf.maximum(tf.range(length) - 2, 0)), axis=1)
        answers = tf.random.uniform([symbols * symbols], 0, symbols, tf.int32)
        return Examples(text, sometimes(0.3, earlier, tf.gather(answers, symbols * text + earlier)))

    return Distribution(draw, symbols, symbols)


def ids(symbols: int, length: int, outputs: int, is_regression: bool) -> Distribution:
    """Makes data whose target is a function of a few ids, most of which are rare."""

    def draw(count: int) -> Examples:
        skew = log_uniform(0.3, 1.5)
        chosen = tf.cast(float(symbols) ** (tf.random.uniform([count, length]) ** skew), tf.int32) % symbols
        meanings = tf.gather(tf.random.normal([symbols, MEANING_SIZE]), chosen)
        together = (
            tf.reduce_sum(meanings, 1) / math.sqrt(length) + tf.random.uniform([]) * meanings[:, 0] * meanings[:, 1]
        )
        return Examples(chosen, _observed(_teacher(together, outputs, log_uniform(0.1, 0.6)), is_regression))

    return Distribution(draw, outputs, symbols)


def pairs(symbols: int) -> Distribution:
    """Makes noisy entries of a matrix of low rank."""

    def draw(count: int) -> Examples:
        chosen = tf.cast(symbols * tf.random.uniform([count, 2]) ** log_uniform(1, 3), tf.int32)
        strengths = tf.range(1.0, MEANING_SIZE + 1) ** -tf.random.uniform([], 0.5, 2)
        meanings = tf.gather(tf.random.normal([symbols, MEANING_SIZE]), chosen)
        scores = tf.reduce_sum(tf.reduce_prod(meanings, 1) * tf.nn.l2_normalize(strengths), 1, keepdims=True)
        return Examples(chosen, scores + log_uniform(0.1, 0.8) * tf.random.normal(scores.shape))

    return Distribution(draw, 1, symbols)


@cache
def _mnist(side: int) -> tuple[tf.Tensor, tf.Tensor]:
    images, labels = load(MNIST)["train"]
    patch = 24 // side
    middles = images[:, 2:26, 2:26].reshape(-1, side, patch, side, patch)
    with tf.init_scope():
        return tf.constant(middles.mean(axis=(2, 4), dtype=np.float32) / 255), tf.constant(labels)


def _teacher(causes: tf.Tensor, outputs: int, frequency: tf.Tensor) -> tf.Tensor:
    """Applies a random network, whose scores have a variance of 1."""
    angles = causes @ (frequency * tf.random.normal([causes.shape[1], TEACHER_WIDTH])) + tf.random.normal(
        [TEACHER_WIDTH]
    )
    scores = sometimes(0.5, tf.sin(angles), tf.nn.relu(angles)) @ tf.random.normal([TEACHER_WIDTH, outputs])
    mean, variance = tf.nn.moments(scores, [0])
    return (scores - mean) * tf.math.rsqrt(variance + 1e-12)


def _observed(scores: tf.Tensor, is_regression: bool, clean_share: float = CLEAN_SHARE) -> tf.Tensor:
    if not is_regression:
        return _mislabelled(_sampled(log_uniform(2, 30) * scores), scores.shape[1])
    noisy = scores + sometimes(clean_share, 0.01, log_uniform(0.1, 1)) * tf.random.normal(scores.shape)
    return sometimes(0.35, log_uniform(0.1, 50) * (noisy + tf.random.uniform([], 0, 3)), noisy)


def _sampled(logits: tf.Tensor) -> tf.Tensor:
    return tf.random.categorical(logits, 1, tf.int32)[:, 0]


def _mislabelled(labels: tf.Tensor, classes: int) -> tf.Tensor:
    is_wrong = tf.random.uniform(labels.shape) < sometimes(0.25, tf.random.uniform([], 0, 0.4), 0.0)
    return tf.where(is_wrong, tf.random.uniform(labels.shape, 0, classes, tf.int32), labels)
