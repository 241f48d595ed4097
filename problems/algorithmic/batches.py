"""Examples as padded arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from problems import checks
from problems.algorithmic.tasks import Example
from problems.checks import ProblemError

BINS = range(2, 258)


def bin_for(length: int, bins: Sequence[int] = BINS) -> int:
    """The index of the first bin that fits."""
    for index, size in enumerate(bins):
        if length <= size:
            return index
    raise ProblemError(f"the length {length} is past the last bin, {max(bins, default=0)}; give larger bins")


def pad(length: int, bins: Sequence[int] = BINS) -> int:
    return bins[bin_for(length, bins)]


def get_batch(
    examples: Sequence[Example],
    batch_size: int,
    height: int = 4,
    *,
    offset: int | None = None,
    seed: Any = None,
    bins: Sequence[int] = BINS,
) -> tuple[np.ndarray, np.ndarray]:
    """Inputs `[batch, height, length]` and targets `[batch, 1, length]`, in the bin of the longest example.

    The examples are drawn at random, or taken in order from `offset`. Past their end, all is padding.
    """
    checks.count("batch_size", batch_size)
    if not examples:
        raise ProblemError("a batch needs at least one example")
    listed = [(rows if np.ndim(rows[0]) else [rows], target) for rows, target in examples]
    checks.count("height", height, max(len(rows) for rows, _ in listed))
    length = pad(max(len(row) for rows, target in listed for row in [*rows, target]), bins)
    if offset is None:
        chosen = [listed[index] for index in np.random.default_rng(seed).integers(len(listed), size=batch_size)]
    else:
        chosen = listed[checks.count("offset", offset, 0) :][:batch_size]
    inputs, targets = np.zeros((batch_size, height, length), np.int32), np.zeros((batch_size, 1, length), np.int32)
    for index, (rows, target) in enumerate(chosen):
        targets[index, 0, : len(target)] = target
        for number, row in enumerate(rows):
            inputs[index, number, : len(row)] = row
    return inputs, targets
