"""A small network that steers each tensor's step, from statistics that don't depend on its size or on the loss's."""

import math
from collections.abc import Sequence

from l2l._support.validation import Finite, check
from l2l.nets.rules.arrays import Array, Arrays, shape_of
from l2l.nets.rules.base import Batch, Context, NamedWeights, State
from l2l.nets.rules.layered import Layer, Sizes, StackRule, numbered
from l2l.nets.rules.steered.tensor_controls import FEATURES, Controls, Kind, Means, Memory, Outputs, steer
from l2l.nets.rules.steered.tensor_step import TensorState, first_state, joined, kinds_of, measure, move, parted


class TensorMLP(StackRule):
    """As in VeLO (Metz et al., 2022, arXiv:2211.09760), with Celo2's orthogonalized direction."""

    def __init__(self, layers: Sequence[int], scale: float) -> None:
        self.scale = check(Finite, scale, "scale")
        hidden = numbered("hidden", "tanh", check(Sizes, layers, "layers"))
        super().__init__(FEATURES, [*hidden, Layer("linear", "linear", len(Outputs._fields))])

    def initial_state(self, xp: Arrays, value: Array) -> State:
        return first_state(xp, value)

    def step(
        self, xp: Arrays, weights: NamedWeights, gradient: Array, state: State, context: Context
    ) -> tuple[Array, State]:
        shape = shape_of(gradient)
        if not math.prod(shape):
            return gradient, state
        measured = measure(xp, gradient, context.value, TensorState(*state))
        kind = Kind(*(xp.constant(((number,),), gradient) for number in Kind.of(shape)))
        controls, memory = self._steer(xp, weights, measured.means, kind, measured.memory)
        return move(xp, measured, controls, memory, shape)

    def step_batches(self, xp: Arrays, weights: NamedWeights, batches: Sequence[Batch]) -> list[tuple[Array, State]]:
        shapes = [shape_of(batch.gradient) for batch in batches]
        measured = [measure(xp, batch.gradient, batch.context.value, batch.state) for batch in batches]
        controls, memory = self._steer(
            xp,
            weights,
            Means(*joined(xp, [own.means for own in measured])),
            kinds_of(xp, [shape_of(batch.gradient) for batch in batches], measured[0].g),
            Memory(*joined(xp, [own.memory for own in measured])),
        )
        sizes = [shape[0] for shape in shapes]
        parts = zip(measured, parted(xp, controls, sizes), parted(xp, memory, sizes), shapes, strict=True)
        return [move(xp, own, Controls(*steering), Memory(*kept), shape) for own, steering, kept, shape in parts]

    def _steer(
        self, xp: Arrays, weights: NamedWeights, means: Means, kind: Kind, memory: Memory
    ) -> tuple[Controls, Memory]:
        layers = [self.matrix_and_bias(weights, layer) for layer in self.stack]
        return steer(xp, layers, self.scale, means, kind, memory)
