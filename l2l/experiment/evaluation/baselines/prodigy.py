"""Prodigy with its authors' defaults: Mishchenko and Defazio (2024), arXiv:2306.06101."""

import math
from typing import NamedTuple

import tensorflow as tf

from l2l.experiment.evaluation.baselines.base import TunableNet
from l2l.nets.base import State
from l2l.nets.joint import JointNet, Named

_MEAN_DECAY = 0.9
_SQUARE_DECAY = 0.999
_SUM_DECAY = math.sqrt(_SQUARE_DECAY)
_EPSILON = 1e-8
_FIRST_DISTANCE = 1e-6


class _Averages(NamedTuple):
    """One variable's. Each gradient in them is weighted by the distance at its time."""

    start: tf.Tensor
    mean: tf.Tensor
    square: tf.Tensor
    total: tf.Tensor


class _State(NamedTuple):
    distance: tf.Tensor  # a lower bound on how far the minimum is from the start
    progress: tf.Tensor  # the weighted sum of gradient · (start − value)
    averages: dict[str, _Averages]


class Prodigy(TunableNet, JointNet):
    """Adam at `rate` times an estimate of the distance to go, which is one number for the whole model."""

    def joint_state(self, values: Named) -> State:
        averages = {name: _Averages(value, *[tf.zeros_like(value)] * 3) for name, value in values.items()}
        return _State(tf.constant(_FIRST_DISTANCE, tf.float64), tf.constant(0, tf.float64), averages)

    def joint_step(self, gradients: Named, state: State, values: Named, step: tf.Tensor) -> tuple[Named, State]:
        rate = self.rate * state.distance
        weight = rate * state.distance / _FIRST_DISTANCE
        averages = {
            name: _updated(own, gradients[name], state.distance, weight) for name, own in state.averages.items()
        }

        newest = _sum([gradients[name] * (own.start - values[name]) for name, own in averages.items()])
        progress = _SUM_DECAY * state.progress + weight * newest
        norm = _sum([tf.abs(own.total) for own in averages.values()])
        distance = tf.maximum(state.distance, tf.math.divide_no_nan(progress, norm))

        steps = {name: _step(own, rate, distance) for name, own in averages.items()}
        return steps, _State(distance, progress, averages)


def _updated(averages: _Averages, gradient: tf.Tensor, distance: tf.Tensor, weight: tf.Tensor) -> _Averages:
    scaled = tf.cast(distance, gradient.dtype) * gradient
    return averages._replace(
        mean=_MEAN_DECAY * averages.mean + (1 - _MEAN_DECAY) * scaled,
        square=_SQUARE_DECAY * averages.square + (1 - _SQUARE_DECAY) * tf.square(scaled),
        total=_SUM_DECAY * averages.total + tf.cast(weight, gradient.dtype) * gradient,
    )


def _step(averages: _Averages, rate: tf.Tensor, distance: tf.Tensor) -> tf.Tensor:
    dtype = averages.mean.dtype
    return -tf.cast(rate, dtype) * averages.mean / (tf.sqrt(averages.square) + tf.cast(distance * _EPSILON, dtype))


def _sum(tensors: list[tf.Tensor]) -> tf.Tensor:
    return tf.add_n([tf.cast(tf.reduce_sum(tensor), tf.float64) for tensor in tensors])
