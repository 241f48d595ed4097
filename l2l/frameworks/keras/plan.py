"""The nets of each of a Keras optimizer's variables, and the step itself as a pure function."""

from collections.abc import Sequence
from functools import cache
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import keras
import optree

from l2l._support.naming import unique_name
from l2l._support.readable import Json
from l2l.errors import UserError
from l2l.frameworks import nets
from l2l.frameworks.keras.backend import Backend
from l2l.nets.arrays import Array, Arrays, Shape
from l2l.nets.assignments import Assignments
from l2l.nets.layouts import net_shapes
from l2l.nets.rule import REVIEW_PERIOD
from l2l.nets.stepper import Chosen, States, Stepper, StepSettings, Totals, VariableInputs, Weights

ModelVariable = Any  # Keras's or TensorFlow's

_HALF_TYPES = ("bfloat16", "float16")


class VariableLayout(NamedTuple):
    """One of a model's variables."""

    shape: Shape
    net_ids: tuple[str, ...]
    net_shape: Shape  # in which the nets see it


class Stepped(NamedTuple):
    """A variable and its state, before or after a step."""

    value: Array  # in its slot's `net_shape`
    states: States
    rounding: list[Array]  # for half precision, the one array that the value lacks of its float32 value


class Clock(NamedTuple):
    """The numbers of steps taken so far."""

    iterations: Array
    counts: Array  # by each of the variables that are being stepped, as a vector


class Feedback(NamedTuple):
    """The last validation batch's numbers, which the optimizer keeps until a review."""

    is_given: Array  # 1 or 0
    loss: Array
    slopes: Array  # a row for each variable: its nets' slopes side by side, and then zeros


