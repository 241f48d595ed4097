"""Arrays in an .npz file, under Keras's names or as `x` and `y`."""

import zipfile
from pathlib import Path

import numpy as np

from problems.checks import ProblemError
from problems.data.sources import SPLITS, Split, Splits, check_size, reading

_ADVICE = "for a CSV file give `target`, and save other data with np.savez('data.npz', x=inputs, y=targets)"


def read(path: Path) -> Splits:
    """Reads the splits that the file has. Names may be in any case."""
    if not path.exists():
        raise ProblemError(f"{path} does not exist")
    if path.is_dir():
        raise ProblemError(f"{path} is a folder; {_ADVICE}")
    if path.suffix.lower() != ".npz" and not zipfile.is_zipfile(path):
        raise ProblemError(f"{path} is not an .npz file; {_ADVICE}")
    with reading(path):
        with zipfile.ZipFile(path) as archive:
            check_size(sum(member.file_size for member in archive.infolist()))
        with np.load(path, allow_pickle=False) as file:
            names = _names_by_split(file.files)
            if "train" not in names:
                held = ", ".join(file.files)
                raise ProblemError(f"{path} should hold x and y, or x_train and y_train; it has {held}")
            return {split: Split(_array(path, file, x), _array(path, file, y)) for split, (x, y) in names.items()}


def _names_by_split(names: list[str]) -> dict[str, tuple[str, str]]:
    by_key = {name.lower(): name for name in names}
    for letter in "xy":
        if letter in by_key:
            by_key.setdefault(f"{letter}_train", by_key[letter])
    present = [split for split in SPLITS if f"x_{split}" in by_key and f"y_{split}" in by_key]
    return {split: (by_key[f"x_{split}"], by_key[f"y_{split}"]) for split in present}


def _array(path: Path, file: np.lib.npyio.NpzFile, name: str) -> np.ndarray:
    try:
        return file[name]
    except ValueError as error:
        if "allow_pickle" not in str(error):
            raise
        raise ProblemError(
            f'"{name}" in {path} is an array of Python objects, as pandas gives, and loading those could run code; '
            "save it with .astype(str) for text, or .astype(float) for numbers"
        ) from None
