"""A small typed language of lists, after DeepCoder (Balog et al., 2017), and its interpreter."""

import itertools
import operator
import re
import string
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from problems.checks import ProblemError

MISSING = 100
LARGEST = 2**63  # Repeated squaring would otherwise never finish.

# The functions that a statement can pass on, by kind.
ARGUMENTS: dict[str, dict[str, Callable[..., Any]]] = {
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
_PASSED = {name: function for functions in ARGUMENTS.values() for name, function in functions.items()}


class Function(NamedTuple):
    takes: tuple[str, ...]
    gives: str
    apply: Callable[..., Any]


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
VARIABLES = string.ascii_lowercase
WORDS = (*FUNCTIONS, *_PASSED, *"=(),;", *VARIABLES, "out")

Value = int | tuple[int, ...]
Call = tuple[str, ...]  # a function's name and then its arguments


def evaluate(call: Call, variables: Mapping[str, Value]) -> Value:
    value = FUNCTIONS[call[0]].apply(*(_PASSED.get(name) or variables[name] for name in call[1:]))
    if max(map(abs, as_list(value)), default=0) > LARGEST:
        raise OverflowError(f"{call[0]} gave a number beyond 2⁶³")
    return value


def as_list(value: Value) -> list[int]:
    return [value] if isinstance(value, int) else list(value)


def text_of(calls: Sequence[Call]) -> str:
    names = [*VARIABLES[1 : len(calls)], "out"]
    return "".join(f"{name} = {call[0]}({', '.join(call[1:])});" for name, call in zip(names, calls, strict=True))


def words_of(program: str) -> list[str]:
    return re.findall(r"\w+|\S", program)


def run(program: str, a: Sequence[int]) -> int | list[int]:
    """What a program such as `b = map(sq, a);out = sum(b);` gives for the list `a`."""
    variables: dict[str, Value] = {"a": tuple(map(int, a))}
    kinds = {name: kind for kind, functions in ARGUMENTS.items() for name in functions} | {"a": "list"}
    for statement in filter(None, "".join(program.split()).split(";")):
        match = re.fullmatch(r"([a-z]|out)=(\w+)\(([\w,]+)\)", statement)
        function = match and FUNCTIONS.get(match[2])
        if not match or not function or tuple(map(kinds.get, match[3].split(","))) != function.takes:
            raise ProblemError(f"{statement!r} is not a well-typed statement")
        variables[match[1]], kinds[match[1]] = evaluate((match[2], *match[3].split(",")), variables), function.gives
    if "out" not in variables:
        raise ProblemError("a program ends by setting out")
    return out if isinstance(out := variables["out"], int) else list(out)
