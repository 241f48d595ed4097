"""Runs a sweep: checks all of it first, and then keeps each worker busy."""

import os
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

from l2l._support.files import owning, set_aside
from l2l._support.importing import import_extra
from l2l._support.user_code import edited
from l2l.errors import listing
from l2l.results import records, uploads
from l2l.results.rows import flat
from l2l.results.trial_folder import trial_records
from l2l.results.trials import FAILED, TrialResult, ranked
from l2l.sweep import stopping
from l2l.sweep.code import TrialCode
from l2l.sweep.experiments import Experiment, Source, load
from l2l.sweep.identities import Identities
from l2l.sweep.job import Job
from l2l.sweep.runner import TrialRunner
from l2l.sweep.search import Searcher
from l2l.sweep.spec import TRAIN
from l2l.workers.base import Resources, Worker
from l2l.workers.local import LocalExecutor
from l2l.workers.pool import Pool, new_executor


class Observer:
    """Hears of a sweep's progress, from any of its threads."""

    def begin(self, experiment: Experiment, total: int) -> None:
        """Is called when an experiment of `total` trials starts."""

    def change(self, result: TrialResult) -> None:
        """Is called when a trial starts or reports."""

    def end(self, result: TrialResult, was_run: bool) -> None:
        """Is called when a trial ends, or is found to have ended in an earlier run."""


class _Plan(NamedTuple):
    """An experiment before it runs."""

    jobs: list[Job]
    superseded: list[Path]  # earlier results that no longer count
    edits: list[str]  # the names of the code that has changed since those


class _InterruptedError(Exception):
    pass


def run(
    spec: Source,
    *,
    local_dir: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    executor: str = "local",
    address: str | None = None,
    fresh: bool = False,
) -> list[TrialResult]:
    """Runs what is left of a sweep, and the trials whose code has been edited.

    Args:
        spec: A spec, a mapping of names to specs, or the path of a YAML or JSON file that holds either.
        local_dir: Where results go, in place of the spec's `local_dir`.
        workers: How many trials run at a time. Unset, it is 1 on this machine, and all that fit on Ray.
        executor: `local` or `ray`.
        address: The address of a running Ray cluster.
        fresh: Whether to run every trial anew. Earlier results are then moved into a subfolder.

    Returns:
        Each experiment's results, best first. Trials that failed or diverged are among them.

    Raises:
        UserError: Before any trial starts, if one of them can't run or a folder is in use. After the first trial, if it
            never reported a key of `stop`.
    """
    return run_experiments(load(spec, local_dir), workers, executor, address, Observer(), fresh)


def run_experiments(
    experiments: list[Experiment],
    workers: int | None,
    executor: str,
    address: str | None,
    observer: Observer,
    fresh: bool,
) -> list[TrialResult]:
    """Runs what is left of experiments that have been loaded, and tells an observer of their progress."""
    with ExitStack() as held:
        # Taking the folders that exist refuses a second sweep at once. The others are made only if all is well.
        new_folders = [experiment.folder for experiment in experiments if not experiment.folder.is_dir()]
        for experiment in experiments:
            if experiment.folder not in new_folders:
                held.enter_context(owning(experiment.folder))

        code = TrialCode()
        planned = {experiment: _plan(experiment, code, fresh) for experiment in experiments}
        plans = {experiment: plan.jobs for experiment, plan in planned.items()}
        unfinished = [job for jobs in plans.values() for job in jobs if not job.is_finished]
        requests = list(dict.fromkeys(job.resources for job in unfinished))
        place = new_executor(executor, workers, address, is_needed=bool(unfinished))
        pool = held.enter_context(closing(Pool(place, TrialRunner, requests, size=len(unfinished))))
        pool.ready()  # for its errors, which are no one experiment's
        for experiment, jobs in plans.items():
            with experiment.naming_errors():  # Every worker takes part, so that they all load their libraries at once.
                pool.share([job for job in jobs if not job.is_finished], _check_thoroughly)

        for folder in new_folders:
            held.enter_context(owning(folder))
        results = []
        for experiment, jobs in plans.items():
            observer.begin(experiment, len(jobs))
            _set_aside(experiment, planned[experiment])
            ended = _run_experiment(experiment, code, pool, observer)
            results += ended
            if _has_too_many_failures(experiment, ended):
                _warn_of_early_end(experiment, left_out=sum(map(len, plans.values())) - len(results))
                break
        return results


