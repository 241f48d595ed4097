"""The problem that saved nets were trained on, for an evaluation that names none."""

import json
import os
import shlex
from collections.abc import Iterable

from l2l._support.readable import Json
from l2l._support.validation import parse
from l2l.checkpoint import net_file
from l2l.checkpoint import state as checkpoints
from l2l.checkpoint.folders import files_at
from l2l.errors import UserError, inside
from l2l.results import records
from l2l.results.reading import nets_within
from l2l.specs.net_specs import place_of
from l2l.specs.settings import EvaluateSettings, train_settings

_PROBLEM_SETTINGS = ("problem", "mode", "data_dir", "target", "num_steps")
_ORIGINALS_PROBLEM = "simple"
_PYTHON_OBJECTS = ("<object ", "__ref_ph")  # as a run and as a trial store one


def with_problem(settings: EvaluateSettings, sources: Iterable[object]) -> EvaluateSettings:
    """Fills in the problem that the optimizers were trained on, with its settings, if the settings name none."""
    if settings.problem is not None:
        return settings
    with inside("path"):
        stored = [_stored_settings(source) for source in sources]
    runs = [settings_of_run for settings_of_run in stored if settings_of_run]
    if stored and not runs:
        raise UserError("is required, since the nets don't come from a run that names its problem", "problem")
    if any(run["problem"] != runs[0]["problem"] for run in runs):
        raise UserError("is required, since the runs were trained on different problems", "problem")
    values = runs[0] if runs else {"problem": _ORIGINALS_PROBLEM}
    _refuse_users_code(values["problem"])
    given = {name: value for name, value in settings if name in settings.model_fields_set and name != "problem"}
    return parse(EvaluateSettings, values | given)


def _stored_settings(source: object) -> dict[str, Json]:
    """Reads the problem's settings from the run or the trial that the nets are from, if they are from one."""
    if not isinstance(source, str | os.PathLike):
        return {}
    place = nets_within(place_of(source))
    files = files_at(place)
    if not all(net_file.read(file).description for file in files.values()):
        return {"problem": _ORIGINALS_PROBLEM}  # as its evaluate.py would have it

    folder = place.parent if place.is_file() else place
    if folder.name in (records.NETS, records.LAST_NETS) and not (folder / checkpoints.FILE).exists():
        folder = folder.parent
    if (folder / records.PARAMS).is_file():
        config = {key.replace("-", "_"): value for key, value in records.read(folder / records.PARAMS).items()}
        wanted = {name: config[name] for name in (*_PROBLEM_SETTINGS, "recipe") if name in config}
        version = records.read(folder / records.TRIAL).get("defaults_version", 1)
        stored = dict(train_settings(wanted | {"defaults_version": version}))
    elif (folder / checkpoints.FILE).is_file():
        saved = checkpoints.read(folder / checkpoints.FILE)
        stored = {"target": "training", "data_dir": saved.get("data_dir")} | saved.get("settings", {})
    else:
        return {}
    return {name: stored[name] for name in _PROBLEM_SETTINGS if name in stored} if "problem" in stored else {}


def _refuse_users_code(problem: Json) -> None:
    """Refuses a stored problem that names the user's code, since a file never decides what is imported or run."""
    texts = list(_texts_in(problem))
    if any(text.startswith(_PYTHON_OBJECTS) for text in texts):
        raise UserError("is required, since the run's problem was a Python object", "problem")
    if any(":" in text or text == "eval" for text in texts):
        written = shlex.quote(problem if isinstance(problem, str) else json.dumps(problem))
        raise UserError(f"the run's problem is code of its own, which only you may name; give --problem {written}")


def _texts_in(value: Json) -> Iterable[str]:
    if isinstance(value, dict):
        value = list(value.items())
    if isinstance(value, list | tuple):
        return [text for item in value for text in _texts_in(item)]
    return [value] if isinstance(value, str) else []
