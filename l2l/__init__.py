"""Train optimizers instead of designing them."""

from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, NoReturn

import wrapt

from l2l.errors import DivergedError, UserError
from l2l.frameworks.keras import announce

if TYPE_CHECKING:
    from l2l import nets, sweep
    from l2l.experiment.evaluation.evaluate import evaluate
    from l2l.experiment.training.train import train
    from l2l.frameworks.jax.optimizer import optax_optimizer
    from l2l.frameworks.keras.optimizer import KerasOptimizer
    from l2l.frameworks.torch.optimizer import TorchOptimizer
    from l2l.meta.optimizer import MetaOptimizer, pretrained

__all__ = [
    "DivergedError",
    "KerasOptimizer",
    "MetaOptimizer",
    "TorchOptimizer",
    "UserError",
    "evaluate",
    "nets",
    "optax_optimizer",
    "pretrained",
    "sweep",
    "train",
]

# A framework takes seconds to load, so these wait until something asks for them. Each has a module, and a need.
_LAZY_PACKAGES = ("nets", "sweep")
_LAZY_NAMES = {
    "KerasOptimizer": ("l2l.frameworks.keras.optimizer", "keras"),
    "MetaOptimizer": ("l2l.meta.optimizer", "tensorflow"),
    "TorchOptimizer": ("l2l.frameworks.torch.optimizer", "torch"),
    "evaluate": ("l2l.experiment.evaluation.evaluate", "tensorflow"),
    "optax_optimizer": ("l2l.frameworks.jax.optimizer", "optax"),
    "pretrained": ("l2l.meta.optimizer", "tensorflow"),
    "train": ("l2l.experiment.training.train", "tensorflow"),
}

wrapt.register_post_import_hook(announce, "keras")


def __getattr__(name: str) -> object:
    if name in _LAZY_PACKAGES:
        return import_module(f"l2l.{name}")
    if name not in _LAZY_NAMES:
        raise AttributeError(f"module 'l2l' has no attribute {name!r}")
    module, need = _LAZY_NAMES[name]
    return getattr(import_module(module), name) if find_spec(need) else _lacking(name, need)


def _lacking(name: str, need: str) -> Callable[..., NoReturn]:
    """The error waits for a call, so that `from l2l import *` works without every framework."""

    def refuse(*arguments: object, **options: object) -> NoReturn:
        install = "pip install . in the l2l folder" if need == "tensorflow" else f"pip install {need}"
        raise UserError(f"l2l.{name} needs {need}, which is not installed; run: {install}")

    return refuse
