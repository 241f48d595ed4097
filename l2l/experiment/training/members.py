"""Each member's part in a family's history."""

import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from l2l.checkpoint.state import StateTree
from l2l.errors import listing
from l2l.experiment.scores import EpisodeScore, Score
from l2l.experiment.training.orders import Report
from l2l.experiment.training.plan import EvaluationPlan, RunProblems
from l2l.results import records

TIME_SHARE = "time_share"
MEMBERS_FILE = "members.json"


class MemberScore(NamedTuple):
    """One episode of an evaluation."""

    member: int
    score: EpisodeScore


class MemberRecords:
    """What has happened to each of training's members since the last evaluation."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._losses: defaultdict[int, list[float]] = defaultdict(list)
        self._seconds = [0.0] * size
        self._paths: dict[int, str] = {}
        self._new_paths: defaultdict[str, list[int]] = defaultdict(list)

    def add_loss(self, member: int, loss: float) -> None:
        """An episode's final loss."""
        if self._size > 1:
            self._losses[member].append(loss)

    def add_report(self, member: int, report: Report) -> None:
        """An unroll's time, with any compiling, and its particles' path."""
        self._seconds[member] += report.seconds
        path = report.estimate.path
        if path and self._paths.get(member) != path:
            self._paths[member] = path
            self._new_paths[path].append(member)

    def take_notes(self) -> list[str]:
        """A line for each path that members have taken for the first time."""
        notes = []
        for path, members in self._new_paths.items():
            whose = f" of member{'s' * (len(members) > 1)} {listing(sorted(members))}" if self._size > 1 else ""
            notes.append(f"The particles{whose} run {path}.")
        self._new_paths.clear()
        return notes

    def take_columns(self) -> dict[str, float]:
        """The history's, after which it starts anew. A lone problem has none."""
        columns = {}
        total_seconds = sum(self._seconds)
        for member in range(self._size if self._size > 1 else 0):
            columns[f"members/{member}/loss"] = mean(self._losses[member])
            columns[f"members/{member}/{TIME_SHARE}"] = self._seconds[member] / (total_seconds or math.nan)
        self._losses.clear()
        self._seconds = [0.0] * self._size
        return columns

    def get_state(self) -> StateTree:
        """Times are left out, so that equal runs have equal checkpoints."""
        return {member: list(losses) for member, losses in self._losses.items()}

    def set_state(self, state: StateTree) -> None:
        """Goes on from what `get_state` returned."""
        self._losses = defaultdict(list, {member: list(losses) for member, losses in state.items()})


def write_members(folder: Path, problems: RunProblems) -> None:
    """Says which member each of the history's numbers stands for."""
    labels = {"members": problems.training.labels, "evaluation_members": problems.evaluation.labels}
    if any(len(own) > 1 for own in labels.values()):
        records.write(folder / MEMBERS_FILE, {"format_version": records.VERSION} | labels)


def evaluation_columns(scores: Sequence[MemberScore], plan: EvaluationPlan) -> dict[str, float]:
    """Each member's loss in an evaluation on a family."""
    by_member = defaultdict(list)
    for member, score in scores:
        by_member[member].append(score)
    if len(by_member) == 1:
        return {}
    ranks = {member: Score(own).rank(stops_early=plan.stops_early) for member, own in sorted(by_member.items())}
    return {f"evaluation_members/{member}/loss": rank.as_loss for member, rank in ranks.items()}


def mean(losses: Sequence[float]) -> float:
    """NaN if there are none."""
    return sum(losses) / len(losses) if losses else math.nan
