"""Names for the values that vary."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from functools import lru_cache

from l2l._support.readable import stable_repr
from l2l.space import trees
from l2l.space.trees import Path, Tree

_LEFT_OUT_OF_TAGS = ("run", "env", "trial_resources", "resources_per_trial")
_FOLDER_NAME_LENGTH = 80


def tag(values: Mapping[Path, Tree]) -> str:
    """Writes `name=value` for each of a variant's values, as Ray Tune does."""
    kept = {path: value for path, value in values.items() if path and path[0] not in _LEFT_OUT_OF_TAGS}
    return _joined(kept, _tag_text)


def label(values: Mapping[Path, Tree]) -> str:
    """Writes `name=value` for all that varies, `run` and resources too, with functions by name."""
    return _joined({path: value for path, value in values.items() if path}, _label_text)


@lru_cache(maxsize=256)
def names_of(paths: tuple[Path, ...]) -> dict[Path, str]:
    """Names each path by its last key and indices, with as many parent keys as it takes to tell it from the others."""
    key_counts = dict.fromkeys(paths, 1)
    while True:
        names = {path: _name(path, count) for path, count in key_counts.items()}
        uses = Counter(names.values())
        clashing = [path for path in paths if uses[names[path]] > 1]
        extendable = [path for path in clashing if key_counts[path] < len(path)]
        if not extendable:
            return names | {path: trees.place(path) for path in clashing}
        for path in extendable:
            key_counts[path] += 1


def safe_name(text: str, length: int = _FOLDER_NAME_LENGTH) -> str:
    """Turns a text into a folder's name that any system and shell takes."""
    text = re.sub(r" at 0x[0-9a-f]+|[\[\](){}<>'\"]", "", text).replace(", ", "-")
    text = re.sub(r"[^A-Za-z0-9_=,.+-]+", "_", text)
    return text[:length].strip("._-")


def _joined(values: Mapping[Path, Tree], text_of: Callable[[Tree], str]) -> str:
    names = names_of(tuple(sorted(values, key=trees.order)))
    return ",".join(f"{name}={text_of(values[path])}" for path, name in names.items())


def _name(path: Path, key_count: int) -> str:
    key_places = [place for place, key in enumerate(path) if not isinstance(key, int)]
    kept = key_places[-key_count:]
    return "_".join(str(key) for place, key in enumerate(path) if place in kept or isinstance(key, int))


def _tag_text(value: Tree) -> str:
    return f"{value:.5}" if isinstance(value, float) else str(value).replace("/", "_")


def _label_text(value: Tree) -> str:
    if callable(value):
        value = getattr(value, "__name__", None) or stable_repr(value)
    return _tag_text(value)
