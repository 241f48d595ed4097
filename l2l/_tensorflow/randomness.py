"""Makes `tf.random` calls follow a seed.

Stateful random operations can't be rewound, and `tf.random.set_seed` throws away every compiled graph.
So while a problem is traced, each such operation is swapped for its stateless twin.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple

import tensorflow as tf

from l2l._tensorflow import private


class _Twin(NamedTuple):
    op_type: str
    inputs: tuple[str, ...]  # its names for the stateful operation's inputs, in order
    attributes: tuple[str, ...] = ()  # those that both have
    takes_whole_shape: bool = False  # where the stateful one takes the shape of the samples for each parameter


_TWINS = {
    "RandomStandardNormal": _Twin("StatelessRandomNormal", ("shape",), ("dtype",)),
    "RandomUniform": _Twin("StatelessRandomUniform", ("shape",), ("dtype",)),
    "TruncatedNormal": _Twin("StatelessTruncatedNormal", ("shape",), ("dtype",)),
    "RandomUniformInt": _Twin("StatelessRandomUniformInt", ("shape", "minval", "maxval")),
    "Multinomial": _Twin("StatelessMultinomial", ("logits", "num_samples"), ("output_dtype",)),
    "RandomGamma": _Twin("StatelessRandomGammaV2", ("shape", "alpha"), takes_whole_shape=True),
    "RandomPoissonV2": _Twin("StatelessRandomPoisson", ("shape", "lam"), ("dtype",), takes_whole_shape=True),
}
_SHUFFLE = "RandomShuffle"
_STRIDE = 2**33  # A stride this long keeps clear of seeds that a problem derives from its own.


@cache
def stream() -> tf.Variable:
    """Gives the variable that holds the next operation's seed, so that each pass of a `tf.while_loop` draws anew."""
    with tf.init_scope():
        return tf.Variable([0, 0], dtype=tf.int64, trainable=False, name="random_stream")


@contextmanager
def following(seed: tf.Tensor) -> Iterator[None]:
    """Makes the random operations that are traced within draw from `seed`."""
    stream().assign(tf.cast(seed, tf.int64))
    with private.replacing_ops(_swap):
        yield


def is_swapped_out(op: tf.Operation) -> bool:
    """Whether a random operation has been replaced by a stateless one. It stays in its graph, unused."""
    return op.type in (*_TWINS, _SHUFFLE) and not op.outputs[0].consumers()


def _next_seed() -> tf.Tensor:
    return tf.identity(stream().assign_add([0, _STRIDE]))


def _swap(
    op_type: str,
    inputs: Sequence[tf.Tensor],
    attributes: object,
    outputs: Sequence[tf.Tensor],
    op_name: str | None = None,
    graph: tf.Graph | None = None,
) -> list[tf.Tensor] | None:
    if graph is None or not graph.building_function:
        return None
    if op_type == _SHUFFLE:
        return [tf.random.experimental.stateless_shuffle(inputs[0], _next_seed())]
    if op_type not in _TWINS:
        return None
    twin = _TWINS[op_type]
    arguments = dict(zip(twin.inputs, inputs, strict=True))
    arguments |= {name: outputs[0].op.get_attr(name) for name in twin.attributes}
    if twin.takes_whole_shape:
        shape, parameters = inputs
        arguments["shape"] = tf.concat([shape, tf.shape(parameters, shape.dtype)], axis=0)
    drawn = getattr(tf.raw_ops, twin.op_type)(seed=_next_seed(), **arguments)
    drawn.set_shape(outputs[0].shape)
    return [drawn]
