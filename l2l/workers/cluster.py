"""Runs trials in Ray actors."""

import logging
import os
import site
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any
from unittest import mock

from l2l._support.importing import import_extra
from l2l.errors import UserError
from l2l.sweep.mirror import Mirror, RemoteWorker
from l2l.workers.pool import Slot, WorkerDiedError, environment, totals

_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # Despite its name, this keeps Ray on 127.0.0.1 everywhere.


@contextmanager
def private_environment() -> Iterator[dict[str, str]]:
    """Variables under which a new Ray node stays on the loopback address and contacts nobody."""
    with tempfile.TemporaryDirectory(prefix="l2l-ray-") as home:
        # Even with usage statistics off, Ray asks cloud metadata servers where it runs, unless it finds this file.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        # Some heads also report that their statistics are off, unless they have nowhere to send it.
        silent = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": ""}
        yield _LOOPBACK | silent | {"HOME": home, "PYTHONUSERBASE": site.getuserbase()}


class _Actor(RemoteWorker):
    def __init__(self, variables: dict[str, str], folders: dict[str, Any]) -> None:
        super().__init__()
        os.environ.update(variables)
        sys.path += [folder for folder in folders["imports"] if folder not in sys.path]
        with suppress(OSError):
            os.chdir(folders["work"])


class _RaySlot:
    def __init__(self, executor: "RayExecutor") -> None:
        self._executor, self._ray = executor, executor.ray
        self._lock, self._closed = threading.Lock(), False
        self._actor: Any = None
        self._resources: Mapping[str, float] = {}

    def call(self, resources: Mapping[str, float], method: str, *arguments: Any) -> Any:
        files = {}
        if method == "start":
            self._mirror = Mirror(arguments[1].folder)
            files = self._mirror.changes()
        with self._lock:
            if self._resources != resources and not self._closed:
                self._end()
                self._actor, self._resources = self._executor.new_actor(resources), resources
            actor = self._actor
        try:
            pending = actor and actor.call.remote(method, arguments, files)
            while not self._closed and not self._ray.wait([pending], timeout=1)[0]:
                self._executor.capacity(resources)  # The last node that fits may have gone.
            if self._closed:
                raise WorkerDiedError("the sweep is ending")
            answer, files = self._ray.get(pending)
        except self._ray.exceptions.RayError as error:
            with self._lock:
                self._end()
            raise WorkerDiedError(f"its worker was lost: {str(error).strip().splitlines()[-1]}") from None
        if files:
            self._mirror.apply(files)
        return answer

    def release(self) -> None:
        with self._lock:
            self._end()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._end()

    def _end(self) -> None:
        if self._actor:
            self._ray.kill(self._actor)
        self._actor, self._resources = None, {}


class RayExecutor:
    """Joins the cluster that this process is in, or that at `address`, or else starts one on this machine."""

    def __init__(self, workers: int | None, address: str | None) -> None:
        self._workers, self._exits = workers, ExitStack()
        self._variables = {}
        address = address or os.environ.get("RAY_ADDRESS")
        is_here = not address or address.rpartition(":")[0] in ("127.0.0.1", "localhost")
        with mock.patch.dict(os.environ, _LOOPBACK if is_here else {}):
            self.ray = import_extra("ray")
        if self.ray.is_initialized():
            return
        variables = {"RAY_USAGE_STATS_ENABLED": "0"} | (_LOOPBACK if is_here else {})
        options: dict[str, Any] = {"address": address}
        if not address:
            self._variables = {"HOME": str(Path.home())}
            variables = self._exits.enter_context(private_environment())
            options = {"address": "local", "include_dashboard": False}
        self._exits.enter_context(mock.patch.object(self.ray._private.ray_constants, "ENABLE_RAY_CLUSTER", not is_here))
        try:
            with mock.patch.dict(os.environ, variables):
                self.ray.init(logging_level=logging.ERROR, log_to_driver=False, **options)
        except (ConnectionError, ValueError) as error:
            self.close()
            raise UserError(f"cannot reach Ray at {address}: {str(error).strip().splitlines()[0]}") from None
        self._exits.callback(self.ray.shutdown)

    def capacity(self, resources: Mapping[str, float]) -> int:
        """How many such trials the cluster can run at once."""
        cpu, gpu = totals(resources)
        nodes = [(n["Resources"].get("CPU", 0), n["Resources"].get("GPU", 0)) for n in self.ray.nodes() if n["Alive"]]
        count = sum(int(min(cpus / cpu if cpu else cpus or 1, gpus / gpu if gpu else 1e9)) for cpus, gpus in nodes)
        if not count:
            offered = "; ".join(f"{cpus:g} and {gpus:g}" for cpus, gpus in sorted(set(nodes)))
            raise UserError(
                f"asks for {cpu:g} CPUs and {gpu:g} GPUs, which no node has (nodes have: {offered})", "trial_resources"
            )
        return count

    def slots(self, requests: list[Mapping[str, float]]) -> list[Slot]:
        most = max(map(self.capacity, requests))
        return [_RaySlot(self) for _ in range(min(most, self._workers or most))]

    def new_actor(self, resources: Mapping[str, float]) -> Any:
        cpu, gpu = totals(resources)
        folders = {"work": str(Path.cwd()), "imports": [str(Path(folder).absolute()) for folder in sys.path]}
        # Thread counts are read as libraries load, so they are set before the process starts.
        options = {"num_cpus": cpu, "num_gpus": gpu, "runtime_env": {"env_vars": environment(resources)}}
        return self.ray.remote(**options)(_Actor).remote(self._variables, folders)

    def close(self) -> None:
        self._exits.close()
