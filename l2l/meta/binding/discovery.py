"""Finds a problem's variables: those that it makes, and those that it uses from outside."""

from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from l2l._support.fingerprints import fingerprint
from l2l._support.memory import check_room
from l2l._support.naming import unique_name
from l2l._support.seeds import globals_position
from l2l._tensorflow import graphs, keras_variables, randomness
from l2l._tensorflow.private import ConcreteFunction, plain_variable
from l2l.errors import UserError
from l2l.meta.binding import tracing
from l2l.meta.binding.starts import start_values
from l2l.meta.binding.tracing import Request, seed_pair
from l2l.tasks.problems import Problem, for_steps

_COPIES = 3  # of each variable, at least: itself, and the two draws that are compared
_READS = {"ReadVariableOp", "ResourceGather", "ResourceGatherNd", "VariableShape"}
_WRITE_WORDS = ("Assign", "ResourceScatter", "ResourceApply", "ResourceSparseApply", "CountUpTo", "Rng", "Stateful")


class Found(NamedTuple):
    """One of a problem's variables."""

    name: str
    variable: tf.Variable
    is_made_inside: bool
    is_written: bool  # whether the problem itself may change it
    is_trainable: bool  # A Keras layer that is frozen leaves its TensorFlow variables trainable.
    has_constraint: bool

    @property
    def is_stepped(self) -> bool:
        return self.is_trainable and self.variable.dtype.is_floating


class Discovery(NamedTuple):
    """The variables and operations that tracing a problem shows."""

    problem: Problem  # in a form that can be traced
    variables: list[Found]  # first those made inside, in the order of making
    op_types: set[str]  # at any depth, apart from the random operations that follow the seed
    training_op_types: set[str]  # without those that only validation has
    may_draw_in_python: bool  # from NumPy or `random`, which would be a constant in its graph


class _Made(NamedTuple):
    """A variable that the problem made."""

    name: str
    variable: tf.Variable
    data: np.ndarray | None  # its start, if that is a constant and it isn't trainable
    has_constraint: bool

    def is_like(self, other: "_Made") -> bool:
        """Whether two variables are the same but for their scopes, which Keras numbers anew in each call."""
        if self.name.rpartition("/")[2] != other.name.rpartition("/")[2]:
            return False
        if graphs.specs_of(self.variable) != graphs.specs_of(other.variable):
            return False
        return self.data is None or other.data is None or fingerprint(self.data) == fingerprint(other.data)


class _Trace(NamedTuple):
    function: ConcreteFunction
    made: list[_Made]
    uses_python_randomness: bool
    keras_variables: dict[int, Any]  # by the ids of TensorFlow's


def discover(problem: Problem, key: int, validates: bool) -> Discovery:
    """Traces the problem, and checks what it returns."""
    problem = getattr(problem, "python_function", problem)  # A tf.function would replay an earlier trace.
    tracing.check_signature(problem)
    problem = for_steps(problem, validates)
    randomness.stream()  # It must be made before any variable creator is in force.
    try:
        return _discover(problem, key, validates)
    except tf.errors.OperatorNotAllowedInGraphError:  # AutoGraph is slow, so only such problems pay for it.
        return _discover(tracing.with_autograph(problem), key, validates)


def _discover(problem: Problem, key: int, validates: bool) -> Discovery:
    first_graph = _build_lazy_modules(problem, key)
    traces = [_trace(problem, key)]
    if validates:
        traces.append(_trace(partial(problem, validation=True), key))
        _check_same_variables(*traces)
    op_types = [_op_types(trace.function.graph) for trace in traces]
    has_new_constants = not _constants(traces[0].function.graph) <= _constants(first_graph)  # as from `default_rng()`
    may_draw_in_python = has_new_constants or any(trace.uses_python_randomness for trace in traces)
    return Discovery(problem, _found_in(traces[0]), set.union(*op_types), op_types[0], may_draw_in_python)


def _trace(problem: Problem, key: int) -> _Trace:
    made: list[_Made] = []
    positions = []

    def provide(request: Request) -> tf.Variable:
        value = request.initial_value()
        data = None if request.trainable else tf.get_static_value(value)
        made.append(_Made(request.name, _new_variable(request, value), data, request.has_constraint))
        return made[-1].variable

    def loss(seed: tf.Tensor) -> tf.Tensor:
        positions.append(globals_position())
        result = tracing.call(problem, seed, provide)
        positions.append(globals_position())
        return _checked_loss(result)

    with keras_variables.noting_reads() as read:
        function = tracing.trace(loss, key)
    return _Trace(function, made, positions[0] != positions[-1], read)


def _constants(graph: tf.Graph) -> set[int]:
    """Hashes each of a graph's constants."""
    return {hash(op.get_attr("value").SerializeToString()) for op in graph.get_operations() if op.type == "Const"}


def _found_in(trace: _Trace) -> list[Found]:
    graph = trace.function.graph
    made = [made.variable for made in trace.made]
    outside = _outside_variables(trace.function, made)
    names = _as_when_eager([made.name for made in trace.made], made)
    names += [variable.name.removesuffix(":0") for variable in outside]
    called_types = graphs.called_op_types(graph)
    found: dict[str, Found] = {}
    for index, variable in enumerate(made + outside):
        name = unique_name(names[index], found)
        is_made_inside = index < len(made)
        described = trace.keras_variables.get(id(variable), variable)
        found[name] = Found(
            name=name,
            variable=variable,
            is_made_inside=is_made_inside,
            is_written=_is_written(variable, graph, called_types),
            is_trainable=variable.trainable and described.trainable,
            has_constraint=bool(described.constraint) or (is_made_inside and trace.made[index].has_constraint),
        )
    return list(found.values())


def _op_types(graph: tf.Graph) -> set[str]:
    top_level_types = {op.type for op in graph.get_operations() if not randomness.is_swapped_out(op)}
    return top_level_types | graphs.called_op_types(graph)


def _check_same_variables(training: _Trace, validation: _Trace) -> None:
    """Refuses a problem that makes other variables for validation, since they are handed out by their order."""
    for index, made in enumerate(validation.made):
        if index >= len(training.made) or not made.is_like(training.made[index]):
            raise UserError(
                f'the problem should make the same variables in every call, but "{made.name}" is another when '
                "validation is True. Make those for both kinds of data each time, and then choose between them"
            )


def _build_lazy_modules(problem: Problem, key: int) -> tf.Graph:
    """Traces the problem once, since a module from outside may make its variables on first use."""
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
    return function.graph


def _as_when_eager(names: list[str], variables: list[tf.Variable]) -> list[str]:
    """Names variables as eager code would.

    In a graph, `snt.BatchNorm` puts its weights in `norm_1/` and not `norm/`.
    """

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
