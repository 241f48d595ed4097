"""A model and a data distribution as a problem, whose every episode has new data and a new start."""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import NamedTuple

import tensorflow as tf

from problems.generated.architectures import Role, Weights
from problems.generated.distributions import Distribution, Examples, log_uniform, sometimes

SOURCE_SIZE = 4096  # the examples that a trained start has learned from
PRETRAINING_STEPS = 300
PRETRAINING_BATCH_SIZE = 48
PRETRAINING_RATE = 0.02
CLASS_FLOOR = 0.02  # Floors are added to the validation loss, or its log would pay for fitting without end.
REGRESSION_FLOOR = 1e-3  # of the targets' variance

Model = Callable[[Weights, tf.Tensor], tf.Tensor]


class Start(NamedTuple):
    """The data and the first weights of one episode."""

    training: Examples
    validation: Examples
    used: tf.Tensor  # how many of the training examples
    weights: list[tf.Tensor]


class GeneratedProblem:
    """A problem with a validation loss, whose data and start are drawn for each episode.

    Args:
        distribution: Draws its data.
        model: Maps weights and inputs to logits or predictions.
        examples: The most that an episode trains on. It may have only a third of them.
        validation_size: The examples that it is scored on. With few, their noise hides small gains.
        batch_size: The examples in a step.
        is_robust: Whether a regression's loss is the absolute error, in place of its square.
        is_trained: Whether it starts from weights that were trained on related data.
    """

    def __init__(
        self,
        distribution: Distribution,
        model: Model,
        examples: int,
        validation_size: int,
        batch_size: int,
        is_robust: bool,
        is_trained: bool,
    ) -> None:
        self._distribution = distribution
        self._model = model
        self._examples = examples
        self._validation_size = validation_size
        self._batch_size = batch_size
        self._is_robust = is_robust
        self._is_trained = is_trained
        self._draw = tf.function(self._start, autograph=False)  # so that it is traced once

    def __call__(self, validation: bool = False) -> tf.Tensor:
        start = cache(self._draw)

        def variable(pick: Callable[[Start], tf.Tensor], trainable: bool = False) -> tf.Tensor:
            return tf.convert_to_tensor(tf.Variable(lambda: pick(start()), trainable=trainable))

        training = Examples(
            variable(lambda drawn: drawn.training.inputs), variable(lambda drawn: drawn.training.targets)
        )
        held_out = Examples(
            variable(lambda drawn: drawn.validation.inputs), variable(lambda drawn: drawn.validation.targets)
        )
        used = variable(lambda drawn: drawn.used)
        weights: list[tf.Tensor] = []

        def next_weight(role: Role, shape: list[int]) -> tf.Tensor:
            place = len(weights)
            weights.append(variable(lambda drawn: drawn.weights[place], trainable=True))
            return weights[-1]

        if validation:
            return self._loss(next_weight, held_out) + self._floor(held_out.targets)
        rows = tf.cast(tf.random.uniform([self._batch_size]) * used, tf.int32)
        return self._loss(next_weight, _rows_of(training, rows))

    def _loss(self, weights: Weights, examples: Examples) -> tf.Tensor:
        outputs = self._model(weights, examples.inputs)
        if examples.targets.dtype.is_integer:
            chosen = tf.one_hot(examples.targets, outputs.shape[-1]) * tf.nn.log_softmax(outputs)
            return -tf.reduce_mean(tf.reduce_sum(chosen, -1))
        return self._error(outputs - examples.targets)

    def _error(self, differences: tf.Tensor) -> tf.Tensor:
        return tf.reduce_mean(tf.abs(differences) if self._is_robust else tf.square(differences))

    def _floor(self, targets: tf.Tensor) -> tf.Tensor | float:
        if targets.dtype.is_integer:
            return CLASS_FLOOR
        return self._error(math.sqrt(REGRESSION_FLOOR) * (targets - tf.reduce_mean(targets, 0)))

    def _start(self) -> Start:
        sizes = [self._examples, self._validation_size, SOURCE_SIZE if self._is_trained else 0]
        inputs, targets = (tf.split(part, sizes) for part in self._distribution.draw(sum(sizes)))
        training, validation, source = map(Examples, inputs, targets)
        roles, weights = self._random_weights(validation)
        if self._is_trained:
            trained = self._pretrained(weights, source._replace(inputs=self._shifted(source.inputs)))
            keeps_last = tf.random.uniform([]) < 0.5
            weights = [
                tf.where(keeps_last, after, before) if role == "last" else after
                for role, before, after in zip(roles, weights, trained, strict=True)
            ]
        return Start(training, validation, self._examples * log_uniform(1 / 3, 1), weights)

    def _random_weights(self, examples: Examples) -> tuple[list[Role], list[tf.Tensor]]:
        """Draws start weights, whose scales span those of PyTorch, Keras and He et al."""
        gain = log_uniform(0.45, 1.5)
        stddevs = {
            "matrix": gain,
            "last": gain * sometimes(0.15, 0.05, 1.0),
            "table": log_uniform(0.02, 1.2),
            "bias": sometimes(0.5, 0.1, 0.0),
            "gain": 0.0,
        }
        roles = []
        weights = []

        def new_weight(role: Role, shape: list[int]) -> tf.Tensor:
            fan_in = math.prod(shape[:-1]) if role in ("matrix", "last") else 1
            roles.append(role)
            weights.append(float(role == "gain") + stddevs[role] / math.sqrt(fan_in) * tf.random.normal(shape))
            return weights[-1]

        self._model(new_weight, examples.inputs)
        return roles, weights

    def _shifted(self, inputs: tf.Tensor) -> tf.Tensor:
        """Distorts inputs, so that the data that a start was trained on is related and not the same."""
        shift = log_uniform(0.05, 0.6)
        if inputs.dtype.is_floating:
            columns = inputs.shape[-1]
            return inputs + inputs @ (shift / math.sqrt(columns) * tf.random.normal([columns, columns]))
        symbols = tf.range(self._distribution.symbols)
        is_replaced = tf.random.uniform(symbols.shape) < shift / 2
        return tf.gather(tf.where(is_replaced, tf.random.shuffle(symbols), symbols), inputs)

    def _pretrained(self, weights: list[tf.Tensor], source: Examples) -> list[tf.Tensor]:
        """Trains weights on the source data by Adam, with a falling rate."""
        all_rows = tf.random.uniform([PRETRAINING_STEPS, PRETRAINING_BATCH_SIZE], 0, SOURCE_SIZE, tf.int32)
        unflattened = partial(_shaped_like, weights)

        def step(t: tf.Tensor, flat: tf.Tensor, mean: tf.Tensor, square: tf.Tensor) -> tuple[tf.Tensor, ...]:
            with tf.GradientTape() as tape:
                tape.watch(flat)
                remaining = iter(unflattened(flat))
                loss = self._loss(lambda role, shape: next(remaining), _rows_of(source, all_rows[t]))
            gradient = tape.gradient(loss, flat)
            mean += 0.1 * (gradient - mean)
            square += 0.02 * (tf.square(gradient) - square)
            rate = PRETRAINING_RATE * (1 - tf.cast(t, tf.float32) / PRETRAINING_STEPS)
            return t + 1, flat - rate * mean * tf.math.rsqrt(square + 1e-16), mean, square

        flat = tf.concat([tf.reshape(weight, [-1]) for weight in weights], 0)
        first = 0, flat, tf.zeros_like(flat), tf.zeros_like(flat)
        _, flat, _, _ = tf.while_loop(lambda t, *_: t < PRETRAINING_STEPS, step, first)
        return unflattened(flat)


def _rows_of(examples: Examples, rows: tf.Tensor) -> Examples:
    return Examples(tf.gather(examples.inputs, rows), tf.gather(examples.targets, rows))


def _shaped_like(weights: Sequence[tf.Tensor], flat: tf.Tensor) -> list[tf.Tensor]:
    parts = tf.split(flat, [weight.shape.num_elements() for weight in weights])
    return [tf.reshape(part, weight.shape) for part, weight in zip(parts, weights, strict=True)]
