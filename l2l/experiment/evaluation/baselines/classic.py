"""The baselines of Andrychowicz et al. (2016), and Adam with a falling rate."""

import tensorflow as tf

from l2l import nets
from l2l.experiment.evaluation.baselines.base import TunableNet, Tuning
from l2l.nets.base import Context, State

_MOMENTUM = 0.9
_SQUARE_DECAY = 0.9
_NEWEST_SQUARE_SHARE = 0.1
_EPSILON = 1e-8


class SGD(TunableNet):
    """Gradient descent. A subclass gives another direction."""

    def direction(self, gradient: tf.Tensor, state: State) -> tuple[tf.Tensor, State]:
        """The step at a rate of 1, and the next state."""
        return -gradient, state

    def rate_at(self, step: tf.Tensor | int) -> tf.Tensor:
        """The rate for a step."""
        return self.rate.value()

    def __call__(self, gradient: tf.Tensor, state: State, context: Context | None = None) -> tuple[tf.Tensor, State]:
        rate = self.rate_at(context.step if context else 0)
        direction, state = self.direction(gradient, state)
        return tf.cast(rate, gradient.dtype) * direction, state


class Nesterov(SGD):
    """Nesterov's momentum, in the form of Sutskever et al. (2013)."""

    def initial_state(self, value: tf.Tensor) -> State:
        return tf.zeros_like(value)

    def direction(self, gradient: tf.Tensor, state: State) -> tuple[tf.Tensor, State]:
        velocity = _MOMENTUM * state - gradient
        return _MOMENTUM * velocity - gradient, velocity


class RMSprop(SGD):
    """Tieleman and Hinton (2012)."""

    def initial_state(self, value: tf.Tensor) -> State:
        return tf.zeros_like(value)

    def direction(self, gradient: tf.Tensor, state: State) -> tuple[tf.Tensor, State]:
        square = _SQUARE_DECAY * state + _NEWEST_SQUARE_SHARE * tf.square(gradient)
        return -gradient / (tf.sqrt(square) + _EPSILON), square


class Adam(SGD):
    """Kingma and Ba (2015), arXiv:1412.6980."""

    def __init__(self, steps: int) -> None:
        super().__init__(steps)
        self._adam = nets.Adam(learning_rate=1.0)

    def initial_state(self, value: tf.Tensor) -> State:
        return self._adam.initial_state(value)

    def direction(self, gradient: tf.Tensor, state: State) -> tuple[tf.Tensor, State]:
        return self._adam(gradient, state)


class DecayingAdam(Adam):
    """Its option is the share of the steps before the rate starts to fall linearly to zero."""

    options = (0.5, 0.0, 0.8)

    def rate_at(self, step: tf.Tensor | int) -> tf.Tensor:
        share_left = 1 - tf.cast(step, tf.float64) / self.steps
        return self.rate * tf.minimum(share_left / (1 - self.option), 1)

    def describe(self, tuning: Tuning) -> dict[str, float]:
        return super().describe(tuning) | {"decay_from": round(tuning.option * self.steps)}
