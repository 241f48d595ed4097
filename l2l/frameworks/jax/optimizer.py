"""A learned optimizer as an Optax gradient transformation."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax

from l2l._support.naming import unique_name
from l2l._support.validation import NonNegative, check
from l2l.errors import UserError
from l2l.frameworks import nets
from l2l.frameworks.jax.arrays import JAX, full_precision
from l2l.frameworks.stepper import Inputs, Setting, StackedStates, Stepper
from l2l.nets.assignments import Assignments
from l2l.nets.rules.arrays import Shape


class LearnedState(NamedTuple):
    """The transformation's state."""

    count: jax.Array
    states: StackedStates  # XLA would compile a slice for every array of every parameter's own.


def optax_optimizer(
    optimizer: "nets.Source | None" = None,
    net_assignments: Assignments | None = None,
    learning_rate: optax.ScalarOrSchedule = 1.0,
    weight_decay: float = 0.0,
    *,
    steps: int | None = None,
) -> optax.GradientTransformation:
    """An Optax optimizer whose updates are learning_rate · (a net's step − weight_decay · parameter).

    Args:
        optimizer: A pretrained name, a folder of nets or of a sweep, or a MetaOptimizer, whose nets are copied.
            By default `general-2` if `steps` is given, and otherwise `general`.
        net_assignments: Which net steps which parameters, by paths such as `params/Dense_0/kernel`. By default, those
            that the nets were saved or last bound with.
        learning_rate: Multiplies the step. It may be a schedule.
        weight_decay: Decoupled, as in AdamW.
        steps: How many steps the run will have. The nets are told, and it may go on past them.

    Returns:
        A transformation of any pytree. Its `update` needs `params`, and its updates are ready for `apply_updates`.

    Raises:
        UserError: If there are no such nets, or one is written in TensorFlow.

    Examples:
        >>> transformation = optax_optimizer()
        >>> params = {"w": jnp.ones(2)}
        >>> updates, state = transformation.update({"w": jnp.ones(2)}, transformation.init(params), params)
        >>> bool((updates["w"] < 0).all())
        True
    """
    if not isinstance(steps, jax.Array):  # `inject_hyperparams` gives arrays.
        steps = nets.checked_steps(steps)
    loaded = nets.load(nets.chosen(optimizer, steps))
    patterns = nets.patterns_for(loaded, net_assignments)
    stepper = Stepper(JAX, {net_id: net.rule for net_id, net in loaded.items()})
    weights = {net_id: net.weights for net_id, net in loaded.items()}
    for name, value in (("learning_rate", learning_rate), ("weight_decay", weight_decay)):
        if isinstance(value, int | float):
            check(NonNegative, value, name)

    def net_ids_of(params: optax.Params) -> list[tuple[str, ...]]:
        of_real_ones = iter(stepper.net_ids(patterns, _real_shapes(params)))
        return [next(of_real_ones) if _is_real(value) else () for value in jax.tree.leaves(params)]

    def init(params: optax.Params) -> LearnedState:
        values = [jnp.asarray(value) for value in jax.tree.leaves(params)]
        net_ids = net_ids_of(params)
        states = list(map(stepper.first_states, net_ids, values))
        return LearnedState(jnp.zeros([], jnp.int32), stepper.stacked(stepper.groups(values, net_ids), states))

    @jax.jit
    def step(updates: optax.Updates, state: LearnedState, params: optax.Params) -> tuple[optax.Updates, LearnedState]:
        values, structure = jax.tree.flatten(params)
        net_ids = net_ids_of(params)
        gradients = structure.flatten_up_to(updates)
        inputs = [Inputs(gradient, value, state.count) for gradient, value in zip(gradients, values, strict=True)]
        groups = stepper.groups(values, net_ids)
        steps_left = None if steps is None else steps - state.count
        setting = Setting(weights, steps_left, stepper.stacked_totals(values, groups, state.states))
        with full_precision():
            net_steps, states = stepper.step_stacked(setting, inputs, groups, state.states)
        rate = learning_rate(state.count) if callable(learning_rate) else learning_rate
        changes = [
            (rate * (step - weight_decay * value)).astype(value.dtype) if own_ids else step
            for step, value, own_ids in zip(net_steps, values, net_ids, strict=True)
        ]
        return structure.unflatten(changes), LearnedState(optax.safe_increment(state.count), states)

    def update(
        updates: optax.Updates, state: LearnedState, params: optax.Params | None = None
    ) -> tuple[optax.Updates, LearnedState]:
        if params is None:
            raise UserError("a net looks at the parameters too; call update(gradients, state, params)")
        return step(updates, state, params)

    return optax.GradientTransformation(init, update)


def _is_real(value: jax.Array) -> bool:
    return jnp.issubdtype(jnp.result_type(value), jnp.floating)


def _real_shapes(params: optax.Params) -> dict[str, Shape]:
    """By path. Integers are left as they are."""
    shapes: dict[str, Shape] = {}
    for path, value in jax.tree.leaves_with_path(params):
        name = jax.tree_util.keystr(path, simple=True, separator="/")
        if jnp.iscomplexobj(value):
            raise UserError(f'the parameter "{name}" is complex, but nets step real ones; keep it as two')
        if _is_real(value):
            shapes[unique_name(name, shapes)] = jnp.shape(value)
    return shapes
