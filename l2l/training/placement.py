"""Shares unrolls among workers, for which a task's first unroll costs much more than later ones, as it compiles."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

AnyWorker = TypeVar("AnyWorker")  # a worker

_GUESSED_SECONDS = 1e-3  # for each step, before any is measured
_NEWEST_SHARE = 0.2  # in a task's running mean time


class Job(NamedTuple, Generic[AnyWorker]):
    """One unroll, as placement sees it."""

    task: int
    steps: int  # Within a task, the time is in proportion to these.
    holder: AnyWorker | None = None  # the worker that has its episode, and so must run it


class _Schedule(NamedTuple, Generic[AnyWorker]):
    """Each worker's tasks and load, with the jobs that have been given out so far."""

    tasks: dict[AnyWorker, set[int]]
    loads: dict[AnyWorker, float]  # in seconds

    def add(self, worker: AnyWorker, task: int, cost: float) -> None:
        self.tasks[worker].add(task)
        self.loads[worker] += cost

    def owners(self, job: Job[AnyWorker]) -> list[AnyWorker]:
        if job.holder is not None:
            return [job.holder]
        return [worker for worker, tasks in self.tasks.items() if job.task in tasks]

    def saving(self, source: AnyWorker, target: AnyWorker, cost: float) -> float:
        """Computes how much sooner two workers are both done, if a job moves from one to the other."""
        return self.loads[source] - max(self.loads[source] - cost, self.loads[target] + cost)


class Placement(Generic[AnyWorker]):
    """Chooses a worker for each unroll. A task stays with the worker that has loaded it.

    Another worker loads it too only once the waiting which that would have saved adds up to the cost of loading it.
    """

    def __init__(self) -> None:
        self._tasks: defaultdict[AnyWorker, set[int]] = defaultdict(set)  # that each worker has loaded
        self._rates: dict[int, float] = {}  # seconds for each step
        self._loading_seconds: dict[int, float] = {}
        self._missed_savings: defaultdict[tuple[AnyWorker, int], float] = defaultdict(
            float
        )  # what each copy would have saved

    def tasks_of(self, worker: AnyWorker) -> frozenset[int]:
        """Gives the tasks that a worker has loaded."""
        return frozenset(self._tasks[worker])

    def assign(self, jobs: Sequence[Job[AnyWorker]], workers: Sequence[AnyWorker]) -> list[AnyWorker]:
        """Chooses a worker for each job, so that the last of them ends early."""
        self._tasks = defaultdict(set, {worker: self._tasks[worker] for worker in workers})
        usual_rate = sum(self._rates.values()) / len(self._rates) if self._rates else _GUESSED_SECONDS
        costs = [job.steps * self._rates.get(job.task, usual_rate) for job in jobs]
        schedule = _Schedule({worker: set(self._tasks[worker]) for worker in workers}, dict.fromkeys(workers, 0.0))
        chosen = _with_their_owners(jobs, costs, schedule)
        for index, (job, cost) in enumerate(zip(jobs, costs, strict=True)):
            idlest = min(workers, key=schedule.loads.__getitem__)
            saving = schedule.saving(chosen[index], idlest, cost)
            if job.holder is not None or saving <= 0:
                continue
            if job.task in schedule.tasks[idlest] or self._is_worth_loading(idlest, job.task, saving):
                schedule.loads[chosen[index]] -= cost
                schedule.add(idlest, job.task, cost)
                chosen[index] = idlest
        return chosen

    def record(self, worker: AnyWorker, job: Job[AnyWorker], seconds: float) -> None:
        """Records how long a job took."""
        if job.task not in self._tasks[worker]:
            self._tasks[worker].add(job.task)
            self._loading_seconds[job.task] = seconds
            return
        rate = seconds / job.steps
        usual = self._rates.get(job.task, rate)
        self._rates[job.task] = usual + _NEWEST_SHARE * (rate - usual)

    def _is_worth_loading(self, worker: AnyWorker, task: int, saving: float) -> bool:
        self._missed_savings[worker, task] += saving
        return self._missed_savings[worker, task] >= self._loading_seconds.get(task, 0.0)


def _with_their_owners(
    jobs: Sequence[Job[AnyWorker]], costs: list[float], schedule: _Schedule[AnyWorker]
) -> list[AnyWorker]:
    """Gives each job to a worker that has its task. Jobs with the least choice go first, and then the longest."""
    chosen = {}
    new_tasks: Counter[AnyWorker] = Counter()
    for index in sorted(range(len(jobs)), key=lambda index: (len(schedule.owners(jobs[index])), -costs[index])):
        owners = schedule.owners(jobs[index])
        if owners:
            worker = min(owners, key=schedule.loads.__getitem__)
        else:  # Loading takes longer than any job, and the task is there to stay.
            worker = min(
                schedule.loads,
                key=lambda worker: (new_tasks[worker], len(schedule.tasks[worker]), schedule.loads[worker]),
            )
            new_tasks[worker] += 1
        schedule.add(worker, jobs[index].task, costs[index])
        chosen[index] = worker
    return [chosen[index] for index in range(len(jobs))]
