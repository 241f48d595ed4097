"""l2l evaluate"""

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from l2l._support.readable import Json
from l2l._support.validation import parse
from l2l.cli.flags import Flag, Imports, Latex, Markdown, check_outputs, flags_for, import_all, values_of, write_outputs
from l2l.cli.output import keep_tensorflow_quiet
from l2l.errors import UserError, listing
from l2l.report.screen import say, screen_width
from l2l.specs.settings import LEARNED, EvaluateSettings

_PATH_HELP = "A folder of nets, a sweep's folder or a pretrained name. It may be repeated."


@flags_for(EvaluateSettings)
def evaluate(
    path: Annotated[list[str] | None, typer.Option(metavar="[LABEL=]PATH", help=_PATH_HELP)] = None,
    plot: Annotated[Path | None, typer.Option(help="Write the loss curves to this image.")] = None,
    traces: Annotated[Path | None, typer.Option(help="Write each variable's steps, and Adam's, to this image.")] = None,
    learned: Annotated[Path | None, typer.Option(help="Write what the first net has learned to this image.")] = None,
    markdown: Markdown = None,
    latex: Latex = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print only JSON.")] = False,
    imports: Imports = None,
    **flags: Flag,
) -> None:
    """Compare learned optimizers with tuned baselines, on the same episodes."""
    given: dict[str, Json] = {"problem": None, "traces": bool(traces or learned)} | values_of(EvaluateSettings, flags)
    parse(EvaluateSettings, given)  # for its errors, before a framework is loaded
    optimizers = _labelled(path or [])
    files = check_outputs([plot, traces, learned], [markdown, latex])
    keep_tensorflow_quiet()
    from l2l.evaluation import evaluate as library

    # The user's own code may print, and --json promises nothing else on the output.
    with redirect_stdout(sys.stderr):
        import_all(imports)
        comparison = library.evaluate(optimizers=optimizers, **given)

    say(json.dumps(comparison.to_dict()) if as_json else comparison.text(screen_width()))
    write_outputs({comparison.to_markdown: markdown, comparison.to_latex: latex})
    write_outputs({comparison.plot: plot, comparison.plot_traces: traces, comparison.plot_learned: learned})
    if files and not as_json:
        say(f"\nWrote {listing(files)}")


def _labelled(paths: list[str]) -> dict[str, str]:
    """Labels each `--path`. The last without a label is L2L, and any earlier one is its own label."""
    unlabelled = [index for index, path in enumerate(paths) if not _has_label(path)]
    optimizers = {}
    for index, written in enumerate(paths):
        if index in unlabelled:
            label = LEARNED if index == unlabelled[-1] else written
            path = written
        else:
            label, _, path = written.partition("=")
        if label in optimizers:
            raise UserError(f'the label "{label}" is repeated', "path")
        if path:
            optimizers[label] = path
        elif written:
            raise UserError(f'the label "{label}" has no path after it', "path")
    return optimizers


def _has_label(written: str) -> bool:
    """Whether a `--path` starts with `LABEL=`. A trial's folder has `=` in its name too."""
    label, has_sign, _ = written.partition("=")
    return bool(has_sign and label) and "/" not in label and not Path(written).exists()
