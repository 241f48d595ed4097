"""Steps a model's variables with their nets, in any framework. Small variables of one shape go together."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import optree

from l2l._support.readable import as_numpy
from l2l.errors import UserError, inside
from l2l.nets.arrays import Array, Arrays, Shape, shape_of
from l2l.nets.assignments import Model, NamesByNet, assign, unassigned, unassigned_message
from l2l.nets.rule import Batch, Context, NamedWeights, Rule, State, Validation

States = dict[str, list[Array]]  # one variable's, by net id, each flattened
StackedStates = list[list[list[Array]]]  # by group and by batch, flattened, with a row for each variable
StackedSlopes = list[list[Array | None]]  # likewise, `Validation.slopes` for the nets with reviews
Weights = Mapping[str, NamedWeights]  # by net id
Totals = Mapping[str, Array]  # by net id, for the nets whose variables share anything
Chosen = dict[str, dict[str, float]]  # `Rule.hyperparameters`, by the variables' names

# Stacking more numbers would cost more in copies than it saves in operations. Optax's saved states depend on it.
_MOST_IN_A_BATCH = 2**17


class VariableInputs(NamedTuple):
    """One variable before a step."""

    gradient: Array
    value: Array
    step: Array
    validation_gradient: Array | None = None  # for a review. Nets get only its slopes.
    table_shape: Shape | None = None  # if the arrays are only some of its rows, as `row_leaves` has allowed


def with_validation(variables: Sequence[VariableInputs], gradients: Sequence[Array] | None) -> list[VariableInputs]:
    """Gives each variable its validation gradient, if there are any."""
    pairs = zip(variables, gradients or [None] * len(variables), strict=True)
    return [variable._replace(validation_gradient=gradient) for variable, gradient in pairs]


class StepSettings(NamedTuple):
    """The inputs of a step that are the same for all variables."""

    weights: Weights
    steps_left: Array | int | None  # with this one, if the horizon is known
    totals: Totals
    validation_loss: Array | None = None  # for a review


class Group(NamedTuple):
    """A net's variables of one type."""

    net_id: str
    batches: Sequence[Sequence[int]]  # the places of variables of one shape


