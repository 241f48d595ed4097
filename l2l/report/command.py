"""The commands that evaluate a run's nets, and that train them again."""

import json
import shlex
from collections.abc import Mapping
from pathlib import Path

from l2l._support.readable import Json
from l2l._support.shareable import OBJECT
from l2l.checkpoint.legacy import defaults as version_1
from l2l.checkpoint.provenance import Training

_PROBLEM_SETTINGS = ("problem", "mode", "data_dir", "target", "num_steps")
_OBSTACLES = {
    "repeat": "it was a later repeat or seed of a sweep",
    "restored": "it went on from another run's checkpoint",
    "meta_minimize": "it was trained by a loop around meta_minimize",
}


def evaluate_command(config: Mapping[str, Json], nets: Path) -> str:
    """Writes the `l2l evaluate` command for the nets that `config` trained, quoted for a shell."""
    settings = {key.replace("-", "_"): value for key, value in config.items()}
    words = ["l2l", "evaluate"]
    for name in _PROBLEM_SETTINGS:
        value = settings.get(name)
        if value is not None:
            words.append(_flag(name, value))
    is_here = nets.is_relative_to(Path.cwd())
    words.append(f"--path={nets.relative_to(Path.cwd()) if is_here else nets}")
    words += [f"--import={module}" for module in _net_modules(settings)]
    return shlex.join(words)


def train_command(training: Training) -> str | None:
    """Writes the `l2l train` command that repeats a training, quoted for a shell, if there is one.

    It spells the settings out over the recipe `original`, whose defaults never change.
    """
    if obstacle_to_command(training):
        return None
    settings = {"problem": training.problem, "num_steps": training.horizon, "seed": training.seed} | training.settings
    flags = [
        _flag(name, value)
        for name, value in settings.items()
        if name == "problem" or (name in version_1.DEFAULTS and value != version_1.DEFAULTS[name])
    ]
    return shlex.join(["l2l", "train", "--recipe=original", *flags])


def obstacle_to_command(training: Training) -> str | None:
    """Says why no command repeats a training."""
    if training.kind in _OBSTACLES:
        return _OBSTACLES[training.kind]
    given = {"problem": training.problem} | training.settings
    objects = [name for name, value in given.items() if OBJECT in json.dumps(value)]
    return f"its {objects[0]} was a Python object, and not a name such as package.module:function" if objects else None


def _flag(name: str, value: Json) -> str:
    if value is True:
        return f"--{name}"
    return f"--{name}={value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"


def _net_modules(settings: Mapping[str, Json]) -> list[str]:
    configs = [settings, *(settings.get("nets") or {}).values()]
    classes = [config.get("net") for config in configs]
    return sorted({name.partition(":")[0] for name in classes if isinstance(name, str) and ":" in name})
