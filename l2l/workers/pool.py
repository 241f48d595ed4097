"""The one pool of workers, for a sweep's trials and for a training's episodes."""

import math
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from typing import Generic, TypeVar

from l2l._support.validation import Count, check
from l2l.errors import unknown
from l2l.workers.base import Answer, Executor, Resources, Service, Worker, WorkerDiedError
from l2l.workers.cluster import RayExecutor
from l2l.workers.local import LocalExecutor

Item = TypeVar("Item")

EXECUTORS = ("local", "ray")
_POLL_SECONDS = 1  # between looks at whether the executor has room for more workers
_GRACE_SECONDS = 30  # How long the others wait for a new worker. A busy cluster may never start it.
_PATIENCE_SECONDS = 90  # after that, before the user hears of it
_FAILED_STARTS = 3  # in a row, for each worker


def new_executor(name: str, workers: int | None, address: str | None, is_needed: bool = True) -> Executor:
    """Makes the executor that a user asked for. Ray takes seconds to start, so it is spared if nothing is to run."""
    if workers is not None:
        workers = check(Count, workers, "workers")
    if name not in EXECUTORS:
        raise unknown("executor", name, EXECUTORS)
    if is_needed and (name == "ray" or address):
        return RayExecutor(workers, address)
    return LocalExecutor(workers)


class Pool(Generic[Service]):
    """Workers that keep their state from one call to the next. It grows when its executor does.

    Args:
        executor: Where the workers run. The pool closes it.
        service: The class whose methods they run.
        requests: The kinds of resources that the work needs.
        size: The most workers. There are fewer while the executor has no room.
        set_up: Prepares each new worker, in the background, before it gets any work.
    """

    def __init__(
        self,
        executor: Executor,
        service: type[Service],
        requests: Sequence[Resources],
        size: int,
        set_up: Callable[[Worker[Service]], None] | None = None,
    ) -> None:
        self.is_closed = False
        self._executor = executor
        self._service = service
        self._requests = requests
        self._size = max(1, size)
        self._set_up = set_up
        self._threads = ThreadPoolExecutor(self._size)
        self._ready: list[Worker[Service]] = []
        self._starting: dict[Future[None], Worker[Service]] = {}
        self._wanted = 0  # as many as there is room for
        self._next_growth = -math.inf
        self._end_of_grace = -math.inf
        self._failed_starts = 0

    def ready(self) -> list[Worker[Service]]:
        """Lists the workers that can take work. It waits until there is one."""
        while True:
            self._collect_started()
            self._grow()
            is_one_expected = len(self._ready) < self._wanted and time.monotonic() < self._end_of_grace
            if self._ready and not is_one_expected:
                return list(self._ready)
            if time.monotonic() > self._end_of_grace + _PATIENCE_SECONDS:
                warnings.warn("No worker has started yet; a cluster needs a free CPU for one.", stacklevel=1)
            if self._starting:
                wait(self._starting, _POLL_SECONDS, FIRST_COMPLETED)
            else:
                time.sleep(_POLL_SECONDS)

    def share(self, items: Iterable[Item], work: Callable[[Worker[Service], Item], None]) -> None:
        """Calls `work` for each item, on whichever worker is free. The first error, or Ctrl-C, closes the pool."""
        remaining = iter(items)
        lock = threading.Lock()
        none_remain = threading.Event()

        def keep_busy(worker: Worker[Service]) -> None:
            while not self.is_closed:
                with lock:
                    item = next(remaining, None)
                if item is None:
                    none_remain.set()
                    if len(self._ready) > 1:  # A lone worker holds up no other, and may keep what it has loaded.
                        worker.release()
                    return
                work(worker, item)

        futures: list[Future[None]] = []
        try:
            while not (futures and all(future.done() for future in futures)):
                if not none_remain.is_set():
                    futures += [self._threads.submit(keep_busy, worker) for worker in self.ready()[len(futures) :]]
                for future in wait(futures, _POLL_SECONDS, FIRST_EXCEPTION).done:
                    future.result()
            for future in futures:
                future.result()
        except BaseException:
            self.close()
            raise

    def call_each(
        self, method: Callable[[Service, Item], Answer], arguments: Mapping[Worker[Service], Item]
    ) -> dict[Worker[Service], "Future[Answer]"]:
        """Calls a method on several workers at once, each with its own argument."""
        return {worker: self._threads.submit(worker.call, method, argument) for worker, argument in arguments.items()}

    def replace(self, worker: Worker[Service]) -> None:
        """Ends a worker, which frees all of its memory. Its successor knows nothing of what it was asked."""
        self._ready.remove(worker)
        worker.close()
        self._next_growth = -math.inf

    def close(self) -> None:
        """Ends all workers."""
        self.is_closed = True
        for worker in [*self._ready, *self._starting.values()]:
            worker.close()
        self._threads.shutdown()
        self._executor.close()

    def _grow(self) -> None:
        if time.monotonic() < self._next_growth:
            return
        self._next_growth = time.monotonic() + _POLL_SECONDS
        self._wanted = min(self._executor.capacity(self._requests), self._size)
        for _ in range(self._wanted - len(self._ready) - len(self._starting)):
            worker = self._executor.new_worker(self._service)
            if self._set_up:
                self._starting[self._threads.submit(self._set_up, worker)] = worker
            else:
                self._ready.append(worker)
            self._end_of_grace = time.monotonic() + _GRACE_SECONDS

    def _collect_started(self) -> None:
        for future in [future for future in self._starting if future.done()]:
            try:
                future.result()
            except WorkerDiedError as error:
                self._starting.pop(future).close()
                self._failed_starts += 1
                if self._failed_starts >= _FAILED_STARTS * self._size:
                    raise WorkerDiedError(f"workers keep dying as they start; the last time, {error}") from None
            else:
                self._ready.append(self._starting.pop(future))
                self._failed_starts = 0
