"""What a sweep's folders record, and the results read from them."""

import json
import math
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from l2l._support.files import write_atomically
from l2l.checkpoint import net_file
from l2l.errors import UserError, listing
from l2l.results.rows import Row, flat, read_rows

VERSION = 1
EXPERIMENT, TRIAL, PARAMS, LOG, NETS = "experiment.json", "trial.json", "params.json", "trial.log", "nets"
RUNNING, DONE, STOPPED, DIVERGED, FAILED = "running", "done", "stopped", "diverged", "failed"
PRUNED = "successive halving stopped it"


@dataclass
class TrialResult:
    experiment: str
    tag: str
    run: str
    config: dict[str, Any]
    repeat: int
    group: str  # the same for the repeats of a variant
    folder: Path
    metric: str | None
    mode: str
    state: str = RUNNING
    cause: str | None = None
    rows: list[Row] = field(default_factory=list, repr=False)

    @property
    def result(self) -> Row:
        return self.rows[-1] if self.rows else {}

    @property
    def score(self) -> float | None:
        """The last value reported for the metric."""
        values = (row[self.metric] for row in map(flat, reversed(self.rows)) if self.metric in row)
        return value if is_number(value := next(values, None)) else None

    @property
    def has_trouble(self) -> bool:
        return self.state in (FAILED, DIVERGED)

    @property
    def log(self) -> Path:
        return self.folder / LOG


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)


def ranked(results: Iterable[TrialResult]) -> list[TrialResult]:
    """Best first. Trials that were pruned come after those that weren't, and then those that diverged or failed."""

    def key(result: TrialResult) -> tuple[Any, ...]:
        score = result.score
        signed = math.inf if score is None else -score if result.mode == "max" else score
        return result.state == FAILED, result.state == DIVERGED, score is None, result.cause == PRUNED, signed

    return sorted(results, key=key)


def write_json(path: Path, value: Any) -> None:
    write_atomically(path, (json.dumps(value, indent=2) + "\n").encode())


def read_json(path: Path) -> dict[str, Any]:
    """Empty if the file is missing or damaged."""
    with suppress(FileNotFoundError, NotADirectoryError, ValueError, TypeError):
        return dict(json.loads(path.read_bytes()))
    return {}


@cache
def versions() -> dict[str, str]:
    found = {"python": sys.version.split()[0]}
    for package in ("l2l", "tensorflow", "dm-sonnet", "numpy", "numba"):
        with suppress(metadata.PackageNotFoundError):
            found[package] = metadata.version(package)
    return found


def read_experiment(folder: Path) -> dict[str, Any]:
    record = read_json(folder / EXPERIMENT)
    if record.get("format_version", VERSION) > VERSION:
        raise UserError(f"{folder} has format version {record['format_version']}, and this l2l reads up to {VERSION}")
    return record


def read_results(folder: Path) -> list[TrialResult]:
    """All of an experiment's trials so far, ranked."""
    experiment, results = read_experiment(folder), []
    shared = {"experiment": experiment["name"], "metric": experiment["metric"], "mode": experiment["mode"]}
    for path in sorted(folder.glob(f"*/{TRIAL}")):
        with suppress(KeyError):
            record = read_json(path)
            own = {key: record[key] for key in ("tag", "run", "config", "repeat", "group", "state", "cause")}
            results.append(TrialResult(folder=path.parent, rows=read_rows(path.parent), **shared, **own))
    return ranked(results)


def experiment_folders(folder: Path) -> list[Path]:
    """The folder itself if it is an experiment's, and otherwise those within it."""
    candidates = (
        [folder] if (folder / EXPERIMENT).is_file() else sorted(p.parent for p in folder.glob(f"*/{EXPERIMENT}"))
    )
    return [candidate for candidate in candidates if {"name", "metric", "mode"} <= read_experiment(candidate).keys()]


def nets_within(place: Path) -> Path:
    """The nets of a trial's folder, or the best of a sweep's. Any other place stands for itself."""
    if (place / NETS).is_dir() and not net_file.in_folder(place):
        return place / NETS
    if not (experiments := experiment_folders(place) if place.is_dir() else []):
        return place
    if len(experiments) > 1:
        raise UserError(f"{place} holds several sweeps; name one of: {listing(experiments)}")
    for result in read_results(experiments[0]):
        if net_file.in_folder(result.folder / NETS):
            return result.folder / NETS
    raise UserError(f"no trial in {place} has saved nets yet")
