"""Rules by the names that files give their nets."""

from collections.abc import Iterator
from typing import Any, TypeVar

from l2l._support.importing import path_of
from l2l.nets.built_in.averaging_lstm import AveragingLSTM
from l2l.nets.built_in.classic import Adam, Sgd
from l2l.nets.built_in.feature_mlp import FeatureMLP
from l2l.nets.built_in.horizon_mlp import HorizonMLP
from l2l.nets.built_in.lstm import CoordinateWiseDeepLSTM, KernelDeepLSTM, StandardDeepLSTM
from l2l.nets.built_in.rnnprop import RNNprop
from l2l.nets.built_in.tensor_mlp import TensorMLP
from l2l.nets.rule import Rule

Base = TypeVar("Base")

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


def subclasses(base: type[Base]) -> Iterator[type[Base]]:
    """Yields a class's subclasses at any depth."""
    for subclass in base.__subclasses__():
        yield subclass
        yield from subclasses(subclass)
