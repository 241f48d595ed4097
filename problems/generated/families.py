"""The families of small tasks that `general-2` was trained on. A number and a kind give a task."""

import random
from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from problems.generated import architectures, distributions
from problems.generated.architectures import Layers, Weights
from problems.generated.distributions import Distribution
from problems.generated.problem import GeneratedProblem

LENGTH = 6  # of sequences
TRAINED_SHARE = 0.2
PLENTY = 30_000  # examples


class Architecture(NamedTuple):
    """A kind of task: its data, its model, and the ranges that its sizes are drawn from."""

    distribution: Distribution
    features: Callable[[Layers, tf.Tensor], tf.Tensor]  # all but the last layer
    widths: tuple[int, int]
    depths: tuple[int, ...]
    batch_sizes: tuple[int, int]
    has_last_layer: bool = True
    least_examples: int = 0
    most_examples: int = PLENTY


class Mix(NamedTuple):
    """The settings that all tasks of a family share."""

    plenty_share: float
    batch_factor: float
    validation_size: int
    width_factor: float = 1


def family(first: int, count: int, kinds: list[str], **mix: Any) -> list[GeneratedProblem]:
    """Makes `count` numbered tasks, whose kinds take turns. The other arguments are the fields of `Mix`."""
    return [task(number, kinds[number % len(kinds)], Mix(**mix)) for number in range(first, first + count)]


def task(number: int, kind: str, mix: Mix) -> GeneratedProblem:
    """Makes one task of a kind. Its number fixes its model, its sizes and how much data it has."""
    draw = random.Random(number)
    architecture = KINDS[kind](draw)
    is_trained = draw.random() < TRAINED_SHARE
    has_plenty = draw.random() < (mix.plenty_share / 3 if is_trained else mix.plenty_share)
    depth = draw.choice(architecture.depths)
    choices: dict[str, Any] = {
        "width": round(mix.width_factor * _log_int(draw, *architecture.widths)),
        "depth": depth,
        "activation": draw.choice(["relu", "relu", "relu", "silu", "silu", "tanh", "tanh", "elu", "sigmoid"]),
        "norm": draw.choice([None, None, "layer", "batch"]),
        "is_residual": draw.random() < 0.4,
        "has_biases": draw.random() < (0.85 if depth < 3 else 0.4),
    }

    def model(weights: Weights, inputs: tf.Tensor) -> tf.Tensor:
        layers = Layers(weights, **choices)
        features = architecture.features(layers, inputs)
        return (
            layers.dense(features, architecture.distribution.outputs, "last")
            if architecture.has_last_layer
            else features
        )

    examples = PLENTY if has_plenty else _log_int(draw, 150, 2000 if is_trained else 6000)
    return GeneratedProblem(
        architecture.distribution,
        model,
        examples=min(max(examples, architecture.least_examples), architecture.most_examples),
        validation_size=mix.validation_size,
        batch_size=round(mix.batch_factor * _log_int(draw, *architecture.batch_sizes)),
        is_robust=draw.random() < 0.15,
        is_trained=is_trained,
    )


def _classification(draw: random.Random) -> Architecture:
    distribution = distributions.table(_log_int(draw, 4, 64), _log_int(draw, 2, 20), is_regression=False)
    return Architecture(distribution, architectures.perceptron, (16, 48), (1, 1, 2, 2, 3), (8, 96))


def _regression(draw: random.Random) -> Architecture:
    distribution = distributions.table(_log_int(draw, 2, 24), draw.choice([1, 1, 1, 2, 4]), is_regression=True)
    return Architecture(distribution, architectures.perceptron, (16, 40), (0, 1, 2, 2, 2, 3, 3, 3), (12, 96))


def _images(draw: random.Random) -> Architecture:
    distribution = distributions.digits(draw.choice([6, 8]), is_regression=draw.random() < 0.3)
    return Architecture(distribution, architectures.perceptron, (14, 40), (1, 2, 2, 3), (8, 64))


def _deep(draw: random.Random) -> Architecture:
    return draw.choice([_classification, _regression, _images])(draw)._replace(widths=(12, 22), depths=(3, 4, 5))


def _wide(draw: random.Random) -> Architecture:
    """Has far more weights than examples, as most real models do."""
    table = distributions.table(_log_int(draw, 100, 300), _log_int(draw, 2, 10), is_regression=False)
    distribution = draw.choice([table, table, distributions.digits(12, is_regression=False)])
    return Architecture(distribution, architectures.perceptron, (16, 32), (1, 2, 2), (24, 64), most_examples=4000)


