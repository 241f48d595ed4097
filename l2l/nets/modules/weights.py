"""Any net's weights as `{layer: {field: array}}`, wherever it keeps them."""

import sys
import weakref
from collections.abc import Iterator, Mapping
from types import FunctionType, ModuleType
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from l2l._support.naming import Weights, flattened, in_a_layer, nested, unique_name
from l2l._tensorflow import graphs
from l2l.errors import UserError, listing
from l2l.nets.modules.building import is_built_in
from l2l.nets.modules.net import Net, example_step

Variables = dict[str, tf.Variable]  # by `layer/field`

_MAX_DEPTH = 8  # of the attributes that are searched


class _Weight(NamedTuple):
    name: str
    variable: tf.Variable
    is_trained: bool


_untracked_by_net: weakref.WeakKeyDictionary[Net, list[_Weight]] = weakref.WeakKeyDictionary()


def module_variables(net: Net) -> Variables:
    """Lists the variables that Sonnet tracks, by name. One that is in no layer counts as in `net`."""
    named: Variables = {}
    for variable in tf.Module.variables.fget(net):  # Sonnet's own property refuses a net without any.
        name = variable.name.removesuffix(":0").removeprefix(net.name_scope.name)
        named[unique_name(in_a_layer(name), named)] = variable
    return named


def named_variables(net: Net) -> Variables:
    """Lists all of a net's variables that its file holds, by name."""
    return module_variables(net) | {weight.name: weight.variable for weight in _untracked(net)}


def trained_variables(net: Net) -> Variables:
    """Lists a net's variables that meta-training changes, by name."""
    tracked = {name: variable for name, variable in module_variables(net).items() if variable.trainable}
    return tracked | {weight.name: weight.variable for weight in _untracked(net) if weight.is_trained}


class TrainedWeights:
    """Reads and writes the weights that meta-training changes, as lists of arrays by net id.

    Attributes:
        variables: The trained variables of each net that has any.
    """

    def __init__(self, nets: Mapping[str, Net]) -> None:
        self.variables = {net_id: found for net_id, net in nets.items() if (found := trained_variables(net))}

    def get(self) -> dict[str, list[np.ndarray]]:
        """Copies the weights."""
        return {net_id: list(map(graphs.array_of, named.values())) for net_id, named in self.variables.items()}

    def set(self, weights: Mapping[str, list[np.ndarray]]) -> None:
        """Assigns weights like those that `get` returned."""
        for net_id, named in self.variables.items():
            graphs.assign(list(named.values()), weights[net_id])


def get_weights(net: Net) -> Weights:
    """Copies all of a net's weights."""
    return nested({name: variable.numpy() for name, variable in named_variables(net).items()})


def set_weights(net: Net, weights: Weights) -> None:
    """Changes all of the net's weights, or raises a UserError and changes none."""
    variables = named_variables(net)
    arrays = flattened(weights)
    if arrays.keys() != variables.keys():
        raise UserError(f"it holds {listing(sorted(arrays))}, but the net has {listing(sorted(variables))}")
    values = [_fitted(name, arrays[name], variable) for name, variable in variables.items()]
    for variable, value in zip(variables.values(), values, strict=True):
        variable.assign(value)


def _fitted(name: str, array: np.ndarray, variable: tf.Variable) -> np.ndarray:
    if array.shape != tuple(variable.shape):
        raise UserError(f"its {name} has shape {list(array.shape)}, but the net's has {list(variable.shape)}")
    with np.errstate(over="ignore"):
        array = array.astype(variable.dtype.as_numpy_dtype)
    if not np.isfinite(array).all():
        raise UserError(f"its {name} holds values that are not finite")
    return array


def _untracked(net: Net) -> list[_Weight]:
    """Finds the weights in Keras layers and in plain objects, and then any others that a step reads."""
    if is_built_in(net):
        return []
    if net not in _untracked_by_net:
        known = module_variables(net)
        _untracked_by_net[net] = []
        for weight in [*_held_by(net, path=(), seen=set()), *_read_in_a_step(net)]:
            if not any(weight.variable is variable for variable in known.values()):
                name = unique_name(in_a_layer(weight.name), known)
                known[name] = weight.variable
                _untracked_by_net[net].append(weight._replace(name=name))
    return _untracked_by_net[net]


def _held_by(owner: object, path: tuple[str, ...], seen: set[int]) -> Iterator[_Weight]:
    """Yields an object's weights, named by their attributes. Keras's own names depend on the layers made before."""
    if id(owner) in seen or len(path) > _MAX_DEPTH:
        return
    seen.add(id(owner))
    keras = sys.modules.get("keras")
    if isinstance(owner, tf.Variable):
        if owner.trainable:
            yield _Weight("/".join(path), owner, is_trained=True)
    elif keras and isinstance(owner, keras.Variable):
        yield _Weight("/".join(path), owner.value, owner.trainable)
    elif keras and isinstance(owner, keras.Layer):
        for weight in owner.weights:
            yield _Weight("/".join([*path, weight.name]), weight.value, weight.trainable)
    else:
        for key, part in _parts_of(owner):
            yield from _held_by(part, (*path, str(key)), seen)


def _parts_of(owner: object) -> list[tuple[object, object]]:
    if isinstance(owner, Mapping):
        return list(owner.items())
    if isinstance(owner, list | tuple):
        return list(enumerate(owner))
    if isinstance(owner, type | ModuleType | FunctionType | tf.Tensor):
        return []
    attributes = getattr(owner, "__dict__", {})
    # TensorFlow keeps second references to a module's attributes under such names.
    return [(name, part) for name, part in attributes.items() if not name.startswith("_self_")]


def _read_in_a_step(net: Net) -> list[_Weight]:
    """Finds the weights in closures and globals, which have nothing but their order to be named by."""
    with tf.init_scope():
        step = graphs.compiled(lambda: example_step(net)).get_concrete_function()
    return [_Weight("outside/w", variable, True) for variable in graphs.used_variables(step) if variable.trainable]
