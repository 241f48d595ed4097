"""A running sweep on screen: a live table on a terminal, and plain lines in a log."""

import sys
import threading
import time
from dataclasses import dataclass, replace
from typing import Self

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from l2l._support.readable import readable
from l2l.report import exports
from l2l.report.screen import say
from l2l.report.tables import Table
from l2l.report.text import printable, text
from l2l.results.trials import TrialResult, ranked
from l2l.sweep.driver import Observer
from l2l.sweep.experiments import Experiment

_LOG_SECONDS = 30  # between a running trial's lines
_RUNNING_SHOWN = 12
_BEST_SHOWN = 8
_TAG_LENGTH = 80


@dataclass
class _Running:
    result: TrialResult
    last_shown: float


class Monitor(Observer):
    """Shows a sweep's progress, while it is entered as a context manager.

    Attributes:
        results: Each experiment's trials that have ended, with their configs as JSON.
    """

    def __init__(self, tensorboard: bool) -> None:
        self.results: dict[str, list[TrialResult]] = {}
        self._tensorboard = tensorboard
        self._lock = threading.Lock()
        self._heading = "Checking the trials"
        self._total = 0
        self._running: dict[int, _Running] = {}
        self._ended: list[TrialResult] = []
        self._best: list[TrialResult] = []
        self._live = Live(console=Console(), get_renderable=self._view, transient=True) if sys.stdout.isatty() else None

    def __enter__(self) -> Self:
        if self._live:
            self._live.start()
        return self

    def __exit__(self, *error: object) -> None:
        if self._live:
            self._live.stop()

    def begin(self, experiment: Experiment, total: int) -> None:
        self._heading = experiment.name
        self._total = total
        self._best = []
        self._ended = []
        self.results[experiment.name] = self._ended
        say(f"{experiment.name}: {total} trials in {experiment.folder}")

    def change(self, result: TrialResult) -> None:
        now = time.monotonic()
        running = self._running.setdefault(id(result), _Running(result, now))
        if now <= running.last_shown + _LOG_SECONDS:
            return
        running.last_shown = now
        if self._tensorboard:
            exports.write_events(result)
        if not self._live:
            with self._lock:
                say(f"  {_line(result)}")

    def end(self, result: TrialResult, was_run: bool) -> None:
        if self._tensorboard:
            exports.write_events(result)
        with self._lock:
            self._running.pop(id(result), None)
            self._ended.append(replace(result, config=readable(result.config)))
            self._best = ranked([*self._best, result])[:_BEST_SHOWN]
            if not self._live:
                origin = "" if was_run else " (from an earlier run)"
                say(f"[{len(self._ended)}/{self._total}] {_line(result)}{origin}")

    def _view(self) -> Group:
        count = f": {len(self._ended)} of {self._total} trials have ended" if self._total else ""
        heading = Text(printable(self._heading + count))
        running = list(self._running.values())[:_RUNNING_SHOWN]
        trials = [trial.result for trial in running] + self._best
        if not trials:
            return Group(heading)
        header = ["trial", "state", "reports", trials[0].metric or ""]
        rows = [[trial.tag[:_TAG_LENGTH], trial.state, str(len(trial.rows)), text(trial.score)] for trial in trials]
        return Group(heading, Table(header, rows).for_terminal())


def _line(result: TrialResult) -> str:
    score = "" if result.score is None else f", {result.metric} {text(result.score)}"
    cause = f"; {result.cause}" if result.cause else ""
    return f"{result.tag}: {result.state}{score}{cause}"