class Plan:
    """A Keras optimizer's nets, layouts and step. It is a separate object so that Keras leaves its lists untracked.

    Attributes:
        nets: The nets, with the weights that the user chose.
        is_untrained: Whether those are a random start, which a file's weights may replace.
        steps: The horizon that the nets plan for.
        is_version_1: Whether the state has that format. Nets then see every variable as it is, all variables share one
            count of steps, and small steps round away.
        totals: The whole model's sums of `Rule.shared`, while its variables are stepped one by one.
        state_sizes: For each variable, how many arrays each of its nets keeps.
        slope_counts: For each variable, how many slopes each of its nets with reviews takes.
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
        self.state_sizes: list[dict[str, int]] = []
        self.slope_counts: list[dict[str, int]] = []
        self.expects_feedback = False
        self._dtypes: list[str] = []
        self._stepper = Stepper(backend.xp, {net_id: net.rule for net_id, net in loaded.items()})
        self.has_reviews = self._stepper.has_reviews
        self.step = backend.compiled(self._step)
        self.slopes = backend.compiled(self._slopes)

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
        blanks = self._blanks(self.layout)
        self.state_sizes = [{key: len(leaves) for key, leaves in states.items()} for states in blanks]
        if self.has_reviews:
            values = (keras.ops.zeros(slot.net_shape) for slot in self.layout)
            probes = map(self._stepper.probes, values, blanks)
            self.slope_counts = [
                {net_id: 1 + len(arrays) for net_id, arrays in sorted(each.items())} for each in probes
            ]

    @property
    def slopes_width(self) -> int:
        """The length of a row of `Feedback.slopes`."""
        return max((sum(counts.values()) for counts in self.slope_counts), default=0)

    def feedback_for(self, indices: Sequence[int], stored: Feedback) -> Feedback:
        """Replaces the feedback's slopes by a list of them by net id, for the variables of these indices."""

        def by_net(index: int) -> dict[str, Array]:
            bounds = pairwise(accumulate(self.slope_counts[index].values(), initial=0))
            return {
                key: stored.slopes[index, slice(*ends)]
                for key, ends in zip(self.slope_counts[index], bounds, strict=True)
            }

        return stored._replace(slopes=list(map(by_net, indices)))

    def blank_states(self, is_version_1: bool) -> list[list[Array]]:
        """Makes, for each variable, arrays like those of its state in one of the two formats."""
        layout = [slot._replace(net_shape=slot.shape) for slot in self.layout] if is_version_1 else self.layout
        blanks = [[leaf for leaves in states.values() for leaf in leaves] for states in self._blanks(layout)]
        for leaves, slot, dtype in zip(blanks, layout, self._dtypes, strict=True):
            if dtype in _HALF_TYPES and not is_version_1:
                leaves.append(keras.ops.zeros(slot.net_shape, "float32"))
        return blanks

    def go_back_to_version_1(self) -> None:
        """Switches to the format of version 1, to load a state of it."""
        self.is_version_1 = True
        self.layout = [slot._replace(net_shape=slot.shape) for slot in self.layout]

    def stepped(self, index: int, value: Array, leaves: Sequence[Array]) -> Stepped:
        """Bundles a variable with its state, which is given as one flat list."""
        remaining = iter(leaves)
        states = {net_id: [next(remaining) for _ in range(size)] for net_id, size in self.state_sizes[index].items()}
        return Stepped(self.backend.xp.reshape(value, self.layout[index].net_shape), states, list(remaining))

    def note_totals(self, clock: Clock, variables: list[Stepped]) -> None:
        """Sets `totals`."""
        states, _ = self._started(clock, variables)
        self.totals = self._stepper.totals([variable.value for variable in variables], states)

    def hyperparameters(self, weights: Weights, clock: Clock, variables: dict[str, Stepped]) -> Chosen:
        """Reads the nets' `Rule.hyperparameters` for the variables that have taken a step, which are given by name."""
        pairs = zip(variables.items(), self.backend.xp.unstack(clock.counts), strict=True)
        inputs = {name: VariableInputs(None, variable.value, count) for (name, variable), count in pairs if count > 0}
        settings = StepSettings(weights, None if self.steps is None else self.steps - clock.iterations, totals={})
        return self._stepper.hyperparameters(settings, inputs, [variables[name].states for name in inputs])

    def _blanks(self, layout: list[VariableLayout]) -> list[States]:
        @cache
        def blank_states(slot: VariableLayout, dtype: str) -> States:
            return self._stepper.first_states(slot.net_ids, keras.ops.zeros(slot.net_shape, dtype)) if dtype else {}

        return list(map(blank_states, layout, self._dtypes))

    def _step(
        self,
        weights: Weights,
        clock: Clock,
        gradients: list[Array],
        variables: list[Stepped],
        rate: Array,
        decays: list[float | None],
        totals: Totals | None,
        feedback: Feedback | None,
    ) -> tuple[list[Stepped], Array]:
        """Computes the variables after the step, and their counts. Without `totals`, they are the whole model."""
        xp = self.backend.xp
        values = [sum(variable.rounding, xp.widened(variable.value)) for variable in variables]
        values = [_decayed(xp, value, rate, decay) for value, decay in zip(values, decays, strict=True)]
        states, counts = self._started(
            clock, [variable._replace(value=value) for variable, value in zip(variables, values, strict=True)]
        )
        steps_left = None if self.steps is None else self.steps - clock.iterations
        settings = StepSettings(weights, steps_left, totals or self._stepper.totals(values, states))
        inputs = list(map(VariableInputs, gradients, values, xp.unstack(counts)))
        if self.has_reviews:
            is_due = keras.ops.max(counts) % REVIEW_PERIOD == 0
            states = keras.ops.cond(is_due, lambda: self._reviewed(settings, inputs, states, feedback), lambda: states)
        steps, next_states = self._stepper.step(settings, inputs, states)

        results = []
        for variable, value, step, net_states in zip(variables, values, steps, next_states, strict=True):
            exact = value + xp.cast(rate, step) * step
            rounded = self.backend.rounded(exact, variable.value) if variable.rounding else exact
            rounding = [exact - rounded] if variable.rounding else []
            results.append(Stepped(xp.cast(rounded, variable.value), net_states, rounding))
        return results, counts + 1

    def _reviewed(
        self, settings: StepSettings, inputs: list[VariableInputs], states: list[States], feedback: Feedback | None
    ) -> list[States]:
        def without_feedback() -> list[States]:
            return self._stepper.review(settings, inputs, states)

        if feedback is None:
            return without_feedback()
        informed = [
            each._replace(validation_slopes=slopes) for each, slopes in zip(inputs, feedback.slopes, strict=True)
        ]
        with_loss = settings._replace(validation_loss=feedback.loss)
        return keras.ops.cond(
            feedback.is_given > 0, lambda: self._stepper.review(with_loss, informed, states), without_feedback
        )

    def _slopes(self, clock: Clock, gradients: list[Array], variables: list[Stepped]) -> Array:
        """Computes the rows of `Feedback.slopes` for these variables, from their validation gradients."""
        xp = self.backend.xp
        variables = [each._replace(value=sum(each.rounding, xp.widened(each.value))) for each in variables]
        states, _ = self._started(clock, variables)
        rows = []
        for gradient, variable, net_states in zip(gradients, variables, states, strict=True):
            slopes = self._stepper.slopes(xp.reshape(gradient, variable.value.shape), variable.value, net_states)
            zeros = keras.ops.zeros([self.slopes_width], "float32")
            rows.append(
                xp.concat([*(xp.cast(slopes[key], zeros) for key in sorted(slopes)), zeros], 0)[: self.slopes_width]
            )
        return xp.stack(rows)

    def _started(self, clock: Clock, variables: list[Stepped]) -> tuple[list[States], Array]:
        """Gives the states and the counts, with a first state for each variable that has yet to take a step.

        A first state may depend on the value, which can be unset when the optimizer is built.
        """
        states = [variable.states for variable in variables]
        kept = [
            {key: net_states[key] for key in net_states if self.nets[key].rule.starts_from_value}
            for net_states in states
        ]
        if not any(kept):
            return states, clock.counts

        def start() -> tuple[list[States], Array]:
            counts = _mended_counts(clock, next(filter(None, kept)))
            each = zip(variables, kept, self.backend.xp.unstack(counts == 0), strict=True)
            return [self._first_if(is_new, variable.value, net_states) for variable, net_states, is_new in each], counts

        chosen, counts = keras.ops.cond(keras.ops.all(clock.counts > 0), lambda: (kept, clock.counts), start)
        return [net_states | started for net_states, started in zip(states, chosen, strict=True)], counts

    def _first_if(self, is_new: Array, value: Array, states: States) -> States:
        """Gives a new variable its first states.

        Most are zeros, as its old ones are, so a compiler drops them from a sum.
        """
        xp = self.backend.xp

        def chosen(first: Array, old: Array) -> Array:
            if keras.backend.is_float_dtype(old.dtype):
                return old + xp.where(is_new, first, xp.zeros_like(first))
            return xp.where(is_new, first, old)

        return optree.tree_map(chosen, self._stepper.first_states(states, value), states)


def _mended_counts(clock: Clock, states: States) -> Array:
    """Restores the counts that a `tf.train.Checkpoint` of version 1 lacks, which shows in states that aren't zero."""
    has_state = sum(keras.ops.count_nonzero(leaf) for leaf in optree.tree_leaves(states)) > 0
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
