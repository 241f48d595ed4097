"""Token ids and their text."""

from typing import NamedTuple

from problems import checks
from problems.algorithmic.language import WORDS
from problems.checks import ProblemError

Tokens = list[int]


class Arithmetic(NamedTuple):
    """A task on two numbers, whose digits come lowest first."""

    base: int
    sign: str


SYMBOL_TASKS = (
    *("id", "rev", "sort", "left", "right", "left-shift", "right-shift"),
    *("incr", "dup", "rev2", "kvsort", "search"),
)
ARITHMETIC = {
    "add": Arithmetic(10, "+"),
    "badd": Arithmetic(2, "+"),
    "qadd": Arithmetic(4, "+"),
    "mul": Arithmetic(10, "*"),
    "bmul": Arithmetic(2, "*"),
}
PROGRAM_TASKS = ("progeval", "progsynth")
TASKS = (*SYMBOL_TASKS, *ARITHMETIC, *PROGRAM_TASKS)
"""The names of all tasks."""

PADDING = "_"
END = "<end>"
NUMBERS = range(-220, 220)  # those that programs may take and give
_ARITHMETIC_SYMBOLS = (PADDING, *"0123456789+*")
_PROGRAM_SYMBOLS = (PADDING, END, *WORDS, *map(str, NUMBERS))
PROGRAM_IDS = {symbol: token for token, symbol in enumerate(_PROGRAM_SYMBOLS)}


def vocabulary_size(task: str, nclass: int = 33) -> int:
    """Counts the classes that a model of the task needs.

    Args:
        task: One of `TASKS`.
        nclass: The number of ids in a task on plain symbols, padding included.

    Returns:
        One more than the task's largest id.

    Raises:
        ProblemError: If the task is unknown.
    """
    symbols = _symbols(task)
    if symbols:
        return len(symbols)
    return nclass + 1 if task == "search" else nclass  # A search has an id for "not found".


def to_symbol(token: int, task: str = "add") -> str:
    """Gives an id's text.

    Args:
        token: The id.
        task: One of `TASKS`.

    Returns:
        Its symbol. Padding is `_`.

    Raises:
        ProblemError: If the task has no such id.

    Examples:
        >>> [to_symbol(token) for token in (3, 11, 0)]
        ['2', '+', '_']
    """
    symbols = _symbols(task)
    if token < 0 or (symbols and token >= len(symbols)):
        raise ProblemError(f"{task} has no token {token}")
    if symbols:
        return symbols[token]
    return str(token) if token else PADDING


def to_id(symbol: str, task: str = "add") -> int:
    """Gives a symbol's id.

    Args:
        symbol: The text.
        task: One of `TASKS`.

    Returns:
        Its id.

    Raises:
        ProblemError: If the task has no such symbol.
    """
    symbols = _symbols(task)
    if symbol == PADDING:
        return 0
    if symbol in symbols:
        return symbols.index(symbol)
    if not symbols and symbol.isdecimal() and int(symbol) > 0:
        return int(symbol)
    raise ProblemError(f"{task} has no symbol {symbol!r}")


def _symbols(task: str) -> tuple[str, ...]:
    """Lists a task's symbols by id, or none if its symbols are their ids."""
    checks.one_of("task", task, TASKS)
    if task in ARITHMETIC:
        return _ARITHMETIC_SYMBOLS
    return _PROGRAM_SYMBOLS if task in PROGRAM_TASKS else ()
