"""A learned optimizer as an Optax gradient transformation."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from importlib import import_module
from typing import Any

import jax
import jax.numpy as jnp
import optax

from l2l._support.fingerprints import fingerprint
from l2l._support.validation import NonNegative, check
from l2l.checkpoint.legacy import defaults as version_1
from l2l.errors import UserError
from l2l.frameworks import nets
from l2l.frameworks.jax.convolutions import with_fast_convolutions
from l2l.frameworks.jax.plan import Hyperparameters, Plan
from l2l.frameworks.jax.state import LearnedState, mark_of
from l2l.nets.assignments import Assignments, NamesByNet
from l2l.nets.rule import REVIEW_PERIOD
from l2l.nets.stepper import Chosen

ValidationLoss = Callable[[optax.Params], jax.Array]

_MOST_PLANS = 32


class LearnedTransformation(optax.GradientTransformationExtraArgs):
    """An Optax transformation that can also tell what its nets have chosen."""

    _plan_of: Callable[[LearnedState, optax.Params], Plan | None]
    _steps: jax.Array | int | None

    def hyperparameters(self, state: optax.OptState, params: optax.Params) -> Chosen:
        """Reads what the nets have chosen for each parameter's next step, to log it. Call it outside `jit`.

        Args:
            state: This transformation's state, or that of a chain that it is in.
            params: The parameters that it steps.

        Returns:
            By path, after the first step: each parameter's `step_size`, `weight_decay`, `momentum` and
            `validation_signal`, as far as its net has them.

        Raises:
            UserError: If the state has no part that this transformation made for these parameters.
        """
        for part in jax.tree.leaves(state, is_leaf=lambda part: isinstance(part, LearnedState)):
            if isinstance(part, LearnedState) and (plan := self._plan_of(part, params)):
                return plan.hyperparameters(part, params, self._steps)
        raise UserError("has no part that this optimizer made for these parameters", "state")


def optax_optimizer(
    optimizer: "nets.Source | None" = None,
    net_assignments: Assignments | None = None,
    learning_rate: optax.ScalarOrSchedule = 1.0,
    weight_decay: float = 0.0,
    *,
    steps: int | None = None,
    version_1_state: bool = False,
) -> LearnedTransformation:
    """Makes an Optax optimizer whose updates are learning_rate · (a net's step − weight_decay / 1000 · parameter).

    Args:
        optimizer: A pretrained name, a folder of nets or of a sweep, or a MetaOptimizer, whose nets are copied.
            By default `general-3`.
        net_assignments: Which net steps which parameters, by paths such as `params/Dense_0/kernel`. By default, those
            that the nets were saved or last bound with.
        learning_rate: Multiplies the step, so 1 is its full size. It may be a schedule.
        weight_decay: As in AdamW at a rate of 0.001.
        steps: How many steps the run will have. The nets plan for that many, and the run may go on past them.
        version_1_state: Makes `init` return a state in the format of version 1, to restore a stored one into. The
            default optimizer is then that version's: `general-2`, or `general` without `steps`.

    Returns:
        A transformation of any pytree. Its `update` needs `params`, and its updates are ready for `apply_updates`.
        It also takes `validation`, a function from the parameters to their loss on a fresh validation batch, which
        it differentiates at every seventh step. Nets get a few numbers from that, and never its gradient.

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
    for name, value in (("learning_rate", learning_rate), ("weight_decay", weight_decay)):
        if isinstance(value, int | float):
            check(NonNegative, value, name)
    if optimizer is None and version_1_state:
        optimizer = version_1.optimizer(has_steps=steps is not None)
    loaded = nets.load(optimizer)
    chosen = _Nets.of(loaded, nets.patterns_for(loaded, net_assignments))

    def init(params: optax.Params) -> LearnedState:
        if not jax.tree.leaves(params) and not isinstance(params, dict | list | tuple | None):
            # It is the placeholder of `optax.tree_map_params`. No part of the state mirrors the parameters.
            return LearnedState(jnp.zeros([], jnp.int32), jnp.zeros([]))
        return chosen.plan_for(params, version_1_state).blank_state()

    def plan_of(state: LearnedState, params: optax.Params) -> Plan | None:
        plans = (chosen.plan_for(params, is_version_1) for is_version_1 in (version_1_state, not version_1_state))
        return next((plan for plan in plans if plan.fits(state)), None)

    def update(
        updates: optax.Updates,
        state: LearnedState,
        params: optax.Params | None = None,
        *,
        validation: ValidationLoss | None = None,
        **extra_arguments: object,
    ) -> tuple[optax.Updates, LearnedState]:
        if params is None:
            raise UserError("a net looks at the parameters too; call update(gradients, state, params)")
        plan = plan_of(state, params)
        if plan is None:
            raise UserError(
                "the state was made with other nets or assignments, or for other parameters. Give optax_optimizer the "
                "optimizer that made it, or version_1_state=True if that was the default one of version 1"
            )
        leaves, structure = jax.tree.flatten(params)
        rate = learning_rate(state.count) if callable(learning_rate) else learning_rate
        feedback = _feedback(validation, params, state.count) if validation is not None and plan.has_reviews else None
        given = Hyperparameters(rate, weight_decay, steps, feedback)
        arguments = structure.flatten_up_to(updates), state, leaves, given
        changes, state = _with_explicit_sharding(plan, *arguments)
        return structure.unflatten(changes), state

    transformation = LearnedTransformation(init, update)
    transformation._plan_of = plan_of
    transformation._steps = steps
    return transformation


@dataclass(frozen=True)
class _Nets:
    """Nets as a cache key. Equal ones share compiled steps, as `inject_hyperparams` makes an optimizer each update."""

    digest: str
    classes: tuple[type, ...]
    loaded: nets.Nets = field(compare=False)
    patterns: NamesByNet = field(compare=False)
    attributes: str  # a digest of options that no file can hold

    @classmethod
    def of(cls, loaded: nets.Nets, patterns: NamesByNet) -> "_Nets":
        stored = [
            [net.description.net.rpartition(":")[2], net.description.net_options, net.weights]
            for net in loaded.values()
        ]
        unsaved = [net.rule for net in loaded.values() if net.description.unsaved_options]
        classes = tuple(type(net.rule) for net in loaded.values())
        return cls(fingerprint(stored), classes, loaded, patterns, fingerprint([unsaved, list(loaded), patterns]))

    def plan_for(self, params: optax.Params, is_version_1: bool) -> Plan:
        leaves, structure = jax.tree.flatten(params)
        specs = tuple(jax.ShapeDtypeStruct(jnp.shape(leaf), jnp.result_type(leaf)) for leaf in leaves)
        return _plan(self, structure, specs, is_version_1)


@lru_cache(_MOST_PLANS)
def _plan(chosen: _Nets, structure: Any, specs: tuple[jax.ShapeDtypeStruct, ...], is_version_1: bool) -> Plan:
    return Plan(
        chosen.loaded, chosen.patterns, structure.unflatten(specs), 0 if is_version_1 else mark_of(chosen.digest)
    )


def _feedback(validation: ValidationLoss, params: optax.Params, count: jax.Array) -> tuple[jax.Array, list[jax.Array]]:
    """Computes the validation loss and its gradients if a review is due, and otherwise zeros like them."""
    if not callable(validation):
        message = "should be a function from the parameters to their loss on a validation batch"
        raise UserError(f"{message}; got a {type(validation).__name__}", "validation")
    leaves = jax.tree.leaves(params)

    def measured() -> tuple[jax.Array, list[jax.Array]]:
        loss, gradients = jax.value_and_grad(validation, allow_int=True)(params)
        pairs = zip(jax.tree.leaves(gradients), leaves, strict=True)
        return loss.astype(jnp.float32), [leaf if each.dtype == jax.dtypes.float0 else each for each, leaf in pairs]

    def skipped() -> tuple[jax.Array, list[jax.Array]]:
        return jnp.zeros([], jnp.float32), list(map(jnp.zeros_like, leaves))

    is_due = count % REVIEW_PERIOD == 0
    if isinstance(is_due, jax.core.Tracer):
        is_on_cpu = jax.default_backend() == "cpu"
        return jax.lax.cond(is_due, with_fast_convolutions(measured) if is_on_cpu else measured, skipped)
    return measured() if is_due else skipped()  # Outside `jit`, `cond` would compile a new function at every step.


def _with_explicit_sharding(
    plan: Plan, gradients: list[jax.Array], state: LearnedState, leaves: list[jax.Array], given: Hyperparameters
) -> tuple[list[jax.Array], LearnedState]:
    """Takes the step. Under explicit sharding, it lets the compiler shard its reshapes and products."""
    shardings = [jax.typeof(leaf).sharding for leaf in leaves]
    mesh = next((sharding.mesh for sharding in shardings if sharding.mesh.explicit_axes), None)
    if mesh is None:
        return plan.step(gradients, state, leaves, given)
    specs = [sharding.spec for sharding in shardings], jax.tree.map(lambda leaf: jax.typeof(leaf).sharding.spec, state)
    out_sharding = jax.tree.map(lambda spec: jax.sharding.NamedSharding(mesh, spec), specs)
    module = jax.sharding if hasattr(jax.sharding, "auto_axes") else import_module("jax.experimental.shard")  # JAX 0.6
    step = module.auto_axes(plan.step, axes=mesh.explicit_axes, out_sharding=out_sharding)
    return step(gradients, state, leaves, given)
