"""Settings as JSON that others may see: without the user's folders, addresses or data."""

import math
import os
import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from importlib import metadata

import numpy as np
import optree

from l2l._support.readable import Json

OBJECT = "<Python object "  # starts what stands for a value that isn't JSON
HIDDEN_FOLDER = "…/"

# A root, a home, a drive, a parent folder or a URL's scheme. The Hub's names are public.
_OUTSIDE_PATH = re.compile(r"^[/\\~]|^[A-Za-z]:[/\\]|(^|[/\\])\.\.[/\\]|^(?!hf:)\w+:/")
_MOST_NUMBERS = 64  # A longer list of numbers is taken for data.
_PACKAGES = ("l2l", "tensorflow", "dm-sonnet", "keras", "torch", "numpy", "numba")


def shareable(value: object) -> Json:
    """Converts a setting to JSON. A path outside the working folder keeps its last part, and an object its name."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, Mapping):
        return {shareable(str(key)): shareable(item) for key, item in value.items()}
    if isinstance(value, list | tuple) and not _is_data(value):
        return list(map(shareable, value))
    if isinstance(value, str | os.PathLike):
        text = os.fspath(value)
        return HIDDEN_FOLDER + re.split(r"[/\\@]", text.partition("?")[0])[-1] if _OUTSIDE_PATH.search(text) else text
    if value is None or isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return f"{OBJECT}{getattr(value, '__name__', type(value).__name__)}>"


@cache
def package_versions() -> dict[str, str]:
    """Gives the versions of Python, and of the installed packages that results depend on."""
    versions = {"python": sys.version.split()[0]}
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions


def _is_data(items: list[object] | tuple[object, ...]) -> bool:
    leaves = optree.tree_leaves(items, is_leaf=lambda item: isinstance(item, Mapping))
    return sum(isinstance(leaf, int | float | np.generic) for leaf in leaves) > _MOST_NUMBERS
