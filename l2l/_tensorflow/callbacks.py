"""Calls from a graph into NumPy code."""

import ctypes
import threading
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import tensorflow as tf

from l2l._tensorflow.private import UncheckedCallback

ColumnFunction = Callable[[int, np.ndarray], np.ndarray]  # of a step's number and `[..., inputs, columns]`

_this_thread = threading.local()


class Callback:
    """A function that gives `rows` float32 numbers for each column. It must outlive the graphs that call it."""

    def __init__(self, function: ColumnFunction, rows: int) -> None:
        self._rows = rows
        self._callback = UncheckedCallback(partial(_call, function))

    def __call__(self, t: tf.Tensor, columns: tf.Tensor) -> tf.Tensor:
        (result,) = tf.raw_ops.PyFunc(input=[t, columns], token=self._callback.token, Tout=[tf.float32])
        result.set_shape([*columns.shape[:-2], self._rows, columns.shape[-1]])
        return result


def _call(function: ColumnFunction, arguments: Sequence[np.ndarray]) -> np.ndarray:
    if not hasattr(_this_thread, "has_python_state"):
        # A native thread would map and unmap a Python stack for every call. We hold the GIL, so this only keeps it.
        ctypes.pythonapi.PyGILState_Ensure()
        _this_thread.has_python_state = True
    t, columns = arguments
    return function(int(t), columns)
