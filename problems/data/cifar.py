"""CIFAR-10 (Krizhevsky, 2009), from the official binary or Python archive. An archive is read in place."""

import io
import pickle
import re
import tarfile
from pathlib import Path
from typing import Any

import numpy as np

from problems.checks import ProblemError
from problems.data.sources import ADDRESS, Source, Split, Splits, check_size, labelled_images, reading

_BATCHES = {"train": [f"data_batch_{number}" for number in range(1, 6)], "test": ["test_batch"]}
_NAME = re.compile(r"(data_batch_[1-5]|test_batch)(\.bin)?")


class _Inert:
    """Stands in for NumPy's classes in a pickle, and only keeps the state that it is given."""

    def __init__(self, *arguments: Any) -> None:
        self.state: Any = None

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("_codecs", "encode"):
            return lambda text, encoding: text
        if module.partition(".")[0] == "numpy" and name in ("_reconstruct", "ndarray", "dtype"):
            return lambda *arguments: _Inert()
        raise ValueError(f"it names {module}.{name}")


def _unpickle(content: bytes) -> tuple[np.ndarray, np.ndarray]:
    try:
        batch = _Unpickler(io.BytesIO(content), encoding="latin1").load()
        batch = {key.decode() if isinstance(key, bytes) else key: value for key, value in batch.items()}
        pixels = batch["data"].state[-1]
    except (pickle.UnpicklingError, AttributeError, MemoryError, OverflowError) as error:
        raise ValueError(error) from None
    pixels = pixels.encode("latin1") if isinstance(pixels, str) else pixels
    return np.frombuffer(pixels, np.uint8), np.array(batch["labels"])


def _parse(name: str, content: bytes) -> Split:
    if name.endswith(".bin"):
        if len(content) % 3073:
            raise ValueError("its size isn't a whole number of records")
        records = np.frombuffer(content, np.uint8).reshape(-1, 3073)
        pixels, labels = records[:, 1:], records[:, 0]
    else:
        pixels, labels = _unpickle(content)
    return labelled_images(pixels.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1), labels, (32, 32, 3))


def _from_folder(folder: Path) -> dict[str, Split]:
    batches = {}
    for path in sorted(folder.glob("*_batch*")):
        if _NAME.fullmatch(path.name):
            with reading(path):
                check_size(path.stat().st_size)
                batches[path.stem] = _parse(path.name, path.read_bytes())
    return batches


def _from_archive(path: Path) -> dict[str, Split]:
    batches = {}
    with reading(path), tarfile.open(path) as archive:
        for member in archive:
            check_size(member.offset + member.size)
            name = member.name.rpartition("/")[2]
            if _NAME.fullmatch(name) and member.isfile() and (file := archive.extractfile(member)):
                batches[name.removesuffix(".bin")] = _parse(name, file.read())
    return batches


def _read(folder: Path) -> Splits:
    places = [folder, *sorted(folder.glob("cifar-10-batches-*")), *sorted(folder.glob("cifar-10-*.tar*"))]
    for place in places:
        if batches := _from_archive(place) if place.is_file() else _from_folder(place):
            splits = {}
            for split, names in _BATCHES.items():
                if parts := [batches[name] for name in names if name in batches]:
                    if missing := [name for name in names if name not in batches]:
                        raise ProblemError(f"{place} lacks {', '.join(missing)}")
                    splits[split] = Split(*map(np.concatenate, zip(*parts, strict=True)))
            return splits
    return {}


CIFAR10 = Source(
    "cifar10",
    (32, 32, 3),
    _read,
    "cifar-10-binary.tar.gz or cifar-10-python.tar.gz, packed or unpacked,",
    ADDRESS,
    {"cifar-10-python.tar.gz": "sha256:6d958be074577803d12ecdefd02955f39262c83c16fe9348329d7fe0b5c001ce"},
)
