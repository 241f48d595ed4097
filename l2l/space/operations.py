"""The operators and functions of expressions. Each refuses, before it starts, what would take too long.

Every value is measured once it is made, so only what can far outgrow its arguments needs a check of its own.
"""

import ast
import builtins
import functools
import math
import operator
import random
import re
from collections.abc import Callable, Iterable, Sequence
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import simpleeval

from l2l.space import limits
from l2l.space.limits import check_bits, check_items, size_of

Function = Callable[..., Any]  # of whatever an expression passes
Check = Callable[..., None]  # takes a function's arguments, and raises ValueError if they ask for too much

_MOST_DIGITS = 400  # to round to; floats end before that
_COPIES_PER_ITEM = 100  # Moving a pointer costs far less than handling an item.
_PERCENT_FIELD = re.compile(r"%(?:\([^)]*\))?[-+ #0]*([\d*]*)\.?([\d*]*)")


def measured(value: Any) -> Any:
    """Returns a value that has just been made, if it is within the limits."""
    size = size_of(value)
    check_items(size)
    if isinstance(value, int):
        check_bits(value.bit_length())
    limits.spend(size)
    return value


def check_format(specification: str) -> None:
    """Refuses a format whose widths or precisions are too large."""
    check_items(sum(map(float, re.findall(r"\d+", specification))))


def check_index(container: object, index: object) -> None:
    """Refuses an array of indices whose result would be too large, since it picks a whole row for each."""
    indices = index if isinstance(index, tuple) else (index,)
    if isinstance(container, np.ndarray):
        _check_broadcast(container, *indices)


def _guarded(function: Function, *checks: Check) -> Function:
    def call(*arguments: object, **named: object) -> object:
        for check in checks:
            check(*arguments, **named)
        return measured(function(*arguments, **named))

    return call


def _argument(position: int, name: str, arguments: Sequence[object], named: dict[str, object]) -> Any:
    return arguments[position] if position < len(arguments) else named.get(name)


def _shape_at(position: int, name: str) -> Check:
    """Makes a check for a function that takes its result's shape as this argument."""

    def check(*arguments: object, **named: object) -> None:
        shape = _argument(position, name, arguments, named)
        if shape is not None:
            _check_shape(*np.ravel(shape))

    return check


def _check_shape(*lengths: float) -> None:
    check_items(math.prod(max(1.0, abs(float(length))) for length in lengths))


def _check_span(start: float = 0, stop: float | None = None, step: float = 1, *_: object, **__: object) -> None:
    check_items(abs(start if stop is None else (stop - start) / step))


def _check_spacing(*arguments: object, **named: object) -> None:
    ends = [_argument(0, "start", arguments, named), _argument(1, "stop", arguments, named)]
    count = _argument(2, "num", arguments, named) or 1
    check_items(count * max(map(np.size, ends)))


def _check_broadcast(*arguments: object, **named: object) -> None:
    """Refuses arrays of unlike shapes that could combine into too large a one."""
    operands = [*arguments, *named.values()]
    shapes = {np.shape(operand) for operand in operands if isinstance(operand, np.ndarray | list | range)}
    if any(len(shape) > 1 for shape in shapes):
        check_items(math.prod(map(math.prod, shapes)))


def _check_texts(*arguments: object, **named: object) -> None:
    """Refuses texts that would make too large an array, where each takes the room of the longest."""
    leaves = []
    pending = [*arguments, *named.values()]
    while pending:
        part = pending.pop()
        if isinstance(part, list | tuple):
            pending += part
        else:
            leaves.append(part)
    longest = max((len(leaf) for leaf in leaves if isinstance(leaf, str | bytes)), default=0)
    check_items(longest * len(leaves))


def _check_machine_numbers(*arguments: object, **_: object) -> None:
    """Refuses objects and huge integers, which NumPy would hand to Python's operators, past their checks."""
    if any(np.asarray(argument).dtype.hasobject for argument in arguments):
        raise ValueError("NumPy takes numbers within the limit of 64 bits here")


def _check_arrays(left: object, right: object) -> None:
    if isinstance(left, np.ndarray) or isinstance(right, np.ndarray):
        _check_texts(left, right)
        _check_machine_numbers(left, right)
        _check_broadcast(left, right)


def _check_product(left: object, right: object) -> None:
    for items, count in ((left, right), (right, left)):
        if isinstance(items, Sequence) and isinstance(count, int | np.integer):
            check_items((size_of(items) - 1) * int(count))


def _check_power(base: object, exponent: object) -> None:
    if isinstance(base, int) and isinstance(exponent, int):
        check_bits(max(0, abs(base).bit_length() - 1) * exponent)


def _check_shift(number: object, places: object) -> None:
    if isinstance(places, int):
        check_bits(places)


def _check_percent(template: object, values: object) -> None:
    if not isinstance(template, str | bytes):
        return
    fields = _PERCENT_FIELD.findall(str(template))
    widths = " ".join(width for field in fields for width in field)
    if "*" in widths:
        raise ValueError("a format's width must be written in it, where it can be held to the limit")
    check_format(widths)
    if isinstance(values, dict):  # Each field may name the same long value.
        check_items(len(fields) * size_of(values))


def _check_digits(*arguments: object, **named: object) -> None:
    digits = _argument(1, "ndigits" if "ndigits" in named else "decimals", arguments, named)
    if digits is not None and abs(digits) > _MOST_DIGITS:
        raise ValueError(f"it would round to more digits than the limit of {_MOST_DIGITS}")


