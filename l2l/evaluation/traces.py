"""Traces of what an optimizer does to each variable, step by step."""

import math
from typing import NamedTuple

import numpy as np

from l2l.tasks.base import Episode, InnerLoop, NetWeights


class Trace(NamedTuple):
    """One variable's figures, with an entry for each step. A size is a root mean square."""

    step_size: list[float]
    weight_size: list[float]  # before the step
    cosine: list[float]  # of the step and the gradient; NaN if either is zero


def trace(loop: InnerLoop, weights: NetWeights, episode: Episode, length: int) -> dict[str, Trace]:
    """Traces each variable over an episode's next steps. It takes them one at a time, so that one is in memory."""
    before = loop.variables(episode)
    traces = {name: Trace([], [], []) for name in before}
    for _ in range(length):
        gradients = loop.gradients(episode)
        episode, _ = loop.unroll(weights, episode, 1)
        after = loop.variables(episode)
        for name in traces:
            _add_step(traces[name], *(arrays[name].ravel().astype(np.float64) for arrays in (before, after, gradients)))
        before = after
    return traces


@np.errstate(all="ignore")
def _add_step(trace: Trace, before: np.ndarray, after: np.ndarray, gradient: np.ndarray) -> None:
    step = after - before
    root_count = math.sqrt(step.size)
    trace.step_size.append(float(np.linalg.norm(step) / root_count))
    trace.weight_size.append(float(np.linalg.norm(before) / root_count))
    trace.cosine.append(float(step @ gradient / (np.linalg.norm(step) * np.linalg.norm(gradient))))
