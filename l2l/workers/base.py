"""The contract of a place to run work: this machine, or a Ray cluster."""

import math
import os
import traceback
from collections.abc import Callable, Sequence
from typing import Concatenate, ParamSpec, Protocol, TypeVar

from l2l._support.cores import limiting_variables
from l2l._support.validation import NonNegative, Settings
from l2l.errors import UserError

Service = TypeVar("Service")  # A worker's process holds one object of this class, and runs its methods.
Arguments = ParamSpec("Arguments")
Answer = TypeVar("Answer")


class Resources(Settings):
    """The CPUs and GPUs that some work needs. The extra ones are reserved for the processes that it starts."""

    cpu: NonNegative = 1
    gpu: NonNegative = 0
    extra_cpu: NonNegative = 0
    extra_gpu: NonNegative = 0

    @property
    def total_cpu(self) -> float:
        return self.cpu + self.extra_cpu

    @property
    def total_gpu(self) -> float:
        return self.gpu + self.extra_gpu

    def __str__(self) -> str:
        return f"{self.total_cpu:g} CPUs and {self.total_gpu:g} GPUs"


class WorkerDiedError(Exception):
    """A worker's process ended, or was lost, before it answered."""


class Worker(Protocol[Service]):  # type: ignore[misc]
    """One process at a time. It is replaced when it dies, or when the work needs other resources."""

    shares_disk: bool  # with the driver

    def prepare(self, resources: Resources) -> None:
        """Makes sure that there is a process with these resources."""

    def call(
        self,
        method: Callable[Concatenate[Service, Arguments], Answer],
        /,
        *arguments: Arguments.args,
        **named: Arguments.kwargs,
    ) -> Answer:
        """Runs a method of the process's service, or raises WorkerDiedError."""

    def release(self) -> None:
        """Frees what another worker may be waiting for, since this one has no more to do for now."""

    def close(self) -> None:
        """Ends the process at once and for good. Any thread may call it."""


class Executor(Protocol):
    """Makes workers."""

    def capacity(self, requests: Sequence[Resources]) -> int:
        """Counts the workers that are of use now. Raises a UserError if no machine can meet one of the requests."""

    def new_worker(self, service: type[Service]) -> Worker[Service]:
        """Makes a worker that has no process yet."""

    def close(self) -> None:
        """Gives back what the executor holds."""


def worker_variables(resources: Resources, cores: int = 1) -> dict[str, str]:
    """Gives the environment of a worker's process, which may use `cores` if that is more than it asked for."""
    asked = max(1, math.ceil(resources.cpu))
    variables = {name: value for name, value in os.environ.items() if name.startswith("L2L_")}
    variables |= limiting_variables(max(asked, cores))
    # TensorFlow's sums depend on this count, so it follows the request alone, whatever the executor.
    variables["TF_NUM_INTRAOP_THREADS"] = str(asked)
    variables["TF_CPP_MIN_LOG_LEVEL"] = "3"
    # TensorFlow would take all of a GPU's memory, which others may share.
    variables["TF_FORCE_GPU_ALLOW_GROWTH"] = os.environ.get("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    return variables


def portable(error: Exception) -> Exception:
    """Turns an error in a worker into one that survives pickling with its traceback."""
    if isinstance(error, UserError):
        return UserError(error.message, error.place)
    return RuntimeError(f"a worker failed:\n{''.join(traceback.format_exception(error))}")
