"""Tiny data sets in the real formats."""

import gzip
import io
import pickle
import struct
import tarfile
from pathlib import Path

import numpy as np

LABELS = np.arange(20, dtype=np.uint8) % 10
DIGITS = (LABELS[:, None, None] * 20 + np.random.default_rng(0).integers(0, 60, (20, 28, 28))).astype(np.uint8)
PLANES = (LABELS[:, None] * 20 + np.random.default_rng(0).integers(0, 60, (20, 3072))).astype(np.uint8)
BATCHES = [*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"]


def write_idx(folder, suffix="", zipped=False, labels=LABELS, images=DIGITS):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for prefix in ("train", "t10k"):
        for kind, array in (("images", images), ("labels", labels)):
            content = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.tobytes()
            Path(folder, f"{prefix}-{kind}-idx{array.ndim}-ubyte{suffix}").write_bytes(
                gzip.compress(content) if zipped else content
            )


def write_npz(folder):
    Path(folder).mkdir(parents=True, exist_ok=True)
    np.savez(Path(folder, "mnist.npz"), x_train=DIGITS, y_train=LABELS, x_test=DIGITS, y_test=LABELS)


def cifar_files(kind):
    if kind == "binary":
        return {f"cifar-10-batches-bin/{name}.bin": np.c_[LABELS, PLANES].tobytes() for name in BATCHES}
    return {
        f"cifar-10-batches-py/{name}": pickle.dumps({b"data": PLANES, b"labels": LABELS.tolist()}, 2)
        for name in BATCHES
    }


def write_files(folder, files):
    for name, content in files.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_bytes(content)


def write_archive(path, files):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


def write_all(root):
    write_idx(Path(root, "mnist"))
    write_idx(Path(root, "fashion_mnist"))
    write_files(Path(root, "cifar10"), cifar_files("binary"))
