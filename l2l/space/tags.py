"""Names for the values that vary."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import Any

from l2l.space import trees
from l2l.space.trees import Path

_LEFT_OUT = ("run", "env", "trial_resources", "resources_per_trial")


@lru_cache(maxsize=256)
def names_of(paths: Collection[Path]) -> dict[Path, str]:
    """A path's last key and its indices, with as many parent keys as it takes to tell it from the others."""
    lengths = dict.fromkeys(paths, 1)
    while True:
        names = {path: _name(path, length) for path, length in lengths.items()}
        counts = Counter(names.values())
        clashing = [path for path in paths if counts[names[path]] > 1 and lengths[path] < len(path)]
        if not clashing:
            return {path: trees.place(path) if counts[name] > 1 else name for path, name in names.items()}
        lengths |= {path: lengths[path] + 1 for path in clashing}


def _name(path: Path, keys: int) -> str:
    kept = [index for index, key in enumerate(path) if not isinstance(key, int)][-keys:]
    return "_".join(str(key) for index, key in enumerate(path) if index in kept or isinstance(key, int))


def tag(values: Mapping[Path, Any]) -> str:
    paths = sorted((path for path in values if path and path[0] not in _LEFT_OUT), key=trees.order)
    return ",".join(f"{name}={_text(values[path])}" for path, name in names_of(tuple(paths)).items())


def _text(value: Any) -> str:
    return f"{value:.5}" if isinstance(value, float) else str(value).replace("/", "_")


def safe_name(text: str, length: int = 80) -> str:
    """A folder's name that any system and shell takes."""
    text = re.sub(r" at 0x[0-9a-f]+|[\[\](){}<>'\"]", "", text).replace(", ", "-")
    return re.sub(r"[^A-Za-z0-9_=,.+-]+", "_", text)[:length].strip("._-")
