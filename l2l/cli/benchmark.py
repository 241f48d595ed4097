"""l2l benchmark"""

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from l2l._support.validation import parse
from l2l.cli.flags import Flag, Fresh, Imports, Latex, Markdown, check_outputs, flags_for, import_all, write_outputs
from l2l.cli.output import keep_tensorflow_quiet
from l2l.report.screen import say, screen_width
from l2l.specs.settings import BenchmarkSettings

_OPTIMIZER_HELP = (
    "A pretrained name, a folder of nets, a built-in net to run untrained, a baseline's name, or "
    "package.module:function, which makes a PyTorch optimizer from the parameters and a rate."
)


@flags_for(BenchmarkSettings)
def benchmark(
    optimizers: Annotated[list[str], typer.Argument(metavar="OPTIMIZER...", help=_OPTIMIZER_HELP)],
    plot: Annotated[Path | None, typer.Option(help="Write the ratios to the first rival to this image.")] = None,
    profile: Annotated[Path | None, typer.Option(help="Write the performance profile to this image.")] = None,
    markdown: Markdown = None,
    latex: Latex = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print only JSON.")] = False,
    fresh: Fresh = False,
    imports: Imports = None,
    **flags: Flag,
) -> None:
    """Score optimizers on a suite of tasks, beside tuned rivals. Run the same command again to resume."""
    given = {name: flag for name, flag in flags.items() if flag is not None}
    parse(BenchmarkSettings, given)  # for its errors, before a framework is loaded
    check_outputs([plot, profile], [markdown, latex])
    keep_tensorflow_quiet()
    from l2l.benchmarking import benchmark as library

    # Progress goes to the standard error, so that the output is only the results.
    with redirect_stdout(sys.stderr):
        import_all(imports)
        results = library.benchmark(optimizers, fresh=fresh, **given)  # type: ignore[arg-type]

    say(json.dumps(results.to_dict()) if as_json else results.text(screen_width()))
    write_outputs({results.to_markdown: markdown, results.to_latex: latex})
    write_outputs({results.plot_profile: profile, results.plot: plot})
