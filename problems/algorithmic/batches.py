"""Examples as padded arrays."""

from collections.abc import Sequence

import numpy as np

from problems import checks
from problems.algorithmic.symbols import Tokens
from problems.algorithmic.tasks import Example, Seed
from problems.checks import ProblemError

BINS = range(2, 258)
"""The lengths that examples are padded to."""


def bin_for(length: int, bins: Sequence[int] = BINS) -> int:
    """Finds the index of the first bin that a length fits in.

    Args:
        length: An example's length.
        bins: Lengths, in rising order.

    Returns:
        An index into `bins`.

    Raises:
        ProblemError: If none fits.
    """
    for index, size in enumerate(bins):
        if length <= size:
            return index
    raise ProblemError(f"the length {length} is past the last bin, {max(bins, default=0)}; give larger bins")


def pad(length: int, bins: Sequence[int] = BINS) -> int:
    """Rounds a length up to the first bin that it fits in.

    Args:
        length: An example's length.
        bins: Lengths, in rising order.

    Returns:
        One of `bins`.

    Raises:
        ProblemError: If none fits.

    Examples:
        >>> pad(5, bins=[4, 8, 16])
        8
    """
    return bins[bin_for(length, bins)]


def get_batch(
    examples: Sequence[Example],
    batch_size: int,
    height: int = 4,
    *,
    offset: int | None = None,
    seed: Seed = None,
    bins: Sequence[int] = BINS,
) -> tuple[np.ndarray, np.ndarray]:
    """Pads examples into arrays, to the bin of the longest.

    Args:
        examples: As `sample` returns them.
        batch_size: How many to take.
        height: The rows of each input. Those that an example doesn't use are padding.
        offset: Takes the examples in order from here; past their end, all is padding. Without it they are drawn.
        seed: Fixes that draw.
        bins: The lengths to pad to.

    Returns:
        Inputs `[batch, height, length]` and targets `[batch, 1, length]`, as int32.

    Raises:
        ProblemError: If there are no examples, or one doesn't fit.
    """
    checks.count("batch_size", batch_size)
    if not examples:
        raise ProblemError("a batch needs at least one example")
    in_rows = [(_rows(given), target) for given, target in examples]
    checks.count("height", height, least=max(len(rows) for rows, _ in in_rows))
    length = pad(max(len(row) for rows, target in in_rows for row in [*rows, target]), bins)
    checks.tensor_size("batch_size or height", batch_size, height, length)
    if offset is None:
        chosen = [in_rows[index] for index in np.random.default_rng(seed).integers(len(in_rows), size=batch_size)]
    else:
        first = checks.count("offset", offset, least=0)
        chosen = in_rows[first : first + batch_size]

    inputs = np.zeros((batch_size, height, length), np.int32)
    targets = np.zeros((batch_size, 1, length), np.int32)
    for index, (rows, target) in enumerate(chosen):
        targets[index, 0, : len(target)] = target
        for number, row in enumerate(rows):
            inputs[index, number, : len(row)] = row
    return inputs, targets


def _rows(given: Sequence) -> Sequence[Tokens]:
    return given if np.ndim(given[0]) else [list(given)]
