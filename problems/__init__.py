"""Losses to optimize. Each function here returns a problem: a callable that returns a scalar loss.

A sweep knows a problem in its config by the problem's code and attributes, or by what its `__known_as__` returns. So
changing the body of an inner function here, or renaming a class or attributes, makes stored trials look new. A test
pins them.

Problems on data take `validation`. At None they train on their whole split, and at False on all but a part of it.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from problems.checks import ProblemError

if TYPE_CHECKING:
    from problems.algorithmic.problem import neural_gpu
    from problems.analytic import quadratic, simple, simple_multi_optimizer
    from problems.combined import ensemble, rescaled
    from problems.keras_problem import from_keras
    from problems.supervised import cifar10, classification, digits, fashion_mnist, mnist, regression

__all__ = [
    "ProblemError",
    "cifar10",
    "classification",
    "digits",
    "ensemble",
    "fashion_mnist",
    "from_keras",
    "mnist",
    "neural_gpu",
    "quadratic",
    "regression",
    "rescaled",
    "simple",
    "simple_multi_optimizer",
]

# `problems.algorithmic` generates data without TensorFlow, so nothing is loaded before it is needed.
_LAZY_MODULES = {
    "problems.analytic": ("quadratic", "simple", "simple_multi_optimizer"),
    "problems.combined": ("ensemble", "rescaled"),
    "problems.keras_problem": ("from_keras",),
    "problems.supervised": ("cifar10", "classification", "digits", "fashion_mnist", "mnist", "regression"),
    "problems.algorithmic.problem": ("neural_gpu",),
}


def __getattr__(name: str) -> object:
    if name == "algorithmic":
        return import_module("problems.algorithmic")
    for module, names in _LAZY_MODULES.items():
        if name in names:
            return getattr(import_module(module), name)
    raise AttributeError(f"module 'problems' has no attribute {name!r}")