class Stepper:
    """Steps a model's variables with their rules. It holds no arrays, so that a framework may compile its methods.

    Args:
        xp: The framework's functions.
        rules: The nets, by id.
        batch_limit: The most numbers in a stack of variables of one shape.
    """

    def __init__(self, xp: Arrays, rules: Mapping[str, Rule], batch_limit: int = _MOST_IN_A_BATCH) -> None:
        self._batch_limit = batch_limit
        self._xp = xp
        self._rules = rules
        self._structures: dict[tuple[str, Shape], optree.PyTreeSpec] = {}
        self.has_reviews = any(rule.has_reviews for rule in rules.values())

    def net_ids(
        self, patterns: NamesByNet, shapes: Mapping[str, Shape], frozen: Collection[str] = ()
    ) -> list[tuple[str, ...]]:
        """Finds each variable's nets, given the variables' shapes by name. Only one that is frozen may have none."""
        if not shapes:  # Every layer may be frozen.
            return []
        with inside("net_assignments"):
            assigned = assign(patterns, self._rules, [Model(shapes)])
            left_out = [name for name in unassigned(patterns, assigned, [Model(shapes)]) if name not in frozen]
            if left_out:
                raise UserError(unassigned_message(left_out))
        name_sets = {net_id: set(names) for net_id, names in assigned.items()}
        return [tuple(net_id for net_id, names in name_sets.items() if name in names) for name in shapes]

    def first_states(self, net_ids: Collection[str], value: Array) -> States:
        """Gives a variable's first states, in at least single precision, since squares of gradients would underflow."""
        return {net_id: optree.tree_leaves(self._initial_state(net_id, value)) for net_id in net_ids}

    def totals(self, values: Sequence[Array], states: Sequence[States]) -> Totals:
        """Sums each net's `Rule.shared` over these variables. Only the values' shapes are read."""
        rows = defaultdict(list)
        for value, net_states in zip(values, states, strict=True):
            for net_id, leaves in net_states.items():
                shared = self._shared(net_id, value, leaves)
                if shared is not None and math.prod(value.shape):
                    rows[net_id].append(shared[None])
        return self._sums(rows)

    def stacked_totals(self, values: Sequence[Array], groups: Sequence[Group], states: StackedStates) -> Totals:
        """Sums each net's `Rule.shared` over variables whose states are stacked by batch."""
        rows = defaultdict(list)
        for group, group_states in zip(groups, states, strict=True):
            for places, leaves in zip(group.batches, group_states, strict=True):
                shared = self._shared(group.net_id, values[places[0]], leaves)
                if shared is not None:
                    rows[group.net_id].append(shared)
        return self._sums(rows)

    def averaged_value(self, value: Array, states: States) -> Array | None:
        """Gives the average that a variable's losses are reported at, if one of its nets keeps one."""
        nested = {net_id: self.unflattened(net_id, value, leaves) for net_id, leaves in states.items()}
        averages = (self._rules[net_id].averaged_value(state) for net_id, state in nested.items())
        return next((average for average in averages if average is not None), None)

    def step(
        self, settings: StepSettings, variables: Sequence[VariableInputs], states: Sequence[States]
    ) -> tuple[list[Array], list[States]]:
        """Computes the steps and the next states. A variable is stepped by the nets that it has a state for."""
        groups = self.groups([variable.value for variable in variables], states)
        steps, stacked = self.step_stacked(settings, variables, groups, self.stacked(groups, states))
        return steps, self.unstacked(groups, stacked, states)

    def review(
        self, settings: StepSettings, variables: Sequence[VariableInputs], states: Sequence[States]
    ) -> list[States]:
        """Computes the states after the nets' reviews."""
        groups = self.groups([variable.value for variable in variables], states)
        stacked = self.review_stacked(settings, variables, groups, self.stacked(groups, states))
        return self.unstacked(groups, stacked, states)

    def hyperparameters(
        self, settings: StepSettings, variables: Mapping[str, VariableInputs], states: Sequence[States]
    ) -> Chosen:
        """Collects the `Rule.hyperparameters` of a model's variables, which are by name. No gradient is read."""
        totals = self.totals([variable.value for variable in variables.values()], states)
        chosen: Chosen = {}
        for (name, variable), net_states in zip(variables.items(), states, strict=True):
            for net_id, leaves in net_states.items() if math.prod(variable.value.shape) else ():
                prefix = f"{net_id}/" if len(net_states) > 1 else ""
                for key, array in self._chosen(net_id, settings._replace(totals=totals), variable, leaves).items():
                    chosen.setdefault(name, {})[prefix + key] = as_numpy(array).item()
        return chosen

    def stacked_first_states(self, net_id: str, values: Sequence[Array]) -> list[Array]:
        """Gives the first states of a batch of variables, stacked."""
        if len(values) == 1:
            return [leaf[None] for leaf in self.first_states([net_id], values[0])[net_id]]
        return self._xp.map(lambda value: self.first_states([net_id], value)[net_id], self._stack(values))

    def stacked_slopes(
        self, variables: Sequence[VariableInputs], groups: Sequence[Group], states: StackedStates
    ) -> StackedSlopes:
        """Reduces the validation gradients to each batch's `Validation.slopes`. A missing gradient counts as zero."""

        def of_batch(net_id: str, places: Sequence[int], leaves: list[Array]) -> Array | None:
            if not self._rules[net_id].has_reviews:
                return None
            xp = self._xp
            _, values, _, gradients, shapes = zip(*(variables[place] for place in places), strict=True)
            value = xp.widened(self._stack(values))
            rows = len(places), math.prod(value.shape[1:])
            known = [xp.zeros_like(values[0]) if gradient is None else gradient for gradient in gradients]
            gradient = xp.reshape(xp.cast(self._stack(known), value), rows)
            directions = [value, *self._rules[net_id].probes(self.unflattened(net_id, values[0], leaves, shapes[0]))]
            return xp.stack([xp.sum(gradient * xp.reshape(direction, rows), 1) for direction in directions], 1)

        return [
            [of_batch(group.net_id, *batch) for batch in zip(group.batches, group_states, strict=True)]
            for group, group_states in zip(groups, states, strict=True)
        ]

    def last_features(self, net_id: str, value: Array, leaves: list[Array]) -> Array | None:
        """Picks `Rule.last_features` from a variable's state, or from stacked states like it."""
        return self._rules[net_id].last_features(self.unflattened(net_id, value, leaves))

    def unflattened(self, net_id: str, value: Array, leaves: list[Array], shape: Shape | None = None) -> State:
        """Gives a variable's state in its rule's own structure."""
        key = net_id, shape or shape_of(value)
        if key not in self._structures:
            self._structures[key] = optree.tree_structure(self._initial_state(net_id, value))
        return self._structures[key].unflatten(leaves)

    def row_leaves(self, net_id: str, value: Array, leaves: list[Array]) -> list[bool] | None:
        """Says which arrays of a table's state have a row for each of its rows, if the net can step only some rows."""
        picked = self._rules[net_id].by_row(self.unflattened(net_id, value, leaves))
        return None if picked is None else [any(leaf is array for array in picked) for leaf in leaves]

    def groups(self, values: Sequence[Array], net_ids: Sequence[Collection[str]]) -> list[Group]:
        """Sorts variables into batches, given each one's nets."""
        places: dict[tuple[str, object], dict[Shape, list[int]]] = defaultdict(lambda: defaultdict(list))
        for place, (value, variable_net_ids) in enumerate(zip(values, net_ids, strict=True)):
            for net_id in variable_net_ids:
                if math.prod(value.shape):
                    places[net_id, value.dtype][shape_of(value)].append(place)
        groups = []
        for (net_id, _), by_shape in places.items():
            batches = []
            for shape, alike in by_shape.items():
                size = max(1, self._batch_limit // math.prod(shape)) if self._rules[net_id].can_batch else 1
                batches += [alike[first : first + size] for first in range(0, len(alike), size)]
            groups.append(Group(net_id, batches))
        return groups

    def stacked(self, groups: Sequence[Group], states: Sequence[States]) -> StackedStates:
        """Stacks the variables' states by batch."""

        def of_batch(net_id: str, places: Sequence[int]) -> list[Array]:
            return [self._stack(leaves) for leaves in zip(*(states[place][net_id] for place in places), strict=True)]

        return [[of_batch(group.net_id, places) for places in group.batches] for group in groups]

    def unstacked(self, groups: Sequence[Group], stacked: StackedStates, old: Sequence[States]) -> list[States]:
        """Undoes `stacked`. A variable keeps the `old` states that no group has."""
        states = [dict(entry) for entry in old]
        for group, group_states in zip(groups, stacked, strict=True):
            for places, leaves in zip(group.batches, group_states, strict=True):
                rows = [self._xp.unstack(leaf) for leaf in leaves]
                for row, place in enumerate(places):
                    states[place][group.net_id] = [entry[row] for entry in rows]
        return states

    def step_stacked(
        self,
        settings: StepSettings,
        variables: Sequence[VariableInputs],
        groups: Sequence[Group],
        states: StackedStates,
    ) -> tuple[list[Array], StackedStates]:
        """Computes the steps and next states from stacked states. A variable's step is the sum of its nets'."""
        xp = self._xp
        steps: dict[int, Array] = {}
        next_states = []
        for group, group_states in zip(groups, states, strict=True):
            weights, batches = self._arguments(group, settings, variables, group_states)
            results = self._rules[group.net_id].step_batches(xp, weights, batches)
            next_states.append([optree.tree_leaves(state) for _, state in results])
            for places, (batch_steps, _) in zip(group.batches, results, strict=True):
                for place, step in zip(places, xp.unstack(batch_steps), strict=True):
                    steps[place] = steps[place] + step if place in steps else step
        listed = [
            steps[place] if place in steps else xp.zeros_like(variable.value)
            for place, variable in enumerate(variables)
        ]
        return listed, next_states

    def review_stacked(
        self,
        settings: StepSettings,
        variables: Sequence[VariableInputs],
        groups: Sequence[Group],
        states: StackedStates,
        slopes: StackedSlopes | None = None,
    ) -> StackedStates:
        """Computes the stacked states after the nets' reviews. `slopes` takes the place of validation gradients."""
        loss = settings.validation_loss
        if loss is not None and slopes is None:
            slopes = self.stacked_slopes(variables, groups, states)
        next_states = list(states)
        for number, group in enumerate(groups):
            rule = self._rules[group.net_id]
            if rule.has_reviews:
                weights, batches = self._arguments(group, settings, variables, states[number])
                if loss is not None and slopes is not None:
                    batches = [self._informed(*pair, loss) for pair in zip(batches, slopes[number], strict=True)]
                next_states[number] = list(map(optree.tree_leaves, rule.review_batches(self._xp, weights, batches)))
        return next_states

    def _arguments(
        self, group: Group, settings: StepSettings, variables: Sequence[VariableInputs], states: list[list[Array]]
    ) -> tuple[NamedWeights, list[Batch]]:
        """Gives a net's weights in its variables' type, and its batches."""
        batches = [
            self._batch(group.net_id, [variables[place] for place in places], leaves, settings)
            for places, leaves in zip(group.batches, states, strict=True)
        ]
        weights = settings.weights[group.net_id]
        return {name: self._xp.cast(weight, batches[0].gradient) for name, weight in weights.items()}, batches

    def _batch(
        self, net_id: str, variables: list[VariableInputs], leaves: list[Array], settings: StepSettings
    ) -> Batch:
        xp = self._xp
        gradients, values, steps, _, shapes = zip(*variables, strict=True)
        value = xp.widened(self._stack(values))
        step = self._stack(steps)
        horizon = None if settings.steps_left is None else step + settings.steps_left
        total = xp.cast(settings.totals[net_id], value) if net_id in settings.totals else None
        state = self.unflattened(net_id, values[0], leaves, shapes[0])
        return Batch(xp.cast(self._stack(gradients), value), state, Context(value, step, horizon, total))

    def _informed(self, batch: Batch, slopes: Array, loss: Array) -> Batch:
        xp = self._xp
        losses = xp.broadcast_to(xp.cast(loss, batch.gradient), shape_of(batch.gradient)[:1])
        validation = Validation(xp.stop_gradient(losses), xp.stop_gradient(xp.cast(slopes, batch.gradient)))
        return batch._replace(context=batch.context._replace(validation=validation))

    def _chosen(
        self, net_id: str, settings: StepSettings, variable: VariableInputs, leaves: list[Array]
    ) -> dict[str, Array]:
        xp = self._xp
        value = xp.widened(variable.value)
        horizon = None if settings.steps_left is None else variable.step + settings.steps_left
        context = Context(value, variable.step, horizon, settings.totals.get(net_id))
        weights = {name: xp.cast(weight, value) for name, weight in settings.weights[net_id].items()}
        return self._rules[net_id].hyperparameters(xp, weights, self.unflattened(net_id, value, leaves), context)

    def _shared(self, net_id: str, value: Array, leaves: list[Array]) -> Array | None:
        return self._rules[net_id].shared(self.unflattened(net_id, value, leaves))

    def _sums(self, rows: Mapping[str, list[Array]]) -> Totals:
        xp = self._xp
        return {
            net_id: xp.sum(xp.concat([xp.cast(row, arrays[0]) for row in arrays], 0), 0)
            for net_id, arrays in rows.items()
        }

    def _initial_state(self, net_id: str, value: Array) -> State:
        return self._rules[net_id].initial_state(self._xp, self._xp.widened(value))

    def _stack(self, arrays: Sequence[Array]) -> Array:
        """Stacks arrays, without a copy if there is only one."""
        return arrays[0][None] if len(arrays) == 1 else self._xp.stack(list(arrays))
