"""Shares work among an executor's workers."""

import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from typing import Generic, TypeVar

from l2l._support.validation import Count, check
from l2l.errors import unknown
from l2l.workers.base import Executor, Resources, Service, Worker
from l2l.workers.cluster import RayExecutor
from l2l.workers.local import LocalExecutor

Task = TypeVar("Task")

EXECUTORS = ("local", "ray")
_GROWTH_SECONDS = 1  # between looks at whether the executor has room for more workers


def new_executor(name: str, workers: int | None, address: str | None, is_needed: bool = True) -> Executor:
    """The executor that a user asked for. Ray takes seconds to start, so it is spared if nothing is to run."""
    if workers is not None:
        workers = check(Count, workers, "workers")
    if name not in EXECUTORS:
        raise unknown("executor", name, EXECUTORS)
    if is_needed and (name == "ray" or address):
        return RayExecutor(workers, address)
    return LocalExecutor(workers)


class Pool(Generic[Service]):
    """Workers that are kept from one round of tasks to the next. It grows when its executor does.

    Args:
        executor: Where the workers run.
        service: The class whose methods they run.
        requests: The kinds of resources that the tasks need.
        most_workers: More would have nothing to do.
    """

    def __init__(
        self, executor: Executor, service: type[Service], requests: Sequence[Resources], most_workers: int
    ) -> None:
        self._executor = executor
        self._service = service
        self._requests = requests
        self._most_workers = max(1, most_workers)
        self._workers: list[Worker[Service]] = []
        self.is_closed = False
        self._grow()

    def run(self, tasks: Iterable[Task], work: Callable[[Worker[Service], Task], None]) -> None:
        """Calls `work` for each task, in a thread for each worker. The first error, or Ctrl-C, closes the pool."""
        remaining = iter(tasks)
        lock = threading.Lock()
        none_remain = threading.Event()

        def keep_busy(worker: Worker[Service]) -> None:
            while not self.is_closed:
                with lock:
                    task = next(remaining, None)
                if task is None:
                    none_remain.set()
                    if len(self._workers) > 1:  # A lone worker holds up no other, and may keep what it has loaded.
                        worker.release()
                    return
                work(worker, task)

        with ThreadPoolExecutor(self._most_workers) as threads:
            try:
                futures: list[Future[None]] = []
                while True:
                    futures += [threads.submit(keep_busy, worker) for worker in self._workers[len(futures) :]]
                    finished, busy = wait(futures, _GROWTH_SECONDS, FIRST_EXCEPTION)
                    for future in finished:
                        future.result()
                    if not busy:
                        return
                    if not none_remain.is_set():
                        self._grow()
            except BaseException:
                self.close()
                raise

    def close(self) -> None:
        """Ends all workers."""
        self.is_closed = True
        for worker in self._workers:
            worker.close()

    def _grow(self) -> None:
        wanted = min(self._executor.capacity(self._requests), self._most_workers)
        while len(self._workers) < wanted:
            self._workers.append(self._executor.new_worker(self._service))
