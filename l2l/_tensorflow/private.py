"""Calls from a graph into the kernel."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.ops import script_ops

from l2l.kernels.threads import keep_thread_state


class Callback(script_ops.EagerFunc):
    """`tf.numpy_function` without its checks of the result, which take a quarter as long as a small step's kernel.

    TensorFlow calls this type directly. It must outlive the graphs that it is in.
    """

    def __init__(self, function: Callable[[int, np.ndarray], np.ndarray], rows: int) -> None:
        self._function, self._rows = function, rows
        self._token = script_ops._py_funcs.insert(self)

    def __call__(self, device: Any, token: str, arguments: Any) -> np.ndarray:
        keep_thread_state()
        return self._function(int(arguments[0]), arguments[1])

    def apply(self, t: tf.Tensor, columns: tf.Tensor) -> tf.Tensor:
        (result,) = tf.raw_ops.PyFunc(input=[t, columns], token=self._token, Tout=[tf.float32])
        result.set_shape([*columns.shape[:-2], self._rows, columns.shape[-1]])
        return result
