"""The exact meta-gradient of one unroll, by a backward pass through its steps.

A name that starts with `d_` is the meta-loss's derivative by what follows.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from l2l._support.memory import check_room
from l2l._tensorflow import graphs
from l2l._tensorflow.graphs import Tensors
from l2l.errors import UserError
from l2l.meta.binding import batches, second_order
from l2l.meta.binding.binding import Binding, Values
from l2l.meta.unroll.inner_loop import TensorFlowLoop
from l2l.meta.unroll.loop import Group, Record, Trajectory, Unroll, gives_feedback
from l2l.meta.unroll.runner import Carry
from l2l.nets.modules.rule_net import RuleNet
from l2l.nets.rule import REVIEW_PERIOD, Context
from l2l.nets.stepper import Chosen
from l2l.tasks.base import Episode, Losses, NetWeights
from l2l.tasks.objectives import OBJECTIVES
from l2l.tasks.options import UnrollOptions, check_recorded_steps

# A repeated loss may differ by this much through another order of rounding.
_RELATIVE_ROUNDING = 1e-3
_ABSOLUTE_ROUNDING = 1e-5


class _Adjoints(NamedTuple):
    """The derivatives that the backward pass has when it comes to a step."""

    d_x: Tensors
    carries: list[Carry]  # one for each group
    has_repeated: tf.Tensor  # whether each step that was evaluated again gave its loss again


class BackpropLoop(TensorFlowLoop):
    """The inner loop of a TensorFlow task, which can also be differentiated.

    Without second derivatives, the backward pass never calls the problem: dL/dx_t is a sum of recorded gradients.
    """

    def __init__(self, binding: Binding, groups: list[Group], options: UnrollOptions) -> None:
        super().__init__(binding, groups)
        if options.second_derivatives:
            second_order.check(binding)
        self._objective = OBJECTIVES[options.objective]
        self._second_derivatives = options.second_derivatives
        self._unroll = Unroll(binding, groups)
        self._longest_checked = 0

    def start(self, key: int, horizon: int | None) -> Episode:
        return self._unroll.start(key, horizon)

    def unroll(
        self, weights: NetWeights, episode: Episode, length: int, only_last_target: bool = False
    ) -> tuple[Episode, Losses[np.ndarray]]:
        self._load(weights)
        episode, losses, _ = self._unroll.run(episode, length, only_last_target=only_last_target)
        return episode, losses

    def differentiate(
        self, weights: NetWeights, episode: Episode, length: int
    ) -> tuple[Episode, Losses[np.ndarray], NetWeights]:
        self._load(weights)
        self._check_room(episode, length)
        if self._unroll.runners_replay:
            return self._replay(episode, length)
        episode, losses, (ends, has_repeated) = self._unroll.run(episode, length, self._backward_pass)
        if not has_repeated and np.isfinite(losses.training).all():  # A NaN never repeats.
            raise UserError(
                f"second derivatives evaluate each step again, but the problem gave another loss. {batches.ADVICE}"
            )
        pairs = zip(self._groups, ends, strict=True)
        return episode, losses, {group.net_id: group.runner.weight_gradients(ended) for group, ended in pairs}

    def hyperparameters(self, weights: NetWeights, episode: Episode) -> Chosen:
        self._load(weights)
        names = list(self._binding.variables)
        chosen: Chosen = {}
        for group, state in zip(self._groups, episode.state.position.net_states, strict=True):
            if isinstance(group.runner.net, RuleNet):
                own_names = [names[place] for place in group.places]
                chosen |= group.runner.net.model_hyperparameters(own_names, state, _contexts(group, episode))
        return chosen

    def proposed_steps(
        self, weights: NetWeights, episode: Episode, gradients: Mapping[str, np.ndarray]
    ) -> dict[str, np.ndarray]:
        self._load(weights)
        tensors = [tf.constant(gradients[name]) for name in self._binding.variables]
        steps = graphs.zeros_like(tensors)
        for group, state in zip(self._groups, episode.state.position.net_states, strict=True):
            own_steps, _ = group.runner.net.step_model(group.pick(tensors), state, _contexts(group, episode))
            steps = group.add(steps, own_steps)
        stepped = {place for group in self._groups for place in group.places}
        return {name: step for place, (name, step) in enumerate(self._by_name(steps).items()) if place in stepped}

    def _values(self, episode: Episode) -> Values:
        values, net_states = episode.state.position
        return values._replace(x=self._unroll.reported(values.x, net_states))

    def _replay(self, episode: Episode, length: int) -> tuple[Episode, Losses[np.ndarray], NetWeights]:
        """Differentiates with no backward pass in the graph, for runners that keep the gradients."""
        episode, losses, (d_losses, last_gradients) = self._unroll.run(episode, length, self._needed_to_replay)
        gradients = {
            group.net_id: group.runner.replayed_gradients(d_losses, group.pick(last_gradients))
            for group in self._groups
        }
        return episode, losses, gradients

    def _check_room(self, episode: Episode, length: int) -> None:
        if length <= self._longest_checked:
            return
        check_recorded_steps(length, "len_unroll")
        x = episode.state.position.values.x
        target_gradients = x if self._binding.validates else []
        record = Record(x, x, episode.state.position.net_states, [], target_gradients)
        record = self._unroll.kept(record)._replace(gradients=x)  # If the graph doesn't keep them, the runners do.
        has_feedback = gives_feedback(self._binding, self._groups)
        feedback_bytes = has_feedback * graphs.bytes_of(x) // REVIEW_PERIOD  # The steps between share their zeros.
        check_room(length * (graphs.bytes_of(record) + feedback_bytes), f"recording {length:,} steps")
        self._longest_checked = length

    # What follows runs inside the unroll's graph.

    def _d_losses(self, trajectory: Trajectory) -> tf.Tensor:
        losses = trajectory.losses.target
        with tf.GradientTape() as tape:
            tape.watch(losses)
            loss = self._objective.function(tf.experimental.numpy, losses, tf.size(losses, tf.int64) - 1)
        return tf.convert_to_tensor(tape.gradient(loss, losses))

    def _needed_to_replay(self, trajectory: Trajectory) -> tuple[tf.Tensor, Tensors]:
        return self._d_losses(trajectory), trajectory.last.gradients

    def _backward_pass(self, trajectory: Trajectory) -> tuple[list[Tensors], tf.Tensor]:
        length = tf.shape(trajectory.seeds)[0] - 1
        d_losses = self._d_losses(trajectory)

        def go_back(steps_done: tf.Tensor, adjoints: _Adjoints) -> _Adjoints:
            t = length - 1 - steps_done
            return self._step_back(trajectory, t, d_losses[t], adjoints)

        last_snapshot = self._binding.snapshot()
        last_states = zip(self._groups, trajectory.end.net_states, strict=True)
        adjoints = _Adjoints(
            d_x=_scaled(_target_gradients(trajectory.last), d_losses[length]),
            carries=[group.runner.start_back(state, length) for group, state in last_states],
            has_repeated=tf.constant(True),
        )
        adjoints = graphs.loop(length, go_back, adjoints)
        self._binding.restore(last_snapshot)
        ends = [group.runner.end_back(carry) for group, carry in zip(self._groups, adjoints.carries, strict=True)]
        return ends, adjoints.has_repeated

    def _step_back(self, trajectory: Trajectory, t: tf.Tensor, d_loss: tf.Tensor, later: _Adjoints) -> _Adjoints:
        record: Record = graphs.read(trajectory.records, t)
        next_states = graphs.read(trajectory.records.net_states, t + 1)
        d_x = graphs.added(later.d_x, _scaled(_target_gradients(record), d_loss))
        d_gradients = graphs.zeros_like(d_x)
        x = record.x or trajectory.end.values.x  # Then only their shapes are read.
        carries = []
        for index, group in enumerate(self._groups):
            inputs = group.inputs(t, trajectory.clock.after(t), record.gradients, x, record.feedback)
            d_steps = group.pick(later.d_x)
            d_inputs, carry = group.runner.step_back(
                inputs, record.net_states[index], next_states[index], d_steps, later.carries[index]
            )
            carries.append(carry)
            if self._second_derivatives:
                d_gradients = group.add(d_gradients, d_inputs.gradients)
                d_x = group.add(d_x, d_inputs.values)
        if not self._second_derivatives:
            return _Adjoints(d_x, carries, later.has_repeated)

        self._binding.restore(record.snapshot)
        loss, product = self._unroll.apply(self._binding.hessian_product, record.x, trajectory.seeds[t], d_gradients)
        has_repeated = later.has_repeated & ~_differs(tf.cast(loss, tf.float64), trajectory.losses.training[t])
        return _Adjoints(graphs.added(d_x, product), carries, has_repeated)


def _target_gradients(record: Record) -> Tensors:
    return record.target_gradients or record.gradients


def _scaled(tensors: Tensors, factor: tf.Tensor) -> Tensors:
    return [tf.cast(factor, tensor.dtype) * tensor for tensor in tensors]


def _differs(loss: tf.Tensor, recorded: tf.Tensor) -> tf.Tensor:
    return tf.abs(loss - recorded) > _RELATIVE_ROUNDING * tf.abs(recorded) + _ABSOLUTE_ROUNDING


def _contexts(group: Group, episode: Episode) -> list[Context]:
    horizon = None if episode.horizon is None else tf.constant(episode.horizon)
    return [Context(value, tf.constant(episode.step), horizon) for value in group.pick(episode.state.position.values.x)]
