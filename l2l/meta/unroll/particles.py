"""Many copies of an episode in one unroll, each stepped with weights of its own.

Every tensor but the problem's data gains a leading axis of particles.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial

import numpy as np
import sonnet as snt
import tensorflow as tf

from l2l._support.memory import check_room
from l2l._tensorflow import graphs
from l2l._tensorflow.callbacks import Callback
from l2l._tensorflow.graphs import Compiled, Nest, Tensors
from l2l.kernels.stack import Derivatives
from l2l.meta.binding.binding import Binding, Values
from l2l.meta.unroll.fused import FusedRunner
from l2l.meta.unroll.runner import HostState, Inputs, Runner
from l2l.nets.modules.building import is_built_in
from l2l.nets.modules.net import example_step
from l2l.nets.rule import State

_COPIES = 3  # of each particle's variables, at least: the values, their gradients and their steps


class Population:
    """A problem whose particles all start alike and see the same batches. Each has a state of its own."""

    def __init__(self, binding: Binding, count: int) -> None:
        check_room(_COPIES * count * graphs.bytes_of([*binding.variables.values()]), f"{count:,} particles")
        self._binding = binding
        self._count = count
        self._states = [tf.Variable(_repeated(state, count), trainable=False) for state in binding.state_variables]
        self.variables = binding.variables
        self.validates = binding.validates
        self.value_and_gradients = graphs.compiled(partial(self._differentiate_each, binding.value_and_gradients))
        self.target_value = graphs.compiled(self._measure_each)
        self.target_value_and_gradients = graphs.compiled(
            partial(self._differentiate_each, binding.target_value_and_gradients)
        )

    def draw(self, key: int) -> Values:
        values = self._binding.draw(key)
        return Values(_repeated(values.x, self._count), values.data, _repeated(values.state, self._count))

    def borrowing(self) -> AbstractContextManager[None]:
        return self._binding.borrowing()

    def load(self, values: Values) -> None:
        self._binding.load(values._replace(state=_first(values.state)))
        graphs.assign(self._states, values.state)

    def state(self) -> Tensors:
        return graphs.values_of(self._states)

    def snapshot(self) -> Tensors:
        return self.state()

    def restore(self, snapshot: Tensors) -> None:
        graphs.assign(self._states, snapshot)

    def _differentiate_each(self, function: Compiled, x: Tensors, seed: tf.Tensor) -> tuple[tf.Tensor, Tensors]:
        def differentiate(particle_x: Tensors) -> tuple[tf.Tensor, Tensors]:
            loss, gradients = function(particle_x, seed)
            return tf.cast(loss, tf.float64), gradients

        return self._for_each(differentiate, x, dtypes=(tf.float64, [value.dtype for value in x]))

    def _measure_each(self, x: Tensors, seed: tf.Tensor) -> tf.Tensor:
        return self._for_each(
            lambda particle_x: tf.cast(self._binding.target_value(particle_x, seed), tf.float64), x, tf.float64
        )

    def _for_each(self, function: Callable[[Tensors], Nest], x: Tensors, dtypes: Nest) -> Nest:
        """Calls the problem for each particle in turn, in that particle's state."""
        binding = self._binding
        snapshot = binding.snapshot()

        def evaluate(particle: tuple[Tensors, Tensors]) -> tuple[Nest, Tensors]:
            particle_x, particle_state = particle
            binding.restore(snapshot)  # The user's counters count an evaluation once.
            graphs.assign(binding.state_variables, particle_state)
            return function(particle_x), binding.state()

        state_dtypes = [state.dtype for state in self._states]
        results, states = _in_turn(evaluate, (x, self.state()), (dtypes, state_dtypes))
        graphs.assign(self._states, states)
        return results


def averaged(tensors: Tensors) -> Tensors:
    """Averages tensors over the particles. Integers are those of the first particle."""
    return [tf.reduce_mean(tensor, axis=0) if tensor.dtype.is_floating else tensor[0] for tensor in tensors]


class Particles(Runner):
    """Steps all particles at once. Sonnet hands each its own weights, in place of the net's."""

    obstacle_to_compiling: str | None = None

    def __init__(self, single: Runner, count: int) -> None:
        super().__init__(single.net)
        self.backend = single.backend
        self._single = single
        self._count = count
        self._particle_weights = [tf.Variable(_repeated(weight, count)) for weight in self.weights]

    def load(self, weights: list[np.ndarray] | None) -> None:
        """Sets the particles' weights, each of which has a first axis of particles."""
        graphs.assign(self._particle_weights, weights or [])

    def particle_weights(self) -> Tensors:
        """Reads the weights that `load` set."""
        return graphs.values_of(self._particle_weights)

    def step_one(self, inputs: Inputs, state: State, weights: Tensors) -> tuple[Tensors, State]:
        """Computes a single particle's step with its own weights."""
        with _replacing(self.weights, weights):
            return self._single.step(inputs, state)

    def initial_state(self, values: Tensors) -> State:
        return _repeated(self._single.initial_state(_first(values)), self._count)

    def step(self, inputs: Inputs, state: State) -> tuple[Tensors, State]:
        def step_one(particle: Nest) -> tuple[Tensors, State]:
            gradients, values, feedback, particle_state, weights = particle
            return self.step_one(
                inputs._replace(gradients=gradients, values=values, feedback=feedback), particle_state, weights
            )

        particles = inputs.gradients, inputs.values, inputs.feedback, state, self.particle_weights()
        return tf.vectorized_map(step_one, particles, warn=False)


