"""Optuna's part in a sweep: it draws the spec's random values, and stops poor trials early.

The study lives in memory. Its draws are logged, so that a rerun makes the same trials and tells it their results.
"""

import json
import math
import threading
from functools import partial
from typing import TYPE_CHECKING

from l2l._support.files import write_atomically
from l2l._support.fingerprints import version_1_fingerprint
from l2l._support.importing import import_extra
from l2l._support.seeds import derive_seed
from l2l.results import records
from l2l.results.rows import ITERATION, Row, flat, is_number
from l2l.results.trials import DIVERGED, FAILED, PRUNED
from l2l.space import trees
from l2l.space.distributions import Choice, Range
from l2l.sweep.experiments import Experiment
from l2l.sweep.job import Job
from l2l.sweep.spec import SearchOptions

if TYPE_CHECKING:
    import optuna

_DIRECTIONS = {"min": "minimize", "max": "maximize"}
_NEVER = 2**62  # TPE draws at random until it has seen this many trials.


class Searcher:
    """An experiment's study. For each job in turn, `draw` is called for its values, and then `begin`."""

    def __init__(self, experiment: Experiment, options: SearchOptions) -> None:
        self._optuna = import_extra("optuna")
        self._optuna.logging.set_verbosity(self._optuna.logging.ERROR)
        pruner = self._optuna.pruners.NopPruner()
        if options.halving:
            pruner = self._optuna.pruners.SuccessiveHalvingPruner(options.min_iterations, options.reduction_factor)
        self._study = self._optuna.create_study(direction=_DIRECTIONS[experiment.mode], pruner=pruner)
        self._startup_trials = options.startup_trials if options.sampler == "tpe" else _NEVER
        self._metric = str(experiment.metric)
        self._log = experiment.folder / records.SEARCH
        self._drawn = records.read(self._log)
        self._lock = threading.Lock()
        self._next_trial: optuna.Trial | None = None
        self._running: dict[Job, optuna.Trial] = {}

    def draw(self, name: str, path: trees.Path, distribution: Choice | Range) -> trees.Tree:
        """Draws the next job's value at `path`."""
        parameter = f"{trees.place(path)} {version_1_fingerprint(distribution)[:8]}"
        name = f"{name} {parameter}"
        sampler = self._optuna.samplers.TPESampler(
            seed=derive_seed(name), n_startup_trials=self._startup_trials, multivariate=False
        )
        if name in self._drawn:
            sampler.sample_independent = lambda *_: self._drawn[name]
        with self._lock:
            self._study.sampler = sampler
            self._next_trial = self._next_trial or self._study.ask()
            self._drawn[name] = _suggest(self._next_trial, parameter, distribution)
        if isinstance(distribution, Choice):
            return distribution.options[self._drawn[name]]
        return self._drawn[name]

    def begin(self, job: Job) -> None:
        """Ties the job to the values drawn since the last call."""
        with self._lock:
            if not job.is_finished:
                write_atomically(self._log, json.dumps(self._drawn).encode())
            self._running[job] = self._next_trial or self._study.ask()
            self._next_trial = None
            job.should_prune = partial(self._should_prune, self._running[job])

    def end(self, job: Job) -> None:
        """Tells the study how the job went."""
        result = job.result
        states = self._optuna.trial.TrialState
        with self._lock:
            trial = self._running.pop(job)
            if result.state == DIVERGED:  # The sampler should learn to keep away.
                self._study.tell(trial, math.inf if result.mode == "min" else -math.inf)
            elif result.cause == PRUNED:
                self._study.tell(trial, state=states.PRUNED)
            elif result.state == FAILED or result.score is None:
                self._study.tell(trial, state=states.FAIL)
            else:
                self._study.tell(trial, result.score)

    def _should_prune(self, trial: "optuna.Trial", row: Row) -> bool:
        value = flat(row).get(self._metric, "missing")
        if value is None:  # It isn't finite. Optuna stops a NaN at its next comparison.
            value = math.nan
        elif not is_number(value):
            return False
        with self._lock:
            if row[ITERATION] > trial.user_attrs.get("reported", 0):  # A retry may repeat rows.
                trial.report(value, row[ITERATION])
                trial.set_user_attr("reported", row[ITERATION])
            return bool(trial.should_prune())


def _suggest(trial: "optuna.Trial", name: str, distribution: Choice | Range) -> trees.Tree:
    """Asks Optuna for a number in the range, or for an option's index."""
    if isinstance(distribution, Choice):
        return trial.suggest_categorical(name, range(len(distribution.options)))
    if distribution.kind == "randint":
        return trial.suggest_int(name, distribution.low, distribution.high - 1)
    return trial.suggest_float(name, distribution.low, distribution.high, log=distribution.kind == "loguniform")
