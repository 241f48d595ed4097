"""Losses to optimize. Each function here returns a problem: a callable that returns a scalar loss."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from problems.checks import ProblemError

if TYPE_CHECKING:
    from problems.algorithmic.problem import neural_gpu
    from problems.analytic import quadratic, simple, simple_multi_optimizer
    from problems.combined import ensemble, rescaled
    from problems.supervised import cifar10, classification, digits, fashion_mnist, mnist, regression

__all__ = [
    "ProblemError",
    "cifar10",
    "classification",
    "digits",
    "ensemble",
    "fashion_mnist",
    "mnist",
    "neural_gpu",
    "quadratic",
    "regression",
    "rescaled",
    "simple",
    "simple_multi_optimizer",
]


def __getattr__(name: str) -> Any:
    # `problems.algorithmic` generates data without TensorFlow, so nothing is loaded before it is needed.
    if name == "algorithmic":
        return import_module("problems.algorithmic")
    for module in ("analytic", "combined", "supervised", "algorithmic.problem") if name in __all__ else ():
        if found := getattr(import_module(f"problems.{module}"), name, None):
            return found
    raise AttributeError(f"module 'problems' has no attribute {name!r}")
