"""A training run in a folder of its own, which the same settings resume."""

import signal
import threading
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType

from l2l._support.files import owning, remove_partial_files, write_atomically
from l2l._support.readable import readable
from l2l.checkpoint import net_file
from l2l.checkpoint import state as checkpoints
from l2l.checkpoint.state import StateTree
from l2l.errors import UserError
from l2l.experiment.settings import TrainSettings
from l2l.experiment.training import identity
from l2l.experiment.training.members import write_members
from l2l.experiment.training.trainer import Progress, Trainer
from l2l.results.rows import HISTORY_FILES, Row, RowWriter, read_rows
from l2l.space.tags import safe_name

_LABEL_LENGTH = 30
_ADVICE = "choose another save_path, or remove the folder"


class Run:
    """Making one checks everything, and writes nothing. Iterating over it trains.

    Args:
        settings: The run's.
        owns_process: Whether a second Ctrl-C may kill the process, which a notebook's user wouldn't want.

    Attributes:
        history: A row for each evaluation.
        interruption: The signal that ended the run early, if any.
    """

    def __init__(self, settings: TrainSettings, owns_process: bool = False) -> None:
        self.trainer = Trainer(settings)
        self._fixed_settings = identity.fixed_settings(settings, self.trainer.problems)
        self.folder = (settings.save_path or self._default_folder(settings)).expanduser()
        self._checkpoint = self.folder / checkpoints.FILE
        self._saved_state()  # for its errors
        self._owns_process = owns_process
        self.history: list[Row] = []
        self.interruption: int | None = None

    def __iter__(self) -> Generator[Progress, None, None]:
        with owning(self.folder):
            state = self._saved_state()
            if state is not None:
                self.trainer.set_state(state)
            # Ray sets a signal's handler as it starts, so ours come after.
            with self.trainer.episodes.in_workers(), self._deferring_interrupts():
                yield from self._train()

    def _train(self) -> Iterator[Progress]:
        remove_partial_files(self.folder)
        self._write_checkpoint(self.trainer.get_state())
        write_members(self.folder, self.trainer.problems)
        # Later rows were written after the checkpoint, and will come again.
        rows = read_rows(self.folder, HISTORY_FILES)
        self.history = [row for row in rows if row["epoch"] <= self.trainer.evaluated_at]
        writer = RowWriter(self.folder, self.history, HISTORY_FILES)
        for progress in self.trainer.run([self.folder], should_stop=lambda: self.interruption is not None):
            if progress.evaluation:
                writer.add(readable(progress.evaluation))
                writer.sync()
            if progress.checkpoint is not None:
                self._write_checkpoint(progress.checkpoint)
            yield progress

    def _default_folder(self, settings: TrainSettings) -> Path:
        label = safe_name(settings.problem, _LABEL_LENGTH) if isinstance(settings.problem, str) else "train"
        return Path("runs", f"{label}-{identity.digest_of(self._fixed_settings)[:8]}")

    def _saved_state(self) -> StateTree:
        """This run's checkpoint, if the folder has one. Another run's work is an error."""
        has_nets = bool(net_file.in_folder(self.folder))
        if not self._checkpoint.is_file():
            if has_nets:
                raise UserError(f"{self.folder} holds another run's nets; {_ADVICE}")
            return None
        saved = checkpoints.read(self._checkpoint)
        if "settings" in saved and saved["state"]["epoch"] == 0 and not has_nets:
            return None  # That run ended before it had done anything.
        for name, value in self._fixed_settings.items():
            old = saved.get("settings", {}).get(name, identity.default_of(name))
            if old != value:
                raise UserError(f"{self.folder} holds another run, whose {name} is {old} and not {value}; {_ADVICE}")
        return saved["state"]

    def _write_checkpoint(self, state: StateTree) -> None:
        write_atomically(self._checkpoint, checkpoints.encode({"settings": self._fixed_settings, "state": state}))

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
