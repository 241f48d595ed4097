"""Runs a sweep: checks all of it first, and then keeps each worker busy."""

import os
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, closing

from l2l._support.files import owning
from l2l._support.importing import import_extra
from l2l.results import records, uploads
from l2l.results.trials import FAILED, TrialResult, ranked
from l2l.sweep import stopping
from l2l.sweep.experiments import Experiment, Source, load
from l2l.sweep.identities import Identities
from l2l.sweep.job import Job
from l2l.sweep.runner import TrialRunner
from l2l.sweep.search import Searcher
from l2l.workers.base import Resources, Worker
from l2l.workers.local import LocalExecutor
from l2l.workers.pool import Pool, new_executor


class Observer:
    """Hears of a sweep's progress, from any of its threads."""

    def begin(self, experiment: Experiment, total: int) -> None:
        """An experiment of `total` trials starts."""

    def change(self, result: TrialResult) -> None:
        """A trial started or reported."""

    def end(self, result: TrialResult, was_run: bool) -> None:
        """A trial ended, or was found to have ended in an earlier run."""


class _InterruptedError(Exception):
    pass


def run(
    spec: Source,
    *,
    local_dir: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    executor: str = "local",
    address: str | None = None,
) -> list[TrialResult]:
    """Runs what is left of a sweep.

    Args:
        spec: A spec, a mapping of names to specs, or the path of a YAML or JSON file that holds either.
        local_dir: Where results go, in place of the spec's `local_dir`.
        workers: How many trials run at a time. Unset, it is 1 on this machine, and all that fit on Ray.
        executor: `local` or `ray`.
        address: That of a running Ray cluster.

    Returns:
        Each experiment's results, best first. Trials that failed or diverged are among them.

    Raises:
        UserError: Before any trial starts, if one of them can't run or a folder is in use.
    """
    return run_experiments(load(spec, local_dir), workers, executor, address, Observer())


def run_experiments(
    experiments: list[Experiment], workers: int | None, executor: str, address: str | None, observer: Observer
) -> list[TrialResult]:
    """As `run`, for experiments that have been loaded."""
    with ExitStack() as held:
        # Taking the folders that exist refuses a second sweep at once. The others are made only if all is well.
        new_folders = [experiment.folder for experiment in experiments if not experiment.folder.is_dir()]
        for experiment in experiments:
            if experiment.folder not in new_folders:
                held.enter_context(owning(experiment.folder))

        plans = {experiment: _plan(experiment) for experiment in experiments}
        unfinished = [job for jobs in plans.values() for job in jobs if not job.is_finished]
        requests = list(dict.fromkeys(job.resources for job in unfinished))
        place = held.enter_context(closing(new_executor(executor, workers, address, is_needed=bool(unfinished))))
        pool = held.enter_context(closing(Pool(place, TrialRunner, requests, most_workers=len(unfinished))))
        for experiment, jobs in plans.items():
            with experiment.naming_errors():  # Every worker takes part, so that they all load their libraries at once.
                pool.run([job for job in jobs if not job.is_finished], _check_thoroughly)

        for folder in new_folders:
            held.enter_context(owning(folder))
        results = []
        for experiment, jobs in plans.items():
            observer.begin(experiment, len(jobs))
            own_results = _run_experiment(experiment, pool, observer)
            results += own_results
            if _has_too_many_failures(experiment, own_results):
                _warn_of_early_end(experiment, left_out=sum(map(len, plans.values())) - len(results))
                break
        return results


def dry_run(experiments: list[Experiment]) -> dict[Experiment, list[Job]]:
    """Each experiment's trials, checked as far as they can be without data."""
    plans = {experiment: _plan(experiment) for experiment in experiments}
    with closing(Pool(LocalExecutor(workers=1), TrialRunner, requests=[], most_workers=1)) as pool:
        for experiment, jobs in plans.items():
            with experiment.naming_errors():
                pool.run(jobs, lambda worker, job: job.check(worker, Resources(), thorough=False))
    return plans


def _plan(experiment: Experiment) -> list[Job]:
    """All of an experiment's jobs, with the checks that need no worker. A search's draws are stand-ins."""
    records.read_experiment(experiment.folder)
    if experiment.search:
        import_extra("optuna")
    jobs = list(_jobs(experiment, searcher=None))
    with experiment.naming_errors():
        for target in {job.trial.upload_dir for job in jobs if job.trial.upload_dir}:
            uploads.check_target(target)
    return jobs


def _check_thoroughly(worker: Worker[TrialRunner], job: Job) -> None:
    job.check(worker, job.resources, thorough=True)


def _jobs(experiment: Experiment, searcher: Searcher | None) -> Iterator[Job]:
    identities = Identities(experiment.folder)
    for trial in experiment.trials(searcher.draw if searcher else None):
        yield Job(experiment, trial, identities.of(trial))


def _run_experiment(experiment: Experiment, pool: Pool[TrialRunner], observer: Observer) -> list[TrialResult]:
    records.write_experiment(experiment.folder, experiment.name, experiment.spec, experiment.metric, experiment.mode)
    searcher = Searcher(experiment, experiment.search) if experiment.search else None
    started: list[Job] = []
    failed: list[TrialResult] = []

    def next_jobs() -> Iterator[Job]:
        # A search draws each trial's values when a worker is free for it, from all the results so far.
        for job in _jobs(experiment, searcher):
            if _has_too_many_failures(experiment, failed):
                return
            started.append(job)
            if searcher:
                searcher.begin(job)
            yield job

    def on_change(result: TrialResult) -> None:
        if pool.is_closed:
            raise _InterruptedError
        observer.change(result)

    def work(worker: Worker[TrialRunner], job: Job) -> None:
        job.run(worker, on_change)
        if job.result.state == FAILED:
            failed.append(job.result)
        if searcher:
            searcher.end(job)
        observer.end(job.result, was_run=not job.is_finished)

    try:
        pool.run(next_jobs(), work)
    finally:
        _warn_of_doubts(experiment, started)
    return ranked(job.result for job in started)


def _has_too_many_failures(experiment: Experiment, results: list[TrialResult]) -> bool:
    limit = experiment.max_failed_trials
    return limit is not None and sum(result.state == FAILED for result in results) >= limit


def _warn_of_early_end(experiment: Experiment, left_out: int) -> None:
    if left_out > 0:
        warnings.warn(
            f"{experiment.name} reached its max_failed_trials of {experiment.max_failed_trials}, so the sweep ended "
            f"with {left_out} trials left. Running it again goes on",
            stacklevel=1,
        )


def _warn_of_doubts(experiment: Experiment, jobs: list[Job]) -> None:
    stop_keys = [key for job in jobs for key in job.trial.stopping_criterion]
    stopping.warn_of_unreported(stop_keys, (row for job in jobs for row in job.result.rows))
    inherited = sum(job.identity.is_inherited for job in jobs)
    if inherited:
        warnings.warn(
            f"{inherited} trials in {experiment.folder} come from an l2l that knew functions by their bare names. "
            "If they ran other functions of the same names, remove their folders",
            stacklevel=1,
        )
