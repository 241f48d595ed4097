"""Shares a benchmark's runs among workers, and stores each result as it comes."""

import threading
import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import cloudpickle

from l2l.benchmarking import protocol
from l2l.benchmarking.candidates import Candidate
from l2l.benchmarking.stored import Key, Result, Store
from l2l.benchmarking.worker import BenchmarkService
from l2l.errors import UserError, inside
from l2l.report.text import duration, text
from l2l.workers.base import Resources, Worker
from l2l.workers.pool import Pool

if TYPE_CHECKING:
    from problems.suites import Task

BenchmarkWorker = Worker[BenchmarkService]

ONE_CORE = Resources(cpu=1)
_TUNING_RUNS = 26  # roughly


class _Job(NamedTuple):
    """One optimizer on one task."""

    label: str
    key: Key
    seconds: float  # a rough guess, which only needs to be right in proportion


class Runner:
    """Finds or makes each optimizer's result on each task.

    Args:
        tasks: By name.
        candidates: The optimizers, by label.
        store: Has the results so far, and gets the new ones.
        say: Is given each line of progress.
    """

    def __init__(
        self,
        tasks: "Mapping[str, Task]",
        candidates: Mapping[str, Candidate],
        store: Store,
        say: Callable[[str], object],
    ) -> None:
        self._tasks = tasks
        self._candidates = candidates
        self._store = store
        self._say = say
        self._builders = {name: _pickled(task.problem, name) for name, task in tasks.items()}
        self._arguments = {label: _pickled(candidate.arguments, label) for label, candidate in candidates.items()}
        self._lock = threading.Lock()

    def run(self, pool: Pool[BenchmarkService]) -> dict[str, dict[str, protocol.Scores]]:
        """Gives the scores, by task and by optimizer."""
        self._say(f"Loading {len(self._tasks)} tasks.")
        probes = self._probes(pool)
        jobs = [self._job(name, label, probes[name]) for name in self._tasks for label in self._candidates]
        missing = {(job.key.task, job.key.digest): job for job in jobs if not self._store.find(job.key)}
        self._complete(pool, sorted(missing.values(), key=lambda job: -job.seconds), len(jobs))
        scores: dict[str, dict[str, protocol.Scores]] = {name: {} for name in self._tasks}
        for job in jobs:
            result = self._store.find(job.key)
            assert result
            scores[job.key.task][job.label] = result.scores
        return scores

    def _probes(self, pool: Pool[BenchmarkService]) -> dict[str, protocol.Probe]:
        """Looks at every task first, so that missing data is found before hours have passed."""
        probes = {}

        def probe(worker: BenchmarkWorker, name: str) -> None:
            probes[name] = _ask(worker, name, BenchmarkService.probe, self._builders[name])

        pool.share(self._tasks, probe)
        return probes

    def _job(self, name: str, label: str, probe: protocol.Probe) -> _Job:
        steps = self._tasks[name].steps
        candidate = self._candidates[label]
        runs = protocol.EPISODES + (_TUNING_RUNS if candidate.is_tuned else 0)
        return _Job(label, Key.of(name, steps, probe, candidate), runs * steps * probe.seconds_per_step)

    def _complete(self, pool: Pool[BenchmarkService], jobs: list[_Job], total: int) -> None:
        """Runs the jobs in order. With the longest first, the workers end together."""
        if not jobs:
            return
        clock = _Clock(sum(job.seconds for job in jobs), len(pool.ready()))
        self._say(f"{total - len(jobs)} of {total} results are stored. The rest take roughly {duration(clock.left())}.")
        done = []

        def run(worker: BenchmarkWorker, job: _Job) -> None:
            name = job.key.task
            conditions = self._candidates[job.label].conditions or protocol.Conditions()
            work = self._builders[name], self._tasks[name].steps, self._arguments[job.label], conditions
            started = time.monotonic()
            scores, seconds = _ask(worker, f"{name}.{job.label}", BenchmarkService.score, *work)
            with self._lock:
                self._store.add(Result(job.key, job.label, scores, seconds))
                clock.record(job.seconds, time.monotonic() - started)
                done.append(job)
                loss = "diverged" if scores["test_loss"] is None else f"test loss {text(scores['test_loss'])}"
                self._say(f"{len(done)} of {len(jobs)}: {job.label} on {name}, {loss}; {duration(clock.left())} left")

        pool.share(jobs, run)


class _Clock:
    """Estimates the time left. It corrects the guesses for the jobs to come by how the finished ones went."""

    def __init__(self, guessed_seconds: float, workers: int) -> None:
        self._guessed_total = guessed_seconds
        self._workers = workers
        self._guessed = 0.0
        self._taken = 0.0

    def record(self, guessed: float, taken: float) -> None:
        self._guessed += guessed
        self._taken += taken

    def left(self) -> float:
        pace = self._taken / self._guessed if self._guessed else 1.0
        return max(0.0, self._guessed_total - self._guessed) * pace / self._workers


def _pickled(value: object, place: str) -> bytes:
    try:
        return cloudpickle.dumps(value)
    except Exception as error:
        raise UserError(f"can't be sent to a worker ({error}); give a function that builds it", place) from None


def _ask(worker: BenchmarkWorker, place: str, method: Callable[..., Any], *arguments: object) -> Any:
    """Calls a method in a worker, and raises here any error that it had."""
    worker.prepare(ONE_CORE)
    answer = worker.call(method, *arguments)
    if isinstance(answer, Exception):
        with inside(place):
            raise answer
    return answer
