"""l2l train"""

import typer

from l2l.checkpoint.legacy import defaults as version_1
from l2l.cli import INTERRUPTED
from l2l.cli.flags import Flag, Fresh, Imports, flags_for, import_all, values_of
from l2l.cli.output import keep_tensorflow_quiet
from l2l.report.command import evaluate_command
from l2l.report.screen import say
from l2l.specs.settings import TrainSettings, train_settings


@flags_for(TrainSettings)
def train(fresh: Fresh = False, imports: Imports = None, **flags: Flag) -> None:
    """Train nets on a problem and keep the best. Run the same command again to resume."""
    values = values_of(TrainSettings, flags)
    # This is for its errors, before a framework is loaded. A stored run may have a recipe that new ones can't.
    train_settings(values | {"defaults_version": 1} if values.get("recipe") in version_1.RECIPES else values)
    keep_tensorflow_quiet()
    import_all(imports)
    from l2l.training.run import Run
    from l2l.training.train import complete

    run = Run(values, fresh, owns_process=True)
    complete(run)
    target = {"target": run.trainer.settings.target} if "recipe" in values else {}
    say(f"To compare them:\n  {evaluate_command(values | target, run.folder)}")
    raise typer.Exit(INTERRUPTED if run.interruption else 0)
