"""Net classes by name."""

import inspect
from collections.abc import Iterator, Mapping
from typing import Any

import tensorflow as tf

from l2l._support.importing import import_object, path_of
from l2l.errors import UserError, unknown
from l2l.nets.base import Context, Net
from l2l.nets.classic import Adam, Sgd
from l2l.nets.feature_mlp import FeatureMLP
from l2l.nets.lstm import CoordinateWiseDeepLSTM, KernelDeepLSTM, StandardDeepLSTM
from l2l.nets.rnnprop import RNNprop
from l2l.nets.tensor_mlp import TensorMLP

BUILT_IN: dict[str, type[Net]] = {
    net.__name__: net
    for net in (CoordinateWiseDeepLSTM, KernelDeepLSTM, StandardDeepLSTM, RNNprop, FeatureMLP, TensorMLP, Sgd, Adam)
}


def class_name(net: type[Net]) -> str:
    return net.__name__ if net in BUILT_IN.values() else path_of(net)


def find_class(net: Any) -> type[Net]:
    """The class for what a user wrote: a built-in name, `package.module:Class` or a class."""
    if isinstance(net, str):
        if ":" not in net and net not in BUILT_IN:
            raise unknown("net", net, BUILT_IN)
        net = BUILT_IN.get(net) or import_object(net)
    if not (isinstance(net, type) and issubclass(net, Net)) or inspect.isabstract(net):
        raise UserError(f"should be a subclass of l2l.nets.Net that defines __call__; got {net!r}")
    return net


def find_saved_class(name: str) -> type[Net]:
    """The class that a file names. Only the user may cause an import, so it must be defined already."""
    defined = {class_name(net): net for net in _subclasses(Net)}
    if name not in defined:
        module = name.partition(":")[0]
        raise UserError(f'it needs the net "{name}"; import {module} first (--import on the command line)')
    return defined[name]


def _subclasses(base: Any) -> Iterator[type[Net]]:
    for subclass in base.__subclasses__():
        yield subclass
        yield from _subclasses(subclass)


def build(net_class: type[Net], options: Mapping[str, Any]) -> Net:
    """A net with all of its weights made."""
    name = options.get("name")
    if name is not None and not (isinstance(name, str) and name.isidentifier()):
        raise UserError(f"should be made of letters, digits and underscores; got {name!r}", "name")
    net = net_class(**options)
    value = tf.ones(net.example_shape())
    net(value, net.initial_state(value), Context(value, tf.constant(0)))
    return net
