"""Finds a net's class by its name, and builds the net as a Sonnet module."""

import inspect
from collections.abc import Mapping
from typing import Any

from l2l._support.importing import import_object, path_of
from l2l.errors import UserError, unknown
from l2l.nets.modules.net import Net, example_step
from l2l.nets.modules.rule_net import RuleNet, module_class
from l2l.nets.registry import BUILT_IN_RULES, find_rule, subclasses
from l2l.nets.rule import Rule

NetClass = type[Net] | type[Rule]

BUILT_IN: dict[str, type[Net]] = {name: module_class(rule) for name, rule in BUILT_IN_RULES.items()}


def is_built_in(net: Net) -> bool:
    """Whether a net's class is a built-in one, and not a subclass of one."""
    return type(net) in BUILT_IN.values()


def class_name(net_class: NetClass) -> str:
    """Gives the name that a file stores for a net's class."""
    return net_class.__name__ if net_class in BUILT_IN.values() else path_of(net_class)


def find_class(written: object) -> NetClass:
    """Finds the class for what a user wrote: a built-in name, `package.module:Class` or a class."""
    found = written
    if isinstance(written, str):
        if ":" not in written and written not in BUILT_IN:
            raise unknown("net", written, BUILT_IN)
        found = BUILT_IN.get(written) or import_object(written)
    if not isinstance(found, type) or not issubclass(found, Net | Rule) or inspect.isabstract(found):
        raise UserError(
            "should be a subclass of l2l.nets.Net that defines __call__, "
            f"or of l2l.nets.Rule that defines step; got {found!r}"
        )
    return found


def find_saved_class(name: str) -> NetClass:
    """Finds the class that a file names. Only the user may cause an import, so it must be defined already."""
    defined = {class_name(net_class): net_class for net_class in subclasses(Net)}  # type: ignore[type-abstract]
    found = defined.get(name) or find_rule(name)
    if not found:
        module = name.partition(":")[0]
        raise UserError(f'it needs the net "{name}"; import {module} first (--import on the command line)')
    return found


def build(net_class: NetClass, options: Mapping[str, Any]) -> Net:
    """Builds a net from its class and options, with all of its weights made."""
    name = options.get("name")
    if name is not None and not (isinstance(name, str) and name.isidentifier()):
        raise UserError(f"should be made of letters, digits and underscores; got {name!r}", "name")
    return as_net(net_class(**options))


def as_net(made: Net | Rule) -> Net:
    """Turns a new net or rule into a Sonnet module with all of its weights made."""
    net = RuleNet(made, name=type(made).__name__.lower()) if isinstance(made, Rule) else made
    example_step(net)
    return net
