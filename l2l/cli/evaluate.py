"""l2l evaluate"""

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from l2l._support.validation import parse
from l2l.cli.flags import Flag, Imports, flags_for, import_all, values_of
from l2l.cli.output import load_tensorflow, say, show_table, writable, write
from l2l.experiment.settings import EvaluateSettings
from l2l.report import tables


@flags_for(EvaluateSettings)
def evaluate(
    plot: Annotated[Path | None, typer.Option(help="Write the loss curves to this image.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print only JSON.")] = False,
    imports: Imports = None,
    **flags: Flag,
) -> None:
    """Compare a learned optimizer with tuned baselines, on the same episodes."""
    settings = parse(EvaluateSettings, values_of(EvaluateSettings, flags))
    if plot:
        from l2l.report import plots  # Matplotlib is slow to load.

        plot = writable(plot)
        image_format = plots.format_of(plot)
    load_tensorflow()
    from l2l.experiment.evaluate import compare

    # The user's own code may print, and --json promises nothing else on the output.
    with redirect_stdout(sys.stderr), Console(stderr=True).status("Starting") as status:
        import_all(imports)
        comparison = compare(settings, status.update)

    title = _title(settings, comparison.split)
    if as_json:
        print(json.dumps({"optimizers": comparison.optimizers}))
    else:
        backend = f", L2L on the {comparison.backend} backend" if comparison.backend else ""
        say(f"{title}{backend}; mean ± standard error\n")
        show_table(tables.comparison(comparison.optimizers))
    if plot:
        write(plot, plots.rendered(plots.losses(comparison.optimizers, title), image_format))
        if not as_json:
            say(f"\nThe curves are in {plot}.")


def _title(settings: EvaluateSettings, split: str | None) -> str:
    name = settings.problem if isinstance(settings.problem, str) else "The problem"
    data = f", {split} split" if split else ""
    return f"{name}{data}: {settings.num_epochs} episodes of {settings.num_steps} steps"
