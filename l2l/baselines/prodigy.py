"""Prodigy, a baseline that estimates its own rate."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from l2l.baselines.base import BaselineRule
from l2l.nets.arrays import Array, Arrays
from l2l.nets.rule import Batch, NamedWeights, State, WholeModelRule

_MEAN_DECAY = 0.9
_SQUARE_DECAY = 0.999
_SUM_DECAY = math.sqrt(_SQUARE_DECAY)
_EPSILON = 1e-8
_FIRST_DISTANCE = 1e-6


class _State(NamedTuple):
    start: Array
    mean: Array
    square: Array
    total: Array
    distance: Array  # This and `progress` are the same for every variable.
    progress: Array


class Prodigy(WholeModelRule, BaselineRule):
    """Prodigy (Mishchenko and Defazio, 2024, arXiv:2306.06101), with its authors' defaults.

    It is Adam at `rate` times d, a lower bound on the whole model's distance from its start W₀ to a minimum. With
    d₀ = 1e-6, γ = rate·d, β = √0.999, and sums over the whole model:

        m ← 0.9·m + 0.1·d·g
        v ← 0.999·v + 0.001·(d·g)²
        s ← β·s + γ·(d/d₀)·g
        r ← β·r + γ·(d/d₀)·Σ g·(W₀ − W)
        d ← max(d, r / Σ|s|)
        step = −γ · m / (√v + d·ε)
    """

    def initial_state(self, xp: Arrays, value: Array) -> State:
        zeros = xp.zeros_like(value)
        return _State(value, zeros, zeros, zeros, xp.constant(_FIRST_DISTANCE, value), xp.zeros((), value))

    def step_batches(self, xp: Arrays, weights: NamedWeights, batches: Sequence[Batch]) -> list[tuple[Array, State]]:
        distance = batches[0].state.distance[0]
        rate = weights["rate"] * distance
        weight = rate * distance / _FIRST_DISTANCE
        states = [_with_gradient(xp, batch.state, batch.gradient, distance, weight) for batch in batches]

        newest = sum(xp.sum(gradient * (state.start - context.value)) for gradient, state, context in batches)
        progress = _SUM_DECAY * batches[0].state.progress[0] + weight * newest
        norm = sum(xp.sum(xp.abs(state.total)) for state in states)
        distance = xp.where(progress > distance * norm, progress / norm, distance)

        results = []
        for state in states:
            step = -rate * state.mean / (xp.sqrt(state.square) + distance * _EPSILON)
            zeros = xp.zeros_like(state.distance)
            results.append((step, state._replace(distance=zeros + distance, progress=zeros + progress)))
        return results


def _with_gradient(xp: Arrays, state: _State, gradient: Array, distance: Array, weight: Array) -> _State:
    scaled = distance * gradient
    return state._replace(
        mean=_MEAN_DECAY * state.mean + (1 - _MEAN_DECAY) * scaled,
        square=_SQUARE_DECAY * state.square + (1 - _SQUARE_DECAY) * xp.square(scaled),
        total=_SUM_DECAY * state.total + weight * gradient,
    )
