"""Finds a Sonnet net's variables, wherever it keeps them."""

import sys
import weakref
from collections.abc import Iterator, Mapping
from types import FunctionType, ModuleType
from typing import NamedTuple

import tensorflow as tf

from l2l._support.naming import in_a_layer, unique_name
from l2l._tensorflow import graphs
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
