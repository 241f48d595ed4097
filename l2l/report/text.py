"""Values as people read them."""

import json
import re
from collections.abc import Mapping

from l2l._support.readable import Json

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def text(value: Json) -> str:
    """Formats a value briefly."""
    if value is None:
        return ""
    if isinstance(value, str):
        return value
    if isinstance(value, float):
        return f"{value:.4g}"
    return json.dumps(value, ensure_ascii=False)


def problem_name(spec: object) -> str:
    """Names a problem that is given as `--problem` takes it."""
    if isinstance(spec, Mapping) and "name" in spec:
        return problem_name(spec["name"])
    if isinstance(spec, Mapping | list | tuple):
        return "a family of problems"
    name = spec if isinstance(spec, str) else getattr(spec, "__name__", "")
    return name if name and not name.startswith("<") else "the problem"


def display_name(label: str, entry: Mapping[str, Json]) -> str:
    """Gives an optimizer's label in a comparison, which says if its nets are untrained."""
    return f"{label} (untrained)" if entry.get("untrained") and "untrained" not in label else label


def with_error(mean: float | None, error: float | None) -> str:
    """Formats `mean ± error`, or as much of it as is known."""
    if mean is None:
        return "-"
    if error is None:
        return f"{mean:.4g}"
    return f"{mean:.4g} ± {error:.2g}"


def duration(seconds: float) -> str:
    """Formats seconds as `40 s`, `2 min 5 s` or `1 h 20 min`."""
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours} h {minutes} min"
    return f"{minutes} min {seconds} s" if minutes else f"{seconds} s"


def printable(words: str) -> str:
    """Replaces the control characters that a terminal would act on."""
    return _CONTROL_CHARACTERS.sub("\ufffd", words)
