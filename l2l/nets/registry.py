"""Net classes by name."""

import inspect
from collections.abc import Iterator, Mapping
from typing import Any

from l2l._support.importing import import_object, path_of
from l2l.errors import UserError, unknown
from l2l.nets.base import Net, example_step
from l2l.nets.rules.classic import Adam, Sgd
from l2l.nets.rules.feature_mlp import FeatureMLP
from l2l.nets.rules.lstm import CoordinateWiseDeepLSTM, KernelDeepLSTM, StandardDeepLSTM
from l2l.nets.rules.rnnprop import RNNprop
from l2l.nets.rules.tensor_mlp import TensorMLP

BUILT_IN: dict[str, type[Net]] = {
    net.__name__: net
    for net in (CoordinateWiseDeepLSTM, KernelDeepLSTM, StandardDeepLSTM, RNNprop, FeatureMLP, TensorMLP, Sgd, Adam)
}


def is_built_in(net: Net) -> bool:
    """A subclass of a built-in net is not."""
    return type(net) in BUILT_IN.values()


def class_name(net_class: type[Net]) -> str:
    """What a file calls the class."""
    return net_class.__name__ if net_class in BUILT_IN.values() else path_of(net_class)


def find_class(written: object) -> type[Net]:
    """The class for what a user wrote: a built-in name, `package.module:Class` or a class."""
    found = written
    if isinstance(written, str):
        if ":" not in written and written not in BUILT_IN:
            raise unknown("net", written, BUILT_IN)
        found = BUILT_IN.get(written) or import_object(written)
    if not isinstance(found, type) or not issubclass(found, Net) or inspect.isabstract(found):
        raise UserError(f"should be a subclass of l2l.nets.Net that defines __call__; got {found!r}")
    return found


def find_saved_class(name: str) -> type[Net]:
    """The class that a file names. Only the user may cause an import, so it must be defined already."""
    defined = {class_name(net_class): net_class for net_class in _subclasses(Net)}
    if name not in defined:
        module = name.partition(":")[0]
        raise UserError(f'it needs the net "{name}"; import {module} first (--import on the command line)')
    return defined[name]


def build(net_class: type[Net], options: Mapping[str, Any]) -> Net:
    """A net with all of its weights made."""
    name = options.get("name")
    if name is not None and not (isinstance(name, str) and name.isidentifier()):
        raise UserError(f"should be made of letters, digits and underscores; got {name!r}", "name")
    net = net_class(**options)
    example_step(net)
    return net


def _subclasses(base: type) -> Iterator[type[Net]]:
    subclass: type[Net]
    for subclass in base.__subclasses__():
        yield subclass
        yield from _subclasses(subclass)
