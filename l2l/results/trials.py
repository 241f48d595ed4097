"""A trial's result, and the ranking of several."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from l2l.results import records
from l2l.results.rows import Row, flat, is_number

RUNNING = "running"
DONE = "done"
STOPPED = "stopped"
DIVERGED = "diverged"
FAILED = "failed"

PRUNED = "successive halving stopped it"  # a cause


@dataclass
class TrialResult:
    """One trial of a sweep, and what it has reported.

    Attributes:
        experiment: Its experiment's name.
        tag: Its number, and the values that vary.
        run: The name of what it runs.
        config: What it was given.
        repeat: Which repeat of its variant it is, from 0.
        group: The same for the repeats of a variant.
        folder: Where its files are.
        metric: The name of the result that ranks it.
        mode: `min` or `max`.
        state: `running`, `done`, `stopped`, `diverged` or `failed`.
        cause: Why it diverged, failed or was pruned.
        rows: Its reports, in order.
        upload_error: Why it couldn't be copied to the spec's `upload_dir`.
    """

    experiment: str
    tag: str
    run: str
    config: dict[str, Any]
    repeat: int
    group: str
    folder: Path
    metric: str | None
    mode: str
    state: str = RUNNING
    cause: str | None = None
    rows: list[Row] = field(default_factory=list, repr=False)
    upload_error: str | None = None

    @property
    def result(self) -> Row:
        """The last report."""
        return self.rows[-1] if self.rows else {}

    @property
    def score(self) -> float | None:
        """The last value reported for the metric, if it is a finite number."""
        for row in map(flat, reversed(self.rows)):
            if self.metric in row:
                value = row[self.metric]
                return value if is_number(value) else None
        return None

    @property
    def has_trouble(self) -> bool:
        """Whether it failed or diverged."""
        return self.state in (FAILED, DIVERGED)

    @property
    def log(self) -> Path:
        """The file that holds what it printed."""
        return self.folder / records.LOG


def ranked(results: Iterable[TrialResult]) -> list[TrialResult]:
    """Sorts trials best first. Those that were pruned come after the others, and then those that diverged or failed.

    Ties go by the folders' names, which stay as they are when a grid is widened.
    """
    return sorted(results, key=lambda result: (_rank(result), _natural_order(result.folder.name)))


def as_loss(score: float | None, mode: str) -> float:
    """Gives a score the sign with which lower is better."""
    if score is None:
        return math.inf
    return -score if mode == "max" else score


def _rank(result: TrialResult) -> tuple[float, ...]:
    score = result.score
    setbacks = (result.state == FAILED, result.state == DIVERGED, score is None, result.cause == PRUNED)
    return (*setbacks, as_loss(score, result.mode))


def _natural_order(name: str) -> list[str | float]:
    """Gives a name's sort key, which puts `width=8` before `width=16`."""
    parts = re.split(r"(\d+(?:\.\d+)?)", name)
    return [float(part) if place % 2 else part for place, part in enumerate(parts)]
