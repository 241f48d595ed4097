"""An experiment's trials, with the repeats of each variant taken together."""

import json
import math
import os
import pathlib
import statistics
from collections import Counter
from typing import NamedTuple

from l2l._support.readable import Json
from l2l.errors import UserError, listing
from l2l.report.command import evaluate_command
from l2l.report.screen import LOG_WIDTH
from l2l.report.tables import Exportable, Table
from l2l.report.text import printable, problem_name, text, with_error
from l2l.results import records
from l2l.results.reading import experiment_folders, read_results
from l2l.results.rows import Row, is_number
from l2l.results.trials import DIVERGED, PRUNED, TrialResult, as_loss, ranked
from l2l.space.tags import names_of
from l2l.space.trees import Path

_LONGEST_CELL = 200


class Effect(NamedTuple):
    """One value of an option, with the scores of the trials that had it."""

    value: Json
    scores: list[float]
    has_diverged: bool  # whether any of those trials did


class VariantSummary:
    """The repeats of one variant.

    Args:
        options: The values that differ between variants.
        trials: Its repeats, best first.
    """

    def __init__(self, options: dict[str, Json], trials: list[TrialResult]) -> None:
        self.options = options
        self.trials = trials
        self.scores = [trial.score for trial in trials if trial.score is not None and not trial.has_trouble]
        self.has_diverged = any(trial.state == DIVERGED for trial in trials)
        # A mean of the other repeats would flatter it.
        self.mean, self.error = mean_and_error([] if self.has_diverged else self.scores)

    @property
    def states(self) -> str:
        """The states that the variant's repeats ended in, such as `2 done, 1 failed`."""
        if len(self.trials) == 1:
            return self.trials[0].state
        counts = Counter(trial.state for trial in self.trials)
        return ", ".join(f"{count} {state}" for state, count in counts.items())

    @property
    def last_result(self) -> str:
        """The last report of the variant's best repeat, in one line."""
        return ", ".join(f"{name}={text(value)}" for name, value in self.trials[0].result.items())[:_LONGEST_CELL]

    @property
    def label(self) -> str:
        """The variant's options in one line."""
        return ", ".join(f"{name}={text(value)}" for name, value in self.options.items()) or "the only variant"


class Summary(Exportable):
    """An experiment's variants, best first, as `l2l.sweep.summary` gives them. It prints as a table.

    Attributes:
        baselines: Values of the metric to show beside them, by label.
    """

    def __init__(self, name: str, results: list[TrialResult]) -> None:
        self.name = name
        self.trials = ranked(results)
        self.metric = results[0].metric if results else None
        self.mode = results[0].mode if results else "min"
        self.baselines: dict[str, float] = {}

        groups: dict[str, list[TrialResult]] = {}
        for trial in self.trials:
            groups.setdefault(trial.group, []).append(trial)
        leaves = [_leaves(trials[0].config) | {("run",): trials[0].run} for trials in groups.values()]
        names = names_of(_varying_paths(leaves))
        options = [{name: config.get(path) for path, name in names.items()} for config in leaves]
        self.options = list(names.values())
        self.variants = sorted(map(VariantSummary, options, groups.values()), key=self._rank)

    @property
    def problem(self) -> str | None:
        """What its trials train on, if they are `run: train`."""
        specs = [trial.config.get("problem", "simple") for trial in self.trials if trial.run == "train"]
        return listing(sorted(set(map(problem_name, specs)))) if specs else None

    @property
    def title(self) -> str:
        """The experiment's name, with its problem's."""
        return f"{self.name}, on {self.problem}" if self.problem else self.name

    def ranking(self) -> Table:
        """Makes the table of the variants. With no metric, a row shows the last results."""
        header = ["rank" if self.metric else "", *self.options, self.metric or "last result", "state"]
        rows = []
        for rank, variant in enumerate(self.variants, start=1):
            options = [text(value)[:_LONGEST_CELL] for value in variant.options.values()]
            outcome = with_error(variant.mean, variant.error) if self.metric else variant.last_result
            rows.append([str(rank), *options, outcome, variant.states])
        return Table(header, rows)

    def tables(self) -> list[Table]:
        return [self.ranking()]

    def records(self) -> list[Row]:
        """Lists a record for each variant. An option with the name of one of its own fields gets `config.` in front."""
        rows = []
        for rank, variant in enumerate(self.variants, start=1):
            place = {"experiment": self.name, "rank": rank}
            outcome = {
                "metric": self.metric,
                "mean": variant.mean,
                "standard_error": variant.error,
                "trials": len(variant.trials),
                "state": variant.states,
                "folder": str(variant.trials[0].folder),
            }
            taken = place | outcome
            options = {f"config.{name}" if name in taken else name: value for name, value in variant.options.items()}
            rows.append(place | options | outcome)
        return rows

    def __repr__(self) -> str:
        return printable(f"{self.title}\n\n{self.ranking().text(LOG_WIDTH)}")

    def effects(self, option: str) -> list[Effect]:
        """Lists an option's values in order, with their scores."""
        scores: dict[str, list[float]] = {}
        for variant in self.variants:
            scores.setdefault(json.dumps(variant.options[option]), []).extend(variant.scores)
        diverged = {json.dumps(variant.options[option]) for variant in self.variants if variant.has_diverged}
        effects = [Effect(json.loads(value), value_scores, value in diverged) for value, value_scores in scores.items()]
        return sorted(effects, key=lambda effect: _numbers_first(effect.value))

    def evaluate_command(self) -> str | None:
        """Writes the command that compares the best variant's best nets with tuned baselines."""
        for variant in self.variants:
            for trial in variant.trials:
                nets = trial.folder / records.NETS
                if trial.score is not None and nets.is_dir():
                    return evaluate_command(trial.config, nets)
        return None

    def _rank(self, variant: VariantSummary) -> tuple[float, ...]:
        """Gives a variant's sort key. One that diverged in any repeat comes after those that never did."""
        is_pruned = all(trial.cause == PRUNED for trial in variant.trials)
        return not variant.scores, variant.has_diverged, is_pruned, as_loss(variant.mean, self.mode)


