"""l2l sweep"""

import signal
from pathlib import Path
from typing import Annotated

import typer

from l2l._support.importing import add_user_folder, import_extra
from l2l.cli import FAILED, INTERRUPTED
from l2l.cli.flags import Fresh
from l2l.cli.monitor import Monitor
from l2l.cli.output import show_table
from l2l.cli.report import show_summary
from l2l.report.screen import say
from l2l.report.summary import Summary
from l2l.report.tables import Table
from l2l.sweep import driver
from l2l.sweep.experiments import Experiment, load


def sweep(
    file: Annotated[Path, typer.Argument(help="An experiment file, in YAML or JSON.")],
    local_dir: Annotated[Path | None, typer.Option(help="Where results go, in place of the file's local_dir.")] = None,
    workers: Annotated[
        int | None, typer.Option(help="Trials at a time: 1 on this machine, all that fit on Ray.")
    ] = None,
    executor: Annotated[str, typer.Option(metavar="local|ray", help="Where trials run.")] = "local",
    address: Annotated[str | None, typer.Option(help="The address of a running Ray cluster.")] = None,
    fresh: Fresh = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check and list the trials, and run none.")] = False,
    tensorboard: Annotated[bool, typer.Option("--tensorboard", help="Also write TensorBoard events.")] = False,
) -> None:
    """Run an experiment file's trials and rank them. Run the same command again to resume."""
    experiments = load(file, local_dir)
    add_user_folder(file.expanduser().parent)  # A spec's modules may lie beside it.
    if dry_run:
        _list_trials(experiments, fresh)
        return
    if tensorboard:
        import_extra("tensorboard")
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with Monitor(tensorboard) as monitor:
            results = driver.run_experiments(experiments, workers, executor, address, monitor, fresh)
    except KeyboardInterrupt:
        say("Stopped. What had finished is kept; run the same command to go on.")
        raise typer.Exit(INTERRUPTED) from None
    for name, ended in monitor.results.items():
        say()
        show_summary(Summary(name, ended))
    has_trouble = any(result.has_trouble or result.upload_error for result in results)
    raise typer.Exit(FAILED if has_trouble else 0)


def _list_trials(experiments: list[Experiment], fresh: bool) -> None:
    for experiment, jobs in driver.dry_run(experiments, fresh).items():
        say(f"{experiment.name}: {len(jobs)} trials in {experiment.folder}")
        rows = [[job.result.tag, job.result.state if job.is_finished else "to run"] for job in jobs]
        show_table(Table(["trial", "state"], rows))
