"""A training run in a folder of its own, which the same settings resume."""

import signal
import threading
import warnings
from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FrameType

from l2l._support.files import owning, remove_partial_files, set_aside, write_atomically
from l2l._support.readable import readable
from l2l._support.user_code import code_digests, edited
from l2l.checkpoint import net_file
from l2l.checkpoint import state as checkpoints
from l2l.checkpoint.state import StateTree
from l2l.errors import UserError, listing
from l2l.experiment.settings import TrainSettings, train_settings
from l2l.experiment.training import identity
from l2l.experiment.training.members import MEMBERS_FILE, write_members
from l2l.experiment.training.trainer import Folders, Progress, Trainer
from l2l.results import records
from l2l.results.rows import HISTORY_FILES, Row, RowWriter, read_rows
from l2l.space.tags import safe_name

_RUNS = Path("runs")
_LABEL_LENGTH = 30
_ADVICE = "choose another save_path, or give --fresh (fresh=True) to set that run aside and start anew"


class Run:
    """Making one checks everything, and writes nothing. Iterating over it trains.

    Args:
        written: The settings, as the user gave them.
        is_fresh: Whether to set aside what the folder holds, and not go on from it.
        owns_process: Whether a second Ctrl-C may kill the process, which a notebook's user wouldn't want.

    Attributes:
        history: A row for each evaluation.
        interruption: The signal that ended the run early, if any.
    """

    def __init__(self, written: Mapping[str, object], is_fresh: bool = False, owns_process: bool = False) -> None:
        settings = train_settings(written)
        self._code = code_digests(dict(settings))  # before any of that code has run
        self._is_fresh = is_fresh
        if is_fresh or not self._prepare_for_version_1(written, settings):
            self._prepare(settings)
        self._code |= identity.named_code_digests(settings)
        self._saved_run()  # for its errors
        self._owns_process = owns_process
        self.history: list[Row] = []
        self.interruption: int | None = None

    def __iter__(self) -> Generator[Progress, None, None]:
        with owning(self.folder):
            saved = self._saved_run()
            if saved:
                self.trainer.set_state(saved["state"])
                self._code = saved.get("code", self._code)
            else:
                self._set_old_results_aside()
            # Ray sets a signal's handler as it starts, so ours come after.
            with self.trainer.episodes.in_workers(), self._deferring_interrupts():
                yield from self._train()

    def _prepare(self, settings: TrainSettings) -> None:
        self.trainer = Trainer(settings)
        self._fixed_settings = identity.fixed_settings(self.trainer.settings, self.trainer.problems)
        default_folder = _RUNS / f"{_label(settings)}-{identity.digest_of(self._fixed_settings)[:8]}"
        self.folder = (settings.save_path or default_folder).expanduser()
        self._checkpoint = self.folder / checkpoints.FILE

    def _prepare_for_version_1(self, written: Mapping[str, object], settings: TrainSettings) -> bool:
        """Whether the user means a stored run that has the defaults of version 1, with which it then goes on."""
        folders = [settings.save_path.expanduser()] if settings.save_path else _RUNS.glob(f"{_label(settings)}-*")
        stored = {folder: run for folder in folders if (run := _version_1_run(folder))}
        old_settings = train_settings({**written, "defaults_version": 1}) if stored else settings
        plain = identity.plain_settings(old_settings)
        if not settings.save_path:
            stored = {folder: run for folder, run in stored.items() if not identity.differences(run["settings"], plain)}
        if stored:
            self._prepare(old_settings)
        return bool(stored) and self.folder in stored

    def _train(self) -> Iterator[Progress]:
        remove_partial_files(self.folder)
        self._write_checkpoint(self.trainer.get_state())
        write_members(self.folder, self.trainer.problems)
        # Later rows were written after the checkpoint, and will come again.
        rows = read_rows(self.folder, HISTORY_FILES) if self.trainer.epoch else []
        self.history = [self._upgraded(row) for row in rows if row["epoch"] <= self.trainer.evaluated_at]
        writer = RowWriter(self.folder, self.history, HISTORY_FILES)
        folders = Folders(self.folder, self.folder / records.LAST_NETS)
        for progress in self.trainer.run([folders], should_stop=lambda: self.interruption is not None):
            if progress.evaluation:
                writer.add(readable(progress.evaluation))
                writer.sync()
            if progress.checkpoint is not None:
                self._write_checkpoint(progress.checkpoint)
            yield progress

    def _upgraded(self, row: Row) -> Row:
        """Version 1 had the validation loss in the column of the training loss."""
        if not self.trainer.settings.validates or "validation_loss" in row:
            return row
        return row | {"training_loss": None, "validation_loss": row["training_loss"]}

    def _saved_run(self) -> StateTree:
        """This run's checkpoint, if the folder has one to go on from. Another run's work is an error."""
        if self._is_fresh:
            return None
        if not self._checkpoint.is_file():
            if net_file.in_folder(self.folder):
                raise UserError(f"{self.folder} holds another run's nets; {_ADVICE}")
            return None
        saved = checkpoints.read(self._checkpoint)
        if "settings" in saved and saved["state"]["epoch"] == 0:
            return None  # That run ended before it had done anything.
        for name, old in identity.differences(saved.get("settings", {}), self._fixed_settings).items():
            new = self._fixed_settings[name]
            raise UserError(f"{self.folder} holds another run, whose {name} is {old} and not {new}; {_ADVICE}")
        names = edited(saved.get("code", {}), self._code)
        if names and self.trainer.settings.save_path:
            raise UserError(f"{self.folder} holds a run from before a change to {listing(names)}; {_ADVICE}")
        return None if names else saved

    def _set_old_results_aside(self) -> None:
        nets = list(net_file.in_folder(self.folder).values())
        if not nets and not (self._is_fresh and self._checkpoint.exists()):
            return
        others = [self.folder / name for name in (checkpoints.FILE, *HISTORY_FILES, MEMBERS_FILE, records.LAST_NETS)]
        place = set_aside([*nets, *filter(Path.exists, others)], self.folder)
        if not self._is_fresh:
            warnings.warn(
                f"The run starts anew, since its code has changed or it had not begun. The old one is in {place}.",
                stacklevel=1,
            )

    def _write_checkpoint(self, state: StateTree) -> None:
        settings = self.trainer.settings
        run = {"settings": self._fixed_settings, "defaults_version": settings.defaults_version, "code": self._code}
        data = {"data_dir": str(settings.data_dir)} if settings.data_dir else {}
        write_atomically(self._checkpoint, checkpoints.encode(run | data | {"state": state}))

    @contextmanager
    def _deferring_interrupts(self) -> Iterator[None]:
        """A first Ctrl-C or SIGTERM waits for the episode's end. A second doesn't."""

        def note(number: int, frame: FrameType | None) -> None:
            self.interruption = number
            signal.signal(number, signal.SIG_DFL if self._owns_process else handlers[number])

        is_main_thread = threading.current_thread() is threading.main_thread()
        numbers: list[int] = [signal.SIGINT, signal.SIGTERM] if is_main_thread else []
        handlers = {number: signal.signal(number, note) for number in numbers}
        try:
            yield
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)


def _label(settings: TrainSettings) -> str:
    return safe_name(settings.problem, _LABEL_LENGTH) if isinstance(settings.problem, str) else "train"


def _version_1_run(folder: Path) -> StateTree:
    """A folder's checkpoint, if its run began with the defaults of version 1."""
    with suppress(UserError):
        saved = checkpoints.read(folder / checkpoints.FILE)
        if "settings" in saved and saved.get("defaults_version", 1) == 1 and saved["state"]["epoch"]:
            return saved
    return None
