"""Networks trained on a fresh random batch at every evaluation."""

import inspect
import math
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from problems import checks
from problems.checks import ProblemError
from problems.data import arrays
from problems.data.cifar import CIFAR10
from problems.data.mnist import FASHION_MNIST, MNIST
from problems.data.sources import CLASSES, SPLITS, Folder, Source, Splits, identity, load
from problems.data.validation import validation_rows
from problems.models import Activation, Network, network, sizes
from problems.seeds import Metrics, Problem, or_random

_HELD_OUT = 10_000  # the most examples that metrics are measured on
_STATISTICS = 2_000  # the most training examples that batch normalization's statistics then come from
_BRIGHTEST_PIXEL = 255

_PERCEPTRON_DOC = """The {loss} of an MLP on {data}.

Args:{first_argument}
    layers: The hidden layers' sizes.
    activation: `sigmoid`, `relu`, `tanh`, `elu`, `silu` or a function.
    batch_size: The examples in each evaluation.
    mode: The split to train on, `train` or `test`. Metrics are measured on the other.
    width: Takes the place of each layer's size.
    depth: Takes the place of the number of layers.
    stddev: The standard deviation of all start values, or None for 1/√(inputs) and zero biases.{last_argument}

Returns:
    The problem. Its metrics are `held_out_loss` and, for classes, `accuracy`.

Raises:
    ProblemError: If an option is out of range, or the data is missing or unfit.
"""


class _Data:
    def __init__(self, splits: Splits, classes: int | None = None) -> None:
        self.classes = classes
        self.splits = {name: (tf.constant(split.inputs), tf.constant(split.targets)) for name, split in splits.items()}


_in_use: weakref.WeakValueDictionary[Hashable, _Data] = weakref.WeakValueDictionary()


def _shared(source: Source, path: Folder = None) -> _Data:
    """Loads a data set once for all of a family's problems."""
    key = identity(source, path)
    data = _in_use.get(key) or _Data(load(source, path), CLASSES)
    _in_use[key] = data
    return data


class _Supervised:
    def __init__(self, data: _Data, model: Network, batch_size: int, mode: str) -> None:
        self._data = data
        self._model = model
        self._batch_size = checks.count("batch_size", batch_size)
        self.mode = checks.one_of("mode", mode, SPLITS)
        if mode not in data.splits:
            raise ProblemError(f"the data has no {mode} split")
        inputs, _ = data.splits[mode]
        model.check_size(inputs.shape[1:], self._batch_size)

    def __call__(
        self, seed: tf.Tensor | None = None, metrics: bool = False, validation: bool | None = None
    ) -> tf.Tensor | Metrics:
        if metrics:
            return self._held_out_metrics(validation)
        inputs, targets = self._data.splits[self.mode]
        if validation is None:
            batch = self._draw(len(inputs), seed)
        else:
            rows = validation_rows(targets.numpy(), bool(self._data.classes), validation)
            batch = tf.gather(rows, self._draw(len(rows), seed))
        loss, _ = self._loss_and_outputs(tf.gather(inputs, batch), tf.gather(targets, batch))
        return loss

    def _draw(self, count: int, seed: tf.Tensor | None) -> tf.Tensor:
        return tf.random.stateless_uniform([self._batch_size], or_random(seed), 0, count, tf.int32)

    def _held_out_metrics(self, validation: bool | None) -> Metrics:
        others = [split for name, split in self._data.splits.items() if name != self.mode]
        if not others:
            return {}
        inputs, targets = (tensor[:_HELD_OUT] for tensor in others[0])
        statistics_inputs = self._training_inputs(validation) if self._model.batch_norm else None
        loss, outputs = self._loss_and_outputs(inputs, targets, statistics_inputs)
        if not self._data.classes:
            return {"held_out_loss": loss}
        is_right = tf.argmax(outputs, axis=1, output_type=tf.int32) == targets
        return {"held_out_loss": loss, "accuracy": tf.reduce_mean(tf.cast(is_right, tf.float32))}

    def _training_inputs(self, validation: bool | None) -> tf.Tensor:
        """Picks training examples that are spread over all that the steps see."""
        inputs, targets = self._data.splits[self.mode]
        rows = np.arange(len(inputs))
        if validation is not None:
            rows = validation_rows(targets.numpy(), bool(self._data.classes), validation=False)
        return tf.gather(inputs, rows[:: math.ceil(len(rows) / _STATISTICS)])

    def _loss_and_outputs(
        self, inputs: tf.Tensor, targets: tf.Tensor, statistics_inputs: tf.Tensor | None = None
    ) -> tuple[tf.Tensor, tf.Tensor]:
        statistics_rows = None
        if statistics_inputs is not None:
            statistics_rows = statistics_inputs.shape[0]
            inputs = tf.concat([statistics_inputs, inputs], axis=0)
        if inputs.dtype == tf.uint8:
            inputs = tf.cast(inputs, tf.float32) * (1 / _BRIGHTEST_PIXEL)
        outputs = self._model(inputs, self._data.classes or targets.shape[1], statistics_rows)
        if statistics_rows:
            outputs = outputs[statistics_rows:]
        if self._data.classes:
            return tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(targets, outputs)), outputs
        return tf.reduce_mean(tf.square(outputs - targets)), outputs


