"""Nets: what turns a variable's gradient into a step. `Rule`, `Arrays` and `Context` need no TensorFlow."""

from importlib import import_module
from typing import TYPE_CHECKING

from l2l.nets.rules.arrays import Arrays
from l2l.nets.rules.base import Context, Rule

if TYPE_CHECKING:
    from l2l.nets.base import Net
    from l2l.nets.built_in import (
        Adam,
        AveragingLSTM,
        CoordinateWiseDeepLSTM,
        FeatureMLP,
        HorizonMLP,
        KernelDeepLSTM,
        RNNprop,
        Sgd,
        StandardDeepLSTM,
        TensorMLP,
    )

__all__ = [
    "Adam",
    "Arrays",
    "AveragingLSTM",
    "Context",
    "CoordinateWiseDeepLSTM",
    "FeatureMLP",
    "HorizonMLP",
    "KernelDeepLSTM",
    "Net",
    "RNNprop",
    "Rule",
    "Sgd",
    "StandardDeepLSTM",
    "TensorMLP",
]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'l2l.nets' has no attribute {name!r}")
    return getattr(import_module("l2l.nets.base" if name == "Net" else "l2l.nets.built_in"), name)
