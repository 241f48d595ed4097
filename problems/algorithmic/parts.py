"""Sets a fifth of a split's examples aside for validation."""

import zlib
from typing import NamedTuple

import numpy as np

from problems.algorithmic import tasks
from problems.algorithmic.tasks import Example, Seed
from problems.checks import ProblemError
from problems.data.validation import ONE_IN

_MOST_ROUNDS = 200


class Part(NamedTuple):
    """A split's validation examples, or its others."""

    split: str
    is_validation: bool


def sample(task: str, length: int, count: int, seed: Seed, nclass: int, split: str | Part) -> list[Example]:
    """Draws examples of a task, from a whole split or from a part of one."""
    if isinstance(split, str):
        return tasks.sample(task, length, count, seed, nclass, split)
    random = np.random.default_rng(seed)
    examples: list[Example] = []
    for _ in range(_MOST_ROUNDS):
        drawn = tasks.sample(task, length, count, random, nclass, split.split)
        examples += [example for example in drawn if _is_validation(example) == split.is_validation]
        if len(examples) >= count:
            return examples[:count]
    raise ProblemError(f"{task} has too few examples of length {length} to set some aside for validation")


def _is_validation(example: Example) -> bool:
    given, _ = example
    return zlib.crc32(repr(given).encode()) % ONE_IN == 0
