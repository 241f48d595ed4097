"""The baselines of Andrychowicz et al. (2016), and Adam with a falling rate."""

from l2l.baselines.base import BaselineRule, Tuning
from l2l.nets.arrays import Array, Arrays
from l2l.nets.built_in import classic
from l2l.nets.rule import Context, NamedWeights, State

_MOMENTUM = 0.9
_SQUARE_DECAY = 0.9
_NEWEST_SQUARE_SHARE = 0.1
_EPSILON = 1e-8
_ADAM = classic.Adam(learning_rate=1.0)


class SGD(BaselineRule):
    """Gradient descent: step = −rate · g."""

    def step(
        self, xp: Arrays, weights: NamedWeights, gradient: Array, state: State, context: Context
    ) -> tuple[Array, State]:
        return -weights["rate"] * gradient, state


class Nesterov(BaselineRule):
    """Nesterov's momentum, in the form of Sutskever et al. (2013): m ← 0.9·m − g, and step = rate · (0.9·m − g)."""

    def initial_state(self, xp: Arrays, value: Array) -> State:
        return xp.zeros_like(value)

    def step(
        self, xp: Arrays, weights: NamedWeights, gradient: Array, state: State, context: Context
    ) -> tuple[Array, State]:
        velocity = _MOMENTUM * state - gradient
        return weights["rate"] * (_MOMENTUM * velocity - gradient), velocity


class RMSprop(BaselineRule):
    """RMSprop (Tieleman and Hinton, 2012): v ← 0.9·v + 0.1·g², and step = −rate · g / (√v + ε)."""

    def initial_state(self, xp: Arrays, value: Array) -> State:
        return xp.zeros_like(value)

    def step(
        self, xp: Arrays, weights: NamedWeights, gradient: Array, state: State, context: Context
    ) -> tuple[Array, State]:
        square = _SQUARE_DECAY * state + _NEWEST_SQUARE_SHARE * xp.square(gradient)
        return weights["rate"] * (-gradient / (xp.sqrt(square) + _EPSILON)), square


class Adam(BaselineRule):
    """Adam (Kingma and Ba, 2015, arXiv:1412.6980), with its authors' defaults."""

    def initial_state(self, xp: Arrays, value: Array) -> State:
        return _ADAM.initial_state(xp, value)

    def direction(self, xp: Arrays, gradient: Array, state: State, context: Context) -> tuple[Array, State]:
        """Computes the step at a rate of 1, and the next state."""
        return _ADAM.step(xp, {}, gradient, state, context)

    def step(
        self, xp: Arrays, weights: NamedWeights, gradient: Array, state: State, context: Context
    ) -> tuple[Array, State]:
        direction, state = self.direction(xp, gradient, state, context)
        return weights["rate"] * direction, state


class DecayingAdam(Adam):
    """Adam whose rate falls linearly to zero. Its option is the share of the steps before the rate starts to fall."""

    options = (0.5, 0.0, 0.8)

    def step(
        self, xp: Arrays, weights: NamedWeights, gradient: Array, state: State, context: Context
    ) -> tuple[Array, State]:
        direction, state = self.direction(xp, gradient, state, context)
        share_left = 1 - xp.cast(context.step, gradient) / self.steps
        return weights["rate"] * xp.clip(share_left / (1 - weights["option"]), 0.0, 1.0) * direction, state

    def describe(self, tuning: Tuning) -> dict[str, float]:
        return super().describe(tuning) | {"decay_from": round(tuning.option * self.steps)}
