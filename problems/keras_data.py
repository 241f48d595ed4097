"""Examples as Keras takes them, held in memory so that a seed can choose a batch."""

import hashlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from problems.checks import ProblemError

Nest = Any  # arrays or tensors, within any lists, tuples and dicts
Data = Any  # `(inputs, targets)`, `(inputs, targets, sample_weights)`, inputs alone, or a batched Dataset of such

MAX_BYTES = 2**31
MAX_BATCHES = 100_000  # They stop a Dataset that doesn't say that it is endless.
_FEWER = "use a part of it, as with .take(n)"


class Examples(NamedTuple):
    """Tensors with a row for each example."""

    tensors: Nest  # `(inputs, targets, sample_weights)`, without the last that are missing
    batch_size: int | None  # that of the Dataset that they came from

    @property
    def size(self) -> int:
        """The number of examples."""
        return tf.nest.flatten(self.tensors)[0].shape[0]

    def rows(self, numbers: tf.Tensor) -> Nest:
        """Picks the examples with these numbers."""
        return tf.nest.map_structure(lambda tensor: tf.gather(tensor, numbers), self.tensors)

    def batch(self, size: int, seed: tf.Tensor) -> Nest:
        """Draws a random batch, or gives all examples if they fit in one."""
        if size >= self.size:
            return self.tensors
        return self.rows(tf.random.stateless_uniform([size], seed, 0, self.size, tf.int32))


def read(name: str, data: Data) -> Examples:
    """Checks the argument `name`, and goes through it once."""
    if isinstance(data, Examples):
        return data
    if isinstance(data, tf.data.Dataset):
        arrays, batch_size = _read_dataset(name, data)
    else:
        arrays, batch_size = tf.nest.map_structure(lambda leaf: _array(name, leaf), _parts(name, data)), None
        _count(name, arrays)
        _check_bytes(name, sum(map(_bytes_of, tf.nest.flatten(arrays))))
    return Examples(tf.nest.map_structure(_tensor, arrays), batch_size)


def _parts(name: str, data: Data) -> tuple[Nest, ...]:
    parts = tuple(data) if isinstance(data, list | tuple) else (data,)
    if not 1 <= len(parts) <= 3:
        raise ProblemError(
            f"{name} should be (inputs, targets) or (inputs, targets, sample_weights); got {len(parts)} parts"
        )
    while len(parts) > 1 and parts[-1] is None:
        parts = parts[:-1]
    return parts


def _array(name: str, leaf: object) -> np.ndarray:
    if not hasattr(leaf, "__array__") or isinstance(leaf, tf.RaggedTensor):
        raise ProblemError(
            f"{name} should be made of dense arrays, or be a batched tf.data.Dataset; got a {type(leaf).__name__}"
        )
    return np.asarray(leaf)


def _tensor(array: np.ndarray) -> tf.Tensor:
    is_real = array.dtype.kind == "f"
    return tf.constant(array.astype(keras.config.floatx(), copy=False) if is_real else array)


def _count(name: str, arrays: Nest) -> int:
    shapes = [array.shape for array in tf.nest.flatten(arrays)]
    if not all(shape and shape[0] == shapes[0][0] > 0 for shape in shapes):
        raise ProblemError(
            f"each array in {name} should have a row for each example, but the shapes are {list(map(list, shapes))}. "
            "A Dataset needs .batch(size)"
        )
    return shapes[0][0]


def _bytes_of(array: np.ndarray) -> int:
    texts = [item for item in array.flat if isinstance(item, str | bytes)] if array.dtype.hasobject else []
    return array.nbytes + sum(map(len, texts))


def _check_bytes(name: str, size: int) -> None:
    if size > MAX_BYTES:
        raise ProblemError(f"{name} is held in memory, and is larger than the limit of {MAX_BYTES >> 30} GiB; {_FEWER}")


def _read_dataset(name: str, dataset: tf.data.Dataset) -> tuple[Nest, int]:
    batches = list(_batches(name, dataset))
    if not batches:
        raise ProblemError(f"{name} is empty")
    batch_size = max(_count(name, batch) for batch in batches)
    arrays = tf.nest.map_structure(lambda *parts: _joined(name, parts), *batches)
    batches.clear()
    order = _fixed_order(tf.nest.flatten(arrays))
    return tf.nest.map_structure(lambda array: array[order], arrays), batch_size


def _batches(name: str, dataset: tf.data.Dataset) -> Iterator[Nest]:
    known_count = int(dataset.cardinality())
    if known_count == tf.data.INFINITE_CARDINALITY:
        raise ProblemError(f"{name} never ends, and it is held in memory; leave out .repeat(), or {_FEWER}")
    size = 0
    for count, element in enumerate(dataset, start=1):
        if max(count, known_count) > MAX_BATCHES:
            raise ProblemError(
                f"{name} is held in memory, and has more than the limit of {MAX_BATCHES:,} batches; {_FEWER}"
            )
        batch = tf.nest.map_structure(lambda leaf: _array(name, leaf), _parts(name, element))
        _count(name, batch)
        batch_bytes = sum(map(_bytes_of, tf.nest.flatten(batch)))
        size += batch_bytes
        _check_bytes(name, size + batch_bytes * max(0, known_count - count - 1))  # The last batch may be small.
        yield batch


def _joined(name: str, parts: tuple[np.ndarray, ...]) -> np.ndarray:
    shapes = sorted({part.shape[1:] for part in parts})
    if len(shapes) > 1:
        raise ProblemError(
            f"the examples in {name} differ in shape, from {list(shapes[0])} to {list(shapes[-1])}; "
            "pad them to one, as with padded_batch's padded_shapes"
        )
    return np.concatenate(parts)


def _fixed_order(arrays: list[np.ndarray]) -> np.ndarray:
    """Orders examples by their contents, so that a Dataset's shuffling changes nothing from one run to the next."""

    def digest(row: int) -> bytes:
        hasher = hashlib.blake2b(digest_size=8)
        for array in arrays:
            example = array[row : row + 1]
            hasher.update(repr(example.tolist()).encode() if array.dtype.hasobject else example.tobytes())
        return hasher.digest()

    return np.array(sorted(range(len(arrays[0])), key=digest))
