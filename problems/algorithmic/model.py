"""The Neural GPU, and the curriculum that it is trained with."""

import sonnet as snt
import tensorflow as tf

from problems import checks


def _gate(x: tf.Tensor) -> tf.Tensor:
    """A sigmoid that reaches 0 and 1, so that a state can be carried any distance without decay."""
    return tf.clip_by_value(1.2 * tf.sigmoid(x) - 0.1, 0, 1)


class ConvolutionalGRU(snt.Module):
    """s′ = u · s + (1 − u) · tanh(conv(r · s))"""

    def __init__(self, maps: int, name: str | None = None) -> None:
        super().__init__(name=name)
        self._gates = snt.Conv2D(2 * maps, 3, b_init=snt.initializers.Ones(), name="gates")
        self._candidate = snt.Conv2D(maps, 3, name="candidate")
        self(tf.zeros([1, 1, 1, maps]))  # Its variables can't be made later, inside a loop.

    def __call__(self, state: tf.Tensor) -> tf.Tensor:
        update, reset = tf.split(_gate(self._gates(state)), 2, axis=-1)
        candidate = tf.tanh(self._candidate(reset * state))
        return candidate + update * (state - candidate)


class NeuralGPU(snt.Module):
    """Maps ids `[batch, height, length]` to logits `[batch, length, classes]`, for any length."""

    def __init__(self, classes: int, maps: int = 24, dropout: float = 0.0, name: str = "neural_gpu") -> None:
        super().__init__(name=name)
        self._dropout = checks.number("dropout", dropout, 0, 1)
        self._embedding = tf.Variable(tf.random.uniform([classes, checks.count("maps", maps)], -1, 1), name="embedding")
        self._layers = [ConvolutionalGRU(maps, name=f"cgru_{index}") for index in range(2)]
        self._output = snt.Linear(classes, name="output")
        self._output(tf.zeros([1, maps]))

    def __call__(self, inputs: tf.Tensor, seed: tf.Tensor | None = None) -> tf.Tensor:
        """Dropout, on the state, applies only if there is a seed. Its rate falls as the length grows."""
        ids, length = tf.transpose(inputs, [0, 2, 1]), tf.shape(inputs)[2]
        start = tf.gather(self._embedding, ids) * tf.cast(ids[..., None] > 0, tf.float32)
        rate = self._dropout * tf.minimum(1.0, 8 / tf.cast(length, tf.float32))

        def advance(t: tf.Tensor, state: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            if self._dropout and seed is not None:
                state = tf.nn.experimental.stateless_dropout(state, rate, tf.random.fold_in(seed, t))
            for layer in self._layers:
                state = layer(state)
            return t + 1, tf.ensure_shape(state, start.shape)

        _, state = tf.while_loop(lambda t, _: t < length, advance, (0, start))
        return self._output(state[:, :, 0])


class Curriculum(snt.Module):
    """Raises the length by one whenever recent batches of that length have had `threshold` of their sequences right."""

    def __init__(self, shortest: int, longest: int, threshold: float = 0.85, name: str = "curriculum") -> None:
        super().__init__(name=name)
        self._shortest, self._longest, self._threshold = shortest, longest, threshold
        self.length = tf.Variable(shortest, trainable=False, name="length")
        self._accuracy = tf.Variable(0.0, trainable=False, name="accuracy")

    def draw(self, seed: tf.Tensor) -> tf.Tensor:
        """The current length a third of the time, and otherwise any up to it, so that none is forgotten."""
        coin, share = tf.unstack(tf.random.stateless_uniform([2], seed))
        span = tf.cast(self.length + 1 - self._shortest, tf.float32)
        return tf.where(coin < 1 / 3, self.length, self._shortest + tf.cast(share * span, tf.int32))

    def observe(self, length: tf.Tensor, sequence_accuracy: tf.Tensor) -> None:
        weight = 0.3 * tf.cast(length == self.length, tf.float32)
        accuracy = self._accuracy + weight * (tf.stop_gradient(sequence_accuracy) - self._accuracy)
        passed = (accuracy >= self._threshold) & (self.length < self._longest)
        self.length.assign_add(tf.cast(passed, tf.int32))
        self._accuracy.assign(tf.where(passed, 0.0, accuracy))
