"""Gradient descent and Adam as nets, to assign to some variables beside a learned net."""

from l2l._support.validation import Decay, NonNegative, validated
from l2l.nets.arrays import Array, Arrays
from l2l.nets.rule import Context, NamedWeights, Rule, State


class Sgd(Rule):
    """Gradient descent: step = −learning_rate · g.

    Args:
        learning_rate: At least 0.
        name: The module's name.
    """

    starts_from_value = False

    @validated
    def __init__(self, learning_rate: NonNegative = 0.001, name: str | None = None) -> None:
        self.learning_rate = learning_rate

    def step(
        self, xp: Arrays, weights: NamedWeights, gradient: Array, state: State, context: Context
    ) -> tuple[Array, State]:
        return -self.learning_rate * gradient, state


class Adam(Rule):
    """Adam (Kingma and Ba, 2015, arXiv:1412.6980).

    At step t = 1, 2, …, with the gradient g:

        m ← β₁·m + (1 − β₁)·g         m̂ = m / (1 − β₁ᵗ)
        v ← β₂·v + (1 − β₂)·g²        v̂ = v / (1 − β₂ᵗ)
        step = −learning_rate · m̂ / (√v̂ + ε)

    Args:
        learning_rate: At least 0.
        beta1: β₁.
        beta2: β₂.
        epsilon: ε.
        name: The module's name.
    """

    starts_from_value = False

    @validated
    def __init__(
        self,
        learning_rate: NonNegative = 0.001,
        beta1: Decay = 0.9,
        beta2: Decay = 0.999,
        epsilon: NonNegative = 1e-8,
        name: str | None = None,
    ) -> None:
        self.learning_rate = learning_rate
        self.beta1 = beta1
        self.beta2 = beta2
        self.epsilon = epsilon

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
    """Computes √x, with slope 0 at 0: an infinite one would turn second derivatives into NaN."""
    is_zero = x <= 0
    never_zero = xp.where(is_zero, xp.constant(1, x), x)
    return xp.where(is_zero, xp.constant(0, x), xp.sqrt(never_zero))
