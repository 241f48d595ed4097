"""l2l problems"""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from l2l._support.validation import parse
from l2l.cli.flags import values_of
from l2l.cli.output import keep_tensorflow_quiet, show_table
from l2l.report.screen import say
from l2l.report.tables import Table
from l2l.specs.presets import PRESETS, Preset
from l2l.specs.settings import ProblemSettings

if TYPE_CHECKING:
    from l2l.specs.catalogue import Entry


def problems(
    problem: Annotated[str | None, typer.Argument(help="Only this one, written as for --problem.")] = None,
    data_dir: Annotated[Path | None, typer.Option(help="Where your own problem's data is.")] = None,
) -> None:
    """List the problems, with their options and their variables' names and sizes."""
    settings = parse(ProblemSettings, values_of(ProblemSettings, {"problem": problem or None}) | {"data_dir": data_dir})
    keep_tensorflow_quiet()
    from l2l.specs import catalogue

    if problem:
        _show(problem, catalogue.describe(settings.problem, settings))
        return
    for name, entry in catalogue.everything(settings):
        _show(name, entry)


def _show(name: str, entry: "Entry") -> None:
    say(f"{name}: {entry.summary}" if entry.summary else name)
    say(f"  options: {entry.options or 'none'}")
    if name in PRESETS:
        say(f"  nets: {_nets(PRESETS[name])}")
    if entry.variables:
        rows = [
            [f"  {variable}", str(list(shape)), f"{math.prod(shape):,}"] for variable, shape in entry.variables.items()
        ]
        show_table(Table(["  variable", "shape", "size"], rows))
    say()


def _nets(preset: Preset) -> str:
    patterns = preset.net_assignments or {net_id: ["*"] for net_id in preset.nets}
    return "; ".join(f"{net_id} ({net['net']}) on {', '.join(patterns[net_id])}" for net_id, net in preset.nets.items())
