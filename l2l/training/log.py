"""The lines that a training prints."""

import statistics
import time
from collections import deque

from l2l.report.screen import say
from l2l.report.text import duration
from l2l.training.run import Run
from l2l.training.task_history import mean
from l2l.training.trainer import Progress

_TIMED_EPOCHS = 100
_LONGEST_SILENCE = 60  # seconds between lines


class TrainingLog:
    """Prints a run's start and end, a line for every `log_period` epochs, and one for each evaluation."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._trainer = run.trainer
        self._losses: list[float] = []
        self._last_line_time = time.monotonic()
        self._seconds_per_epoch: deque[float] = deque(maxlen=_TIMED_EPOCHS)
        self._last_epoch_time = time.monotonic()

    def show(self, progress: Progress) -> None:
        """Prints what is due after an epoch."""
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
        """Prints how the run ended, and where its nets are."""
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
        split = f", on the {trainer.tasks.training.split} split" if trainer.tasks.training.split else ""
        target = ", for validation loss" if trainer.settings.validates else ""
        say(f"{action} in {self._run.folder}, with the {trainer.setup.backend} backend{split}{target}.")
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
