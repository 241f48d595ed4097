"""Shares jobs among workers, when a worker's first job of a kind costs it much more than its later ones."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

Place = TypeVar("Place")  # a worker

_GUESSED_SECONDS = 1e-3  # for each unit of size, before any is measured
_NEWEST_SHARE = 0.2  # in a kind's running mean time


class Job(NamedTuple, Generic[Place]):
    """One piece of work."""

    kind: int
    size: int  # The time is in proportion to it, within a kind.
    home: Place | None = None  # the only worker that can do it


class Placement(Generic[Place]):
    """A kind stays with the worker that has loaded it.

    Another loads it too only once the waiting which that would have saved adds up to the cost of loading it.
    """

    def __init__(self) -> None:
        self._kinds: defaultdict[Place, set[int]] = defaultdict(set)  # that each worker has loaded
        self._rates: dict[int, float] = {}  # seconds for each unit of size
        self._loading_seconds: dict[int, float] = {}
        self._regrets: defaultdict[int, float] = defaultdict(float)  # seconds that another copy would have saved

    def kinds_of(self, worker: Place) -> frozenset[int]:
        """Those that it has loaded."""
        return frozenset(self._kinds[worker])

    def assign(self, jobs: Sequence[Job[Place]], workers: Sequence[Place]) -> list[Place]:
        """A worker for each job, so that the last of them ends early."""
        self._kinds = defaultdict(set, {worker: self._kinds[worker] for worker in workers})
        usual_rate = sum(self._rates.values()) / len(self._rates) if self._rates else _GUESSED_SECONDS
        costs = [job.size * self._rates.get(job.kind, usual_rate) for job in jobs]
        kinds = {worker: set(self._kinds[worker]) for worker in workers}  # with those that it is about to load
        loads = dict.fromkeys(workers, 0.0)
        new_kinds: Counter[Place] = Counter()

        def candidates(job: Job[Place]) -> Sequence[Place]:
            if job.home is not None:
                return [job.home]
            return [worker for worker in workers if job.kind in kinds[worker]] or workers

        chosen: dict[int, Place] = {}
        for index in sorted(range(len(jobs)), key=lambda index: (len(candidates(jobs[index])), -costs[index])):
            job = jobs[index]
            if any(job.kind in own for own in kinds.values()):
                worker = min(candidates(job), key=loads.__getitem__)
            else:  # Loading takes longer than any job, and the kind is there to stay.
                worker = min(workers, key=lambda own: (new_kinds[own], len(kinds[own]), loads[own]))
                new_kinds[worker] += 1
            chosen[index] = worker
            kinds[worker].add(job.kind)
            loads[worker] += costs[index]

        for index, job in enumerate(jobs):
            idlest = min(workers, key=loads.__getitem__)
            saving = _saving(loads, chosen[index], idlest, costs[index])
            if job.home is None and saving > 0 and (job.kind in kinds[idlest] or self._is_worth_loading(job, saving)):
                loads[chosen[index]] -= costs[index]
                loads[idlest] += costs[index]
                kinds[idlest].add(job.kind)
                chosen[index] = idlest
        return [chosen[index] for index in range(len(jobs))]

    def record(self, worker: Place, job: Job[Place], seconds: float) -> None:
        """Hears how long a job took."""
        if job.kind not in self._kinds[worker]:
            self._kinds[worker].add(job.kind)
            self._loading_seconds[job.kind] = seconds
            self._regrets[job.kind] = 0.0
            return
        rate = seconds / job.size
        usual = self._rates.get(job.kind, rate)
        self._rates[job.kind] = usual + _NEWEST_SHARE * (rate - usual)

    def _is_worth_loading(self, job: Job[Place], saving: float) -> bool:
        self._regrets[job.kind] += saving
        return self._regrets[job.kind] >= self._loading_seconds.get(job.kind, 0.0)


def _saving(loads: dict[Place, float], source: Place, target: Place, cost: float) -> float:
    """How much sooner two workers are both done, if a job moves from one to the other."""
    return loads[source] - max(loads[source] - cost, loads[target] + cost)
