"""Steps a problem with nets: the one loop behind training, evaluation and baselines."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cached_property, partial
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np
import tensorflow as tf

from l2l._tensorflow import graphs, single_thread
from l2l._tensorflow.graphs import Compiled, History, Nest, Tensors
from l2l.meta.binding.binding import Values
from l2l.meta.binding.tracing import SEED
from l2l.meta.unroll.runner import Clock, HostState, Inputs, Runner, feedback_if_due
from l2l.nets.arrays import Shape
from l2l.nets.modules.arrays import TENSORFLOW
from l2l.nets.modules.rule_net import Feedback
from l2l.nets.rule import State
from l2l.tasks.base import Episode, Losses
from l2l.tasks.sampling import evaluation_seeds

Extra = TypeVar("Extra")

_SEEDS = tf.TensorSpec([None, 2], tf.int32)  # so that one graph serves every length


class Unrollable(Protocol):
    """A problem as the loop needs it: a Binding, or a Population of particles on one."""

    variables: dict[str, tf.Variable]
    validates: bool
    value_and_gradients: Compiled
    target_value: Compiled
    target_value_and_gradients: Compiled

    def draw(self, key: int) -> Values: ...

    def borrowing(self) -> AbstractContextManager[None]: ...

    def load(self, values: Values) -> None: ...

    def state(self) -> Tensors: ...

    def snapshot(self) -> Tensors: ...

    def restore(self, snapshot: Tensors) -> None: ...


class Position(NamedTuple):
    """The part of an episode's state that is in the graph."""

    values: Values
    net_states: list[State]  # one for each group


class LoopState(NamedTuple):
    """An episode's `state` in TensorFlow."""

    position: Position
    host_states: list[HostState]  # one for each group


class Reshape(NamedTuple):
    """The shape in which nets see a variable, where that isn't its own."""

    rank: int  # of the variable
    net_shape: Shape

    def of(self, tensor: tf.Tensor) -> tf.Tensor:
        """Reshapes a tensor like the variable, which may have an axis of particles in front."""
        return tf.reshape(tensor, [*tensor.shape[: -self.rank], *self.net_shape])


class Group(NamedTuple):
    """A net and the places of its variables in `x`."""

    net_id: str
    runner: Runner
    places: list[int]
    reshapes: Mapping[int, Reshape] = {}  # by place

    def pick(self, tensors: Sequence[tf.Tensor]) -> Tensors:
        """Picks the tensors of the net's variables, in the shapes that the net sees."""
        reshapes = self.reshapes
        return [reshapes[place].of(tensors[place]) if place in reshapes else tensors[place] for place in self.places]

    def inputs(self, t: tf.Tensor, clock: Clock, gradients: Tensors, x: Tensors, feedback: Feedback) -> Inputs:
        """Picks the net's inputs at an unroll's step `t`, which `clock` is at."""
        picked = (feedback[0], self.pick(feedback[1])) if feedback else ()
        return Inputs(t, clock, self.pick(gradients), self.pick(x), picked)

    def add(self, tensors: Tensors, terms: Tensors) -> Tensors:
        """Adds a term to the tensor of each of the net's variables."""
        sums = list(tensors)
        for place, term in zip(self.places, terms, strict=True):
            sums[place] += tf.reshape(term, sums[place].shape) if place in self.reshapes else term
        return sums

    def with_averages(self, x: Tensors, state: State) -> Tensors:
        """Replaces the net's variables in `x` by the averages that it keeps of them."""
        averages = dict(zip(self.places, self.runner.averaged_values(state), strict=True))
        return [TENSORFLOW.reshape(averages.get(place, value), value.shape) for place, value in enumerate(x)]


def gives_feedback(problem: Unrollable, groups: Sequence[Group]) -> bool:
    """Whether a problem has validation feedback, and one of these nets has a use for it."""
    return problem.validates and any(group.runner.net.has_reviews for group in groups)


class Record(NamedTuple):
    """The tensors that the backward pass needs from one step."""

    x: Tensors  # none if no runner reads them
    gradients: Tensors  # none if the runners keep them
    net_states: list[State]
    snapshot: Tensors
    target_gradients: Tensors  # none if they are the training loss's
    feedback: Feedback = ()


class Trajectory(NamedTuple):
    """An unroll, inside its graph."""

    clock: Clock  # at its start
    seeds: tf.Tensor  # one for each evaluation
    losses: Losses[tf.Tensor]
    records: History  # a Record for each evaluation, if they were asked for
    last: Record  # of the evaluation after the last step, with nothing left out
    end: Position


