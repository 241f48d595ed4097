"""The driver's side of a training with workers: it shares out the unrolls, and gives out lost ones again."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Sequence

import cloudpickle

from l2l._support.memory import GIB, memory_limit
from l2l.errors import UserError
from l2l.outer.unrolls import UnrollRequest, UnrollResult
from l2l.specs.settings import TrainSettings
from l2l.tasks.base import NetWeights
from l2l.training.placement import Job, Placement
from l2l.training.worker import Reply, UnrollService, WorkerSetup
from l2l.workers.base import Resources, Worker, WorkerDiedError
from l2l.workers.pool import Pool, new_executor

UnrollWorker = Worker[UnrollService]

_ONE_CORE = Resources(cpu=1)
_MOST_REQUESTS_AT_ONCE = 32  # for a worker, between looks at its memory
_MOST_ATTEMPTS = 5  # at one unroll
_USABLE_MEMORY = 0.7  # of a machine's
_LEAST_MEMORY_LIMIT = 2 * GIB
_EMPTY_WORKER_MEMORY = GIB // 2  # at least


def check_workers(settings: TrainSettings) -> None:
    """Refuses more workers than this machine can hold, and warns if some could never train."""
    workers = settings.workers or 0
    is_local = settings.executor == "local" and not settings.address
    if is_local and workers * _EMPTY_WORKER_MEMORY > memory_limit():
        raise UserError(f"{workers} can't fit in this machine's {memory_limit() / GIB:.1f} GiB", "workers")
    if workers > settings.episodes_per_update:
        warnings.warn(
            f"Each episode runs in one worker, so only {settings.episodes_per_update} of {workers} can train; "
            "raise episodes_per_update",
            stacklevel=1,
        )


class RemoteUnroller:
    """Runs unrolls on workers of one core each, with the same bits as an `Unroller` would give."""

    def __init__(self, settings: TrainSettings, setup: WorkerSetup) -> None:
        self._size = settings.workers or settings.episodes_per_update
        self._pickled_setup = cloudpickle.dumps(setup)
        executor = new_executor(settings.executor, self._size, settings.address)
        self._pool = Pool(executor, UnrollService, [_ONE_CORE], self._size, self._set_up)
        self._placement: Placement[UnrollWorker] = Placement()
        self._holders: dict[int, UnrollWorker] = {}  # of each slot's episode
        self._memory_limit = settings.worker_memory and settings.worker_memory * GIB
        self._last_death = ""

    def __call__(self, weights: NetWeights, requests: Sequence[UnrollRequest]) -> list[UnrollResult]:
        results: dict[int, UnrollResult] = {}
        attempts: Counter[int] = Counter()
        while len(results) < len(requests):
            workers = self._pool.ready()
            waiting = [index for index in range(len(requests)) if index not in results]
            waiting = waiting[: _MOST_REQUESTS_AT_ONCE * len(workers)]
            attempts.update(waiting)
            if max(attempts.values()) > _MOST_ATTEMPTS:
                raise WorkerDiedError(f"an episode failed {_MOST_ATTEMPTS} times; at last, {self._last_death}")
            results |= self._attempt(weights, {index: requests[index] for index in waiting}, workers)
        return [results[index] for index in range(len(requests))]

    def close(self) -> None:
        """Ends the workers."""
        self._pool.close()

    def _set_up(self, worker: UnrollWorker) -> None:
        worker.prepare(_ONE_CORE)
        error = worker.call(UnrollService.set_up, self._pickled_setup)
        if error:
            raise error

    def _attempt(
        self, weights: NetWeights, requests: dict[int, UnrollRequest], workers: list[UnrollWorker]
    ) -> dict[int, UnrollResult]:
        """Runs numbered requests, and returns the results of the workers that lived."""
        jobs = {index: self._job(request, workers) for index, request in requests.items()}
        shares = defaultdict(list)
        for index, worker in zip(jobs, self._placement.assign(list(jobs.values()), workers), strict=True):
            shares[worker].append(index)

        def as_sent(index: int) -> UnrollRequest:
            return requests[index]._replace(past_weights=()) if jobs[index].holder else requests[index]

        work = {worker: (weights, list(map(as_sent, indices))) for worker, indices in shares.items()}
        results = {}
        for worker, reply in self._replies(work).items():
            old_tasks = self._placement.tasks_of(worker)
            for index, result in zip(shares[worker], reply.results, strict=True):
                results[index] = result
                self._holders[requests[index].slot] = worker
                self._placement.record(worker, jobs[index], result.start_seconds + result.seconds)
            has_grown = old_tasks and old_tasks != self._placement.tasks_of(worker)
            if has_grown:
                self._replace_if_full(worker, reply)
        return results

    def _replies(self, work: dict[UnrollWorker, tuple[NetWeights, list[UnrollRequest]]]) -> dict[UnrollWorker, Reply]:
        """Collects the replies of the workers that live. An error in any worker is raised here."""
        replies = {}
        for worker, future in self._pool.call_each(UnrollService.run, work).items():
            try:
                reply = future.result()
            except WorkerDiedError as error:
                self._last_death = str(error)
                warnings.warn(f"Some work is done again, since {error}.", stacklevel=1)
                self._pool.replace(worker)
                continue
            if isinstance(reply, Exception):
                raise reply
            replies[worker] = reply
        return replies

    def _job(self, request: UnrollRequest, workers: list[UnrollWorker]) -> Job[UnrollWorker]:
        holder = self._holders.get(request.slot) if request.step else None
        if holder in workers:
            return Job(request.task, request.length, holder)
        return Job(request.task, request.step + request.length)

    def _replace_if_full(self, worker: UnrollWorker, reply: Reply) -> None:
        """Replaces a worker that takes too much memory. Only a process's end frees the code that XLA has compiled."""
        neighbours = min(self._size, reply.machine_cores)  # The machine has at most this many of our workers.
        limit = self._memory_limit or max(_LEAST_MEMORY_LIMIT, _USABLE_MEMORY * reply.machine_memory / neighbours)
        if reply.memory > limit:
            warnings.warn(
                f"A worker outgrew {limit / GIB:.3g} GiB and was replaced, so its tasks are compiled again. "
                "Add workers, or raise worker_memory",
                stacklevel=1,
            )
            self._pool.replace(worker)
