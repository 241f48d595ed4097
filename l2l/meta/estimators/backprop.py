"""The exact meta-gradient of one unroll, by a sweep back through its steps."""

from typing import Any

import tensorflow as tf

from l2l._tensorflow import graphs
from l2l._tensorflow.graphs import Tensors
from l2l.errors import UserError
from l2l.meta.binding.binding import Binding
from l2l.meta.estimators.base import Outcome
from l2l.meta.objectives import Objective
from l2l.meta.unroll.loop import Episode, Group, Position, Unroll
from l2l.meta.unroll.runner import Inputs


class Backprop:
    """Without second derivatives the sweep never calls the problem: dL/dx_t is a sum of recorded gradients."""

    def __init__(self, binding: Binding, groups: dict[str, Group], objective: Objective, second: bool) -> None:
        self._unroll = Unroll(binding, list(groups.values()))
        self._groups, self._objective, self._second = groups, objective, second

    def start(self, key: int) -> Episode:
        return self._unroll.start(key)

    def run(self, episode: Episode, length: int, differentiate: bool) -> Outcome:
        if not differentiate:
            episode, losses = self._unroll.run(episode, length)
            return Outcome(episode, episode.position.x, float(self._objective(losses)), losses, {})
        episode, loss, losses, ends, repeated = self._unroll.call(
            self._differentiate, episode, length, 1 + self._second
        )
        if not repeated:
            raise UserError(
                "second derivatives evaluate each step again, but the problem gave another loss. "
                "Draw batches with tf.random or from the problem's `seed` argument, not from an iterator or NumPy"
            )
        pairs = zip(self._groups.items(), ends, strict=True)
        gradients = {net_id: group.runner.weight_gradients(ended) for (net_id, group), ended in pairs}
        return Outcome(episode, episode.position.x, float(loss), losses.numpy(), gradients)

    def _differentiate(self, start: Position, step: tf.Tensor, seeds: tf.Tensor) -> tuple[Any, ...]:
        binding, groups, second = self._unroll.binding, self._unroll.groups, self._second
        end, losses, history = self._unroll.forward(start, step, seeds, record=True)
        length = tf.shape(seeds)[0] - 1
        with tf.GradientTape() as tape:
            tape.watch(losses)
            loss = self._objective(losses)
        d_losses = tf.convert_to_tensor(tape.gradient(loss, losses))

        def weighted(t: tf.Tensor, gradients: Tensors) -> Tensors:
            weight = d_losses[t]
            return [tf.cast(weight, gradient.dtype) * gradient for gradient in gradients]

        def retreat(done: tf.Tensor, carry: Any) -> Any:
            d_next_x, carries, repeated = carry
            t = length - 1 - done
            record, next_states = graphs.read(history, t), graphs.read(history.states, t + 1)
            d_x = graphs.added(d_next_x, weighted(t, record.gradients))
            d_gradients, next_carries = graphs.zeros_like(d_x), []
            for group, state, next_state, own in zip(groups, record.states, next_states, carries, strict=True):
                inputs = Inputs(t, step + t, group.pick(record.gradients), group.pick(record.x))
                d_inputs, own = group.runner.step_back(inputs, state, next_state, group.pick(d_next_x), own, second)
                next_carries.append(own)
                if second:
                    d_gradients = group.add(d_gradients, d_inputs[: len(group.places)])
                    d_x = group.add(d_x, d_inputs[len(group.places) :])
            if second:
                binding.restore(record.snapshot)
                again, product = self._unroll.apply(binding.hessian_product, record.x, seeds[t], d_gradients)
                d_x = graphs.added(d_x, product)
                repeated &= ~_differs(tf.cast(again, tf.float64), losses[t])
            return d_x, next_carries, repeated

        snapshot = binding.snapshot()
        d_x = weighted(length, graphs.read(history.gradients, length))
        carries = [group.runner.start_back(s, length, second) for group, s in zip(groups, end.states, strict=True)]
        _, carries, repeated = graphs.loop(length, retreat, (d_x, carries, tf.constant(True)))
        binding.restore(snapshot)
        ends = [group.runner.end_back(carry, second) for group, carry in zip(groups, carries, strict=True)]
        return end, loss, losses, ends, repeated


def _differs(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    """By more than a different order of rounding would explain."""
    return tf.abs(a - b) > 1e-3 * tf.abs(b) + 1e-5