class Unrolled(NamedTuple, Generic[Extra]):
    """An unroll's results."""

    episode: Episode
    losses: Losses[np.ndarray]
    extra: Extra  # what the backward pass returned


class _Variant(NamedTuple):
    """The choices that each need a graph of their own."""

    backward_pass: Callable[[Trajectory], Nest] | None
    has_horizon: bool
    only_last_target: bool


class _Progress(NamedTuple):
    x: Tensors
    net_states: list[State]
    losses: Losses[tf.TensorArray]
    records: History


class Unroll:
    """Compiles the loop for one problem and its nets, once for all lengths."""

    def __init__(self, problem: Unrollable, groups: list[Group]) -> None:
        self._problem = problem
        self._groups = groups
        self._averages_values = any(group.runner.averages_values for group in groups)
        self._has_own_target = problem.validates or self._averages_values
        self._records_values = any(group.runner.reads_values_back for group in groups)
        self.runners_replay = not self._has_own_target and all(group.runner.keeps_gradients for group in groups)
        self._gives_feedback = gives_feedback(problem, groups)
        self._start_graph: Callable[..., Nest] | None = None
        self._loop_graphs: dict[_Variant, Callable[..., Nest]] = {}

    def start(self, key: int, horizon: int | None) -> Episode:
        """Starts an episode, whose random draws `key` fixes."""
        values = self._problem.draw(key)
        self._start_graph = self._start_graph or graphs.traced(self._initial_states, graphs.specs_of((values.x,)))
        position = Position(values, self._start_graph(values.x))
        return Episode(key, horizon, step=0, state=LoopState(position, host_states=[None] * len(self._groups)))

    def run(
        self,
        episode: Episode,
        length: int,
        backward_pass: Callable[[Trajectory], Extra] | None = None,
        only_last_target: bool = False,
    ) -> Unrolled[Extra]:
        """Takes `length` steps.

        Args:
            episode: Where to start.
            length: The number of steps.
            backward_pass: If it is given, the steps are recorded, and it runs on them in the same graph.
            only_last_target: Leaves the validation losses before the last as NaN. It is not for recorded steps.
        """
        position, host_states = episode.state
        x = position.values.x
        host_states = [
            group.runner.begin(group.pick(x), host_state, length, differentiate=backward_pass is not None)
            for group, host_state in zip(self._groups, host_states, strict=True)
        ]
        variant = _Variant(backward_pass, episode.horizon is not None, only_last_target and self._has_own_target)
        if variant not in self._loop_graphs:
            specs = graphs.specs_of(position), tf.TensorSpec([2], tf.int32), _SEEDS
            trace = single_thread.traced if self._is_light else graphs.traced
            self._loop_graphs[variant] = trace(partial(self._loop, variant), specs)
        times = tf.constant([episode.step, episode.horizon or 0])
        seeds = tf.constant(evaluation_seeds(episode, length))
        with self._problem.borrowing():
            end, losses, extra = self._loop_graphs[variant](position, times, seeds)
        after = episode._replace(step=episode.step + length, state=LoopState(end, host_states))
        training_losses = losses.training.numpy()
        target_losses = losses.target.numpy() if self._has_own_target else training_losses
        return Unrolled(after, Losses(target_losses, training_losses), extra)

    def reported(self, x: Tensors, net_states: list[State]) -> Tensors:
        """Gives the values that losses and metrics are reported at."""
        for group, state in zip(self._groups, net_states, strict=True):
            if group.runner.averages_values:
                x = group.with_averages(x, state)
        return x

    def kept(self, record: Record) -> Record:
        """Leaves out of a record what the backward pass won't read."""
        x = record.x if self._records_values else []
        return record._replace(x=x, gradients=[] if self.runners_replay else record.gradients)

    @cached_property
    def _is_light(self) -> bool:
        if not all(group.runner.suits_one_thread for group in self._groups):
            return False
        functions = [self._problem.value_and_gradients]
        if self._has_own_target:
            functions.append(self._problem.target_value_and_gradients)
        x = list(self._problem.variables.values())
        return all(single_thread.is_light(function, x, SEED) for function in functions)

    # What follows runs inside graphs.

    def apply(self, function: Compiled, *arguments: Nest) -> Nest:
        """Calls one of the problem's compiled functions."""
        return single_thread.inline(function, *arguments) if self._is_light else function(*arguments)

    def _initial_states(self, x: Tensors) -> list[State]:
        return [group.runner.initial_state(group.pick(x)) for group in self._groups]

    def _loop(
        self, variant: _Variant, start: Position, times: tf.Tensor, seeds: tf.Tensor
    ) -> tuple[Position, Losses[tf.Tensor], Nest]:
        first_step, horizon = tf.unstack(times)
        trajectory = self._forward(variant, start, Clock(first_step, horizon if variant.has_horizon else None), seeds)
        return trajectory.end, trajectory.losses, variant.backward_pass(trajectory) if variant.backward_pass else ()

    def _forward(self, variant: _Variant, start: Position, clock: Clock, seeds: tf.Tensor) -> Trajectory:
        problem = self._problem
        is_recorded = variant.backward_pass is not None
        length = tf.shape(seeds)[0] - 1

        def evaluate(t: tf.Tensor, progress: _Progress, with_target: bool, is_step: bool) -> tuple[Record, _Progress]:
            target = self._measure_target(progress, seeds[t], is_recorded) if with_target else None
            snapshot = problem.snapshot() if is_recorded else []
            loss, gradients = self._differentiate(progress, seeds[t])
            target_loss, target_gradients = target or (tf.fill(loss.shape, np.nan), [])
            feedback: Feedback = ()
            if self._gives_feedback:
                measure = partial(problem.target_value_and_gradients, progress.x, seeds[t])
                blank = tf.zeros(loss.shape, tf.float64), graphs.zeros_like(progress.x)
                feedback = feedback_if_due(clock.after(t), measure, blank) if is_step else blank
            record = Record(progress.x, gradients, progress.net_states, snapshot, target_gradients, feedback)
            records = graphs.write(progress.records, t, self.kept(record) if is_recorded else ())
            losses = tf.nest.map_structure(lambda leaf: tf.cast(leaf, tf.float64), Losses(target_loss, loss))
            return record, progress._replace(losses=graphs.write(progress.losses, t, losses), records=records)

        def advance(t: tf.Tensor, progress: _Progress) -> _Progress:
            record, progress = evaluate(t, progress, with_target=not variant.only_last_target, is_step=True)
            x = progress.x
            net_states = []
            for group, state in zip(self._groups, progress.net_states, strict=True):
                inputs = group.inputs(t, clock.after(t), record.gradients, progress.x, record.feedback)
                steps, next_state = group.runner.step(inputs, state)
                x = group.add(x, steps)
                net_states.append(next_state)
            return progress._replace(x=x, net_states=net_states)

        problem.load(start.values)
        x = start.values.x
        target_gradients = x if self._has_own_target else []
        snapshot = problem.snapshot() if is_recorded else []
        feedback: Feedback = (tf.zeros([], tf.float64), x) if self._gives_feedback else ()
        example = self.kept(Record(x, x, start.net_states, snapshot, target_gradients, feedback)) if is_recorded else ()
        losses = Losses(
            target=tf.TensorArray(tf.float64, length + 1) if self._has_own_target else (),
            training=tf.TensorArray(tf.float64, length + 1),
        )
        progress = _Progress(x, start.net_states, losses, graphs.history_of(example, length + 1))
        progress = graphs.loop(length, advance, progress)
        last, progress = evaluate(length, progress, with_target=True, is_step=False)
        end = Position(Values(progress.x, start.values.data, problem.state()), progress.net_states)
        training_losses = progress.losses.training.stack()
        target_losses = progress.losses.target.stack() if self._has_own_target else training_losses
        return Trajectory(clock, seeds, Losses(target_losses, training_losses), progress.records, last, end)

    def _differentiate(self, progress: _Progress, seed: tf.Tensor) -> tuple[tf.Tensor, Tensors]:
        """Computes the training loss and its gradients.

        If results are reported at averaged weights, the problem's state, such as batch normalization's statistics,
        must be that of those weights. So a second evaluation, at them, is the one that writes it.
        """
        problem = self._problem
        before = problem.snapshot() if self._averages_values else []
        loss, gradients = self.apply(problem.value_and_gradients, progress.x, seed)
        if before:
            problem.restore(before)
            self.apply(problem.value_and_gradients, self.reported(progress.x, progress.net_states), seed)
        return loss, gradients

    def _measure_target(self, progress: _Progress, seed: tf.Tensor, with_gradients: bool) -> tuple[Nest, Tensors]:
        """Computes the target's loss and gradients, or nothing if the training evaluation gives them."""
        if not self._has_own_target:
            return (), []
        x = self.reported(progress.x, progress.net_states)
        if with_gradients:
            return self.apply(self._problem.target_value_and_gradients, x, seed)
        return self.apply(self._problem.target_value, x, seed), []
