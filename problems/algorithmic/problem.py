"""The Neural GPU as a problem."""

from typing import Any

import numpy as np
import tensorflow as tf

from problems import checks
from problems.algorithmic.batches import get_batch
from problems.algorithmic.model import Curriculum, NeuralGPU
from problems.algorithmic.symbols import vocabulary_size
from problems.algorithmic.tasks import sample, shortest
from problems.data.sources import SPLITS
from problems.seeds import Problem, or_random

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
    model: NeuralGPU | None = None,
) -> Problem:
    """The cross-entropy of a Neural GPU on an algorithmic task; with a curriculum, on lengths up to `length`.

    A `model` and a Curriculum made outside are used in place of fresh ones, for training of your own.
    """
    other = SPLITS[checks.one_of("mode", mode, SPLITS) == "train"]
    get_batch(sample(task, length, 1, 0, nclass, mode), batch_size, height, bins=[length])  # checks the options
    checks.count("maps", maps)

    def batch(split: str, count: int, size: Any, seed: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        def generate(size: np.ndarray, seed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            examples = sample(task, int(size), count, seed.view(np.uint32), nclass, split)
            return get_batch(examples, count, height, offset=0, bins=[int(size)])

        inputs, targets = tf.numpy_function(generate, [size, seed], [tf.int32, tf.int32], stateful=False)
        known = size if isinstance(size, int) else None
        return tf.ensure_shape(inputs, [count, height, known]), tf.ensure_shape(targets, [count, 1, known])[:, 0]

    def problem(seed: tf.Tensor | None = None, metrics: bool = False) -> Any:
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
    right = tf.cast(tf.argmax(logits, axis=-1, output_type=tf.int32) == targets, tf.float32)
    scored = tf.cast(targets > 0, tf.float32)
    loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(targets, logits))
    return loss, tf.reduce_sum(right * scored) / tf.reduce_sum(scored), tf.reduce_mean(tf.reduce_min(right, axis=1))
