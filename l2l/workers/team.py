"""Workers that are set up alike and keep their state between requests. Those that die are replaced."""

import math
import time
import traceback
import warnings
from collections.abc import Callable, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import Any, Generic, NamedTuple, TypeVar

import cloudpickle
import psutil

from l2l._support.memory import explaining_lack_of_memory, memory_limit
from l2l.errors import UserError
from l2l.workers.base import Answer, Executor, Resources, Worker, WorkerDiedError

Request = TypeVar("Request")

_ONE_CORE = Resources(cpu=1)
_GRACE_SECONDS = 30  # How long the others wait for a new worker. A busy cluster may never start it.
_PATIENCE_SECONDS = 90  # after that, before the user hears of it
_POLL_SECONDS = 1
_FAILED_STARTS = 3  # in a row, for each worker


class Reply(NamedTuple, Generic[Answer]):
    """A worker's answer, and how its memory stands.

    Attributes:
        memory: The bytes that it takes.
        machine_memory: Those that its machine has.
    """

    answer: Answer
    memory: int
    machine_memory: int
    machine_cores: int


class Host:
    """The service in each process. It returns errors, since raising one would end the process."""

    def set_up(self, pickled: bytes) -> Exception | None:
        """Calls the pickled function, which returns what will answer requests."""
        try:
            with explaining_lack_of_memory():
                self._answer: Callable[[Any], Any] = cloudpickle.loads(pickled)()
        except Exception as error:
            return _portable(error)
        return None

    def ask(self, request: object) -> Reply[Any] | Exception:
        """Answers one."""
        try:
            with explaining_lack_of_memory():
                answer = self._answer(request)
        except Exception as error:
            return _portable(error)
        return Reply(answer, psutil.Process().memory_info().rss, memory_limit(), psutil.cpu_count() or 1)


class Team(Generic[Request, Answer]):
    """Each worker has one core. A replacement is a new worker, and knows nothing of what the old one was asked.

    Args:
        executor: Where they run. The team closes it.
        size: The most workers. There are fewer while the executor has no room.
        set_up: A function that each calls once, and that returns its function from a request to an answer.
    """

    def __init__(self, executor: Executor, size: int, set_up: Callable[[], Callable[[Request], Answer]]) -> None:
        self._executor = executor
        self._size = size
        self._set_up = cloudpickle.dumps(set_up)
        self._threads = ThreadPoolExecutor(size)
        self._ready: list[Worker[Host]] = []
        self._starting: dict[Future[None], Worker[Host]] = {}
        self._wanted = 0  # as many as there is room for
        self._next_hiring = -math.inf
        self._end_of_grace = -math.inf
        self._failed_starts = 0
        self.last_death = ""

    def ready(self) -> list[Worker[Host]]:
        """The workers that can be asked. It waits until there is one."""
        while True:
            self._welcome()
            self._hire()
            is_one_expected = len(self._ready) < self._wanted and time.monotonic() < self._end_of_grace
            if self._ready and not is_one_expected:
                return list(self._ready)
            if time.monotonic() > self._end_of_grace + _PATIENCE_SECONDS:
                warnings.warn("No worker has started yet; a cluster needs a free CPU for one.", stacklevel=1)
            if self._starting:
                wait(self._starting, _POLL_SECONDS, FIRST_COMPLETED)
            else:
                time.sleep(_POLL_SECONDS)

    def ask(self, requests: Mapping[Worker[Host], Request]) -> dict[Worker[Host], Reply[Answer]]:
        """Asks them all at once. Those that die are left out, and an error in any is raised here."""
        futures = {worker: self._threads.submit(worker.call, Host.ask, own) for worker, own in requests.items()}
        replies = {}
        for worker, future in futures.items():
            try:
                reply = future.result()
            except WorkerDiedError as error:
                self.last_death = str(error)
                warnings.warn(f"Some work is done again, since {error}.", stacklevel=1)
                self.replace(worker)
                continue
            if isinstance(reply, Exception):
                raise reply
            replies[worker] = reply
        return replies

    def replace(self, worker: Worker[Host]) -> None:
        """Ends a worker, which frees all of its memory."""
        self._ready.remove(worker)
        worker.close()
        self._next_hiring = -math.inf

    def close(self) -> None:
        """Ends all workers."""
        for worker in [*self._ready, *self._starting.values()]:
            worker.close()
        self._threads.shutdown()
        self._executor.close()

    def _hire(self) -> None:
        if time.monotonic() < self._next_hiring:
            return
        self._next_hiring = time.monotonic() + _POLL_SECONDS
        self._wanted = min(self._executor.capacity([_ONE_CORE]), self._size)
        for _ in range(self._wanted - len(self._ready) - len(self._starting)):
            worker = self._executor.new_worker(Host)
            self._starting[self._threads.submit(self._start, worker)] = worker
            self._end_of_grace = time.monotonic() + _GRACE_SECONDS

    def _start(self, worker: Worker[Host]) -> None:
        worker.prepare(_ONE_CORE)
        error = worker.call(Host.set_up, self._set_up)
        if error:
            raise error

    def _welcome(self) -> None:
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


def _portable(error: Exception) -> Exception:
    """Other errors may not survive pickling, and would lose their traceback."""
    if isinstance(error, UserError):
        return UserError(error.message, error.place)
    return RuntimeError(f"a worker failed:\n{''.join(traceback.format_exception(error))}")
