"""Finds a net's class by the name that a user or a file gives it. It never loads TensorFlow."""

import inspect
import sys
from collections.abc import Iterator
from typing import Any, TypeVar

from l2l._support.importing import import_object, path_of
from l2l.errors import UserError, unknown
from l2l.nets.built_in.averaging_lstm import AveragingLSTM
from l2l.nets.built_in.classic import Adam, Sgd
from l2l.nets.built_in.feature_mlp import FeatureMLP
from l2l.nets.built_in.feedback_mlp import FeedbackMLP
from l2l.nets.built_in.horizon_mlp import HorizonMLP
from l2l.nets.built_in.lstm import CoordinateWiseDeepLSTM, KernelDeepLSTM, StandardDeepLSTM
from l2l.nets.built_in.rnnprop import RNNprop
from l2l.nets.built_in.tensor_mlp import TensorMLP
from l2l.nets.rule import Rule

Base = TypeVar("Base")
NetClass = type[Any]  # a subclass of `Rule` or of `Net`

BUILT_IN_RULES: dict[str, type[Rule]] = {
    rule.__name__: rule
    for rule in (
        CoordinateWiseDeepLSTM,
        AveragingLSTM,
        KernelDeepLSTM,
        StandardDeepLSTM,
        RNNprop,
        FeatureMLP,
        TensorMLP,
        HorizonMLP,
        FeedbackMLP,
        Sgd,
        Adam,
    )
}


DEFAULT_NET: dict[str, Any] = {  # the original's
    "net": "CoordinateWiseDeepLSTM",
    "net_options": {"layers": (20, 20), "preprocess_name": "LogAndSign", "preprocess_options": {"k": 5}, "scale": 0.01},
}


def find_rule(name: str) -> type[Rule] | None:
    """Finds a built-in rule, or one of the user's that is defined already."""
    defined = {path_of(rule): rule for rule in subclasses(Rule)}  # type: ignore[type-abstract]
    return BUILT_IN_RULES.get(name) or defined.get(name)


def class_name(net_class: NetClass) -> str:
    """Gives the name that a file stores for a net's class."""
    return net_class.__name__ if net_class in BUILT_IN_RULES.values() else path_of(net_class)


def find_class(written: object) -> NetClass:
    """Finds the class for what a user wrote: a built-in name, `package.module:Class` or a class."""
    found = written
    if isinstance(written, str):
        if ":" not in written and written not in BUILT_IN_RULES:
            raise unknown("net", written, BUILT_IN_RULES)
        found = BUILT_IN_RULES.get(written) or import_object(written)
    if not isinstance(found, type) or not issubclass(found, _bases()) or inspect.isabstract(found):
        raise UserError(
            "should be a subclass of l2l.nets.Net that defines __call__, "
            f"or of l2l.nets.Rule that defines step; got {found!r}"
        )
    is_a_built_in_module = found.__module__ == "l2l.nets"
    return BUILT_IN_RULES[found.__name__] if is_a_built_in_module else found


def find_saved_class(name: str) -> NetClass:
    """Finds the class that a file names. Only the user may cause an import, so it must be defined already."""
    defined = {path_of(net_class): net_class for base in _bases() for net_class in subclasses(base)}
    found = BUILT_IN_RULES.get(name) or defined.get(name)
    if not found:
        module = name.partition(":")[0]
        raise UserError(f'it needs the net "{name}"; import {module} first (--import on the command line)')
    return found


def _bases() -> tuple[NetClass, ...]:
    """Gives `Rule`, and `Net` if it has been imported. Until then it has no subclasses."""
    module = sys.modules.get("l2l.nets.modules.net")
    return (Rule, module.Net) if module else (Rule,)


def subclasses(base: type[Base]) -> Iterator[type[Base]]:
    """Yields a class's subclasses at any depth."""
    for subclass in base.__subclasses__():
        yield subclass
        yield from subclasses(subclass)
