"""What an optimizer does to each variable, step by step."""

import math
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from l2l.meta.estimators.base import Estimator
from l2l.meta.unroll.loop import Episode, evaluation_seeds


class Trace(NamedTuple):
    """One variable's figures, with an entry for each step. A size is a root mean square."""

    step_size: list[float]
    weight_size: list[float]  # before the step
    cosine: list[float]  # of the step and the gradient; NaN if either is zero


def trace(estimator: Estimator, episode: Episode, length: int) -> dict[str, Trace]:
    """Takes the steps one at a time, so that only one is in memory."""
    binding = estimator.binding
    traces = {name: Trace([], [], []) for name in binding.variables}
    with binding.untouched():
        for _ in range(length):
            values = episode.position.values
            binding.load(values)
            _, gradients = binding.value_and_gradients(values.x, tf.constant(evaluation_seeds(episode, 1)[0]))
            episode = estimator.run(episode, 1, differentiate=False).episode
            for own, *tensors in zip(traces.values(), values.x, episode.position.values.x, gradients, strict=True):
                _add_step(own, *(np.ravel(tensor).astype(np.float64) for tensor in tensors))
    return traces


@np.errstate(all="ignore")
def _add_step(trace: Trace, before: np.ndarray, after: np.ndarray, gradient: np.ndarray) -> None:
    step = after - before
    root_count = math.sqrt(step.size)
    trace.step_size.append(float(np.linalg.norm(step) / root_count))
    trace.weight_size.append(float(np.linalg.norm(before) / root_count))
    trace.cosine.append(float(step @ gradient / (np.linalg.norm(step) * np.linalg.norm(gradient))))
