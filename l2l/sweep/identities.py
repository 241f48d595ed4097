"""Trials' identities, by which a sweep that runs again finds their folders."""

import inspect
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, cast

from l2l._support.fingerprints import fingerprint, function_outline
from l2l._support.importing import import_object
from l2l._support.readable import readable
from l2l.checkpoint.legacy.trials import find_by_params
from l2l.errors import UserError
from l2l.results import records
from l2l.results.records import Record
from l2l.space.placeholders import storable
from l2l.space.tags import safe_name
from l2l.sweep.spec import DEFAULTS_VERSION, TRAIN, WORKER_SETTINGS, Config
from l2l.sweep.trials import Trial, repetition

_DIGITS = 12
_SETTINGS_PATH = "l2l.specs.settings:lasting_settings"
_WORKER_KEYS = WORKER_SETTINGS | {name.replace("_", "-") for name in WORKER_SETTINGS}


class Identity(NamedTuple):
    """A trial's digests, and its folder."""

    trial: str
    group: str  # the same for the repeats of a variant
    folder: Path
    is_inherited: bool  # whether version 1 made the folder, and knew the trial's functions by their bare names
    defaults_version: int  # of training's defaults


class Identities:
    """Names an experiment's trials, which must be given in order, and finds their folders."""

    def __init__(self, experiment_folder: Path, stored: dict[Path, Record]) -> None:
        self._experiment_folder = experiment_folder
        self._stored = stored
        # A folder's name ends with its identity, unless its record has a newer one.
        self._folders = {
            record.get("identity", folder.name.rpartition("_")[2]): folder for folder, record in stored.items()
        }
        self._trainings = [record for record in stored.values() if record.get("run") == TRAIN and "config" in record]
        # New trials get the defaults of the old, beside which they will be ranked.
        self._defaults_version = min(map(_defaults_version, self._trainings), default=DEFAULTS_VERSION)
        self._without_identity = {
            folder: (record, records.read(folder / records.PARAMS))
            for folder, record in stored.items()
            if record and "identity" not in record
        }
        self._current = _Namer()
        self._respelled = _Namer()

    def of(self, trial: Trial) -> Identity:
        """Gives the next trial's identity."""
        identity, group = self._current.name(_run_identity(trial), trial)
        folder = self._folders.pop(identity, None) or self._with_same_settings(trial)
        is_inherited = False
        if folder is None and self._without_identity and not trial.seed_index:
            params = readable(storable(trial.config))
            folder = find_by_params(self._without_identity, trial.trainable_name, trial.repeat, params)
            is_inherited = folder is not None
        if folder:
            self._without_identity.pop(folder, None)
        if folder is None:
            values = safe_name(trial.label.partition("_")[2])
            folder = self._experiment_folder / (f"{values}_{identity}" if values else identity)
        record = self._stored.get(folder)
        version = _defaults_version(record) if record else self._defaults_version
        return Identity(identity, group, folder, is_inherited, version)

    def _with_same_settings(self, trial: Trial) -> Path | None:
        """Finds a training's folder from when its config spelled the same settings otherwise, or left one out."""
        if trial.run != TRAIN or not self._trainings:
            return None
        config = self._configs_by_settings.get(_settings_digest(trial.config, self._defaults_version))
        if config is None:
            return None
        identity, _ = self._respelled.name(TRAIN, replace(trial, config=config))
        return self._folders.pop(identity, None)

    @cached_property
    def _configs_by_settings(self) -> dict[str | None, Config]:
        digests = [
            (_settings_digest(record["config"], _defaults_version(record)), record["config"])
            for record in self._trainings
        ]
        return {digest: config for digest, config in digests if digest}


def _defaults_version(record: Record) -> int:
    return record.get("defaults_version", 1)


def _settings_digest(config: Config, defaults_version: int) -> str | None:
    lasting_settings = cast(Callable[[Config], object], import_object(_SETTINGS_PATH))
    try:
        return fingerprint(lasting_settings(config | {"defaults_version": defaults_version}))
    except UserError:
        return None


class _Namer:
    def __init__(self) -> None:
        self._occurrences: Counter[tuple[str, tuple[int, ...]]] = Counter()  # A grid may list a variant twice.

    def name(self, run: object, trial: Trial) -> tuple[str, str]:
        variant = fingerprint([run, _lasting_config(trial), trial.restore_path])
        numbers = repetition(trial.repeat, trial.seed_index)
        self._occurrences[variant, numbers] += 1
        identity = fingerprint([variant, *numbers, self._occurrences[variant, numbers]])
        return identity[:_DIGITS], variant[:_DIGITS]


def _lasting_config(trial: Trial) -> Config:
    """Drops a training's worker settings from its config, since its result doesn't depend on them."""
    if trial.run != TRAIN or not trial.config.keys() & _WORKER_KEYS:
        return trial.config
    return {key: value for key, value in trial.config.items() if key not in _WORKER_KEYS}


def _run_identity(trial: Trial) -> object:
    """Identifies what a trial runs. A named function stays the same when it is edited, which `TrialCode` notices."""
    if not callable(trial.run):
        return trial.trainable_name
    if inspect.isfunction(trial.run) and trial.run.__name__ != "<lambda>":
        return function_outline(trial.run)
    return trial.run
