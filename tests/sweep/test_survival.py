"""Whatever ends a sweep, nothing finished is lost, and a rerun gives what an unbroken run gives."""

import json
import os
import resource
import signal
import subprocess
import time
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import pytest
from parameterized import parameterized

from l2l import UserError, sweep
from tests.helpers import contents, python, start_l2l, wait_until
from tests.sweep.trainables import steps

CONFIG = {"x": {"grid_search": [1, 2, 3]}, "steps": 8, "pause": 0.01, "padding": 300, "wait_at": 6}
SPEC = {"run": "tests.sweep.trainables:count", "metric": "loss", "checkpoint_freq": 2, "config": CONFIG}


def records(folder):
    return {name: content for name, content in contents(folder, "x=*/*").items() if not name.endswith(".log")}


@cache
def unbroken():
    with TemporaryDirectory() as folder:
        sweep.run({"spec": SPEC}, local_dir=folder)
        Path("steps").unlink()
        return records(folder)


def start(*arguments, **options):
    unbroken()
    Path("spec.json").write_text(json.dumps(SPEC))
    return start_l2l("sweep", "spec.json", *arguments, **options)


def assert_rerun_completes(most_steps):
    Path("wait").unlink(missing_ok=True)
    sweep.run("spec.json")
    assert records("runs") == unbroken()
    assert len(steps()) <= most_steps


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@parameterized.expand([(signal.SIGKILL, count) for count in (1, 9, 21)] + [(signal.SIGINT, 11), (signal.SIGTERM, 5)])
def test_a_signal_to_the_driver(number, count):
    driver = start("--workers", 2)
    wait_until(lambda: len(steps()) >= count)
    family = psutil.Process(driver.pid).children(recursive=True)
    time.sleep(count % 5 * 0.003)
    os.kill(driver.pid, number)
    output = driver.communicate()[0]
    if number != signal.SIGKILL:
        assert (driver.returncode, "Traceback" in output, "run the same command" in output) == (130, False, True)
    wait_until(lambda: all(map(is_gone, family)), 10)
    assert_rerun_completes(24 + 2 * 2)


@parameterized.expand([(1,), (6,)])
def test_the_driver_is_killed_in_the_middle_of_a_checkpoint(nth):
    unbroken()
    Path("spec.json").write_text(json.dumps(SPEC))
    Path("dying.py").write_text(
        "import os, sys\nfrom l2l import sweep\nseen = []\n"
        "def watch(event, arguments):\n"
        "    if event == 'os.rename' and str(arguments[1]).endswith('.safetensors'):\n"
        "        seen.append(1)\n"
        f"        if len(seen) == {nth}: os.truncate(arguments[0], 20); os.kill(os.getpid(), 9)\n"
        "sys.addaudithook(watch)\nsweep.run('spec.json')\n"
    )
    assert python("dying.py").returncode == -9
    assert contents("runs", "*.partial")
    assert_rerun_completes(24 + 2)


@parameterized.expand([(2,), (13,)])
def test_a_worker_is_killed(count):
    driver = start()
    os.kill(int(wait_until(lambda: steps()[count:])[0][-1]), signal.SIGKILL)
    driver.communicate()
    assert driver.returncode == 0
    assert_rerun_completes(24 + 2)


def test_a_second_sweep_is_refused_and_a_cut_line_is_mended():
    Path("spec.json").write_text(json.dumps(SPEC))
    unbroken()
    Path("wait").touch()
    driver = start()
    wait_until(lambda: len(steps()) == 7)
    with pytest.raises(UserError, match="in use by another run"):
        sweep.run("spec.json")
    driver.kill()
    driver.communicate()
    for _ in range(2):  # first of an interrupted trial, and then of finished ones
        for path in Path("runs").rglob("result.json"):
            os.truncate(path, path.stat().st_size - 9)
        assert_rerun_completes(24 + 1)


def test_files_can_grow_no_more():
    driver = start(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000)))
    output = driver.communicate()[0]
    assert (driver.returncode, "Traceback" in output, "File too large" in output) == (1, False, True)
    assert_rerun_completes(24 + 2)


def test_the_disk_fills():
    Path("runs").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=48k", "tmpfs", "runs"], capture_output=True).returncode:
        pytest.skip("it takes the right to mount a small disk")
    try:
        driver = start()
        output = driver.communicate()[0]
        assert (driver.returncode, "Traceback" in output, "No space left" in output) == (1, False, True)
        assert 8 <= len(steps()) < 24
        subprocess.run(["mount", "-o", "remount,size=1m", "runs"], check=True)
        assert_rerun_completes(24 + 4)
    finally:
        subprocess.run(["umount", "--lazy", "runs"], check=True)
