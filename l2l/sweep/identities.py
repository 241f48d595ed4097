"""What a trial is known by from one run of its sweep to the next."""

import inspect
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from l2l._support.fingerprints import fingerprint, function_outline, version_1_fingerprint
from l2l.results.writing import trial_folders
from l2l.space.tags import safe_name
from l2l.sweep.spec import TRAIN, WORKER_SETTINGS, Config
from l2l.sweep.trials import Trial, repetition

_DIGITS = 12
_WORKER_KEYS = WORKER_SETTINGS | {name.replace("_", "-") for name in WORKER_SETTINGS}


class Identity(NamedTuple):
    """A trial's digests, and its folder."""

    trial: str
    group: str  # the same for the repeats of a variant
    folder: Path
    is_inherited: bool  # whether version 1 made the folder, and knew the trial's functions by their bare names


class Identities:
    """Names an experiment's trials, which must be given in order, and finds their folders."""

    def __init__(self, experiment_folder: Path) -> None:
        self._experiment_folder = experiment_folder
        self._folders = trial_folders(experiment_folder)
        self._current = _Namer(fingerprint)
        self._version_1 = _Namer(version_1_fingerprint)

    def of(self, trial: Trial) -> Identity:
        """The next trial's identity."""
        identity, group = self._current.name(_run_identity(trial), trial)
        old_identity = self._version_1.name(trial.trainable_name, trial)[0] if self._folders else None
        if identity in self._folders:
            return Identity(identity, group, self._folders[identity], is_inherited=False)
        if old_identity in self._folders:
            return Identity(identity, group, self._folders[old_identity], is_inherited=True)
        values = safe_name(trial.label.partition("_")[2])
        name = f"{values}_{identity}" if values else identity
        return Identity(identity, group, self._experiment_folder / name, is_inherited=False)


class _Namer:
    def __init__(self, digest: Callable[[object], str]) -> None:
        self._digest = digest
        self._occurrences: Counter[tuple[str, tuple[int, ...]]] = Counter()  # A grid may list a variant twice.

    def name(self, run: object, trial: Trial) -> tuple[str, str]:
        variant = self._digest([run, _lasting_config(trial), trial.restore_path])
        numbers = repetition(trial.repeat, trial.seed_index)
        self._occurrences[variant, numbers] += 1
        identity = self._digest([variant, *numbers, self._occurrences[variant, numbers]])
        return identity[:_DIGITS], variant[:_DIGITS]


def _lasting_config(trial: Trial) -> Config:
    """A training's result doesn't depend on who runs its episodes, so it may go on with other workers."""
    if trial.run != TRAIN or not trial.config.keys() & _WORKER_KEYS:
        return trial.config
    return {key: value for key, value in trial.config.items() if key not in _WORKER_KEYS}


def _run_identity(trial: Trial) -> object:
    """A function that has a name may be edited without making its trials new."""
    if not callable(trial.run):
        return trial.trainable_name
    if inspect.isfunction(trial.run) and trial.run.__name__ != "<lambda>":
        return function_outline(trial.run)
    return trial.run
