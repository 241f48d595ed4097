"""A whole training run in one call, with its progress on screen."""

import signal
import statistics
import time
import warnings
from collections import deque
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from l2l._tensorflow.randomness import keeping_global_seed
from l2l.experiment.problem_specs import ProblemSpec
from l2l.experiment.training.members import mean
from l2l.experiment.training.run import Run
from l2l.experiment.training.trainer import Progress
from l2l.meta.optimizer import MetaOptimizer
from l2l.report.screen import say, showing_progress
from l2l.report.text import duration
from l2l.results.rows import Row

_TIMED_EPOCHS = 100
_LONGEST_SILENCE = 60  # seconds between lines


@dataclass(frozen=True)
class TrainingResult:
    """What `l2l.train` returns.

    Attributes:
        optimizer: It has the weights that did best in an evaluation.
        history: A row for each evaluation from epoch 0 on, as `pandas.DataFrame` takes them.
        path: The folder that holds those nets, the history and the checkpoint. Its subfolder `last` has the last nets.
    """

    optimizer: MetaOptimizer
    history: list[Row] = field(repr=False)
    path: Path


def train(problem: ProblemSpec, *, fresh: bool = False, progress: bool = True, **settings: object) -> TrainingResult:
    """Trains nets on a problem and keeps the best, as `l2l train` does. The same call again resumes.

    Args:
        problem: A problem, a list of them, or anything that `--problem` takes.
        fresh: Whether to start anew. A run that the folder holds is then moved into a subfolder.
        progress: Whether to show it.
        **settings: The command's flags, such as `target`, `recipe`, `num_epochs`, `save_path` and `workers`.

    Returns:
        The best optimizer, the history and their folder.

    Raises:
        UserError: If a setting is wrong, or `save_path` holds another run or one of code that has been edited.
        DivergedError: If training kept diverging.
        KeyboardInterrupt: After Ctrl-C, once the episode has ended and the run is saved.

    Examples:
        >>> result = train("simple", num_epochs=4, evaluation_period=2, progress=False)
        >>> [row["epoch"] for row in result.history]
        [0, 2, 4]
    """
    with keeping_global_seed():
        run = Run({"problem": problem, **settings}, fresh)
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
    elif run.trainer.lack_of_gain:
        warnings.warn(run.trainer.lack_of_gain, stacklevel=3)


class _Log:
    """Prints a run's start and end, a line for every `log_period` episodes, and one for each evaluation."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._trainer = run.trainer
        self._losses: list[float] = []
        self._last_line_time = time.monotonic()
        self._seconds_per_epoch: deque[float] = deque(maxlen=_TIMED_EPOCHS)
        self._last_epoch_time = time.monotonic()

    def show(self, progress: Progress) -> None:
        trainer = self._trainer
        for note in progress.notes:
            say(note)
        if progress.loss is None:
            self._show_start()
        else:
            self._losses.append(progress.loss)
            self._seconds_per_epoch.append(time.monotonic() - self._last_epoch_time)
            is_overdue = time.monotonic() > self._last_line_time + _LONGEST_SILENCE
            if trainer.epoch % trainer.settings.log_period == 0 or is_overdue:
                self._show_losses()
        if progress.evaluation:
            mark = " (best so far)" if trainer.best and trainer.best.epoch == trainer.epoch else ""
            say(f"epoch {trainer.epoch}: evaluation loss {progress.evaluation['evaluation_loss']:.4g}{mark}")
        self._last_epoch_time = time.monotonic()

    def show_end(self) -> None:
        trainer = self._trainer
        if self._run.interruption:
            say(f"Stopped at epoch {trainer.epoch}; run the same command to go on.")
        if trainer.diverged:
            say(f"{trainer.diverged} episodes diverged and were cut short.")
        say(f"The best nets (evaluation loss {trainer.best_loss:.4g}) are in {self._run.folder}.")
        if trainer.lack_of_gain:
            say(trainer.lack_of_gain)

    def _show_start(self) -> None:
        trainer = self._trainer
        action = f"Resuming from epoch {trainer.epoch}" if trainer.epoch else "Training"
        split = f", on the {trainer.split} split" if trainer.split else ""
        target = ", for validation loss" if trainer.settings.validates else ""
        say(f"{action} in {self._run.folder}, with the {trainer.backend} backend{split}{target}.")
        if trainer.settings.defaults_version == 1:
            say("It keeps the defaults that it began with; --fresh starts anew with today's.")
        self._last_line_time = time.monotonic()

    def _show_losses(self) -> None:
        settings = self._trainer.settings
        epoch = self._trainer.epoch
        # The first epochs also compile, so the slowest is left out.
        seconds = statistics.fmean(sorted(self._seconds_per_epoch)[:-1] or self._seconds_per_epoch)
        say(
            f"epoch {epoch} of {settings.num_epochs}: {settings.target} loss {mean(self._losses):.4g}, "
            f"{seconds:.3g} s per epoch, {duration(seconds * (settings.num_epochs - epoch))} left"
        )
        self._losses = []
        self._last_line_time = time.monotonic()
