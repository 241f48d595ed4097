"""`{eval: ...}`: expressions that can compute, and can do nothing else."""

import ast
import builtins
import math
import random
from collections.abc import Callable
from functools import lru_cache
from types import SimpleNamespace
from typing import Any

import numpy as np
import simpleeval

from l2l.errors import UserError
from l2l.space.views import DictView

MAX_LENGTH = 10_000  # characters
MAX_ITEMS = 100_000  # in a range or an array


def _sized(function: Callable[..., Any], size: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, refusing arguments for which `size` is past the limit."""

    def bounded(*arguments: Any, **named: Any) -> Any:
        if math.prod(abs(float(n)) for n in np.ravel(size(*arguments, **named) or 1)) > MAX_ITEMS:
            raise ValueError(f"it would make more items than the limit of {MAX_ITEMS:,}")
        return function(*arguments, **named)

    return bounded


def _argument(position: int, name: str) -> Callable[..., Any]:
    return lambda *arguments, **named: arguments[position] if position < len(arguments) else named.get(name)


def _span(start: float = 0, stop: float | None = None, step: float = 1, **others: Any) -> float:
    return start if stop is None else (stop - start) / step


def _namespace(module: Any, names: str, **more: Any) -> SimpleNamespace:
    return SimpleNamespace(**{name: getattr(module, name) for name in names.split()}, **more)


_SIZE_POSITIONS = {
    **dict.fromkeys(["random", "random_sample", "standard_normal"], 0),
    **dict.fromkeys(["choice", "exponential", "geometric", "poisson"], 1),
    **dict.fromkeys(["beta", "binomial", "gamma", "laplace", "lognormal", "normal", "randint", "uniform"], 2),
}
_NUMPY = _namespace(
    np,
    "all amax amin any argmax argmin argsort around array asarray average clip concatenate cumprod cumsum diff dot e "
    "float32 float64 inf int32 int64 isclose max mean median min nan pi prod round sort std sum unique var where",
    **{name: value for name, value in vars(np).items() if isinstance(value, np.ufunc)},
    **{name: _sized(getattr(np, name), _argument(2, "num")) for name in ("linspace", "logspace", "geomspace")},
    **{name: _sized(getattr(np, name), _argument(0, "shape")) for name in ("zeros", "ones", "full")},
    arange=_sized(np.arange, _span),
    random=SimpleNamespace(
        **{name: _sized(getattr(np.random, name), _argument(at, "size")) for name, at in _SIZE_POSITIONS.items()},
        **{name: _sized(getattr(np.random, name), lambda *shape: shape) for name in ("rand", "randn")},
        permutation=_sized(np.random.permutation, lambda x: x if isinstance(x, int) else 1),
    ),
)
_RANDOM = _namespace(
    random,
    "betavariate choice expovariate gammavariate gauss lognormvariate normalvariate randint random randrange sample "
    "triangular uniform",
    choices=_sized(random.choices, _argument(9, "k")),
)
_MATH = _namespace(math, "ceil cos e exp floor gcd inf isqrt log log10 log2 pi pow prod sin sqrt tan tanh")
_BUILTINS = (
    "abs all any bool dict divmod enumerate float int len list max min reversed round set sorted str sum tuple zip"
)
_FUNCTIONS = vars(_namespace(builtins, _BUILTINS, range=_sized(range, _span), pow=simpleeval.safe_power))

# Other attributes, such as an array's `tofile`, are out of reach.
_ATTRIBUTES = (
    "astype count endswith get index item items join keys lower max mean min round shape size split startswith strip "
    "sum tolist upper values"
)


class _Evaluator(simpleeval.EvalWithCompoundTypes):
    def _eval_attribute(self, node: ast.Attribute) -> Any:
        owner = self._eval(node.value)
        if isinstance(owner, DictView) and node.attr in owner:
            return owner[node.attr]
        if node.attr in (vars(owner) if isinstance(owner, SimpleNamespace) else _ATTRIBUTES.split()):
            return getattr(owner, node.attr)
        if isinstance(owner, DictView):
            return owner[node.attr]  # Its error lists the keys.
        raise AttributeError(f'"{node.attr}" is not available in an expression')


@lru_cache(maxsize=4096)
def compiled(text: str) -> Callable[[Any], Any]:
    if len(text) > MAX_LENGTH:
        raise UserError(f"the expression is longer than the limit of {MAX_LENGTH:,} characters")
    try:
        tree = ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise UserError(f"{text[:100]!r} is not an expression: {getattr(error, 'msg', error)}") from None
    if any(isinstance(node, ast.Attribute) and node.attr.startswith("__") for node in ast.walk(tree)):
        raise UserError(f"{text[:100]!r}: an expression can't reach __ attributes")

    def evaluate(spec: Any) -> Any:
        names = {"spec": spec, "np": _NUMPY, "random": _RANDOM, "math": _MATH}
        value = _Evaluator(names=names, functions=dict(_FUNCTIONS)).eval(text, tree)
        return value.tolist() if isinstance(value, np.ndarray) else list(value) if isinstance(value, range) else value

    return evaluate
