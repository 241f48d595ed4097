"""KerasOptimizer: a learned optimizer wherever Keras takes one."""

import json
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple, Self

import keras
import numpy as np

from l2l._support.naming import in_a_layer
from l2l._support.readable import Json
from l2l._support.validation import NonNegative, check
from l2l.checkpoint.legacy import defaults as version_1
from l2l.errors import UserError
from l2l.frameworks import nets
from l2l.frameworks.keras import backend as backends
from l2l.frameworks.keras.backend import ModelVariable
from l2l.frameworks.keras.plan import Clock, Feedback, Plan, Spec, Stepped, by_name
from l2l.frameworks.keras.state import SelectedState
from l2l.frameworks.rates import ADAMW_RATE, RateCheck
from l2l.nets.arrays import Array
from l2l.nets.assignments import Assignments
from l2l.nets.stepper import Chosen, Totals

FORMAT_VERSION = 2

_RATE_PATIENCE = 1  # A callback sets the rate only once an epoch.


class _Unpacked(NamedTuple):
    """Nets from a config."""

    nets: nets.Nets


@keras.saving.register_keras_serializable(package="l2l")
class KerasOptimizer(keras.optimizers.Optimizer):
    """A Keras optimizer that takes a net's steps, on TensorFlow, JAX or PyTorch: variable += learning_rate · step.

    Args:
        optimizer: A pretrained name, a folder of nets or of a sweep, or a MetaOptimizer, whose nets are copied.
            By default `general-3`.
        net_assignments: Which net steps which variables, by their paths or names. By default, those that the nets
            were saved or last bound with.
        learning_rate: Multiplies the step, so 1 is its full size. It may be a schedule, and callbacks may set it.
        steps: How many steps the run will have. The nets plan for that many, and the run may go on past them.
        version_1_state: Keeps the state in the format of version 1, to restore a stored one into. The default
            optimizer is then that version's: `general-2`, or `general` without `steps`.
        **options: Those of every Keras optimizer, such as `clipnorm` and `use_ema`. `weight_decay` acts as in AdamW
            at its default rate of 0.001.

    Raises:
        UserError: If there are no such nets, or one is written in TensorFlow and Keras's backend is another.

    Examples:
        >>> model = keras.Sequential([keras.Input([4]), keras.layers.Dense(1)])
        >>> model.compile(optimizer=KerasOptimizer(), loss="mse")
    """

    def __init__(
        self,
        optimizer: "nets.Source | None" = None,
        net_assignments: Assignments | None = None,
        learning_rate: float | Callable[..., Array] = 1.0,
        *,
        steps: int | None = None,
        version_1_state: bool = False,
        **options: Any,
    ) -> None:
        backend = backends.current()
        steps = nets.checked_steps(steps)
        if not callable(learning_rate):
            learning_rate = check(NonNegative, learning_rate, "learning_rate")
        if optimizer is None and version_1_state:
            optimizer = version_1.optimizer(has_steps=steps is not None)
        super().__init__(learning_rate=learning_rate, **options)
        with backend.outside_graphs():
            loaded = optimizer.nets if isinstance(optimizer, _Unpacked) else nets.load(optimizer, backend.adapt)
            is_untrained = nets.is_net_set(optimizer) and optimizer.is_untrained()
            self._plan = Plan(backend, loaded, net_assignments, is_untrained, steps, version_1_state)
            self._rate_check = RateCheck(_RATE_PATIENCE, is_default=optimizer is None)
            self._asked_rate = 1.0 if callable(learning_rate) else learning_rate
            self._net_weights = [
                _weight_variable(net_id, net, name) for net_id, net in loaded.items() for name in net.weights
            ]

    @property
    def learning_rate(self) -> Array:
        """The present rate. Setting it to a schedule's values that were meant for AdamW raises a UserError."""
        return self._get_current_learning_rate()

    @learning_rate.setter
    def learning_rate(self, rate: Any) -> None:
        if isinstance(rate, int | float | np.floating) and not self._rate_check.is_over:
            has_trained_at_full_rate = self.learning_rate == self._asked_rate and self.iterations > 0
            self._rate_check.is_over = bool(has_trained_at_full_rate)
            self._rate_check.see([float(rate)], [self._asked_rate])
        keras.optimizers.Optimizer.learning_rate.fset(self, rate)

    def build(self, variables: Sequence[ModelVariable]) -> None:
        """Makes the state for a model's trainable variables. Keras calls it before the first step."""
        if self.built:
            return
        with self._plan.backend.outside_graphs():
            self._plan.build(variables)
            super().build(variables)
            self._add_states()

    def update_step(self, gradient: Array, variable: ModelVariable, learning_rate: Array) -> None:
        """Steps one variable. Keras calls it only if a subclass overrides it."""
        self._step([gradient], [variable], learning_rate, self._plan.totals)

    def hyperparameters(self) -> Chosen:
        """Reads what the nets have chosen for each variable's next step, to log it. Call it outside compiled code.

        Returns:
            By path, for each variable that has taken a step: its `step_size`, `weight_decay`, `momentum` and
            `validation_signal`, as far as its net has them.
        """
        variables = self._with_nets(self._trainable_variables) if self.built else {}
        if not variables:
            return {}
        state, stepped = self._read(variables)
        weights = self._weights_by_net(self._plan.backend.value_of)
        names = list(by_name(list(variables.values())))
        return self._plan.hyperparameters(state.groups, weights, self._clock(variables), stepped, names)

    @property
    def takes_feedback(self) -> bool:
        """Whether any of its nets has a use for validation feedback."""
        return self._plan.has_reviews

    def expect_feedback(self) -> bool:
        """Has later traces of the step take validation feedback, and returns whether earlier ones didn't."""
        was_expected = self._plan.expects_feedback
        self._plan.expects_feedback = self.takes_feedback
        return self.takes_feedback and not was_expected

    def give_feedback(self, loss: Array, gradients: Sequence[Array], variables: Sequence[ModelVariable]) -> None:
        """Keeps the slopes of a validation batch's loss for the next review, as `ValidationFeedback` does in `fit`.

        In a loop of your own, call it before the first step and every seventh, outside any compiled function.

        Args:
            loss: The batch's loss.
            gradients: Its gradients.
            variables: The variables that those are by.
        """
        self.expect_feedback()
        if not self.built:
            self.build(variables)
        stepped = self._with_nets(variables)
        if not self._feedback or not stepped:
            return
        state, before = self._read(stepped)
        dense = self._as_nets_see(gradients, variables, stepped)
        state.write_slopes(self._plan.slopes(state.groups)(self._clock(stepped), dense, before))
        is_given, kept_loss = self._feedback
        is_given.assign(1.0)
        kept_loss.assign(keras.ops.stop_gradient(keras.ops.convert_to_tensor(loss)))

    def end_feedback(self) -> None:
        """Has later reviews go without validation feedback, until there is more."""
        for variable in self._feedback if self.built else []:
            variable.assign(keras.ops.zeros(variable.shape))

    def load_own_variables(self, store: Mapping[str, np.ndarray]) -> None:
        """Takes a weights file's state only if it is that of these nets. Keras calls it."""
        saved = [store[str(index)] for index in range(len(store.keys()))]
        shapes = [array.shape for array in saved]
        is_version_1 = self.built and not self._plan.is_version_1 and shapes == self._version_1_shapes()
        if not is_version_1 and shapes != [tuple(variable.shape) for variable in self.variables]:
            _warn_of_skipping("is of another optimizer or model" if self.built else "needs `optimizer.build` first")
            return
        saved_by_id = dict(zip(map(id, self.variables), saved, strict=False))
        if not is_version_1 and _hold(self.variables, saved):
            self._undo_a_wrappers_load()
        is_same = _hold(self._net_weights, [saved_by_id[id(weight)] for weight in self._net_weights])
        if not is_same and not (self.built and self._plan.is_untrained):
            _warn_of_skipping("is of other nets")
            return
        if is_version_1:
            self._go_back_to_version_1()
        super().load_own_variables(store)
        self._plan.nets = self._present_nets()
        self._plan.is_untrained = self._plan.is_untrained and is_same

    def get_config(self) -> dict[str, Json]:
        """Gives Keras's own settings, and the nets under the key `l2l`."""
        stored = {
            "format_version": 1 if self._plan.is_version_1 else FORMAT_VERSION,
            "nets": nets.packed(self._present_nets(), advice="Use model.save_weights or tf.train.Checkpoint"),
            "net_assignments": list(self._plan.patterns.items()),
            "layout": self._plan.layout,
        }
        steps = {"steps": self._plan.steps} if self._plan.steps else {}
        return super().get_config() | steps | {"l2l": json.loads(json.dumps(stored))}

    @classmethod
    def from_config(cls, config: dict[str, Json], custom_objects: dict[str, object] | None = None) -> Self:
        """Makes an optimizer from what `get_config` returned, or from any of the constructor's arguments."""
        config = dict(config)
        stored = config.pop("l2l", None)
        if stored is None:
            return super().from_config(config, custom_objects)
        if stored["format_version"] > FORMAT_VERSION:
            raise UserError(
                f"the optimizer was saved in format {stored['format_version']}, by a newer l2l; upgrade l2l"
            )
        loaded = _Unpacked(nets.unpacked(stored["nets"], backends.current().adapt))
        config |= {"optimizer": loaded, "net_assignments": stored["net_assignments"]}
        config["version_1_state"] = stored["format_version"] == 1
        optimizer = super().from_config(config, custom_objects)
        optimizer._plan.set_layout(stored["layout"])
        optimizer._rate_check.is_over = True  # A resumed run may be at the low end of its schedule.
        return optimizer

    def _backend_update_step(
        self, grads: Sequence[Array], variables: Sequence[ModelVariable], learning_rate: Array
    ) -> None:
        """Steps all variables at once. Keras's own optimizers use this hook on PyTorch."""
        if self._has_own_step():
            stepped_variables = self._with_nets(variables)
            state, before = self._read(stepped_variables)
            self._plan.note_totals(state.groups, self._clock(stepped_variables), before)
        if self._has_own_step() or self._plan.backend.is_distributed():
            super()._backend_update_step(grads, variables, learning_rate)
        else:
            self._step(grads, variables, learning_rate, totals=None)

    def _distributed_tf_update_step(
        self, distribution: Any, grads_and_vars: Sequence[tuple[Array, ModelVariable]], learning_rate: Array
    ) -> None:
        """Steps all variables at once on each replica. Keras calls it with the replicas' summed gradients."""
        if self._has_own_step():
            super()._distributed_tf_update_step(distribution, grads_and_vars, learning_rate)
            return
        summed, variables = zip(*grads_and_vars, strict=True)

        def on_replica(_: ModelVariable, gradients: Sequence[Array], rate: Array) -> None:
            self._step(gradients, variables, rate, totals=None)

        distribution.extended.update(variables[0], on_replica, args=(summed, learning_rate), group=False)

    def _has_own_step(self) -> bool:
        """Whether a subclass overrides `update_step`, which must then be called for each variable."""
        return type(self).update_step is not KerasOptimizer.update_step

    def _apply_weight_decay(self, variables: Sequence[ModelVariable]) -> None:
        """Does nothing, since `_step` decays. Keras would take the rate for AdamW's, and round in half precision."""

    def _step(
        self, gradients: Sequence[Array], variables: Sequence[ModelVariable], rate: Array, totals: Totals | None
    ) -> None:
        plan = self._plan
        stepped_variables = self._with_nets(variables)
        if not stepped_variables:
            return
        state, before = self._read(stepped_variables)
        value_of = plan.backend.value_of
        after, counts = plan.step(state.groups)(
            self._weights_by_net(value_of),
            self._clock(stepped_variables),
            self._as_nets_see(gradients, variables, stepped_variables),
            before,
            value_of(rate),
            list(map(self._decay_of, stepped_variables.values())),
            totals,
            self._read_feedback(state) if plan.expects_feedback else None,
        )

        for (index, variable), value in zip(stepped_variables.items(), after.values, strict=True):
            self.assign(variable, plan.backend.xp.reshape(value, plan.layout[index].shape))
        for target, rounding in zip(chain(*state.roundings), chain(*after.roundings), strict=True):
            self.assign(target, rounding)
        state.write(before.states, after.states, self.assign)
        for all_counts in self._counts:
            self.assign(all_counts, plan.backend.with_rows(value_of(all_counts), list(stepped_variables), counts))

    def _decay_of(self, variable: ModelVariable) -> float | None:
        """Gives the share of a variable that a step takes off at a rate of 1."""
        if not self.weight_decay or not self._use_weight_decay(variable):
            return None
        return self.weight_decay * (1 if self._plan.is_version_1 else ADAMW_RATE)

    def _clock(self, stepped_variables: dict[int, ModelVariable]) -> Clock:
        iterations = keras.ops.cast(self.iterations, "int32")
        if not self._counts:
            return Clock(iterations, keras.ops.broadcast_to(iterations, [len(stepped_variables)]))
        backend = self._plan.backend
        return Clock(iterations, backend.take_rows(backend.value_of(self._counts[0]), list(stepped_variables)))

    def _with_nets(self, variables: Sequence[ModelVariable]) -> dict[int, ModelVariable]:
        """Picks the variables that have nets, by their indices."""
        by_index = {self._get_variable_index(variable): variable for variable in variables}
        return {index: variable for index, variable in by_index.items() if self._plan.layout[index].net_ids}

    def _read(self, stepped_variables: dict[int, ModelVariable]) -> tuple[SelectedState, Stepped]:
        """Reads some variables and their states."""
        plan = self._plan
        state = SelectedState(plan, self._states, self._stacks, list(stepped_variables))
        value_of = plan.backend.value_of
        pairs = stepped_variables.items()
        values = [
            plan.backend.xp.reshape(value_of(variable), plan.layout[index].net_shape) for index, variable in pairs
        ]
        return state, Stepped(values, [list(map(value_of, arrays)) for arrays in state.roundings], state.read())

    def _read_feedback(self, state: SelectedState) -> Feedback:
        is_given, loss = map(self._plan.backend.value_of, self._feedback)
        return Feedback(is_given, loss, state.read_slopes())

    def _as_nets_see(
        self, gradients: Sequence[Array], variables: Sequence[ModelVariable], indices: Iterable[int]
    ) -> list[Array]:
        """Picks the gradients of the variables with these indices, dense and in their nets' shapes."""
        backend = self._plan.backend
        by_index = dict(zip(map(self._get_variable_index, variables), gradients, strict=True))
        return [
            backend.xp.reshape(backend.dense(by_index[index]), self._plan.layout[index].net_shape) for index in indices
        ]

    def _add_states(self) -> None:
        plan = self._plan
        self._states = self._added("state", plan.separate_specs(plan.is_version_1))
        self._stacks = self._added("stack", plan.stacked_specs())
        # Each variable's steps so far. Version 1 has no such vector.
        self._counts = (
            [] if plan.is_version_1 else [self.add_variable([len(plan.layout)], "zeros", "int32", name="counts")]
        )
        names = ["is_given", "loss"] if plan.has_reviews else []
        self._feedback = [self.add_variable((), "zeros", "float32", name=name) for name in names]

    def _state_variables(self) -> list[keras.Variable]:
        return [*chain(*self._states, *self._stacks), *self._counts, *self._feedback]

    def _version_1_shapes(self) -> list[tuple[int, ...]]:
        others = self.variables[: -len(self._state_variables())]
        return [tuple(array.shape) for array in chain(others, *self._plan.separate_specs(is_version_1=True))]

    def _go_back_to_version_1(self) -> None:
        for variable in self._state_variables():
            self._untrack_variable(variable)
        self._plan.go_back_to_version_1()
        self._tracker.unlock()
        self._add_states()
        self._tracker.lock()

    def _weights_by_net(self, read: Callable[[keras.Variable], Array]) -> dict[str, dict[str, Array]]:
        remaining = iter(self._net_weights)
        return {
            net_id: {name: read(next(remaining)) for name in net.weights} for net_id, net in self._plan.nets.items()
        }

    def _present_nets(self) -> nets.Nets:
        """Gives the nets with their present weights, which a checkpoint may have changed."""
        weights = self._weights_by_net(lambda variable: np.array(variable.numpy()))
        return {net_id: net._replace(weights=weights[net_id]) for net_id, net in self._plan.nets.items()}

    def _added(self, name: str, specs: list[list[Spec]]) -> list[list[keras.Variable]]:
        return [
            [self.add_variable(shape, "zeros", dtype, name=f"{name}_{number}_{part}") for part, (shape, dtype) in parts]
            for number, parts in enumerate(map(enumerate, specs))
        ]

    def _undo_a_wrappers_load(self) -> None:
        """Resets the variables that a LossScaleOptimizer has assigned from a file before this optimizer was asked."""
        chosen = [weight for net in self._plan.nets.values() for weight in net.weights.values()]
        for variable, weight in zip(self._net_weights, chosen, strict=True):
            variable.assign(weight)
        for state in [self._iterations, *(self._state_variables() if self.built else [])]:
            state.assign(keras.ops.zeros(state.shape, state.dtype))


def _weight_variable(net_id: str, net: nets.LoadedNet, name: str) -> keras.Variable:
    """Makes the Keras variable for one of a net's weights. For a TensorFlow net, it wraps the net's own variable."""
    start = getattr(net.rule, "tensorflow_variables", net.weights)[name]
    keras_name = f"{net_id}_{in_a_layer(name)}".replace("/", "_")
    return keras.Variable(start, dtype=net.weights[name].dtype.name, trainable=False, name=keras_name)


def _hold(variables: Sequence[keras.Variable], arrays: Sequence[np.ndarray]) -> bool:
    return all(np.array_equal(variable.numpy(), array) for variable, array in zip(variables, arrays, strict=True))


def _warn_of_skipping(reason: str) -> None:
    warnings.warn(
        f"Skipping the file's optimizer state, which {reason}. The nets stay as they are. "
        "For a state of version 1's default optimizer, give KerasOptimizer version_1_state=True.",
        stacklevel=3,
    )
