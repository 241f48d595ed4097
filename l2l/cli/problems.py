"""l2l problems"""

import math
from pathlib import Path
from typing import Annotated, Any

import typer

from l2l._support.validation import parse
from l2l.cli.flags import values_of
from l2l.cli.output import load_tensorflow, say, show_table
from l2l.experiment.presets import PRESETS
from l2l.experiment.settings import ProblemSettings


def problems(
    problem: Annotated[str | None, typer.Argument(help="Only this one, written as for --problem.")] = None,
    data_dir: Annotated[Path | None, typer.Option(help="Where your own problem's data is.")] = None,
) -> None:
    """List the problems, with their options and their variables' names and sizes."""
    load_tensorflow()
    from l2l.experiment import catalogue

    settings = parse(ProblemSettings, {"data_dir": data_dir})
    if problem:
        return _show(problem, catalogue.describe(values_of(ProblemSettings, {"problem": problem})["problem"], settings))
    for name, entry in catalogue.everything(settings):
        _show(name, entry)


def _show(name: str, entry: Any) -> None:
    say(f"{name}{entry.summary and ': '}{entry.summary}\n  options: {entry.options or 'none'}")
    if preset := PRESETS.get(name):
        owners = preset.net_assignments or {key: ["*"] for key in preset.nets}
        say(
            "  nets: "
            + "; ".join(f"{key} ({net['net']}) on {', '.join(owners[key])}" for key, net in preset.nets.items())
        )
    if entry.variables:
        show_table(
            ["  variable", "shape", "size"],
            [[f"  {n}", list(s), f"{math.prod(s):,}"] for n, s in entry.variables.items()],
        )
    say()
