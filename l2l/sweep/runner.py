"""The side of a sweep that is in a worker: it runs a trial, one report at a time. The driver keeps the records."""

import inspect
import os
import shutil
import tempfile
import time
import traceback
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass, field
from numbers import Real
from pathlib import Path
from typing import NamedTuple

import cloudpickle

from l2l._support.importing import import_object
from l2l._support.readable import as_numpy, is_array, readable
from l2l._support.seeds import seed_frameworks, seed_globals
from l2l._support.signatures import takes
from l2l._support.user_code import is_users_module
from l2l.checkpoint.state import StateTree
from l2l.errors import DivergedError, UserError, inside
from l2l.results import records
from l2l.results.rows import Row
from l2l.results.trial_folder import OWN_FILES
from l2l.results.trials import DIVERGED, DONE, FAILED, STOPPED
from l2l.sweep import commands, trial_state
from l2l.sweep.spec import TRAIN, Runnable
from l2l.sweep.stopping import TIME, Ending
from l2l.workers.mirror import Files, Mirror
from l2l.workers.processes import ending_forks, write_output_to

CRASHED = "crashed"  # an ending that is worth another attempt

_TRAIN_PATH = "l2l.training.trial:train"
_NO_MORE_REPORTS = object()


@dataclass
class TrialContext:
    """The argument that a sweep gives a function with a parameter named `trial`.

    Attributes:
        folder: For the trial's own files.
        seed: A number that differs between a variant's repeats and seeds, and not between variants. The generators of
            Python, NumPy, PyTorch and TensorFlow have been seeded from it.
        repeat: Which repeat of its variant it is, from 0.
        stop: The spec's `stop`.
        state: The checkpoint to go on from, None at first. What the function leaves here is the next one.
        is_restored: Whether that checkpoint is the spec's `restore`, from another run.
        seed_index: Which of the spec's `seeds` it is, from 0.
    """

    folder: Path
    seed: int
    repeat: int
    stop: dict[str, float]
    state: StateTree = None
    is_restored: bool = False
    seed_index: int = 0
    _clock_origin: float = field(default=0.0, repr=False)

    def is_out_of_time(self) -> bool:
        """Whether the trial has reached the `time_total_s` of its `stop`, so that its next report is its last."""
        return TIME in self.stop and self._seconds() >= self.stop[TIME]

    def _seconds(self) -> float:
        return time.monotonic() - self._clock_origin


class Start(NamedTuple):
    """The message with which a worker starts a trial."""

    pickled: bytes  # its run and config; a failure to load them is the trial's own
    context: TrialContext
    seconds_so_far: float
    files: Files | None  # those of its folder, for a worker that can't see it


class Update(NamedTuple):
    """A trial's progress since the last update."""

    row: Row | None
    state: StateTree  # a checkpoint to write, which covers the row
    ending: Ending | None
    files: Files  # those that have changed, if the driver can't see them


def mirror_of(folder: Path) -> Mirror:
    """Makes the mirror of the files that a trial writes itself."""
    return Mirror(folder, records.LOG, OWN_FILES)


