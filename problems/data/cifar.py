"""CIFAR-10 (Krizhevsky, 2009), from the official binary or Python archive. An archive is read in place."""

import io
import math
import pickle
import re
import tarfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from problems.checks import ProblemError
from problems.data.sources import ADDRESS, Source, Split, Splits, check_size, labelled_images, reading

Batches = dict[str, Split]  # by the name of their file, without its suffix

_IMAGE_SHAPE = (32, 32, 3)
_STORED_SHAPE = (3, 32, 32)
_RECORD_BYTES = 1 + math.prod(_IMAGE_SHAPE)  # a label, and then an image
_BATCH_NAMES = {"train": [f"data_batch_{number}" for number in range(1, 6)], "test": ["test_batch"]}
_BATCH_FILE = re.compile(r"(data_batch_[1-5]|test_batch)(\.bin)?")


class _Inert:
    """Stands in for NumPy's classes in a pickle, and only keeps the state that it is given."""

    def __setstate__(self, state: tuple[object, ...]) -> None:
        self.state = state


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Callable[..., object]:
        if (module, name) == ("_codecs", "encode"):
            return lambda text, encoding: text
        if module.partition(".")[0] == "numpy" and name in ("_reconstruct", "ndarray", "dtype"):
            return lambda *arguments: _Inert()
        raise ValueError(f"it names {module}.{name}")


def _read(folder: Path) -> Splits:
    places = [folder, *sorted(folder.glob("cifar-10-batches-*")), *sorted(folder.glob("cifar-10-*.tar*"))]
    for place in places:
        batches = _from_archive(place) if place.is_file() else _from_folder(place)
        if batches:
            return _joined(batches, place)
    return {}


def _joined(batches: Batches, place: Path) -> Splits:
    splits = {}
    for split, names in _BATCH_NAMES.items():
        missing = [name for name in names if name not in batches]
        if missing == names:
            continue
        if missing:
            raise ProblemError(f"{place} lacks {', '.join(missing)}")
        images = np.concatenate([batches[name].inputs for name in names])
        labels = np.concatenate([batches[name].targets for name in names])
        splits[split] = Split(images, labels)
    return splits


def _from_folder(folder: Path) -> Batches:
    batches = {}
    for path in sorted(folder.glob("*_batch*")):
        if _BATCH_FILE.fullmatch(path.name):
            with reading(path):
                check_size(path.stat().st_size)
                batches[path.stem] = _parse(path.name, path.read_bytes())
    return batches


def _from_archive(path: Path) -> Batches:
    batches = {}
    with reading(path), tarfile.open(path) as archive:
        for member in archive:
            check_size(member.offset + member.size)
            name = member.name.rpartition("/")[2]
            file = archive.extractfile(member) if member.isfile() else None
            if file and _BATCH_FILE.fullmatch(name):
                batches[name.removesuffix(".bin")] = _parse(name, file.read())
    return batches


def _parse(name: str, content: bytes) -> Split:
    pixels, labels = _from_records(content) if name.endswith(".bin") else _from_pickle(content)
    images = pixels.reshape(-1, *_STORED_SHAPE).transpose(0, 2, 3, 1)
    return labelled_images(images, labels, _IMAGE_SHAPE)


def _from_records(content: bytes) -> Split:
    if len(content) % _RECORD_BYTES:
        raise ValueError("its size isn't a whole number of records")
    records = np.frombuffer(content, np.uint8).reshape(-1, _RECORD_BYTES)
    return Split(records[:, 1:], records[:, 0])


def _from_pickle(content: bytes) -> Split:
    try:
        batch = _Unpickler(io.BytesIO(content), encoding="latin1").load()
        batch = {key.decode() if isinstance(key, bytes) else key: value for key, value in batch.items()}
        pixels = batch["data"].state[-1]
    except (pickle.UnpicklingError, AttributeError, MemoryError, OverflowError) as error:
        raise ValueError(error) from None
    if isinstance(pixels, str):  # Python 2 wrote bytes as text.
        pixels = pixels.encode("latin1")
    return Split(np.frombuffer(pixels, np.uint8), np.array(batch["labels"]))


CIFAR10 = Source(
    name="cifar10",
    shape=_IMAGE_SHAPE,
    read=_read,
    accepted="cifar-10-binary.tar.gz or cifar-10-python.tar.gz, packed or unpacked,",
    address=ADDRESS,
    checksums={"cifar-10-python.tar.gz": "sha256:6d958be074577803d12ecdefd02955f39262c83c16fe9348329d7fe0b5c001ce"},
)
