"""Train optimizers instead of designing them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import wrapt

from l2l.errors import DivergedError, UserError
from l2l.frameworks import keras as keras_api

if TYPE_CHECKING:
    from l2l import nets, sweep
    from l2l.frameworks.keras.optimizer import KerasOptimizer
    from l2l.meta.optimizer import MetaOptimizer, pretrained

__all__ = ["DivergedError", "KerasOptimizer", "MetaOptimizer", "UserError", "nets", "pretrained", "sweep"]

wrapt.register_post_import_hook(keras_api.announce, "keras")


def __getattr__(name: str) -> Any:
    # TensorFlow takes seconds to load, so it waits until something needs it.
    if name in ("MetaOptimizer", "pretrained"):
        return getattr(import_module("l2l.meta.optimizer"), name)
    if name == "KerasOptimizer":
        return import_module("l2l.frameworks.keras.optimizer").KerasOptimizer
    if name in ("nets", "sweep"):
        return import_module(f"l2l.{name}")
    raise AttributeError(f"module 'l2l' has no attribute {name!r}")