def dry_run(experiments: list[Experiment], fresh: bool) -> dict[Experiment, list[Job]]:
    """Lists each experiment's trials, checked as far as they can be without data."""
    code = TrialCode()
    plans = {experiment: _plan(experiment, code, fresh).jobs for experiment in experiments}
    with closing(Pool(LocalExecutor(workers=1), TrialRunner, requests=[], size=1)) as pool:
        for experiment, jobs in plans.items():
            with experiment.naming_errors():
                pool.share(jobs, lambda worker, job: job.check(worker, Resources(), thorough=False))
    return plans


def _plan(experiment: Experiment, code: TrialCode, is_fresh: bool) -> _Plan:
    """Lists all of an experiment's jobs, with the checks that need no worker. A search's draws are stand-ins."""
    records.read_experiment(experiment.folder)
    if experiment.search:
        import_extra("optuna")
    stored = trial_records(experiment.folder)
    jobs = list(_jobs(experiment, {} if is_fresh else stored, code, searcher=None))
    with experiment.naming_errors():
        for target in {job.trial.upload_dir for job in jobs if job.trial.upload_dir}:
            uploads.check_target(target)
    if is_fresh:
        superseded = [folder for folder in stored if (folder / records.TRIAL).exists()]
        plan = _Plan(jobs, [*superseded, *experiment.folder.glob(records.SEARCH)], edits=[])
    else:
        edits = _edits(jobs, stored)
        plan = _Plan(jobs, list(edits), edits=sorted(set().union(*edits.values())))
    for job in jobs:
        job.is_finished &= job.result.folder not in plan.superseded
    return plan


def _edits(jobs: list[Job], stored: dict[Path, records.Record]) -> dict[Path, list[str]]:
    """Finds the stored trials whose code has changed, with the names of what did. Some may have left the grid."""
    code_of = {job.result.folder: job.code for job in jobs}
    edits = {folder: edited(stored[folder].get("code", {}), code_of[folder]) for folder in stored if folder in code_of}
    changed = set().union(*edits.values())
    # Closures and lambdas share their names, so another one of a name is no sign of an edit.
    present = {name: digest for job in jobs for name, digest in job.code.items() if "<" not in name or name in changed}
    edits |= {
        folder: edited(record.get("code", {}), present) for folder, record in stored.items() if folder not in edits
    }
    return {folder: names for folder, names in edits.items() if names}


def _set_aside(experiment: Experiment, plan: _Plan) -> None:
    if not plan.superseded:
        return
    place = set_aside(plan.superseded, experiment.folder)
    if plan.edits:
        warnings.warn(
            f"{len(plan.superseded)} trials are from before a change to {listing(plan.edits)}. "
            f"They have moved to {place}, and start anew.",
            stacklevel=1,
        )


def _check_thoroughly(worker: Worker[TrialRunner], job: Job) -> None:
    job.check(worker, job.resources, thorough=True)


def _jobs(
    experiment: Experiment, stored: dict[Path, records.Record], code: TrialCode, searcher: Searcher | None
) -> Iterator[Job]:
    identities = Identities(experiment.folder, stored)
    for trial in experiment.trials(searcher.draw if searcher else None):
        yield Job(experiment, trial, identities.of(trial), code.of(trial))


def _run_experiment(
    experiment: Experiment, code: TrialCode, pool: Pool[TrialRunner], observer: Observer
) -> list[TrialResult]:
    records.write_experiment(experiment.folder, experiment.name, experiment.spec, experiment.metric, experiment.mode)
    searcher = Searcher(experiment, experiment.search) if experiment.search else None
    started: list[Job] = []
    failed: list[TrialResult] = []
    reported: dict[str, None] = {}  # the names of all results so far

    def next_jobs() -> Iterator[Job]:
        # A search draws each trial's values when a worker is free for it, from all the results so far.
        for job in _jobs(experiment, trial_records(experiment.folder), code, searcher):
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
        reported.update((name, None) for row in job.result.rows for name in flat(row))
        if not job.is_finished and job.result.cause is None:
            with experiment.naming_errors():
                stopping.check_keys(job.trial.stopping_criterion, list(reported))

    try:
        pool.share(next_jobs(), work)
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
    if any(job.trial.run == TRAIN and job.identity.defaults_version == 1 and not job.is_finished for job in jobs):
        warnings.warn(
            f"The trials in {experiment.folder} keep the defaults that their sweep began with; "
            "--fresh starts anew with today's.",
            stacklevel=1,
        )
    inherited = sum(job.identity.is_inherited for job in jobs)
    if inherited:
        warnings.warn(
            f"{inherited} trials in {experiment.folder} come from an l2l that knew functions by their bare names. "
            "If they ran other functions of the same names, remove their folders",
            stacklevel=1,
        )
