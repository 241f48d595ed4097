"""Runs a trial that is a command, and yields what it reports."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

import numpy as np

from l2l._support.readable import Json
from l2l.errors import UserError
from l2l.sweep import hyper_config
from l2l.sweep.spec import Config
from l2l.workers.processes import ending, kill_descendants

_POLL_SECONDS = 0.02


def settings_text(config: Config, folder: Path) -> str:
    """Writes the JSON that HyperConfig reads. Raises a UserError if the config can't be given to a command."""
    try:
        text = json.dumps({"summary_dir": str(folder.resolve()), "params": config}, default=_as_json)
    except (TypeError, AttributeError):
        raise UserError("a command can be given only JSON values", "config") from None
    if len(text) > hyper_config.MAX_LENGTH:
        message = f"as JSON it is longer than a command's limit of {hyper_config.MAX_LENGTH:,} characters"
        raise UserError(message, "config")
    return text


def run_command(command: list[str], config: Config, folder: Path) -> Iterator[Json]:
    """Yields the command's reports as they come. Closing the generator kills it."""
    with tempfile.NamedTemporaryFile("rb", prefix="l2l-reports-") as reports:
        variables = dict.fromkeys(hyper_config.VARIABLES, settings_text(config, folder))
        variables[hyper_config.REPORT_VARIABLE] = reports.name
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, env=os.environ | variables)
        try:
            yield from map(json.loads, _lines_while_running(process, reports))
        finally:
            if process.poll() is None:
                kill_descendants(process.pid)
                process.kill()
                process.wait()
    if process.returncode:
        raise ChildProcessError(f"the command {ending(process.returncode)}")


def _lines_while_running(process: subprocess.Popen[bytes], file: IO[bytes]) -> Iterator[bytes]:
    unfinished_line = b""
    while process.returncode is None:
        with suppress(subprocess.TimeoutExpired):
            process.wait(_POLL_SECONDS)
        *lines, unfinished_line = (unfinished_line + file.read()).split(b"\n")
        yield from lines


def _as_json(value: os.PathLike[str] | np.ndarray) -> Json:
    return os.fspath(value) if isinstance(value, os.PathLike) else value.tolist()
