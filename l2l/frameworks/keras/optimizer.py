"""KerasOptimizer: a learned optimizer wherever Keras takes one."""

import copy
import json
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf

from l2l._support.readable import Json
from l2l._support.validation import NonNegative, check
from l2l._tensorflow.private import plain_variable
from l2l.checkpoint import pretrained
from l2l.checkpoint.net_set import NetSet
from l2l.errors import UserError, unknown
from l2l.frameworks.keras.packing import packed, unpacked
from l2l.frameworks.keras.plan import ModelVariable, Plan
from l2l.frameworks.keras.stepper import Stepper
from l2l.nets.assignments import Assignments
from l2l.nets.weights import named_variables
from l2l.results.reading import holds_nets, nets_within

FORMAT_VERSION = 1


@keras.saving.register_keras_serializable(package="l2l")
class KerasOptimizer(keras.optimizers.Optimizer):
    """A Keras optimizer that takes a net's steps: variable += learning_rate · step.

    Args:
        optimizer: A pretrained name, a folder of nets or of a sweep, or a MetaOptimizer, whose nets are copied.
        net_assignments: Which net steps which variables, by their paths or names. By default, those that the nets
            were saved or last bound with.
        learning_rate: Multiplies the step. It may be a schedule, and callbacks may set it.
        **options: Those of every Keras optimizer, such as `weight_decay`, `clipnorm` and `use_ema`.

    Raises:
        UserError: If there are no such nets, or Keras's backend isn't TensorFlow.

    Examples:
        >>> model = keras.Sequential([keras.Input([4]), keras.layers.Dense(1)])
        >>> model.compile(optimizer=KerasOptimizer(), loss="mse")
    """

    def __init__(
        self,
        optimizer: NetSet | str | os.PathLike[str] = "general",
        net_assignments: Assignments | None = None,
        learning_rate: float | Callable[..., tf.Tensor] = 1.0,
        **options: Any,
    ) -> None:
        backend = keras.backend.backend()
        if backend != "tensorflow":
            raise UserError(f"KerasOptimizer needs Keras's tensorflow backend, not {backend}; set KERAS_BACKEND")
        if not callable(learning_rate):
            learning_rate = check(NonNegative, learning_rate, "learning_rate")
        super().__init__(learning_rate=learning_rate, **options)
        with tf.init_scope(), _unmirrored():
            self._plan = Plan(_own_nets(optimizer), net_assignments)
        self._net_weights = [
            keras.Variable(weight, trainable=False, name=f"{net_id}_{name}".replace("/", "_"))
            for net_id, net in self._plan.net_set.nets.items()
            for name, weight in named_variables(net).items()
        ]

    def build(self, variables: Sequence[ModelVariable]) -> None:
        """Makes the state for a model's trainable variables. Keras calls it before the first step."""
        if self.built:
            return
        with tf.init_scope():
            self._plan.build(variables)
            super().build(variables)
            self._states = [self._new_state(index, stepper) for index, stepper in enumerate(self._plan.steppers)]

    def update_step(self, gradient: tf.Tensor, variable: ModelVariable, learning_rate: tf.Tensor) -> None:
        """Steps one variable. Keras calls it."""
        index = self._get_variable_index(variable)
        stepper = self._plan.steppers[index]
        if stepper is None:
            return
        state = list(self._states[index])
        gradient = tf.reshape(tf.convert_to_tensor(gradient), variable.shape)  # dense, and of known shape
        arguments = (gradient, variable, state, self.iterations, learning_rate)
        value, next_state = stepper.step(*tf.nest.map_structure(tf.convert_to_tensor, arguments))
        for target, source in zip([variable, *state], [value, *next_state], strict=True):
            self.assign(target, source)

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
            self._plan.keep_weights()
        else:
            _warn_of_skipping("is of other nets")

    def get_config(self) -> dict[str, Json]:
        """Keras's own settings, and the nets under the key `l2l`."""
        own = {
            "format_version": FORMAT_VERSION,
            "nets": packed(self._plan.net_set),
            "net_assignments": list(self._plan.patterns.items()),
            "layout": self._plan.layout,
        }
        return super().get_config() | {"l2l": json.loads(json.dumps(own))}

    @classmethod
    def from_config(cls, config: dict[str, Json], custom_objects: dict[str, object] | None = None) -> Self:
        """An optimizer from what `get_config` returned, or from any of the constructor's arguments."""
        config = dict(config)
        own = config.pop("l2l", None)
        if own is None:
            return super().from_config(config, custom_objects)
        if own["format_version"] != FORMAT_VERSION:
            raise UserError(f"the optimizer was saved in format {own['format_version']}, by a newer l2l; upgrade l2l")
        with _unmirrored():
            config |= {"optimizer": unpacked(own["nets"]), "net_assignments": own["net_assignments"]}
        optimizer = super().from_config(config, custom_objects)
        optimizer._plan.set_layout(own["layout"])
        return optimizer

    def _new_state(self, index: int, stepper: Stepper | None) -> list[keras.Variable]:
        leaves = tf.nest.flatten(stepper.blank_state()) if stepper else []
        return [self._variable_like(leaf, f"state_{index}_{part}") for part, leaf in enumerate(leaves)]

    def _variable_like(self, tensor: tf.Tensor, name: str) -> keras.Variable:
        return self.add_variable(tensor.shape, lambda shape, dtype: tensor, tensor.dtype.name, name=name)

    def _undo_a_wrappers_load(self) -> None:
        """LossScaleOptimizer assigns our variables itself, before we are asked."""
        self._plan.restore_weights()
        self._iterations.assign(0)  # The next step then starts from the first state.


def _hold(variables: Sequence[keras.Variable], arrays: Sequence[np.ndarray]) -> bool:
    return all(np.array_equal(variable.numpy(), array) for variable, array in zip(variables, arrays, strict=True))


def _warn_of_skipping(reason: str) -> None:
    warnings.warn(f"Skipping the file's optimizer state, which {reason}. The nets stay as they are.", stacklevel=3)


def _unmirrored() -> AbstractContextManager[None]:
    """The nets' weights are only read, so one copy serves all replicas."""
    return tf.variable_creator_scope(lambda _, **given: plain_variable(**given))


def _own_nets(source: object) -> NetSet:
    if isinstance(source, NetSet):
        source.keep_start()
        return copy.deepcopy(source)
    if not isinstance(source, str | os.PathLike):
        raise UserError(
            f"the first argument is a MetaOptimizer, a pretrained name or a folder; got {source!r}. "
            "Give a rate as learning_rate="
        )
    if source in pretrained.names():
        if holds_nets(Path(source)):
            message = f'"{source}" means the pretrained optimizer; for the folder of that name, write "./{source}"'
            warnings.warn(message, stacklevel=3)
        return NetSet.load(pretrained.file_of(str(source)))
    place = pretrained.resolved(Path(source))
    if not place.exists():
        raise unknown("folder or pretrained optimizer", source, pretrained.names())
    return NetSet.load(nets_within(place))
