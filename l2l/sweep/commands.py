"""Runs a trial that is a command, and yields what it reports."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from l2l.errors import UserError
from l2l.sweep import hyper_config


def settings_text(config: dict[str, Any], folder: Path) -> str:
    def convert(value: Any) -> Any:
        return os.fspath(value) if isinstance(value, os.PathLike) else value.tolist()

    try:
        text = json.dumps({"summary_dir": str(folder.resolve()), "params": config}, default=convert)
    except (TypeError, AttributeError):
        raise UserError("a command can be given only JSON values", "config") from None
    if len(text) > hyper_config.MAX_LENGTH:
        raise UserError(
            f"as JSON it is longer than a command's limit of {hyper_config.MAX_LENGTH:,} characters", "config"
        )
    return text


def run_command(command: list[str], config: dict[str, Any], folder: Path) -> Iterator[Any]:
    with tempfile.NamedTemporaryFile("rb", prefix="l2l-reports-") as reports:
        variables = dict.fromkeys(hyper_config.VARIABLES, settings_text(config, folder))
        variables[hyper_config.REPORT_VARIABLE] = reports.name
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, env=os.environ | variables)
        try:
            status, unread = None, b""
            while status is None:
                with suppress(subprocess.TimeoutExpired):
                    status = process.wait(0.02)
                *lines, unread = (unread + reports.read()).split(b"\n")
                yield from map(json.loads, lines)
        finally:
            if process.poll() is None:
                kill_descendants(process.pid)
                process.kill()
                process.wait()
    if status:
        raise ChildProcessError(f"the command {ending(status)}")


def ending(status: int) -> str:
    return f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"


def kill_descendants(pid: int) -> None:
    with suppress(psutil.Error):
        for child in psutil.Process(pid).children(recursive=True):
            with suppress(psutil.Error):
                child.kill()
