"""Many copies of an episode in one unroll, each stepped with weights of its own.

Every tensor gains a leading axis of particles. The nets run on all particles at once.
"""

from typing import Any

import numpy as np
import sonnet as snt
import tensorflow as tf

from l2l._tensorflow import graphs
from l2l._tensorflow.graphs import Tensors
from l2l._tensorflow.private import Callback
from l2l.errors import UserError, listing
from l2l.meta.binding.binding import Binding
from l2l.meta.unroll.fused import FusedRunner, new_stack
from l2l.meta.unroll.runner import Inputs, Runner
from l2l.nets.base import State


def _repeated(nest: Any, count: int) -> Any:
    return tf.nest.map_structure(lambda leaf: tf.repeat(leaf[None], count, axis=0), nest)


def _one(tensors: Tensors) -> Tensors:
    return [tensor[0] for tensor in tensors]


class Population(Binding):
    """A binding whose particles all start alike and see the same batches."""

    def __init__(self, binding: Binding, count: int) -> None:
        vars(self).update(vars(binding))
        self._count, self._single = count, binding.value_and_gradients
        self.value_and_gradients = graphs.compiled(self._for_each)

    def draw(self, key: int) -> tuple[Tensors, Tensors]:
        x, data = super().draw(key)
        return _repeated(x, self._count), data

    def _for_each(self, x: Tensors, seed: tf.Tensor) -> tuple[tf.Tensor, Tensors]:
        snapshot = self.snapshot()

        def evaluate(own: Tensors) -> tuple[tf.Tensor, Tensors]:
            self.restore(snapshot)
            loss, gradients = self._single(own, seed)
            return tf.cast(loss, tf.float64), gradients

        dtypes = tf.float64, [value.dtype for value in x]
        return tf.map_fn(evaluate, x, fn_output_signature=dtypes, parallel_iterations=1)


class Particles(Runner):
    def __init__(self, single: Runner, count: int) -> None:
        super().__init__(single.net)
        self.backend, self._single, self._count = single.backend, single, count
        self._copies = [tf.Variable(_repeated(weight, count)) for weight in self.weights.values()]

    def perturb(self, offsets: list[np.ndarray]) -> None:
        for copy, weight, offset in zip(self._copies, self.weights.values(), offsets, strict=True):
            copy.assign(graphs.array_of(weight) + offset)

    def initial_state(self, values: Tensors) -> State:
        return _repeated(self._single.initial_state(_one(values)), self._count)

    def step(self, inputs: Inputs, state: State) -> tuple[Tensors, State]:
        places = {id(weight): place for place, weight in enumerate(self.weights.values())}
        missed = dict(enumerate(self.weights))

        def step_one(arguments: Any) -> tuple[Tensors, State]:
            gradients, values, state, weights = arguments

            def own(variable: tf.Variable) -> Any:
                missed.pop(places.get(id(variable), -1), None)
                return weights[places[id(variable)]] if id(variable) in places else variable

            with snt.custom_variable_getter(own):
                return self._single.step(inputs._replace(gradients=gradients, values=values), state)

        weights = [copy.read_value() for copy in self._copies]
        result = tf.vectorized_map(step_one, (inputs.gradients, inputs.values, state, weights), warn=False)
        if missed:
            raise UserError(f"evolution strategies need weights in Sonnet modules; not so: {listing(missed.values())}")
        return result


class FusedParticles(Particles):
    _single: FusedRunner

    def __init__(self, single: FusedRunner, count: int) -> None:
        super().__init__(single, count)
        self._stacks = [new_stack(single.net) for _ in range(count)]
        self._forward = Callback(self._forward_each, single.net.stack[-1].size)

    def begin(self, values: Tensors, host_state: Any, length: int, derivatives: int) -> Any:
        columns = sum(self._single.net.columns(value.shape[1:]) for value in values)
        starts = host_state or [self._stacks[0].initial_state(columns)] * self._count
        weights = zip(*map(graphs.array_of, self._copies), strict=True)
        return [
            stack.begin(own, start, length, 0) for stack, own, start in zip(self._stacks, weights, starts, strict=True)
        ]

    def step(self, inputs: Inputs, state: State) -> tuple[Tensors, State]:
        def encode(arguments: Any) -> Any:
            gradients, values, memories = arguments
            return self._single.encode(inputs._replace(gradients=gradients, values=values), memories)

        features, memories = tf.vectorized_map(encode, (inputs.gradients, inputs.values, state[0]), warn=False)
        outputs = self._forward.apply(inputs.t, features)
        steps = tf.vectorized_map(lambda own: self._single.decode(*own), (outputs, memories, inputs.values), warn=False)
        return steps, (memories, outputs)

    def _forward_each(self, t: int, features: np.ndarray) -> np.ndarray:
        return np.stack([stack.forward(t, own) for stack, own in zip(self._stacks, features, strict=True)])


def as_particles(runner: Runner, count: int) -> Particles:
    return FusedParticles(runner, count) if isinstance(runner, FusedRunner) else Particles(runner, count)
