"""The .l2l format: one net's weights, with what is needed to build it again."""

import re
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import Field

from l2l._support.naming import Weights, flattened, nested
from l2l._support.readable import Json
from l2l._support.user_code import PYTHON, Digests, edited
from l2l._support.validation import Settings, parse
from l2l.checkpoint.container import Format
from l2l.checkpoint.legacy import original, pretrained
from l2l.checkpoint.provenance import Training
from l2l.errors import UserError, listing
from l2l.nets.assignments import FROZEN, NamesByNet

SUFFIX = ".l2l"
FORMAT = Format("l2l net", version=2)
START_ONLY = ("initializer", "name")  # options that don't change what a trained net does

_NUMBERED_FILE = re.compile(r"([^.].*)\.l2l-(\d+)")  # as Open-L2O names its saves


class Description(Settings):
    """A net file's metadata."""

    net: str
    net_options: dict[str, Json]
    unsaved_options: list[str]  # options that are Python objects, which a file can't hold
    variables: list[str]  # what the net stepped when it was last bound
    assignment: list[str] | None  # the names and patterns that chose them, unless it got all by default
    saved_with: list[str]  # the ids of all of its optimizer's nets
    frozen: list[str] = Field(default_factory=list)  # the names and patterns of variables that were to have no net
    code: Digests = Field(default_factory=dict)  # of a class of the user's
    provenance: list[Training] = Field(default_factory=list)  # oldest first


class NetFile(NamedTuple):
    """A file's contents. The original's files have no description."""

    weights: Weights
    description: Description | None
    version: int = 0


def encode(weights: Weights, description: Description) -> bytes:
    """Encodes a net as a file's contents. Raises a UserError if a weight isn't finite."""
    arrays = flattened(weights)
    for name, array in arrays.items():
        if not np.isfinite(array).all():
            raise UserError(f"{name} holds values that are not finite, so nothing was saved")
    return FORMAT.encode(description.model_dump(), arrays)


def read(path: Path) -> NetFile:
    """Reads a file of ours or of the original's."""
    if path.is_dir():
        raise UserError(f"{path} is a folder; name a {SUFFIX} file in it")
    if not path.is_file():
        raise UserError(f"{path} does not exist")
    if original.is_pickle(path):
        return NetFile(original.read(path), None)
    header, arrays = FORMAT.read(path)
    version = header.pop("format_version")
    try:
        weights = nested(arrays)
        if "provenance" not in header:
            header["provenance"] = pretrained.provenance_of(weights)
        return NetFile(weights, parse(Description, header, "field"), version)
    except UserError as error:
        raise UserError(f"{path} is damaged: {error}") from None


def saved_assignments(descriptions: Mapping[str, Description]) -> NamesByNet:
    """Gives the net assignments that these nets were saved with.

    A net that got all variables by default is left out.
    """
    patterns = {
        net_id: description.assignment
        for net_id, description in descriptions.items()
        if description.assignment is not None
    }
    frozen = list(dict.fromkeys(pattern for description in descriptions.values() for pattern in description.frozen))
    return patterns | {FROZEN: frozen} if frozen else patterns


def warn_if_edited(description: Description, code: Digests) -> None:
    """Says so if the net's class, whose digests are `code`, has changed since its weights were saved."""
    names = edited(description.code, code)
    if names and PYTHON not in names:  # Another Python has other bytecode.
        warnings.warn(
            f"The net {description.net} has been edited since its weights were saved ({listing(names)}), "
            "so they may take other steps than they were trained for.",
            stacklevel=1,
        )


def in_folder(folder: Path) -> dict[str, Path]:
    """Finds a folder's net files by net id."""
    return {path.stem: path for path in sorted(folder.glob(f"[!.]*{SUFFIX}"))}


def at(place: Path) -> dict[str, Path]:
    """Finds the net files that a user means by a file or a folder.

    Of numbered saves, such as `cw.l2l-3`, the last counts.
    """
    if place.is_file():
        return {place.stem: place}
    matches = filter(None, (_NUMBERED_FILE.fullmatch(path.name) for path in place.glob(f"*{SUFFIX}-*")))
    in_order = sorted(matches, key=lambda match: int(match[2]))
    return in_folder(place) or {match[1]: place / match[0] for match in in_order}
