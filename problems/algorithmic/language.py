"""A small typed language of lists, after DeepCoder (Balog et al., 2017), and its interpreter."""

import itertools
import operator
import re
import string
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from problems.checks import ProblemError

Value = int | tuple[int, ...]
Call = tuple[str, ...]  # a function's name and then its arguments

MISSING = 100  # what a function gives for an item that isn't there
LARGEST = 2**63  # Repeated squaring would otherwise never finish.

ARGUMENTS: dict[str, dict[str, Callable[..., int]]] = {
    "unary": {
        "plus_one": lambda x: x + 1,
        "minus_one": lambda x: x - 1,
        "times_two": lambda x: x * 2,
        "times_three": lambda x: x * 3,
        "times_four": lambda x: x * 4,
        "div_two": lambda x: x // 2,
        "div_three": lambda x: x // 3,
        "div_four": lambda x: x // 4,
        "sq": lambda x: x * x,
    },
    "test": {"pos": lambda x: x > 0, "neg": lambda x: x < 0, "even": lambda x: x % 2 == 0, "odd": lambda x: x % 2 == 1},
    "binary": {"add": operator.add, "sub": operator.sub, "mul": operator.mul},
}
"""The functions that a statement can pass on, by kind and by name."""
_PASSED = {name: function for functions in ARGUMENTS.values() for name, function in functions.items()}


class Function(NamedTuple):
    """A function that a statement can call, with the kinds of its arguments and of its result."""

    takes: tuple[str, ...]
    gives: str
    apply: Callable[..., Value]


FUNCTIONS = {
    "c_head": Function(("list",), "int", lambda xs: xs[0] if xs else MISSING),
    "c_last": Function(("list",), "int", lambda xs: xs[-1] if xs else MISSING),
    "c_max": Function(("list",), "int", lambda xs: max(xs, default=MISSING)),
    "c_min": Function(("list",), "int", lambda xs: min(xs, default=MISSING)),
    "sum": Function(("list",), "int", sum),
    "c_reverse": Function(("list",), "list", lambda xs: xs[::-1]),
    "sorted": Function(("list",), "list", lambda xs: tuple(sorted(xs))),
    "c_take": Function(("int", "list"), "list", lambda n, xs: xs[:n]),
    "c_drop": Function(("int", "list"), "list", lambda n, xs: xs[n:]),
    "c_access": Function(("int", "list"), "int", lambda n, xs: xs[n] if 0 <= n < len(xs) else MISSING),
    "map": Function(("unary", "list"), "list", lambda f, xs: tuple(map(f, xs))),
    "filter": Function(("test", "list"), "list", lambda f, xs: tuple(filter(f, xs))),
    "c_count": Function(("test", "list"), "int", lambda f, xs: sum(map(f, xs))),
    "c_zipwith": Function(("binary", "list", "list"), "list", lambda f, xs, ys: tuple(map(f, xs, ys))),
    "c_scan": Function(("binary", "list"), "list", lambda f, xs: tuple(itertools.accumulate(xs, lambda y, x: f(x, y)))),
}
"""The functions that a statement can call, by name."""
VARIABLES = string.ascii_lowercase
WORDS = (*FUNCTIONS, *_PASSED, *"=(),;", *VARIABLES, "out")

_STATEMENT = re.compile(r"(?P<name>[a-z]|out)=(?P<function>\w+)\((?P<arguments>[\w,]+)\)")


def run(program: str, a: Sequence[int]) -> int | list[int]:
    """Interprets a program.

    Args:
        program: Statements that end with `;`, the last of which sets `out`.
        a: The program's input.

    Returns:
        The value of `out`.

    Raises:
        ProblemError: If a statement isn't well typed, or none sets `out`.
        OverflowError: If a number passes 2⁶³.

    Examples:
        >>> run("b = map(sq, a);out = sum(b);", [1, 2, 3])
        14
    """
    variables: dict[str, Value] = {"a": tuple(map(int, a))}
    kinds = {name: kind for kind, functions in ARGUMENTS.items() for name in functions} | {"a": "list"}
    without_spaces = "".join(program.split())
    for statement in filter(None, without_spaces.split(";")):
        name, call = _parse(statement, kinds)
        variables[name] = evaluate(call, variables)
        kinds[name] = FUNCTIONS[call[0]].gives
    if "out" not in variables:
        raise ProblemError("a program ends by setting out")
    out = variables["out"]
    return out if isinstance(out, int) else list(out)


def evaluate(call: Call, variables: Mapping[str, Value]) -> Value:
    """Computes one statement's value."""
    function, *names = call
    arguments = [_PASSED.get(name) or variables[name] for name in names]
    value = FUNCTIONS[function].apply(*arguments)
    if max(map(abs, as_list(value)), default=0) > LARGEST:
        raise OverflowError(f"{function} gave a number beyond 2⁶³")
    return value


def as_list(value: Value) -> list[int]:
    """Lists a value's numbers. A single number becomes a list of one."""
    return [value] if isinstance(value, int) else list(value)


def text_of(calls: Sequence[Call]) -> str:
    """Writes the program whose statements set `b`, `c`, … and last `out`."""
    names = [*VARIABLES[1 : len(calls)], "out"]
    statements = zip(names, calls, strict=True)
    return "".join(f"{name} = {function}({', '.join(arguments)});" for name, (function, *arguments) in statements)


def words_of(program: str) -> list[str]:
    """Splits a program into its names and punctuation."""
    return re.findall(r"\w+|\S", program)


def _parse(statement: str, kinds: Mapping[str, str]) -> tuple[str, Call]:
    match = _STATEMENT.fullmatch(statement)
    if match and match["function"] in FUNCTIONS:
        arguments = match["arguments"].split(",")
        if tuple(map(kinds.get, arguments)) == FUNCTIONS[match["function"]].takes:
            return match["name"], (match["function"], *arguments)
    raise ProblemError(f"{statement!r} is not a well-typed statement")
