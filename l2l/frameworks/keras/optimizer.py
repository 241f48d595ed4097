"""KerasOptimizer: a learned optimizer wherever Keras takes one."""

import json
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import keras
import numpy as np

from l2l._support.naming import in_a_layer
from l2l._support.readable import Json
from l2l._support.validation import NonNegative, check
from l2l.errors import UserError
from l2l.frameworks import nets
from l2l.frameworks.keras import backend as backends
from l2l.frameworks.keras.plan import ModelVariable, Plan
from l2l.frameworks.stepper import States, Totals
from l2l.nets.assignments import Assignments
from l2l.nets.rules.arrays import Array

FORMAT_VERSION = 1


class _Unpacked(NamedTuple):
    """Nets from a config."""

    nets: nets.Nets


@keras.saving.register_keras_serializable(package="l2l")
class KerasOptimizer(keras.optimizers.Optimizer):
    """A Keras optimizer that takes a net's steps, on TensorFlow, JAX or PyTorch: variable += learning_rate · step.

    Args:
        optimizer: A pretrained name, a folder of nets or of a sweep, or a MetaOptimizer, whose nets are copied.
            By default `general-2` if `steps` is given, and otherwise `general`.
        net_assignments: Which net steps which variables, by their paths or names. By default, those that the nets
            were saved or last bound with.
        learning_rate: Multiplies the step. It may be a schedule, and callbacks may set it.
        steps: How many steps the run will have. The nets are told, and it may go on past them.
        **options: Those of every Keras optimizer, such as `weight_decay`, `clipnorm` and `use_ema`.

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
        **options: Any,
    ) -> None:
        backend = backends.current()
        steps = nets.checked_steps(steps)
        optimizer = nets.chosen(optimizer, steps)
        if not callable(learning_rate):
            learning_rate = check(NonNegative, learning_rate, "learning_rate")
        super().__init__(learning_rate=learning_rate, **options)
        with backend.outside_graphs():
            loaded = optimizer.nets if isinstance(optimizer, _Unpacked) else nets.load(optimizer, backend.adapt)
            is_untrained = nets.is_net_set(optimizer) and optimizer.is_untrained()
            self._plan = Plan(backend, loaded, net_assignments, is_untrained, steps)
            self._net_weights = [
                _weight_variable(net_id, net, name) for net_id, net in loaded.items() for name in net.weights
            ]

    def build(self, variables: Sequence[ModelVariable]) -> None:
        """Makes the state for a model's trainable variables. Keras calls it before the first step."""
        if self.built:
            return
        with self._plan.backend.outside_graphs():
            blanks = self._plan.build(variables)
            super().build(variables)
            self._states = [
                [self._variable_like(leaf, f"state_{index}_{part}") for part, leaf in enumerate(leaves)]
                for index, leaves in enumerate(blanks)
            ]

    def update_step(self, gradient: Array, variable: ModelVariable, learning_rate: Array) -> None:
        """Steps one variable. Keras calls it under a distribution strategy."""
        self._step([gradient], [variable], learning_rate, self._plan.totals)

    def load_own_variables(self, store: Mapping[str, np.ndarray]) -> None:
        """Takes a weights file's state only if it is that of these nets. Keras calls it."""
        saved = [store[str(index)] for index in range(len(store.keys()))]
        if [array.shape for array in saved] != [tuple(variable.shape) for variable in self.variables]:
            _warn_of_skipping("is of another optimizer or model" if self.built else "needs `optimizer.build` first")
            return
        saved_by_id = dict(zip(map(id, self.variables), saved, strict=True))
        if _hold(self.variables, saved):
            self._undo_a_wrappers_load()
        is_same = _hold(self._net_weights, [saved_by_id[id(weight)] for weight in self._net_weights])
        if is_same or (self.built and self._plan.is_untrained):
            super().load_own_variables(store)
            self._plan.nets = self._present_nets()
            self._plan.is_untrained = self._plan.is_untrained and is_same
        else:
            _warn_of_skipping("is of other nets")

    def get_config(self) -> dict[str, Json]:
        """Keras's own settings, and the nets under the key `l2l`."""
        own = {
            "format_version": FORMAT_VERSION,
            "nets": nets.packed(self._present_nets(), advice="Use model.save_weights or tf.train.Checkpoint"),
            "net_assignments": list(self._plan.patterns.items()),
            "layout": self._plan.layout,
        }
        steps = {"steps": self._plan.steps} if self._plan.steps else {}
        return super().get_config() | steps | {"l2l": json.loads(json.dumps(own))}

    @classmethod
    def from_config(cls, config: dict[str, Json], custom_objects: dict[str, object] | None = None) -> Self:
        """An optimizer from what `get_config` returned, or from any of the constructor's arguments."""
        config = dict(config)
        own = config.pop("l2l", None)
        if own is None:
            return super().from_config(config, custom_objects)
        if own["format_version"] != FORMAT_VERSION:
            raise UserError(f"the optimizer was saved in format {own['format_version']}, by a newer l2l; upgrade l2l")
        loaded = _Unpacked(nets.unpacked(own["nets"], backends.current().adapt))
        config |= {"optimizer": loaded, "net_assignments": own["net_assignments"]}
        optimizer = super().from_config(config, custom_objects)
        optimizer._plan.set_layout(own["layout"])
        return optimizer

    def _backend_update_step(
        self, grads: Sequence[Array], variables: Sequence[ModelVariable], learning_rate: Array
    ) -> None:
        """Keras's hook for stepping all variables at once, as its own optimizers do on PyTorch."""
        has_own_step = type(self).update_step is not KerasOptimizer.update_step  # in a subclass
        if has_own_step or self._plan.backend.is_distributed():
            self._plan.note_totals(self._count(), *self._values_and_states(self._due(variables)))
            super()._backend_update_step(grads, variables, learning_rate)
        else:
            self._step(grads, variables, learning_rate, totals=None)

    def _step(
        self, gradients: Sequence[Array], variables: Sequence[ModelVariable], rate: Array, totals: Totals | None
    ) -> None:
        plan = self._plan
        due = self._due(variables)
        by_index = dict(zip(map(self._get_variable_index, variables), gradients, strict=True))
        gradients = [plan.backend.xp.reshape(plan.backend.dense(by_index[own]), plan.layout[own].shape) for own in due]
        weights = self._weights_by_net(_read)
        values, states = plan.step(
            weights, self._count(), gradients, *self._values_and_states(due), _read(rate), totals
        )
        for (index, variable), value, own_states in zip(due.items(), values, states, strict=True):
            leaves = [leaf for net_id in plan.layout[index].net_ids for leaf in own_states[net_id]]
            for target, source in zip([variable, *self._states[index]], [value, *leaves], strict=True):
                self.assign(target, source)

    def _count(self) -> Array:
        return keras.ops.cast(self.iterations, "int32")

    def _due(self, variables: Sequence[ModelVariable]) -> dict[int, ModelVariable]:
        """Those that have nets, by their places."""
        by_index = {self._get_variable_index(variable): variable for variable in variables}
        return {index: variable for index, variable in by_index.items() if self._plan.layout[index].net_ids}

    def _values_and_states(self, due: dict[int, ModelVariable]) -> tuple[list[Array], list[States]]:
        states = [self._plan.by_net(index, list(map(_read, self._states[index]))) for index in due]
        return list(map(_read, due.values())), states

    def _weights_by_net(self, read: Callable[[keras.Variable], Array]) -> dict[str, dict[str, Array]]:
        remaining = iter(self._net_weights)
        return {
            net_id: {name: read(next(remaining)) for name in net.weights} for net_id, net in self._plan.nets.items()
        }

    def _present_nets(self) -> nets.Nets:
        """A checkpoint may have brought other weights."""
        weights = self._weights_by_net(lambda variable: np.array(variable.numpy()))
        return {net_id: net._replace(weights=weights[net_id]) for net_id, net in self._plan.nets.items()}

    def _variable_like(self, array: Array, name: str) -> keras.Variable:
        dtype = keras.backend.standardize_dtype(array.dtype)
        return self.add_variable(tuple(array.shape), "zeros", dtype, name=name)

    def _undo_a_wrappers_load(self) -> None:
        """LossScaleOptimizer assigns our variables itself, before we are asked."""
        chosen = [weight for net in self._plan.nets.values() for weight in net.weights.values()]
        for variable, weight in zip(self._net_weights, chosen, strict=True):
            variable.assign(weight)
        for state in [self._iterations, *(leaf for leaves in getattr(self, "_states", []) for leaf in leaves)]:
            state.assign(keras.ops.zeros(state.shape, state.dtype))


def _weight_variable(net_id: str, net: nets.LoadedNet, name: str) -> keras.Variable:
    """A net that is written in TensorFlow has variables of its own, which these wrap."""
    start = getattr(net.rule, "tensorflow_variables", net.weights)[name]
    own_name = f"{net_id}_{in_a_layer(name)}".replace("/", "_")
    return keras.Variable(start, dtype=net.weights[name].dtype.name, trainable=False, name=own_name)


def _read(variable: ModelVariable) -> Array:
    return keras.ops.convert_to_tensor(variable.value if isinstance(variable, keras.Variable) else variable)


def _hold(variables: Sequence[keras.Variable], arrays: Sequence[np.ndarray]) -> bool:
    return all(np.array_equal(variable.numpy(), array) for variable, array in zip(variables, arrays, strict=True))


def _warn_of_skipping(reason: str) -> None:
    warnings.warn(f"Skipping the file's optimizer state, which {reason}. The nets stay as they are.", stacklevel=3)
