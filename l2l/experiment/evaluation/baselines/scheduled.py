"""AdamW and Muon as they are usually run: with a warm-up, a cosine decay and decoupled weight decay."""

import math
import re
from collections import defaultdict

import tensorflow as tf

from l2l import nets
from l2l.experiment.evaluation.baselines.base import TunableNet, Tuning
from l2l.nets.base import Shape, State
from l2l.nets.joint import JointNet, Named
from l2l.nets.layouts import net_shapes
from l2l.nets.rules.maths import QUINTIC, matrix_shape

_WARM_UP_SHARE = 0.05
_MOMENTUM = 0.95
_ITERATIONS = 5
_LEAST_NORM = 1e-7
_ADAM_RMS = 0.2  # the usual size of Adam's direction
_ENSEMBLE_SCOPES = re.compile(r"^(?:problem_\d+/)*")


class AdamW(TunableNet, JointNet):
    """Loshchilov and Hutter (2019), arXiv:1711.05101. Its option is the weight decay."""

    options = (0.01, 0.0, 0.03, 0.1, 0.3, 1.0)

    def __init__(self, steps: int) -> None:
        super().__init__(steps)
        self._adam = nets.Adam(learning_rate=1.0)

    def describe(self, tuning: Tuning) -> dict[str, float]:
        return super().describe(tuning) | {"weight_decay": tuning.option}

    def joint_state(self, values: Named) -> State:
        matrices = self._matrix_shapes(values)
        return {
            name: tf.zeros(matrices[name], value.dtype) if name in matrices else self._adam.initial_state(value)
            for name, value in values.items()
        }

    def joint_step(self, gradients: Named, state: State, values: Named, step: tf.Tensor) -> tuple[Named, State]:
        rate = self.rate * self._share_of_rate(tf.cast(step, tf.float64))
        matrices = self._matrix_shapes(values)
        steps = {}
        next_state = {}
        for name, value in values.items():
            rule = _orthogonal_momentum if name in matrices else self._adam
            direction, next_state[name] = rule(gradients[name], state[name])
            decay = tf.cast(self.option, value.dtype) * value
            steps[name] = tf.cast(rate, value.dtype) * (direction - decay)
        return steps, next_state

    def _matrix_shapes(self, values: Named) -> dict[str, Shape]:
        """The variables whose momentum is orthogonalized, in place of Adam's direction."""
        return {}

    def _share_of_rate(self, step: tf.Tensor) -> tf.Tensor:
        warm_up = math.ceil(_WARM_UP_SHARE * self.steps)
        share_decayed = (step - warm_up) / max(1, self.steps - warm_up)
        return tf.where(step < warm_up, (step + 1) / warm_up, (1 + tf.cos(math.pi * share_decayed)) / 2)


class Muon(AdamW):
    """Jordan et al. (2024), on hidden matrices and on filters taken as matrices.

    As its authors advise, AdamW takes the rest: vectors, embeddings, a first convolution and the last layer. Layers
    count in the order of their variables, and each member of an ensemble has its own first and last.
    """

    def _matrix_shapes(self, values: Named) -> dict[str, Shape]:
        shapes = net_shapes({name: tuple(value.shape) for name, value in values.items()})
        models = defaultdict(list)
        for name, shape in shapes.items():
            if len(shape) > 1 and not name.endswith("bias"):
                models[_ENSEMBLE_SCOPES.findall(name)[0]].append(name)
        hidden = []
        for first, *others in models.values():
            is_convolution = len(shapes[first]) > 2
            hidden += (others if is_convolution else [first, *others])[:-1]
        matrices = {name: matrix_shape(shapes[name]) for name in hidden if "embed" not in name.lower()}
        return {name: shape for name, shape in matrices.items() if min(shape) > 1}


def _orthogonal_momentum(gradient: tf.Tensor, momentum: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """It has the size of Adam's direction, so that one rate serves both: Liu et al. (2025), arXiv:2502.16982."""
    matrix = tf.reshape(gradient, momentum.shape)
    momentum = momentum + (1 - _MOMENTUM) * (matrix - momentum)
    ahead = matrix + _MOMENTUM * (momentum - matrix)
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
