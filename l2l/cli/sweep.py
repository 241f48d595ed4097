"""l2l sweep"""

import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from l2l._support.importing import import_extra
from l2l.cli.monitor import Monitor
from l2l.cli.output import say, show_table
from l2l.cli.report import show_summary
from l2l.report.summary import Summary
from l2l.sweep import driver, experiments


def sweep(
    file: Annotated[Path, typer.Argument(help="An experiment file, in YAML or JSON.")],
    local_dir: Annotated[Path | None, typer.Option(help="Where results go, in place of the file's local_dir.")] = None,
    workers: Annotated[
        int | None, typer.Option(help="Trials at a time: 1 on this machine, all that fit on Ray.")
    ] = None,
    executor: Annotated[str, typer.Option(metavar="local|ray", help="Where trials run.")] = "local",
    address: Annotated[str | None, typer.Option(help="The address of a running Ray cluster.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check and list the trials, and run none.")] = False,
    tensorboard: Annotated[bool, typer.Option("--tensorboard", help="Also write TensorBoard events.")] = False,
) -> None:
    """Run an experiment file's trials and rank them. Run the same command again to resume."""
    loaded = experiments.load(file, local_dir)
    sys.path.append(str(file.expanduser().absolute().parent))  # A spec's modules may lie beside it.
    if dry_run:
        for experiment, jobs in zip(loaded, driver.dry_run(loaded).values(), strict=True):
            say(f"{experiment.name}: {len(jobs)} trials in {experiment.folder}")
            show_table(
                ["trial", "state"],
                [[job.result.tag, job.result.state if job.is_finished else "to run"] for job in jobs],
            )
        return
    if tensorboard:
        import_extra("tensorboard")
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with Monitor(tensorboard) as monitor:
            driver.run_experiments(loaded, workers, executor, address, monitor)
    except KeyboardInterrupt:
        say("Stopped. What had finished is kept; run the same command to go on.")
        raise typer.Exit(130) from None
    for name, results in monitor.results.items():
        say()
        show_summary(Summary(name, results))
    raise typer.Exit(any(result.has_trouble for results in monitor.results.values() for result in results))
