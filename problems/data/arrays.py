"""A user's own data, and scikit-learn's digits."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from problems.checks import ProblemError
from problems.data import npz
from problems.data.sources import Split, Splits

UserData = str | os.PathLike[str] | Sequence[ArrayLike]  # a file, or (inputs, targets)

_DIGITS_TEST_SIZE = 360
_BRIGHTEST_DIGIT_PIXEL = 16
_BRIGHTEST_BYTE = 255


def digits() -> Splits:
    """Loads the 8×8 digits of Alpaydin and Kaynak (1998). The last fifth is the test split."""
    from sklearn.datasets import load_digits  # It is slow to import.

    images, labels = load_digits(return_X_y=True)
    whole = Split((images / _BRIGHTEST_DIGIT_PIXEL).astype(np.float32), labels.astype(np.int32))
    return {"train": whole.rows(slice(-_DIGITS_TEST_SIZE)), "test": whole.rows(slice(-_DIGITS_TEST_SIZE, None))}


def with_csv_read(data: UserData, target: str | None, has_classes: bool) -> UserData:
    """Reads data that is a CSV file as inputs and targets. Any other data stays as it is."""
    is_path = isinstance(data, str | os.PathLike)
    if target is None:
        if is_path and str(data).lower().endswith(".csv"):
            raise ProblemError(f"{data} is a CSV file, so give `target`, the name of the column to predict")
        return data
    if not isinstance(data, str | os.PathLike) or str(data).lower().endswith(".npz"):
        raise ProblemError("`target` names a column of a CSV file; leave it out for other data")
    from problems.data import table  # pandas is slow to import.

    return table.read(Path(data).expanduser(), str(target), has_classes)


# A stored sweep's draws depend on the names in `classification`'s code, so this one can't change.
def own(data: UserData, held_out: float, has_classes: bool) -> Splits:
    """Reads and checks a user's data. Without a test split, a fixed random share is held out."""
    splits = {name: _checked(split, has_classes) for name, split in _read(data).items()}
    if len({(split.inputs.shape[1:], split.targets.shape[1:]) for split in splits.values()}) > 1:
        raise ProblemError("the train and test examples differ in shape")
    if has_classes:
        splits = _with_numbered_classes(splits)
    whole = splits["train"]
    test_size = int(held_out * len(whole.inputs))
    if "test" in splits or not test_size:
        return splits
    order = np.random.default_rng(0).permutation(len(whole.inputs))
    return {"train": whole.rows(order[test_size:]), "test": whole.rows(order[:test_size])}


def _read(data: UserData) -> Splits:
    if isinstance(data, str | os.PathLike):
        return npz.read(Path(data).expanduser())
    if isinstance(data, list | tuple) and len(data) == 2:
        return {"train": Split(*data)}
    raise ProblemError(
        f"data should be a CSV file, an .npz file or a pair (inputs, targets); got a {type(data).__name__}"
    )


def _checked(split: Split, has_classes: bool) -> Split:
    inputs = _numbers("inputs", split.inputs)
    if np.asarray(split.inputs).dtype == np.uint8:
        inputs = inputs / _BRIGHTEST_BYTE
    targets = _labels(split.targets) if has_classes else _numbers("targets", split.targets)
    if len(inputs) != len(targets):
        raise ProblemError(f"there are {len(inputs)} inputs but {len(targets)} targets")
    return Split(inputs, targets)


def _numbers(name: str, values: ArrayLike) -> np.ndarray:
    try:
        with np.errstate(over="ignore"):
            array = np.asarray(values, np.float32)
    except (TypeError, ValueError):
        raise ProblemError(f"the {name} should be an array of numbers") from None
    if not array.ndim or not array.size:
        raise ProblemError(f"the {name} should be finite numbers, with a row for each example")
    _check_finite(name, array)
    return array.reshape(len(array), -1)


def _check_finite(name: str, array: np.ndarray) -> None:
    places = np.argwhere(~np.isfinite(array))
    if len(places):
        value = "NaN" if np.isnan(array[tuple(places[0])]) else "infinite"
        raise ProblemError(f"the {name} should be finite numbers, but row {places[0][0]} is {value}; drop or fill it")


def _labels(targets: ArrayLike) -> np.ndarray:
    """Reads one class for each example, from a vector, a column or one-hot rows."""
    labels = np.asarray(targets)
    if labels.dtype.hasobject:
        labels = _without_objects(labels)
    if labels.ndim and labels.dtype.kind == "f":
        _check_finite("targets", labels)
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    elif labels.ndim == 2 and labels.dtype.kind in "biuf":
        labels = _hot_columns(labels)
    if labels.ndim != 1:
        raise ProblemError(f"the targets should be one class for each example; got the shape {list(labels.shape)}")
    if labels.dtype.kind == "f" and (labels != np.round(labels)).any():
        raise ProblemError("the targets should be one class for each example; for real numbers, use regression")
    return labels


def _without_objects(labels: np.ndarray) -> np.ndarray:
    """Converts labels from pandas, which keeps text as objects, and None or NaN where a value is missing."""
    for place, label in np.ndenumerate(labels):
        if label is None or str(label) == "<NA>" or label != label:
            raise ProblemError(f"row {place[0]} of the targets is missing (NaN or None); drop or fill it")
    return np.array(labels.tolist())


def _hot_columns(rows: np.ndarray) -> np.ndarray:
    if not np.isin(rows, (0, 1)).all():
        raise ProblemError(
            "the targets' rows aren't one-hot, as they hold more than 0 and 1; for real numbers, use regression"
        )
    ones = rows.sum(axis=1)
    if (ones != 1).any():
        row = np.argmax(ones != 1)
        raise ProblemError(
            f"the targets' rows aren't one-hot, as row {row} has {ones[row]:.0f} ones; "
            "classification takes one class for each example, and not multi-label targets"
        )
    return rows.argmax(axis=1)


def _with_numbered_classes(splits: Splits) -> Splits:
    classes = np.unique(np.concatenate([split.targets for split in splits.values()]))
    return {
        name: split._replace(targets=np.searchsorted(classes, split.targets).astype(np.int32))
        for name, split in splits.items()
    }
