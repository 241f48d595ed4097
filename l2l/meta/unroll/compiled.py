"""The particles' unroll as one XLA program. It takes the steps of the plain loop, up to rounding.

XLA compiles for fixed shapes, so an unroll is taken in chunks, whose draws fill arrays of one size.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, cast

import numpy as np
import tensorflow as tf

from l2l._tensorflow import graphs
from l2l._tensorflow.graphs import Compiled, Nest, Tensors
from l2l.meta.binding.binding import Binding, Values
from l2l.meta.binding.pure_problem import Draws, PureProblem
from l2l.meta.binding.tracing import SEED
from l2l.meta.unroll.loop import Group, Position, gives_feedback
from l2l.meta.unroll.particles import Particles
from l2l.meta.unroll.runner import Clock, feedback_if_due
from l2l.nets.modules.rule_net import Feedback
from l2l.nets.rule import State
from l2l.tasks.base import Episode, Losses
from l2l.tasks.sampling import evaluation_seeds

_LONGEST_CHUNK = 250  # steps
_MOST_DRAWN_BYTES = 2**24  # in a chunk
_MOST_BATCHED_BYTES = 2**17  # of a particle's variables. Larger ones do better alone, as they then stay in the cache.


class _Particle(NamedTuple):
    """One particle's tensors. For all particles together, each has a leading axis."""

    x: Tensors
    state: Tensors  # the problem's
    net_states: list[State]  # one for each group
    weights: list[Tensors]  # likewise


class _Chunk(NamedTuple):
    """The data, draws and steps of one chunk of an unroll, which all particles share."""

    data: Tensors
    draws: Draws  # with a row for each evaluation
    first_step: tf.Tensor
    horizon: Tensors  # empty if it is unknown
    length: tf.Tensor
    is_last: tf.Tensor  # of the unroll. Only then does the evaluation after its last step count.


class _ChunkResult(NamedTuple):
    """A chunk's results. The last axis of the losses has the target's, and then the training loss."""

    particles: _Particle
    losses: tf.Tensor  # before each step
    last_losses: tf.Tensor  # after the last


