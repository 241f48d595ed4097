"""The Neural GPUs, and the curriculum that the first is trained with."""

import sonnet as snt
import tensorflow as tf

from problems import checks
from problems.algorithmic.diagonal import DiagonalNeuralGPU, pretrained

__all__ = ["ConvolutionalGRU", "Curriculum", "DiagonalNeuralGPU", "NeuralGPU", "pretrained"]

_LAYERS = 2
_KERNEL_SIZE = 3
_GATE_STRETCH = 1.2
_GATE_SHIFT = 0.1
_FULL_DROPOUT_LENGTH = 8  # Longer inputs take more steps, so each step drops less.
_CURRENT_LENGTH_SHARE = 1 / 3
_NEWEST_ACCURACY_SHARE = 0.3


class ConvolutionalGRU(snt.Module):
    """s′ = u · s + (1 − u) · tanh(conv(r · s)), where the gates u and r are convolutions of s.

    Args:
        maps: The state's channels.
        name: The module's name.
    """

    def __init__(self, maps: int, name: str | None = None) -> None:
        super().__init__(name=name)
        self._gates = snt.Conv2D(2 * maps, _KERNEL_SIZE, b_init=snt.initializers.Ones(), name="gates")
        self._candidate = snt.Conv2D(maps, _KERNEL_SIZE, name="candidate")
        self(tf.zeros([1, 1, 1, maps]))  # Its variables can't be made later, inside a loop.

    def __call__(self, state: tf.Tensor) -> tf.Tensor:
        update, reset = tf.split(_gate(self._gates(state)), 2, axis=-1)
        candidate = tf.tanh(self._candidate(reset * state))
        return candidate + update * (state - candidate)


class NeuralGPU(snt.Module):
    """The model of Kaiser and Sutskever (2016), arXiv:1511.08228: two convolutional GRUs, run once for each position.

    Args:
        classes: The number of ids, as `vocabulary_size` gives it.
        maps: The state's channels.
        dropout: The rate on the state, for inputs of up to 8 ids. It falls for longer ones.
        name: The module's name.
    """

    def __init__(self, classes: int, maps: int = 24, dropout: float = 0.0, name: str = "neural_gpu") -> None:
        super().__init__(name=name)
        check_maps(maps)
        self._dropout = checks.number("dropout", dropout, least=0, below=1)
        self._embedding = tf.Variable(tf.random.uniform([classes, maps], -1, 1), name="embedding")
        self._layers = [ConvolutionalGRU(maps, name=f"cgru_{index}") for index in range(_LAYERS)]
        self._output = snt.Linear(classes, name="output")
        self._output(tf.zeros([1, maps]))

    def __call__(self, inputs: tf.Tensor, seed: tf.Tensor | None = None) -> tf.Tensor:
        """Runs the model, on any length.

        Args:
            inputs: Ids, `[batch, height, length]`.
            seed: A stateless seed. Dropout applies only if there is one.

        Returns:
            Logits, `[batch, length, classes]`.
        """
        length = tf.shape(inputs)[2]
        ids = tf.transpose(inputs, [0, 2, 1])
        is_filled = tf.cast(ids[..., None] > 0, tf.float32)
        start = tf.gather(self._embedding, ids) * is_filled
        rate = self._dropout * tf.minimum(1.0, _FULL_DROPOUT_LENGTH / tf.cast(length, tf.float32))

        def advance(t: tf.Tensor, state: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            if self._dropout and seed is not None:
                state = tf.nn.experimental.stateless_dropout(state, rate, tf.random.fold_in(seed, t))
            for layer in self._layers:
                state = layer(state)
            return t + 1, tf.ensure_shape(state, start.shape)

        _, state = tf.while_loop(lambda t, _: t < length, advance, (0, start))
        return self._output(state[:, :, 0])


class Curriculum(snt.Module):
    """Raises the length by one whenever recent batches of that length have been right often enough.

    Args:
        shortest: The first length.
        longest: The last.
        threshold: The share of sequences that must be right.
        name: The module's name.

    Attributes:
        length: A variable that holds the current length.
    """

    def __init__(self, shortest: int, longest: int, threshold: float = 0.85, name: str = "curriculum") -> None:
        super().__init__(name=name)
        self._shortest = shortest
        self._longest = longest
        self._threshold = threshold
        self.length = tf.Variable(shortest, trainable=False, name="length")
        self._accuracy = tf.Variable(0.0, trainable=False, name="accuracy")

    def draw(self, seed: tf.Tensor) -> tf.Tensor:
        """Draws the next batch's length.

        Args:
            seed: A stateless seed.

        Returns:
            The current length a third of the time, and otherwise any up to it, so that none is forgotten.
        """
        coin, share = tf.unstack(tf.random.stateless_uniform([2], seed))
        span = tf.cast(self.length + 1 - self._shortest, tf.float32)
        any_length = self._shortest + tf.cast(share * span, tf.int32)
        return tf.where(coin < _CURRENT_LENGTH_SHARE, self.length, any_length)

    def observe(self, length: tf.Tensor, sequence_accuracy: tf.Tensor) -> None:
        """Takes note of how a batch went.

        Args:
            length: The batch's. Only batches of the current length count.
            sequence_accuracy: The share of its sequences that were right.
        """
        weight = _NEWEST_ACCURACY_SHARE * tf.cast(length == self.length, tf.float32)
        accuracy = self._accuracy + weight * (tf.stop_gradient(sequence_accuracy) - self._accuracy)
        has_passed = (accuracy >= self._threshold) & (self.length < self._longest)
        self.length.assign_add(tf.cast(has_passed, tf.int32))
        self._accuracy.assign(tf.where(has_passed, 0.0, accuracy))


def check_maps(maps: int) -> None:
    """Refuses a number of channels that is too small or too large."""
    checks.tensor_size("maps", _KERNEL_SIZE, _KERNEL_SIZE, checks.count("maps", maps), 2 * maps)


def _gate(x: tf.Tensor) -> tf.Tensor:
    """Applies a sigmoid that reaches 0 and 1, so that a state can be carried any distance without decay."""
    return tf.clip_by_value(_GATE_STRETCH * tf.sigmoid(x) - _GATE_SHIFT, 0, 1)
