"""Steps a problem with nets: the one loop behind training, evaluation and baselines."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from l2l._tensorflow import graphs
from l2l._tensorflow import single_thread as light
from l2l._tensorflow.graphs import Tensors
from l2l.meta.binding.binding import Binding
from l2l.meta.binding.tracing import SEED
from l2l.meta.unroll.runner import Inputs, Runner
from l2l.nets.base import State

_SEEDS = tf.TensorSpec([None, 2], tf.int32)  # so that one graph serves every length


class Position(NamedTuple):
    x: Tensors
    data: Tensors
    states: list[State]  # one for each group


class Episode(NamedTuple):
    key: int  # fixes all of its random draws
    step: int
    position: Position
    host_states: list[Any]
    noise: Any = None  # for an estimator's own use


class Group(NamedTuple):
    """A net and the places of its variables in `x`."""

    runner: Runner
    places: list[int]

    def pick(self, tensors: Sequence[tf.Tensor]) -> Tensors:
        return [tensors[place] for place in self.places]

    def add(self, tensors: Tensors, terms: Tensors) -> Tensors:
        terms_at = dict(zip(self.places, terms, strict=True))
        return [tensor + terms_at[place] if place in terms_at else tensor for place, tensor in enumerate(tensors)]


class Record(NamedTuple):
    """All that going back through a step needs."""

    x: Tensors
    gradients: Tensors
    states: list[State]
    snapshot: Tensors


def evaluation_seeds(episode: Episode, length: int) -> np.ndarray:
    """A seed for each of an unroll's evaluations. A step gets the same one however the episode is cut up."""
    words = np.random.Philox(key=episode.key, counter=episode.step).random_raw(4 * (length + 1)).reshape(-1, 4)
    # The last evaluation is at the x of the next unroll's first, but on a batch of its own.
    return (np.concatenate([words[:-1, :2], words[-1:, 2:]]) >> 33).astype(np.int32)


class Unroll:
    def __init__(self, binding: Binding, groups: list[Group]) -> None:
        self.binding, self.groups = binding, groups
        self._traced: dict[Any, Any] = {}

    def start(self, key: int) -> Episode:
        x, data = self.binding.draw(key)
        return Episode(key, 0, Position(x, data, self._run_traced(self._initial_states, x)), [None] * len(self.groups))

    def _initial_states(self, x: Tensors) -> list[State]:
        return [group.runner.initial_state(group.pick(x)) for group in self.groups]

    def _run_traced(self, function: Any, *arguments: Any, last: tf.TensorSpec | None = None) -> Any:
        if function not in self._traced:
            *specs, own_last = tf.nest.map_structure(tf.TensorSpec.from_tensor, arguments)
            run = partial(light.on_one_thread, function) if self._is_light else function
            self._traced[function] = graphs.traced(run, (*specs, last or own_last))
        return self._traced[function](*arguments)

    @cached_property
    def _is_light(self) -> bool:
        suits = all(group.runner.suits_one_thread for group in self.groups)
        return suits and light.is_light(self.binding.value_and_gradients, [*self.binding.variables.values()], SEED)

    def apply(self, function: Any, *arguments: Any) -> Any:
        """Calls one of the binding's compiled functions, inside a graph."""
        return light.inline(function, *arguments) if self._is_light else function(*arguments)

    def run(self, episode: Episode, length: int) -> tuple[Episode, np.ndarray]:
        """The episode after `length` more steps, and the losses f_0 … f_length."""
        episode, losses = self.call(self._unrecorded, episode, length, derivatives=0)
        return episode, losses.numpy()

    def call(self, graph: Any, episode: Episode, length: int, derivatives: int) -> tuple[Any, ...]:
        """Runs, as a graph, a function that takes `forward`'s arguments and returns the last position first."""
        host_states = [
            group.runner.begin(group.pick(episode.position.x), host_state, length, derivatives)
            for group, host_state in zip(self.groups, episode.host_states, strict=True)
        ]
        arguments = episode.position, tf.constant(episode.step), tf.constant(evaluation_seeds(episode, length))
        with self.binding.borrowing():
            position, *results = self._run_traced(graph, *arguments, last=_SEEDS)
        return episode._replace(step=episode.step + length, position=position, host_states=host_states), *results

    def _unrecorded(self, start: Position, step: tf.Tensor, seeds: tf.Tensor) -> tuple[Position, tf.Tensor]:
        return self.forward(start, step, seeds, record=False)[:2]

    def forward(
        self, start: Position, step: tf.Tensor, seeds: tf.Tensor, record: bool
    ) -> tuple[Position, tf.Tensor, Any]:
        """Returns the last position, the losses and, if asked, the history of Records."""
        length = tf.shape(seeds)[0] - 1

        def evaluate(t: tf.Tensor, x: Tensors, states: list[State], history: Any) -> tuple[Tensors, Any]:
            snapshot = self.binding.snapshot() if record else []
            loss, gradients = self.apply(self.binding.value_and_gradients, x, seeds[t])
            entry = tf.cast(loss, tf.float64), Record(x, gradients, states, snapshot) if record else ()
            return gradients, graphs.write(history, t, entry)

        def advance(t: tf.Tensor, carry: Any) -> Any:
            x, states, history = carry
            gradients, history = evaluate(t, x, states, history)
            next_x, next_states = x, []
            for group, state in zip(self.groups, states, strict=True):
                steps, state = group.runner.step(Inputs(t, step + t, group.pick(gradients), group.pick(x)), state)
                next_x = group.add(next_x, steps)
                next_states.append(state)
            return next_x, next_states, history

        self.binding.set_data(start.data)
        example = Record(start.x, start.x, start.states, self.binding.snapshot()) if record else ()
        history = tf.TensorArray(tf.float64, length + 1), graphs.history_of(example, length + 1)
        x, states, history = graphs.loop(length, advance, (start.x, start.states, history))
        _, (losses, records) = evaluate(length, x, states, history)
        return Position(x, self.binding.get_data(), states), losses.stack(), records
