"""Token ids and their text."""

from problems import checks
from problems.algorithmic.language import WORDS
from problems.checks import ProblemError

SYMBOL_TASKS = (
    "id",
    "rev",
    "sort",
    "left",
    "right",
    "left-shift",
    "right-shift",
    "incr",
    "dup",
    "rev2",
    "kvsort",
    "search",
)
ARITHMETIC = {"add": (10, "+"), "badd": (2, "+"), "qadd": (4, "+"), "mul": (10, "*"), "bmul": (2, "*")}
PROGRAM_TASKS = ("progeval", "progsynth")
TASKS = (*SYMBOL_TASKS, *ARITHMETIC, *PROGRAM_TASKS)

PADDING, END = "_", "<end>"
NUMBERS = range(-220, 220)
_DIGITS = (PADDING, *"0123456789+*")
_PROGRAM = (PADDING, END, *WORDS, *map(str, NUMBERS))
PROGRAM_IDS = {symbol: token for token, symbol in enumerate(_PROGRAM)}


def _vocabulary(task: str) -> tuple[str, ...] | None:
    checks.one_of("task", task, TASKS)
    return _DIGITS if task in ARITHMETIC else _PROGRAM if task in PROGRAM_TASKS else None


def vocabulary_size(task: str, nclass: int = 33) -> int:
    """One more than the task's largest id."""
    return len(_vocabulary(task) or range(nclass + (task == "search")))


def to_symbol(token: int, task: str = "add") -> str:
    vocabulary = _vocabulary(task)
    if token < 0 or (vocabulary and token >= len(vocabulary)):
        raise ProblemError(f"{task} has no token {token}")
    return vocabulary[token] if vocabulary else str(token or PADDING)


def to_id(symbol: str, task: str = "add") -> int:
    vocabulary = _vocabulary(task)
    if symbol in (vocabulary or (PADDING,)):
        return (vocabulary or (PADDING,)).index(symbol)
    if vocabulary or not symbol.isdecimal() or not int(symbol):
        raise ProblemError(f"{task} has no symbol {symbol!r}")
    return int(symbol)
