"""A running sweep on screen: a live table on a terminal, and plain lines in a log."""

import sys
import threading
import time
from dataclasses import replace
from typing import Any, Self

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from l2l._support.fingerprints import readable
from l2l.cli.output import say
from l2l.report import exports, tables
from l2l.report.summary import text
from l2l.results import records
from l2l.results.records import TrialResult
from l2l.sweep.driver import Observer
from l2l.sweep.experiments import Experiment

_LOG_SECONDS = 30  # between a running trial's lines


class Monitor(Observer):
    def __init__(self, tensorboard: bool) -> None:
        self.results: dict[str, list[TrialResult]] = {}
        self._tensorboard, self._lock = tensorboard, threading.Lock()
        self._heading, self._total = "Checking the trials", 0
        self._running: dict[int, tuple[TrialResult, float]] = {}
        self._ended: list[TrialResult] = []
        self._best: list[TrialResult] = []
        self._live = Live(console=Console(), get_renderable=self._view, transient=True) if sys.stdout.isatty() else None

    def __enter__(self) -> Self:
        if self._live:
            self._live.start()
        return self

    def __exit__(self, *error: Any) -> None:
        if self._live:
            self._live.stop()

    def begin(self, experiment: Experiment, total: int) -> None:
        self._heading, self._total, self._best = experiment.name, total, []
        self._ended = self.results[experiment.name] = []
        say(f"{experiment.name}: {total} trials in {experiment.folder}")

    def change(self, result: TrialResult) -> None:
        _, shown = self._running.setdefault(id(result), (result, time.monotonic()))
        if time.monotonic() > shown + _LOG_SECONDS:
            self._running[id(result)] = result, time.monotonic()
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
            self._best = records.ranked([*self._best, result])[:8]
            if not self._live:
                say(f"[{len(self._ended)}/{self._total}] {_line(result)}{'' if was_run else ' (from an earlier run)'}")

    def _view(self) -> Group:
        trials = [result for result, _ in list(self._running.values())][:12] + self._best
        count = f": {len(self._ended)} of {self._total} trials have ended" if self._total else ""
        header = ["trial", "state", "reports", trials[0].metric or "" if trials else ""]
        rows = [[trial.tag[:80], trial.state, len(trial.rows), text(trial.score)] for trial in trials]
        return Group(Text(tables.printable(self._heading + count)), tables.table(header, rows) if rows else "")


def _line(result: TrialResult) -> str:
    score = "" if result.score is None else f", {result.metric} {text(result.score)}"
    return f"{result.tag}: {result.state}{score}" + (f"; {result.cause}" if result.cause else "")
