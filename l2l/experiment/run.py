"""`l2l train`: a run in a folder of its own, which the same settings resume."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from l2l._support.files import owning, remove_partial_files, write_atomically
from l2l._support.fingerprints import fingerprint, readable
from l2l.checkpoint import net_file
from l2l.checkpoint import state as checkpoints
from l2l.errors import UserError
from l2l.experiment.settings import TrainSettings
from l2l.experiment.trainer import Trainer
from l2l.experiment.trial import CHECKPOINT_SECONDS
from l2l.space.tags import safe_name

_FREE_TO_CHANGE = {"save_path", "data_dir", "log_period", "num_epochs"}


class Progress(NamedTuple):
    loss: float | None  # of the episode just run
    evaluation: dict[str, Any] | None


class Run:
    def __init__(self, settings: TrainSettings) -> None:
        self._settings = readable({name: value for name, value in settings if name not in _FREE_TO_CHANGE})
        label = safe_name(settings.problem, 30) if isinstance(settings.problem, str) else "train"
        self.folder = (settings.save_path or Path("runs", f"{label}-{fingerprint(self._settings)[:8]}")).expanduser()
        self._saved_state()
        self.trainer = Trainer(settings)
        self.was_interrupted = False

    def _saved_state(self) -> Any:
        """This run's checkpoint, if the folder has one. Another run's work is an error."""
        advice = "choose another save_path, or remove the folder"
        if not (self.folder / checkpoints.FILE).is_file():
            if net_file.in_folder(self.folder):
                raise UserError(f"{self.folder} holds another run's nets; {advice}")
            return None
        saved = checkpoints.read(self.folder / checkpoints.FILE)
        for name, value in self._settings.items():
            if (
                old := saved.get("settings", {}).get(name, readable(TrainSettings.model_fields[name].default))
            ) != value:
                raise UserError(f"{self.folder} holds another run, whose {name} is {old} and not {value}; {advice}")
        return saved["state"]

    def __iter__(self) -> Iterator[Progress]:
        """Yields once before training, and then after each episode. It ends with an evaluation and saved nets."""
        trainer = self.trainer
        with owning(self.folder), self._deferring_interrupts():
            if (state := self._saved_state()) is not None:
                trainer.set_state(state)
            remove_partial_files(self.folder)
            self._checkpoint()
            loss = None
            while not self.was_interrupted:
                is_last, evaluation = trainer.epoch >= trainer.settings.num_epochs or trainer.is_stuck(), None
                if trainer.needs_evaluation(is_last):
                    evaluation = trainer.evaluate()
                if evaluation or is_last:
                    trainer.save_best(self.folder)
                if evaluation or time.monotonic() > self._checkpointed + CHECKPOINT_SECONDS:
                    self._checkpoint()
                yield Progress(loss, evaluation)
                if is_last:
                    return trainer.raise_if_diverged()
                loss = None if self.was_interrupted else trainer.run_episode()
            self._checkpoint()  # It leaves out the evaluation below, so that a rerun goes on as if never stopped.
            evaluation = trainer.evaluate() if trainer.needs_evaluation(is_last=True) else None
            trainer.save_best(self.folder)
            yield Progress(loss, evaluation)

    def _checkpoint(self) -> None:
        tree = {"settings": self._settings, "state": self.trainer.get_state()}
        write_atomically(self.folder / checkpoints.FILE, checkpoints.encode(tree))
        self._checkpointed = time.monotonic()

    @contextmanager
    def _deferring_interrupts(self) -> Iterator[None]:
        """A first Ctrl-C or SIGTERM waits for the episode's end. A second acts at once."""
        numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()

        def note(number: int, frame: Any) -> None:
            self.was_interrupted = True
            signal.signal(number, signal.SIG_DFL)

        before = {number: signal.signal(number, note) for number in numbers}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
