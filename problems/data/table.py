"""A CSV file of examples, with a column for each input and one for the target."""

import csv
import difflib
import reprlib
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd

from problems.checks import ProblemError
from problems.data.sources import Split

MAX_BYTES = 2**28
MAX_CATEGORIES = 100  # in a column of text

_FORMAT = "save it as CSV in UTF-8, with the columns' names in the first line"
_LIKE_A_NUMBER = r"[^\w]*[\d.,'\s]*\d[\d.,'\s]*[^\w]*"  # such as 1,5 or $3 or 12%
_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "?"}


def read(path: Path, target: str, has_classes: bool) -> Split:
    """Reads a table's examples. A column of text becomes an input for each of its values, which is 1 or 0."""
    target = unicodedata.normalize("NFKC", target).strip()
    table = _cells(path, target)
    inputs = [_input_columns(path, table[name]) for name in table if name != target]
    if not inputs:
        raise ProblemError(f'{path} has no column besides "{target}"')
    targets = _classes(path, table[target]) if has_classes else _numbers(path, table[target])
    return Split(np.column_stack(inputs), targets)


def _cells(path: Path, target: str) -> pd.DataFrame:
    """Reads the cells as text, with the rows numbered from 1. Empty rows and columns are left out."""
    if not path.is_file():
        raise ProblemError(f"{path} is a folder" if path.exists() else f"{path} does not exist")
    if path.stat().st_size > MAX_BYTES:
        raise ProblemError(f"{path} is past the limit of {MAX_BYTES >> 20} MiB; save its arrays as an .npz file")
    try:
        table = pd.read_csv(path, sep=None, engine="python", header=None, dtype=str, na_filter=False, compression=None)
    except (ValueError, csv.Error) as error:
        raise ProblemError(f"cannot read {path} ({str(error).strip()}); {_FORMAT}") from None
    table = table.fillna("").apply(lambda column: column.str.normalize("NFKC").str.replace("−", "-").str.strip())
    table.index += 1
    is_filled = table != ""
    table = table.loc[is_filled.any(axis=1), is_filled.any(axis=0)]
    if len(table) < 2:
        raise ProblemError(f"{path} has no examples")
    names = list(table.iloc[0])
    _check_names(path, names, target)
    return table.iloc[1:].set_axis(names, axis=1)


def _check_names(path: Path, names: list[str], target: str) -> None:
    if target not in names:
        nearest = [name for name in names if difflib.get_close_matches(target.casefold(), [name.casefold()])]
        hint = f'did you mean "{nearest[0]}"?' if nearest else f"its first line has {reprlib.repr(names)}"
        raise ProblemError(f'{path} has no column "{target}"; {hint}')
    if "" in names:
        raise ProblemError(f"a column of {path} has no name; name it, or remove it if it numbers the rows")
    for name in names:
        if names.count(name) > 1:
            raise ProblemError(f'{path} has two columns named "{name}"; rename one')


def _input_columns(path: Path, column: pd.Series) -> np.ndarray:
    if _has_numbers(column):
        return _numbers(path, column)
    categories = _texts(path, column)
    count = categories.nunique()
    if count > min(MAX_CATEGORIES, max(2, len(column) / 2)):
        raise ProblemError(
            f'"{column.name}" in {path} has {count:,} different texts, such as {reprlib.repr(column.iloc[0])}, '
            "which is too many for categories; remove it, or turn it into numbers"
        )
    return pd.get_dummies(categories).to_numpy(np.float64)


def _classes(path: Path, column: pd.Series) -> np.ndarray:
    is_numeric = pd.to_numeric(column, errors="coerce").notna().all()
    return _numbers(path, column) if is_numeric else _texts(path, column).to_numpy(str)


def _has_numbers(column: pd.Series) -> bool:
    return bool(column.str.fullmatch(_LIKE_A_NUMBER).any() or np.isfinite(pd.to_numeric(column, errors="coerce")).any())


def _numbers(path: Path, column: pd.Series) -> np.ndarray:
    _refuse(path, column, column.str.lower().isin(_MISSING), "is missing; fill it, or remove that row")
    numbers = pd.to_numeric(column, errors="coerce").astype(np.float64)
    _refuse(path, column, ~np.isfinite(numbers), "is not a plain number, such as -1234.5")
    return numbers.to_numpy()


def _texts(path: Path, column: pd.Series) -> pd.Series:
    _refuse(path, column, column == "", "is missing; fill it, or remove that row")
    _refuse(path, column, column == column.name, "repeats the column's name; remove that line")
    first_spelling = column.groupby(column.str.casefold().str.rstrip(".")).transform("first")
    _refuse(path, column, column != first_spelling, "has other capitals or stops further up; spell both alike")
    return column


def _refuse(path: Path, column: pd.Series, is_wrong: pd.Series, complaint: str) -> None:
    if is_wrong.any():
        line = is_wrong.idxmax()
        raise ProblemError(f'{path}, row {line}, column "{column.name}": {reprlib.repr(column[line])} {complaint}')
