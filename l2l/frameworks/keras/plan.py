"""The nets of each of a Keras optimizer's variables, and the step itself as a pure function."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import NamedTuple

import keras

from l2l._support.naming import unique_name
from l2l._support.readable import Json
from l2l.errors import UserError
from l2l.frameworks import nets
from l2l.frameworks.keras.backend import Backend, ModelVariable
from l2l.nets.arrays import Array, Arrays, Nest, Shape
from l2l.nets.assignments import Assignments
from l2l.nets.layouts import net_shapes
from l2l.nets.rule import REVIEW_PERIOD
from l2l.nets.stepper import (
    Chosen,
    Group,
    StackedSlopes,
    StackedStates,
    Stepper,
    StepSettings,
    Totals,
    VariableInputs,
    Weights,
    with_validation,
)

Groups = tuple[Group, ...]  # all of tuples, so that they can be a cache's key

_HALF_TYPES = ("bfloat16", "float16")


class VariableLayout(NamedTuple):
    """One of a model's variables."""

    shape: Shape
    net_ids: tuple[str, ...]
    net_shape: Shape  # in which the nets see it


class Stepped(NamedTuple):
    """Some variables and their states, before or after a step."""

    values: list[Array]  # each in its `net_shape`
    roundings: list[list[Array]]  # for each of half precision, the one array that it lacks of its float32 value
    states: StackedStates


class Spec(NamedTuple):
    """An array's shape and type."""

    shape: Shape
    dtype: str


class Clock(NamedTuple):
    """The numbers of steps taken so far."""

    iterations: Array
    counts: Array  # by each of the variables that are being stepped, as a vector


class Feedback(NamedTuple):
    """The last validation batch's numbers, which the optimizer keeps until a review."""

    is_given: Array  # 1 or 0
    loss: Array
    slopes: StackedSlopes


