"""The Optax state, and the mark by which it is known to belong to its nets.

Under `jit` only shapes can be checked, and checkpoint libraries restore leaves into the structure that `init` gives.
So the mark is a length: the state's smallest array is flattened and padded with as many zeros as a digest of the nets
says. A state of version 1 has the same structure, and no padding.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp

from l2l.nets.stepper import StackedStates

_MARKS = 1021  # Two sets of nets have the same mark once in this many times.


class LearnedState(NamedTuple):
    """The transformation's state."""

    count: jax.Array
    states: StackedStates  # XLA would compile a slice for every array of every parameter's own.


def mark_of(digest: str) -> int:
    """Derives the length of the padding, from the nets' hexadecimal digest."""
    return 1 + int(digest, 16) % _MARKS


def marked(states: StackedStates, mark: int) -> StackedStates:
    """Pads the states' smallest array with `mark` zeros."""
    leaves, structure = jax.tree.flatten(states)
    if leaves and mark:
        place = _smallest(leaves)
        leaves[place] = jnp.pad(leaves[place].ravel(), (0, mark))
    return structure.unflatten(leaves)


def unmarked(states: StackedStates, like: StackedStates) -> StackedStates:
    """Undoes `marked`, given arrays of the shapes that there were before."""
    leaves, structure = jax.tree.flatten(states)
    plain = jax.tree.leaves(like)
    if leaves:
        place = _smallest(plain)
        leaves[place] = leaves[place].ravel()[: math.prod(plain[place].shape)].reshape(plain[place].shape)
    return structure.unflatten(leaves)


def _smallest(leaves: list[jax.Array]) -> int:
    return min(range(len(leaves)), key=lambda place: math.prod(leaves[place].shape))
