"""One trial, from wherever it stands to its end. All of its records are written here, in the driver."""

import shutil
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cloudpickle

from l2l._support.files import remove_partial_files, write_atomically
from l2l._support.fingerprints import readable
from l2l._support.importing import import_extra
from l2l._support.seeds import derive_seed
from l2l.checkpoint import state as checkpoints
from l2l.errors import DamagedError, UserError, inside
from l2l.results import records
from l2l.results.records import TrialResult
from l2l.results.rows import Row, RowWriter, flat, read_rows
from l2l.space import tags
from l2l.space.placeholders import storable
from l2l.sweep.experiments import Experiment, Planned
from l2l.sweep.runner import CRASHED, Context, Update
from l2l.sweep.trials import Trial
from l2l.workers.pool import Slot, WorkerDiedError


def pickled(trial: Trial) -> bytes:
    try:
        return cloudpickle.dumps((trial.run, trial.config))
    except Exception as error:
        raise UserError(f"the trial can't be sent to a worker: {error}") from None


def restored_state(trial: Trial) -> Any:
    if not trial.restore_path:
        return None
    path = Path(trial.restore_path).expanduser()
    with inside("restore"):
        return checkpoints.read(path / checkpoints.FILE if path.is_dir() else path)["state"]


class Job:
    def __init__(self, experiment: Experiment, planned: Planned, folders: dict[str, Path]) -> None:
        """`folders` holds the trials that are on disk, by identity."""
        self.trial = trial = planned.trial
        self._seed = derive_seed(experiment.seed, "trial", trial.repeat)
        name = "_".join(filter(None, [tags.safe_name(trial.experiment_tag.partition("_")[2]), planned.identity]))
        self._folder = folder = folders.get(planned.identity, experiment.folder / name)
        shared = experiment.name, trial.experiment_tag, trial.trainable_name, trial.config, trial.repeat, planned.group
        self.result = TrialResult(*shared, folder, experiment.metric, experiment.mode)
        self._record = records.read_json(folder / records.TRIAL) if planned.identity in folders else {}
        self.is_finished = self._has_finished(may_prune=bool(experiment.search and experiment.search.halving))
        if self.is_finished:
            self.result.state, self.result.cause = self._record["state"], self._record["cause"]

    def _has_finished(self, may_prune: bool) -> bool:
        state, cause = self._record.get("state"), self._record.get("cause")
        if state not in (records.DONE, records.STOPPED, records.DIVERGED):
            return False
        rows, count, last = read_rows(self._folder), self._record["rows"], self._record["last_row"]
        self.result.rows = rows = _mended(rows, count, last) or []
        if len(rows) != count:
            return False
        return state != records.STOPPED or (may_prune if cause == records.PRUNED else self._reached_stop(last))

    def run(self, slot: Slot, should_prune: Callable[[Row], bool], changed: Callable[[TrialResult], None]) -> None:
        """`changed` may raise, to leave the trial as an interrupted one."""
        if self.is_finished:
            for row in RowWriter(self._folder, self.result.rows).rows:
                should_prune(row)
        else:
            self._folder.mkdir(exist_ok=True)
            remove_partial_files(self._folder)
            records.write_json(self._folder / records.PARAMS, storable(self.trial.config))
            self._record = {}
            self._write_record()
            for _ in range(self.trial.max_failures + 1):
                changed(self.result)
                ending, cause = self._attempt(slot, should_prune, changed)
                if ending != CRASHED:
                    break
            changed(self.result)
            self._finish(ending, cause)
        self._upload()

    def _attempt(
        self, slot: Slot, should_prune: Callable[[Row], bool], changed: Callable[[TrialResult], None]
    ) -> tuple[str, str | None]:
        trial, (rows, state) = self.trial, self._checkpoint()
        if is_restored := state is None and bool(trial.restore_path):
            state = restored_state(trial)
        self._writer = RowWriter(self._folder, rows)
        self.result.rows = rows
        is_pruned = [should_prune(row) for row in rows][-1:] == [True]
        if rows and (is_pruned or self._reached_stop(rows[-1])):
            return records.STOPPED, None if self._reached_stop(rows[-1]) else records.PRUNED
        try:
            context = Context(self._folder, self._seed, trial.repeat, trial.stopping_criterion, state, is_restored)
            slot.call(trial.resources, "start", pickled(trial), context)
            while True:
                is_due = trial.checkpoint_freq and (len(rows) + 1) % trial.checkpoint_freq == 0
                update = self._keep(slot.call(trial.resources, "advance", bool(is_due)))
                if update.ending:
                    return update.ending, update.cause
                if update.row is not None:
                    changed(self.result)
                    is_pruned, has_reached = should_prune(rows[-1]), self._reached_stop(rows[-1])
                    if is_pruned or has_reached:
                        self._keep(slot.call(trial.resources, "stop"))
                        return records.STOPPED, None if has_reached else records.PRUNED
        except WorkerDiedError as error:
            return CRASHED, str(error)
        except _UnsavableError as error:
            slot.call(trial.resources, "stop")
            return records.FAILED, str(error)

    def _checkpoint(self) -> tuple[list[Row], Any]:
        """The rows that the checkpoint covers, and its state. Later rows will be made again."""
        path = self._folder / checkpoints.FILE
        if path.exists():
            try:
                saved = checkpoints.read(path)
                if (rows := _mended(read_rows(self._folder), saved["rows"], saved["last_row"])) is not None:
                    return rows, saved["state"]
            except DamagedError as error:
                warnings.warn(f"{error}; its trial starts again", stacklevel=1)
            path.unlink()
        return [], None

    def _keep(self, update: Update) -> Update:
        rows = self._writer.rows
        if update.row is not None:
            self._writer.add(update.row | {"training_iteration": len(rows) + 1})
        if update.state is not None:
            try:
                content = checkpoints.encode({"rows": len(rows), "last_row": self.result.result, "state": update.state})
            except UserError as error:
                raise _UnsavableError(error) from None
            self._writer.sync()
            write_atomically(self._folder / checkpoints.FILE, content)
        return update

    def _reached_stop(self, row: Row) -> bool:
        values, limits = flat(row), self.trial.stopping_criterion
        return any(records.is_number(values.get(name)) and values[name] >= limit for name, limit in limits.items())

    def _finish(self, ending: str, cause: str | None) -> None:
        result = self.result
        if ending == CRASHED:
            ending = records.FAILED
        elif ending != records.FAILED and result.metric and result.score is None and cause is None:
            if any(result.metric in flat(row) for row in result.rows):
                ending, cause = records.DIVERGED, f"its {result.metric} is not a finite number"
            else:
                ending, cause = records.FAILED, f'it never reported the metric "{result.metric}"'
        result.state, result.cause = ending, cause
        self._writer.sync()
        self._write_record()

    def _write_record(self) -> None:
        result = self.result
        self._record |= {key: getattr(result, key) for key in ("tag", "run", "repeat", "group", "state", "cause")}
        self._record |= {"config": readable(result.config), "rows": len(result.rows), "last_row": result.result}
        records.write_json(self._folder / records.TRIAL, self._record)

    def _upload(self) -> None:
        target = self.trial.upload_dir
        if not target or self._record.get("uploaded_to") == target:
            return
        place = f"{self._folder.parent.name}/{self._folder.name}"
        try:
            if "://" in target:
                system, root = import_extra("fsspec").url_to_fs(target)
                for path in filter(Path.is_file, self._folder.rglob("*")):
                    copy = f"{root.rstrip('/')}/{place}/{path.relative_to(self._folder).as_posix()}"
                    system.makedirs(copy.rpartition("/")[0], exist_ok=True)
                    system.put_file(str(path), copy)
            else:
                shutil.copytree(self._folder, Path(target).expanduser() / place, dirs_exist_ok=True)
        except Exception as error:  # Each file system raises its own, and none is worth the rest of the sweep.
            warnings.warn(f"cannot upload {place} to {target}: {error}; the next run tries again", stacklevel=1)
        else:
            self._record["uploaded_to"] = target
            self._write_record()


class _UnsavableError(Exception):
    pass


def _mended(rows: list[Row], count: int, last: Row) -> list[Row] | None:
    """The first `count` rows, though the last was cut short; None if more are gone."""
    return None if len(rows) < count - 1 else [*rows[: count - 1], last] if count else []
