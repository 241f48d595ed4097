"""Steps a problem with nets: the one loop behind training, evaluation and baselines."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import cached_property, partial
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np
import tensorflow as tf

from l2l._tensorflow import graphs, single_thread
from l2l._tensorflow.graphs import Compiled, History, Nest, Tensors
from l2l.meta.binding.binding import Values
from l2l.meta.binding.tracing import SEED
from l2l.meta.unroll.runner import HostState, Inputs, Runner
from l2l.nets.base import State

Extra = TypeVar("Extra")

_SEEDS = tf.TensorSpec([None, 2], tf.int32)  # so that one graph serves every length
_WORDS_PER_STEP = 4  # Philox gives this many for each count.
_DROPPED_BITS = 33  # A 64-bit word becomes an int32 that isn't negative.


class Subject(Protocol):
    """What is unrolled: a Binding, or a Population of them."""

    variables: dict[str, tf.Variable]
    value_and_gradients: Compiled

    def draw(self, key: int) -> Values: ...

    def borrowing(self) -> AbstractContextManager[None]: ...

    def load(self, values: Values) -> None: ...

    def state(self) -> Tensors: ...

    def snapshot(self) -> Tensors: ...


class Position(NamedTuple):
    """All of an episode that is in the graph."""

    values: Values
    net_states: list[State]  # one for each group


class Episode(NamedTuple):
    """Where an episode stands. An unroll makes a new one, and leaves the old one as it was."""

    key: int  # fixes all of its random draws
    step: int
    position: Position
    host_states: list[HostState]  # one for each group
    noise: Nest = None  # for an estimator's own use


class Group(NamedTuple):
    """A net and the places of its variables in `x`."""

    net_id: str
    runner: Runner
    places: list[int]

    def pick(self, tensors: Sequence[tf.Tensor]) -> Tensors:
        """Those of its variables."""
        return [tensors[place] for place in self.places]

    def add(self, tensors: Tensors, terms: Tensors) -> Tensors:
        """The tensors, with a term added for each of its variables."""
        sums = list(tensors)
        for place, term in zip(self.places, terms, strict=True):
            sums[place] = sums[place] + term
        return sums


class Record(NamedTuple):
    """All that going back through a step needs."""

    x: Tensors
    gradients: Tensors
    net_states: list[State]
    snapshot: Tensors


class Trajectory(NamedTuple):
    """An unroll, inside its graph."""

    first_step: tf.Tensor  # in the episode
    seeds: tf.Tensor  # one for each evaluation
    losses: tf.Tensor  # f_0 … f_T
    records: History  # a Record for each evaluation, if they were asked for
    end: Position


class Unrolled(NamedTuple, Generic[Extra]):
    """An unroll's results."""

    episode: Episode
    losses: np.ndarray  # f_0 … f_T
    extra: Extra  # what the sweep back returned


class _Progress(NamedTuple):
    x: Tensors
    net_states: list[State]
    losses: tf.TensorArray
    records: History


