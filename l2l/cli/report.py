"""l2l report"""

import os
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from l2l._support.files import writable, write_output
from l2l._support.validation import Finite, check
from l2l.cli.output import keep_tensorflow_quiet, show_table
from l2l.errors import UserError, inside
from l2l.report import exports
from l2l.report.screen import say
from l2l.report.summary import Summary, read_summaries
from l2l.report.text import text
from l2l.results import records

Export = Callable[[list[Summary]], str]

_MOST_ROWS = 50
_STANDARD_OUTPUT = Path("-")
_BASELINE_HELP = "Draw a line for a baseline, which is tuned and run, or at a given value. It may be repeated."


def report(
    folder: Annotated[Path, typer.Argument(help="An experiment's folder, or one that holds several.")],
    html: Annotated[Path | None, typer.Option(help="Where the page goes; report.html in the folder if unset.")] = None,
    csv: Annotated[Path | None, typer.Option(help="Write the table to this file as CSV; - prints it.")] = None,
    json: Annotated[Path | None, typer.Option(help="Write all results to this file as JSON; - prints them.")] = None,
    markdown: Annotated[
        Path | None, typer.Option(help="Write the table to this file as Markdown; - prints it.")
    ] = None,
    latex: Annotated[Path | None, typer.Option(help="Write the table to this file as LaTeX; - prints it.")] = None,
    tensorboard: Annotated[
        bool, typer.Option("--tensorboard", help="Write TensorBoard events for each trial.")
    ] = False,
    baseline: Annotated[list[str] | None, typer.Option(metavar="NAME|LABEL=VALUE", help=_BASELINE_HELP)] = None,
) -> None:
    """Rank the trials of a finished or running sweep, and write a page about them."""
    folder = folder.expanduser()
    summaries = read_summaries(folder)
    printed: list[Export] = []
    files: dict[Path, Export] = {}
    asked = {exports.csv_text: csv, exports.json_text: json, exports.markdown_text: markdown, exports.latex_text: latex}
    for export, path in asked.items():
        if path == _STANDARD_OUTPUT:
            printed.append(export)
        elif path:
            files[writable(path)] = export
    if html or (not printed and os.access(folder, os.W_OK)):
        files[writable(html or folder / "report.html")] = _page

    with inside("baseline"):
        for summary in summaries:
            summary.baselines = dict(_baseline(written, summary) for written in baseline or ())
    if tensorboard:
        for summary in summaries:
            for trial in summary.trials:
                exports.write_events(trial)
    if not printed:  # An export on the output has it to itself.
        for summary in summaries:
            show_summary(summary)
    for path, to_text in files.items():
        write_output(path, to_text(summaries).encode(errors="replace"))
        if not printed:
            say(f"Wrote {path}")
    for to_text in printed:
        print(to_text(summaries), end="")


def show_summary(summary: Summary) -> None:
    """Prints the ranking, the trials in trouble, and the command for the best nets."""
    table = summary.ranking()
    say(f"{summary.title}\n")
    show_table(table._replace(rows=table.rows[:_MOST_ROWS]))
    if len(table.rows) > _MOST_ROWS:
        say(f"… and {len(table.rows) - _MOST_ROWS} more, which `l2l report` puts in its page and exports.")
    for label, level in summary.baselines.items():
        say(f"{label}: {text(level)}")
    troubled = [trial for trial in summary.trials if trial.has_trouble]
    for trial in troubled[:_MOST_ROWS]:
        say(f"\n{trial.tag} {trial.state}: {trial.cause}\n  log: {trial.log}")
    command = summary.evaluate_command()
    if command:
        say(f"\nTo compare the best nets with tuned baselines:\n  {command}")
    say()


def _baseline(written: str, summary: Summary) -> tuple[str, float]:
    label, has_value, value = written.rpartition("=")
    if has_value:
        return label, check(Finite, value)
    if not summary.problem or summary.metric not in ("evaluation_loss", "best_evaluation_loss"):
        raise UserError(f"{summary.name} isn't ranked by the evaluation loss of `run: train`; give LABEL=VALUE")
    keep_tensorflow_quiet()
    from l2l.evaluation.evaluate import baseline_loss

    best = summary.variants[0].trials[0]
    version = records.read(best.folder / records.TRIAL).get("defaults_version", 1)
    with redirect_stdout(sys.stderr):  # The user's own code may print.
        return f"tuned {written}", baseline_loss(written, best.config | {"defaults_version": version})


def _page(summaries: list[Summary]) -> str:
    from l2l.report import page  # Matplotlib is slow to load.

    return page.html(summaries)
