"""How a trial that is a command gets its settings and reports its results."""

import json
import os
from pathlib import Path
from typing import Any

from l2l._support.fingerprints import readable
from l2l.errors import UserError

VARIABLES = ("L2L_HYPER_CONFIG", "MINDINSIGHT_HYPER_CONFIG")
REPORT_VARIABLE = "L2L_REPORT_FILE"
MAX_LENGTH = 100_000


class HyperConfigEnvError(UserError):
    """The environment has no settings, or too long a text."""


class HyperConfigError(UserError):
    """The settings in the environment are malformed."""


def _nested(value: Any) -> Any:
    if type(value) is dict:
        return AttributeDict(value)
    return type(value)(map(_nested, value)) if type(value) in (list, tuple) else value


class AttributeDict(dict[Any, Any]):
    """A dict whose keys, and those of the dicts within it, are also attributes."""

    def __init__(self, /, *arguments: Any, **named: Any) -> None:
        super().__init__({key: _nested(value) for key, value in dict(*arguments, **named).items()})

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f'there is no "{name}" (keys: {", ".join(map(str, self))})')
        return self[name]

    def __setitem__(self, key: Any, value: Any) -> None:
        super().__setitem__(key, _nested(value))

    __setattr__ = __setitem__

    def __delattr__(self, name: str) -> None:
        self.__getattr__(name)
        del self[name]

    def copy(self) -> "AttributeDict":
        return AttributeDict(self)


class HyperConfig:
    def __init__(self) -> None:
        name = next((name for name in VARIABLES if os.environ.get(name)), None)
        if name is None:
            raise HyperConfigEnvError(f"neither {' nor '.join(VARIABLES)} is set; run this program from a sweep")
        if len(text := os.environ[name]) > MAX_LENGTH:
            raise HyperConfigEnvError(f"{name} is longer than the limit of {MAX_LENGTH:,} characters")
        try:
            settings = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise HyperConfigError(f"{name} is not JSON: {error}") from None
        match settings:
            case {"summary_dir": str(folder), "params": dict(params)}:
                self.summary_dir = os.path.realpath(folder)
                self.params = AttributeDict(params)
                self.custom_lineage_data = settings.get("custom_lineage_data")
            case _:
                raise HyperConfigError(
                    f'{name} should be a JSON object with a text "summary_dir" and an object "params"'
                )

    def report(self, **results: Any) -> None:
        """Adds a result row, which the sweep's `stop` and `metric` see."""
        path = Path(os.environ.get(REPORT_VARIABLE) or Path(self.summary_dir, "result.json"))
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(readable(results)) + "\n")
