"""The Neural GPU with diagonal gates, which carries what it has learned over to far longer inputs."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import sonnet as snt
import tensorflow as tf
from safetensors.numpy import load_file

from problems import checks

_WEIGHTS = Path(__file__).with_name("weights")
_KERNEL_SIZE = 3
_RESET_BIAS = 0.5
_UPDATE_BIAS = 0.7
_EMBEDDING_STDDEV = 0.25
_SATURATION_LIMIT = 0.9


class Outputs(NamedTuple):
    """The results of `DiagonalNeuralGPU.run`."""

    logits: tf.Tensor
    saturation: tf.Tensor  # how far the nonlinearities' inputs are past ±0.9, on average. Training should add a little.


class DiagonalNeuralGPU(snt.Module):
    """The DNGPU of Freivalds and Liepins (2017), arXiv:1702.08727: one convolutional GRU, run once for each position.

    Its state is one row. What the update gate keeps of it moves: a third of the maps left, and a third right.

    Args:
        classes: The number of ids, as `vocabulary_size` gives it.
        maps: The state's channels.
        dropout: The rate on the candidate.
        name: The module's name.
    """

    def __init__(self, classes: int, maps: int = 48, dropout: float = 0.1, name: str = "diagonal_neural_gpu") -> None:
        super().__init__(name=name)
        checks.tensor_size("maps", _KERNEL_SIZE, checks.count("maps", maps, least=3), 2 * maps)
        self._dropout = checks.number("dropout", dropout, least=0, below=1)
        self._embedding = tf.Variable(tf.random.normal([classes, maps], stddev=_EMBEDDING_STDDEV), name="embedding")
        self._gates = snt.Conv1D(2 * maps, _KERNEL_SIZE, name="gates")
        self._candidate = snt.Conv1D(maps, _KERNEL_SIZE, name="candidate")
        self._output = snt.Linear(classes, name="output")
        self._output(self._advance(tf.zeros([1, 1, maps]), None)[0])  # Variables can't be made later, inside a loop.

    def __call__(self, inputs: tf.Tensor, seed: tf.Tensor | None = None) -> tf.Tensor:
        """Runs the model, on any length.

        Args:
            inputs: Ids, `[batch, height, length]`.
            seed: A stateless seed. Dropout applies only if there is one.

        Returns:
            Logits, `[batch, length, classes]`.
        """
        return self.run(inputs, seed).logits

    def run(self, inputs: tf.Tensor, seed: tf.Tensor | None = None) -> Outputs:
        """Runs the model for training, which needs its saturation as well as its logits.

        Args:
            inputs: Ids, `[batch, height, length]`.
            seed: A stateless seed. Dropout applies only if there is one.

        Returns:
            The `logits`, and the mean `saturation` of the nonlinearities, of which a loss should include a little.
        """
        start = self._embedded(tf.convert_to_tensor(inputs))
        length = tf.shape(start)[1]

        def advance(t: tf.Tensor, state: tf.Tensor, total: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
            state, saturation = self._advance(state, None if seed is None else tf.random.fold_in(seed, t))
            return t + 1, tf.ensure_shape(state, start.shape), total + saturation

        _, state, total = tf.while_loop(lambda t, *_: t < length, advance, (0, start, 0.0), maximum_iterations=length)
        return Outputs(self._output(state), total / tf.cast(length, tf.float32))

    def named_weights(self) -> dict[str, tf.Variable]:
        """Gives the trained variables, by names such as `gates/w`."""
        return {variable.name.partition("/")[2].removesuffix(":0"): variable for variable in self.trainable_variables}

    def assign(self, weights: Mapping[str, np.ndarray]) -> None:
        """Takes weights of those names."""
        for name, variable in self.named_weights().items():
            variable.assign(weights[name])

    def _embedded(self, inputs: tf.Tensor) -> tf.Tensor:
        """Embeds the rows and adds them, each with its maps rotated by its number. Padding is zero."""
        embedded = tf.one_hot(inputs - 1, self._embedding.shape[0] - 1) @ self._embedding[1:]
        return tf.add_n([tf.roll(row, number, axis=-1) for number, row in enumerate(tf.unstack(embedded, axis=1))])

    def _advance(self, state: tf.Tensor, seed: tf.Tensor | None) -> tuple[tf.Tensor, tf.Tensor]:
        """Computes the next state, and the step's saturation."""
        reset, update = tf.split(self._gates(state), 2, axis=-1)
        reset += _RESET_BIAS
        update += _UPDATE_BIAS
        proposal = self._candidate(_hard_sigmoid(reset) * state)
        candidate = _hard_tanh(proposal)
        if self._dropout and seed is not None:
            candidate = tf.nn.experimental.stateless_dropout(candidate, self._dropout, seed)
        saturation = tf.reduce_mean([_saturation(x) for x in (reset, update, proposal)])
        return candidate + _hard_sigmoid(update) * (_shifted(state) - candidate), saturation


def pretrained(task: str) -> DiagonalNeuralGPU:
    """Loads a model that has learned a task. It is called as `NeuralGPU` is.

    Args:
        task: `badd`, binary addition.

    Returns:
        The model.

    Raises:
        ProblemError: If there is none for the task.

    Examples:
        >>> from problems.algorithmic import to_symbol
        >>> logits = pretrained("badd")([[[2, 2, 11, 2, 1]]])  # 3 + 1, with the lowest digits first
        >>> [to_symbol(token) for token in logits[0].numpy().argmax(-1)]
        ['0', '0', '1', '_', '_']
    """
    checks.one_of("task", task, [file.stem for file in _WEIGHTS.glob("*.safetensors")])
    weights = load_file(_WEIGHTS / f"{task}.safetensors")
    model = DiagonalNeuralGPU(*weights["embedding"].shape)
    model.assign(weights)
    return model


def _shifted(state: tf.Tensor) -> tf.Tensor:
    third = state.shape[-1] // 3
    still, leftward, rightward = tf.split(state, [-1, third, third], axis=-1)
    leftward = tf.pad(leftward[:, 1:], [[0, 0], [0, 1], [0, 0]])
    rightward = tf.pad(rightward[:, :-1], [[0, 0], [1, 0], [0, 0]])
    return tf.concat([still, leftward, rightward], axis=-1)


def _hard_tanh(x: tf.Tensor) -> tf.Tensor:
    return tf.clip_by_value(x, -1, 1)


def _hard_sigmoid(x: tf.Tensor) -> tf.Tensor:
    return (_hard_tanh(x) + 1) / 2


def _saturation(x: tf.Tensor) -> tf.Tensor:
    return tf.reduce_mean(tf.nn.relu(tf.abs(x) - _SATURATION_LIMIT))
