"""A baseline of the user's own: a function from a rate to a Keras optimizer or a net."""

import reprlib
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from l2l._tensorflow import graphs
from l2l._tensorflow.private import plain_variable
from l2l.errors import UserError
from l2l.experiment.evaluation.baselines.base import Tuning
from l2l.nets.base import Net, State
from l2l.nets.joint import JointNet, Named
from l2l.nets.registry import as_net
from l2l.nets.rules.base import Rule

_EXAMPLE_RATE = 0.001


class OwnBaseline:
    """Each rate gets a new optimizer, and so a new graph."""

    options = (0.0,)

    def __init__(self, make: object) -> None:
        if not callable(make) or isinstance(make, Net):
            raise UserError(
                "should be a name, or a function from a rate to an optimizer, such as "
                f"`lambda rate: keras.optimizers.Lion(rate)`; got {reprlib.repr(make)}"
            )
        self._make = make
        self.tuned(Tuning(_EXAMPLE_RATE, self.options[0]))  # for its errors, before anything has run

    def tuned(self, tuning: Tuning) -> Net:
        made = self._make(tuning.rate)
        if isinstance(made, keras.optimizers.Optimizer):
            if made.built:
                raise UserError("should return a new optimizer each time, but this one has been used")
            return _KerasNet(partial(self._make, tuning.rate))
        if not isinstance(made, Net | Rule):
            raise UserError(f"given a rate, it should return a Keras optimizer or a net; got {reprlib.repr(made)}")
        return as_net(made)

    def describe(self, tuning: Tuning) -> dict[str, float]:
        return {"learning_rate": tuning.rate}


class _Built(NamedTuple):
    """A Keras optimizer, with variables that stand in for a problem's."""

    optimizer: keras.optimizers.Optimizer
    stand_ins: list[keras.Variable]


class _KerasNet(JointNet):
    """The state is the values of the optimizer's variables, which are set before each step."""

    def __init__(self, new_optimizer: Callable[[], keras.optimizers.Optimizer]) -> None:
        super().__init__()
        self._new_optimizer = new_optimizer
        self._in_graphs: deque[_Built] = deque()  # A graph doesn't keep its variables alive. Sonnet skips a deque.

    def joint_state(self, values: Named) -> State:
        def first_state(*arrays: np.ndarray) -> list[np.ndarray]:
            """An optimizer may copy the variables when it is built, so each episode builds one."""
            optimizer, _ = self._build(dict(zip(values, arrays, strict=True)))
            return [variable.numpy() for variable in optimizer.variables]

        examples = self._build_for_graph(values).optimizer.variables
        state = tf.numpy_function(first_state, list(values.values()), [example.dtype for example in examples])
        pairs = zip(tf.nest.flatten(state), examples, strict=True)
        return [tf.ensure_shape(tensor, example.shape) for tensor, example in pairs]

    def joint_step(self, gradients: Named, state: State, values: Named, step: tf.Tensor) -> tuple[Named, State]:
        optimizer, stand_ins = self._build_for_graph(values)
        graphs.assign(_plain(stand_ins + optimizer.variables), [*values.values(), *state])
        optimizer.apply(list(gradients.values()), stand_ins)
        moved = dict(zip(values, graphs.values_of(_plain(stand_ins)), strict=True))
        return {name: moved[name] - values[name] for name in values}, graphs.values_of(_plain(optimizer.variables))

    def _build_for_graph(self, values: Named) -> _Built:
        zeros = {name: np.zeros(value.shape, value.dtype.as_numpy_dtype) for name, value in values.items()}
        with tf.init_scope(), tf.variable_creator_scope(lambda _, **options: plain_variable(**options)):
            built = self._build(zeros)
        self._in_graphs.append(built)
        return built

    def _build(self, arrays: dict[str, np.ndarray]) -> _Built:
        stand_ins = [_stand_in(name, array) for name, array in arrays.items()]
        optimizer = self._new_optimizer()
        optimizer.build(stand_ins)
        return _Built(optimizer, stand_ins)


def _stand_in(name: str, array: np.ndarray) -> keras.Variable:
    """Keras's optimizers choose by a variable's name and path which to decay, and which to hand to AdamW."""
    *scopes, own_name = name.split("/")
    with ExitStack() as stack:
        for scope in scopes:
            stack.enter_context(keras.name_scope(scope))
        return keras.Variable(array, dtype=array.dtype.name, name=own_name)


def _plain(variables: list[keras.Variable]) -> list[tf.Variable]:
    return [variable.value for variable in variables]
