"""The side of a training with workers that is in the driver: it shares out orders, and gives lost ones again."""

import warnings
from collections import Counter, defaultdict
from functools import partial

from l2l._support.memory import GIB, memory_limit
from l2l.errors import UserError
from l2l.experiment.settings import TrainSettings
from l2l.experiment.training.orders import Order, Report, Request
from l2l.experiment.training.worker import Blueprint, set_up
from l2l.workers.base import Worker, WorkerDiedError
from l2l.workers.placement import Job, Placement
from l2l.workers.pool import new_executor
from l2l.workers.team import Host, Reply, Team

_MOST_ORDERS_AT_ONCE = 32  # for a worker, between looks at its memory
_MOST_ATTEMPTS = 5  # at one order
_USABLE_MEMORY = 0.7  # of a machine's
_LEAST_MEMORY_LIMIT = 2 * GIB
_EMPTY_WORKER_MEMORY = GIB // 2  # at least


def check_workers(settings: TrainSettings) -> None:
    """Refuses more than this machine can hold, and warns of more than can train."""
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


class RemoteEpisodes:
    """Answers a request as an EpisodeHolder would, with the same bits."""

    def __init__(self, settings: TrainSettings, blueprint: Blueprint) -> None:
        size = settings.workers or settings.episodes_per_update
        self._size = size
        executor = new_executor(settings.executor, size, settings.address)
        self._team: Team[Request, list[Report]] = Team(executor, size, partial(set_up, blueprint))
        self._placement: Placement[Worker[Host]] = Placement()
        self._homes: dict[int, Worker[Host]] = {}  # of the lanes' episodes
        self._memory_limit = settings.worker_memory and settings.worker_memory * GIB

    def __call__(self, request: Request) -> list[Report]:
        reports: dict[int, Report] = {}
        attempts: Counter[int] = Counter()
        while len(reports) < len(request.orders):
            workers = self._team.ready()
            waiting = [index for index in range(len(request.orders)) if index not in reports]
            waiting = waiting[: _MOST_ORDERS_AT_ONCE * len(workers)]
            attempts.update(waiting)
            if max(attempts.values()) > _MOST_ATTEMPTS:
                raise WorkerDiedError(f"an episode failed {_MOST_ATTEMPTS} times; at last, {self._team.last_death}")
            reports |= self._attempt(request, waiting, workers)
        return [reports[index] for index in range(len(request.orders))]

    def close(self) -> None:
        """Ends the workers."""
        self._team.close()

    def _attempt(self, request: Request, waiting: list[int], workers: list[Worker[Host]]) -> dict[int, Report]:
        """The reports of the workers that lived, by the orders' places in the request."""
        jobs = {index: self._job(request.orders[index], workers) for index in waiting}
        shares = defaultdict(list)
        for index, worker in zip(jobs, self._placement.assign(list(jobs.values()), workers), strict=True):
            shares[worker].append(index)

        def as_sent(index: int) -> Order:
            order = request.orders[index]
            return order._replace(past=()) if jobs[index].home else order

        replies = self._team.ask({own: request._replace(orders=list(map(as_sent, shares[own]))) for own in shares})
        reports = {}
        for worker, reply in replies.items():
            old_members = self._placement.kinds_of(worker)
            for index, report in zip(shares[worker], reply.answer, strict=True):
                reports[index] = report
                self._homes[request.orders[index].lane] = worker
                self._placement.record(worker, jobs[index], report.seconds)
            has_grown = old_members and old_members != self._placement.kinds_of(worker)
            if has_grown:
                self._replace_if_full(worker, reply)
        return reports

    def _job(self, order: Order, workers: list[Worker[Host]]) -> Job[Worker[Host]]:
        home = self._homes.get(order.lane) if order.step else None
        if home in workers:
            return Job(order.member, order.length, home)
        return Job(order.member, order.step + order.length)

    def _replace_if_full(self, worker: Worker[Host], reply: Reply[list[Report]]) -> None:
        """Only a process's end frees the code that XLA has compiled."""
        neighbours = min(self._size, reply.machine_cores)  # The machine has at most this many of our workers.
        limit = self._memory_limit or max(_LEAST_MEMORY_LIMIT, _USABLE_MEMORY * reply.machine_memory / neighbours)
        if reply.memory > limit:
            warnings.warn(
                f"A worker outgrew {limit / GIB:.3g} GiB and was replaced, so its members are compiled again. "
                "Add workers, or raise worker_memory",
                stacklevel=1,
            )
            self._team.replace(worker)
