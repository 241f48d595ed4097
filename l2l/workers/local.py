"""Workers that are processes on this machine."""

import multiprocessing.resource_tracker
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Concatenate, Generic

from l2l._support.cores import thread_count
from l2l.errors import UserError
from l2l.workers import processes
from l2l.workers.base import Answer, Arguments, Resources, Service, WorkerDiedError, worker_variables
from l2l.workers.gpus import Gpus, Shares

_POLL_SECONDS = 1
_PARENT_POLL_SECONDS = 0.1


class LocalExecutor:
    """Shares this machine's cores and GPUs among `workers` processes."""

    def __init__(self, workers: int | None) -> None:
        if not hasattr(os, "setsid"):
            raise UserError("workers run on Linux and macOS; on Windows, use WSL")
        self._workers = workers or 1
        self._gpus = Gpus()

    def capacity(self, requests: Sequence[Resources]) -> int:
        for request in requests:
            if request.total_cpu > thread_count() or request.total_gpu > len(self._gpus):
                message = f"asks for {request}; this machine has {thread_count()} and {len(self._gpus)}"
                raise UserError(message, "trial_resources")
        room = max((self._gpus.room_for(request.total_gpu) for request in requests), default=1)
        return int(min(self._workers, room))

    def new_worker(self, service: type[Service]) -> "_LocalWorker[Service]":
        return _LocalWorker(service, thread_count() // self._workers, self._gpus)

    def close(self) -> None:
        """Does nothing, since a local executor holds only its workers."""


class _Process:
    """A fresh interpreter that serves calls, with the pipe to it."""

    def __init__(self, service: type, resources: Resources, cores: int, gpus: Shares) -> None:
        # Loky doesn't run the user's script again, but is slow to import.
        from loky.backend import get_context

        self.resources = resources
        self.gpus = gpus
        variables = worker_variables(resources, cores) | {"CUDA_VISIBLE_DEVICES": ",".join(gpus)}
        context = get_context("loky")
        self.pipe, far_end = context.Pipe()
        self.handle = context.Process(target=_serve, args=(service, far_end, os.getpid()), env=variables)
        with far_end, _children_deaf_to_ctrl_c():
            self.handle.start()
            self._watchdog = processes.Watchdog(self.handle.pid)

    def kill(self) -> None:
        processes.kill_family(self.handle.pid)
        self._watchdog.dismiss()
        self.handle.join()


class _LocalWorker(Generic[Service]):
    shares_disk = True

    def __init__(self, service: type[Service], cores: int, gpus: Gpus) -> None:
        self._service = service
        self._cores = cores
        self._gpus = gpus
        self._lock = threading.RLock()
        self._process: _Process | None = None
        self._is_closed = False

    def prepare(self, resources: Resources) -> None:
        with self._lock:
            if self._process and self._process.resources == resources and self._process.handle.is_alive():
                return
            self._end_process()
        shares = self._gpus.borrow(resources.total_gpu)  # It may wait, so `close` must not need the lock meanwhile.
        with self._lock:
            if self._is_closed:
                self._gpus.give_back(shares)
            else:
                self._process = _Process(self._service, resources, self._cores, shares)

    def call(
        self,
        method: Callable[Concatenate[Service, Arguments], Answer],
        /,
        *arguments: Arguments.args,
        **named: Arguments.kwargs,
    ) -> Answer:
        process = self._process
        if process is None:
            raise WorkerDiedError("its worker was closed")
        with suppress(EOFError, OSError):
            process.pipe.send((method, arguments, named))
            # A dead process's children may hold the pipe open.
            while process.handle.is_alive() and not process.pipe.poll(_POLL_SECONDS):
                pass
            if process.pipe.poll():
                return process.pipe.recv()
        with self._lock:
            process.handle.join(_POLL_SECONDS)
            self._end_process()
        raise WorkerDiedError(f"its worker {processes.ending(process.handle.exitcode or 0)}")

    def release(self) -> None:
        with self._lock:
            if self._process and self._process.gpus:  # Only a process's end frees its GPU memory.
                self._end_process()

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._end_process()

    def _end_process(self) -> None:
        if self._process:
            self._process.kill()
            self._gpus.give_back(self._process.gpus)
            self._process = None


@contextmanager
def _children_deaf_to_ctrl_c() -> Iterator[None]:
    """Blocks Ctrl-C for the children that start within. They begin in our group, and would print a traceback."""
    from loky.backend import resource_tracker

    # Starting these would clear the mask.
    resource_tracker.ensure_running()
    multiprocessing.resource_tracker.ensure_running()
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


# What follows runs in the worker's process.


def _serve(service_class: type, pipe: Connection, driver: int) -> None:
    _leave_the_drivers_group()
    multiprocessing.set_start_method(None, force=True)  # It is loky's here, which a DataLoader's workers can't use.
    processes.write_output_to(Path(os.devnull))
    threading.Thread(target=_end_with, args=[driver], daemon=True).start()
    service = service_class()
    with suppress(EOFError, OSError):
        while True:
            method, arguments, named = pipe.recv()
            with processes.ending_forks():
                answer = method(service, *arguments, **named)
            pipe.send(answer)
    processes.kill_family(os.getpid())


def _leave_the_drivers_group() -> None:
    """Starts a process group, so Ctrl-C reaches the driver alone, and one signal ends all that the work started."""
    os.setsid()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # This drops one that came during start-up.
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
    signal.signal(signal.SIGINT, signal.default_int_handler)


def _end_with(driver: int) -> None:
    while os.getppid() == driver:
        time.sleep(_PARENT_POLL_SECONDS)
    processes.kill_family(os.getpid())
