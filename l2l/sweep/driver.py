"""Runs a sweep: checks all of it first, and then keeps each worker busy."""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from typing import Any

from l2l._support.files import owning
from l2l._support.fingerprints import readable
from l2l._support.importing import import_extra
from l2l._support.validation import Count, check
from l2l.errors import UserError, unknown
from l2l.results import records
from l2l.results.records import TrialResult
from l2l.sweep.experiments import Experiment, load
from l2l.sweep.hyper_config import AttributeDict
from l2l.sweep.job import Job, pickled, restored_state
from l2l.sweep.search import Searcher
from l2l.sweep.trials import Resources, Trial
from l2l.workers.cluster import RayExecutor
from l2l.workers.local import LocalExecutor
from l2l.workers.pool import Executor, Slot, WorkerDiedError


class Observer:
    """Hears of a sweep's progress, from any of its threads."""

    def begin(self, experiment: Experiment, total: int) -> None: ...

    def change(self, result: TrialResult) -> None:
        """A trial started or reported."""

    def end(self, result: TrialResult, was_run: bool) -> None: ...


class _InterruptedError(Exception):
    pass


def run(
    spec: Any,
    *,
    local_dir: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    executor: str = "local",
    address: str | None = None,
) -> list[TrialResult]:
    """Runs what is left of a sweep, and returns each experiment's results, best first.

    `spec` is a spec, a mapping of names to specs, or the path of a file that holds either.
    """
    return run_experiments(load(spec, local_dir), workers, executor, address, Observer())


def run_experiments(
    experiments: list[Experiment], workers: int | None, executor: str, address: str | None, observer: Observer
) -> list[TrialResult]:
    for experiment in experiments:
        records.read_experiment(experiment.folder)
        if experiment.search:
            import_extra("optuna")
    with ExitStack() as held:
        new = [experiment.folder for experiment in experiments if not experiment.folder.is_dir()]
        for experiment in experiments:  # Taking these first refuses a second sweep before it starts any worker.
            if experiment.folder not in new:
                held.enter_context(owning(experiment.folder))
        jobs = {experiment.name: list(_jobs(experiment, None)) for experiment in experiments}
        left = {name: [job.trial for job in own if not job.is_finished] for name, own in jobs.items()}
        requests = {str(trial.resources): trial.resources for trials in left.values() for trial in trials}
        place = held.enter_context(closing(_executor(executor, workers, address, is_needed=bool(requests))))
        slots = place.slots(list(requests.values()))[: max(1, sum(map(len, left.values())))]
        for slot in slots:
            held.callback(slot.close)
        for experiment in experiments:
            _check_trials(experiment, left[experiment.name], slots, thorough=True)
        for folder in new:
            held.enter_context(owning(folder))
        results = []
        for experiment in experiments:
            observer.begin(experiment, len(jobs.pop(experiment.name)))
            results += _run_experiment(experiment, slots, observer)
        return results


def dry_run(experiments: list[Experiment]) -> dict[str, list[Job]]:
    """Each experiment's trials, checked as far as they can be without data."""
    jobs = {experiment.name: list(_jobs(experiment, None)) for experiment in experiments}
    with closing(LocalExecutor(1).slots([])[0]) as slot:
        for experiment in experiments:
            trials = [replace(job.trial, resources=AttributeDict(Resources())) for job in jobs[experiment.name]]
            _check_trials(experiment, trials, [slot], thorough=False)
    return jobs


def _executor(name: str, workers: int | None, address: str | None, is_needed: bool) -> Executor:
    workers = workers if workers is None else check(Count, workers, "workers")
    if name not in ("local", "ray"):
        raise unknown("executor", name, ["local", "ray"])
    return RayExecutor(workers, address) if is_needed and (name == "ray" or address) else LocalExecutor(workers)


def _jobs(experiment: Experiment, searcher: Searcher | None) -> Iterator[Job]:
    folders = {path.name.rpartition("_")[2]: path for path in experiment.folder.glob("*/")}
    return (Job(experiment, planned, folders) for planned in experiment.plan(searcher.draw if searcher else None))


def _check_trials(experiment: Experiment, trials: list[Trial], slots: list[Slot], thorough: bool) -> None:
    """Every worker takes part, so that they all load their libraries at once."""
    pending, lock = iter(trials), threading.Lock()
    if any("://" in (trial.upload_dir or "") for trial in trials):
        import_extra("fsspec")

    def check_all(slot: Slot) -> None:
        while True:
            with lock:
                if not (trial := next(pending, None)):
                    return slot.release()
            try:
                problem = slot.call(trial.resources, "check", pickled(trial), restored_state(trial), thorough)
            except WorkerDiedError as error:
                problem = f"cannot be checked: {error}", "run"
            if problem:
                tag = trial.experiment_tag
                raise UserError(problem[0] + (f" (in trial {tag})" if "_" in tag else ""), problem[1])

    with experiment.naming_errors():
        _in_each(slots, check_all, threading.Event())


def _run_experiment(experiment: Experiment, slots: list[Slot], observer: Observer) -> list[TrialResult]:
    record = {"format_version": records.VERSION, "name": experiment.name, "metric": experiment.metric}
    record |= {"mode": experiment.mode, "spec": readable(experiment.spec), "versions": records.versions()}
    records.write_json(experiment.folder / records.EXPERIMENT, record)
    searcher = Searcher(experiment, experiment.search) if experiment.search else None
    jobs, results = _jobs(experiment, searcher), []
    lock, stopping = threading.Lock(), threading.Event()

    def changed(result: TrialResult) -> None:
        if stopping.is_set():
            raise _InterruptedError
        observer.change(result)

    def work(slot: Slot) -> None:
        while not stopping.is_set():
            with lock:
                if not (job := next(jobs, None)):
                    return slot.release()
                results.append(job.result)
                searched = searcher and searcher.begin(not job.is_finished)
            job.run(slot, partial(searcher.should_stop, searched) if searcher else lambda row: False, changed)
            if searcher:
                searcher.end(searched, job.result)
            observer.end(job.result, was_run=not job.is_finished)

    _in_each(slots, work, stopping)
    return records.ranked(results)


def _in_each(slots: list[Slot], work: Callable[[Slot], None], stopping: threading.Event) -> None:
    """Runs `work` for each slot at once. The first error, or Ctrl-C, ends all workers."""
    with ThreadPoolExecutor(len(slots)) as pool:
        try:
            for future in wait([pool.submit(work, slot) for slot in slots], return_when=FIRST_EXCEPTION).done:
                future.result()
        except BaseException:
            stopping.set()
            for slot in slots:
                slot.close()
            raise
