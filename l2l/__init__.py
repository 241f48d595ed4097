"""Train optimizers instead of designing them."""

from importlib import import_module
from typing import TYPE_CHECKING

import wrapt

from l2l.errors import DivergedError, UserError
from l2l.frameworks.keras import announce

if TYPE_CHECKING:
    from l2l import nets, sweep
    from l2l.experiment.evaluate import evaluate
    from l2l.experiment.train import train
    from l2l.frameworks.keras.optimizer import KerasOptimizer
    from l2l.meta.optimizer import MetaOptimizer, pretrained

__all__ = [
    "DivergedError",
    "KerasOptimizer",
    "MetaOptimizer",
    "UserError",
    "evaluate",
    "nets",
    "pretrained",
    "sweep",
    "train",
]

# TensorFlow takes seconds to load, so these wait until something asks for them.
_LAZY_PACKAGES = ("nets", "sweep")
_LAZY_NAMES = {
    "KerasOptimizer": "l2l.frameworks.keras.optimizer",
    "MetaOptimizer": "l2l.meta.optimizer",
    "evaluate": "l2l.experiment.evaluate",
    "pretrained": "l2l.meta.optimizer",
    "train": "l2l.experiment.train",
}

wrapt.register_post_import_hook(announce, "keras")


def __getattr__(name: str) -> object:
    if name in _LAZY_PACKAGES:
        return import_module(f"l2l.{name}")
    if name in _LAZY_NAMES:
        return getattr(import_module(_LAZY_NAMES[name]), name)
    raise AttributeError(f"module 'l2l' has no attribute {name!r}")
