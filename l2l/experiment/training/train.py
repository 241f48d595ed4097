"""A whole training run in one call, with its progress on screen."""

import math
import signal
import time
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from l2l._tensorflow.randomness import keeping_global_seed
from l2l.experiment.problem_specs import ProblemSpec
from l2l.experiment.settings import train_settings
from l2l.experiment.training.members import mean
from l2l.experiment.training.run import Run
from l2l.experiment.training.trainer import Progress
from l2l.meta.optimizer import MetaOptimizer
from l2l.report.screen import say, showing_progress
from l2l.results.rows import Row


@dataclass(frozen=True)
class TrainingResult:
    """What `l2l.train` returns.

    Attributes:
        optimizer: It has the weights that did best in an evaluation.
        history: A row for each evaluation, as `pandas.DataFrame` takes them, with those from before any resuming.
        path: The folder that holds the nets, the history and the checkpoint.
    """

    optimizer: MetaOptimizer
    history: list[Row] = field(repr=False)
    path: Path


def train(problem: ProblemSpec, *, progress: bool = True, **settings: object) -> TrainingResult:
    """Trains nets on a problem and keeps the best, as `l2l train` does. The same call again resumes.

    Args:
        problem: A problem, a list of them, or anything that `--problem` takes.
        progress: Whether to show it.
        **settings: The command's flags, such as `target`, `recipe`, `num_epochs`, `save_path` and `workers`.

    Returns:
        The best optimizer, the history and their folder.

    Raises:
        UserError: If a setting is wrong, or the folder holds another run.
        DivergedError: If training kept diverging.
        KeyboardInterrupt: After Ctrl-C, once the episode has ended and the run is saved.

    Examples:
        >>> result = train("simple", num_epochs=4, evaluation_period=2, progress=False)
        >>> [row["epoch"] for row in result.history]
        [2, 4]
    """
    checked = train_settings({"problem": problem, **settings})
    with keeping_global_seed():
        run = Run(checked)
        complete(run, progress)
    if run.interruption:
        signal.raise_signal(run.interruption)
    return TrainingResult(run.trainer.best_optimizer(), run.history, run.folder)


def complete(run: Run, is_shown: bool = True) -> None:
    """Takes a run to its end, or to an interruption."""
    log = _Log(run)
    with showing_progress(is_shown, total=run.trainer.settings.num_epochs) as show, closing(iter(run)) as steps:
        for progress in steps:
            show("Training", run.trainer.epoch)
            if is_shown:
                log.show(progress)
    if is_shown:
        log.show_end()


class _Log:
    """Prints a run's start and end, a line for every `log_period` episodes, and one for each evaluation."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._trainer = run.trainer
        self._losses: list[float] = []
        self._last_line_time = time.monotonic()

    def show(self, progress: Progress) -> None:
        trainer = self._trainer
        for note in progress.notes:
            say(note)
        if progress.loss is None:
            self._show_start()
        else:
            self._losses.append(progress.loss)
            if trainer.epoch % trainer.settings.log_period == 0:
                self._show_losses()
        if progress.evaluation:
            mark = " (best so far)" if trainer.best and trainer.best.epoch == trainer.epoch else ""
            say(f"epoch {trainer.epoch}: evaluation loss {progress.evaluation['evaluation_loss']:.4g}{mark}")

    def show_end(self) -> None:
        trainer = self._trainer
        if self._run.interruption:
            say(f"Stopped at epoch {trainer.epoch}; run the same command to go on.")
        if trainer.diverged:
            say(f"{trainer.diverged} episodes diverged and were cut short.")
        say(f"The best nets (evaluation loss {trainer.best_loss:.4g}) are in {self._run.folder}.")

    def _show_start(self) -> None:
        trainer = self._trainer
        action = f"Resuming from epoch {trainer.epoch}" if trainer.epoch else "Training"
        split = f", on the {trainer.split} split" if trainer.split else ""
        target = ", for validation loss" if trainer.settings.validates else ""
        say(f"{action} in {self._run.folder}, with the {trainer.backend} backend{split}{target}.")

    def _show_losses(self) -> None:
        finite = [loss for loss in self._losses if math.isfinite(loss)]
        loss = mean(finite)
        seconds = (time.monotonic() - self._last_line_time) / len(self._losses)
        say(f"epoch {self._trainer.epoch}: {self._trainer.settings.target} loss {loss:.4g}, {seconds:.3g} s per epoch")
        self._losses = []
        self._last_line_time = time.monotonic()