def _large(draw: random.Random) -> Architecture:
    """Is as wide as the net's features tell apart, so that real models are not beyond all that it has seen."""
    table = distributions.table(_log_int(draw, 12, 48), _log_int(draw, 4, 30), is_regression=False)
    distribution = draw.choice(
        [table, distributions.digits(8, is_regression=False), distributions.digits(8, is_regression=True)]
    )
    return Architecture(
        distribution, architectures.perceptron, (48, 72), (1, 2, 2), (32, 80), least_examples=PLENTY // 3
    )


def _smooth(draw: random.Random) -> Architecture:
    """Has plenty of data without noise, so that nothing can be overfitted."""
    distribution = distributions.table(_log_int(draw, 2, 10), draw.choice([1, 2, 4]), is_regression=True, clean_share=1)
    return Architecture(distribution, architectures.perceptron, (24, 48), (2, 2, 3), (32, 96), least_examples=PLENTY)


def _residual(draw: random.Random) -> Architecture:
    def features(layers: Layers, x: tf.Tensor) -> tf.Tensor:
        return architectures.perceptron(layers._replace(is_residual=True, norm="layer"), x)

    return draw.choice([_classification, _images])(draw)._replace(features=features, widths=(14, 24), depths=(3, 4))


def _convolutional(draw: random.Random) -> Architecture:
    return Architecture(
        distributions.digits(8, is_regression=False), architectures.convolutional, (12, 28), (1, 2, 2), (8, 24)
    )


def _recurrent(draw: random.Random) -> Architecture:
    cell = draw.choice([architectures.gru, architectures.lstm])
    if draw.random() < 0.3:
        distribution = distributions.digits(LENGTH, is_regression=False)
        return Architecture(distribution, lambda layers, rows: cell(layers, rows)[:, -1], (12, 24), (1,), (8, 24))
    return _on_text(draw, cell, depths=(1,))


def _attention(draw: random.Random) -> Architecture:
    norm = draw.choice(["layer", "layer", "layer", None])
    return _on_text(draw, lambda layers, x: architectures.transformer(layers._replace(norm=norm), x), depths=(1,))


def _on_text(
    draw: random.Random, body: Callable[[Layers, tf.Tensor], tf.Tensor], depths: tuple[int, ...]
) -> Architecture:
    is_puzzle = draw.random() < 0.3
    distribution = (
        distributions.puzzle(draw.randint(5, 14), LENGTH)
        if is_puzzle
        else distributions.language(_log_int(draw, 12, 48), LENGTH)
    )
    return Architecture(
        distribution,
        lambda layers, ids: body(layers, layers.embedded(ids, distribution.symbols)),
        (12, 24),
        depths,
        (4, 16),
    )


def _sparse(draw: random.Random) -> Architecture:
    symbols = _log_int(draw, 80, 400)
    if draw.random() < 0.25:

        def product(layers: Layers, ids: tf.Tensor) -> tf.Tensor:
            first, second = tf.unstack(layers.embedded(ids, symbols), axis=1)
            return tf.reduce_sum(first * second, 1, keepdims=True)

        return Architecture(distributions.pairs(symbols), product, (6, 14), (0,), (12, 48), has_last_layer=False)
    is_bag = draw.random() < 0.5

    def features(layers: Layers, ids: tf.Tensor) -> tf.Tensor:
        rows = layers.embedded(ids, symbols)
        return architectures.perceptron(layers, tf.reduce_mean(rows, 1) if is_bag else rows)

    is_regression = draw.random() < 0.2
    distribution = distributions.ids(
        symbols, draw.randint(2, 4), 1 if is_regression else _log_int(draw, 3, 40), is_regression
    )
    return Architecture(distribution, features, (8, 16), (0, 1, 1), (8, 32))


def _log_int(draw: random.Random, low: int, high: int) -> int:
    return round(low * (high / low) ** draw.random())


KINDS = {
    "classification": _classification,
    "regression": _regression,
    "images": _images,
    "deep": _deep,
    "wide": _wide,
    "large": _large,
    "smooth": _smooth,
    "residual": _residual,
    "convolutional": _convolutional,
    "recurrent": _recurrent,
    "attention": _attention,
    "sparse": _sparse,
}