class TrialRunner:
    """The service that a sweep's workers hold."""

    def check(self, pickled: bytes, restored: StateTree, thorough: bool) -> UserError | None:
        """Finds what rules out this run and config, if anything does. If `thorough`, it may load data."""
        try:
            with ending_forks():
                _check(pickled, restored, thorough)
        except UserError as error:
            return UserError(error.message, error.place)
        except (Exception, SystemExit) as error:
            return UserError(_cause(error), "run")
        return None

    def start(self, start: Start) -> None:
        """Gets a trial ready. None of its code runs yet."""
        self._context = start.context
        self._context._clock_origin = time.monotonic() - start.seconds_so_far
        self._mirror = None if start.files is None else self._move_to_own_folder(start.files)
        self._reports = _reports(start.pickled, self._context)
        self._working_folder = Path.cwd()
        write_output_to(self._context.folder / records.LOG)

    def advance(self, with_state: bool) -> Update:
        """Runs to the next report. A bare `yield` asks for a checkpoint."""
        try:
            with ending_forks():
                report = next(self._reports, _NO_MORE_REPORTS)
            if report is _NO_MORE_REPORTS:
                return self._end(Ending(DONE))
            row = None if report is None else self._row(report)
        except (Exception, SystemExit) as error:
            if isinstance(error, SystemExit) and not error.code:
                return self._end(Ending(DONE))
            traceback.print_exc()
            return self._end(Ending(_state_after(error), _cause(error)))
        state = trial_state.stored(self._context.state) if with_state or row is None else None
        return Update(row, state, None, self._changed_files())

    def stop(self) -> Update:
        """Ends the trial where it stands."""
        try:
            self._reports.close()
        except Exception:
            traceback.print_exc()
        return self._end(Ending(STOPPED))

    def _move_to_own_folder(self, files: Files) -> Mirror:
        self._scratch = tempfile.TemporaryDirectory(prefix="l2l-trial-")
        self._context.folder = Path(self._scratch.name, self._context.folder.name)
        self._context.folder.mkdir()
        mirror = mirror_of(self._context.folder)
        mirror.apply(files)
        mirror.changes()  # The driver has these already.
        return mirror

    def _row(self, report: object) -> Row:
        report = _with_numbers(report)
        if isinstance(report, Real):
            report = {"result": report}
        if not isinstance(report, Mapping):
            raise UserError(f"a trial reports dicts of results; got a {type(report).__name__}")
        row = readable(report)
        if TIME in self._context.stop:
            row.setdefault(TIME, self._context._seconds())
        return row

    def _changed_files(self) -> Files:
        return self._mirror.changes() if self._mirror else {}

    def _end(self, ending: Ending) -> Update:
        write_output_to(Path(os.devnull))
        os.chdir(self._working_folder)
        files = self._changed_files()
        if self._mirror:
            self._scratch.cleanup()
        state = trial_state.stored(self._context.state) if ending.cause is None else None
        return Update(None, state, ending, files)


def _check(pickled: bytes, restored: StateTree, thorough: bool) -> None:
    run, config = cloudpickle.loads(pickled)
    if isinstance(run, list):
        commands.settings_text(config, Path())
        if not shutil.which(run[0]):
            raise UserError(f'there is no program "{run[0]}"; a command is a list, with no shell', "run")
        return
    check_config = getattr(_function(run), "check_config", None)
    if check_config:
        with inside("config"):
            check_config(config, restored, thorough)


def _reports(pickled: bytes, context: TrialContext) -> Generator[object, None, None]:
    run, config = cloudpickle.loads(pickled)
    if isinstance(run, list):
        yield from commands.run_command(run, config, context.folder)
        return
    function = _function(run)
    context.state = trial_state.restored(context.state)
    seed_globals(context.seed)
    seed_frameworks(context.seed)
    result = function(config, trial=context) if takes(function, "trial") else function(config)
    if inspect.isgenerator(result):
        result = yield from result
    if result is not None:
        yield result


def _function(run: Runnable) -> Callable[..., object]:
    if callable(run):
        return run
    with inside("run"):
        path = _TRAIN_PATH if run == TRAIN else str(run)
        if ":" not in path:
            raise UserError(f'should be train, package.module:function or a command as a list; got "{run}"')
        function = import_object(path)
        if not callable(function):
            raise UserError(f"{run} is not a function")
    return function


def _state_after(error: BaseException) -> str:
    if isinstance(error, UserError):
        return FAILED
    return DIVERGED if isinstance(error, DivergedError) else CRASHED


def _cause(error: BaseException) -> str:
    is_ours = isinstance(error, UserError | DivergedError | ChildProcessError)
    return str(error) if is_ours else f"{type(error).__name__}: {error}{_users_line(error)}"


def _users_line(error: BaseException) -> str:
    """Names the last line of the user's own that led to the error, if there is one."""
    places = [
        f" (at {frame.f_globals.get('__file__', frame.f_code.co_filename)}, line {line})"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if is_users_module(frame.f_globals.get("__name__"))
    ]
    return places[-1] if places else ""


def _with_numbers(report: object) -> object:
    """Replaces each array of one number in a report by that number."""
    if isinstance(report, Mapping):
        return {name: _with_numbers(value) for name, value in report.items()}
    if is_array(report) and (array := as_numpy(report)).size == 1:
        return array.item()
    return report
