"""Hand-designed optimizers that meet the net contract."""

from l2l._support.validation import Decay, NonNegative, check
from l2l.nets.rules.arrays import Array, Arrays
from l2l.nets.rules.base import Context, NamedWeights, Rule, State


class Sgd(Rule):
    """Gradient descent."""

    starts_from_value = False

    def __init__(self, learning_rate: float) -> None:
        self.learning_rate = check(NonNegative, learning_rate, "learning_rate")

    def step(
        self, xp: Arrays, weights: NamedWeights, gradient: Array, state: State, context: Context
    ) -> tuple[Array, State]:
        return -self.learning_rate * gradient, state


class Adam(Rule):
    """Kingma and Ba (2015), arXiv:1412.6980."""

    starts_from_value = False

    def __init__(self, learning_rate: float, beta1: float, beta2: float, epsilon: float) -> None:
        self.learning_rate = check(NonNegative, learning_rate, "learning_rate")
        self.beta1 = check(Decay, beta1, "beta1")
        self.beta2 = check(Decay, beta2, "beta2")
        self.epsilon = check(NonNegative, epsilon, "epsilon")

    def initial_state(self, xp: Arrays, value: Array) -> State:
        return xp.zeros((), value), xp.zeros_like(value), xp.zeros_like(value)

    def step(
        self, xp: Arrays, weights: NamedWeights, gradient: Array, state: State, context: Context
    ) -> tuple[Array, State]:
        count, mean, square = state
        count = xp.stop_gradient(count + 1)
        mean = self.beta1 * mean + (1 - self.beta1) * gradient
        square = self.beta2 * square + (1 - self.beta2) * xp.square(gradient)
        corrected_mean = mean / (1 - self.beta1**count)
        corrected_square = square / (1 - self.beta2**count)
        step = -self.learning_rate * corrected_mean / (_root(xp, corrected_square) + self.epsilon)
        return step, (count, mean, square)


def _root(xp: Arrays, x: Array) -> Array:
    """√x, with slope 0 at 0: an infinite one would turn second derivatives into NaN."""
    is_zero = x <= 0
    never_zero = xp.where(is_zero, xp.constant(1, x), x)
    return xp.where(is_zero, xp.constant(0, x), xp.sqrt(never_zero))