def _check_sum(items: object, start: object = 0) -> None:
    if isinstance(start, Sequence):  # Each addition copies all that came before.
        limits.spend(operator.length_hint(items, limits.MAX_ITEMS) * size_of([items, start]) // _COPIES_PER_ITEM)


def _check_population(*arguments: object, **named: object) -> None:
    """Refuses a draw without replacement from too large a range, all of which it would shuffle."""
    population = _argument(0, "a", arguments, named)
    is_replaced = _argument(2, "replace", arguments, {"replace": True} | named)
    if not is_replaced and np.ndim(population) == 0:
        check_items(population)


def _check_permutation(x: Any) -> None:
    if np.ndim(x) == 0:
        check_items(x)


def _numpy(name: str, *checks: Check, module: ModuleType = np) -> Function:
    return _guarded(getattr(module, name), _check_texts, _check_broadcast, *checks)


def _product(factors: Iterable[object], start: object = 1) -> object:
    """Computes `math.prod`, with each multiplication checked."""
    return functools.reduce(OPERATORS[ast.Mult], factors, start)


def _plain(module: ModuleType, names: str, *checks: Check) -> dict[str, object]:
    """Constants and types as they are, so that a type can be a `dtype`, and functions with measured results."""
    values = {name: getattr(module, name) for name in names.split()}
    functions = {name: value for name, value in values.items() if callable(value) and not isinstance(value, type)}
    return values | {name: _guarded(function, *checks) for name, function in functions.items()}


def _numpy_random() -> SimpleNamespace:
    by_size_position = [
        "random random_sample standard_normal",
        "exponential geometric poisson",
        "beta binomial gamma laplace lognormal normal randint uniform",
    ]
    functions = {}
    for position, names in enumerate(by_size_position):
        for name in names.split():
            functions[name] = _numpy(name, _shape_at(position, "size"), module=np.random)
    return SimpleNamespace(
        **functions,
        choice=_guarded(np.random.choice, _check_texts, _shape_at(1, "size"), _check_population),
        permutation=_guarded(np.random.permutation, _check_texts, _check_permutation),
        rand=_guarded(np.random.rand, _check_shape),
        randn=_guarded(np.random.randn, _check_shape),
    )


def _numpy_namespace() -> SimpleNamespace:
    universal = [name for name, value in vars(np).items() if isinstance(value, np.ufunc)]
    return SimpleNamespace(
        **_plain(np, "e float32 float64 inf int32 int64 nan pi"),
        **_plain(np, "all amax amin any argmax argmin argsort array asarray concatenate", _check_texts),
        **_plain(np, "max min sort unique", _check_texts),
        **_plain(np, "cumprod cumsum mean median prod std sum var", _check_texts, _check_machine_numbers),
        **{name: _numpy(name, _check_machine_numbers) for name in universal},
        **{name: _numpy(name) for name in ("average", "clip", "dot", "isclose", "where")},
        **{name: _numpy(name, _check_digits) for name in ("around", "round")},
        **{name: _numpy(name, _check_spacing) for name in ("linspace", "logspace", "geomspace")},
        **{name: _guarded(getattr(np, name), _shape_at(0, "shape")) for name in ("zeros", "ones", "full")},
        arange=_guarded(np.arange, _check_span),
        diff=_guarded(np.diff, _shape_at(1, "n")),
        random=_numpy_random(),
    )


def _operators() -> dict[type[ast.AST], Function]:
    checked: dict[type[ast.AST], Function] = {
        ast.Add: operator.add,
        ast.Mult: _guarded(operator.mul, _check_product),
        ast.Pow: _guarded(operator.pow, _check_power),
        ast.LShift: _guarded(operator.lshift, _check_shift),
        ast.Mod: _guarded(operator.mod, _check_percent),
    }
    operators = simpleeval.DEFAULT_OPERATORS | checked
    return {
        kind: function if issubclass(kind, ast.unaryop) else _guarded(function, _check_arrays)
        for kind, function in operators.items()
    }


def method_of(owner: Any, name: str) -> object:
    """Looks up one of the ATTRIBUTES of a text, a container or an array."""
    attribute = getattr(owner, name)
    if name == "join" and isinstance(owner, str | bytes):
        return _guarded(attribute, lambda items: check_items(len(owner) * operator.length_hint(items, size_of(items))))
    if name == "astype":
        return _guarded(attribute, lambda dtype, **_: check_items(np.size(owner) * np.dtype(dtype).itemsize / 8))
    return _guarded(attribute) if callable(attribute) else attribute


OPERATORS = _operators()

FUNCTIONS = {
    **_plain(builtins, "abs all any bool dict divmod enumerate float int len list max min reversed set sorted"),
    **_plain(builtins, "str tuple zip"),
    "pow": OPERATORS[ast.Pow],
    "range": _guarded(range, _check_span),
    "round": _guarded(round, _check_digits),
    "sum": _guarded(sum, _check_sum),
}

MODULES = {
    "np": _numpy_namespace(),
    "math": SimpleNamespace(
        **_plain(math, "ceil cos e exp floor gcd inf isqrt log log10 log2 pi pow sin sqrt tan tanh"), prod=_product
    ),
    "random": SimpleNamespace(
        **_plain(random, "betavariate choice expovariate gammavariate gauss lognormvariate normalvariate"),
        **_plain(random, "randint random randrange triangular uniform"),
        choices=_guarded(random.choices, lambda *_, k=1, **__: check_items(k)),
        sample=_guarded(random.sample, _shape_at(1, "k")),
    ),
}

# Other attributes, such as an array's `tofile`, are out of reach.
ATTRIBUTES = {
    *("count", "endswith", "get", "index", "items", "join", "keys", "lower", "split", "startswith", "strip"),
    *("upper", "values", "astype", "item", "max", "mean", "min", "round", "shape", "size", "sum", "tolist"),
}
