"""A versioned safetensors file: named arrays and a JSON description."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors
import safetensors.numpy

from l2l._support.readable import Json
from l2l.errors import DamagedError, UserError

Arrays = dict[str, np.ndarray]

_KEY = "l2l"  # One key, because safetensors writes several in a random order and files would differ.


class Format(NamedTuple):
    """A kind of file, and the version of it that this l2l writes."""

    name: str
    version: int

    def encode(self, description: Mapping[str, Json], arrays: Arrays) -> bytes:
        """Encodes a description and arrays as a file's contents."""
        header = json.dumps({"format": self.name, "format_version": self.version, **description})
        contiguous = {name: np.array(array, order="C") for name, array in arrays.items()}
        return safetensors.numpy.save(contiguous, metadata={_KEY: header})

    def read(self, path: Path) -> tuple[dict[str, Json], Arrays]:
        """Reads a file's description and arrays. Raises a DamagedError only if its contents are at fault."""
        description = self.read_description(path)
        with self._opened(path) as file:
            return description, {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118

    def read_description(self, path: Path) -> dict[str, Json]:
        """Reads a file's description without its arrays. The key `format_version` has the file's version."""
        with self._opened(path) as file:
            header = (file.metadata() or {}).get(_KEY, "")
        try:
            description = dict(json.loads(header))
            name = description.pop("format")
            version = int(description["format_version"])
        except (ValueError, KeyError, TypeError, RecursionError):
            raise self._damage(path) from None
        if name != self.name:
            raise UserError(f"{path} is an {name} file, not an {self.name} file")
        if version > self.version:
            raise UserError(
                f"{path} has format version {version}, and this l2l reads up to {self.version}; upgrade l2l"
            )
        return description

    @contextmanager
    def _opened(self, path: Path) -> Iterator[safetensors.safe_open]:
        try:
            path.open("rb").close()  # Safetensors calls any file that it can't open a missing one.
        except FileNotFoundError:
            raise UserError(f"{path} does not exist") from None
        except OSError as error:
            raise UserError(f"cannot read {path}: {error.strerror}") from None
        try:
            with safetensors.safe_open(path, framework="numpy") as file:
                yield file
        except (safetensors.SafetensorError, TypeError):  # The second is for types that NumPy lacks.
            raise self._damage(path) from None

    def _damage(self, path: Path) -> DamagedError:
        return DamagedError(f"{path} is not an {self.name} file, or is damaged or cut short")