class Plan:
    """A Keras optimizer's nets, layouts and step. It is a separate object so that Keras leaves its lists untracked.

    Attributes:
        nets: The nets, with the weights that the user chose.
        is_untrained: Whether those are a random start, which a file's weights may replace.
        steps: The horizon that the nets plan for.
        is_version_1: Whether the state has that format. Nets then see every variable as it is, all variables share one
            count of steps, and small steps round away.
        totals: The whole model's sums of `Rule.shared`, while its variables are stepped one by one.
        groups: The batches of all variables, by their indices.
        separate_sizes: For each variable, how many arrays of its own each of its nets keeps.
        expects_feedback: Whether the step is traced for reviews with validation feedback too.
    """

    def __init__(
        self,
        backend: Backend,
        loaded: nets.Nets,
        assignments: Assignments | None,
        is_untrained: bool,
        steps: int | None,
        is_version_1: bool,
    ) -> None:
        self.backend = backend
        self.nets = loaded
        self.is_untrained = is_untrained
        self.steps = steps
        self.is_version_1 = is_version_1
        self.totals: Totals | None = None
        self.patterns = nets.patterns_for(loaded, assignments)
        self.layout: list[VariableLayout] = []
        self.groups: list[Group] = []
        self.separate_sizes: list[dict[str, int]] = []
        self.expects_feedback = False
        self._dtypes: list[str] = []
        self._stepper = Stepper(backend.xp, {net_id: net.rule for net_id, net in loaded.items()})
        self.has_reviews = self._stepper.has_reviews
        self._compiled: dict[tuple[str, Groups], Callable[..., Nest]] = {}

    def set_layout(self, saved: Json) -> None:
        """Takes a saved layout. It comes before the patterns, since Keras may rename variables on loading."""
        self.layout = [
            VariableLayout(tuple(slot[0]), tuple(slot[1]), tuple(slot[0 if self.is_version_1 else 2])) for slot in saved
        ]

    def build(self, variables: Sequence[ModelVariable]) -> None:
        """Gives each variable its nets."""
        named = by_name(variables)
        shapes = {name: tuple(variable.shape) for name, variable in named.items()}
        if [slot.shape for slot in self.layout] != list(shapes.values()):
            seen = shapes if self.is_version_1 else net_shapes(shapes)
            net_ids = self._stepper.net_ids(self.patterns, seen, frozen=shapes if self.is_version_1 else ())
            self.layout = list(map(VariableLayout, shapes.values(), net_ids, seen.values()))
        pairs = zip(self.layout, named.items(), strict=True)
        self._dtypes = [_real_dtype(name, variable) if slot.net_ids else "" for slot, (name, variable) in pairs]
        self._find_batches()

    def is_stacked(self, net_id: str) -> bool:
        """Whether a net's state is stored by batch, and not by variable."""
        return self.nets[net_id].rule.has_reviews

    def separate_specs(self, is_version_1: bool) -> list[list[Spec]]:
        """Describes each variable's own arrays, in one of the two formats."""
        layout = [slot._replace(net_shape=slot.shape) for slot in self.layout] if is_version_1 else self.layout
        specs = [[spec for each in by_net.values() for spec in each] for by_net in self._separate_specs(layout)]
        for variable_specs, slot, dtype in zip(specs, layout, self._dtypes, strict=True):
            if dtype in _HALF_TYPES and not is_version_1:
                variable_specs.append(Spec(slot.net_shape, "float32"))
        return specs

    def stacked_specs(self) -> list[list[Spec]]:
        """Describes the state's arrays, and then the slopes, for each batch of each net that `is_stacked`."""

        def of_one(net_id: str, index: int) -> list[Array]:
            value = keras.ops.zeros(self.layout[index].net_shape, self._dtypes[index])
            leaves = self._stepper.stacked_first_states(net_id, [value])
            alone = [VariableInputs(None, value, None)], [Group(net_id, [[0]])], [[leaves]]
            ((slopes,),) = self._stepper.stacked_slopes(*alone)
            return [*leaves, slopes]

        return [
            [Spec((len(batch), *shape[1:]), dtype) for shape, dtype in self._specs(partial(of_one, net_id, batch[0]))]
            for net_id, batches in self.groups
            if self.is_stacked(net_id)
            for batch in batches
        ]

    def go_back_to_version_1(self) -> None:
        """Switches to the format of version 1, to load a state of it."""
        self.is_version_1 = True
        self.layout = [slot._replace(net_shape=slot.shape) for slot in self.layout]
        self._find_batches()

    def note_totals(self, groups: Groups, clock: Clock, variables: Stepped) -> None:
        """Sets `totals`."""
        states, _ = self._started(groups, clock, variables.values, variables.states)
        self.totals = self._stepper.stacked_totals(variables.values, groups, states)

    def hyperparameters(
        self, groups: Groups, weights: Weights, clock: Clock, variables: Stepped, names: list[str]
    ) -> Chosen:
        """Reads the nets' `Rule.hyperparameters` for the variables that have taken a step."""
        states = self._stepper.unstacked(groups, variables.states, old=[{}] * len(names))
        counts = self.backend.xp.unstack(clock.counts)
        started = [place for place, count in enumerate(counts) if count > 0]
        inputs = {names[place]: VariableInputs(None, variables.values[place], counts[place]) for place in started}
        settings = StepSettings(weights, None if self.steps is None else self.steps - clock.iterations, totals={})
        return self._stepper.hyperparameters(settings, inputs, [states[place] for place in started])

    def step(self, groups: Groups) -> Callable[..., tuple[Stepped, Array]]:
        """Gives the compiled step of variables in these batches."""
        return self._compiled_for(self._step, groups)

    def slopes(self, groups: Groups) -> Callable[..., StackedSlopes]:
        """Gives the compiled function from validation gradients to the slopes of variables in these batches."""
        return self._compiled_for(self._slopes, groups)

    def _compiled_for(self, method: Callable[..., Nest], groups: Groups) -> Callable[..., Nest]:
        if (method.__name__, groups) not in self._compiled:
            self._compiled[method.__name__, groups] = self.backend.compiled(lambda *given: method(groups, *given))
        return self._compiled[method.__name__, groups]

    def _find_batches(self) -> None:
        specs = [Spec(slot.net_shape, dtype) for slot, dtype in zip(self.layout, self._dtypes, strict=True)]
        self.groups = self._stepper.groups(specs, [slot.net_ids for slot in self.layout])
        by_variable = self._separate_specs(self.layout)
        self.separate_sizes = [{net_id: len(each) for net_id, each in by_net.items()} for by_net in by_variable]

    def _separate_specs(self, layout: list[VariableLayout]) -> list[dict[str, list[Spec]]]:
        @cache
        def specs_of(net_id: str, shape: Shape, dtype: str) -> list[Spec]:
            return self._specs(lambda: self._stepper.first_states([net_id], keras.ops.zeros(shape, dtype))[net_id])

        return [
            {net_id: specs_of(net_id, slot.net_shape, dtype) for net_id in slot.net_ids if not self.is_stacked(net_id)}
            for slot, dtype in zip(layout, self._dtypes, strict=True)
        ]

    def _specs(self, make: Callable[[], list[Array]]) -> list[Spec]:
        arrays = self.backend.outlined(make)
        return [Spec(tuple(array.shape), keras.backend.standardize_dtype(array.dtype)) for array in arrays]

    def _step(
        self,
        groups: Groups,
        weights: Weights,
        clock: Clock,
        gradients: list[Array],
        variables: Stepped,
        rate: Array,
        decays: list[float | None],
        totals: Totals | None,
        feedback: Feedback | None,
    ) -> tuple[Stepped, Array]:
        """Computes the variables after the step, and their counts. Without `totals`, they are the whole model."""
        xp = self.backend.xp
        stepper = self._stepper
        values = [_decayed(xp, value, rate, decay) for value, decay in zip(self._exact(variables), decays, strict=True)]
        states, counts = self._started(groups, clock, values, variables.states)
        steps_left = None if self.steps is None else self.steps - clock.iterations
        settings = StepSettings(weights, steps_left, totals or stepper.stacked_totals(values, groups, states))
        inputs = list(map(VariableInputs, gradients, values, xp.unstack(counts)))
        if self.has_reviews:
            review = partial(self._reviewed, groups, settings, inputs, states, feedback)
            states = keras.ops.cond(keras.ops.max(counts) % REVIEW_PERIOD == 0, review, lambda: states)
        steps, next_states = stepper.step_stacked(settings, inputs, groups, states)

        after = Stepped([], [], next_states)
        for old, old_rounding, value, step in zip(variables.values, variables.roundings, values, steps, strict=True):
            exact = value + xp.cast(rate, step) * step
            rounded = self.backend.rounded(exact, old) if old_rounding else exact
            after.values.append(xp.cast(rounded, old))
            after.roundings.append([exact - rounded] if old_rounding else [])
        return after, counts + 1

    def _reviewed(
        self,
        groups: Groups,
        settings: StepSettings,
        inputs: list[VariableInputs],
        states: StackedStates,
        feedback: Feedback | None,
    ) -> StackedStates:
        without_feedback = partial(self._stepper.review_stacked, settings, inputs, groups, states)
        if feedback is None:
            return without_feedback()
        with_loss = settings._replace(validation_loss=feedback.loss)
        with_feedback = partial(self._stepper.review_stacked, with_loss, inputs, groups, states, feedback.slopes)
        return keras.ops.cond(feedback.is_given > 0, with_feedback, without_feedback)

    def _slopes(self, groups: Groups, clock: Clock, gradients: list[Array], variables: Stepped) -> StackedSlopes:
        values = self._exact(variables)
        states, _ = self._started(groups, clock, values, variables.states)
        inputs = with_validation([VariableInputs(None, value, None) for value in values], gradients)
        return self._stepper.stacked_slopes(inputs, groups, states)

    def _exact(self, variables: Stepped) -> list[Array]:
        """Gives the variables' values in at least single precision, with their rounding errors."""
        pairs = zip(variables.values, variables.roundings, strict=True)
        return [sum(rounding, self.backend.xp.widened(value)) for value, rounding in pairs]

    def _started(
        self, groups: Groups, clock: Clock, values: list[Array], states: StackedStates
    ) -> tuple[StackedStates, Array]:
        """Gives the states and the counts, with a first state for each variable that has yet to take a step.

        A first state may depend on the value, which can be unset when the optimizer is built.
        """
        kept = {
            (number, batch): leaves
            for number, group in enumerate(groups)
            for batch, leaves in enumerate(states[number])
            if leaves and self.nets[group.net_id].rule.starts_from_value
        }
        if not kept:
            return states, clock.counts

        def start() -> tuple[list[list[Array]], Array]:
            counts = _mended_counts(clock, next(iter(kept.values())))
            started = []
            for (number, batch), leaves in kept.items():
                net_id, batches = groups[number]
                is_new = self.backend.take_rows(counts, list(batches[batch])) == 0
                first = self._stepper.stacked_first_states(net_id, [values[place] for place in batches[batch]])
                started.append([_first_if(self.backend.xp, is_new, *pair) for pair in zip(first, leaves, strict=True)])
            return started, counts

        has_begun = keras.ops.all(clock.counts > 0)
        started, counts = keras.ops.cond(has_begun, lambda: (list(kept.values()), clock.counts), start)
        chosen = dict(zip(kept, started, strict=True))
        return [
            [chosen.get((number, batch), leaves) for batch, leaves in enumerate(group_states)]
            for number, group_states in enumerate(states)
        ], counts


