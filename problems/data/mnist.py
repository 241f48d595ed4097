"""MNIST (LeCun, Cortes and Burges) and Fashion-MNIST (Xiao, Rasul and Vollgraf), which share their formats."""

import gzip
import math
from functools import partial
from pathlib import Path

import numpy as np

from problems.data import npz
from problems.data.sources import ADDRESS, Source, Splits, check_size, labelled_images, reading

_IMAGE_SHAPE = (28, 28)
_IMAGES_RANK = 3
_LABELS_RANK = 1
_IDX_FILES = "train-images-idx3-ubyte, train-labels-idx1-ubyte and their two t10k- twins, gzipped or not"
_IDX_START = b"\0\0\x08"  # for unsigned bytes; the rank follows
_IDX_LENGTH = np.dtype(">u4")
_GZIP_START = b"\x1f\x8b"
_PREFIXES = {"train": "train", "test": "t10k"}

# The two sets' files have the same names, and only their contents tell them apart.
_FIRST_LABELS = {
    "mnist": ([5, 0, 4, 1, 9, 2, 1, 3, 1, 4], [7, 2, 1, 0, 4, 1, 4, 9, 5, 9]),
    "fashion_mnist": ([9, 0, 0, 3, 0, 2, 7, 2, 5, 5], [9, 2, 1, 1, 6, 1, 4, 6, 5, 7]),
}


def _read(name: str, folder: Path) -> Splits:
    splits = _from_idx_files(folder) or _from_npz(folder / f"{name}.npz")
    other_sets = [labels for other, first_labels in _FIRST_LABELS.items() if other != name for labels in first_labels]
    is_other_set = any(
        split.targets[: len(labels)].tolist() == labels for split in splits.values() for labels in other_sets
    )
    return {} if is_other_set else splits


def _from_idx_files(folder: Path) -> Splits:
    splits = {}
    for split, prefix in _PREFIXES.items():
        images = _find(folder, f"{prefix}-images", _IMAGES_RANK)
        labels = _find(folder, f"{prefix}-labels", _LABELS_RANK)
        if images and labels:
            with reading(images):
                arrays = _read_idx(images, _IMAGES_RANK), _read_idx(labels, _LABELS_RANK)
                splits[split] = labelled_images(*arrays, _IMAGE_SHAPE)
    return splits


def _from_npz(path: Path) -> Splits:
    if not path.is_file():
        return {}
    with reading(path):
        return {split: labelled_images(*arrays, _IMAGE_SHAPE) for split, arrays in npz.read(path).items()}


def _find(folder: Path, stem: str, rank: int) -> Path | None:
    paths = [folder / f"{stem}{mark}idx{rank}-ubyte{suffix}" for mark in "-." for suffix in ("", ".gz")]
    return next(filter(Path.is_file, paths), None)


def _read_idx(path: Path, rank: int) -> np.ndarray:
    with reading(path), path.open("rb") as raw:
        is_gzipped = raw.peek().startswith(_GZIP_START)  # Browsers unzip, and keep ".gz".
        file = gzip.GzipFile(fileobj=raw) if is_gzipped else raw
        start = _IDX_START + bytes([rank])
        if file.read(len(start)) != start:
            raise ValueError(f"it doesn't start as an IDX file of {rank} dimensions does")
        shape = np.frombuffer(file.read(rank * _IDX_LENGTH.itemsize), _IDX_LENGTH, rank).tolist()
        size = math.prod(shape)
        check_size(size)
        content = file.read(size + 1)
        if len(content) != size:
            raise ValueError(f"its header promises {size:,} bytes")
        return np.frombuffer(content, np.uint8).reshape(shape)


MNIST = Source(
    name="mnist",
    shape=_IMAGE_SHAPE,
    read=partial(_read, "mnist"),
    accepted=f"mnist.npz, or {_IDX_FILES},",
    address=ADDRESS,
    checksums={"mnist.npz": "sha256:731c5ac602752760c8e48fbffcf8c3b850d9dc2a2aedcf2cc48468fc17b673d1"},
)
FASHION_MNIST = Source(
    name="fashion_mnist",
    shape=_IMAGE_SHAPE,
    read=partial(_read, "fashion_mnist"),
    accepted=f"Fashion-MNIST's {_IDX_FILES},",
    address=ADDRESS,
    checksums={
        "train-images-idx3-ubyte.gz": "md5:8d4fb7e6c68d591d4c3dfef9ec88bf0d",
        "train-labels-idx1-ubyte.gz": "md5:25c81989df183df01b3e8a0aad5dffbe",
        "t10k-images-idx3-ubyte.gz": "md5:bef4ecab320f06d8554ea6380940ec79",
        "t10k-labels-idx1-ubyte.gz": "md5:bb300cfdad3c16e7a12a480ee83cd310",
    },
)
