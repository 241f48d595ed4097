"""Each task's part in the history of a training on a family. The history calls a family's tasks its members."""

import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from l2l.checkpoint.state import StateTree
from l2l.errors import listing
from l2l.outer.scores import Score
from l2l.outer.unrolls import UnrollResult
from l2l.results import records
from l2l.training.plan import EvaluationPlan, RunTasks

TIME_SHARE = "time_share"
MEMBERS_FILE = "members.json"


class TaskHistory:
    """The losses and times of each training task since the last evaluation."""

    def __init__(self, tasks: int) -> None:
        self._tasks = tasks
        self._losses: defaultdict[int, list[float]] = defaultdict(list)
        self._seconds = [0.0] * tasks
        self._paths: dict[int, str] = {}
        self._new_paths: defaultdict[str, list[int]] = defaultdict(list)

    def add_loss(self, task: int, loss: float) -> None:
        """Records an episode's final loss."""
        if self._tasks > 1:
            self._losses[task].append(loss)

    def add_unroll(self, task: int, result: UnrollResult) -> None:
        """Records an unroll's time, with any compiling, and how its particles ran."""
        self._seconds[task] += result.start_seconds + result.seconds
        path = result.estimate.path
        if path and self._paths.get(task) != path:
            self._paths[task] = path
            self._new_paths[path].append(task)

    def take_notes(self) -> list[str]:
        """Gives a line for each way that tasks' particles have run for the first time since the last call."""
        notes = []
        for path, tasks in self._new_paths.items():
            whose = f" of task{'s' * (len(tasks) > 1)} {listing(sorted(tasks))}" if self._tasks > 1 else ""
            notes.append(f"The particles{whose} run {path}.")
        self._new_paths.clear()
        return notes

    def take_columns(self) -> dict[str, float]:
        """Gives each task's columns of the history's next row, and starts anew. A lone task has none."""
        columns = {}
        total_seconds = sum(self._seconds)
        for task in range(self._tasks if self._tasks > 1 else 0):
            columns[f"members/{task}/loss"] = mean(self._losses[task])
            columns[f"members/{task}/{TIME_SHARE}"] = self._seconds[task] / (total_seconds or math.nan)
        self._losses.clear()
        self._seconds = [0.0] * self._tasks
        return columns

    def get_state(self) -> StateTree:
        """Gives the losses for a checkpoint. Times are left out, so that equal runs have equal checkpoints."""
        return {task: list(losses) for task, losses in self._losses.items()}

    def set_state(self, state: StateTree) -> None:
        """Goes on from what `get_state` returned."""
        self._losses = defaultdict(list, {task: list(losses) for task, losses in state.items()})


def write_members(folder: Path, tasks: RunTasks) -> None:
    """Writes the file that says which task each of the history's numbers stands for."""
    labels = {"members": tasks.training.labels, "evaluation_members": tasks.evaluation.labels}
    if max(map(len, labels.values())) > 1:
        records.write(folder / MEMBERS_FILE, {"format_version": records.VERSION} | labels)


def evaluation_columns(score: Score, plan: EvaluationPlan) -> dict[str, float]:
    """Gives the history's columns with each task's loss in an evaluation on a family."""
    by_task = defaultdict(list)
    for episode in score.episodes:
        by_task[episode.task].append(episode)
    if len(by_task) == 1:
        return {}
    ranks = {task: Score(by_task[task]).rank(stops_early=plan.stops_early) for task in sorted(by_task)}
    return {f"evaluation_members/{task}/loss": rank.as_loss for task, rank in ranks.items()}


def mean(losses: Sequence[float]) -> float:
    """Averages losses, or gives NaN if there are none."""
    return sum(losses) / len(losses) if losses else math.nan
