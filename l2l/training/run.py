"""A training run in a folder of its own, which the same settings resume."""

import signal
import threading
import warnings
from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import FrameType

from l2l._support.files import owning, remove_partial_files, set_aside
from l2l._support.readable import readable
from l2l._support.user_code import code_digests, edited
from l2l.checkpoint import net_file
from l2l.checkpoint.legacy import runs as legacy
from l2l.checkpoint.state import StateTree
from l2l.errors import UserError, listing
from l2l.results.folder import TRAINING_FILES, RunFolder
from l2l.results.rows import Row
from l2l.space.tags import safe_name
from l2l.specs.settings import TrainSettings, train_settings
from l2l.training import identity
from l2l.training.task_history import MEMBERS_FILE, write_members
from l2l.training.trainer import Progress, Trainer

_RUNS = Path("runs")
_LABEL_LENGTH = 30
_ADVICE = "choose another save_path, or give --fresh (fresh=True) to set that run aside and start anew"


class Run:
    """A training in its folder. Making one checks everything, and writes nothing. Iterating over it trains.

    Args:
        written: The settings, as the user gave them.
        is_fresh: Whether to set aside what the folder holds, and not go on from it.
        owns_process: Whether a second Ctrl-C may kill the process, which a notebook's user wouldn't want.

    Attributes:
        history: A row for each evaluation.
        interruption: The signal that ended the run early, if any.
    """

    def __init__(self, written: Mapping[str, object], is_fresh: bool = False, owns_process: bool = False) -> None:
        old_folders = [] if is_fresh else version_1_folders(written)
        settings = train_settings({**written, "defaults_version": 1} if old_folders else written)
        self._code = code_digests(dict(settings))  # before any of that code has run
        self._is_fresh = is_fresh
        self._prepare(settings)
        if old_folders and self.folder not in old_folders:  # Their problems turn out to be others.
            self._prepare(train_settings(written))
        self._code |= identity.named_code_digests(self.trainer.settings)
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
            with self.trainer.setup.in_workers(), self._deferring_interrupts():
                yield from self._train()

    def _prepare(self, settings: TrainSettings) -> None:
        self.trainer = Trainer(settings)
        self._fixed_settings = identity.fixed_settings(self.trainer.settings, self.trainer.tasks)
        default_folder = _RUNS / f"{_label(settings)}-{identity.digest_of(self._fixed_settings)[:8]}"
        self.folder = (settings.save_path or default_folder).expanduser()
        self._files = RunFolder(self.folder, TRAINING_FILES)

    def _train(self) -> Iterator[Progress]:
        remove_partial_files(self.folder)
        self._write_checkpoint(self.trainer.get_state())
        write_members(self.folder, self.trainer.tasks)
        # Later rows were written after the checkpoint, and will come again.
        rows = [
            row for row in self._files.read_rows() if self.trainer.epoch and row["epoch"] <= self.trainer.evaluated_at
        ]
        self.history = [legacy.upgraded_row(row, self.trainer.settings.validates) for row in rows]
        self._files.set_rows(self.history)
        for progress in self.trainer.run([self._files], should_stop=lambda: self.interruption is not None):
            if progress.evaluation:
                self._files.add_row(readable(progress.evaluation))
            if progress.checkpoint is not None:
                self._write_checkpoint(progress.checkpoint)
            yield progress

    def _saved_run(self) -> StateTree:
        """Reads this run's checkpoint, if the folder has one to go on from. Another run's work is an error."""
        if self._is_fresh:
            return None
        saved = self._files.read_checkpoint()
        if saved is None:
            if net_file.in_folder(self.folder):
                raise UserError(f"{self.folder} holds another run's nets; {_ADVICE}")
            return None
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
        if not nets and not (self._is_fresh and self._files.checkpoint.exists()):
            return
        files = self._files
        others = [files.checkpoint, files.lines, files.table, files.last_nets, self.folder / MEMBERS_FILE]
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
        self._files.write_checkpoint(run | data | {"state": state})

    @contextmanager
    def _deferring_interrupts(self) -> Iterator[None]:
        """Makes a first Ctrl-C or SIGTERM wait for the epoch's end. A second doesn't."""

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


def version_1_folders(written: Mapping[str, object]) -> list[Path]:
    """Finds the stored runs that these settings may mean, of those that began with the defaults of version 1."""
    try:
        settings = train_settings({**written, "defaults_version": 1})
    except UserError:
        return []
    if settings.save_path:
        return list(filter(legacy.version_1_settings, [settings.save_path.expanduser()]))
    plain = identity.plain_settings(settings)
    stored = {folder: legacy.version_1_settings(folder) for folder in _RUNS.glob(f"{_label(settings)}-*")}
    return [folder for folder, old in stored.items() if old and not identity.differences(old, plain)]


def _label(settings: TrainSettings) -> str:
    return safe_name(settings.problem, _LABEL_LENGTH) if isinstance(settings.problem, str) else "train"
