"""The exact meta-gradient of one unroll, by a sweep back through its steps.

A name that starts with `d_` is the meta-loss's derivative by what follows.
"""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from l2l._support.memory import check_room
from l2l._tensorflow import graphs
from l2l._tensorflow.graphs import Tensors
from l2l.errors import UserError
from l2l.meta.binding import batches, second_order
from l2l.meta.binding.binding import Binding, Values
from l2l.meta.estimators.base import Estimate, Outcome
from l2l.meta.objectives import OBJECTIVES
from l2l.meta.options import UnrollOptions, check_recorded_steps
from l2l.meta.unroll.loop import Episode, Group, Record, Trajectory, Unroll
from l2l.meta.unroll.runner import Carry, Inputs

# A repeated loss may differ by this much through another order of rounding.
_RELATIVE_ROUNDING = 1e-3
_ABSOLUTE_ROUNDING = 1e-5


class _Sweep(NamedTuple):
    """What the sweep back knows when it has come to a step."""

    d_x: Tensors
    carries: list[Carry]  # one for each group
    has_repeated: tf.Tensor  # whether each step that was evaluated again gave its loss again


class _Swept(NamedTuple):
    loss: tf.Tensor
    ends: list[Tensors]  # one for each group
    has_repeated: tf.Tensor


class Backprop:
    """Without second derivatives the sweep never calls the problem: dL/dx_t is a sum of recorded gradients."""

    def __init__(self, binding: Binding, groups: list[Group], options: UnrollOptions) -> None:
        if options.second_derivatives:
            second_order.check(binding)
        self.binding = binding
        self._groups = groups
        self._objective = OBJECTIVES[options.objective]
        self._second_derivatives = options.second_derivatives
        self._unroll = Unroll(binding, groups)
        self._longest_checked = 0

    def start(self, key: int) -> Episode:
        return self._unroll.start(key)

    def values(self, episode: Episode) -> Values:
        values, net_states = episode.position
        return values._replace(x=self._unroll.results(values.x, net_states))

    def run(self, episode: Episode, length: int, differentiate: bool) -> Outcome:
        if not differentiate:
            episode, losses, _ = self._unroll.run(episode, length)
            self._objective.check(losses.target)
            return Outcome(episode, Estimate(float(self._objective.of(losses.target)), losses, gradients={}))
        self._check_room(episode, length)
        episode, losses, swept = self._unroll.run(episode, length, self._sweep_back)
        self._objective.check(losses.target)
        if not swept.has_repeated and np.isfinite(losses.training).all():  # A NaN never repeats.
            raise UserError(
                f"second derivatives evaluate each step again, but the problem gave another loss. {batches.ADVICE}"
            )
        pairs = zip(self._groups, swept.ends, strict=True)
        gradients = {group.net_id: group.runner.weight_gradients(ended) for group, ended in pairs}
        return Outcome(episode, Estimate(float(swept.loss), losses, gradients))

    def _check_room(self, episode: Episode, length: int) -> None:
        if length <= self._longest_checked:
            return
        check_recorded_steps(length, "len_unroll")
        x = episode.position.values.x
        target_gradients = x if self.binding.validates else []
        record = Record(self._unroll.recorded(x), x, episode.position.net_states, [], target_gradients)
        check_room(length * graphs.bytes_of(record), f"recording {length:,} steps")
        self._longest_checked = length

    # What follows runs inside the unroll's graph.

    def _sweep_back(self, trajectory: Trajectory) -> _Swept:
        length = tf.shape(trajectory.seeds)[0] - 1
        losses = trajectory.losses.target
        with tf.GradientTape() as tape:
            tape.watch(losses)
            loss = self._objective.of(losses)
        d_losses = tf.convert_to_tensor(tape.gradient(loss, losses))

        def retreat(steps_done: tf.Tensor, sweep: _Sweep) -> _Sweep:
            t = length - 1 - steps_done
            return self._step_back(trajectory, t, d_losses[t], sweep)

        last_snapshot = self.binding.snapshot()
        last_states = zip(self._groups, trajectory.end.net_states, strict=True)
        sweep = _Sweep(
            d_x=_scaled(graphs.read(_target_gradients(trajectory.records), length), d_losses[length]),
            carries=[group.runner.start_back(state, length) for group, state in last_states],
            has_repeated=tf.constant(True),
        )
        sweep = graphs.loop(length, retreat, sweep)
        self.binding.restore(last_snapshot)
        ends = [group.runner.end_back(carry) for group, carry in zip(self._groups, sweep.carries, strict=True)]
        return _Swept(loss, ends, sweep.has_repeated)

    def _step_back(self, trajectory: Trajectory, t: tf.Tensor, d_loss: tf.Tensor, later: _Sweep) -> _Sweep:
        record: Record = graphs.read(trajectory.records, t)
        next_states = graphs.read(trajectory.records.net_states, t + 1)
        d_x = graphs.added(later.d_x, _scaled(_target_gradients(record), d_loss))
        d_gradients = graphs.zeros_like(d_x)
        x = record.x or trajectory.end.values.x  # Then only their shapes are read.
        carries = []
        for index, group in enumerate(self._groups):
            inputs = Inputs(t, trajectory.clock.after(t), group.pick(record.gradients), group.pick(x))
            d_steps = group.pick(later.d_x)
            d_inputs, carry = group.runner.step_back(
                inputs, record.net_states[index], next_states[index], d_steps, later.carries[index]
            )
            carries.append(carry)
            if self._second_derivatives:
                d_gradients = group.add(d_gradients, d_inputs.gradients)
                d_x = group.add(d_x, d_inputs.values)
        if not self._second_derivatives:
            return _Sweep(d_x, carries, later.has_repeated)

        self.binding.restore(record.snapshot)
        loss, product = self._unroll.apply(self.binding.hessian_product, record.x, trajectory.seeds[t], d_gradients)
        has_repeated = later.has_repeated & ~_differs(tf.cast(loss, tf.float64), trajectory.losses.training[t])
        return _Sweep(graphs.added(d_x, product), carries, has_repeated)


def _target_gradients(record: Record) -> Tensors:
    return record.target_gradients or record.gradients


def _scaled(tensors: Tensors, factor: tf.Tensor) -> Tensors:
    return [tf.cast(factor, tensor.dtype) * tensor for tensor in tensors]


def _differs(loss: tf.Tensor, recorded: tf.Tensor) -> tf.Tensor:
    return tf.abs(loss - recorded) > _RELATIVE_ROUNDING * tf.abs(recorded) + _ABSOLUTE_ROUNDING
