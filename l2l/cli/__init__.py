"""The `l2l` command."""

import io
import sys
import warnings
from pathlib import Path

import typer

from l2l.cli import evaluate, problems, report, sweep, train
from l2l.cli.flags import with_plain_switches
from l2l.cli.output import complain
from l2l.errors import DivergedError, UserError

app = typer.Typer(
    help="Train optimizers instead of designing them. Flags may be spelled with _ or -.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={
        "token_normalize_func": lambda name: name.replace("_", "-"),
        "help_option_names": ["-h", "--help"],
    },
)
for _command in (train.train, evaluate.evaluate, sweep.sweep, report.report, problems.problems):
    app.command()(_command)


def main(arguments: list[str] | None = None) -> None:
    sys.path.append(str(Path.cwd()))  # for package.module:function
    warnings.showwarning = lambda message, *place, **more: complain(f"warning: {message}")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        app(with_plain_switches(sys.argv[1:] if arguments is None else arguments), prog_name="l2l")
    except (UserError, DivergedError) as error:
        complain(f"error: {' '.join(str(error).splitlines())}")
        sys.exit(2 if isinstance(error, UserError) else 1)
    except OSError as error:
        if not error.strerror:
            raise
        place = f"{error.filename}: " if error.filename else ""
        complain(f"error: {place}{error.strerror}. What had finished is kept; fix this and run the command again.")
        sys.exit(1)
