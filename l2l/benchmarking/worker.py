"""The side of a benchmark that is in a worker."""

import time
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import cloudpickle

from l2l._support.memory import explaining_lack_of_memory
from l2l.benchmarking import protocol
from l2l.errors import UserError
from l2l.tasks.problems import Problem
from l2l.workers.base import portable


class BenchmarkService:
    """The service in a benchmark's workers. It returns errors, since raising one would end the process."""

    def __init__(self) -> None:
        import torch

        torch.set_num_threads(1)  # The count of threads would change the rounding.
        torch.set_flush_denormal(True)  # A large decay leaves such numbers, which are many times as slow.

    def probe(self, pickled_builder: bytes) -> protocol.Probe | Exception:
        """Takes a first look at a task."""
        return _or_error(lambda: protocol.probe(_problem(pickled_builder)))

    def score(
        self, pickled_builder: bytes, steps: int, pickled_arguments: bytes, conditions: protocol.Conditions
    ) -> tuple[protocol.Scores, float] | Exception:
        """Scores an optimizer on a task, and gives the processor time that it took too."""

        def timed_scores() -> tuple[protocol.Scores, float]:
            problem = _problem(pickled_builder)
            started = time.process_time()
            scores = protocol.scores_under(conditions, problem, steps, cloudpickle.loads(pickled_arguments)())
            return scores, round(time.process_time() - started, 1)

        return _or_error(timed_scores)


@lru_cache(maxsize=1)
def _problem(pickled_builder: bytes) -> Problem:
    try:
        return protocol.built(cloudpickle.loads(pickled_builder))
    except ModuleNotFoundError as error:
        raise UserError(f'needs {error.name}; for the built-in suites, run: pip install ".[benchmark]"') from None


def _or_error(work: Callable[[], Any]) -> Any:
    try:
        with explaining_lack_of_memory():
            return work()
    except Exception as error:
        return portable(error)
