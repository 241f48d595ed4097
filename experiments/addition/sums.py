"""Binary sums, random and with long carries, and a model's score on them."""

from collections.abc import Callable
from typing import cast

import numpy as np
import tensorflow as tf

from problems import algorithmic

Model = Callable[[tf.Tensor], tf.Tensor]
Example = tuple[list[int], list[int]]
Examples = list[Example]

TOKENS_PER_CALL = 2000
SHARES_OF_ONES = (0, 0.5, 0.5, 1)  # in the first number, where a carry runs


def random_sums(bits: int, count: int, split: str, seed: int | np.random.Generator = 0) -> Examples:
    return cast(Examples, algorithmic.sample("badd", 2 * bits + 1, count, seed, split=split))


def long_carries(bits: int, count: int) -> Examples:
    """A carry runs through at least half of the places. In the first sum, 1 + 11…1, it runs through all."""
    random = np.random.default_rng(0)
    longest = _example(np.eye(1, bits, dtype=int)[0], np.ones(bits, int))
    return [longest] + [long_run(bits, random, carry=1) for _ in range(count - 1)]


def long_run(bits: int, random: np.random.Generator, carry: int) -> Example:
    """At least half of the places, in a row, pass on this carry."""
    a, b = random.integers(2, size=(2, bits))
    length = random.integers((bits + 1) // 2, bits + 1)
    first = random.integers(bits - length + 1)
    a[first : first + length] = random.random(length) < random.choice(SHARES_OF_ONES)
    b[first : first + length] = 1 - a[first : first + length]
    a[first] = b[first] = carry
    return _example(a, b)


def share_right(model: Model, examples: Examples) -> float:
    """A sum counts only if every position is right, padding too."""
    return algorithmic.exact_match(*logits_and_targets(model, examples))


def logits_and_targets(model: Model, examples: Examples) -> tuple[np.ndarray, np.ndarray]:
    """For examples of one length."""
    length = len(examples[0][0])
    inputs, targets = algorithmic.get_batch(examples, len(examples), offset=0, bins=[length])
    size = max(1, TOKENS_PER_CALL // length)
    logits = [_predict(model, inputs[first : first + size]) for first in range(0, len(inputs), size)]
    return np.concatenate(logits), targets


@tf.function(autograph=False)
def _predict(model: Model, inputs: tf.Tensor) -> tf.Tensor:
    return model(inputs)


def _example(a: np.ndarray, b: np.ndarray) -> Example:
    """From bits, the lowest first."""
    left, right = ("".join(map(str, bits)) for bits in (a, b))
    total = f"{int(left[::-1], 2) + int(right[::-1], 2):b}"[::-1]
    return list(map(algorithmic.to_id, f"{left}+{right}")), list(map(algorithmic.to_id, total))
