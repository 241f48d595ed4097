"""Finds a problem's variables: those that it makes, and those that it uses from outside."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import tensorflow as tf

from l2l._support.naming import unique_name
from l2l._support.seeds import seeded_globals
from l2l._support.validation import takes
from l2l._tensorflow import graphs, randomness
from l2l.errors import UserError
from l2l.meta.binding import tracing
from l2l.meta.binding.starts import seed_pair, start_values

_READS = {"ReadVariableOp", "ResourceGather", "ResourceGatherNd", "VariableShape"}


class Discovery(NamedTuple):
    problem: tracing.Problem  # in a form that can be traced
    names: list[str]
    variables: list[tf.Variable]  # first those made inside, in the order of making
    made_inside: int
    written: list[tf.Variable]  # those that the problem itself may change


def discover(problem: tracing.Problem, key: int) -> Discovery:
    problem = getattr(problem, "python_function", problem)  # A tf.function would replay an earlier trace.
    tracing.check_signature(problem)
    randomness.stream()
    try:
        return _discover(problem, key)
    except tf.errors.OperatorNotAllowedInGraphError:  # AutoGraph is slow, so only such problems pay for it.
        return _discover(tracing.with_autograph(problem), key)


def _discover(problem: tracing.Problem, key: int) -> Discovery:
    _build_lazy_modules(problem, key)
    found: list[tuple[str, tf.Variable]] = []

    def provide(request: tracing.Request) -> tf.Variable:
        found.append((request.name, _new_variable(request, request.initial_value())))
        return found[-1][1]

    function = _trace(lambda seed: _checked_loss(tracing.call(problem, seed, provide)), key)
    made = [variable for _, variable in found]
    found = [(_as_when_eager(name, found), variable) for name, variable in found]
    found += [(variable.name.removesuffix(":0"), variable) for variable in _others(function, made)]
    names: list[str] = []
    for name, _ in found:
        names.append(unique_name(name, names))
    variables = [variable for _, variable in found]
    written = [variable for variable in variables if _is_written(variable, function.graph)]
    return Discovery(problem, names, variables, len(made), written)


def _build_lazy_modules(problem: tracing.Problem, key: int) -> None:
    """Calls the problem once, since a module from outside may make its variables on first use."""
    made: list[tf.Variable] = []

    def make(index: int, request: tracing.Request, value: tf.Tensor) -> tf.Variable:
        made.append(_new_variable(request, value))
        return made[-1]

    def attempt(seed: tf.Tensor) -> None:
        with suppress(tf.errors.OperatorNotAllowedInGraphError):
            problem(**({"seed": seed} if takes(problem, "seed") else {}))

    function = _trace(lambda seed: start_values(attempt, seed, make), key)
    if made:
        others = _others(function, made)
        before = [variable.read_value() for variable in others]
        for variable, value in zip(made + others, function(seed_pair(key)) + before, strict=True):
            variable.assign(value)


def _as_when_eager(name: str, made: list[tuple[str, tf.Variable]]) -> str:
    """`snt.BatchNorm` enters its scope twice, so a graph puts its averages in `norm/` and its weights in `norm_1/`."""
    scope, found, rest = name.rpartition("_1/")
    in_first = [variable for other, variable in made if other.startswith(f"{scope}/")]
    return f"{scope}/{rest}" if found and in_first and not any(v.trainable for v in in_first) else name


def _trace(run: Callable[[tf.Tensor], Any], key: int) -> Any:
    with seeded_globals(key):
        return tf.function(run, autograph=False).get_concrete_function(tracing.SEED)


def _new_variable(request: tracing.Request, value: tf.Tensor) -> tf.Variable:
    if not value.shape.is_fully_defined():
        raise UserError(f'the variable "{request.name}" needs a fixed shape; got {value.shape}')
    with tf.init_scope(), tf.name_scope(""):
        return graphs.plain_variable(tf.zeros(value.shape, value.dtype), request.trainable, request.name)


def _others(function: Any, made: list[tf.Variable]) -> list[tf.Variable]:
    """The variables that `function` uses from outside, in the order of first use."""
    own = {id(variable) for variable in [*made, randomness.stream()]}
    used = {id(variable.handle): variable for variable in function.variables if id(variable) not in own}
    return [used[id(handle)] for handle in function.captured_inputs if id(handle) in used]


def _checked_loss(loss: Any) -> tf.Tensor:
    if not tf.is_tensor(loss):
        raise UserError(f"the problem should return its loss as a scalar tensor; got a {type(loss).__name__}")
    loss = tf.convert_to_tensor(loss)
    if loss.shape.rank or not loss.dtype.is_floating:
        raise UserError(
            f"the loss should be a floating-point scalar; got {loss.dtype.name} of shape {loss.shape}. "
            "Reduce it, as with tf.reduce_mean"
        )
    return loss


def _is_written(variable: tf.Variable, graph: Any) -> bool:
    """Errs towards yes: a loop that is handed the variable counts as writing it."""
    handles = [inner for outer, inner in graph.captures if outer is variable.handle]
    return any(op.type not in _READS for handle in handles for op in handle.consumers())
