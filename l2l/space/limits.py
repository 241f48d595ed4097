"""The limits on a spec's size, and on the work of its expressions."""

from collections.abc import Iterator, MappingView
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import numpy as np

from l2l.errors import UserError
from l2l.space.views import DictView, ListView

MAX_TRIALS = 100_000

# Sizes and work are counted in items: numbers, characters and containers.
MAX_ITEMS = 200_000  # in any value that an expression makes
MAX_VARIANT_WORK = 2_000_000  # by all of a variant's expressions
MAX_EXPERIMENT_WORK = 20_000_000  # by those of all its trials
MAX_INTEGER_BITS = 14_000  # Python refuses to print much longer ones.

_BITS_PER_ITEM = 64
_LARGEST_COUNT_SHOWN = 10**18
_SEQUENCES = (list, tuple, set, frozenset, MappingView, ListView)


@dataclass
class Work:
    """The work that one variant's expressions have done so far."""

    items: int = 0


_work: ContextVar[Work] = ContextVar("work")


@contextmanager
def counting_work() -> Iterator[Work]:
    """Makes the expressions that are evaluated within share one budget."""
    work = Work()
    token = _work.set(work)
    try:
        yield work
    finally:
        _work.reset(token)


def spend(items: int) -> None:
    """Counts work against the variant's budget."""
    work = _work.get()
    work.items += items
    if work.items > MAX_VARIANT_WORK:
        raise ValueError(f"the expressions would handle more items than the limit of {MAX_VARIANT_WORK:,}")


def check_items(count: float) -> None:
    """Refuses a value of `count` items, before or after it is made."""
    if count > MAX_ITEMS:
        raise ValueError(f"it would make more items than the limit of {MAX_ITEMS:,}")


def check_bits(count: float) -> None:
    """Refuses an integer of `count` bits."""
    if count > MAX_INTEGER_BITS:
        raise ValueError(f"it would make an integer longer than the limit of {MAX_INTEGER_BITS:,} bits")


def size_of(value: object) -> int:
    """Counts the items in a value, shared parts each time they occur. It stops soon after MAX_ITEMS."""
    size = 0
    pending = [value]
    while pending and size + len(pending) <= MAX_ITEMS:
        part = pending.pop()
        size += 1
        if isinstance(part, int):
            size += part.bit_length() // _BITS_PER_ITEM
        elif isinstance(part, str | bytes | range):
            size += len(part)
        elif isinstance(part, np.ndarray):
            # Rows count even when they are empty, since each becomes a list.
            elements = np.prod([max(1, length) for length in part.shape], dtype=float)
            size += int(elements) * max(1, 8 * part.itemsize // _BITS_PER_ITEM)
        elif isinstance(part, dict | DictView):
            pending += [item for key in part for item in (key, part[key])]
        elif isinstance(part, _SEQUENCES):
            pending += part  # type: ignore[arg-type]
    return size + len(pending)


def check_trial_count(count: int, how_many: str = "at least") -> None:
    """Refuses an experiment of `count` trials."""
    if count > MAX_TRIALS:
        amount = f"{count:,}" if count < _LARGEST_COUNT_SHOWN else "10¹⁸"
        raise UserError(f"there would be {how_many} {amount} trials; the limit is {MAX_TRIALS:,}")


def check_experiment_work(work: Work, trials: int) -> None:
    """Refuses an experiment in which each trial takes as much work as this one."""
    if work.items * trials > MAX_EXPERIMENT_WORK:
        raise UserError(
            f"the expressions of {trials:,} trials would handle more items than the limit of {MAX_EXPERIMENT_WORK:,}"
        )
