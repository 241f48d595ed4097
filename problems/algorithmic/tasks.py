"""Examples of each task."""

import hashlib
from collections.abc import Callable
from typing import Any

import numpy as np

from problems import checks
from problems.algorithmic import programs
from problems.algorithmic.symbols import ARITHMETIC, PROGRAM_TASKS, TASKS, to_id
from problems.checks import ProblemError

Tokens = list[int]
Example = tuple[Any, Tokens]


def _pairs(tokens: Tokens) -> list[tuple[int, int]]:
    return list(zip(tokens[::2], tokens[1::2], strict=False))


def _joined(pairs: list[tuple[int, int]]) -> Tokens:
    return [token for pair in pairs for token in pair]


def _incremented(tokens: Tokens, nclass: int) -> Tokens:
    place = next((place for place, token in enumerate(tokens) if token < nclass - 1), len(tokens))
    return [1] * place + [token + 1 for token in tokens[place : place + 1]] + tokens[place + 1 :]


_TARGETS: dict[str, Callable[[Tokens, int], Tokens]] = {
    "id": lambda tokens, _: list(tokens),
    "rev": lambda tokens, _: tokens[::-1],
    "sort": lambda tokens, _: sorted(tokens),
    "left": lambda tokens, _: tokens[:1],
    "right": lambda tokens, _: tokens[-1:],
    "left-shift": lambda tokens, _: tokens[1:] + tokens[:1],
    "right-shift": lambda tokens, _: tokens[-1:] + tokens[:-1],
    "incr": _incremented,
    "dup": lambda tokens, _: tokens * 2,
    "rev2": lambda tokens, _: _joined(_pairs(tokens)[::-1]),
    "kvsort": lambda tokens, _: _joined(sorted(_pairs(tokens), key=lambda pair: pair[0])),
    "search": lambda tokens, nclass: [next((value for key, value in _pairs(tokens) if key == tokens[-1]), nclass)],
}


def _calculation(task: str, digits: Tokens) -> Example:
    base, sign = ARITHMETIC[task]
    left, right = digits[: len(digits) // 2], digits[len(digits) // 2 :]
    a = b = 0
    for left_digit, right_digit in zip(left[::-1], right[::-1], strict=True):
        a, b = a * base + left_digit - 1, b * base + right_digit - 1
    rest, target = a + b if sign == "+" else a * b, []
    while rest:
        rest, digit = divmod(rest, base)
        target.append(digit + 1)
    return [*left, to_id(sign), *right], target or [1]


def shortest(task: str) -> int:
    """The least length that the task has examples of."""
    checks.one_of("task", task, TASKS)
    if task in PROGRAM_TASKS:
        return 7
    return 3 if task in (*ARITHMETIC, "search") else 2 if task in ("dup", "rev2", "kvsort") else 1


def _symbol_count(task: str, length: int) -> int:
    if task in (*ARITHMETIC, "search"):
        return (length - 1) // 2 * 2 + (task == "search")
    return {"dup": length // 2, "rev2": length // 2 * 2, "kvsort": length // 2 * 2}.get(task, length)


def _is_test(tokens: np.ndarray) -> bool:
    """Neighbouring last symbols fall in different splits, so two examples are enough for both."""
    return bool((hashlib.blake2s(tokens[:-1].astype("<i8").tobytes()).digest()[0] + int(tokens[-1])) % 2)


def sample(task: str, length: int, count: int, seed: Any, nclass: int = 33, split: str = "train") -> list[Example]:
    """`count` pairs (input, target) of at most `length` ids. No example is in both splits."""
    checks.count(f"the length for {task}", length, shortest(task))
    checks.count("count", count, 0)
    is_test = checks.one_of("split", split, ("train", "test")) == "test"
    random = np.random.default_rng(seed)
    if task in PROGRAM_TASKS:
        return [programs.example(task, length, is_test, random) for _ in range(count)]
    symbols = ARITHMETIC[task][0] if task in ARITHMETIC else checks.count("nclass", nclass, 2) - 1
    if symbols == 1:
        raise ProblemError(f"with nclass 2, {task} has one example of each length: too few for two splits")
    rows: list[Tokens] = []
    while len(rows) < count:
        drawn = random.integers(1, symbols + 1, (count, _symbol_count(task, length)))
        rows += [row.tolist() for row in drawn if _is_test(row) == is_test]
    if task in ARITHMETIC:
        return [_calculation(task, row) for row in rows[:count]]
    examples = [(row, _TARGETS[task](row, nclass)) for row in rows[:count]]
    if task == "dup":
        return [(row + [0] * (length - len(row)), target + [0] * (length % 2)) for row, target in examples]
    return examples
