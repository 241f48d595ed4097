"""What the driver needs of a place to run trials."""

import math
import os
from collections.abc import Mapping
from typing import Any, Protocol

from l2l._support.cores import limiting_environment


class WorkerDiedError(Exception):
    pass


class Slot(Protocol):
    """One worker at a time, replaced when it dies or when a trial needs other resources."""

    def call(self, resources: Mapping[str, float], method: str, *arguments: Any) -> Any:
        """Calls a method of Worker."""

    def release(self) -> None:
        """Frees what another slot may be waiting for, since this one has no more to do for now."""

    def close(self) -> None:
        """Ends the worker at once and for good. Any thread may call it."""


class Executor(Protocol):
    def slots(self, requests: list[Mapping[str, float]]) -> list[Slot]:
        """Raises UserError if no machine can meet one of the requests."""

    def close(self) -> None: ...


def totals(resources: Mapping[str, float]) -> tuple[float, float]:
    return resources["cpu"] + resources["extra_cpu"], resources["gpu"] + resources["extra_gpu"]


def environment(resources: Mapping[str, float], cores: int = 1) -> dict[str, str]:
    """TensorFlow's sums depend on its thread count, so that follows the spec alone, whatever the executor."""
    asked = max(1, math.ceil(resources["cpu"]))
    own = {name: value for name, value in os.environ.items() if name.startswith("L2L_")}
    return (
        own
        | limiting_environment(max(asked, cores))
        | {"TF_NUM_INTRAOP_THREADS": str(asked), "TF_CPP_MIN_LOG_LEVEL": "3"}
    )
