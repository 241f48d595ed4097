"""MNIST (LeCun, Cortes and Burges) and Fashion-MNIST (Xiao, Rasul and Vollgraf), which share their formats."""

import gzip
import math
from functools import partial
from pathlib import Path

import numpy as np

from problems.data import npz
from problems.data.sources import ADDRESS, Source, Splits, check_size, labelled_images, reading

_IDX = "train-images-idx3-ubyte, train-labels-idx1-ubyte and their two t10k- twins, gzipped or not"
_PREFIXES = {"train": "train", "test": "t10k"}

# The two sets' files have the same names, and only their contents tell them apart.
_FIRST_LABELS = {
    "mnist": ([5, 0, 4, 1, 9, 2, 1, 3, 1, 4], [7, 2, 1, 0, 4, 1, 4, 9, 5, 9]),
    "fashion_mnist": ([9, 0, 0, 3, 0, 2, 7, 2, 5, 5], [9, 2, 1, 1, 6, 1, 4, 6, 5, 7]),
}


def _read_idx(path: Path, rank: int) -> np.ndarray:
    with reading(path), path.open("rb") as raw:
        file = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw  # Browsers unzip and keep ".gz".
        if file.read(4) != bytes([0, 0, 8, rank]):
            raise ValueError(f"it doesn't start as an IDX file of {rank} dimensions does")
        shape = np.frombuffer(file.read(4 * rank), ">u4", rank).tolist()
        check_size(size := math.prod(shape))
        if len(content := file.read(size + 1)) != size:
            raise ValueError(f"its header promises {size:,} bytes")
        return np.frombuffer(content, np.uint8).reshape(shape)


def _find(folder: Path, stem: str, rank: int) -> Path | None:
    names = [f"{stem}{mark}idx{rank}-ubyte{suffix}" for mark in "-." for suffix in ("", ".gz")]
    return next((folder / name for name in names if (folder / name).is_file()), None)


def _read(name: str, folder: Path) -> Splits:
    splits = {}
    for split, prefix in _PREFIXES.items():
        images, labels = _find(folder, f"{prefix}-images", 3), _find(folder, f"{prefix}-labels", 1)
        if images and labels:
            with reading(images):
                splits[split] = labelled_images(_read_idx(images, 3), _read_idx(labels, 1), (28, 28))
    if not splits and (path := folder / f"{name}.npz").is_file():
        with reading(path):
            splits = {split: labelled_images(*arrays, (28, 28)) for split, arrays in npz.read(path).items()}
    others = [labels for other, own in _FIRST_LABELS.items() if other != name for labels in own]
    return {} if any(split.targets[:10].tolist() in others for split in splits.values()) else splits


MNIST = Source(
    "mnist",
    (28, 28),
    partial(_read, "mnist"),
    f"mnist.npz, or {_IDX},",
    ADDRESS,
    {"mnist.npz": "sha256:731c5ac602752760c8e48fbffcf8c3b850d9dc2a2aedcf2cc48468fc17b673d1"},
)
FASHION_MNIST = Source(
    "fashion_mnist",
    (28, 28),
    partial(_read, "fashion_mnist"),
    f"Fashion-MNIST's {_IDX},",
    ADDRESS,
    {
        "train-images-idx3-ubyte.gz": "md5:8d4fb7e6c68d591d4c3dfef9ec88bf0d",
        "train-labels-idx1-ubyte.gz": "md5:25c81989df183df01b3e8a0aad5dffbe",
        "t10k-images-idx3-ubyte.gz": "md5:bef4ecab320f06d8554ea6380940ec79",
        "t10k-labels-idx1-ubyte.gz": "md5:bb300cfdad3c16e7a12a480ee83cd310",
    },
)
