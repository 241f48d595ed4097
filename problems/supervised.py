"""Networks trained on a fresh random batch at every evaluation.

Options that they share: `width` and `depth` replace those of the layers; `stddev` is that of all start
values, or None for 1/√(inputs) and zero biases; `mode` is the split to train on, the other being held out.
"""

import os
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from problems import checks
from problems.checks import ProblemError
from problems.data import arrays
from problems.data.cifar import CIFAR10
from problems.data.mnist import FASHION_MNIST, MNIST
from problems.data.sources import SPLITS, Source, Splits, identity, load
from problems.models import Network, network, sizes
from problems.seeds import Problem, or_random

_HELD_OUT = 10_000  # the most examples that metrics are measured on
Folder = str | os.PathLike[str] | None


class _Data:
    def __init__(self, splits: Splits, classes: int | None = None) -> None:
        self.classes = classes
        self.splits = {name: (tf.constant(split.inputs), tf.constant(split.targets)) for name, split in splits.items()}


_in_use: weakref.WeakValueDictionary[Any, _Data] = weakref.WeakValueDictionary()


def _shared(source: Source, path: Folder = None) -> _Data:
    """The members of a family hold one copy of a data set between them."""
    key = identity(source, path)
    data = _in_use[key] = _in_use.get(key) or _Data(load(source, path), 10)
    return data


class _Supervised:
    def __init__(self, data: _Data, model: Network, batch_size: int, mode: str) -> None:
        self._data, self._model, self._batch_size = data, model, checks.count("batch_size", batch_size)
        self.mode = checks.one_of("mode", mode, SPLITS)
        if mode not in data.splits:
            raise ProblemError(f"the data has no {mode} split")

    def __call__(self, seed: tf.Tensor | None = None, metrics: bool = False) -> Any:
        if metrics:
            return self._held_out()
        inputs, targets = self._data.splits[self.mode]
        batch = tf.random.stateless_uniform([self._batch_size], or_random(seed), 0, len(inputs), tf.int32)
        return self._score(tf.gather(inputs, batch), tf.gather(targets, batch))[0]

    def _held_out(self) -> dict[str, tf.Tensor]:
        for name, (inputs, targets) in self._data.splits.items():
            if name != self.mode:
                loss, outputs = self._score(inputs[:_HELD_OUT], targets := targets[:_HELD_OUT])
                if not self._data.classes:
                    return {"held_out_loss": loss}
                right = tf.argmax(outputs, axis=1, output_type=tf.int32) == targets
                return {"held_out_loss": loss, "accuracy": tf.reduce_mean(tf.cast(right, tf.float32))}
        return {}

    def _score(self, inputs: tf.Tensor, targets: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        inputs = tf.cast(inputs, tf.float32) * (1 / 255) if inputs.dtype == tf.uint8 else inputs
        outputs = self._model(inputs, self._data.classes or targets.shape[1])
        if self._data.classes:
            return tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(targets, outputs)), outputs
        return tf.reduce_mean(tf.square(outputs - targets)), outputs


def _perceptron_on(data: Any, description: str) -> Any:
    def build(
        layers: Sequence[int] = (20,),
        activation: Any = "sigmoid",
        batch_size: int = 128,
        mode: str = "train",
        *,
        width: int | None = None,
        depth: int | None = None,
        stddev: float | None = 0.01,
    ) -> Problem:
        model = network(sizes("layers", layers, width, depth), activation, stddev)
        return _Supervised(data(), model, batch_size, mode)

    build.__doc__ = f"The cross-entropy of an MLP on {description}."
    return build


mnist = _perceptron_on(lambda: _shared(MNIST), "MNIST")
fashion_mnist = _perceptron_on(lambda: _shared(FASHION_MNIST), "Fashion-MNIST")
digits = _perceptron_on(lambda: _Data(arrays.digits(), 10), "scikit-learn's 8×8 digits, which need no download")


def cifar10(
    path: Folder = None,
    conv_channels: Sequence[int] = (16, 16, 16),
    linear_layers: Sequence[int] = (32,),
    batch_norm: bool = True,
    batch_size: int = 128,
    mode: str = "train",
    *,
    activation: Any = "relu",
    width: int | None = None,
    depth: int | None = None,
    stddev: float | None = 0.01,
) -> Problem:
    """The cross-entropy of a convolutional net on CIFAR-10."""
    channels = sizes("conv_channels", conv_channels, width, depth)
    model = network(checks.counts("linear_layers", linear_layers), activation, stddev, channels, batch_norm)
    return _Supervised(_shared(CIFAR10, path), model, batch_size, mode)


def _perceptron_on_own_data(classify: bool, description: str) -> Any:
    def build(
        data: Any,
        layers: Sequence[int] = (20,),
        activation: Any = "relu",
        batch_size: int = 128,
        mode: str = "train",
        *,
        width: int | None = None,
        depth: int | None = None,
        stddev: float | None = None,
        held_out: float = 0.2,
    ) -> Problem:
        model = network(sizes("layers", layers, width, depth), activation, stddev)
        splits = arrays.own(data, checks.number("held_out", held_out, 0, 1), classify)
        classes = 1 + max(int(np.max(split.targets)) for split in splits.values()) if classify else None
        return _Supervised(_Data(splits, classes), model, batch_size, mode)

    build.__doc__ = f"The {description} of an MLP on your data: an .npz file, or (inputs, targets)."
    return build


classification = _perceptron_on_own_data(True, "cross-entropy")
regression = _perceptron_on_own_data(False, "mean squared error")
