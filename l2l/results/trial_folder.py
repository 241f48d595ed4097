"""Keeps a trial's record in step with its folder, so that a crash loses only what came after its last checkpoint."""

import warnings
from pathlib import Path

from l2l._support.files import remove_partial_files
from l2l._support.readable import Json, readable
from l2l._support.user_code import Digests
from l2l.checkpoint import state as checkpoints
from l2l.checkpoint.state import StateTree
from l2l.errors import DamagedError
from l2l.results import records, rows
from l2l.results.folder import TRIAL_FILES, RunFolder
from l2l.results.reading import warn_of_damaged_checkpoint
from l2l.results.rows import Row
from l2l.results.trials import DIVERGED, DONE, RUNNING, STOPPED, TrialResult

OWN_FILES = (records.TRIAL, records.PARAMS, TRIAL_FILES.lines, TRIAL_FILES.table, checkpoints.FILE)

_SET_ASIDE = ".unused"


class TrialWriter:
    """Keeps a result and its folder in step. Making one writes nothing.

    Args:
        result: The trial. Its state and rows are changed in place.
        identity: What the trial is known by in later runs.
        code: Digests of the user's code that it runs.
        defaults_version: The version of training's defaults that it runs with.
    """

    def __init__(self, result: TrialResult, identity: str, code: Digests, defaults_version: int) -> None:
        self._result = result
        self._identity = identity
        self._folder = result.folder
        self._files = RunFolder(result.folder)
        self._record = records.read(result.folder / records.TRIAL)
        self._origin = {"code": self._record.get("code", code), "defaults_version": defaults_version}

    @property
    def uploaded_to(self) -> str | None:
        """Where the folder has been copied since the trial last ran."""
        return self._record.get("uploaded_to")

    def recall_ending(self) -> bool:
        """Gives the result its state and rows, if an earlier run ended it without failing."""
        if self._record.get("state") not in (DONE, STOPPED, DIVERGED):
            return False
        whole = rows.mended(self._files.read_rows(), self._record["rows"], self._record["last_row"])
        if whole is None:
            warnings.warn(f"{self._files.lines} has lost rows, so its trial runs again", stacklevel=1)
            return False
        self._result.rows = whole
        self._result.state = self._record["state"]
        self._result.cause = self._record["cause"]
        return True

    def mend(self, params: Json) -> None:
        """Makes an ended trial's files whole again, from its record."""
        self._files.set_rows(self._result.rows)
        if not records.read(self._folder / records.PARAMS):
            records.write(self._folder / records.PARAMS, params)
        warn_of_damaged_checkpoint(self._folder)
        has_older_identity = self._record["group"] != self._result.group
        if has_older_identity or (self._origin["code"] and "code" not in self._record):
            self._write_record()

    def begin(self, params: Json) -> None:
        """Marks the trial as running."""
        self._folder.mkdir(exist_ok=True)
        remove_partial_files(self._folder)
        records.write(self._folder / records.PARAMS, params)
        self._result.state = RUNNING
        self._result.cause = None
        self._record = {}
        self._write_record()

    def rewind(self) -> StateTree:
        """Drops the rows that came after the checkpoint, and returns its state, or None if there is none."""
        self._result.rows, state = self._read_checkpoint()
        self._files.set_rows(self._result.rows)
        return state

    def add_row(self, row: Row) -> None:
        """Appends a report, with its number."""
        self._files.add_row(row | {rows.ITERATION: len(self._result.rows) + 1})

    def write_checkpoint(self, state: StateTree) -> None:
        """Saves a state that covers the rows so far. One that a checkpoint can't hold is a UserError."""
        self._files.write_checkpoint({"rows": len(self._result.rows), "last_row": self._result.result, "state": state})

    def end(self, state: str, cause: str | None) -> None:
        """Marks the trial as ended."""
        self._result.state = state
        self._result.cause = cause
        self._files.sync()
        self._write_record()

    def note_upload(self, target: str) -> None:
        """Spares later runs the upload."""
        self._record["uploaded_to"] = target
        self._write_record()

    def _read_checkpoint(self) -> tuple[list[Row], StateTree]:
        try:
            saved = self._files.read_checkpoint()
            if saved is None:
                return [], None
            covered = rows.mended(self._files.read_rows(), saved["rows"], saved["last_row"])
            if covered is not None:
                return covered, saved["state"]
            reason = f"{self._files.lines} has lost rows that the checkpoint covers"
        except DamagedError as error:
            reason = str(error)
        kept = self._files.checkpoint.replace(self._folder / (checkpoints.FILE + _SET_ASIDE))
        warnings.warn(f"{reason}; its trial starts again, and the checkpoint is kept as {kept.name}", stacklevel=1)
        return [], None

    def _write_record(self) -> None:
        result = self._result
        self._record |= {
            "tag": result.tag,
            "run": result.run,
            "repeat": result.repeat,
            "identity": self._identity,
            "group": result.group,
            "state": result.state,
            "cause": result.cause,
            "config": readable(result.config),
            "rows": len(result.rows),
            "last_row": result.result,
            **self._origin,
        }
        records.write(self._folder / records.TRIAL, self._record)


def trial_records(experiment_folder: Path) -> dict[Path, records.Record]:
    """Reads the record of each folder within an experiment's. It is empty if it is missing or damaged."""
    return {folder: records.read(folder / records.TRIAL) for folder in sorted(experiment_folder.glob("*/"))}
