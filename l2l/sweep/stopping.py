"""When a trial's reports end it."""

import warnings
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from l2l.errors import listing
from l2l.results.rows import Row, flat, is_number
from l2l.results.trials import DIVERGED, DONE, FAILED, PRUNED, STOPPED, TrialResult

TIME = "time_total_s"  # Rows hold it only if `stop` names it, so that they are otherwise the same in every run.


class Ending(NamedTuple):
    """A trial's last state, and its cause."""

    state: str
    cause: str | None = None


def has_reached(stop: Mapping[str, float], row: Row) -> bool:
    """Whether any result that `stop` names has reached its value."""
    results = flat(row)
    return any(is_number(results.get(name)) and results[name] >= limit for name, limit in stop.items())


def ending_after(row: Row, stop: Mapping[str, float], is_pruned: bool) -> Ending | None:
    """How a report ends its trial, if it does."""
    if row.get("done") is True:
        return Ending(DONE)
    if has_reached(stop, row):
        return Ending(STOPPED)
    if is_pruned:
        return Ending(STOPPED, PRUNED)
    return None


def judged(ending: Ending, result: TrialResult) -> Ending:
    """A trial that seemed to end well has not, if it has no score."""
    if ending.cause is not None or not result.metric or result.score is not None:
        return ending
    if any(result.metric in flat(row) for row in result.rows):
        return Ending(DIVERGED, f"its {result.metric} is not a finite number")
    return Ending(FAILED, f'it never reported the metric "{result.metric}"')


def warn_of_unreported(stop_keys: Iterable[str], rows: Iterable[Row]) -> None:
    """Warns of the keys of `stop` that are in none of an experiment's rows."""
    reported = dict.fromkeys(name for row in rows for name in flat(row))
    missing = [key for key in dict.fromkeys(stop_keys) if key not in reported and key != TIME]
    if reported and missing:
        warnings.warn(f"stop: no trial reported {listing(missing)} (they reported: {listing(reported)})", stacklevel=1)
