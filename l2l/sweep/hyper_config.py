"""HyperConfig, through which a trial that is a command gets its settings and reports its results."""

import json
import os
from pathlib import Path
from typing import Any

from l2l._support.readable import Json, readable
from l2l.errors import UserError

VARIABLES = ("L2L_HYPER_CONFIG", "MINDINSIGHT_HYPER_CONFIG")
REPORT_VARIABLE = "L2L_REPORT_FILE"
MAX_LENGTH = 100_000  # characters


class HyperConfigEnvError(UserError):
    """The environment has no settings, or too long a text."""


class HyperConfigError(UserError):
    """The settings in the environment are malformed."""


class AttributeDict(dict[Any, Json]):
    """A dict whose keys, and those of the dicts within it, are also attributes. It is made as a dict is.

    Examples:
        >>> AttributeDict({"net": {"layers": [20]}}).net.layers
        [20]
    """

    def __init__(self, /, *arguments: Json, **named: Json) -> None:
        super().__init__({key: _with_attributes(value) for key, value in dict(*arguments, **named).items()})

    def __getattr__(self, name: str) -> Json:
        if name not in self:
            raise AttributeError(f'there is no "{name}" (keys: {", ".join(map(str, self))})')
        return self[name]

    def __setitem__(self, key: object, value: Json) -> None:
        super().__setitem__(key, _with_attributes(value))

    __setattr__ = __setitem__

    def __delattr__(self, name: str) -> None:
        self.__getattr__(name)  # for its error
        del self[name]

    def copy(self) -> "AttributeDict":
        """Makes a shallow copy."""
        return AttributeDict(self)


class HyperConfig:
    """The settings that a sweep gave this program, from `L2L_HYPER_CONFIG` or `MINDINSIGHT_HYPER_CONFIG`.

    Attributes:
        params: The trial's config, as an AttributeDict.
        summary_dir: The trial's folder.
        custom_lineage_data: That key of the settings, or None.

    Raises:
        HyperConfigEnvError: If neither variable is set, or its text is longer than 100,000 characters.
        HyperConfigError: If the text isn't a JSON object with `summary_dir` and `params`.
    """

    def __init__(self) -> None:
        name = next((name for name in VARIABLES if os.environ.get(name)), None)
        if name is None:
            raise HyperConfigEnvError(f"neither {' nor '.join(VARIABLES)} is set; run this program from a sweep")
        settings = _settings_in(name)
        self.params = AttributeDict(settings["params"])
        self.summary_dir = os.path.realpath(settings["summary_dir"])
        self.custom_lineage_data = settings.get("custom_lineage_data")

    def report(self, **results: object) -> None:
        """Adds a result row, which the sweep's `stop` and `metric` see.

        Args:
            **results: Numbers, texts, arrays, or containers of these.
        """
        path = Path(os.environ.get(REPORT_VARIABLE) or Path(self.summary_dir, "result.json"))
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(readable(results)) + "\n")


def _settings_in(variable: str) -> dict[str, Json]:
    text = os.environ[variable]
    if len(text) > MAX_LENGTH:
        raise HyperConfigEnvError(f"{variable} is longer than the limit of {MAX_LENGTH:,} characters")
    try:
        settings = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise HyperConfigError(f"{variable} is not JSON: {error}") from None
    match settings:
        case {"summary_dir": str(), "params": dict()}:
            return settings
    raise HyperConfigError(f'{variable} should be a JSON object with a text "summary_dir" and an object "params"')


def _with_attributes(value: Json) -> Json:
    if type(value) is dict:
        return AttributeDict(value)
    if type(value) in (list, tuple):
        return type(value)(map(_with_attributes, value))
    return value
