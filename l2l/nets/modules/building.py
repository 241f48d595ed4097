"""Builds a net as a Sonnet module."""

from collections.abc import Mapping
from typing import Any

from l2l.nets.modules.net import Net, example_step
from l2l.nets.modules.rule_net import RuleNet, module_class
from l2l.nets.registry import BUILT_IN_RULES, NetClass
from l2l.nets.rule import Rule

BUILT_IN: dict[str, type[Net]] = {name: module_class(rule) for name, rule in BUILT_IN_RULES.items()}


def is_built_in(net: Net) -> bool:
    """Whether a net's class is a built-in one, and not a subclass of one."""
    return type(net) in BUILT_IN.values()


def build(net_class: NetClass, options: Mapping[str, Any]) -> Net:
    """Builds a net from its class and options, with all of its weights made."""
    is_a_built_in_rule = net_class in BUILT_IN_RULES.values()
    return as_net((BUILT_IN[net_class.__name__] if is_a_built_in_rule else net_class)(**options))


def as_net(made: Net | Rule) -> Net:
    """Turns a new net or rule into a Sonnet module with all of its weights made."""
    net = RuleNet(made, name=type(made).__name__.lower()) if isinstance(made, Rule) else made
    example_step(net)
    return net
