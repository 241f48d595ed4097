"""Finds the layers of a model that was not handed over."""

import gc
from typing import Any


def living_instances(kind: type) -> list[Any]:
    """Finds every object of a class in this process. Optimizers get bare weights, which don't point to their layers."""
    return [candidate for candidate in gc.get_objects() if issubclass(type(candidate), kind)]
