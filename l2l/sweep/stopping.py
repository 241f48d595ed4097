"""When a trial's reports end it."""

import reprlib
from collections.abc import Collection, Mapping
from typing import NamedTuple

from l2l.errors import unknown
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
    """Finds how a report ends its trial, if it does."""
    if row.get("done") is True:
        return Ending(DONE)
    if has_reached(stop, row):
        return Ending(STOPPED)
    if is_pruned:
        return Ending(STOPPED, PRUNED)
    return None


def judged(ending: Ending, result: TrialResult) -> Ending:
    """Corrects the ending of a trial that seemed to end well, or was only pruned, but has no score."""
    if ending.cause not in (None, PRUNED) or not result.metric or result.score is not None:
        return ending
    values = [row[result.metric] for row in map(flat, result.rows) if result.metric in row]
    if not values:
        return Ending(FAILED, f'it never reported the metric "{result.metric}"')
    if values[-1] is None:
        return Ending(DIVERGED, f"its {result.metric} is not a finite number")
    return Ending(FAILED, f"its {result.metric} should be one number; got {reprlib.repr(values[-1])}")


def check_keys(stop: Collection[str], reported: Collection[str]) -> None:
    """Raises a UserError for a key of `stop` that is none of the results that have been reported."""
    for key in stop:
        if reported and key not in (*reported, TIME):
            raise unknown("result", key, reported, "stop")