class _ParticlesInTurn(Particles):
    """Steps particles one after another, for weights that Sonnet can't replace, such as a Keras layer's."""

    obstacle_to_compiling = "a net has weights that Sonnet doesn't track"

    def step(self, inputs: Inputs, state: State) -> tuple[Tensors, State]:
        def step_one(particle: Nest) -> tuple[Tensors, State]:
            gradients, values, feedback, particle_state, weights = particle
            graphs.assign(self.weights, weights)
            return self._single.step(
                inputs._replace(gradients=gradients, values=values, feedback=feedback), particle_state
            )

        particles = inputs.gradients, inputs.values, inputs.feedback, state, self.particle_weights()
        dtypes = tf.nest.map_structure(lambda leaf: leaf.dtype, (inputs.values, state))
        with graphs.restoring(self.weights):
            return _in_turn(step_one, particles, dtypes)


class _FusedParticles(Particles):
    """Steps particles in the fused kernel, with a kernel for each."""

    obstacle_to_compiling = "the nets run in the fused kernel"
    _single: FusedRunner

    def __init__(self, single: FusedRunner, count: int) -> None:
        super().__init__(single, count)
        self._stacks = [single.new_kernel() for _ in range(count)]
        self._forward = Callback(self._forward_each, rows=self._stacks[0].outputs)

    def begin(self, values: Tensors, host_state: HostState, length: int, differentiate: bool) -> HostState:
        shapes = [tuple(value.shape[1:]) for value in values]
        starts = host_state or [self._single.first_host_state(shapes)] * self._count
        weights_by_particle = zip(*map(graphs.array_of, self._particle_weights), strict=True)
        return [
            stack.begin(weights, start, length, Derivatives.NONE)
            for stack, weights, start in zip(self._stacks, weights_by_particle, starts, strict=True)
        ]

    def step(self, inputs: Inputs, state: State) -> tuple[Tensors, State]:
        def encode(particle: Nest) -> tuple[tf.Tensor, list[State]]:
            gradients, values, particle_memories = particle
            return self._single.encode(inputs._replace(gradients=gradients, values=values), particle_memories)

        def decode(particle: Nest) -> Tensors:
            return self._single.decode(*particle)

        memories, kept = state  # No particle is gone back through, so its outputs needn't be kept.
        features, memories = tf.vectorized_map(encode, (inputs.gradients, inputs.values, memories), warn=False)
        outputs = self._forward(inputs.t, features)
        steps = tf.vectorized_map(decode, (outputs, memories, inputs.values), warn=False)
        return steps, (memories, kept)

    def _forward_each(self, t: int, features: np.ndarray) -> np.ndarray:
        return np.stack([stack.forward(t, columns) for stack, columns in zip(self._stacks, features, strict=True)])


def as_particles(runner: Runner, count: int) -> Particles:
    """Chooses the fastest way to run `count` copies of a runner."""
    if isinstance(runner, FusedRunner):
        return _FusedParticles(runner, count)
    if is_built_in(runner.net) or _has_replaceable_weights(runner):
        return Particles(runner, count)
    return _ParticlesInTurn(runner, count)


def _has_replaceable_weights(runner: Runner) -> bool:
    with _replacing(runner.weights, graphs.values_of(runner.weights)), tf.GradientTape() as tape:
        example_step(runner.net)
    return not tape.watched_variables()


def _replacing(variables: list[tf.Variable], values: Tensors) -> AbstractContextManager[None]:
    by_id = dict(zip(map(id, variables), values, strict=True))
    return snt.custom_variable_getter(lambda variable: by_id.get(id(variable), variable))


def _in_turn(function: Callable[[Nest], Nest], particles: Nest, dtypes: Nest) -> Nest:
    return tf.map_fn(function, particles, fn_output_signature=dtypes, parallel_iterations=1)


def _repeated(nest: Nest, count: int) -> Nest:
    return tf.nest.map_structure(lambda leaf: tf.broadcast_to(leaf, [count, *leaf.shape]), nest)


def _first(tensors: Tensors) -> Tensors:
    return [tensor[0] for tensor in tensors]
