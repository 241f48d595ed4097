"""A run's identity, so that it resumes its own work and no other's."""

import os
from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from l2l._support.fingerprints import fingerprint, version_1_fingerprint
from l2l._support.importing import import_object
from l2l._support.readable import Json, readable
from l2l._support.user_code import Digests, code_digests, file_digests
from l2l.checkpoint.legacy import runs as legacy
from l2l.errors import UserError
from l2l.specs.settings import TrainSettings
from l2l.sweep.code import named_code
from l2l.sweep.spec import WORKER_SETTINGS
from l2l.tasks.base import Task
from l2l.training.plan import RunTasks

_FREE_TO_CHANGE = {"save_path", "data_dir", "log_period", "num_epochs", "compile", "defaults_version", *WORKER_SETTINGS}
_DIGITS = 12


def fixed_settings(settings: TrainSettings, tasks: RunTasks) -> dict[str, Json]:
    """Picks the settings that a run can't change when it resumes. A Python object among them is given as a digest."""
    families = {"problem": tasks.training, "evaluation_problem": tasks.evaluation}
    fixed = {}
    for name, value in settings:
        if name in _FREE_TO_CHANGE:
            continue
        if _is_plain(value):
            fixed[name] = readable(value)
        else:
            known_by = list(map(_behaviour, families[name].tasks)) if name in families else value
            fixed[name] = f"<object {fingerprint(known_by)[:_DIGITS]}>"
    return fixed


def differences(stored: Mapping[str, Json], fixed: Mapping[str, Json]) -> dict[str, Json]:
    """Gives the stored values of the settings that differ. It doesn't matter which recipe gave them."""
    old = {name: legacy.stored_value(stored, name) for name in fixed if name != "recipe"}
    return {name: value for name, value in old.items() if value != fixed[name]}


def plain_settings(settings: TrainSettings) -> dict[str, Json]:
    """Picks those of the `fixed_settings` that need no problem to be built."""
    return {name: readable(value) for name, value in settings if name not in _FREE_TO_CHANGE and _is_plain(value)}


def named_code_digests(settings: TrainSettings) -> Digests:
    """Digests the modules and files that the settings name. The run must have imported them, under its seed."""
    named = named_code(dict(settings))
    imported = []
    for path in named.import_paths:
        with suppress(UserError):  # It only looks like a path.
            imported.append(import_object(path))
    return code_digests(imported) | file_digests(named.files)


def digest_of(fixed: dict[str, Json]) -> str:
    """Digests a run's settings, for the name of its folder."""
    return version_1_fingerprint(legacy.naming_settings(fixed))


def _is_plain(value: object) -> bool:
    if isinstance(value, Mapping):
        return all(map(_is_plain, value.values()))
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, int | float | str | os.PathLike | np.generic)


def _behaviour(task: Task) -> Json:
    """Describes a task by what it computes. A notebook's function may read globals, so its code wouldn't do."""
    shapes = list(task.model.shapes.values())
    sizes = [f"{size:.4g}" for size in task.probe()]  # rounded, for other machines
    return [shapes, sizes] if sizes else shapes