def _first_if(xp: Arrays, is_new: Array, first: Array, old: Array) -> Array:
    """Gives the new variables of a batch their first state.

    Most of that is zeros, as their old one is, so a compiler drops it from a sum.
    """
    is_new = xp.reshape(is_new, (-1,) + (1,) * (len(old.shape) - 1))
    if keras.backend.is_float_dtype(old.dtype):
        return old + xp.where(is_new, first, xp.zeros_like(first))
    return xp.where(is_new, first, old)


def _mended_counts(clock: Clock, leaves: list[Array]) -> Array:
    """Restores the counts that a `tf.train.Checkpoint` of version 1 lacks, which shows in states that aren't zero."""
    has_state = keras.ops.any(keras.ops.stack([keras.ops.any(leaf != 0) for leaf in leaves]))
    lacks_counts = keras.ops.logical_and(has_state, keras.ops.all(clock.counts == 0))
    return keras.ops.where(lacks_counts, clock.iterations, clock.counts)


def _decayed(xp: Arrays, value: Array, rate: Array, decay: float | None) -> Array:
    return value if decay is None else value - value * decay * xp.cast(rate, value)


def by_name(variables: Sequence[ModelVariable]) -> dict[str, ModelVariable]:
    """Gives variables unique names, from their paths."""
    named: dict[str, ModelVariable] = {}
    for variable in variables:
        name = variable.path if isinstance(variable, keras.Variable) else variable.name.removesuffix(":0")
        named[unique_name(name, named)] = variable
    return named


def _real_dtype(name: str, variable: ModelVariable) -> str:
    dtype = keras.backend.standardize_dtype(variable.dtype)
    if not keras.backend.is_float_dtype(dtype):
        raise UserError(
            f'the variable "{name}" is {dtype}, but nets step real floating-point ones. '
            'Keep a complex one as two variables and join them with tf.complex, or assign it to "frozen"'
        )
    return dtype
