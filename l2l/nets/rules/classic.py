"""Hand-designed optimizers that meet the net contract."""

import tensorflow as tf

from l2l._support.validation import Decay, NonNegative, check
from l2l.nets.base import Context, Net, State


class Sgd(Net):
    """Gradient descent: step = −learning_rate · g.

    Args:
        learning_rate: At least 0.
        name: The module's name.
    """

    def __init__(self, learning_rate: float = 0.001, name: str | None = None) -> None:
        super().__init__(name=name)
        self.learning_rate = check(NonNegative, learning_rate, "learning_rate")

    def __call__(self, gradient: tf.Tensor, state: State, context: Context | None = None) -> tuple[tf.Tensor, State]:
        return -self.learning_rate * gradient, state


class Adam(Net):
    """Adam (Kingma and Ba, 2015, arXiv:1412.6980): step = −learning_rate · m̂ / (√v̂ + ε).

    Args:
        learning_rate: At least 0.
        beta1: The decay of m, the gradient's mean.
        beta2: The decay of v, its mean square.
        epsilon: ε.
        name: The module's name.
    """

    def __init__(
        self,
        learning_rate: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        self.learning_rate = check(NonNegative, learning_rate, "learning_rate")
        self.beta1 = check(Decay, beta1, "beta1")
        self.beta2 = check(Decay, beta2, "beta2")
        self.epsilon = check(NonNegative, epsilon, "epsilon")

    def initial_state(self, value: tf.Tensor) -> State:
        return tf.zeros([], value.dtype), tf.zeros_like(value), tf.zeros_like(value)

    def __call__(self, gradient: tf.Tensor, state: State, context: Context | None = None) -> tuple[tf.Tensor, State]:
        count, mean, square = state
        count = tf.stop_gradient(count + 1)
        mean = self.beta1 * mean + (1 - self.beta1) * gradient
        square = self.beta2 * square + (1 - self.beta2) * tf.square(gradient)
        corrected_mean = mean / (1 - self.beta1**count)
        corrected_square = square / (1 - self.beta2**count)
        step = -self.learning_rate * corrected_mean / (_root(corrected_square) + self.epsilon)
        return step, (count, mean, square)


def _root(x: tf.Tensor) -> tf.Tensor:
    """√x, with slope 0 at 0: an infinite one would turn second derivatives into NaN."""
    is_zero = tf.equal(x, 0)
    never_zero = tf.where(is_zero, tf.ones_like(x), x)
    return tf.where(is_zero, tf.zeros_like(x), tf.sqrt(never_zero))
