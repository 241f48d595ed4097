"""The command that evaluates a run's nets."""

import json
import shlex
from collections.abc import Mapping
from pathlib import Path

from l2l._support.readable import Json

_PROBLEM_SETTINGS = ("problem", "mode", "data_dir", "target", "num_steps")


def evaluate_command(config: Mapping[str, Json], nets: Path) -> str:
    """Writes the `l2l evaluate` command for the nets that `config` trained, quoted for a shell."""
    settings = {key.replace("-", "_"): value for key, value in config.items()}
    words = ["l2l", "evaluate"]
    for name in _PROBLEM_SETTINGS:
        value = settings.get(name)
        if value is not None:
            words.append(f"--{name}={value if isinstance(value, str) else json.dumps(value)}")
    is_here = nets.is_relative_to(Path.cwd())
    words.append(f"--path={nets.relative_to(Path.cwd()) if is_here else nets}")
    words += [f"--import={module}" for module in _net_modules(settings)]
    return shlex.join(words)


def _net_modules(settings: Mapping[str, Json]) -> list[str]:
    configs = [settings, *(settings.get("nets") or {}).values()]
    classes = [config.get("net") for config in configs]
    return sorted({name.partition(":")[0] for name in classes if isinstance(name, str) and ":" in name})
