"""An experiment's trials, with the repeats of each variant taken together."""

import json
import math
import shlex
import statistics
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from l2l.results import records
from l2l.results.records import TrialResult
from l2l.space.tags import names_of

_PROBLEM_KEYS = ("problem", "mode", "data_dir", "num_steps")


def mean_and_error(values: list[float]) -> tuple[float | None, float | None]:
    scale = max(map(abs, values), default=0) or 1  # The squares of huge losses would overflow.
    error = scale * statistics.stdev(v / scale for v in values) / math.sqrt(len(values)) if len(values) > 1 else None
    return (scale * statistics.fmean(v / scale for v in values) if len(values) > 1 else next(iter(values), None)), error


@dataclass
class Variant:
    options: dict[str, Any]  # those that differ between variants
    trials: list[TrialResult]  # best first

    def __post_init__(self) -> None:
        sound = [t for t in self.trials if not t.has_trouble]
        self.scores = [trial.score for trial in sound if trial.score is not None]
        self.mean, self.error = mean_and_error(self.scores)
        counts = Counter(trial.state for trial in self.trials)
        self.states = ", ".join(f"{n} {state}" if len(self.trials) > 1 else state for state, n in counts.items())

    def label(self) -> str:
        return ", ".join(f"{name}={text(value)}" for name, value in self.options.items()) or "the only variant"


class Summary:
    def __init__(self, name: str, results: list[TrialResult]) -> None:
        self.name, self.trials = name, records.ranked(results)
        self.metric, self.mode = (results[0].metric, results[0].mode) if results else (None, "min")
        groups: dict[str, list[TrialResult]] = {}
        for trial in self.trials:
            groups.setdefault(trial.group, []).append(trial)
        leaves = [_leaves(trials[0].config) | {("run",): trials[0].run} for trials in groups.values()]
        paths = {path for own in leaves for path in own}
        varied = sorted(path for path in paths if len({json.dumps(own.get(path)) for own in leaves}) > 1)
        names = names_of(tuple(varied))
        self.options = list(names.values())
        options = [{name: own.get(path) for path, name in names.items()} for own in leaves]
        self.variants = sorted(map(Variant, options, groups.values()), key=self._rank)

    def _rank(self, variant: Variant) -> tuple[Any, ...]:
        """A variant that diverged in any repeat comes after those that never did."""
        diverged = any(trial.state == records.DIVERGED for trial in variant.trials)
        pruned = all(trial.cause == records.PRUNED for trial in variant.trials)
        return variant.mean is None, diverged, pruned, (variant.mean or 0) * (-1 if self.mode == "max" else 1)

    def effects(self) -> dict[str, list[tuple[Any, list[float]]]]:
        """For each option, its values with the scores of the trials that had them."""
        effects = {}
        for option in self.options:
            scores: dict[str, list[float]] = {}
            for variant in self.variants:
                scores.setdefault(json.dumps(variant.options[option]), []).extend(variant.scores)
            pairs = [(json.loads(value), own) for value, own in scores.items()]
            effects[option] = sorted(
                pairs, key=lambda p: (0, p[0], "") if records.is_number(p[0]) else (1, 0, text(p[0]))
            )
        return effects

    def evaluate_command(self) -> str | None:
        """The command that compares the best variant's best nets with tuned baselines."""
        for trial in (trial for variant in self.variants for trial in variant.trials if trial.score is not None):
            if (nets := trial.folder / records.NETS).is_dir():
                return evaluate_command(trial.config, nets)
        return None


def evaluate_command(config: dict[str, Any], nets: Path) -> str:
    flags = {key: config[key] for key in _PROBLEM_KEYS if config.get(key) is not None}
    flags["path"] = str(nets.relative_to(Path.cwd()) if nets.is_relative_to(Path.cwd()) else nets)
    words = ["l2l", "evaluate", *(f"--{key}={v if isinstance(v, str) else json.dumps(v)}" for key, v in flags.items())]
    classes = [config.get("net"), *(net.get("net") for net in (config.get("nets") or {}).values())]
    modules = {name.partition(":")[0] for name in classes if isinstance(name, str) and ":" in name}
    return shlex.join([*words, *(f"--import={module}" for module in sorted(modules))])


def _leaves(config: dict[str, Any], path: tuple[str, ...] = ()) -> dict[tuple[str, ...], Any]:
    leaves: dict[tuple[str, ...], Any] = {}
    for key, value in config.items():
        leaves |= _leaves(value, (*path, key)) if isinstance(value, dict) and value else {(*path, key): value}
    return leaves


def text(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4g}"
    return "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def with_error(mean: float | None, error: float | None) -> str:
    return "-" if mean is None else f"{mean:.4g}" + ("" if error is None else f" ± {error:.2g}")
