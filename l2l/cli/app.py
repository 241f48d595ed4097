"""The commands together, and what becomes of their errors."""

import io
import sys
import warnings
from importlib import metadata
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from l2l._support.importing import add_user_folder
from l2l._support.memory import explaining_lack_of_memory
from l2l.cli import FAILED, INTERRUPTED, MISTAKE, benchmark, evaluate, problems, report, sharing, sweep, train
from l2l.cli.flags import with_plain_switches
from l2l.cli.output import complain
from l2l.errors import DivergedError, UserError
from l2l.workers.base import WorkerDiedError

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
_COMMANDS = (
    train.train,
    evaluate.evaluate,
    benchmark.benchmark,
    sweep.sweep,
    report.report,
    sharing.inspect,
    sharing.push,
    problems.problems,
)
for _command in _COMMANDS:
    app.command()(_command)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        print(f"l2l {metadata.version('l2l')}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    pass


def run(arguments: list[str] | None) -> None:
    """Runs a command. A mistake of the user's, or of their machine's, gives one line."""
    add_user_folder(Path.cwd())
    warnings.showwarning = lambda message, *place, **more: complain(f"warning: {message}")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        with explaining_lack_of_memory():
            app(with_plain_switches(sys.argv[1:] if arguments is None else arguments), prog_name="l2l")
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except UserError as error:
        _fail(str(error), MISTAKE)
    except (DivergedError, WorkerDiedError) as error:
        _fail(str(error), FAILED)
    except OSError as error:
        if not error.strerror:
            raise
        place = f"{error.filename}: " if error.filename else ""
        _fail(f"{place}{error.strerror}. What had finished is kept; fix this and run the command again.", FAILED)


def _fail(message: str, status: int) -> NoReturn:
    complain(f"error: {' '.join(message.splitlines())}")
    sys.exit(status)
