"""Schedule-Free AdamW with its authors' defaults: Defazio et al. (2024), arXiv:2405.15682."""

from typing import NamedTuple

import tensorflow as tf

from l2l.experiment.evaluation.baselines.base import TunableNet
from l2l.nets.arrays import TENSORFLOW
from l2l.nets.base import State
from l2l.nets.joint import JointNet, Named
from l2l.nets.rules.maths import averaged

_BETA = 0.9
_SQUARE_DECAY = 0.999
_EPSILON = 1e-8


class _State(NamedTuple):
    z: tf.Tensor  # takes plain steps
    x: tf.Tensor  # the mean of z so far
    square: tf.Tensor


class ScheduleFree(TunableNet, JointNet):
    """The variables hold y = z + β·(x − z), where gradients are taken. Results are reported at x."""

    averages_values = True

    def joint_state(self, values: Named) -> State:
        return {name: _State(value, value, tf.zeros_like(value)) for name, value in values.items()}

    def joint_step(self, gradients: Named, state: State, values: Named, step: tf.Tensor) -> tuple[Named, State]:
        next_state = {name: self._advanced(state[name], gradient, step) for name, gradient in gradients.items()}
        steps = {name: own.z + _BETA * (own.x - own.z) - values[name] for name, own in next_state.items()}
        return steps, next_state

    def results(self, values: Named, state: State) -> Named:
        return {name: own.x for name, own in state.items()}

    def _advanced(self, state: _State, gradient: tf.Tensor, step: tf.Tensor) -> _State:
        count = tf.cast(step + 1, gradient.dtype)
        square = averaged(TENSORFLOW, state.square, tf.square(gradient), _SQUARE_DECAY, count)
        z = state.z - tf.cast(self.rate, gradient.dtype) * gradient / (tf.sqrt(square) + _EPSILON)
        return _State(z, state.x + (z - state.x) / count, square)
