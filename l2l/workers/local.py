"""Runs trials in processes on this machine."""

import math
import os
import signal
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from multiprocessing import connection
from pathlib import Path
from typing import Any

from l2l._support.cores import thread_count
from l2l.errors import UserError
from l2l.sweep.commands import ending, kill_descendants
from l2l.sweep.runner import Worker, write_output_to
from l2l.workers.pool import Slot, WorkerDiedError, environment, totals


def _serve(pipe: connection.Connection, driver: int) -> None:
    os.setsid()  # Ctrl-C then reaches the driver alone, and one signal ends all that a trial started.
    write_output_to(Path(os.devnull))
    threading.Thread(target=_end_with, args=[driver], daemon=True).start()
    worker = Worker()
    with suppress(EOFError, OSError):
        while True:
            method, arguments = pipe.recv()
            pipe.send(getattr(worker, method)(*arguments))
    _kill(os.getpid())


def _end_with(driver: int) -> None:
    while os.getppid() == driver:
        time.sleep(0.1)
    _kill(os.getpid())


def _kill(worker: int) -> None:
    kill_descendants(worker)
    for send in (os.killpg, os.kill):  # A worker that has only just started has no group yet.
        with suppress(ProcessLookupError, PermissionError):
            send(worker, signal.SIGKILL)


def _gpus() -> list[str]:
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [name for name in visible.split(",") if name.strip() not in ("", "-1")]
    return [str(number) for number, _ in enumerate(Path("/dev").glob("nvidia[0-9]*"))]


class _LocalSlot:
    def __init__(self, number: int, cores: int) -> None:
        self._number, self._cores = number, cores
        self._lock, self._closed = threading.Lock(), False
        self._process: Any = None
        self._resources: Mapping[str, float] = {}

    def call(self, resources: Mapping[str, float], method: str, *arguments: Any) -> Any:
        with self._lock:
            if self._closed:
                raise WorkerDiedError("the sweep is ending")
            if method in ("start", "check") and not (self._resources == resources and self._process.is_alive()):
                self._replace(resources)
            process, pipe = self._process, self._pipe
        with suppress(EOFError, OSError):
            pipe.send((method, arguments))
            while process.is_alive() and not pipe.poll(1):  # The trial's own children may hold the pipe open.
                pass
            if pipe.poll():
                return pipe.recv()
        with self._lock:
            process.join(1)
            self._end()
        raise WorkerDiedError(f"its worker {ending(process.exitcode or 0)}")

    def release(self) -> None:
        pass

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._end()

    def _replace(self, resources: Mapping[str, float]) -> None:
        from loky.backend import get_context

        self._end()
        variables = environment(resources, self._cores)
        if wanted := totals(resources)[1]:
            gpus, first = _gpus(), int(self._number * wanted)
            variables["CUDA_VISIBLE_DEVICES"] = ",".join(
                gpus[(first + i) % len(gpus)] for i in range(math.ceil(wanted))
            )
        # Loky starts a fresh interpreter without running the user's script again.
        context = get_context("loky")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, os.getpid()), env=variables)
        self._process.start()
        self._resources = resources
        theirs.close()

    def _end(self) -> None:
        if self._resources:
            _kill(self._process.pid)
            self._process.join()
            self._resources = {}


class LocalExecutor:
    def __init__(self, workers: int | None) -> None:
        self._workers = workers or 1

    def slots(self, requests: list[Mapping[str, float]]) -> list[Slot]:
        cores, gpus = thread_count(), len(_gpus())
        for cpu, gpu in map(totals, requests):
            if cpu > cores or gpu > gpus:
                raise UserError(
                    f"asks for {cpu:g} CPUs and {gpu:g} GPUs; this machine has {cores} and {gpus}", "trial_resources"
                )
        return [_LocalSlot(number, cores // self._workers) for number in range(self._workers)]

    def close(self) -> None:
        pass
