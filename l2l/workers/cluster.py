"""Workers that are actors on a Ray cluster."""

import logging
import math
import os
import shutil
import site
import tempfile
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Concatenate, Generic, NamedTuple

from l2l._support.environment import with_variables
from l2l._support.importing import absolute_import_path, adopt_import_path, import_extra
from l2l.errors import UserError
from l2l.workers.base import Answer, Arguments, Resources, Service, WorkerDiedError, worker_variables
from l2l.workers.processes import ending_forks

if TYPE_CHECKING:
    from ray import ObjectRef
    from ray.actor import ActorHandle

_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # Despite its name, this keeps Ray on 127.0.0.1 everywhere.
# Some heads report that their statistics are off, unless they have nowhere to send it.
_SILENT = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": ""}
_TOKEN = ".ray/auth_token"  # within the home folder
_POLL_SECONDS = 1
_SPARE_WORKERS = 4  # An autoscaler adds nodes only for actors that are waiting.


@contextmanager
def private_environment() -> Iterator[dict[str, str]]:
    """Yields variables under which a new Ray node stays on the loopback address and contacts nobody."""
    with tempfile.TemporaryDirectory(prefix="l2l-ray-") as home:
        # Even with usage statistics off, Ray asks cloud metadata servers where it runs, unless it finds this file.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        Path(home, _TOKEN).parent.mkdir()
        with suppress(FileNotFoundError):
            shutil.copy(Path.home() / _TOKEN, Path(home, _TOKEN))
        yield _LOOPBACK | _SILENT | {"HOME": home, "PYTHONUSERBASE": site.getuserbase()}


class _Node(NamedTuple):
    cpus: float
    gpus: float

    @classmethod
    def offering(cls, resources: Mapping[str, float]) -> "_Node":
        return cls(resources.get("CPU", 0), resources.get("GPU", 0))

    def room_for(self, request: Resources) -> int:
        by_cpus = self.cpus / request.total_cpu if request.total_cpu else max(self.cpus, 1)
        by_gpus = self.gpus / request.total_gpu if request.total_gpu else math.inf
        return int(min(by_cpus, by_gpus))