def _perceptron_on(data: Callable[[], _Data], description: str) -> Callable[..., Problem]:
    def build(
        layers: Sequence[int] = (20,),
        activation: Activation = "sigmoid",
        batch_size: int = 128,
        mode: str = "train",
        *,
        width: int | None = None,
        depth: int | None = None,
        stddev: float | None = 0.01,
    ) -> Problem:
        model = network(sizes("layers", layers, width, depth), activation, stddev)
        return _Supervised(data(), model, batch_size, mode)

    build.__doc__ = _PERCEPTRON_DOC.format(loss="cross-entropy", data=description, first_argument="", last_argument="")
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
    activation: Activation = "relu",
    width: int | None = None,
    depth: int | None = None,
    stddev: float | None = 0.01,
) -> Problem:
    """The cross-entropy of a convolutional net on CIFAR-10.

    Args:
        path: The data's folder, in place of `L2L_DATA_DIR`.
        conv_channels: The sizes of the 5×5 convolutions, each of which is followed by pooling.
        linear_layers: The sizes of the hidden dense layers.
        batch_norm: Whether each hidden layer is normalized by its batch.
        batch_size: The examples in each evaluation.
        mode: The split to train on, `train` or `test`. Metrics are measured on the other.
        activation: `sigmoid`, `relu`, `tanh`, `elu`, `silu` or a function.
        width: Takes the place of each convolution's size.
        depth: Takes the place of the number of convolutions.
        stddev: The standard deviation of all start values, or None for 1/√(inputs) and zero biases.

    Returns:
        The problem. Its metrics are `held_out_loss` and `accuracy`.

    Raises:
        ProblemError: If an option is out of range, or the data is missing or damaged.
    """
    channels = sizes("conv_channels", conv_channels, width, depth)
    model = network(checks.counts("linear_layers", linear_layers), activation, stddev, channels, batch_norm)
    return _Supervised(_shared(CIFAR10, path), model, batch_size, mode)


def _perceptron_on_own_data(classify: bool, loss: str) -> Callable[..., Problem]:
    def build(
        data: arrays.UserData,
        layers: Sequence[int] = (20,),
        activation: Activation = "relu",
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

    def build_from_any(data: arrays.UserData, *arguments: Any, target: str | None = None, **options: Any) -> Problem:
        return build(arrays.with_csv_read(data, target, classify), *arguments, **options)

    target = inspect.signature(build_from_any).parameters["target"]
    parameters = [*inspect.signature(build).parameters.values(), target]
    build_from_any.__signature__ = inspect.signature(build).replace(parameters=parameters)  # type: ignore[attr-defined]
    # A stored sweep's draws depend on the code of `build`, so that can't change.
    build_from_any.__known_as__ = lambda: build  # type: ignore[attr-defined]
    build_from_any.__name__ = "classification" if classify else "regression"
    build_from_any.__doc__ = _PERCEPTRON_DOC.format(
        loss=loss,
        data="your data: a CSV file, an .npz file, or (inputs, targets)",
        first_argument="\n    data: An .npz file holds `x` and `y`, or `x_train`, `y_train`, `x_test` and `y_test`.",
        last_argument="\n    held_out: The share that becomes the test split, if the data has none."
        "\n    target: The name of a CSV file's target column. All others are inputs.",
    )
    return build_from_any


classification = _perceptron_on_own_data(classify=True, loss="cross-entropy")
regression = _perceptron_on_own_data(classify=False, loss="mean squared error")
