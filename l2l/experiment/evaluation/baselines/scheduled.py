"""AdamW and Muon as they are usually run: with a warm-up, a cosine decay and decoupled weight decay."""

import math

import tensorflow as tf

from l2l import nets
from l2l.experiment.evaluation.baselines.base import TunableNet, Tuning
from l2l.nets.arrays import TENSORFLOW
from l2l.nets.base import State
from l2l.nets.joint import JointNet, Named
from l2l.nets.rules.maths import QUINTIC, as_matrix

_WARM_UP_SHARE = 0.05
_MOMENTUM = 0.95
_ITERATIONS = 5
_LEAST_NORM = 1e-7
_ADAM_RMS = 0.2  # the usual size of Adam's direction


class AdamW(TunableNet, JointNet):
    """Loshchilov and Hutter (2019), arXiv:1711.05101. Its option is the weight decay."""

    options = (0.01, 0.0, 0.03, 0.1, 0.3, 1.0)

    def __init__(self, steps: int) -> None:
        super().__init__(steps)
        self._adam = nets.Adam(learning_rate=1.0)

    def describe(self, tuning: Tuning) -> dict[str, float]:
        return super().describe(tuning) | {"weight_decay": tuning.option}

    def joint_state(self, values: Named) -> State:
        return {name: self._rule_for(name, value).initial_state(value) for name, value in values.items()}

    def joint_step(self, gradients: Named, state: State, values: Named, step: tf.Tensor) -> tuple[Named, State]:
        rate = self.rate * self._share_of_rate(tf.cast(step, tf.float64))
        steps = {}
        next_state = {}
        for name, value in values.items():
            direction, next_state[name] = self._rule_for(name, value)(gradients[name], state[name])
            decay = tf.cast(self.option, value.dtype) * value
            steps[name] = tf.cast(rate, value.dtype) * (direction - decay)
        return steps, next_state

    def _rule_for(self, name: str, value: tf.Tensor) -> nets.Net:
        """What gives a variable its direction."""
        return self._adam

    def _share_of_rate(self, step: tf.Tensor) -> tf.Tensor:
        warm_up = math.ceil(_WARM_UP_SHARE * self.steps)
        share_decayed = (step - warm_up) / max(1, self.steps - warm_up)
        return tf.where(step < warm_up, (step + 1) / warm_up, (1 + tf.cos(math.pi * share_decayed)) / 2)


class Muon(AdamW):
    """Jordan et al. (2024), on matrices and on filters taken as matrices. Embeddings and the rest get AdamW."""

    def __init__(self, steps: int) -> None:
        super().__init__(steps)
        self._orthogonal = _OrthogonalMomentum()

    def _rule_for(self, name: str, value: tf.Tensor) -> nets.Net:
        shape = value.shape.as_list()
        is_matrix = len(shape) > 1 and min(math.prod(shape[:-1]), shape[-1]) > 1
        is_table = "embed" in name.lower() or name.endswith("bias")  # Keras's attention has a bias for each head.
        return self._orthogonal if is_matrix and not is_table else self._adam


class _OrthogonalMomentum(nets.Net):
    """It has the size of Adam's direction, so that one rate serves both: Liu et al. (2025), arXiv:2502.16982."""

    def initial_state(self, value: tf.Tensor) -> State:
        return tf.zeros_like(value)

    def __call__(
        self, gradient: tf.Tensor, state: State, context: nets.Context | None = None
    ) -> tuple[tf.Tensor, State]:
        momentum = state + (1 - _MOMENTUM) * (gradient - state)
        ahead = as_matrix(TENSORFLOW, gradient + _MOMENTUM * (momentum - gradient))
        size = _ADAM_RMS * math.sqrt(max(ahead.shape))
        return tf.reshape(-size * _newton_schulz(ahead), gradient.shape), momentum


def _newton_schulz(matrix: tf.Tensor) -> tf.Tensor:
    rows, columns = matrix.shape
    if rows > columns:
        return tf.transpose(_newton_schulz(tf.transpose(matrix)))
    a, b, c = QUINTIC
    wide = matrix / tf.maximum(tf.norm(matrix), _LEAST_NORM)
    for _ in range(_ITERATIONS):
        gram = tf.matmul(wide, wide, transpose_b=True)
        wide = a * wide + (b * gram + c * (gram @ gram)) @ wide
    return wide