def read_summaries(folder: pathlib.Path) -> list[Summary]:
    """Reads the experiment whose folder this is, or all of those within it."""
    folders = experiment_folders(folder)
    if not folders:
        raise UserError(f"{folder} holds no sweep" if folder.exists() else f"{folder} does not exist")
    return [Summary(records.read_experiment(experiment)["name"], read_results(experiment)) for experiment in folders]


def summary(sweep: str | os.PathLike[str] | list[TrialResult]) -> Summary:
    """Ranks one experiment's variants, with each one's repeats taken together, as `l2l report` does.

    Args:
        sweep: The experiment's folder, or what `l2l.sweep.run` returned for it.

    Returns:
        The ranking, which prints as a table, and exports to pandas, Markdown and LaTeX.

    Raises:
        UserError: If there is no experiment, or more than one.
    """
    if isinstance(sweep, str | os.PathLike):
        found = read_summaries(pathlib.Path(sweep).expanduser())
    else:
        found = [each for folder in {trial.folder.parent for trial in sweep} for each in read_summaries(folder)]
    if len(found) != 1:
        raise UserError(f"a summary is of one experiment; got {listing(sorted(each.name for each in found))}")
    return found[0]


def mean_and_error(values: list[float]) -> tuple[float | None, float | None]:
    """Computes the mean and its standard error, where there are enough values for each."""
    if not values:
        return None, None
    if len(values) == 1:
        return values[0], None
    scale = max(map(abs, values)) or 1  # The squares of huge losses would overflow.
    scaled = [value / scale for value in values]
    return scale * statistics.fmean(scaled), scale * statistics.stdev(scaled) / math.sqrt(len(values))


def _leaves(config: dict[str, Json], path: Path = ()) -> dict[Path, Json]:
    leaves: dict[Path, Json] = {}
    for key, value in config.items():
        if isinstance(value, dict) and value:
            leaves |= _leaves(value, (*path, key))
        else:
            leaves[(*path, key)] = value
    return leaves


def _varying_paths(configs: list[dict[Path, Json]]) -> tuple[Path, ...]:
    paths = {path for config in configs for path in config}
    return tuple(sorted(path for path in paths if len({json.dumps(config.get(path)) for config in configs}) > 1))


def _numbers_first(value: Json) -> tuple[float, str]:
    return (value, "") if is_number(value) else (math.inf, text(value))
