"""Makes the `tf.random` calls in a problem follow a seed.

Stateful random ops can't be rewound, and `tf.random.set_seed` throws away every compiled graph.
So while a problem is traced, each such op is swapped for its stateless twin.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import tensorflow as tf
from tensorflow.python.framework import op_callbacks  # the hook behind tf.debugging.enable_check_numerics

# Each op's twin, its inputs in order, and the attributes that they share.
_TWINS = {
    "RandomStandardNormal": ("StatelessRandomNormal", ["shape"], ["dtype"]),
    "RandomUniform": ("StatelessRandomUniform", ["shape"], ["dtype"]),
    "TruncatedNormal": ("StatelessTruncatedNormal", ["shape"], ["dtype"]),
    "RandomUniformInt": ("StatelessRandomUniformInt", ["shape", "minval", "maxval"], []),
    "Multinomial": ("StatelessMultinomial", ["logits", "num_samples"], ["output_dtype"]),
    "RandomGamma": ("StatelessRandomGammaV2", ["shape", "alpha"], []),
    "RandomPoissonV2": ("StatelessRandomPoisson", ["shape", "lam"], ["dtype"]),
}


@cache
def stream() -> tf.Variable:
    """The next op's seed. It is a variable so that each pass of a `tf.while_loop` draws anew."""
    with tf.init_scope():
        return tf.Variable([0, 0], dtype=tf.int64, trainable=False, name="random_stream")


@contextmanager
def following(seed: tf.Tensor) -> Iterator[None]:
    stream().assign(tf.cast(seed, tf.int64))
    op_callbacks.add_op_callback(_swap)
    try:
        yield
    finally:
        op_callbacks.remove_op_callback(_swap)


def is_swapped_out(op: tf.Operation) -> bool:
    """Such an op stays in its graph, unused."""
    return op.type in (*_TWINS, "RandomShuffle") and not op.outputs[0].consumers()


def _next_seed() -> tf.Tensor:
    # A stride this long keeps clear of seeds that a problem derives from its own.
    return tf.identity(stream().assign_add([0, 2**33]))


def _swap(
    op_type: str, inputs: Sequence[Any], attrs: Any, outputs: Sequence[Any], op_name: Any = None, graph: Any = None
) -> list[tf.Tensor] | None:
    if graph is None or not graph.building_function:
        return None
    if op_type == "RandomShuffle":
        return [tf.random.experimental.stateless_shuffle(inputs[0], _next_seed())]
    if op_type not in _TWINS:
        return None
    twin, input_names, attribute_names = _TWINS[op_type]
    arguments = dict(zip(input_names, inputs, strict=True))
    arguments |= {name: outputs[0].op.get_attr(name) for name in attribute_names}
    if op_type in ("RandomGamma", "RandomPoissonV2"):  # These twins take the whole shape, not the samples'.
        arguments["shape"] = tf.concat([inputs[0], tf.shape(inputs[1], inputs[0].dtype)], axis=0)
    drawn = getattr(tf.raw_ops, twin)(seed=_next_seed(), **arguments)
    drawn.set_shape(outputs[0].shape)
    return [drawn]
