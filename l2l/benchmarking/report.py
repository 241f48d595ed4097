"""A benchmark's results, as tables, a plot and JSON."""

import copy
import math
import os
import statistics
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from l2l._support.readable import Json, readable
from l2l.benchmarking.protocol import EPISODES, Scores
from l2l.errors import UserError
from l2l.report.screen import LOG_WIDTH
from l2l.report.tables import Table
from l2l.report.text import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FINAL = "test_loss"
AT_BEST_CHECK = "test_loss_at_best_check"

_LEVEL_RATIO = 1.005
_TICKS = (0.25, 0.5, 0.7, 1, 1.4, 2, 4)
_MARKERS = "osD^vP"


class Standing(NamedTuple):
    """An optimizer's losses over a suite, as ratios to a rival's."""

    level_or_lower: int  # the tasks on which it is at most 0.5% above
    median_ratio: float
    worst_ratio: float


@dataclass(frozen=True, repr=False)
class BenchmarkResults:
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

    def plot(self, path: str | os.PathLike[str] | None = None) -> "Figure":
        """Draws each optimizer's final test loss on each task, as a ratio to the first rival's.

        Args:
            path: An image file to write.

        Returns:
            The Matplotlib figure, which a notebook shows. Ratios off its scale are at its edge.

        Raises:
            UserError: If there is no rival.
        """
        from l2l.report import figures  # Matplotlib is slow to load.

        if not self.rivals:
            raise UserError("the plot shows ratios to a rival, but there is none")
        rival = self.rivals[0]
        ratios = {label: self.ratios(label, rival) for label in self._labels() if label != rival}
        tasks = sorted(self.tasks, key=next(iter(ratios.values()), self.steps).__getitem__, reverse=True)
        figure = figures.new_figure(7.5, 1.2 + 0.24 * len(tasks))
        axes = figures.prepare(figure.subplots(), f"final test loss / tuned {rival}'s", "")
        axes.axvline(1, color="black", linewidth=1)
        points = []
        for index, (label, by_task) in enumerate(ratios.items()):
            shown = [min(max(by_task[task], _TICKS[0]), _TICKS[-1]) for task in tasks]
            style = {"s": 25, "alpha": 0.6} if label in self.rivals else {"s": 50, "zorder": 3}
            points.append(axes.scatter(shown, range(len(tasks)), marker=_MARKERS[index % len(_MARKERS)], **style))
        axes.set_xscale("log")
        axes.set_xticks(_TICKS, map(str, _TICKS))
        axes.set_yticks(range(len(tasks)), map(figures.label, tasks))
        axes.minorticks_off()
        figures.legend(figure, points, [figures.label(label, length=30) for label in ratios], loc="outside right upper")
        if path is not None:
            figures.save(figure, Path(path))
        return figure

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