class CompiledUnroll:
    """The particles' unroll as an XLA program, which its first `run` compiles once for all lengths.

    Attributes:
        is_batched: Whether the particles go through the problem together, and not one after another.

    Raises:
        ImpureError: If the problem can't be compiled.
    """

    def __init__(self, binding: Binding, groups: list[Group]) -> None:
        self._binding = binding
        self._gives_feedback = gives_feedback(binding, groups)
        self._problem = PureProblem(binding, self._gives_feedback)
        self._groups = groups
        self._runners = [cast(Particles, group.runner) for group in groups]
        is_small = graphs.bytes_of(list(binding.variables.values())) <= _MOST_BATCHED_BYTES
        self.is_batched = self._problem.can_batch and is_small

        data = graphs.specs_of(binding.data_variables)
        self._one_draw = graphs.compiled(self._problem.draw).get_concrete_function(data, SEED).structured_outputs
        self._longest = min(_LONGEST_CHUNK, math.ceil(_MOST_DRAWN_BYTES / graphs.bytes_of(self._one_draw)))
        self._draw = graphs.traced(self._draw_chunk, (data, tf.TensorSpec([None, 2], tf.int32)))
        self._programs: dict[bool, Compiled] = {
            only_last: graphs.compiled(partial(self._program, only_last), jit_compile=True)
            for only_last in (False, True)
        }

    def run(self, episode: Episode, length: int, only_last_target: bool) -> tuple[Episode, Losses[np.ndarray]]:
        """Takes `length` steps with every particle, and returns the episode and the losses."""
        (x, data, state), net_states = episode.state.position
        particles = _Particle(x, state, net_states, [runner.particle_weights() for runner in self._runners])
        seeds = evaluation_seeds(episode, length)
        horizon = [tf.constant(episode.horizon)] if episode.horizon else []
        parts = []
        for start in range(0, length, self._longest):
            end = min(start + self._longest, length)
            draws = self._draw(data, tf.constant(seeds[start : end + 1]))
            first_step, steps, is_last = map(tf.constant, (episode.step + start, end - start, end == length))
            chunk = _Chunk(data, draws, first_step, horizon, steps, is_last)
            with self._binding.borrowing():
                particles, losses, last_losses = self._programs[only_last_target](particles, chunk)
            parts.append(losses.numpy()[: end - start])
        target, training = np.concatenate([*parts, [last_losses]]).transpose(2, 0, 1)
        position = Position(Values(particles.x, data, particles.state), particles.net_states)
        after = episode._replace(step=episode.step + length, state=episode.state._replace(position=position))
        return after, Losses(target, training)

    # What follows runs inside graphs.

    def _draw_chunk(self, data: Tensors, seeds: tf.Tensor) -> Draws:
        def draw(t: tf.Tensor, drawn: graphs.History) -> graphs.History:
            return graphs.write(drawn, t, self._problem.draw(data, seeds[t]))

        drawn = graphs.loop(tf.shape(seeds)[0], draw, graphs.history_of(self._one_draw, self._longest + 1))
        return tf.nest.map_structure(lambda array: array.stack(), drawn)

    def _program(self, only_last: bool, particles: _Particle, chunk: _Chunk) -> _ChunkResult:
        """Runs a chunk.

        XLA compiles anew for each value of an argument that leads to an index, unless a loop changes it.

        So all runs within a loop of one pass, which changes every argument.
        """

        def only_pass(_: tf.Tensor, carry: tuple[_ChunkResult, _Chunk]) -> tuple[_ChunkResult, _Chunk]:
            before, carried_chunk = carry
            result = self._run_all(before.particles, carried_chunk, only_last)
            return result, tf.nest.map_structure(tf.zeros_like, carried_chunk)

        last_losses = tf.zeros([particles.x[0].shape[0], len(Losses._fields)], tf.float64)
        nothing_yet = _ChunkResult(particles, tf.zeros([self._longest, *last_losses.shape], tf.float64), last_losses)
        result, _ = graphs.loop(tf.constant(1), only_pass, (nothing_yet, chunk))
        return result

    def _run_all(self, particles: _Particle, chunk: _Chunk, only_last: bool) -> _ChunkResult:
        if self.is_batched:
            return self._run(particles, chunk, only_last)
        dtypes = _ChunkResult(tf.nest.map_structure(lambda leaf: leaf.dtype, particles), tf.float64, tf.float64)
        result = tf.map_fn(
            lambda particle: self._run(particle, chunk, only_last), particles, fn_output_signature=dtypes
        )
        return result._replace(losses=tf.transpose(result.losses, [1, 0, 2]))

    def _run(self, particles: _Particle, chunk: _Chunk, only_last: bool) -> _ChunkResult:
        """Runs a chunk for the whole batch of particles, or for a single one."""

        def advance(t: tf.Tensor, carry: tuple[_Particle, tf.TensorArray]) -> tuple[_Particle, tf.TensorArray]:
            before, history = carry
            after, losses = self._for_each(lambda particle: self._step(particle, chunk, t, not only_last), before)
            return after, history.write(t, losses)

        def finish(particle: _Particle) -> tuple[Tensors, tf.Tensor]:
            losses, _, state = self._evaluate(particle, chunk, chunk.length, with_target=True)
            return state, losses

        batch_shape = particles.x[0].shape[:1] if self.is_batched else []
        history = tf.TensorArray(tf.float64, self._longest, element_shape=[*batch_shape, len(Losses._fields)])
        particles, history = graphs.loop(chunk.length, advance, (particles, history))
        last_state, last_losses = self._for_each(finish, particles)
        state = [tf.where(chunk.is_last, last, old) for last, old in zip(last_state, particles.state, strict=True)]
        return _ChunkResult(particles._replace(state=state), history.stack(), last_losses)

    def _for_each(self, function: Callable[[_Particle], Nest], particles: _Particle) -> Nest:
        return tf.vectorized_map(function, particles, warn=False) if self.is_batched else function(particles)

    def _step(self, particle: _Particle, chunk: _Chunk, t: tf.Tensor, with_target: bool) -> tuple[_Particle, tf.Tensor]:
        losses, gradients, state = self._evaluate(particle, chunk, t, with_target)
        clock = Clock(chunk.first_step + t, *chunk.horizon)
        feedback: Feedback = ()
        if self._gives_feedback:
            measure = partial(self._problem.feedback, Values(particle.x, chunk.data, state), _draws_at(chunk, t))
            feedback = feedback_if_due(clock, measure, (tf.zeros([], tf.float64), graphs.zeros_like(particle.x)))
        x = particle.x
        net_states = []
        for index, group in enumerate(self._groups):
            inputs = group.inputs(t, clock, gradients, particle.x, feedback)
            steps, net_state = self._runners[index].step_one(
                inputs, particle.net_states[index], particle.weights[index]
            )
            x = group.add(x, steps)
            net_states.append(net_state)
        return _Particle(x, state, net_states, particle.weights), losses

    def _evaluate(
        self, particle: _Particle, chunk: _Chunk, t: tf.Tensor, with_target: bool
    ) -> tuple[tf.Tensor, Tensors, Tensors]:
        """Computes the target's and the training loss side by side, the gradients, and the problem's next state."""
        values = Values(particle.x, chunk.data, particle.state)
        draws = _draws_at(chunk, t)
        loss, gradients, state = self._problem.evaluate(values, draws)
        target_loss = loss
        if self._binding.validates:
            target_loss = self._problem.validate(values, draws) if with_target else math.nan
        return tf.stack([tf.cast(value, tf.float64) for value in (target_loss, loss)]), gradients, state


def _draws_at(chunk: _Chunk, t: tf.Tensor) -> Draws:
    return tf.nest.map_structure(lambda rows: rows[t], chunk.draws)
