"""An evaluation's results, as tables, plots and JSON."""

import copy
from dataclasses import dataclass
from typing import TYPE_CHECKING

from l2l._support.readable import Json
from l2l.errors import UserError, unknown
from l2l.report.intervals import Interval, paired_differences
from l2l.report.screen import LOG_WIDTH
from l2l.report.tables import Exportable, Place, Table
from l2l.report.text import display_name, printable, with_error
from l2l.results.rows import Row

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Entry = dict[str, Json]
Entries = dict[str, Entry]  # by optimizer

HELD_OUT_LOSS = "held_out_loss"
_AT_BEST_CHECK = "held_out_loss_at_the_best_check"
_LOSSES = ("final_loss", "summed_loss", "training_loss")
_OTHER_FIGURES = ("diverged", "untrained", "learning_rate", "weight_decay", "decay_from")
_INTERVAL_SUFFIXES = {"mean": "", "low": "_low", "high": "_high"}
_MILLISECONDS = 1000
_METRIC_TITLES = {"validation_loss": "whole validation loss"}  # The target's has that name too, and is of batches.
_NO_TEST_DATA = (
    "There is no held-out loss. The validation data also chose the learned weights and tuned the baselines, "
    "so its figures flatter them; give the problem test data."
)


@dataclass(frozen=True, repr=False)
class Comparison(Exportable):
    """The results of `l2l.evaluate`. They print as a table.

    Attributes:
        optimizers: Each one's entry, by its label.
        seconds_per_step: Each one's, with the problem's own time. It is no part of the entries, which a seed fixes.
        provenance: The `problem`, `seed`, other `settings` and the packages' `versions`.
    """

    optimizers: Entries
    seconds_per_step: dict[str, float]
    title: str
    heading: str
    provenance: dict[str, Json]

    def difference(self, label: str, other: str) -> dict[str, Interval]:
        """Compares any two optimizers episode by episode, which is more precise than their two means.

        Args:
            label: The first optimizer's.
            other: The label of the one that is subtracted from it.

        Returns:
            For `final_loss` and each metric, the `mean` difference and the `low` and `high` ends of its 95% t
            interval. It is empty if either diverged in any episode.

        Raises:
            UserError: If a label is unknown.
        """
        return paired_differences(self._entry(label), self._entry(other))

    def to_dict(self) -> dict[str, Json]:
        """Gives the results as `l2l evaluate --json` prints them.

        Returns:
            The `provenance`, and `optimizers`, which has an entry for each label. All are JSON values.
        """
        return copy.deepcopy(self.provenance | {"optimizers": self.optimizers})

    def plot(self, path: Place = None) -> "Figure":
        """Draws the losses and the held-out metrics over time, with bands of one standard error.

        Args:
            path: An image file to write.

        Returns:
            The Matplotlib figure, which a notebook shows.
        """
        from l2l.report import comparison_plots  # Matplotlib is slow to load.

        return comparison_plots.losses(self.optimizers, self.title).saved(path)

    def plot_traces(self, path: Place = None) -> "Figure":
        """Draws, for each variable, its steps' size beside its own and their cosine with the gradient, next to Adam's.

        Args:
            path: An image file to write.

        Returns:
            The Matplotlib figure, which a notebook shows.

        Raises:
            UserError: If the evaluation wasn't given `traces=True`.
        """
        from l2l.report import comparison_plots

        traced = {label: entry for label, entry in self.optimizers.items() if "traces" in entry}
        if not traced:
            raise UserError("no traces were recorded; give traces=True to evaluate")
        return comparison_plots.traces(traced, self.title).saved(path)

    def plot_learned(self, path: Place = None, label: str | None = None) -> "Figure":
        """Draws what a learned optimizer does in the first episode.

        A net that sets each tensor's hyperparameters shows those over the run. Any other shows a coordinate's step
        against its gradient at several points of the run, beside Adam's.

        Args:
            path: An image file to write.
            label: The optimizer's. By default it is the first.

        Returns:
            The Matplotlib figure, which a notebook shows.

        Raises:
            UserError: If the evaluation wasn't given `traces=True`, or the optimizer isn't a learned one.
        """
        from l2l.report import learned_plots

        label = label or next(iter(self.optimizers))
        entry = self._entry(label)
        title = f"{display_name(label, entry)}, in the first episode of {self.title.rpartition(':')[0]}"
        if entry.get("hyperparameters"):
            return learned_plots.hyperparameters(entry["hyperparameters"], title).saved(path)
        if entry.get("responses"):
            adam_rate = self.optimizers.get("Adam", {}).get("learning_rate")
            return learned_plots.responses(entry["responses"], label, adam_rate, title).saved(path)
        raise UserError(
            f'nothing was recorded of "{label}"; name a learned optimizer, and give traces=True to evaluate'
        )

    def tables(self) -> list[Table]:
        return [self._results(), self._differences()]

    def records(self) -> list[Row]:
        return [self._record(label, entry) for label, entry in self.optimizers.items()]

    def text(self, width: int) -> str:
        """Lays out the tables for a screen of this width."""
        parts = [f"{self.heading}; mean ± standard error", self._results().text(width)]
        if "training_loss" in self._first_entry() and not self._has_test_loss():
            parts.append(_NO_TEST_DATA)
        if rival := self._first_entry().get("against", {}).get("baseline"):
            parts.append(f"Against {rival}: the mean difference in an episode [95% interval]")
        return printable("\n\n".join([*parts, self._differences().text(width)]))

    def __repr__(self) -> str:
        return self.text(LOG_WIDTH)

    def _entry(self, label: str) -> Entry:
        if label not in self.optimizers:
            raise unknown("optimizer", label, self.optimizers)
        return self.optimizers[label]

    def _record(self, label: str, entry: Entry) -> Row:
        record: Row = {"optimizer": label}
        losses = {name: entry[name] for name in _LOSSES if name in entry}
        for name, mean in (losses | entry["metrics"]).items():
            record |= {name: mean, f"{name}_error": entry["standard_errors"].get(name)}
        record |= {name: entry[name] for name in _OTHER_FIGURES if name in entry}
        if "against" in entry:
            record["against"] = entry["against"]["baseline"]
            for name, interval in entry["against"]["differences"].items():
                record |= {f"{name}_difference{suffix}": interval[key] for key, suffix in _INTERVAL_SUFFIXES.items()}
        return record | {"seconds_per_step": self.seconds_per_step[label]}

    def _first_entry(self) -> Entry:
        return next(iter(self.optimizers.values()))

    def _has_test_loss(self) -> bool:
        return any(HELD_OUT_LOSS in entry["metrics"] for entry in self.optimizers.values())

    def _loss_titles(self) -> dict[str, str]:
        if "training_loss" in self._first_entry():
            return {"final_loss": "validation loss", "training_loss": "training loss"}
        return {"final_loss": "final loss", "summed_loss": "summed loss"}

    def _results(self) -> Table:
        names = [name for entry in self.optimizers.values() for name in entry["metrics"]]
        metrics = {name: _METRIC_TITLES.get(name) or name.replace("_", " ") for name in names}
        titles = self._loss_titles() | metrics
        if "best_check" in self._first_entry() and self._has_test_loss():
            titles[_AT_BEST_CHECK] = "at the best check"
        rows = []
        for label, entry in self.optimizers.items():
            means = entry | entry["metrics"]
            means[_AT_BEST_CHECK] = entry.get("best_check", {}).get("metrics", {}).get(HELD_OUT_LOSS)
            cells = [with_error(means.get(name), entry["standard_errors"].get(name)) for name in titles]
            if entry["diverged"]:
                cells = ["diverged"] * len(cells)
            rows.append([display_name(label, entry), *cells, str(entry["diverged"]), _tuning(entry)])
        return Table(["optimizer", *titles.values(), "diverged", "learning rate"], rows)

    def _differences(self) -> Table:
        titles = {"final_loss": self._loss_titles()["final_loss"]}
        if self._has_test_loss():
            titles[HELD_OUT_LOSS] = "held out loss"
        has_rival = "against" in self._first_entry()
        rows = []
        for label, entry in self.optimizers.items():
            cells = _against_cells(label, entry["against"], list(titles)) if has_rival else []
            rows.append([label, *cells, f"{_MILLISECONDS * self.seconds_per_step[label]:.3g}"])
        columns = [*titles.values(), "steps to its loss"] if has_rival else []
        first = f"against {self._first_entry()['against']['baseline']}" if has_rival else "optimizer"
        return Table([first, *columns, "ms per step"], rows)


def _tuning(entry: Entry) -> str:
    if "learning_rate" not in entry:
        return ""
    rate = f"{entry['learning_rate']:.2g}"
    if "decay_from" in entry:
        return f"{rate}, falling from step {entry['decay_from']}"
    if "weight_decay" in entry:
        return f"{rate}, weight decay {entry['weight_decay']:g}"
    return rate


def _against_cells(label: str, against: Entry, names: list[str]) -> list[str]:
    is_rival = label == against["baseline"]
    differences = ["" if is_rival else _interval(against["differences"].get(name)) for name in names]
    return [*differences, str(against["steps_to_reach"] or "never")]


def _interval(difference: Interval | None) -> str:
    if not difference or difference["mean"] is None:
        return "-"
    if difference["low"] is None or difference["high"] is None:
        return f"{difference['mean']:+.3g}"
    return f"{difference['mean']:+.3g} [{difference['low']:+.3g}, {difference['high']:+.3g}]"
