"""Nets: what turns a variable's gradient into a step."""

from l2l.nets.base import Context, Net
from l2l.nets.classic import Adam, Sgd
from l2l.nets.feature_mlp import FeatureMLP
from l2l.nets.lstm import CoordinateWiseDeepLSTM, KernelDeepLSTM, StandardDeepLSTM
from l2l.nets.rnnprop import RNNprop
from l2l.nets.tensor_mlp import TensorMLP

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
