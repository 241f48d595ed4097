"""Result rows, as JSON lines and as a table."""

import csv
import io
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeGuard

from l2l._support.readable import Json

Row = dict[str, Json]

ITERATION = "training_iteration"  # a row's number, from 1

_FORMULA_STARTS = ("=", "+", "-", "@")


def is_number(value: object) -> TypeGuard[float]:
    """Whether a result is a finite number."""
    return isinstance(value, int | float) and math.isfinite(value)


def flat(values: Mapping[str, Json], prefix: str = "") -> Row:
    """Flattens nested results, under names such as `test/loss`."""
    row: Row = {}
    for key, value in values.items():
        if isinstance(value, dict) and value:
            row |= flat(value, f"{prefix}{key}/")
        else:
            row[f"{prefix}{key}"] = value
    return row


def mended(rows: list[Row], count: int, last: Row) -> list[Row] | None:
    """Restores the first `count` rows, given a record of the last, which a crash may have cut short."""
    if count == 0:
        return []
    earlier = rows[: count - 1]
    if len(earlier) < count - 1:
        return None  # The file lost rows that the record covers.
    return [*earlier, last]


def as_csv(lines: Iterable[Sequence[Json]]) -> str:
    """Formats lines as CSV in which text stays text."""
    text = io.StringIO()
    csv.writer(text).writerows(map(_cell, line) for line in lines)
    return text.getvalue()


def _cell(value: Json) -> Json:
    """Quotes a text that starts as a formula does, since a spreadsheet would run it."""
    if isinstance(value, str) and (value.lstrip().startswith(_FORMULA_STARTS) or value.startswith(("\t", "\r"))):
        return f"'{value}"
    return value
