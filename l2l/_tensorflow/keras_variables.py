"""Finds the Keras variables behind TensorFlow's. Only they know whether their layer is frozen."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import tensorflow as tf


@contextmanager
def noting_reads() -> Iterator[dict[int, Any]]:
    """Yields the Keras variables that are read within, by the ids of their TensorFlow variables.

    Keras has no hook for a read, so the property `value` is wrapped meanwhile.
    """
    read: dict[int, Any] = {}
    keras = sys.modules.get("keras")
    if keras is None or keras.backend.backend() != "tensorflow":
        yield read
        return
    owner = next(base for base in keras.Variable.__mro__ if "value" in vars(base))
    usual = vars(owner)["value"]

    def value(variable: Any) -> tf.Tensor:
        read[id(variable._value)] = variable
        return usual.fget(variable)

    owner.value = property(value)
    try:
        yield read
    finally:
        owner.value = usual
