"""A user's own data, and scikit-learn's digits."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from problems.checks import ProblemError
from problems.data import npz
from problems.data.sources import Split, Splits


def digits() -> Splits:
    """The 8×8 digits of Alpaydin and Kaynak (1998). The last fifth is the test split."""
    from sklearn.datasets import load_digits

    images, labels = load_digits(return_X_y=True)
    images, labels = (images / 16).astype(np.float32), labels.astype(np.int32)
    return {"train": Split(images[:-360], labels[:-360]), "test": Split(images[-360:], labels[-360:])}


def own(data: Any, held_out: float, classes: bool) -> Splits:
    """From an .npz file or `(inputs, targets)`. Without a test split, a fixed random share is held out."""
    if isinstance(data, str | os.PathLike):
        splits = npz.read(Path(data).expanduser())
    elif isinstance(data, list | tuple) and len(data) == 2:
        splits = {"train": Split(*data)}
    else:
        raise ProblemError(f"data should be an .npz file or a pair (inputs, targets); got a {type(data).__name__}")
    splits = {name: _checked(split, classes) for name, split in splits.items()}
    if len({(split.inputs.shape[1:], split.targets.shape[1:]) for split in splits.values()}) > 1:
        raise ProblemError("the train and test examples differ in shape")
    if classes:
        known = np.unique(np.concatenate([split.targets for split in splits.values()]))
        splits = {name: Split(x, np.searchsorted(known, y).astype(np.int32)) for name, (x, y) in splits.items()}
    inputs, targets = splits["train"]
    if "test" not in splits and (count := int(held_out * len(inputs))):
        test, train = np.split(np.random.default_rng(0).permutation(len(inputs)), [count])
        splits = {"train": Split(inputs[train], targets[train]), "test": Split(inputs[test], targets[test])}
    return splits


def _checked(split: Split, classes: bool) -> Split:
    inputs = _numbers("inputs", split.inputs)
    targets = _labels(np.asarray(split.targets)) if classes else _numbers("targets", split.targets)
    if len(inputs) != len(targets):
        raise ProblemError(f"there are {len(inputs)} inputs but {len(targets)} targets")
    return Split(inputs / 255 if np.asarray(split.inputs).dtype == np.uint8 else inputs, targets)


def _numbers(name: str, values: Any) -> np.ndarray:
    try:
        with np.errstate(over="ignore"):
            array = np.asarray(values, np.float32)
    except (TypeError, ValueError):
        raise ProblemError(f"the {name} should be an array of numbers") from None
    if not array.ndim or not array.size or not np.isfinite(array).all():
        raise ProblemError(f"the {name} should be finite numbers, with a row for each example")
    return array.reshape(len(array), -1)


def _labels(labels: np.ndarray) -> np.ndarray:
    if labels.ndim == 2 and labels.dtype.kind in "biuf":
        labels = labels[:, 0] if labels.shape[1] == 1 else labels.argmax(axis=1)  # a column, or one-hot rows
    if labels.ndim != 1 or (labels.dtype.kind == "f" and (labels != np.round(labels)).any()):
        raise ProblemError("the targets should be one class for each example; for real numbers, use regression")
    return labels
