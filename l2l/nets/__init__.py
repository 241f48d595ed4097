"""Nets: what turns a variable's gradient into a step."""

from l2l.nets.base import Context, Net
from l2l.nets.rules.classic import Adam, Sgd
from l2l.nets.rules.feature_mlp import FeatureMLP
from l2l.nets.rules.lstm import CoordinateWiseDeepLSTM, KernelDeepLSTM, StandardDeepLSTM
from l2l.nets.rules.rnnprop import RNNprop
from l2l.nets.rules.tensor_mlp import TensorMLP

__all__ = [
    "Adam",
    "Context",
    "CoordinateWiseDeepLSTM",
    "FeatureMLP",
    "KernelDeepLSTM",
    "Net",
    "RNNprop",
    "Sgd",
    "StandardDeepLSTM",
    "TensorMLP",
]
