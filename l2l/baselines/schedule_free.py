"""Schedule-Free AdamW, a baseline that needs no horizon."""

from typing import NamedTuple

from l2l.baselines.base import BaselineRule
from l2l.nets.arrays import Array, Arrays
from l2l.nets.maths import averaged
from l2l.nets.rule import Context, NamedWeights, State

_BETA = 0.9
_SQUARE_DECAY = 0.999
_EPSILON = 1e-8


class _State(NamedTuple):
    z: Array
    x: Array
    square: Array


class ScheduleFree(BaselineRule):
    """Schedule-Free AdamW (Defazio et al., 2024, arXiv:2405.15682), with its authors' defaults.

    Gradients are taken at the variable y, and losses are reported at the average x. At step t = 1, 2, …:

        z ← z − rate · g / (√v̂ + ε)
        x ← x + (z − x)/t
        y ← z + 0.9·(x − z)
    """

    def initial_state(self, xp: Arrays, value: Array) -> State:
        return _State(value, value, xp.zeros_like(value))

    def averaged_value(self, state: State) -> Array:
        return state.x

    def step(
        self, xp: Arrays, weights: NamedWeights, gradient: Array, state: State, context: Context
    ) -> tuple[Array, State]:
        count = xp.cast(context.step + 1, gradient)
        square = averaged(xp, state.square, xp.square(gradient), _SQUARE_DECAY, count)
        z = state.z - weights["rate"] * gradient / (xp.sqrt(square) + _EPSILON)
        x = state.x + (z - state.x) / count
        return z + _BETA * (x - z) - context.value, _State(z, x, square)
