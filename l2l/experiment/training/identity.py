"""What a run is known by, so that it resumes its own work and no other's."""

import os
from collections.abc import Mapping
from contextlib import suppress

import numpy as np
import tensorflow as tf

from l2l._support.fingerprints import fingerprint, version_1_fingerprint
from l2l._support.importing import import_object
from l2l._support.readable import Json, readable
from l2l._support.user_code import Digests, code_digests, file_digests
from l2l.errors import UserError
from l2l.experiment import version_1
from l2l.experiment.settings import TrainSettings
from l2l.experiment.training.plan import RunProblems
from l2l.meta.binding import batches
from l2l.meta.binding.binding import Binding
from l2l.sweep.code import named_code
from l2l.sweep.spec import WORKER_SETTINGS

_FREE_TO_CHANGE = {"save_path", "data_dir", "log_period", "num_epochs", "compile", "defaults_version", *WORKER_SETTINGS}
_NOT_IN_VERSION_1 = {"target", "min_num_steps", "stagger", "clip_differences", "scale_differences", "net_decay"}
_DIGITS = 12
_NUDGE = 0.1


def fixed_settings(settings: TrainSettings, problems: RunProblems) -> dict[str, Json]:
    """Those that a run can't change when it resumes. A Python object among them is given as a digest."""
    bound = {"problem": problems.training, "evaluation_problem": problems.evaluation}
    fixed = {}
    for name, value in settings:
        if name in _FREE_TO_CHANGE:
            continue
        if _is_plain(value):
            fixed[name] = readable(value)
        else:
            known_by = list(map(_behaviour, bound[name].bindings)) if name in bound else value
            fixed[name] = f"<object {fingerprint(known_by)[:_DIGITS]}>"
    return fixed


def differences(stored: Mapping[str, Json], fixed: Mapping[str, Json]) -> dict[str, Json]:
    """The stored values of the settings that differ. A run is known by its settings, whichever recipe gave them."""
    old = {name: stored.get(name, default_of(name)) for name in fixed if name != "recipe"}
    return {name: value for name, value in old.items() if value != fixed[name]}


def plain_settings(settings: TrainSettings) -> dict[str, Json]:
    """Those of `fixed_settings` that need no problem to be built."""
    return {name: readable(value) for name, value in settings if name not in _FREE_TO_CHANGE and _is_plain(value)}


def named_code_digests(settings: TrainSettings) -> Digests:
    """Those of the modules and files that the settings name. The run must have imported them, under its seed."""
    named = named_code(dict(settings))
    imported = []
    for path in named.import_paths:
        with suppress(UserError):  # It only looks like a path.
            imported.append(import_object(path))
    return code_digests(imported) | file_digests(named.files)


def default_of(name: str) -> Json:
    """What a setting was in a run from before it existed."""
    return version_1.DEFAULTS.get(name)


def digest_of(fixed: dict[str, Json]) -> str:
    """For a folder's name. Newer settings count only if they are used, so that older runs are still found."""
    used = {name: value for name, value in fixed.items() if name not in _NOT_IN_VERSION_1 or value != default_of(name)}
    return version_1_fingerprint(used)


def responses(binding: Binding) -> list[float]:
    """The sizes of its losses and gradients near a start, or none if its batches don't follow the seed."""
    if not batches.is_repeatable(binding):
        return []
    results = tf.nest.flatten([batches.first_evaluation(binding), batches.first_evaluation(binding, _nudged)])
    return [float(np.linalg.norm(result)) for result in results]


def _is_plain(value: object) -> bool:
    if isinstance(value, Mapping):
        return all(map(_is_plain, value.values()))
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, int | float | str | os.PathLike | np.generic)


def _behaviour(binding: Binding) -> Json:
    """A notebook's function may be edited, and may read globals, so neither its name nor its code says what it is."""
    shapes = list(binding.model.shapes.values())
    sizes = [f"{size:.4g}" for size in responses(binding)]  # rounded, for other machines
    return [shapes, sizes] if sizes else shapes


def _nudged(value: tf.Tensor) -> tf.Tensor:
    """Problems may agree at their start, as (x − 1)² and (x + 1)² do at 0."""
    return value + _NUDGE * tf.random.stateless_normal(value.shape, [0, 0], dtype=value.dtype)
