"""Keeps a trial's folder in step between two machines that share no disk."""

import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from l2l._support.files import write_atomically
from l2l.checkpoint import state
from l2l.results import records, rows
from l2l.sweep.runner import Worker

Files = dict[str, bytes]  # by relative path; for the log, only what is new
_DRIVERS_OWN = {records.TRIAL, records.PARAMS, rows.RESULTS, rows.PROGRESS, state.FILE}


class Mirror:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._seen: dict[str, tuple[int, int, int]] = {}
        self._log_length = 0

    def changes(self) -> Files:
        files = {}
        for path in self.folder.rglob("*"):
            name = path.relative_to(self.folder).as_posix()
            with suppress(FileNotFoundError):  # A command may be at work in the folder.
                status = path.stat()
                mark = status.st_ino, status.st_mtime_ns, status.st_size
                if path.is_file() and name not in _DRIVERS_OWN and self._seen.get(name) != mark:
                    with path.open("rb") as file:
                        file.seek(self._log_length if name == records.LOG else 0)
                        files[name], self._seen[name] = file.read(), mark
        self._log_length += len(files.get(records.LOG, b""))
        return files

    def apply(self, files: Files) -> None:
        for name, content in files.items():
            path = self.folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if name == records.LOG:
                with path.open("ab") as log:
                    log.write(content)
            else:
                write_atomically(path, content)


class RemoteWorker:
    """A Worker in a folder of its own. Each answer comes with the files that changed."""

    def __init__(self) -> None:
        self._worker = Worker()

    def call(self, method: str, arguments: tuple[Any, ...], files: Files) -> tuple[Any, Files]:
        if method == "check":
            return self._worker.check(*arguments), {}
        if method == "start":
            pickled, context = arguments
            self._scratch = tempfile.TemporaryDirectory(prefix="l2l-trial-")
            self._mirror = Mirror(Path(self._scratch.name) / context.folder.name)
            self._mirror.folder.mkdir()
            self._mirror.apply(files)
            self._mirror.changes()
            arguments = pickled, replace(context, folder=self._mirror.folder)
        answer, changes = getattr(self._worker, method)(*arguments), self._mirror.changes()
        if answer and answer.ending:
            self._scratch.cleanup()
        return answer, changes
