"""A benchmark's results, as tables, a plot and JSON."""

import copy
import math
import statistics
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from l2l._support.readable import Json, readable
from l2l.benchmarking.protocol import EPISODES, Scores
from l2l.errors import UserError
from l2l.report.screen import LOG_WIDTH
from l2l.report.tables import Exportable, Place, Table
from l2l.report.text import printable
from l2l.results.rows import Row

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FINAL = "test_loss"
AT_BEST_CHECK = "test_loss_at_best_check"

_LEVEL_RATIO = 1.005


class Standing(NamedTuple):
    """An optimizer's losses over a suite, as ratios to a rival's."""

    level_or_lower: int  # the tasks on which it is at most 0.5% above
    median_ratio: float
    worst_ratio: float


@dataclass(frozen=True, repr=False)
class BenchmarkResults(Exportable):
    """The results of `l2l.benchmark`. They print as tables.

    Attributes:
        suite: Its name.
        tasks: By task and by optimizer: the mean `test_loss` and `test_loss_at_best_check`, each run's `test_losses`,
            the `validation_loss`, and any tuned settings. A mean is None if a run diverged.
        rivals: The labels of the tuned rivals.
        steps: Each task's.
    """

    suite: str
    tasks: dict[str, dict[str, Scores]]
    rivals: list[str]
    steps: dict[str, int]

    def ratios(self, label: str, rival: str, at_best_check: bool = False) -> dict[str, float]:
        """Divides one optimizer's test loss by another's.

        Args:
            label: The first optimizer's.
            rival: The second's label.
            at_best_check: Whether to take each run's loss as if it had been stopped early.

        Returns:
            The ratio on each task. It is infinite where the first diverged.
        """
        name = AT_BEST_CHECK if at_best_check else FINAL
        return {task: _ratio(scores[label][name], scores[rival][name]) for task, scores in self.tasks.items()}

    def to_dict(self) -> dict[str, Json]:
        """Gives the results as `l2l benchmark --json` prints them.

        Returns:
            The `suite`, the `tasks` and their `steps`, and the summary `against` each other optimizer.
        """
        against: dict[str, Json] = {label: {} for label, _ in self._pairs()}
        for label, rival in self._pairs():
            standings = {FINAL: self._standing(label, rival), AT_BEST_CHECK: self._standing(label, rival, True)}
            against[label][rival] = {name: readable(standing._asdict()) for name, standing in standings.items()}
        return {"suite": self.suite, "tasks": copy.deepcopy(self.tasks), "steps": dict(self.steps), "against": against}

    def plot(self, path: Place = None) -> "Figure":
        """Draws each optimizer's final test loss on each task, as a ratio to the first rival's.

        Args:
            path: An image file to write.

        Returns:
            The Matplotlib figure, which a notebook shows. Ratios off its scale are at its edge.

        Raises:
            UserError: If there is no rival.
        """
        from l2l.report import benchmark_plots  # Matplotlib is slow to load.

        if not self.rivals:
            raise UserError("the plot shows ratios to a rival, but there is none")
        rival = self.rivals[0]
        ratios = {label: self.ratios(label, rival) for label in self._labels() if label != rival}
        return benchmark_plots.ratios(ratios or {rival: self.ratios(rival, rival)}, rival, self.rivals).saved(path)

    def profile(self) -> dict[str, list[float]]:
        """Computes the performance profile of Dolan and Moré (2002), for the final test loss.

        Returns:
            For each optimizer, its ratio to the least loss of any optimizer on each task, in rising order. A ratio is
            infinite where it diverged.
        """
        ratios: dict[str, list[float]] = {label: [] for label in self._labels()}
        for scores in self.tasks.values():
            losses = {label: each[FINAL] for label, each in scores.items()}
            least = min((loss for loss in losses.values() if loss is not None), default=None)
            for label, loss in losses.items():
                ratios[label].append(_ratio(loss, least))
        return {label: sorted(values) for label, values in ratios.items()}

    def plot_profile(self, path: Place = None) -> "Figure":
        """Draws the share of tasks on which each optimizer ends within some factor of the best, against that factor.

        Args:
            path: An image file to write.

        Returns:
            The Matplotlib figure, which a notebook shows.
        """
        from l2l.report import benchmark_plots

        return benchmark_plots.profile(self.profile(), self.rivals).saved(path)

    def tables(self) -> list[Table]:
        return [self.losses_table(), *([self.summary_table()] if self._pairs() else [])]

    def records(self) -> list[Row]:
        return [
            {"task": task, "steps": self.steps[task], "optimizer": label, **copy.deepcopy(scores)}
            for task, by_label in self.tasks.items()
            for label, scores in by_label.items()
        ]

    def text(self, width: int) -> str:
        """Lays out the tables for a screen of this width."""
        heading = f"The {self.suite} suite: final test loss (and at the best check), as the mean of {EPISODES} runs"
        parts = [heading, self.losses_table().text(width)]
        if self._pairs():
            parts += ["Ratios of test losses. Level is at most 0.5% above.", self.summary_table().text(width)]
        return printable("\n\n".join(parts))

    def losses_table(self) -> Table:
        """Makes the table with a row for each task."""
        rows = [
            [task, f"{self.steps[task]:,}", *map(_losses_cell, scores.values())] for task, scores in self.tasks.items()
        ]
        return Table(["task", "steps", *self._labels()], rows)

    def summary_table(self) -> Table:
        """Makes the table with a row for each optimizer against each rival."""
        rows = []
        for label, rival in self._pairs():
            final = self._standing(label, rival)
            best = self._standing(label, rival, at_best_check=True)
            rows.append(
                [
                    label,
                    rival,
                    f"{final.level_or_lower} ({best.level_or_lower}) of {len(self.tasks)}",
                    f"{final.median_ratio:.3f} ({best.median_ratio:.3f})",
                    f"{final.worst_ratio:.2f} ({best.worst_ratio:.2f})",
                ]
            )
        return Table(["optimizer", "against", "level or lower", "median ratio", "worst ratio"], rows)

    def __repr__(self) -> str:
        return self.text(LOG_WIDTH)

    def _labels(self) -> list[str]:
        return list(next(iter(self.tasks.values())))

    def _pairs(self) -> list[tuple[str, str]]:
        """Pairs each of the user's optimizers with each rival, and with each of the user's that comes after it."""
        own = [label for label in self._labels() if label not in self.rivals]
        return [(label, other) for index, label in enumerate(own) for other in [*self.rivals, *own[index + 1 :]]]

    def _standing(self, label: str, rival: str, at_best_check: bool = False) -> Standing:
        ratios = self.ratios(label, rival, at_best_check).values()
        return Standing(sum(ratio <= _LEVEL_RATIO for ratio in ratios), statistics.median(ratios), max(ratios))


def _ratio(loss: float | None, other: float | None) -> float:
    """Divides two losses, of which None has diverged. The lower has a ratio below 1, whatever their signs."""
    if loss is None or other is None:
        return math.inf if loss is None else 0.0
    if other == 0:
        return 1.0 if loss == 0 else math.copysign(math.inf, loss)
    return 1 + (loss - other) / abs(other)


def _losses_cell(scores: Scores) -> str:
    if scores[FINAL] is None or scores[AT_BEST_CHECK] is None:
        return "diverged"
    return f"{scores[FINAL]:.4g} ({scores[AT_BEST_CHECK]:.4g})"
