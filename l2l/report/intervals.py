"""Paired intervals between two optimizers that ran the same episodes."""

from collections import defaultdict
from collections.abc import Mapping

from l2l._support.readable import Json
from l2l.report.summary import mean_and_error

Interval = dict[str, float | None]  # `mean`, `low` and `high`

_CONFIDENCE = 0.95


def paired_differences(entry: Mapping[str, Json], other: Mapping[str, Json]) -> dict[str, Interval]:
    """Gives an interval for the mean difference in the final loss and in each metric, given two optimizers' entries.

    There are none if either diverged in any episode, since leaving that one out would flatter it.
    """
    if entry["diverged"] or other["diverged"]:
        return {}
    pairs = defaultdict(list)
    for episode, others_episode in zip(entry["episodes"], other["episodes"], strict=True):
        others = _figures(others_episode)
        for name, value in _figures(episode).items():
            pairs[name].append((value, others[name]))
    return {name: _interval(values) for name, values in pairs.items()}


def _figures(episode: Mapping[str, Json]) -> dict[str, float | None]:
    return {"final_loss": episode["final_loss"]} | episode["metrics"]


def _interval(pairs: list[tuple[Json, Json]]) -> Interval:
    """Computes Student's t interval for the mean difference, as far as there are numbers for it."""
    from scipy.special import stdtrit  # It is slow to load.

    is_known = all(None not in pair for pair in pairs)
    mean, error = mean_and_error([first - second for first, second in pairs] if is_known else [])
    if mean is None or error is None:
        return {"mean": mean, "low": None, "high": None}
    margin = error * float(stdtrit(len(pairs) - 1, (1 + _CONFIDENCE) / 2))
    return {"mean": mean, "low": mean - margin, "high": mean + margin}
