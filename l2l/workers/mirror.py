"""Keeps a folder in step between two machines that share no disk."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from l2l._support.files import write_atomically

Files = dict[str, bytes]  # by relative path; for the log, only what is new


class Mirror:
    """One machine's copy of the folder.

    Args:
        folder: The copy.
        log: The name of a file that only grows.
        left_out: The names of files that are never sent.
    """

    def __init__(self, folder: Path, log: str, left_out: Collection[str]) -> None:
        self.folder = folder
        self._log = log
        self._left_out = left_out
        self._versions_sent: dict[str, tuple[int, int, int]] = {}
        self._log_bytes_sent = 0

    def changes(self) -> Files:
        """Collects the files that have changed since the last call."""
        files = {}
        for path in self.folder.rglob("*"):
            name = path.relative_to(self.folder).as_posix()
            if name in self._left_out or not path.is_file():
                continue
            with suppress(FileNotFoundError), path.open("rb") as file:  # Another process may be at work here.
                status = path.stat()
                version = (status.st_ino, status.st_mtime_ns, status.st_size)
                if version != self._versions_sent.get(name):
                    file.seek(self._log_bytes_sent if name == self._log else 0)
                    files[name] = file.read()
                    self._versions_sent[name] = version
        self._log_bytes_sent += len(files.get(self._log, b""))
        return files

    def apply(self, files: Files) -> None:
        """Takes in the other copy's changes."""
        for name, content in files.items():
            path = self.folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if name == self._log:
                with path.open("ab") as log:
                    log.write(content)
            else:
                write_atomically(path, content)
