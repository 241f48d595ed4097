"""l2l train"""

import math
import time
from typing import TYPE_CHECKING

import rich.progress
import typer
from rich.console import Console

from l2l.cli import INTERRUPTED
from l2l.cli.flags import Flag, Imports, flags_for, import_all, values_of
from l2l.cli.output import load_tensorflow, say
from l2l.experiment.settings import TrainSettings, train_settings
from l2l.report.command import evaluate_command

if TYPE_CHECKING:
    from l2l.experiment.run import Run
    from l2l.experiment.trainer import Progress


@flags_for(TrainSettings)
def train(imports: Imports = None, **flags: Flag) -> None:
    """Train nets on a problem and keep the best. Run the same command again to resume."""
    values = values_of(TrainSettings, flags)
    settings = train_settings(values)
    load_tensorflow()
    import_all(imports)
    from l2l.experiment.run import Run

    run = Run(settings)
    trainer = run.trainer
    log = _Log(run)
    with _progress_bar() as bar:
        task = bar.add_task("Training", total=settings.num_epochs)
        for progress in run:
            bar.update(task, completed=trainer.epoch)
            log.show(progress)

    if run.was_interrupted:
        say(f"Stopped at epoch {trainer.epoch}; run the same command to go on.")
    if trainer.diverged:
        say(f"{trainer.diverged} episodes diverged and were cut short.")
    say(f"The best nets (evaluation loss {trainer.best_loss:.4g}) are in {run.folder}. To compare them:")
    say(f"  {evaluate_command(values, run.folder)}")
    raise typer.Exit(INTERRUPTED if run.was_interrupted else 0)


def _progress_bar() -> rich.progress.Progress:
    console = Console()
    columns = [*rich.progress.Progress.get_default_columns(), rich.progress.MofNCompleteColumn()]
    return rich.progress.Progress(*columns, console=console, transient=True, disable=not console.is_terminal)


class _Log:
    """Prints a run's start, a line for every `log_period` episodes, and one for each evaluation."""

    def __init__(self, run: "Run") -> None:
        self._folder = run.folder
        self._trainer = run.trainer
        self._losses: list[float] = []
        self._last_line_time = time.monotonic()

    def show(self, progress: "Progress") -> None:
        trainer = self._trainer
        if progress.loss is None:
            self._show_start()
        else:
            self._losses.append(progress.loss)
            if trainer.epoch % trainer.settings.log_period == 0:
                self._show_losses()
        if progress.evaluation:
            mark = " (best so far)" if trainer.best and trainer.best.epoch == trainer.epoch else ""
            say(f"epoch {trainer.epoch}: evaluation loss {progress.evaluation['evaluation_loss']:.4g}{mark}")

    def _show_start(self) -> None:
        trainer = self._trainer
        action = f"Resuming from epoch {trainer.epoch}" if trainer.epoch else "Training"
        split = f", on the {trainer.split} split" if trainer.split else ""
        say(f"{action} in {self._folder}, with the {trainer.backend} backend{split}.")

    def _show_losses(self) -> None:
        finite = [loss for loss in self._losses if math.isfinite(loss)]
        mean = sum(finite) / len(finite) if finite else math.nan
        seconds = (time.monotonic() - self._last_line_time) / len(self._losses)
        say(f"epoch {self._trainer.epoch}: training loss {mean:.4g}, {seconds:.3g} s per epoch")
        self._losses = []
        self._last_line_time = time.monotonic()