class Unroll:
    """Compiles the loop for one problem and its nets, once for all lengths."""

    def __init__(self, subject: Subject, groups: list[Group]) -> None:
        self._subject = subject
        self._groups = groups
        self._start_graph: Callable[..., Nest] | None = None
        self._loop_graphs: dict[object, Callable[..., Nest]] = {}

    def start(self, key: int) -> Episode:
        """A new episode."""
        values = self._subject.draw(key)
        self._start_graph = self._start_graph or self._traced(self._initial_states, graphs.specs_of(values.x))
        position = Position(values, self._start_graph(values.x))
        return Episode(key, step=0, position=position, host_states=[None] * len(self._groups))

    def run(
        self, episode: Episode, length: int, sweep_back: Callable[[Trajectory], Extra] | None = None
    ) -> Unrolled[Extra]:
        """Takes `length` steps. If `sweep_back` is given, they are recorded, and it runs on them in the same graph."""
        x = episode.position.values.x
        host_states = [
            group.runner.begin(group.pick(x), host_state, length, differentiate=sweep_back is not None)
            for group, host_state in zip(self._groups, episode.host_states, strict=True)
        ]
        if sweep_back not in self._loop_graphs:
            specs = graphs.specs_of(episode.position), tf.TensorSpec([], tf.int32), _SEEDS
            self._loop_graphs[sweep_back] = self._traced(partial(self._loop, sweep_back), *specs)
        first_step = tf.constant(episode.step)
        seeds = tf.constant(evaluation_seeds(episode, length))
        with self._subject.borrowing():
            end, losses, extra = self._loop_graphs[sweep_back](episode.position, first_step, seeds)
        after = Episode(episode.key, episode.step + length, end, host_states, episode.noise)
        return Unrolled(after, losses.numpy(), extra)

    def _traced(self, function: Callable[..., Nest], *specs: Nest) -> Callable[..., Nest]:
        return graphs.traced(partial(single_thread.on_one_thread, function) if self._is_light else function, specs)

    @cached_property
    def _is_light(self) -> bool:
        if not all(group.runner.suits_one_thread for group in self._groups):
            return False
        return single_thread.is_light(self._subject.value_and_gradients, [*self._subject.variables.values()], SEED)

    # What follows runs inside graphs.

    def apply(self, function: Compiled, *arguments: Nest) -> Nest:
        """Calls one of the problem's compiled functions."""
        return single_thread.inline(function, *arguments) if self._is_light else function(*arguments)

    def _initial_states(self, x: Tensors) -> list[State]:
        return [group.runner.initial_state(group.pick(x)) for group in self._groups]

    def _loop(
        self, sweep_back: Callable[[Trajectory], Nest] | None, start: Position, first_step: tf.Tensor, seeds: tf.Tensor
    ) -> tuple[Position, tf.Tensor, Nest]:
        trajectory = self._forward(start, first_step, seeds, is_recorded=sweep_back is not None)
        return trajectory.end, trajectory.losses, sweep_back(trajectory) if sweep_back else ()

    def _forward(self, start: Position, first_step: tf.Tensor, seeds: tf.Tensor, is_recorded: bool) -> Trajectory:
        subject = self._subject
        length = tf.shape(seeds)[0] - 1

        def evaluate(t: tf.Tensor, progress: _Progress) -> tuple[Tensors, _Progress]:
            snapshot = subject.snapshot() if is_recorded else []
            loss, gradients = self.apply(subject.value_and_gradients, progress.x, seeds[t])
            record = Record(progress.x, gradients, progress.net_states, snapshot) if is_recorded else ()
            losses = progress.losses.write(t, tf.cast(loss, tf.float64))
            return gradients, progress._replace(losses=losses, records=graphs.write(progress.records, t, record))

        def advance(t: tf.Tensor, progress: _Progress) -> _Progress:
            gradients, progress = evaluate(t, progress)
            x = progress.x
            net_states = []
            for group, state in zip(self._groups, progress.net_states, strict=True):
                inputs = Inputs(t, first_step + t, group.pick(gradients), group.pick(progress.x))
                steps, next_state = group.runner.step(inputs, state)
                x = group.add(x, steps)
                net_states.append(next_state)
            return progress._replace(x=x, net_states=net_states)

        subject.load(start.values)
        x = start.values.x
        example = Record(x, x, start.net_states, subject.snapshot()) if is_recorded else ()
        losses = tf.TensorArray(tf.float64, length + 1)
        progress = _Progress(x, start.net_states, losses, graphs.history_of(example, length + 1))
        progress = graphs.loop(length, advance, progress)
        _, progress = evaluate(length, progress)
        end = Position(Values(progress.x, start.values.data, subject.state()), progress.net_states)
        return Trajectory(first_step, seeds, progress.losses.stack(), progress.records, end)


def evaluation_seeds(episode: Episode, length: int) -> np.ndarray:
    """A seed for each of an unroll's evaluations. A step gets the same one however the episode is cut up."""
    generator = np.random.Philox(key=episode.key, counter=episode.step)
    words = generator.random_raw(_WORDS_PER_STEP * (length + 1)).reshape(-1, _WORDS_PER_STEP)
    before_steps = words[:-1, :2]
    after_last_step = words[-1:, 2:]  # It is at the x of the next unroll's first, but on a batch of its own.
    return (np.concatenate([before_steps, after_last_step]) >> _DROPPED_BITS).astype(np.int32)
