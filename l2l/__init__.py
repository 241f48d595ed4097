"""Train optimizers instead of designing them."""

from collections.abc import Callable
from importlib.util import find_spec
from typing import NoReturn

import lazy_loader
import wrapt

from l2l.errors import UserError
from l2l.frameworks.keras import register_optimizer_name

# A framework takes seconds to load, so the names in `__init__.pyi` wait until something asks for them.
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

_NEEDS = {
    "KerasOptimizer": "keras",
    "ValidationFeedback": "keras",
    "TorchOptimizer": "torch",
    "optax_optimizer": "optax",
    **dict.fromkeys(["MetaOptimizer", "benchmark", "evaluate", "pretrained", "train"], "tensorflow"),
}

wrapt.register_post_import_hook(register_optimizer_name, "keras")


def __getattr__(name: str) -> object:
    is_usable = name not in _NEEDS or find_spec(_NEEDS[name])
    return _load(name) if is_usable else _unavailable(name)


def _unavailable(name: str) -> Callable[..., NoReturn]:
    """Makes a stand-in that fails only when it is called, so that `from l2l import *` works without every framework."""

    def refuse(*arguments: object, **options: object) -> NoReturn:
        need = _NEEDS[name]
        install = "pip install . in the l2l folder" if need == "tensorflow" else f"pip install {need}"
        raise UserError(f"l2l.{name} needs {need}, which is not installed; run: {install}")

    return refuse
