"""Values as people read them."""

import json
import re
from collections.abc import Mapping

from l2l._support.readable import Json

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def text(value: Json) -> str:
    """A value, briefly."""
    if value is None:
        return ""
    if isinstance(value, str):
        return value
    if isinstance(value, float):
        return f"{value:.4g}"
    return json.dumps(value, ensure_ascii=False)


def problem_name(spec: object) -> str:
    """What to call a problem, given as `--problem` takes it."""
    if isinstance(spec, Mapping) and "name" in spec:
        return problem_name(spec["name"])
    if isinstance(spec, Mapping | list | tuple):
        return "a family of problems"
    name = spec if isinstance(spec, str) else getattr(spec, "__name__", "")
    return name if name and not name.startswith("<") else "the problem"


def with_error(mean: float | None, error: float | None) -> str:
    """`mean ± error`, or as much of it as is known."""
    if mean is None:
        return "-"
    if error is None:
        return f"{mean:.4g}"
    return f"{mean:.4g} ± {error:.2g}"


def printable(words: str) -> str:
    """Without the control characters that a terminal would act on."""
    return _CONTROL_CHARACTERS.sub("\ufffd", words)
