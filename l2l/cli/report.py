"""l2l report"""

import os
from pathlib import Path
from typing import Annotated

import typer

from l2l.cli.output import say, show_table, writable, write
from l2l.errors import UserError
from l2l.report import exports, tables
from l2l.report.summary import Summary
from l2l.results import records

_MOST_ROWS = 50


def report(
    folder: Annotated[Path, typer.Argument(help="An experiment's folder, or one that holds several.")],
    html: Annotated[Path | None, typer.Option(help="Where the page goes; report.html in the folder if unset.")] = None,
    csv: Annotated[Path | None, typer.Option(help="Write the table to this file as CSV; - prints it.")] = None,
    json: Annotated[Path | None, typer.Option(help="Write all results to this file as JSON; - prints them.")] = None,
    tensorboard: Annotated[
        bool, typer.Option("--tensorboard", help="Write TensorBoard events for each trial.")
    ] = False,
) -> None:
    """Rank the trials of a finished or running sweep, and write a page about them."""
    folder = folder.expanduser()
    if not (folders := records.experiment_folders(folder)):
        raise UserError(f"{folder} holds no sweep" if folder.exists() else f"{folder} does not exist")
    summaries = [Summary(records.read_experiment(own)["name"], records.read_results(own)) for own in folders]
    exported = [(path, export) for path, export in ((csv, exports.csv_text), (json, exports.json_text)) if path]
    printed = [export for path, export in exported if str(path) == "-"]
    files = {writable(path): export for path, export in exported if str(path) != "-"}
    if html or (not printed and os.access(folder, os.W_OK)):
        from l2l.report import page

        files[writable(html or folder / "report.html")] = page.html
    for summary in summaries:
        for trial in summary.trials if tensorboard else ():
            exports.write_events(trial)
        if not printed:
            show_summary(summary)
    for path, export in files.items():
        write(path, export(summaries).encode(errors="replace"))
        if not printed:
            say(f"Wrote {path}")
    for export in printed:
        print(export(summaries), end="")


def show_summary(summary: Summary) -> None:
    header, rows = tables.ranking(summary)
    say(f"{summary.name}\n")
    show_table(header, rows[:_MOST_ROWS])
    if len(rows) > _MOST_ROWS:
        say(f"… and {len(rows) - _MOST_ROWS} more, which `l2l report` puts in its page and exports.")
    for trial in [trial for trial in summary.trials if trial.has_trouble][:_MOST_ROWS]:
        say(f"\n{trial.tag} {trial.state}: {trial.cause}\n  log: {trial.log}")
    if command := summary.evaluate_command():
        say(f"\nTo compare the best nets with tuned baselines:\n  {command}")
    say()
