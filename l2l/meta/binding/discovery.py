"""Finds a problem's variables: those that it makes, and those that it uses from outside."""

from contextlib import suppress
from typing import NamedTuple

import tensorflow as tf

from l2l._support.memory import check_room
from l2l._support.naming import unique_name
from l2l._support.seeds import globals_position
from l2l._tensorflow import graphs, randomness
from l2l._tensorflow.private import ConcreteFunction, plain_variable
from l2l.errors import UserError
from l2l.meta.binding import tracing
from l2l.meta.binding.starts import start_values
from l2l.meta.binding.tracing import Problem, Request, seed_pair

_COPIES = 3  # of each variable, at least: itself, and the two draws that are compared
_READS = {"ReadVariableOp", "ResourceGather", "ResourceGatherNd", "VariableShape"}
_WRITE_WORDS = ("Assign", "ResourceScatter", "ResourceApply", "ResourceSparseApply", "CountUpTo", "Rng", "Stateful")


class Found(NamedTuple):
    """One of a problem's variables."""

    name: str
    variable: tf.Variable
    is_made_inside: bool
    is_written: bool  # whether the problem itself may change it

    @property
    def is_stepped(self) -> bool:
        return self.variable.trainable and self.variable.dtype.is_floating


class Discovery(NamedTuple):
    """What one trace of a problem shows."""

    problem: Problem  # in a form that can be traced
    variables: list[Found]  # first those made inside, in the order of making
    op_types: set[str]  # at any depth, apart from the random operations that follow the seed
    uses_python_randomness: bool


def discover(problem: Problem, key: int) -> Discovery:
    """Traces the problem, and checks what it returns."""
    problem = getattr(problem, "python_function", problem)  # A tf.function would replay an earlier trace.
    tracing.check_signature(problem)
    randomness.stream()  # It must be made before any variable creator is in force.
    try:
        return _discover(problem, key)
    except tf.errors.OperatorNotAllowedInGraphError:  # AutoGraph is slow, so only such problems pay for it.
        return _discover(tracing.with_autograph(problem), key)


def _discover(problem: Problem, key: int) -> Discovery:
    _build_lazy_modules(problem, key)
    made: list[tf.Variable] = []
    requested_names: list[str] = []
    positions = []

    def provide(request: Request) -> tf.Variable:
        made.append(_new_variable(request, request.initial_value()))
        requested_names.append(request.name)
        return made[-1]

    def loss(seed: tf.Tensor) -> tf.Tensor:
        positions.append(globals_position())
        result = tracing.call(problem, seed, provide)
        positions.append(globals_position())
        return _checked_loss(result)

    function = tracing.trace(loss, key)
    outside = _outside_variables(function, made)
    names = _as_when_eager(requested_names, made) + [variable.name.removesuffix(":0") for variable in outside]
    called_types = graphs.called_op_types(function.graph)
    found: dict[str, Found] = {}
    for index, variable in enumerate(made + outside):
        name = unique_name(names[index], found)
        found[name] = Found(name, variable, index < len(made), _is_written(variable, function.graph, called_types))
    own_types = {op.type for op in function.graph.get_operations() if not randomness.is_swapped_out(op)}
    return Discovery(problem, list(found.values()), own_types | called_types, positions[0] != positions[-1])


def _build_lazy_modules(problem: Problem, key: int) -> None:
    """Calls the problem once, since a module from outside may make its variables on first use."""
    made: list[tf.Variable] = []

    def make(index: int, request: Request, value: tf.Tensor) -> tf.Variable:
        made.append(_new_variable(request, value))
        return made[-1]

    def attempt(seed: tf.Tensor) -> None:
        with suppress(tf.errors.OperatorNotAllowedInGraphError):
            problem(**tracing.seed_argument(problem, seed))

    function = tracing.trace(lambda seed: start_values(attempt, seed, make), key)
    if made:
        with graphs.restoring(_outside_variables(function, made)):
            graphs.assign(made, function(seed_pair(key)))


def _as_when_eager(names: list[str], variables: list[tf.Variable]) -> list[str]:
    """`snt.BatchNorm` enters its scope twice, so a graph puts its averages in `norm/` and its weights in `norm_1/`."""

    def holds_only_averages(scope: str) -> bool:
        within = [variable for name, variable in zip(names, variables, strict=True) if name.startswith(f"{scope}/")]
        return bool(within) and not any(variable.trainable for variable in within)

    def renamed(name: str) -> str:
        scope, is_second, rest = name.rpartition("_1/")
        return f"{scope}/{rest}" if is_second and holds_only_averages(scope) else name

    return list(map(renamed, names))


def _new_variable(request: Request, value: tf.Tensor) -> tf.Variable:
    if not value.shape.is_fully_defined():
        raise UserError(f'the variable "{request.name}" needs a fixed shape; got {value.shape}')
    check_room(_COPIES * graphs.bytes_of(value), f'the variable "{request.name}"')
    with tf.init_scope(), tf.name_scope(""):
        return plain_variable(tf.zeros(value.shape, value.dtype), request.trainable, request.name)


def _outside_variables(function: ConcreteFunction, made: list[tf.Variable]) -> list[tf.Variable]:
    ours = {id(variable) for variable in [*made, randomness.stream()]}
    return [variable for variable in graphs.used_variables(function) if id(variable) not in ours]


def _checked_loss(loss: object) -> tf.Tensor:
    if not tf.is_tensor(loss):
        raise UserError(f"the problem should return its loss as a scalar tensor; got a {type(loss).__name__}")
    tensor = tf.convert_to_tensor(loss)
    if tensor.shape.rank or not tensor.dtype.is_floating:
        raise UserError(
            f"the loss should be a floating-point scalar; got {tensor.dtype.name} of shape {tensor.shape}. "
            "Reduce it, as with tf.reduce_mean"
        )
    return tensor


def _is_written(variable: tf.Variable, graph: tf.Graph, called_types: set[str]) -> bool:
    """Errs towards yes: a loop that is handed the variable counts as writing it, if any loop writes anything."""
    calls_write = any(
        word in op_type for op_type in called_types - {"StatefulPartitionedCall"} for word in _WRITE_WORDS
    )
    handles = [inner for outer, inner in graph.captures if outer is variable.handle]
    users = [op for handle in handles for op in handle.consumers()]
    return any(calls_write if graphs.is_call(op) else op.type not in _READS for op in users)
