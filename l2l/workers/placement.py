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


class _Draft(NamedTuple, Generic[Place]):
    """What each worker would have, with the jobs that have been given out so far."""

    kinds: dict[Place, set[int]]
    loads: dict[Place, float]  # in seconds

    def add(self, worker: Place, kind: int, cost: float) -> None:
        self.kinds[worker].add(kind)
        self.loads[worker] += cost

    def owners(self, job: Job[Place]) -> list[Place]:
        if job.home is not None:
            return [job.home]
        return [worker for worker, kinds in self.kinds.items() if job.kind in kinds]

    def saving(self, source: Place, target: Place, cost: float) -> float:
        """How much sooner two workers are both done, if a job moves from one to the other."""
        return self.loads[source] - max(self.loads[source] - cost, self.loads[target] + cost)


class Placement(Generic[Place]):
    """A kind stays with the worker that has loaded it.

    Another loads it too only once the waiting which that would have saved adds up to the cost of loading it.
    """

    def __init__(self) -> None:
        self._kinds: defaultdict[Place, set[int]] = defaultdict(set)  # that each worker has loaded
        self._rates: dict[int, float] = {}  # seconds for each unit of size
        self._loading_seconds: dict[int, float] = {}
        self._regrets: defaultdict[tuple[Place, int], float] = defaultdict(float)  # what each copy would have saved

    def kinds_of(self, worker: Place) -> frozenset[int]:
        """Those that it has loaded."""
        return frozenset(self._kinds[worker])

    def assign(self, jobs: Sequence[Job[Place]], workers: Sequence[Place]) -> list[Place]:
        """A worker for each job, so that the last of them ends early."""
        self._kinds = defaultdict(set, {worker: self._kinds[worker] for worker in workers})
        usual_rate = sum(self._rates.values()) / len(self._rates) if self._rates else _GUESSED_SECONDS
        costs = [job.size * self._rates.get(job.kind, usual_rate) for job in jobs]
        draft = _Draft({worker: set(self._kinds[worker]) for worker in workers}, dict.fromkeys(workers, 0.0))
        chosen = _with_their_owners(jobs, costs, draft)
        for index, (job, cost) in enumerate(zip(jobs, costs, strict=True)):
            idlest = min(workers, key=draft.loads.__getitem__)
            saving = draft.saving(chosen[index], idlest, cost)
            if job.home is not None or saving <= 0:
                continue
            if job.kind in draft.kinds[idlest] or self._is_worth_loading(idlest, job.kind, saving):
                draft.loads[chosen[index]] -= cost
                draft.add(idlest, job.kind, cost)
                chosen[index] = idlest
        return chosen

    def record(self, worker: Place, job: Job[Place], seconds: float) -> None:
        """Hears how long a job took."""
        if job.kind not in self._kinds[worker]:
            self._kinds[worker].add(job.kind)
            self._loading_seconds[job.kind] = seconds
            return
        rate = seconds / job.size
        usual = self._rates.get(job.kind, rate)
        self._rates[job.kind] = usual + _NEWEST_SHARE * (rate - usual)

    def _is_worth_loading(self, worker: Place, kind: int, saving: float) -> bool:
        self._regrets[worker, kind] += saving
        return self._regrets[worker, kind] >= self._loading_seconds.get(kind, 0.0)


def _with_their_owners(jobs: Sequence[Job[Place]], costs: list[float], draft: _Draft[Place]) -> list[Place]:
    """Jobs with the least choice go first, and then the longest."""
    chosen = {}
    new_kinds: Counter[Place] = Counter()
    for index in sorted(range(len(jobs)), key=lambda index: (len(draft.owners(jobs[index])), -costs[index])):
        owners = draft.owners(jobs[index])
        if owners:
            worker = min(owners, key=draft.loads.__getitem__)
        else:  # Loading takes longer than any job, and the kind is there to stay.
            worker = min(draft.loads, key=lambda own: (new_kinds[own], len(draft.kinds[own]), draft.loads[own]))
            new_kinds[worker] += 1
        draft.add(worker, jobs[index].kind, costs[index])
        chosen[index] = worker
    return [chosen[index] for index in range(len(jobs))]
