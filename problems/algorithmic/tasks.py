"""Examples of each task."""

import hashlib
from collections.abc import Callable, Sequence

import numpy as np

from problems import checks
from problems.algorithmic import programs
from problems.algorithmic.symbols import ARITHMETIC, PROGRAM_TASKS, TASKS, Tokens, to_id
from problems.checks import ProblemError

Example = tuple[Tokens | list[Tokens], Tokens]  # an input, of one row or several, and its target
Seed = int | Sequence[int] | np.ndarray | np.random.Generator | None

_SHORTEST_PROGRAM = 7
_ON_PAIRS = ("rev2", "kvsort")


def sample(task: str, length: int, count: int, seed: Seed, nclass: int = 33, split: str = "train") -> list[Example]:
    """Draws random examples of a task. No example is in both splits.

    Args:
        task: One of `TASKS`.
        length: The most ids in an input or a target.
        count: How many examples.
        seed: Anything that `np.random.default_rng` takes.
        nclass: The number of ids in a task on plain symbols, padding included.
        split: `train` or `test`.

    Returns:
        Pairs `(input, target)` of lists of ids. A program task's input is a list of rows.

    Raises:
        ProblemError: If the task is unknown, or has no example of that length.

    Examples:
        >>> [(given, target)] = sample("rev", length=4, count=1, seed=0)
        >>> target == given[::-1]
        True
    """
    checks.count(f"the length for {task}", length, least=shortest(task))
    checks.count("count", count, least=0)
    checks.tensor_size("length or count", length, count)
    is_test = checks.one_of("split", split, ("train", "test")) == "test"
    random = np.random.default_rng(seed)
    if task in PROGRAM_TASKS:
        return [programs.example(task, length, is_test, random) for _ in range(count)]

    symbols = ARITHMETIC[task].base if task in ARITHMETIC else checks.count("nclass", nclass, least=2) - 1
    if symbols == 1:
        raise ProblemError(f"with nclass 2, {task} has one example of each length: too few for two splits")
    rows: list[Tokens] = []
    while len(rows) < count:
        drawn = random.integers(1, symbols + 1, (count, _symbol_count(task, length)))
        rows += [row.tolist() for row in drawn if _is_test(row) == is_test]
    return [_example(task, row, length, nclass) for row in rows[:count]]


def shortest(task: str) -> int:
    """Gives the least length that the task has examples of."""
    checks.one_of("task", task, TASKS)
    if task in PROGRAM_TASKS:
        return _SHORTEST_PROGRAM
    if task in (*ARITHMETIC, "search"):
        return 3
    return 2 if task in (*_ON_PAIRS, "dup") else 1


def _symbol_count(task: str, length: int) -> int:
    """Counts the symbols that are drawn for an example."""
    if task in ARITHMETIC:  # two numbers, and a sign between them
        return _even_below(length - 1)
    if task == "search":  # pairs, and a key
        return _even_below(length - 1) + 1
    if task in _ON_PAIRS:
        return _even_below(length)
    return length // 2 if task == "dup" else length


def _even_below(number: int) -> int:
    return number - number % 2


def _is_test(tokens: np.ndarray) -> bool:
    """Whether an example is in the test split. Neighbouring last symbols fall in different splits."""
    digest = hashlib.blake2s(tokens[:-1].astype("<i8").tobytes()).digest()
    return (digest[0] + int(tokens[-1])) % 2 == 1


def _example(task: str, tokens: Tokens, length: int, nclass: int) -> Example:
    if task in ARITHMETIC:
        return _calculation(task, tokens)
    target = _TARGETS[task](tokens, nclass)
    if task == "dup":
        return _padded(tokens, length), _padded(target, length)
    return tokens, target


def _padded(tokens: Tokens, length: int) -> Tokens:
    return tokens + [0] * (length - len(tokens))


def _calculation(task: str, digits: Tokens) -> Example:
    base, sign = ARITHMETIC[task]
    left = digits[: len(digits) // 2]
    right = digits[len(digits) // 2 :]
    a = _number(left, base)
    b = _number(right, base)
    return [*left, to_id(sign), *right], _digits(a + b if sign == "+" else a * b, base)


def _number(digits: Tokens, base: int) -> int:
    """Reads a number from its digits' ids, each of which is one more than the digit."""
    number = 0
    for token in reversed(digits):
        number = number * base + token - 1
    return number


def _digits(number: int, base: int) -> Tokens:
    tokens = []
    while number:
        number, digit = divmod(number, base)
        tokens.append(digit + 1)
    return tokens or [1]


def _pairs(tokens: Tokens) -> list[tuple[int, int]]:
    return list(zip(tokens[::2], tokens[1::2], strict=False))


def _joined(pairs: list[tuple[int, int]]) -> Tokens:
    return [token for pair in pairs for token in pair]


def _incremented(tokens: Tokens, nclass: int) -> Tokens:
    """Adds one to a number whose lowest digit comes first. A carry out of the last is lost."""
    for place, token in enumerate(tokens):
        if token < nclass - 1:
            return [1] * place + [token + 1] + tokens[place + 1 :]
    return [1] * len(tokens)


def _looked_up(tokens: Tokens, nclass: int) -> Tokens:
    values = [value for key, value in _pairs(tokens) if key == tokens[-1]]
    return values[:1] or [nclass]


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
    "search": _looked_up,
}
