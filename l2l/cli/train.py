"""l2l train"""

import math
import time
from typing import Any

import typer
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from l2l.cli.flags import Imports, flags_for, import_all, values_of
from l2l.cli.output import load_tensorflow, say
from l2l.experiment.settings import TrainSettings, train_settings
from l2l.report.summary import evaluate_command


@flags_for(TrainSettings)
def train(imports: Imports = None, **flags: Any) -> None:
    """Train nets on a problem and keep the best. Run the same command again to resume."""
    settings = train_settings(values := values_of(TrainSettings, flags))
    load_tensorflow()
    import_all(imports)
    from l2l.experiment.run import Run

    run = Run(settings)
    trainer, losses, logged = run.trainer, [], time.monotonic()
    split = f", on the {trainer.split} split" if trainer.split else ""
    console = Console()
    with Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    ) as bar:
        task = bar.add_task("Training", total=settings.num_epochs)
        for number, (loss, evaluation) in enumerate(run):
            if not number:
                action = f"Resuming from epoch {trainer.epoch}" if trainer.epoch else "Training"
                say(f"{action} in {run.folder}, with the {trainer.backend} backend{split}.")
            bar.update(task, completed=trainer.epoch)
            losses += [] if loss is None else [loss]
            if losses and trainer.epoch % settings.log_period == 0:
                say(_log_line(trainer.epoch, losses, time.monotonic() - logged))
                losses, logged = [], time.monotonic()
            if evaluation:
                mark = " (best so far)" if trainer.best and trainer.best["epoch"] == trainer.epoch else ""
                say(f"epoch {trainer.epoch}: evaluation loss {evaluation['evaluation_loss']:.4g}{mark}")
    if run.was_interrupted:
        say(f"Stopped at epoch {trainer.epoch}; run the same command to go on.")
    if trainer.diverged:
        say(f"{trainer.diverged} episodes diverged and were cut short.")
    say(f"The best nets (evaluation loss {trainer.best_loss:.4g}) are in {run.folder}. To compare them:")
    say(f"  {evaluate_command(values, run.folder)}")
    raise typer.Exit(130 if run.was_interrupted else 0)


def _log_line(epoch: int, losses: list[float], seconds: float) -> str:
    finite = [loss for loss in losses if math.isfinite(loss)]
    mean = sum(finite) / len(finite) if finite else math.nan
    return f"epoch {epoch}: training loss {mean:.4g}, {seconds / len(losses):.3g} s per epoch"
