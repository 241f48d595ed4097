"""The step of one tree of parameters, as a pure function that is compiled once."""

from functools import cached_property, partial
from itertools import islice
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax

from l2l.errors import UserError
from l2l.frameworks import nets
from l2l.frameworks.jax.arrays import JAX, full_precision, rounded
from l2l.frameworks.jax.layouts import Layout, layouts_of, leaf_names
from l2l.frameworks.jax.state import LearnedState, marked, unmarked
from l2l.frameworks.rates import ADAMW_RATE
from l2l.nets.assignments import NamesByNet
from l2l.nets.rule import REVIEW_PERIOD
from l2l.nets.stepper import Chosen, StackedStates, Stepper, StepSettings, VariableInputs, with_validation

Leaves = list[jax.Array]

_HALF_TYPES = (jnp.bfloat16, jnp.float16)


class Hyperparameters(NamedTuple):
    """The compiled step's own arguments, which may change at any update."""

    rate: jax.Array | float
    weight_decay: jax.Array | float
    steps: jax.Array | int | None
    feedback: tuple[jax.Array, Leaves] | None = None  # a validation loss and its gradients, which only a review reads


class Plan:
    """The nets and the layout of each leaf in a tree of parameters, with their compiled step.

    Args:
        loaded: The nets.
        patterns: The nets' assignments.
        params: The tree, of which only the names, shapes and types count.
        mark: The state's mark, or 0 for version 1, which sees every leaf as it is, takes `weight_decay` as the
            share of a step, and lets small steps round away.
    """

    def __init__(self, loaded: nets.Nets, patterns: NamesByNet, params: optax.Params, mark: int) -> None:
        self._mark = mark
        self._stepper = Stepper(JAX, {net_id: net.rule for net_id, net in loaded.items()})
        self._weights = {net_id: net.weights for net_id, net in loaded.items()}
        self._specs = [jax.ShapeDtypeStruct(jnp.shape(leaf), jnp.result_type(leaf)) for leaf in jax.tree.leaves(params)]
        self._layouts = layouts_of(params) if mark else [Layout.plain(spec.shape) for spec in self._specs]
        self._leaf_net_ids = self._assign(patterns, leaf_names(params))
        self._net_ids = [
            net_ids
            for net_ids, layout in zip(self._leaf_net_ids, self._layouts, strict=True)
            for _ in range(_count_of(layout))
        ]
        is_half = [spec.dtype in _HALF_TYPES and bool(mark) for spec in self._specs]
        self._half_places = [place for place, net_ids in enumerate(self._leaf_net_ids) if net_ids and is_half[place]]
        self.has_reviews = self._stepper.has_reviews
        self.step = jax.jit(self._step)

    def blank_state(self) -> LearnedState:
        """Makes a state of zeros. The first update puts the nets' first states in their place."""
        states = jax.tree.map(lambda spec: jnp.zeros(spec.shape, spec.dtype), self._stored_specs)
        return LearnedState(jnp.zeros([], jnp.int32), states)

    def fits(self, state: LearnedState) -> bool:
        """Whether a state has this plan's structure and shapes."""
        is_same_tree = jax.tree.structure(state.states) == jax.tree.structure(self._stored_specs)
        pairs = zip(jax.tree.leaves(state.states), jax.tree.leaves(self._stored_specs), strict=False)
        return is_same_tree and all(jnp.shape(leaf) == spec.shape for leaf, spec in pairs)

    def hyperparameters(self, state: LearnedState, params: optax.Params, steps: jax.Array | int | None) -> Chosen:
        """Reads the nets' `Rule.hyperparameters`. Each of a scanned leaf's layers has its number after the name."""
        if not state.count:
            return {}
        names = [
            name if layout.layers is None else f"{name}/{layer}"
            for name, layout in zip(leaf_names(params), self._layouts, strict=True)
            for layer in range(_count_of(layout))
        ]
        values = self._variables(jax.tree.leaves(params))
        groups = self._stepper.groups(values, self._net_ids)
        stacked = unmarked(state.states[: len(groups)], self._first_specs)
        states = self._stepper.unstacked(groups, stacked, old=[{}] * len(values))
        variables = {name: VariableInputs(None, value, state.count) for name, value in zip(names, values, strict=True)}
        settings = StepSettings(self._weights, None if steps is None else steps - state.count, totals={})
        return self._stepper.hyperparameters(settings, variables, states)

    @cached_property
    def _first_specs(self) -> StackedStates:
        return jax.eval_shape(self._first_states, self._specs)

    @cached_property
    def _stored_specs(self) -> StackedStates:
        def stored(states: StackedStates) -> StackedStates:
            return self._stored(states, [jnp.zeros(self._specs[place].shape) for place in self._half_places])

        return jax.eval_shape(stored, self._first_specs)

    def _assign(self, patterns: NamesByNet, names: list[str]) -> list[tuple[str, ...]]:
        """Gives each leaf its nets. An integer leaf gets none."""
        shapes = {}
        for name, spec, layout in zip(names, self._specs, self._layouts, strict=True):
            if jnp.issubdtype(spec.dtype, jnp.complexfloating):
                raise UserError(f'the parameter "{name}" is complex, but nets step real ones; keep it as two')
            if jnp.issubdtype(spec.dtype, jnp.floating):
                shapes[name] = layout.shape
        frozen = () if self._mark else names
        by_name = dict(zip(shapes, self._stepper.net_ids(patterns, shapes, frozen), strict=True))
        return [by_name.get(name, ()) for name in names]

    def _variables(self, leaves: Leaves) -> Leaves:
        return [variable for leaf, layout in zip(leaves, self._layouts, strict=True) for variable in layout.split(leaf)]

    def _first_states(self, leaves: Leaves) -> StackedStates:
        values = self._variables(leaves)
        return [
            [self._stepper.stacked_first_states(net_id, [values[place] for place in places]) for places in batches]
            for net_id, batches in self._stepper.groups(values, self._net_ids)
        ]

    def _stored(self, states: StackedStates, roundings: Leaves) -> StackedStates:
        """Packs the states for Optax. The rounding errors of half-precision leaves come last, as one more group."""
        in_float32 = [rounding.astype(jnp.float32) for rounding in roundings]
        return marked(states, self._mark) + ([[in_float32]] if roundings else [])

    def _step(
        self, gradients: Leaves, state: LearnedState, leaves: Leaves, given: Hyperparameters
    ) -> tuple[Leaves, LearnedState]:
        stored = state.states[:-1] if self._half_places else state.states
        roundings = dict(zip(self._half_places, state.states[-1][0] if self._half_places else [], strict=True))
        states = unmarked(stored, self._first_specs)
        with full_precision():
            states = jax.lax.cond(state.count > 0, lambda: states, lambda: self._first_states(leaves))
            steps, states = self._net_steps(gradients, leaves, states, state.count, given)

        decay = given.weight_decay * (ADAMW_RATE if self._mark else 1)
        updates = []
        for place, (step, leaf) in enumerate(zip(steps, leaves, strict=True)):
            update = given.rate * (step - decay * JAX.widened(leaf)) if self._leaf_net_ids[place] else step
            if place in roundings:
                update, roundings[place] = _compensated(leaf, update + roundings[place])
            updates.append(update.astype(leaf.dtype))
        return updates, LearnedState(optax.safe_increment(state.count), self._stored(states, list(roundings.values())))

    def _net_steps(
        self, gradients: Leaves, leaves: Leaves, states: StackedStates, count: jax.Array, given: Hyperparameters
    ) -> tuple[Leaves, StackedStates]:
        """Computes a step for each leaf, and the next states."""
        stepped = [
            gradient if ids else leaf for gradient, leaf, ids in zip(gradients, leaves, self._leaf_net_ids, strict=True)
        ]
        values = self._variables(leaves)
        inputs = [
            VariableInputs(gradient, value, count)
            for gradient, value in zip(self._variables(stepped), values, strict=True)
        ]
        groups = self._stepper.groups(values, self._net_ids)
        steps_left = None if given.steps is None else given.steps - count
        settings = StepSettings(self._weights, steps_left, self._stepper.stacked_totals(values, groups, states))
        if self.has_reviews:
            loss, validation_gradients = given.feedback or (None, None)
            informed = with_validation(inputs, validation_gradients and self._variables(validation_gradients))
            review = partial(self._stepper.review_stacked, settings._replace(validation_loss=loss), informed, groups)
            states = jax.lax.cond(count % REVIEW_PERIOD == 0, review, lambda same: same, states)
        net_steps, states = self._stepper.step_stacked(settings, inputs, groups, states)
        remaining = iter(net_steps)
        pairs = zip(self._layouts, leaves, strict=True)
        return [layout.join(list(islice(remaining, _count_of(layout))), leaf.shape) for layout, leaf in pairs], states


def _count_of(layout: Layout) -> int:
    return 1 if layout.layers is None else layout.layers


def _compensated(leaf: jax.Array, wanted: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Computes the update for a half-precision leaf, and the part of `wanted` that adding it will leave out."""
    value = leaf.astype(jnp.float32)
    update = rounded(wanted, leaf)
    return update, wanted - (rounded(value + update, leaf) - value)
