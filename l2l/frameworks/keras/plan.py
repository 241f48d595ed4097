"""Which nets step each of a Keras optimizer's variables, and the step itself as a pure function."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import keras

from l2l._support.naming import unique_name
from l2l._support.readable import Json
from l2l.errors import UserError
from l2l.frameworks import nets
from l2l.frameworks.keras.backend import Backend
from l2l.frameworks.stepper import Inputs, Setting, States, Stepper, Totals, Weights
from l2l.nets.assignments import Assignments
from l2l.nets.rules.arrays import Array, Shape

ModelVariable = Any  # Keras's or TensorFlow's


class Slot(NamedTuple):
    """One of a model's variables."""

    shape: Shape
    net_ids: tuple[str, ...]


class Plan:
    """It is an object of its own so that Keras leaves its lists and nets untracked.

    Attributes:
        nets: With the weights that the user chose.
        is_untrained: Whether those are a random start, which a file's weights may replace.
        steps: How many the nets are told that there will be.
        totals: The whole model's, while its variables are stepped one by one.
        state_sizes: For each variable, how many arrays each of its nets keeps.
    """

    def __init__(
        self,
        backend: Backend,
        loaded: nets.Nets,
        assignments: Assignments | None,
        is_untrained: bool,
        steps: int | None,
    ) -> None:
        self.backend = backend
        self.nets = loaded
        self.is_untrained = is_untrained
        self.steps = steps
        self.totals: Totals | None = None
        self.patterns = nets.patterns_for(loaded, assignments)
        self.layout: list[Slot] = []
        self.state_sizes: list[dict[str, int]] = []
        self._stepper = Stepper(backend.xp, {net_id: net.rule for net_id, net in loaded.items()})
        self.step = backend.compiled(self._step)

    def set_layout(self, saved: Json) -> None:
        """Keras may name a model's variables otherwise once it is loaded, so a saved layout comes before patterns."""
        self.layout = [Slot(tuple(shape), tuple(net_ids)) for shape, net_ids in saved]

    def build(self, variables: Sequence[ModelVariable]) -> list[list[Array]]:
        """Gives each variable its nets, and returns arrays like those of its state."""
        named = _by_name(variables)
        shapes = {name: tuple(variable.shape) for name, variable in named.items()}
        if [slot.shape for slot in self.layout] != list(shapes.values()):
            self.layout = list(map(Slot, shapes.values(), self._stepper.net_ids(self.patterns, shapes)))

        @cache
        def blank_states(slot: Slot, dtype: str) -> States:
            return self._stepper.first_states(slot.net_ids, keras.ops.zeros(slot.shape, dtype))

        pairs = zip(self.layout, named.items(), strict=True)
        blanks = [
            blank_states(slot, _real_dtype(name, variable)) if slot.net_ids else {} for slot, (name, variable) in pairs
        ]
        self.state_sizes = [{net_id: len(leaves) for net_id, leaves in states.items()} for states in blanks]
        return [[leaf for leaves in states.values() for leaf in leaves] for states in blanks]

    def by_net(self, index: int, leaves: Sequence[Array]) -> States:
        """A variable's state, from one flat list."""
        remaining = iter(leaves)
        return {net_id: [next(remaining) for _ in range(size)] for net_id, size in self.state_sizes[index].items()}

    def note_totals(self, count: Array, values: list[Array], states: list[States]) -> None:
        """Sets `totals`."""
        self.totals = self._stepper.totals(values, self._from_the_start(count, values, states))

    def _step(
        self,
        weights: Weights,
        count: Array,
        gradients: list[Array],
        values: list[Array],
        states: list[States],
        rate: Array,
        totals: Totals | None,
    ) -> tuple[list[Array], list[States]]:
        """The variables' next values and states. Without `totals`, they are the whole model."""
        xp = self.backend.xp
        states = self._from_the_start(count, values, states)
        steps_left = None if self.steps is None else self.steps - count
        setting = Setting(weights, steps_left, totals or self._stepper.totals(values, states))
        inputs = [Inputs(gradient, value, count) for gradient, value in zip(gradients, values, strict=True)]
        steps, next_states = self._stepper.step(setting, inputs, states)
        next_values = [
            xp.cast(xp.cast(value, step) + xp.cast(rate, step) * step, value)
            for value, step in zip(values, steps, strict=True)
        ]
        return next_values, next_states

    def _from_the_start(self, count: Array, values: list[Array], states: list[States]) -> list[States]:
        """A first state may depend on the value, which can be unset when the optimizer is built."""
        kept = [{key: own[key] for key in own if self.nets[key].rule.starts_from_value} for own in states]
        if not any(kept):
            return states
        chosen = keras.ops.cond(count > 0, lambda: kept, lambda: list(map(self._stepper.first_states, kept, values)))
        return [own | own_chosen for own, own_chosen in zip(states, chosen, strict=True)]


def _by_name(variables: Sequence[ModelVariable]) -> dict[str, ModelVariable]:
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
            "Keep a complex one as two variables and join them with tf.complex, or leave it out with net_assignments"
        )
    return dtype
