"""The .l2l format: one net's weights, with what is needed to build it again."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from l2l._support.naming import Weights, flattened, nested
from l2l._support.validation import Settings, parse
from l2l.checkpoint import container
from l2l.checkpoint import original as legacy
from l2l.errors import UserError

SUFFIX = ".l2l"
KIND, VERSION = "l2l net", 1


class Description(Settings):
    net: str
    net_options: dict[str, Any]
    unsaved_options: list[str]  # options that are Python objects, which a file can't hold
    variables: list[str]  # what the net stepped when it was last bound
    assignment: list[str] | None  # the names and patterns that chose them, unless it got all by default
    saved_with: list[str]  # the ids of all of its optimizer's nets


class NetFile(NamedTuple):
    weights: Weights
    description: Description | None  # the original's files have none


def encode(weights: Weights, description: Description) -> bytes:
    arrays = flattened(weights)
    for name, array in arrays.items():
        if not np.isfinite(array).all():
            raise UserError(f"{name} holds values that are not finite, so nothing was saved")
    return container.encode(KIND, VERSION, description.model_dump(), arrays)


def read(path: Path) -> NetFile:
    if not path.is_file():
        raise UserError(
            f"{path} is a folder; name a {SUFFIX} file in it" if path.is_dir() else f"{path} does not exist"
        )
    if legacy.is_pickle(path):
        return NetFile(legacy.read(path), None)
    header, arrays = container.read(path, KIND, VERSION)
    try:
        description = parse(Description, header, "field")
    except UserError as error:
        raise UserError(f"{path} is damaged: {error}") from None
    return NetFile(nested(arrays), description)


def in_folder(folder: Path) -> dict[str, Path]:
    """A folder's net files by net id."""
    return {path.stem: path for path in sorted(folder.glob(f"[!.]*{SUFFIX}"))}
