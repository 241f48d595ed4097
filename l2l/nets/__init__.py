"""Nets turn a variable's gradient into a step.

`Rule`, `Arrays` and `Context` need no TensorFlow. Each built-in net is written once, as a `Rule` in `built_in`, and is
exported here as a Sonnet module that holds the rule's weights.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from l2l.nets.arrays import Arrays
from l2l.nets.rule import Context, Rule, Validation

if TYPE_CHECKING:
    from l2l.nets.built_in.averaging_lstm import AveragingLSTM
    from l2l.nets.built_in.classic import Adam, Sgd
    from l2l.nets.built_in.feature_mlp import FeatureMLP
    from l2l.nets.built_in.feedback_mlp import FeedbackMLP
    from l2l.nets.built_in.horizon_mlp import HorizonMLP
    from l2l.nets.built_in.lstm import CoordinateWiseDeepLSTM, KernelDeepLSTM, StandardDeepLSTM
    from l2l.nets.built_in.rnnprop import RNNprop
    from l2l.nets.built_in.tensor_mlp import TensorMLP
    from l2l.nets.modules.net import Net

__all__ = [
    "Adam",
    "Arrays",
    "AveragingLSTM",
    "Context",
    "CoordinateWiseDeepLSTM",
    "FeatureMLP",
    "FeedbackMLP",
    "HorizonMLP",
    "KernelDeepLSTM",
    "Net",
    "RNNprop",
    "Rule",
    "Sgd",
    "StandardDeepLSTM",
    "TensorMLP",
    "Validation",
]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'l2l.nets' has no attribute {name!r}")
    building = import_module("l2l.nets.modules.building")
    return building.Net if name == "Net" else building.BUILT_IN[name]