class RayExecutor:
    """Joins the cluster that this process is in, or that at `address`, or else starts one on this machine."""

    def __init__(self, workers: int | None, address: str | None) -> None:
        self._workers = workers
        self._held = ExitStack()
        self._actor_variables: dict[str, str] = {}
        address = address or os.environ.get("RAY_ADDRESS")
        is_here = not address or address.removeprefix("ray://").rpartition(":")[0] in ("127.0.0.1", "localhost")
        with with_variables(_LOOPBACK if is_here else {}):
            self.ray = import_extra("ray")
        if not self.ray.is_initialized():
            self._connect(address, is_here)

    def capacity(self, requests: Sequence[Resources]) -> int:
        nodes = [_Node.offering(node["Resources"]) for node in self.ray.nodes() if node["Alive"]]
        most = max(self._room_for(request, nodes) for request in requests)
        return min(most, self._workers or most)

    def new_worker(self, service: type[Service]) -> "_RayWorker[Service]":
        return _RayWorker(self, service)

    def new_actor(self, service: type, resources: Resources) -> "ActorHandle":
        """Starts an actor that holds one `service`, and sees the driver's folders if its node has them."""
        # Thread counts are read as libraries load, so they are set before the process starts.
        runtime = {"env_vars": worker_variables(resources)}
        variables = self._actor_variables | ({} if resources.total_gpu else {"CUDA_VISIBLE_DEVICES": ""})
        remote = self.ray.remote(num_cpus=resources.total_cpu, num_gpus=resources.total_gpu, runtime_env=runtime)
        return remote(_Actor).remote(service, variables, absolute_import_path(), str(Path.cwd()))

    def close(self) -> None:
        self._held.close()

    def _connect(self, address: str | None, is_here: bool) -> None:
        if address:
            variables = _SILENT | (_LOOPBACK if is_here else {})
            options: dict[str, object] = {"address": address}
        else:
            self._actor_variables = {"HOME": str(Path.home())}
            # Ray remembers its token for the life of this process, so it is made in the home that lasts, if it can be.
            with suppress(RuntimeError):
                self.ray._private.authentication.authentication_token_setup.ensure_token_if_auth_enabled()
            variables = self._held.enter_context(private_environment())
            options = {"address": "local", "include_dashboard": False}
        # Ray read its loopback variable when it was first imported, which may have been without ours.
        constants = self.ray._private.ray_constants
        self._held.callback(setattr, constants, "ENABLE_RAY_CLUSTER", constants.ENABLE_RAY_CLUSTER)
        constants.ENABLE_RAY_CLUSTER = not is_here
        self._held.callback(self.ray.shutdown)
        try:
            with with_variables(variables):
                self.ray.init(logging_level=logging.ERROR, log_to_driver=False, **options)
        except BaseException as error:
            self.close()
            if not isinstance(error, ConnectionError | ValueError | RuntimeError):
                raise
            failure = f"cannot reach Ray at {address}" if address else "cannot start Ray"
            raise UserError(f"{failure}: {' '.join(str(error).split())}") from None

    def _room_for(self, request: Resources, nodes: list[_Node]) -> int:
        room = sum(node.room_for(request) for node in nodes)
        has_only_a_head = not any(node.cpus for node in nodes)
        if has_only_a_head or any(node.room_for(request) for node in self._nodes_on_offer()):
            if not room:
                warnings.warn(f"No node has {request} yet; waiting for the cluster to grow.", stacklevel=1)
            return room + _SPARE_WORKERS
        if not room:
            offered = "; ".join(f"{node.cpus:g} and {node.gpus:g}" for node in sorted(set(nodes)))
            raise UserError(f"asks for {request}, which no node has (nodes have: {offered})", "trial_resources")
        return room

    def _nodes_on_offer(self) -> list[_Node]:
        """Lists the kinds of node that the cluster's autoscaler may add."""
        try:
            config = self.ray._private.state.state.get_cluster_config()
        except self.ray.exceptions.RaySystemError:  # A ray:// client can't see it.
            return []
        groups = config.node_group_configs if config else []
        return [_Node.offering(group.resources) for group in groups if group.max_count != 0]


class _RayWorker(Generic[Service]):
    shares_disk = False

    def __init__(self, executor: RayExecutor, service: type[Service]) -> None:
        self._executor = executor
        self._ray = executor.ray
        self._service = service
        self._lock = threading.RLock()
        self._actor: ActorHandle | None = None
        self._resources = Resources()
        self._is_closed = False

    def prepare(self, resources: Resources) -> None:
        with self._lock:
            if self._is_closed or (self._actor and self._resources == resources):
                return
            self.release()
            self._actor = self._executor.new_actor(self._service, resources)
            self._resources = resources

    def call(
        self,
        method: Callable[Concatenate[Service, Arguments], Answer],
        /,
        *arguments: Arguments.args,
        **named: Arguments.kwargs,
    ) -> Answer:
        actor = self._actor
        if actor is None:
            raise WorkerDiedError("its worker was closed")
        try:
            pending: ObjectRef[Answer] = actor.call.remote(method, arguments, named)
            while not self._is_closed:
                ready, _ = self._ray.wait([pending], timeout=_POLL_SECONDS)
                if ready:
                    return self._ray.get(pending)
                self._executor.capacity([self._resources])  # The last node that fits may have gone.
        except self._ray.exceptions.RayError as error:
            self.release()
            raise WorkerDiedError(f"its worker was lost: {str(error).strip().splitlines()[-1]}") from None
        raise WorkerDiedError("its worker was closed")

    def release(self) -> None:
        with self._lock:
            if self._actor:
                self._ray.kill(self._actor)
            self._actor = None

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self.release()


class _Actor:
    def __init__(self, service: type, variables: dict[str, str], import_path: list[str], working_folder: str) -> None:
        os.environ.update(variables)
        adopt_import_path(import_path)
        with suppress(OSError):
            os.chdir(working_folder)
        self._service = service()

    def call(self, method: Callable[..., Answer], arguments: tuple[object, ...], named: dict[str, object]) -> Answer:
        with ending_forks():
            return method(self._service, *arguments, **named)
