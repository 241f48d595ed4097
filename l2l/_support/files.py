"""Writes that happen whole or not at all, and folders that one process owns."""

import itertools
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from l2l.errors import UserError

_LOCK = ".lock"
_PARTIAL = ".partial"


def write_atomically(path: Path, content: bytes) -> None:
    """Writes under another name and then renames, so that no reader sees half of the file."""
    partial = path.with_name(f".{uuid.uuid4().hex}{_PARTIAL}")
    try:
        with partial.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        partial.unlink(missing_ok=True)


def remove_partial_files(folder: Path) -> None:
    """Clears what a killed process left half written. Only for the folder's owner."""
    for path in folder.rglob(f".*{_PARTIAL}"):
        path.unlink()


def make_folder(folder: Path) -> None:
    """Makes `folder` and its parents, or raises a UserError."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError, PermissionError) as error:
        raise UserError(f"cannot use {folder} as a folder: {error.strerror}") from None


def set_aside(paths: list[Path], folder: Path) -> Path:
    """Moves old results into a new subfolder, where nothing takes them for present ones, and returns it."""
    names = (folder / f"superseded-{number}" for number in itertools.count(1))
    place = next(name for name in names if not name.exists())
    make_folder(place)
    for path in paths:
        path.rename(place / path.name)
    return place


def writable(path: Path) -> Path:
    """Checks an output's place before the work that fills it."""
    path = path.expanduser()
    existing = next(parent for parent in path.absolute().parents if parent.exists())
    if path.is_dir() or not existing.is_dir() or not os.access(existing, os.W_OK):
        raise UserError(f"cannot write a file at {path}")
    return path


def write_output(path: Path, content: bytes) -> None:
    """Writes a file that the user asked for, and makes its folder."""
    make_folder(path.parent)
    write_atomically(path, content)


@contextmanager
def owning(folder: Path) -> Iterator[None]:
    """Makes and holds `folder`. The system frees it when this process ends, however it ends."""
    make_folder(folder)
    lock = filelock.FileLock(folder / _LOCK, timeout=0, thread_local=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise UserError(f"{folder} is in use by another run; wait for it, or choose another folder") from None
    try:
        yield
    finally:
        lock.release()
