"""The rules that all data sets share: where files are looked for, when they are downloaded, and the errors."""

import os
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

import numpy as np
import platformdirs

from problems.checks import ProblemError

Folder = str | os.PathLike[str] | None

VARIABLE = "L2L_DATA_DIR"
ADDRESS = "https://storage.googleapis.com/tensorflow/tf-keras-datasets/"  # Keras keeps these copies up.
MAX_BYTES = 2**31  # of one file, unpacked
SPLITS = ("train", "test")
CLASSES = 10  # in each built-in data set

_TIMEOUT_SECONDS = 20
_SIGNS_OF_DAMAGE = (
    OSError,
    EOFError,
    ValueError,
    LookupError,
    TypeError,
    zlib.error,
    zipfile.BadZipFile,
    tarfile.TarError,
)


class Split(NamedTuple):
    """Examples, one to a row."""

    inputs: np.ndarray
    targets: np.ndarray

    def rows(self, index: slice | np.ndarray) -> "Split":
        """Picks some of the examples."""
        return Split(self.inputs[index], self.targets[index])


Splits = dict[str, Split]


class Source(NamedTuple):
    """A data set of images, and where to get it."""

    name: str
    shape: tuple[int, ...]  # of an image
    read: Callable[[Path], Splits]  # the splits that a folder has, if any
    accepted: str  # the files that `read` takes, in words
    address: str
    checksums: Mapping[str, str]  # of each file to download


_shapes_only = ContextVar("shapes_only", default=False)


@contextmanager
def shapes_only() -> Iterator[None]:
    """Makes each data set one blank image within, which is enough to list a problem's variables."""
    token = _shapes_only.set(True)
    try:
        yield
    finally:
        _shapes_only.reset(token)


def identity(source: Source, path: Folder) -> Hashable:
    """Gives a key that is equal for two loads of the same data."""
    return source.name, _data_folder(path), _shapes_only.get()


def load(source: Source, path: Folder = None) -> Splits:
    """Loads a data set from `path`, or else from L2L_DATA_DIR, or else from the user's cache, downloading once."""
    if _shapes_only.get():
        blank = Split(np.zeros((1, *source.shape), np.uint8), np.zeros(1, np.int32))
        return dict.fromkeys(SPLITS, blank)
    root = _data_folder(path)
    return _from_given_folder(source, root) if root else _from_cache(source)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns whatever a damaged file raises into one error that names it."""
    try:
        yield
    except ProblemError:
        raise
    except _SIGNS_OF_DAMAGE as error:
        raise ProblemError(f"{path} is damaged, cut short or not the expected file: {error}") from None


def check_size(size: int) -> None:
    """Raises ValueError for a file of more bytes than the limit."""
    if size > MAX_BYTES:
        raise ValueError(f"it unpacks to more than the limit of {MAX_BYTES >> 30} GiB")


def labelled_images(images: np.ndarray, labels: np.ndarray, shape: tuple[int, ...]) -> Split:
    """Raises ValueError unless these are byte images of `shape` in ten classes."""
    if images.dtype != np.uint8 or images.shape[1:] != shape or not len(images):
        raise ValueError(f"expected byte images of shape {list(shape)}; found {images.dtype} {list(images.shape)}")
    if labels.shape != (len(images),):
        raise ValueError(f"there are {len(images)} images but {labels.size} labels")
    if labels.dtype.kind not in "iu" or labels.min() < 0 or labels.max() >= CLASSES:
        raise ValueError(f"the labels should be 0 to {CLASSES - 1}")
    return Split(images, labels.astype(np.int32))


def _data_folder(path: Folder) -> Path | None:
    given = path or os.environ.get(VARIABLE)
    return Path(given).expanduser().absolute() if given else None


def _from_given_folder(source: Source, root: Path) -> Splits:
    for folder in (root / source.name, root / source.name.replace("_", "-"), root):
        splits = source.read(folder)
        if splits:
            return splits
    fault = f"{root} has no {source.name} data" if root.exists() else f"{root} does not exist"
    raise ProblemError(f"{fault}; put {source.accepted} in {root / source.name}")


def _from_cache(source: Source) -> Splits:
    folder = platformdirs.user_cache_path("l2l") / source.name
    splits = source.read(folder)
    if len(splits) == len(SPLITS):
        return splits
    _download(source, folder)
    return source.read(folder)


def _download(source: Source, folder: Path) -> None:
    import pooch  # It is slow to import.

    downloader = pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS)
    for name, checksum in source.checksums.items():
        try:
            pooch.retrieve(source.address + name, checksum, name, folder, downloader=downloader)
        except (OSError, ValueError) as error:
            reason = "its checksum is wrong" if type(error) is ValueError else type(error).__name__
            raise ProblemError(
                f"cannot download {source.address}{name} ({reason}); put {source.accepted} in {folder}, "
                f"or in a folder that --data-dir or {VARIABLE} names"
            ) from None
