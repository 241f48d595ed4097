"""KerasOptimizer: a learned optimizer wherever Keras takes one."""

import copy
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from l2l._support.validation import NonNegative, check
from l2l._tensorflow.graphs import plain_variable
from l2l.checkpoint import pretrained as shipped
from l2l.errors import UserError, unknown
from l2l.frameworks.keras.packing import packed, unpacked
from l2l.frameworks.keras.plan import Plan
from l2l.frameworks.keras.stepper import Stepper
from l2l.meta.optimizer import MetaOptimizer
from l2l.nets.assignments import Assignments
from l2l.nets.weights import named_variables
from l2l.results.records import nets_within

FORMAT_VERSION = 1


@keras.saving.register_keras_serializable(package="l2l")
class KerasOptimizer(keras.optimizers.Optimizer):
    """variable += learning_rate · the nets' step

    `optimizer` is a MetaOptimizer, whose nets are copied, a pretrained name or a saved folder. `options` are those of
    every Keras optimizer, such as `weight_decay` and `clipnorm`.
    """

    def __init__(
        self,
        optimizer: MetaOptimizer | str | os.PathLike[str] = "general",
        net_assignments: Assignments | None = None,
        learning_rate: Any = 1.0,
        **options: Any,
    ) -> None:
        if (backend := keras.backend.backend()) != "tensorflow":
            raise UserError(f"KerasOptimizer needs Keras's tensorflow backend, not {backend}; set KERAS_BACKEND")
        rate = learning_rate if callable(learning_rate) else check(NonNegative, learning_rate, "learning_rate")
        super().__init__(learning_rate=rate, **options)
        with tf.init_scope(), _unmirrored():
            self._plan = Plan(_own_copy(optimizer), net_assignments)
        self._net_weights = [
            keras.Variable(weight, trainable=False, name=f"{net_id}_{name}".replace("/", "_"))
            for net_id, net in self._plan.optimizer.nets.items()
            for name, weight in named_variables(net).items()
        ]

    def build(self, variables: Sequence[Any]) -> None:
        if self.built:
            return
        with tf.init_scope():
            self._plan.build(variables)
            super().build(variables)
            self._states = [self._new_state(*entry) for entry in enumerate(self._plan.steppers)]

    def _new_state(self, index: int, stepper: Stepper | None) -> list[keras.Variable]:
        return [
            self.add_variable(leaf.shape, lambda *_, own=leaf, **__: own, leaf.dtype.name, name=f"state_{index}_{part}")
            for part, leaf in enumerate(tf.nest.flatten(stepper.blank_state()) if stepper else [])
        ]

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        index = self._get_variable_index(variable)
        if stepper := self._plan.steppers[index]:
            state = list(self._states[index])
            gradient = tf.reshape(tf.convert_to_tensor(gradient), variable.shape)  # dense, and of known shape
            arguments = gradient, variable, state, self.iterations, learning_rate
            value, next_state = stepper.step(*tf.nest.map_structure(tf.convert_to_tensor, arguments))
            for target, source in zip([variable, *state], [value, *next_state], strict=True):
                self.assign(target, source)

    def get_config(self) -> dict[str, Any]:
        plan = self._plan
        own = {"nets": packed(plan.optimizer), "net_assignments": list(plan.patterns.items()), "layout": plan.layout}
        return super().get_config() | {"l2l": json.loads(json.dumps({"format_version": FORMAT_VERSION, **own}))}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> "KerasOptimizer":
        config = dict(config)
        own = config.pop("l2l")
        if (version := own["format_version"]) != FORMAT_VERSION:
            raise UserError(f"the optimizer was saved in format {version}, by a newer l2l; upgrade l2l")
        with _unmirrored():
            config |= {"optimizer": unpacked(own["nets"]), "net_assignments": own["net_assignments"]}
        optimizer = super().from_config(config, custom_objects)
        optimizer._plan.layout = own["layout"]
        return optimizer


def _unmirrored() -> Any:
    """The nets' weights are only read, so one copy serves all replicas."""
    return tf.variable_creator_scope(lambda _, **given: plain_variable(**given))


def _own_copy(optimizer: Any) -> MetaOptimizer:
    if isinstance(optimizer, MetaOptimizer):
        return copy.deepcopy(optimizer)
    if not isinstance(optimizer, str | os.PathLike):
        raise UserError(
            f"the first argument is a MetaOptimizer, a pretrained name or a folder; got {optimizer!r}. "
            "Give a rate as learning_rate="
        )
    place = shipped.file_of(str(optimizer)) if optimizer in shipped.names() else shipped.resolved(Path(optimizer))
    if not place.exists():
        raise unknown("folder or pretrained optimizer", optimizer, shipped.names())
    return MetaOptimizer.load(nets_within(place))
