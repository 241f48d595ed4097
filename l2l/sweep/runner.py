"""The side of a sweep that runs trials, one report at a time. The driver keeps the records."""

import inspect
import os
import shutil
import sys
import traceback
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle

from l2l._support.fingerprints import readable
from l2l._support.importing import import_object
from l2l._support.seeds import seed_globals
from l2l._support.validation import takes
from l2l.errors import DivergedError, UserError, inside
from l2l.results import records
from l2l.results.rows import Row
from l2l.sweep import commands

_NAMED = {"train": "l2l.experiment.trial:train"}
CRASHED = "crashed"


@dataclass
class Context:
    """What a function gets if it has a parameter named `trial`."""

    folder: Path
    seed: int
    repeat: int
    stop: dict[str, float]
    state: Any = None  # the checkpoint to go on from; what the function leaves here is the next one
    is_restored: bool = False  # whether that checkpoint is the spec's `restore`, from another run


class Update(NamedTuple):
    row: Row | None = None
    state: Any = None  # a checkpoint to write, which covers the row
    ending: str | None = None
    cause: str | None = None


def _function(run: Any) -> Callable[..., Any]:
    if callable(run):
        return run
    with inside("run"):
        if ":" not in (path := _NAMED.get(run, run)):
            raise UserError(f'should be train, package.module:function or a command as a list; got "{run}"')
        if not callable(function := import_object(path)):
            raise UserError(f"{run} is not a function")
    return function


def _reports(run: Any, config: dict[str, Any], context: Context) -> Generator[Any, None, None]:
    if isinstance(run, list):
        yield from commands.run_command(run, config, context.folder)
        return
    function = _function(run)
    seed_globals(context.seed)
    result = function(config, trial=context) if takes(function, "trial") else function(config)
    result = (yield from result) if inspect.isgenerator(result) else result
    if result is not None:
        yield result


class Worker:
    """Its arguments come pickled by cloudpickle, so that a failure to load them is the trial's own."""

    def check(self, pickled: bytes, restored: Any, thorough: bool) -> tuple[str, str] | None:
        """The message and place of whatever rules out this run and config."""
        try:
            run, config = cloudpickle.loads(pickled)
            if isinstance(run, list):
                commands.settings_text(config, Path())
                if not shutil.which(run[0]):
                    raise UserError(f'there is no program "{run[0]}"; a command is a list, with no shell', "run")
            elif check := getattr(_function(run), "check_config", None):
                with inside("config"):
                    check(config, restored, thorough)
        except UserError as error:
            return error.message, error.place
        except (Exception, SystemExit) as error:
            return _cause(error), "run"
        return None

    def start(self, pickled: bytes, context: Context) -> None:
        def reports() -> Generator[Any, None, None]:
            run, config = cloudpickle.loads(pickled)
            yield from _reports(run, config, context)

        self._context, self._reports, self._folder = context, reports(), Path.cwd()
        write_output_to(context.folder / records.LOG)

    def advance(self, with_state: bool) -> Update:
        """Runs to the next report. A bare `yield` asks for a checkpoint."""
        try:
            report = next(self._reports)
            row = None if report is None else _row(report)
            return Update(row, self._context.state if with_state or row is None else None)
        except StopIteration:
            return self._end(records.DONE)
        except (Exception, SystemExit) as error:
            if isinstance(error, SystemExit) and not error.code:
                return self._end(records.DONE)
            traceback.print_exc()
            ending = records.DIVERGED if isinstance(error, DivergedError) else CRASHED
            return self._end(records.FAILED if isinstance(error, UserError) else ending, _cause(error))

    def stop(self) -> Update:
        try:
            self._reports.close()
        except Exception:
            traceback.print_exc()
        return self._end(records.STOPPED)

    def _end(self, ending: str, cause: str | None = None) -> Update:
        write_output_to(Path(os.devnull))
        os.chdir(self._folder)
        return Update(None, self._context.state if cause is None else None, ending, cause)


def _row(report: Any) -> Row:
    if isinstance(report, Real):
        return {"result": readable(report)}
    if not isinstance(report, Mapping):
        raise UserError(f"a trial reports dicts of results; got a {type(report).__name__}")
    return readable(report)


def _cause(error: BaseException) -> str:
    is_ours = isinstance(error, UserError | DivergedError | ChildProcessError)
    return str(error) if is_ours else f"{type(error).__name__}: {error}"


def write_output_to(path: Path) -> None:
    """At the level of file descriptors, so that native code and child processes follow."""
    with path.open("ab") as file:
        for descriptor in (1, 2):
            os.dup2(file.fileno(), descriptor)
    if sys.stdout is not sys.stderr:
        sys.stdout = sys.stderr = open(2, "w", 1, "utf-8", "replace", closefd=False)  # noqa: SIM115
