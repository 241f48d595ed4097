"""The Neural GPU as a problem."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from problems import checks
from problems.algorithmic.batches import get_batch
from problems.algorithmic.model import Curriculum, DiagonalNeuralGPU, NeuralGPU, check_maps
from problems.algorithmic.parts import Part, sample
from problems.algorithmic.symbols import vocabulary_size
from problems.algorithmic.tasks import shortest
from problems.data.sources import SPLITS
from problems.seeds import Metrics, Problem, or_random

_HELD_OUT = 128
_METRICS = ("held_out_loss", "accuracy", "sequence_accuracy")


def neural_gpu(
    task: str = "badd",
    length: int = 9,
    batch_size: int = 32,
    maps: int = 24,
    height: int = 4,
    nclass: int = 33,
    mode: str = "train",
    curriculum: bool | Curriculum = False,
    model: NeuralGPU | DiagonalNeuralGPU | None = None,
) -> Problem:
    """The cross-entropy of a Neural GPU on an algorithmic task.

    Args:
        task: One of `problems.algorithmic.TASKS`.
        length: The examples' length, or the longest of a curriculum.
        batch_size: The examples in each evaluation.
        maps: The model's channels.
        height: The rows of its state.
        nclass: The number of ids in a task on plain symbols, padding included.
        mode: The split to train on, `train` or `test`. Metrics are measured on the other.
        curriculum: Whether to start with short examples, or a Curriculum of your own.
        model: A model of your own, in place of a fresh NeuralGPU for each episode.

    Returns:
        The problem. Its metrics are `held_out_loss`, `accuracy` and `sequence_accuracy`.

    Raises:
        ProblemError: If an option is out of range.
    """
    checks.one_of("mode", mode, SPLITS)
    check_maps(maps)
    shape = checks.count("batch_size", batch_size), checks.count("height", height), checks.count("length", length)
    # A gradient needs every step's state.
    checks.tensor_size("length, batch_size, height or maps", *shape, maps, length)
    get_batch(sample(task, length, 1, 0, nclass, mode), batch_size, height, bins=[length])  # for its checks

    def on_splits(split: str | Part, other: str | Part) -> Problem:
        sample(task, length, 1, 0, nclass, other)  # for its checks
        return _problem(task, length, batch_size, maps, height, nclass, curriculum, model, split, other)

    return _NeuralGPUProblem(on_splits, mode)


class _NeuralGPUProblem:
    def __init__(self, on_splits: Callable[[str | Part, str | Part], Problem], mode: str) -> None:
        self._on_splits = on_splits
        self._mode = mode
        self._on_whole_split = on_splits(mode, "test" if mode == "train" else "train")

    def __call__(
        self, seed: tf.Tensor | None = None, metrics: bool = False, validation: bool | None = None
    ) -> tf.Tensor | Metrics:
        if metrics or validation is None:
            return self._on_whole_split(seed, metrics)
        on_parts = self._on_splits(Part(self._mode, is_validation=False), Part(self._mode, is_validation=True))
        return on_parts(seed, metrics=True)["held_out_loss"] if validation else on_parts(seed)

    def __known_as__(self) -> Problem:
        return self._on_whole_split


def _problem(
    task: str,
    length: int,
    batch_size: int,
    maps: int,
    height: int,
    nclass: int,
    curriculum: bool | Curriculum,
    model: NeuralGPU | DiagonalNeuralGPU | None,
    mode: str | Part,
    other: str | Part,
) -> Problem:
    """Makes the problem that trains on the examples of `mode`, and measures its metrics on those of `other`."""

    def batch(split: str | Part, count: int, size: int | tf.Tensor, seed: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        def generate(size: np.ndarray, seed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            examples = sample(task, int(size), count, seed.view(np.uint32), nclass, split)
            return get_batch(examples, count, height, offset=0, bins=[int(size)])

        inputs, targets = tf.numpy_function(generate, [size, seed], [tf.int32, tf.int32], stateful=False)
        known = size if isinstance(size, int) else None
        return tf.ensure_shape(inputs, [count, height, known]), tf.ensure_shape(targets, [count, 1, known])[:, 0]

    def problem(seed: tf.Tensor | None = None, metrics: bool = False) -> tf.Tensor | Metrics:
        network = model or NeuralGPU(vocabulary_size(task, nclass), maps)
        lessons = Curriculum(shortest(task), length) if curriculum is True else curriculum
        for_length, for_batch, for_dropout = tf.unstack(tf.random.split(or_random(seed), 3))
        if metrics:
            inputs, targets = batch(other, _HELD_OUT, length, for_batch)
            return dict(zip(_METRICS, _scores(network(inputs), targets), strict=True))
        size = lessons.draw(for_length) if lessons else length
        inputs, targets = batch(mode, batch_size, size, for_batch)
        loss, _, sequence_accuracy = _scores(network(inputs, for_dropout), targets)
        if lessons:
            lessons.observe(size, sequence_accuracy)
        return loss

    return problem


def _scores(logits: tf.Tensor, targets: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Computes the loss, the accuracy and the sequence accuracy."""
    is_right = tf.cast(tf.argmax(logits, axis=-1, output_type=tf.int32) == targets, tf.float32)
    is_scored = tf.cast(targets > 0, tf.float32)
    loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(targets, logits))
    accuracy = tf.reduce_sum(is_right * is_scored) / tf.reduce_sum(is_scored)
    sequence_accuracy = tf.reduce_mean(tf.reduce_min(is_right, axis=1))
    return loss, accuracy, sequence_accuracy
