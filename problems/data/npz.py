"""Arrays in an .npz file, under Keras's names or as `x` and `y`."""

import zipfile
from pathlib import Path

import numpy as np

from problems.checks import ProblemError
from problems.data.sources import SPLITS, Split, Splits, check_size, reading


def read(path: Path) -> Splits:
    if not path.is_file():
        raise ProblemError(f"{path} does not exist")
    with reading(path):
        with zipfile.ZipFile(path) as archive:
            check_size(sum(member.file_size for member in archive.infolist()))
        with np.load(path, allow_pickle=False) as file:
            keys = {key.lower(): key for key in file.files}
            keys = {f"{key}_train": keys[key] for key in "xy" if key in keys} | keys
            found = [split for split in SPLITS if f"x_{split}" in keys and f"y_{split}" in keys]
            if "train" not in found:
                raise ProblemError(
                    f"{path} should hold x and y, or x_train and y_train; it has {', '.join(file.files)}"
                )
            return {split: Split(file[keys[f"x_{split}"]], file[keys[f"y_{split}"]]) for split in found}
