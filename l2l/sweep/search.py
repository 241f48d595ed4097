"""Optuna's part in a sweep: it draws the spec's random values, and stops poor trials early.

The study lives in memory. Its draws are logged, so that a rerun makes the same trials and tells it their results.
"""

import json
import threading
from typing import Any

from l2l._support.files import write_atomically
from l2l._support.fingerprints import fingerprint
from l2l._support.importing import import_extra
from l2l._support.seeds import derive_seed
from l2l.results import records
from l2l.results.records import TrialResult
from l2l.results.rows import Row, flat
from l2l.space import trees
from l2l.space.distributions import Choice, Range
from l2l.sweep.experiments import Experiment
from l2l.sweep.trials import Search

LOG = "search.json"


class Searcher:
    def __init__(self, experiment: Experiment, options: Search) -> None:
        self._optuna = optuna = import_extra("optuna")
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._options, self._metric, self._path = options, experiment.metric, experiment.folder / LOG
        halving = optuna.pruners.SuccessiveHalvingPruner(options.min_iterations, options.reduction_factor)
        self._study = optuna.create_study(
            direction={"min": "minimize", "max": "maximize"}[experiment.mode],
            pruner=halving if options.halving else optuna.pruners.NopPruner(),
        )
        self._drawn = records.read_json(self._path)
        self._lock = threading.Lock()
        self._next: Any = None

    def draw(self, name: str, path: trees.Path, distribution: Choice | Range) -> Any:
        """The next trial's value at `path`."""
        parameter = f"{trees.place(path)} {fingerprint(distribution)[:8]}"
        name, samplers = f"{name} {parameter}", self._optuna.samplers
        with self._lock:
            startup = self._options.startup_trials if self._options.sampler == "tpe" else 2**62
            sampler = samplers.TPESampler(seed=derive_seed(name), n_startup_trials=startup, multivariate=False)
            self._study.sampler = sampler
            self._next = trial = self._next or self._study.ask()
            if name in self._drawn:
                sampler.sample_independent = lambda *arguments: self._drawn[name]
            value = self._drawn[name] = _suggest(trial, parameter, distribution)
        return distribution.options[value] if isinstance(distribution, Choice) else value

    def begin(self, is_new: bool) -> Any:
        """Optuna's trial for the values drawn since the last call."""
        with self._lock:
            if is_new:
                write_atomically(self._path, json.dumps(self._drawn).encode())
            trial, self._next = self._next or self._study.ask(), None
            return trial

    def should_stop(self, trial: Any, row: Row) -> bool:
        if not records.is_number(value := flat(row).get(self._metric or "")):
            return False
        with self._lock:
            if row["training_iteration"] > trial.user_attrs.get("reported", 0):  # A retry may repeat rows.
                trial.report(value, row["training_iteration"])
                trial.set_user_attr("reported", row["training_iteration"])
            return bool(trial.should_prune())

    def end(self, trial: Any, result: TrialResult) -> None:
        states = self._optuna.trial.TrialState
        with self._lock:
            if result.state == records.DIVERGED:  # The sampler should learn to keep away.
                self._study.tell(trial, float("inf") if result.mode == "min" else float("-inf"))
            elif result.cause == records.PRUNED:
                self._study.tell(trial, state=states.PRUNED)
            elif result.state == records.FAILED or result.score is None:
                self._study.tell(trial, state=states.FAIL)
            else:
                self._study.tell(trial, result.score)


def _suggest(trial: Any, name: str, distribution: Choice | Range) -> Any:
    if isinstance(distribution, Choice):
        return trial.suggest_categorical(name, range(len(distribution.options)))
    if distribution.kind == "randint":
        return trial.suggest_int(name, distribution.low, distribution.high - 1)
    return trial.suggest_float(name, distribution.low, distribution.high, log=distribution.kind == "loguniform")
